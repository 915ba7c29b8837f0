//! Holding a network that a GPU trained to the CPU's arithmetic.

use analysis::{Predictions, Space};
use kernels::{DeviceError, Status};

use super::member::Trainee;
use super::stack::Trained;
use crate::{Job, Source, TrainError, Workspace, predict};

/// Far above rounding, and far below what a wrong product or sum does.
const RELATIVE_ERROR: f64 = 1e-2;
const NEGLIGIBLE: f64 = 1e-4;

/// The CPU must find the validation loss that training stopped by.
pub(super) fn confirm(job: Job, source: &dyn Source, trainee: &Trainee, trained: &Trained) -> Result<(), TrainError> {
    if trained.status == Status::Diverged {
        return Ok(());
    }
    let (target, host) = (trainee.member.target, Workspace { device: &job.workspace.device.host(), ..job.workspace });
    let loss = |_, outputs: Vec<f32>| -> f64 {
        let total: f64 = match target.space {
            Space::Classes { .. } => {
                let predictions = Predictions::new(target.space, target.on(job.val), outputs);
                let weights = predictions.labels.iter().map(|&label| f64::from(trainee.weight(Some(label))));
                predictions.losses().zip(weights).map(|(loss, weight)| loss * weight).sum()
            }
            Space::Values(values) => {
                let rows = outputs.chunks(values.scales.len()).zip(target.on(job.val));
                let pairs = rows.filter_map(|(outputs, label)| Some(outputs.iter().zip(values.of(label?)))).flatten();
                let squares: f64 = pairs.map(|(output, wanted)| f64::from(output - wanted).powi(2)).sum();
                0.5 * squares * f64::from(trainee.weight(Some(0)))
            }
        };
        total / f64::from(trainee.val_weight)
    };
    let (here, there) = (predict(host, source, job.val, &[&trained.probe], loss)?[0], f64::from(trained.val_loss));
    match (here - there).abs() <= RELATIVE_ERROR * here + NEGLIGIBLE {
        true => Ok(()),
        false => {
            Err(DeviceError::Mismatch(format!("a network's validation loss is {there} there and {here} here")).into())
        }
    }
}
