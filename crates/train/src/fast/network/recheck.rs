//! Holding a network that a GPU trained to the CPU's arithmetic.

use kernels::{DeviceError, Status};

use super::stack::Trained;
use crate::input::member::Trainee;
use crate::{Job, Source, TrainError, Workspace, predict};

/// Far above rounding, and far below what a wrong product or sum does.
const RELATIVE_ERROR: f64 = 1e-2;
const NEGLIGIBLE: f64 = 1e-4;

/// The CPU must find the validation loss that training stopped by.
pub(super) fn confirm(job: Job, source: &dyn Source, trainee: &Trainee, trained: &Trained) -> Result<(), TrainError> {
    if trained.status == Status::Diverged {
        return Ok(());
    }
    let host = Workspace { device: &job.workspace.device.host(), ..job.workspace };
    let loss = |_, outputs| trainee.examples.loss(trainee.examples.validation(), outputs, false);
    let here = predict(host, source, job.val, &[&trained.probe], loss)?[0];
    let there = f64::from(trained.val_loss);
    match (here - there).abs() <= RELATIVE_ERROR * here + NEGLIGIBLE {
        true => Ok(()),
        false => {
            Err(DeviceError::Mismatch(format!("a network's validation loss is {there} there and {here} here")).into())
        }
    }
}
