//! AdamW (Loshchilov and Hutter 2019) with a rate for each probe of a stack, which Burn's own optimiser cannot have.

use burn::module::{Module, ModuleMapper, Param};
use burn::tensor::{Gradients, Tensor};

use crate::TrainError;

const BETAS: [f32; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;

pub(super) struct AdamW {
    /// For each parameter, in the order of the module's fields, what its steps along the gradient are divided by.
    /// A parameter past the end of this list is divided by 1.
    fan_ins: Vec<f32>,
    /// The two moments of each parameter that has been trained, as `[probes, values]`.
    moments: Vec<Option<[Tensor<2>; 2]>>,
    steps: i32,
}

impl AdamW {
    pub fn new(fan_ins: Vec<f32>) -> Self {
        Self { fan_ins, moments: Vec::new(), steps: 0 }
    }

    /// The `stack` after one step at the `[probes, 1]` `rates` and decoupled `decays`.
    ///
    /// A parameter with fewer than three axes is a bias, and does not decay.
    pub fn step<M: Module>(
        &mut self,
        stack: M,
        gradients: Gradients,
        rates: Tensor<2>,
        decays: Tensor<2>,
    ) -> Result<M, TrainError> {
        self.steps += 1;
        let probes = rates.dims()[0];
        let mut update = Update { optimizer: self, gradients, rates, decays, visited: 0, misshapen: None };
        let stack = stack.map(&mut update);
        let Some(shape) = update.misshapen else { return Ok(stack) };
        let cause = format!("a parameter has the shape {shape:?}, but its first axis must number the {probes} probes");
        Err(TrainError::Invalid { argument: "config", cause })
    }
}

/// One step's way through the parameters of a module.
struct Update<'a> {
    optimizer: &'a mut AdamW,
    gradients: Gradients,
    rates: Tensor<2>,
    decays: Tensor<2>,
    visited: usize,
    /// The shape of a parameter whose first axis does not number the probes, if one was met.
    misshapen: Option<Vec<usize>>,
}

impl ModuleMapper for Update<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let AdamW { fan_ins, moments, steps } = &mut *self.optimizer;
        let place = self.visited;
        self.visited += 1;
        let value = param.val();
        let Some(gradient) = value.grad_remove(&mut self.gradients) else { return param };
        let shape = value.dims();
        let probes = self.rates.dims()[0];
        if shape[0] != probes {
            self.misshapen = Some(shape.into());
            return param;
        }
        let flat = [probes, shape.iter().product::<usize>() / probes];
        let gradient = gradient.reshape(flat);

        moments.resize(moments.len().max(self.visited), None);
        let [first, second] = moments[place].take().unwrap_or_else(|| [gradient.zeros_like(), gradient.zeros_like()]);
        let first = first * BETAS[0] + gradient.clone() * (1.0 - BETAS[0]);
        let second = second * BETAS[1] + gradient.square() * (1.0 - BETAS[1]);
        // The moments start at 0, so at first they understate their means by these shares.
        let [first_share, second_share] = BETAS.map(|beta| 1.0 - beta.powi(*steps));
        let fan_in = fan_ins.get(place).copied().unwrap_or(1.0);
        let change = first.clone() / (first_share * fan_in) / ((second.clone() / second_share).sqrt() + EPSILON);
        moments[place] = Some([first, second]);

        let value = value.inner().reshape(flat);
        let change = if D >= 3 { change + value.clone() * self.decays.clone() } else { change };
        let updated = value - change * self.rates.clone();
        param.map(|_| updated.reshape(shape).autodiff().require_grad())
    }
}
