//! Training the built-in kinds that are chains of layers, stacked over label sets and seeds.

use burn::module::Module;
use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use kernels::{Device, DeviceError, Matrix};
use probe_core::{AnyProbes, Architecture, LinearProbes, Probes, Sequences, Targets};

use super::batch::{Batch, Reader};
use super::predict::values_of_token;
use super::stacks::stacks;
use super::training::{Lesson, Recipe, Trained, Training, VALIDATION_TILE};
use crate::fitted::predictions::figures;
use crate::fitted::token_probe::sum_of_heads;
use crate::input::member::{Member, Trainee};
use crate::schedule::{CENTRE_MOMENTUM, dropout_noise};
use crate::{Dense, Fit, Job, Probe, Source, TrainError};

/// For each of the job's sources, each member's fit. `on_fit(member)` is called as each one ends.
pub(crate) fn fit(job: Job, members: &[Member], on_fit: &(dyn Fn(usize) + Sync)) -> Result<Vec<Vec<Fit>>, TrainError> {
    job.sources.chunks(1).map(|sources| fit_layer(Job { sources, ..job }, members, on_fit)).collect()
}

fn fit_layer(job: Job, members: &[Member], on_fit: &dyn Fn(usize)) -> Result<Vec<Fit>, TrainError> {
    let source = job.sources[0];
    let device = job.workspace.device;
    let trainees = Vec::from_iter(members.iter().enumerate().map(|(index, member)| Trainee::new(index, member, job)));
    let reader = |member: &Member| Reader::new(device, source, member.reads_tokens());
    let training =
        |member: &Member| Training { l2: member.l2, optimizer: member.optimizer, max_steps: member.max_steps() };
    let values = |Trainee { member, schedule, .. }: &Trainee| {
        let tokens = VALIDATION_TILE.max(schedule.batch * reader(member).longest(job.train));
        10 * member.weights(source.width())
            + 2 * tokens * values_of_token(member.architecture, member.target.space.outputs())
    };

    let mut found = Vec::new();
    for stack in stacks(job.workspace, &trainees, |trainee| (trainee.member.shape(), training(trainee.member)), values)
    {
        let Trainee { member, schedule, .. } = *stack[0];
        let sets = stack.iter().map(|trainee| &trainee.examples).collect();
        let watches = stack.iter().map(|trainee| trainee.watch()).collect();
        let lesson = Lesson { job, reader: reader(member), sets, schedule, watches, training: training(member) };
        let recipe = BuiltIn { job, first: stack[0], centres: None };
        let trained =
            lesson.train(recipe, Chain::start(device, source, &stack)?, &|probe| on_fit(stack[probe].index))?;
        for (trainee, Trained { module, steps, status, pacing }) in stack.iter().zip(trained) {
            found.push((trainee.index, Trained { module: module.into_probe(device)?, steps, status, pacing }));
        }
    }
    found.sort_by_key(|&(index, _)| index);

    let fits = Vec::from_iter(found.iter().map(|(index, trained)| (&trained.module, &trainees[*index].examples)));
    let fit = |((index, trained), figures): (&(usize, Trained<Probe>), _)| {
        let fit = trainees[*index].fit(&trained.module, trained.steps, trained.status, figures);
        Fit { pacing: Some(trained.pacing.clone()), ..fit }
    };
    Ok(found.iter().zip(figures(job.workspace, source, job.train, &fits)?).map(fit).collect())
}

/// A stack of any built-in kind, as the list of its layers.
#[derive(Module, Debug)]
struct Chain {
    layers: Vec<LinearProbes>,
    #[module(skip)]
    architecture: Architecture,
}

impl Chain {
    /// The trainees at their initial weights, ready for autodiff.
    fn start(device: &Device, source: &dyn Source, trainees: &[&Trainee]) -> Result<Self, DeviceError> {
        let member = trainees[0].member;
        device.allow(trainees.len() * member.weights(source.width()))?;
        let shapes = member.layers(source.width());
        let last = shapes.len() - 1;
        let layers_of = |trainee: &&Trainee| {
            let mut layers = trainee.initial_layers(source);
            if member.reads_tokens() {
                let [outputs, values] = shapes[last];
                layers.push(sum_of_heads(values / outputs, 1.0, trainee.examples.intercepts.clone()));
            }
            layers
        };
        let initial: Vec<Vec<Dense>> = trainees.iter().map(layers_of).collect();
        let tracked = device.burn().clone().autodiff();
        let stacked = |depth| Dense::stack(&Vec::from_iter(initial.iter().map(|layers| &layers[depth])), &tracked);
        let mut layers: Vec<LinearProbes> = (0..=last).map(stacked).collect();
        if member.reads_tokens() {
            // The sum of the heads is fixed, and a bias on the scores of tokens would change no loss.
            layers[last].weight = layers[last].weight.clone().set_require_grad(false);
            layers[last - 1].bias = layers[last - 1].bias.clone().set_require_grad(false);
        }
        Ok(Self { layers, architecture: member.architecture.clone() })
    }

    fn module(&self) -> AnyProbes {
        self.architecture.assemble(self.layers.clone())
    }

    /// A stack of one, in host memory.
    fn into_probe(self, device: &Device) -> Result<Probe, DeviceError> {
        let dense = |LinearProbes { weight, bias }: LinearProbes| {
            let [_, outputs, inputs] = weight.dims();
            let weight = Matrix::new(outputs, inputs, device.download(weight.val())?);
            Ok(Dense { weight, bias: device.download(bias.val())? }.into())
        };
        Ok(Probe::new(self.architecture, self.layers.into_iter().map(dense).collect::<Result<_, DeviceError>>()?))
    }
}

impl Probes for Chain {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        self.module().forward_columns(activations)
    }

    fn forward_sequences(&self, sequences: &Sequences) -> Tensor<3> {
        self.module().forward_sequences(sequences)
    }

    fn loss(&self, outputs: Tensor<3>, targets: &Targets) -> Tensor<3> {
        self.module().loss(outputs, targets)
    }

    fn take(&self, index: usize) -> Self {
        let layers = self.layers.iter().map(|layer| layer.take(index)).collect();
        Self { layers, architecture: self.architecture.clone() }
    }
}

struct BuiltIn<'a> {
    job: Job<'a>,
    /// The stack's first trainee, whose settings are those of all.
    first: &'a Trainee<'a>,
    /// For probes of tokens, the running `[probes, outputs]` mean of the sum of their heads. There is none before a step.
    centres: Option<Tensor<2>>,
}

impl BuiltIn<'_> {
    /// A maximum over tokens grows with the weights, far faster than AdamW moves an intercept. So training takes each
    /// minibatch's mean from its outputs, as batch normalisation does, and a running mean joins the intercept at the end.
    fn centred(&mut self, stack: &Chain, outputs: Tensor<3>, step: u32) -> Tensor<3> {
        let intercepts = stack.layers[stack.layers.len() - 1].bias.val().unsqueeze_dim(2);
        let means = outputs.clone().mean_dim(2) - intercepts;
        let share = CENTRE_MOMENTUM.max(1.0 / step as f32);
        let latest = means.clone().inner().squeeze_dim(2) * share;
        self.centres = Some(self.centres.take().map_or(latest.clone(), |earlier| earlier * (1.0 - share) + latest));
        outputs - means
    }

    fn with_dropout(&self, stack: &Chain, rows: Tensor<3>, step: u32) -> Tensor<3> {
        let share = self.first.member.optimizer.dropout as f32;
        let mut depth = 0;
        stack.architecture.finish(stack.layers[0].forward_columns(rows), &stack.layers[1..], |hidden| {
            let [_, units, rows] = hidden.dims();
            depth += 1;
            let noise = dropout_noise(self.job.streams, step, depth, units * rows);
            let factors = noise.into_iter().map(|noise| f32::from(noise >= share) / (1.0 - share));
            relu(hidden) * self.job.workspace.device.tensor(factors.collect(), [1, units, rows])
        })
    }
}

impl Recipe for BuiltIn<'_> {
    type Stack = Chain;

    fn squared_norm(&self, stack: &Chain) -> Option<Tensor<1>> {
        stack.architecture.squared_norm(stack.layers.clone())
    }

    fn forward(&mut self, stack: &Chain, batch: &Batch, step: u32) -> Tensor<3> {
        let outputs = match batch {
            Batch::Rows(rows) if self.first.member.optimizer.dropout > 0.0 => {
                self.with_dropout(stack, rows.clone(), step)
            }
            Batch::Rows(_) => batch.forward(stack),
            Batch::Sequences(_) => self.centred(stack, batch.forward(stack), step),
        };
        let device = self.job.workspace.device;
        let tokens = match batch {
            Batch::Rows(tokens) | Batch::Sequences(Sequences { tokens, .. }) => tokens.dims()[2],
        };
        device.meter.count_flops(4 * stack.num_params() * tokens, !device.is_gpu());
        outputs
    }

    fn finished(&self, stack: &Chain) -> Chain {
        let mut stack = stack.valid();
        if let Some(readout) = stack.layers.last_mut().filter(|_| self.first.member.reads_tokens()) {
            *readout = match &self.centres {
                Some(centres) => LinearProbes::new(readout.weight.val(), readout.bias.val() - centres.clone()),
                // Before any step, it is the model with only intercepts.
                None => LinearProbes::new(readout.weight.val().zeros_like(), readout.bias.val()),
            };
        }
        stack
    }

    fn fan_ins(&self) -> Vec<f32> {
        let depths = 0..self.first.member.layers(0).len();
        // A layer has two parameters.
        depths.flat_map(|depth| [self.first.fan_in(self.job.sources[0], depth); 2]).collect()
    }
}
