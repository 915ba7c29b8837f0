//! Networks of one shape, on one layer or several, as one set of tensors.

use std::ops::Range;

use burn::tensor::Tensor;
use kernels::network::{Inputs, Parameter, Places, ProductPenalty, Rate, Rates, StackArray};
use kernels::{DeviceError, Matrix, Status};
use probe_core::Architecture;

use super::feed::Batch;
use super::labels::Labels;
use super::later::{Later, Shares};
use super::readout::Readout;
use crate::fitted::token_probe::scan_of;
use crate::input::member::Trainee;
use crate::schedule::Watch;
use crate::{Dense, Job, Pacing, Probe, Source, TrainError};

/// A probe at its best validation loss.
pub(super) struct Trained {
    pub layer: usize,
    pub member: usize,
    pub probe: Probe,
    pub val_loss: f32,
    pub steps: u32,
    pub status: Status,
    pub pacing: Pacing,
}

/// A stack's probes are every trainee on the first layer, then every trainee on the next.
pub(super) struct Stack<'a> {
    job: Job<'a>,
    /// The architecture of the trained layers. For probes that read every token, it is the network on each token.
    architecture: Architecture,
    layers: Range<usize>,
    trainees: Vec<&'a Trainee<'a>>,
    watches: Vec<Watch>,
    /// The first layer has its biases in its first column, to meet the ones of the minibatch.
    first: Parameter,
    /// Each later layer's weights and biases.
    rest: Vec<[Parameter; 2]>,
    /// Only probes that read every token have this.
    readout: Option<Readout<'a>>,
    labels: Labels<'a>,
    settings: Settings,
    /// `[probes, 1]`, summed over the tiles of a check.
    val_losses: Option<Tensor<2>>,
}

/// What a step needs to know of each probe. It changes only at checks, so between them a GPU is sent none of it.
struct Settings {
    /// The rates of each layer.
    rates: Vec<Rates>,
    /// Only low-rank probes use this.
    penalty: ProductPenalty,
    dropout: Shares,
}

impl Settings {
    fn new(job: Job, sources: &[&dyn Source], trainees: &[&Trainee], watches: &[Watch]) -> Result<Self, DeviceError> {
        let device = job.workspace.device;
        let members = || trainees.iter().map(|trainee| trainee.member).cycle().take(watches.len());
        let rates = |depth: usize| {
            let fan_ins = sources.iter().flat_map(|&source| vec![trainees[0].fan_in(source, depth); trainees.len()]);
            let rates = members().zip(watches).zip(fan_ins).map(|((member, watch), fan_in)| Rate {
                step: member.optimizer.learning_rate as f32 * watch.pace() / fan_in,
                decay: watch.decay(member.optimizer.weight_decay as f32) * fan_in,
                // A low-rank probe's penalty is on the product of its layers.
                l2: if matches!(member.architecture, Architecture::LowRank(_)) { 0.0 } else { member.l2 as f32 },
            });
            Rates::new(device, rates.collect())
        };
        Ok(Self {
            rates: (0..trainees[0].member.layers(0).len()).map(rates).collect::<Result<_, _>>()?,
            penalty: ProductPenalty::new(device, members().map(|member| member.l2 as f32).collect()),
            dropout: Shares::new(device, members().map(|member| member.optimizer.dropout as f32).collect()),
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
        let device = job.workspace.device;
        let width = sources[0].width();
        let padding = vec![0.0; Inputs::columns(device, width) - 1 - width];
        let architecture = trainees[0].member.architecture;
        let watches: Vec<Watch> = trainees.iter().map(|trainee| trainee.watch()).cycle().take(initial.len()).collect();
        let intercepts = Vec::from_iter(trainees.iter().flat_map(|trainee| &trainee.examples.intercepts).copied());
        let scan = scan_of(architecture, trainees[0].examples.intercepts.len());
        Ok(Self {
            labels: Labels::new(job, trainees)?,
            settings: Settings::new(job, sources, trainees, &watches)?,
            readout: scan.map(|scan| Readout::new(device, scan, intercepts.repeat(sources.len()))).transpose()?,
            first: parameter(0, 1, &|weights, bias| [&[bias], weights, &padding].concat())?,
            rest: (1..initial[0].len()).map(later).collect::<Result<_, DeviceError>>()?,
            watches,
            architecture: architecture.token_network().unwrap_or_else(|| architecture.clone()),
            trainees: trainees.to_vec(),
            val_losses: None,
            job,
            layers,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.trainees.is_empty()
    }

    /// The first-layer units of all probes that have not ended.
    pub fn running_units(&self) -> usize {
        self.first.shape()[1] * self.watches.iter().filter(|watch| watch.verdict.is_none()).count()
    }

    pub fn runs_out_at(&self, step: u32) -> bool {
        self.trainees.iter().any(|trainee| trainee.member.max_steps() == step)
    }

    /// Each probe's trainee.
    fn probes(&self) -> impl Iterator<Item = &'a Trainee<'a>> {
        self.trainees.iter().copied().cycle().take(self.watches.len())
    }

    fn later(&self) -> Later<'_> {
        let layers = &self.rest;
        let shares = &self.settings.dropout;
        Later { job: self.job, architecture: &self.architecture, layers, shares }
    }

    /// Step number `count`, from 1, on the training rows at `places`.
    pub fn step(&mut self, batch: &Batch, places: &Places, count: u32) -> Result<(), TrainError> {
        let first_outputs = batch.rows.forward(&self.first, self.layers.clone())?;
        if self.rest.is_empty() {
            let residuals = self.residuals(first_outputs, batch, places, count)?;
            let gradient = batch.rows.backward(residuals, &self.first, self.layers.clone())?;
            // The only layer scores tokens, so its biases are held, as they are below.
            return Ok(self.first.step(gradient.without_first_column(), &self.settings.rates[0], count)?);
        }
        let (outputs, trace) = self.later().forward(first_outputs, count)?;
        let residuals = self.residuals(outputs, batch, places, count)?;
        let (upstream, mut rest) = self.later().backward(trace, residuals)?;
        let mut first = batch.rows.backward(upstream, &self.first, self.layers.clone())?;

        // A bias on the scores of tokens changes no loss. AdamW would make whole steps of its gradient's rounding errors.
        if let Some([_, biases]) = rest.last_mut().filter(|_| self.readout.is_some()) {
            *biases = StackArray::zeros(self.job.workspace.device, biases.dims());
        }
        if matches!(self.architecture, Architecture::LowRank(_)) {
            // The penalty includes the first layer's biases, which the readout's own make needless.
            let device = self.job.workspace.device;
            let layers = [&self.first, &self.rest[0][0]];
            let [of_weights, of_biases] = rest.remove(0);
            let [of_first, of_weights] = self.settings.penalty.add_gradients(device, layers, [first, of_weights])?;
            (first, rest) = (of_first, vec![[of_weights, of_biases]]);
        }
        let gradients = [first].into_iter().chain(rest.into_iter().flatten());
        let parameters = [&mut self.first].into_iter().chain(self.rest.iter_mut().flatten());
        for (place, (parameter, gradient)) in parameters.zip(gradients).enumerate() {
            // Each layer after the first has two parameters.
            parameter.step(gradient, &self.settings.rates[place.div_ceil(2)], count)?;
        }
        Ok(())
    }

    /// The gradient of the loss by the `outputs` of the trained layers.
    fn residuals(
        &mut self,
        outputs: StackArray,
        batch: &Batch,
        places: &Places,
        count: u32,
    ) -> Result<StackArray, DeviceError> {
        let loss = |outputs| self.labels.loss(outputs, places);
        let rates = &self.settings.rates;
        match self.readout.as_mut().zip(batch.sequences.as_ref()) {
            Some((readout, sequences)) => readout.step((outputs, sequences), loss, &rates[rates.len() - 1], count),
            None => Ok(loss(outputs)?.residuals),
        }
    }

    fn update_settings(&mut self) -> Result<(), DeviceError> {
        let sources = &self.job.sources[self.layers.clone()];
        self.settings = Settings::new(self.job, sources, &self.trainees, &self.watches)?;
        Ok(())
    }

    fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        [&mut self.first].into_iter().chain(self.rest.iter_mut().flatten())
    }

    /// Adds the validation rows at `places` to the check after `step` steps.
    pub fn validate(&mut self, batch: &Batch, places: &Places, step: u32) -> Result<(), TrainError> {
        let finish = |first_outputs| self.later().outputs(first_outputs);
        let forward = || batch.rows.forward(&self.first, self.layers.clone());
        let rows = places.as_slice().len();
        // The readout starts at zero, so at first the layers before it make no difference.
        let outputs = match (self.readout.as_ref().zip(batch.sequences.as_ref()), step) {
            (Some((readout, _)), 0) => readout.initial_outputs(rows),
            (Some((readout, sequences)), _) => readout.outputs(finish(forward()?)?, sequences)?,
            (None, 0) => {
                let shape = [self.watches.len(), self.first.shape()[1], rows];
                finish(StackArray::zeros(self.job.workspace.device, shape))?
            }
            (None, _) => finish(forward()?)?,
        };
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
            let max_steps = trainee.member.max_steps();
            let is_due = watch.verdict.is_none() && (is_scheduled || step == max_steps);
            improved.push(is_due && watch.observe(step, loss, max_steps));
            if is_due && watch.verdict.is_some() {
                on_fit(trainee.index);
            }
        }
        if improved.contains(&true) {
            self.parameters().for_each(|parameter| parameter.keep_best(&improved));
            self.readout.iter_mut().try_for_each(|readout| readout.keep_best(&improved))?;
        }

        let count = self.trainees.len();
        let is_live =
            |probe: &usize| self.watches[probe % count..].iter().step_by(count).any(|watch| watch.verdict.is_none());
        let (live, ended): (Vec<usize>, Vec<usize>) = (0..self.watches.len()).partition(is_live);
        // Shrinking reads all weights back from a GPU, so there it waits until a quarter of the probes have ended.
        let device = self.job.workspace.device;
        if ended.is_empty() || (device.is_gpu() && 3 * ended.len() < live.len()) {
            self.update_settings()?;
            return Ok(Vec::new());
        }
        let trained = self.best_of(&ended)?;
        self.watches = live.iter().map(|&probe| self.watches[probe].clone()).collect();
        self.trainees = live.iter().filter_map(|&probe| self.trainees.get(probe).copied()).collect();
        if !live.is_empty() {
            self.parameters().for_each(|parameter| parameter.retain(&live));
            self.readout.iter_mut().for_each(|readout| readout.retain(&live));
            self.labels = Labels::new(self.job, &self.trainees)?;
            self.update_settings()?;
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
        let readouts = self.readout.as_ref().map(Readout::best).transpose()?.unwrap_or_default();
        let shapes = self.trainees[0].member.layers(self.job.sources[0].width());
        let trained = |&probe: &usize| {
            let of_probe = |values: &[f32]| {
                values.chunks(values.len() / self.watches.len()).nth(probe).unwrap_or_default().to_vec()
            };
            let [units, width] = shapes[0];
            let first = of_probe(&first);
            let columns = self.first.shape()[2];
            let weight = Matrix::from_fn(units, width, |unit, at| first[unit * columns + 1 + at]);
            let first = Dense { weight, bias: first.iter().step_by(columns).copied().collect() };
            let later = rest.iter().zip(&shapes[1..]).map(|((weight, bias), &[units, inputs])| Dense {
                weight: Matrix::new(units, inputs, of_probe(weight)),
                bias: of_probe(bias),
            });
            Trained {
                layer: self.layers.start + probe / self.trainees.len(),
                member: self.trainees[probe % self.trainees.len()].index,
                probe: Probe {
                    features: None,
                    architecture: self.trainees[0].member.architecture.clone(),
                    layers: [first]
                        .into_iter()
                        .chain(later)
                        .chain(readouts.get(probe).cloned())
                        .map(Into::into)
                        .collect(),
                },
                val_loss: self.watches[probe].best,
                steps: self.watches[probe].steps,
                pacing: self.watches[probe].pacing(),
                status: self.watches[probe].verdict.unwrap_or(Status::MaxIterations),
            }
        };
        Ok(probes.iter().map(trained).collect())
    }
}
