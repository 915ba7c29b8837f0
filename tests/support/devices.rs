//! The devices that tests run on. Each crate's tests include this file, since the kernels' own cannot depend on a crate
//! that depends on them.

#![allow(dead_code, reason = "each crate's tests use some of it")]

use std::io::Write;

use kernels::{Backend, Device, DeviceError};

/// Opens every backend of the CPU, and the GPU if there is one.
pub fn all() -> Vec<Device> {
    let cpus = [Backend::Cpu, Backend::NdArray, Backend::Flex].map(|backend| Device::open(backend, None).unwrap());
    cpus.into_iter().chain(gpu()).collect()
}

/// Opens CUDA's first card, or else wgpu's first adapter. Without either the test is skipped, or in CI fails.
pub fn gpu() -> Option<Device> {
    let backend = kernels::adapters().first().map_or(Backend::Wgpu, |adapter| adapter.backend);
    match Device::open(backend, None) {
        Ok(device) => Some(device),
        Err(DeviceError::NotBuilt) => None,
        Err(DeviceError::NoAdapter) if std::env::var_os("CI").is_none() => {
            // The test harness would swallow `eprintln!`.
            let _ = std::io::stderr().write_all(b"SKIPPED on a GPU: there is no adapter\n");
            None
        }
        Err(error) => panic!("a GPU must run in this test: {error}"),
    }
}
