//! safetensors, `.npy`, `.npz`, pickles and PyTorch files, read as layers in every way that their shapes allow.

#![no_main]

use data::{Activations, Axis, Bits, Pool, Reading};

/// A view may repeat a few bytes millions of times, and reading it all would only look like a hang.
const MOST_VALUES: usize = 1 << 12;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    data::guard_process();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    let Ok(activations) = Activations::open(file.path()) else { return };
    let stacked = Reading { axes: Some(vec![Axis::Layer, Axis::Row, Axis::Feature]), ..Reading::default() };
    let pooled = |pool| Reading {
        axes: Some(vec![Axis::Row, Axis::Token, Axis::Feature]),
        pool: Some(pool),
        mask: Some("mask".into()),
        ..Reading::default()
    };
    let joined = Reading { bits: Some(Bits::Bf16), ids: Some("names".into()), ..Reading::default() };
    for reading in [Reading::default(), stacked, pooled(Pool::Max), pooled(Pool::None), joined] {
        let layers = activations.layers(&reading, None).map(|selection| selection.layers).unwrap_or_default();
        for entry in layers.iter().take(4).filter(|entry| entry.shape[0] * entry.shape[1] <= MOST_VALUES) {
            let rows = Vec::from_iter(0..entry.shape[0]);
            let Ok(layer) = entry.open(&rows) else { continue };
            rows.iter().for_each(|&row| layer.read_row(row, &mut vec![0.0; layer.width()]));
        }
    }
});
