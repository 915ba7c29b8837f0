//! Networks of one shape, on one layer or several, as one set of tensors.

use std::ops::Range;

use analysis::Space;
use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use kernels::network::{Loss, Minibatch, Parameter, Rate, Rates, cross_entropy, rectified, squared_error};
use kernels::{Device, DeviceError, Matrix, Status};
use probe_core::{Architecture, LinearProbes};
use rand::RngExt;

use super::member::Trainee;
use super::schedule::Watch;
use crate::{Dense, Job, Probe, TrainError};

/// A probe at its best validation loss.
pub(super) struct Trained {
    pub layer: usize,
    pub member: usize,
    pub probe: Probe,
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
    /// `[probes, 1]`, summed over the tiles of a check.
    val_losses: Option<Tensor<2>>,
}

impl<'a> Stack<'a> {
    pub fn new(job: Job<'a>, trainees: &[&'a Trainee<'a>], layers: Range<usize>) -> Result<Self, TrainError> {
        let sources = &job.sources[layers.clone()];
        let initial: Vec<_> =
            sources.iter().flat_map(|&source| trainees.iter().map(move |each| each.initial_layers(source))).collect();
        let parameter = |depth: usize, biases, row: fn(&[f32], f32) -> Vec<f32>| {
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
            Ok([parameter(depth, 0, |weights, _| weights.to_vec())?, parameter(depth, 1, |_, bias| vec![bias])?])
        };
        Ok(Self {
            first: parameter(0, 1, |weights, bias| [&[bias], weights].concat())?,
            rest: (1..initial[0].len()).map(later).collect::<Result<_, DeviceError>>()?,
            watches: vec![Watch::default(); initial.len()],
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

    fn per_probe(&self, value: impl Fn(&Trainee) -> f64) -> Tensor<3> {
        self.job
            .workspace
            .device
            .tensor(self.probes().map(|trainee| value(trainee) as f32).collect(), [self.watches.len(), 1, 1])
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

    /// Each probe's loss on the rows at `places`, with their weights multiplied by `scale`.
    fn loss(&self, outputs: Tensor<3>, places: &[usize], scale: impl Fn(&Trainee) -> f32) -> Result<Loss, DeviceError> {
        let (mut labels, mut wanted, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for trainee in self.probes() {
            let (own, scale): (Vec<_>, _) =
                (places.iter().map(|&place| trainee.label(place)).collect(), scale(trainee));
            weights.extend(own.iter().map(|&label| trainee.weight(label) * scale));
            match trainee.member.target.space {
                Space::Classes { .. } => labels.extend(own.iter().map(|label| label.unwrap_or(0))),
                Space::Values(values) => (0..values.scales.len()).for_each(|column| {
                    wanted.extend(own.iter().map(|label| label.map_or(0.0, |label| values.of(label)[column])));
                }),
            }
        }
        let device = self.job.workspace.device;
        if wanted.is_empty() {
            cross_entropy(device, outputs, &labels, &weights)
        } else {
            Ok(squared_error(device, outputs, wanted, weights))
        }
    }

    /// Step number `count`, from 1, on the training rows at `places`.
    pub fn step(&mut self, batch: &Minibatch, places: &[usize], count: u32) -> Result<(), TrainError> {
        let first_outputs = batch.forward(&self.first, self.layers.clone()).autodiff().require_grad();
        let later = self.later_layers(true);
        let mut depth = 0;
        let outputs = self.architecture.finish(first_outputs.clone(), &later, |hidden| {
            depth += 1;
            self.drop_out(rectified(self.job.workspace.device, hidden), count, depth)
        });
        // The fused loss gives its own derivative, and autodiff carries that back through the module.
        let loss = self.loss(outputs.clone().inner(), places, |_| 1.0 / places.len() as f32)?;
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

        let is_low_rank = matches!(self.architecture, Architecture::LowRank(_));
        if is_low_rank {
            // The gradients of l2/2 · ‖UV‖². It includes V's biases, which the readout's own make needless.
            let (l2, down, readout) =
                (self.per_probe(|trainee| trainee.member.l2), self.first.tensor(), self.rest[0][0].tensor());
            first = first + (readout.clone().transpose().matmul(readout.clone()) * l2.clone()).matmul(down.clone());
            rest[0][0] = rest[0][0].clone() + readout.matmul(down.clone().matmul(down.transpose()) * l2);
        }
        let rates = self.probes().zip(&self.watches).map(|(Trainee { member, .. }, watch)| Rate {
            step: member.optimizer.learning_rate as f32 * watch.pace(),
            decay: member.optimizer.weight_decay as f32,
            l2: if is_low_rank { 0.0 } else { member.l2 as f32 },
        });
        let rates = Rates::new(self.job.workspace.device, rates, count)?;
        let gradients = [first].into_iter().chain(rest.into_iter().flatten());
        Ok(self.parameters().zip(gradients).try_for_each(|(parameter, gradient)| parameter.step(gradient, &rates))?)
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
        let shares = self.per_probe(|trainee| trainee.member.optimizer.dropout);
        hidden * ((noise - shares.clone()).greater_equal_elem(0.0).float() / (1.0 - shares))
    }

    /// Adds the validation rows at `places` to the check after `step` steps.
    pub fn validate(&mut self, batch: &Minibatch, places: &[usize], step: u32) -> Result<(), TrainError> {
        // The readout starts at zero, so at first the layers before it make no difference.
        let first_outputs = match step {
            0 => Tensor::zeros(
                [self.watches.len(), self.first.shape()[1], places.len()],
                self.job.workspace.device.burn(),
            ),
            _ => batch.forward(&self.first, self.layers.clone()),
        };
        let outputs = self.architecture.finish(first_outputs, &self.later_layers(false), relu);
        let losses = self.loss(outputs, places, |trainee| trainee.val_weight.recip())?.totals();
        self.val_losses = self.val_losses.take().into_iter().chain([losses]).reduce(|sum, losses| sum + losses);
        Ok(())
    }

    /// Ends the current check, and returns the probes that leave the stack.
    pub fn judge(&mut self, step: u32, is_scheduled: bool, on_fit: &dyn Fn(usize)) -> Result<Vec<Trained>, TrainError> {
        let losses = self.val_losses.take().map_or(Ok(vec![0.0; self.watches.len()]), Device::read)?;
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
        // Each new shape is autotuned on a GPU, so there a stack shrinks only by halves.
        if ended.is_empty() || (self.job.workspace.device.is_gpu() && ended.len() < live.len()) {
            return Ok(Vec::new());
        }
        let trained = self.best_of(&ended)?;
        if !live.is_empty() {
            self.parameters().for_each(|parameter| parameter.retain(&live));
        }
        self.watches = live.iter().map(|&probe| self.watches[probe].clone()).collect();
        self.trainees = live.iter().filter_map(|&probe| self.trainees.get(probe).copied()).collect();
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
            let weight = Matrix::from_fn(units, width, |unit, at| first[unit * (width + 1) + 1 + at]);
            let first = Dense { weight, bias: first.iter().step_by(width + 1).copied().collect() };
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
                steps: self.watches[probe].steps,
                status: self.watches[probe].verdict.unwrap_or(Status::MaxIterations),
            }
        };
        Ok(probes.iter().map(trained).collect())
    }
}
