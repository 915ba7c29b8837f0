//! What a build without the `gpu` feature has in place of the drivers.

use std::path::PathBuf;

use crate::{Adapter, Backend, Device, DeviceDescription, DeviceError};

pub(crate) fn adapters(_: Backend) -> Result<Vec<Adapter>, DeviceError> {
    Err(DeviceError::NotBuilt)
}

pub(crate) fn unreached_card(_: Backend) -> Option<String> {
    None
}

pub(crate) fn open(_: &Adapter) -> Result<Device, DeviceError> {
    Err(DeviceError::NotBuilt)
}

pub(crate) fn adopt(_: burn::tensor::Device) -> Result<Device, DeviceError> {
    Err(DeviceError::NotBuilt)
}

pub(crate) fn describe(_: &Adapter) -> Result<DeviceDescription, DeviceError> {
    Err(DeviceError::NotBuilt)
}

/// Does nothing, since there is no driver to give a warning.
pub fn keep_driver_warnings() {}

/// Does nothing, since CUDA is not built.
pub fn search_for_cuda_in(_: Vec<PathBuf>) {}
