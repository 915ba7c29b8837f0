//! The labels of a stack of networks, and the loss against them.

use analysis::LabelSpace;
use kernels::DeviceError;
use kernels::network::{Loss, Places, StackArray, cross_entropy, squared_error};

use crate::Job;
use crate::input::member::Trainee;

/// The CPU looks labels up for each minibatch. A GPU keeps those of all rows.
pub(super) struct Labels<'a> {
    job: Job<'a>,
    trainees: Vec<&'a Trainee<'a>>,
    #[cfg(feature = "gpu")]
    on_gpu: Option<kernels::network::Targets>,
}

impl<'a> Labels<'a> {
    pub fn new(job: Job<'a>, trainees: &[&'a Trainee<'a>]) -> Result<Self, DeviceError> {
        let labels = Self {
            job,
            trainees: trainees.to_vec(),
            #[cfg(feature = "gpu")]
            on_gpu: None,
        };
        #[cfg(feature = "gpu")]
        if let Some(gpu) = job.workspace.device.gpu() {
            let rows = job.train.len() + job.val.len();
            let (values, weights) = labels.gather(trainees.len(), &Vec::from_iter(0..rows));
            let targets = kernels::network::Targets::new(gpu, values, weights, rows, labels.is_squared())?;
            return Ok(Self { on_gpu: Some(targets), ..labels });
        }
        Ok(labels)
    }

    fn is_squared(&self) -> bool {
        matches!(self.trainees[0].member.target.space, LabelSpace::Values(_))
    }

    /// The `[probes, columns, rows]` labels of the rows at `places`, and their `[probes, rows]` weights.
    ///
    /// The weights make a loss the mean over a minibatch, or over all validation rows.
    fn gather(&self, probes: usize, places: &[usize]) -> (Vec<f32>, Vec<f32>) {
        let mut labels = Vec::new();
        let mut weights = Vec::new();
        let train = self.job.train.len();
        for Trainee { examples, schedule, .. } in self.trainees.iter().cycle().take(probes) {
            let found: Vec<Option<u32>> = places.iter().map(|&place| examples.label(place)).collect();
            let scales = [1.0 / schedule.batch as f32, examples.val_weight.recip()];
            weights.extend(places.iter().map(|&place| examples.weight(place) * scales[usize::from(place >= train)]));
            match examples.target.space {
                LabelSpace::Classes { .. } => labels.extend(found.iter().map(|label| label.unwrap_or(0) as f32)),
                LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
                LabelSpace::Values(values) => (0..values.scales.len()).for_each(|column| {
                    labels.extend(found.iter().map(|label| label.map_or(0.0, |label| values.of(label)[column])));
                }),
            }
        }
        (labels, weights)
    }

    /// Each probe's loss, given its `[probes, outputs, rows]` outputs for the rows at `places`.
    pub fn loss(&self, outputs: StackArray, places: &Places) -> Result<Loss, DeviceError> {
        #[cfg(feature = "gpu")]
        if let Some(targets) = &self.on_gpu {
            return targets.loss(outputs.into_tensor(self.job.workspace.device), places);
        }
        let device = self.job.workspace.device;
        let (labels, weights) = self.gather(outputs.dims()[0], places.as_slice());
        if self.is_squared() {
            return squared_error(device, outputs, &labels, &weights);
        }
        cross_entropy(device, outputs, &labels.iter().map(|&class| class as u32).collect::<Vec<_>>(), &weights)
    }
}
