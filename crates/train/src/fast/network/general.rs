//! Training any stack of probe modules by Burn's autodiff, on any backend.
//!
//! It has the minibatches, the initial weights and the stop rule of the fused path, which is tested against it. It
//! shares none of that path's arithmetic.

use burn::module::{Module, ModuleMapper, Param};
use burn::tensor::activation::log_softmax;
use burn::tensor::{Gradients, Int, Tensor, TensorData};
use kernels::{Device, Status};
use probe_core::{ProbeConfig, Probes, Start};

use super::labels::Labels;
use super::member::{Member, Trainee};
use super::schedule::{Schedule, Watch};
use crate::{Job, TrainError};

const BETAS: [f32; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;
const VALIDATION_TILE: usize = 4096;

/// A stack of one, at its best validation loss.
pub(crate) struct Trained<P> {
    pub module: P,
    pub steps: u32,
    pub status: Status,
}

/// The training rows and then the validation rows, on the device.
struct Examples {
    device: burn::tensor::Device,
    /// `[rows, width]`
    features: Tensor<2>,
    /// `[probes, columns, rows]` and `[probes, 1, rows]`
    labels: Tensor<3>,
    weights: Tensor<3>,
    is_squared: bool,
}

impl Examples {
    /// Each probe's weighted loss on the rows at `places`, as `[probes, 1, 1]`.
    fn losses(&self, probes: &impl Probes, places: &[usize], with_autodiff: bool) -> Tensor<3> {
        let places: Vec<i32> = places.iter().map(|&place| place as i32).collect();
        let places = Tensor::<1, Int>::from_data(TensorData::new(places.clone(), [places.len()]), &self.device);
        let features = self.features.clone().select(0, places.clone()).transpose().unsqueeze();
        let outputs = probes.forward_columns(if with_autodiff { features.autodiff() } else { features });
        let labels = self.labels.clone().select(2, places.clone());
        let terms = if self.is_squared {
            let errors = outputs - labels;
            errors.clone() * errors * 0.5
        } else {
            // A lone logit stands against 0 for the first class.
            let logits =
                if outputs.dims()[1] == 1 { Tensor::cat(vec![outputs.zeros_like(), outputs], 1) } else { outputs };
            let count = logits.dims()[1];
            let classes = Tensor::<1, Int>::arange(0..count as i64, &self.device).float().reshape([1, count, 1]);
            -log_softmax(logits, 1) * (labels - classes).equal_elem(0.0).float()
        };
        (terms * self.weights.clone().select(2, places)).sum_dim(2).sum_dim(1)
    }
}

/// One step of AdamW (Loshchilov and Hutter 2019), with a rate for each probe.
struct AdamW<'a> {
    gradients: &'a Gradients,
    /// The two moments of each trained parameter, as `[probes, values]`, in the order of the module's fields.
    moments: &'a mut Vec<[Tensor<2>; 2]>,
    visited: usize,
    /// `[probes, 1]`
    rates: Tensor<2>,
    decay: f32,
    count: u32,
    /// The shape of a parameter whose first axis does not number the probes, if one was met.
    misshapen: Option<Vec<usize>>,
}

impl ModuleMapper for AdamW<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let (value, probes) = (param.val(), self.rates.dims()[0]);
        let Some(gradient) = value.is_require_grad().then(|| value.grad(self.gradients)).flatten() else {
            return param;
        };
        let shape = value.dims();
        if shape[0] != probes {
            self.misshapen = Some(shape.into());
            return param;
        }
        let flat = [probes, shape.iter().product::<usize>() / probes];
        let (value, gradient) = (value.inner().reshape(flat), gradient.reshape(flat));
        if self.moments.len() == self.visited {
            self.moments.push([gradient.zeros_like(), gradient.zeros_like()]);
        }
        let [first, second] = &mut self.moments[self.visited];
        self.visited += 1;
        *first = first.clone() * BETAS[0] + gradient.clone() * (1.0 - BETAS[0]);
        *second = second.clone() * BETAS[1] + gradient.clone() * gradient * (1.0 - BETAS[1]);
        let [first_share, second_share] = BETAS.map(|beta| 1.0 - beta.powi(self.count as i32));
        let change = first.clone() / first_share / ((second.clone() / second_share).sqrt() + EPSILON);
        let decay = if D >= 3 { self.decay } else { 0.0 };
        let updated = value.clone() - self.rates.clone() * (change + value * decay);
        param.map(|_| updated.reshape(shape).autodiff().require_grad())
    }
}

/// Each member's module, trained on the job's one source. The members share their settings and their kind of label.
///
/// `features` has every row of that source.
pub(crate) fn fit<C: ProbeConfig>(
    job: Job,
    config: &C,
    members: &[Member],
    features: Tensor<2>,
) -> Result<Vec<Trained<C::Probes>>, TrainError> {
    let (device, source, settings) = (job.workspace.device, job.sources[0], &members[0]);
    let trainees: Vec<Trainee> =
        members.iter().enumerate().map(|(index, member)| Trainee::new(index, member, job)).collect();
    let examples = examples(job, &trainees, features);
    let intercepts: Vec<Vec<f32>> = trainees.iter().map(|trainee| trainee.intercepts.clone()).collect();
    let (tracked, random) = (device.burn().clone().autodiff(), (job.streams)("initial weights", 0));
    let mut stack =
        config.init(&mut Start::new(&tracked, source.width(), source.total_variance(), &intercepts, random));

    let (schedule, max_steps) = (Schedule::new(job.train.len()), settings.target.grid.max_iterations);
    let mut watches = vec![Watch::new(schedule.patience); members.len()];
    let mut best: Vec<C::Probes> = (0..members.len()).map(|probe| stack.valid().take(probe)).collect();
    let (mut order, mut moments, mut next_check) = (Vec::from_iter(0..job.train.len()), Vec::new(), 0);
    let val = Vec::from_iter(job.train.len()..job.train.len() + job.val.len());
    for step in 0.. {
        device.stop.check()?;
        if step == next_check || step == max_steps {
            next_check = schedule.check_after(step);
            let frozen = stack.valid();
            let tiles = val.chunks(VALIDATION_TILE).map(|places| examples.losses(&frozen, places, false));
            let losses = tiles.reduce(|sum, losses| sum + losses).map_or(Ok(Vec::new()), Device::read)?;
            for (probe, (watch, loss)) in watches.iter_mut().zip(losses).enumerate() {
                if watch.verdict.is_none() && watch.observe(step, loss, max_steps) {
                    best[probe] = frozen.take(probe);
                }
            }
            if watches.iter().all(|watch| watch.verdict.is_some()) || step == max_steps {
                break;
            }
        }
        let mut objective = examples.losses(&stack, schedule.rows_of(step, &mut order, job.streams), true).sum();
        if let Some(norm) = (settings.l2 > 0.0).then(|| config.squared_norm(&stack)).flatten() {
            objective = objective + norm * (0.5 * settings.l2);
        }
        let rates = watches.iter().map(|watch| settings.optimizer.learning_rate as f32 * watch.pace());
        let mut adamw = AdamW {
            gradients: &objective.backward(),
            moments: &mut moments,
            visited: 0,
            rates: device.tensor(rates.collect(), [members.len(), 1]),
            decay: settings.optimizer.weight_decay as f32,
            count: step + 1,
            misshapen: None,
        };
        stack = stack.map(&mut adamw);
        if let Some(shape) = adamw.misshapen {
            let cause = format!(
                "a parameter has the shape {shape:?}, but its first axis must number the {} probes",
                members.len()
            );
            return Err(TrainError::Invalid { argument: "config", cause });
        }
    }
    let trained = |(module, watch): (C::Probes, Watch)| Trained {
        module,
        steps: watch.steps,
        status: watch.verdict.unwrap_or(Status::MaxIterations),
    };
    Ok(best.into_iter().zip(watches).map(trained).collect())
}

fn examples(job: Job, trainees: &[Trainee], features: Tensor<2>) -> Examples {
    let (device, rows) = (job.workspace.device, [job.train, job.val].concat());
    let lookup = Labels::on_host(job, &trainees.iter().collect::<Vec<_>>());
    let (labels, weights) = lookup.gather(trainees.len(), &Vec::from_iter(0..rows.len()));
    let columns = trainees[0].member.label_columns();
    Examples {
        device: device.burn().clone(),
        features: features.select(0, device.indices(&rows)),
        labels: device.tensor(labels, [trainees.len(), columns, rows.len()]),
        weights: device.tensor(weights, [trainees.len(), 1, rows.len()]),
        is_squared: lookup.is_squared(),
    }
}
