//! Writing small files, and reading them back whole.

use std::fs;
use std::path::{Path, PathBuf};

use burnprobe_data::{Activations, InputError, Reading, Table};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/readers/fixtures").join(name)
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    /// `f32` values in row-major order.
    pub fn floats(&self, name: &str, shape: &[usize], values: impl IntoIterator<Item = f32>) -> PathBuf {
        self.write(name, npy("<f4", false, shape, values.into_iter().flat_map(f32::to_le_bytes)))
    }
}

pub fn npy(descriptor: &str, is_fortran: bool, shape: &[usize], data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let shape: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descriptor}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()]
        .concat()
        .into_iter()
        .chain(data)
        .collect()
}

/// From the keys of a study, in JSON.
pub fn reading(keys: &str) -> Reading {
    serde_json::from_str(&format!("{{{}}}", keys.replace('\'', "\""))).unwrap()
}

/// Each layer's name and values.
pub fn layers(path: &Path, reading: &Reading) -> Result<Vec<(String, Vec<f64>)>, InputError> {
    let read = |entry: &burnprobe_data::LayerEntry| {
        let (rows, mut values) = (Vec::from_iter(0..entry.shape[0]), vec![0.0; entry.shape[0] * entry.shape[1]]);
        entry.open(&rows)?.verify()?;
        let layer = entry.open(&rows)?.settled()?;
        values.chunks_mut(layer.width()).enumerate().for_each(|(row, out)| layer.read_row(row, out));
        Ok((entry.name.clone(), values))
    };
    Activations::open(path)?.layers(reading, None)?.layers.iter().map(read).collect()
}

pub fn cells(table: &Table, column: &str) -> Vec<String> {
    table.column(column).unwrap().cells().map(String::from).collect()
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, InputError>, phrases: &[&str]) {
    let message = outcome.err().expect("it was accepted").to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{phrases:?} are not all in: {message}");
}
