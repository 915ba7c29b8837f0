//! Networks of one shape, on one layer or several, as one set of tensors.

use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use kernels::network::{Inputs, Minibatch, Parameter, Places, Rate, Rates, rectified};
use kernels::{Device, DeviceError, Matrix, Status};
use probe_core::{Architecture, LinearProbes};
use rand::RngExt;

use super::labels::Labels;
use super::member::Trainee;
use super::schedule::{Schedule, Watch};
use crate::{Dense, Job, Probe, TrainError};

/// A probe at its best validation loss.
pub(super) struct Trained {
    pub layer: usize,
    pub member: usize,
    pub probe: Probe,
    pub val_loss: f32,
    pub steps: u32,
    pub status: Status,
}

/// Its probes are every trainee on the first layer, then every trainee on the next.
pub(super) struct Stack<'a> {
    job: Job<'a>,
    architecture: &'a Architecture,
    layers: Range<usize>,
    trainees: Vec<&'a Trainee<'a>>,
    watches: Vec<Watch>,
    /// With its biases in the first column, to meet the ones of the minibatch.
    first: Parameter,
    /// Each later layer's weights and biases.
    rest: Vec<[Parameter; 2]>,
    labels: Labels<'a>,
    settings: Settings,
    /// `[probes, 1]`, summed over the tiles of a check.
    val_losses: Option<Tensor<2>>,
}

/// What a step needs to know of each probe. It changes only at checks, so between them a GPU is sent none of it.
struct Settings {
    rates: Rates,
    /// `[probes, 1, 1]` each.
    l2: Tensor<3>,
    dropout: Tensor<3>,
}

impl Settings {
    fn new(device: &Device, trainees: &[&Trainee], watches: &[Watch]) -> Result<Self, DeviceError> {
        let members = || trainees.iter().map(|trainee| trainee.member).cycle().take(watches.len());
        let rates = members().zip(watches).map(|(member, watch)| Rate {
            step: member.optimizer.learning_rate as f32 * watch.pace(),
            decay: member.optimizer.weight_decay as f32,
            // A low-rank probe's penalty is on the product of its layers.
            l2: if matches!(member.architecture, Architecture::LowRank(_)) { 0.0 } else { member.l2 as f32 },
        });
        let shape = [watches.len(), 1, 1];
        Ok(Self {
            rates: Rates::new(device, rates.collect())?,
            l2: device.tensor(members().map(|member| member.l2 as f32).collect(), shape),
            dropout: device.tensor(members().map(|member| member.optimizer.dropout as f32).collect(), shape),
        })
    }
}

impl<'a> Stack<'a> {
    pub fn new(job: Job<'a>, trainees: &[&'a Trainee<'a>], layers: Range<usize>) -> Result<Self, TrainError> {
        let sources = &job.sources[layers.clone()];
        let initial: Vec<_> =
            sources.iter().flat_map(|&source| trainees.iter().map(move |each| each.initial_layers(source))).collect();
        let parameter = |depth: usize, biases, row: &dyn Fn(&[f32], f32) -> Vec<f32>| {
            let units = initial.iter().flat_map(|layers| layers[depth].weight.rows().zip(&layers[depth].bias));
            let rows: Vec<Vec<f32>> = units.map(|(weights, &bias)| row(weights, bias)).collect();
            Parameter::new(
                job.workspace.device,
                rows.concat(),
                [initial.len(), rows.len() / initial.len(), rows[0].len()],
                biases,
            )
        };
        let later = |depth| {
            Ok([parameter(depth, 0, &|weights, _| weights.to_vec())?, parameter(depth, 1, &|_, bias| vec![bias])?])
        };
        let (device, width) = (job.workspace.device, sources[0].width());
        let padding = vec![0.0; Inputs::columns(device, width) - 1 - width];
        let is_linear = matches!(trainees[0].member.architecture, Architecture::LowRank(_));
        let watches =
            vec![Watch::new(if is_linear { 0 } else { Schedule::new(job.train.len()).plateau() }); initial.len()];
        Ok(Self {
            labels: Labels::new(job, trainees)?,
            settings: Settings::new(device, trainees, &watches)?,
            first: parameter(0, 1, &|weights, bias| [&[bias], weights, &padding].concat())?,
            rest: (1..initial[0].len()).map(later).collect::<Result<_, DeviceError>>()?,
            watches,
            architecture: trainees[0].member.architecture,
            trainees: trainees.to_vec(),
            val_losses: None,
            job,
            layers,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.trainees.is_empty()
    }

    pub fn runs_out_at(&self, step: u32) -> bool {
        self.trainees.iter().any(|trainee| trainee.member.target.grid.max_iterations == step)
    }

    /// Each probe's trainee.
    fn probes(&self) -> impl Iterator<Item = &'a Trainee<'a>> {
        self.trainees.iter().copied().cycle().take(self.watches.len())
    }

    fn later_layers(&self, with_autodiff: bool) -> Vec<LinearProbes> {
        let layer = |[weight, bias]: &[Parameter; 2]| {
            let (weight, bias) = (weight.tensor(), bias.tensor().flatten(1, 2));
            if with_autodiff {
                LinearProbes::new(weight.autodiff(), bias.autodiff())
            } else {
                LinearProbes::new(weight, bias)
            }
        };
        self.rest.iter().map(layer).collect()
    }

    /// Step number `count`, from 1, on the training rows at `places`.
    pub fn step(&mut self, batch: &Minibatch, places: &Places, count: u32) -> Result<(), TrainError> {
        let first_outputs = batch.forward(&self.first, self.layers.clone())?.autodiff().require_grad();
        let later = self.later_layers(true);
        let mut depth = 0;
        let outputs = self.architecture.finish(first_outputs.clone(), &later, |hidden| {
            depth += 1;
            self.drop_out(rectified(self.job.workspace.device, hidden), count, depth)
        });
        // The fused loss gives its own derivative, and autodiff carries that back through the module.
        let loss = self.labels.loss(outputs.clone().inner(), places)?;
        let gradients = (outputs * loss.residuals).sum().backward();
        let lost = || DeviceError::failed("autodiff gave no gradient");
        let upstream = first_outputs.grad(&gradients).ok_or_else(lost)?;
        let of_layer = |layer: &LinearProbes| {
            Some([layer.weight.grad(&gradients)?, layer.bias.grad(&gradients)?.unsqueeze_dim(2)])
        };
        let mut rest: Vec<[Tensor<3>; 2]> = later.iter().map(of_layer).collect::<Option<_>>().ok_or_else(lost)?;
        // A tensor that is still shared is slow to read on one CPU backend.
        drop((gradients, later));
        let mut first = batch.backward(upstream, &self.first, self.layers.clone())?;

        if matches!(self.architecture, Architecture::LowRank(_)) {
            // The gradients of l2/2 · ‖UV‖². It includes V's biases, which the readout's own make needless.
            let (l2, down, readout) = (self.settings.l2.clone(), self.first.tensor(), self.rest[0][0].tensor());
            first = first + (readout.clone().transpose().matmul(readout.clone()) * l2.clone()).matmul(down.clone());
            rest[0][0] = rest[0][0].clone() + readout.matmul(down.clone().matmul(down.transpose()) * l2);
        }
        let gradients = [first].into_iter().chain(rest.into_iter().flatten());
        let parameters = [&mut self.first].into_iter().chain(self.rest.iter_mut().flatten());
        for (parameter, gradient) in parameters.zip(gradients) {
            parameter.step(gradient, &self.settings.rates, count)?;
        }
        Ok(())
    }

    fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        [&mut self.first].into_iter().chain(self.rest.iter_mut().flatten())
    }

    /// All probes share the noise, which is drawn on the host because Burn's own seed is the whole process's.
    fn drop_out(&self, hidden: Tensor<3>, count: u32, depth: u32) -> Tensor<3> {
        if self.trainees.iter().all(|trainee| trainee.member.optimizer.dropout == 0.0) {
            return hidden;
        }
        let ([_, units, rows], mut random) =
            (hidden.dims(), (self.job.streams)("dropout", u64::from(depth) << 32 | u64::from(count)));
        let noise =
            self.job.workspace.device.tensor((0..units * rows).map(|_| random.random()).collect(), [1, units, rows]);
        let shares = self.settings.dropout.clone();
        hidden * ((noise - shares.clone()).greater_equal_elem(0.0).float() / (1.0 - shares))
    }

    /// Adds the validation rows at `places` to the check after `step` steps.
    pub fn validate(&mut self, batch: &Minibatch, places: &Places, step: u32) -> Result<(), TrainError> {
        // The readout starts at zero, so at first the layers before it make no difference.
        let first_outputs = match step {
            0 => Tensor::zeros(
                [self.watches.len(), self.first.shape()[1], places.as_slice().len()],
                self.job.workspace.device.burn(),
            ),
            _ => batch.forward(&self.first, self.layers.clone())?,
        };
        let outputs = self.architecture.finish(first_outputs, &self.later_layers(false), relu);
        let losses = self.labels.loss(outputs, places)?.totals();
        self.val_losses = self.val_losses.take().into_iter().chain([losses]).reduce(|sum, losses| sum + losses);
        Ok(())
    }

    /// Ends the current check, and returns the probes that leave the stack.
    pub fn judge(&mut self, step: u32, is_scheduled: bool, on_fit: &dyn Fn(usize)) -> Result<Vec<Trained>, TrainError> {
        let losses = self
            .val_losses
            .take()
            .map_or(Ok(vec![0.0; self.watches.len()]), |losses| self.job.workspace.device.download(losses))?;
        let trainees: Vec<_> = self.probes().collect();
        let mut improved = Vec::new();
        for ((watch, trainee), loss) in self.watches.iter_mut().zip(trainees).zip(losses) {
            let max_steps = trainee.member.target.grid.max_iterations;
            let is_due = watch.verdict.is_none() && (is_scheduled || step == max_steps);
            improved.push(is_due && watch.observe(step, loss, max_steps));
            if is_due && watch.verdict.is_some() {
                on_fit(trainee.index);
            }
        }
        if improved.contains(&true) {
            self.parameters().for_each(|parameter| parameter.keep_best(&improved));
        }

        let count = self.trainees.len();
        let is_live =
            |probe: &usize| self.watches[probe % count..].iter().step_by(count).any(|watch| watch.verdict.is_none());
        let (live, ended): (Vec<usize>, Vec<usize>) = (0..self.watches.len()).partition(is_live);
        // Shrinking reads all weights back from a GPU, so there it waits until a quarter of the probes have ended.
        let device = self.job.workspace.device;
        if ended.is_empty() || (device.is_gpu() && 3 * ended.len() < live.len()) {
            self.settings = Settings::new(device, &self.trainees, &self.watches)?;
            return Ok(Vec::new());
        }
        let trained = self.best_of(&ended)?;
        self.watches = live.iter().map(|&probe| self.watches[probe].clone()).collect();
        self.trainees = live.iter().filter_map(|&probe| self.trainees.get(probe).copied()).collect();
        if !live.is_empty() {
            self.parameters().for_each(|parameter| parameter.retain(&live));
            self.labels = Labels::new(self.job, &self.trainees)?;
            self.settings = Settings::new(device, &self.trainees, &self.watches)?;
        }
        Ok(trained)
    }

    fn best_of(&self, probes: &[usize]) -> Result<Vec<Trained>, DeviceError> {
        let first = self.first.best()?;
        let rest = self
            .rest
            .iter()
            .map(|[weight, bias]| Ok((weight.best()?, bias.best()?)))
            .collect::<Result<Vec<_>, DeviceError>>()?;
        let shapes = self.trainees[0].member.layers(self.job.sources[0].width());
        let trained = |&probe: &usize| {
            let own = |values: &[f32]| {
                values.chunks(values.len() / self.watches.len()).nth(probe).unwrap_or_default().to_vec()
            };
            let ([units, width], first) = (shapes[0], own(&first));
            let columns = self.first.shape()[2];
            let weight = Matrix::from_fn(units, width, |unit, at| first[unit * columns + 1 + at]);
            let first = Dense { weight, bias: first.iter().step_by(columns).copied().collect() };
            let later = rest.iter().zip(&shapes[1..]).map(|((weight, bias), &[units, inputs])| Dense {
                weight: Matrix::new(units, inputs, own(weight)),
                bias: own(bias),
            });
            Trained {
                layer: self.layers.start + probe / self.trainees.len(),
                member: self.trainees[probe % self.trainees.len()].index,
                probe: Probe {
                    architecture: self.architecture.clone(),
                    layers: [first].into_iter().chain(later).map(Into::into).collect(),
                },
                val_loss: self.watches[probe].best,
                steps: self.watches[probe].steps,
                status: self.watches[probe].verdict.unwrap_or(Status::MaxIterations),
            }
        };
        Ok(probes.iter().map(trained).collect())
    }
}
