//! Layers that stay on a GPU as they are stored, against the CPU.

use half::{bf16, f16};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::harness::*;

const ROWS: usize = 900;
/// Odd, so that a row of 16-bit values does not fill its last word.
const WIDTH: usize = 61;

/// A class signal, a massive first row, a feature that is far from 0, one that is tiny and one that is constant.
fn activations(massive: f64) -> Vec<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let value = |at: usize| {
        let (row, feature) = (at / WIDTH, at % WIDTH);
        let value = random.random_range(-1.0..1.0) + 0.2 * f64::from(feature % 3 == row % 3);
        match feature {
            0 if row % 50 == 0 => massive * (1.5 + value / 4.0),
            1 => 40.0 + value,
            2 => 2e-5 * value,
            3 => 0.1,
            _ => value,
        }
    };
    (0..ROWS * WIDTH).map(value).collect()
}

#[test]
fn every_stored_type_goes_up_once_and_gives_the_cpus_fits_and_scores() {
    let Some(device) = crate::test_devices::gpu() else { return };
    let encoded =
        |massive, encode: fn(f64) -> Vec<u8>| activations(massive).into_iter().flat_map(encode).collect::<Vec<u8>>();
    let layers = [
        ("f16", Dtype::F16, encoded(3e4, |value| f16::from_f64(value).to_le_bytes().into())),
        ("bf16", Dtype::BF16, encoded(1e9, |value| bf16::from_f64(value).to_le_bytes().into())),
        ("f32", Dtype::F32, encoded(1e6, |value| (value as f32).to_le_bytes().into())),
        ("f64", Dtype::F64, encoded(1e3, |value| (value + 1e9).to_le_bytes().into())),
    ];
    let views =
        layers.iter().map(|(name, dtype, bytes)| (*name, TensorView::new(*dtype, vec![ROWS, WIDTH], bytes).unwrap()));
    let sample = Sample::new();
    std::fs::write(sample.path("typed.safetensors"), safetensors::serialize(views, None).unwrap()).unwrap();
    let labels: String =
        (0..ROWS).map(|row| format!("{},{}\n", row % 3, ["train", "train", "val", "test"][row % 4])).collect();
    std::fs::write(sample.path("typed.csv"), format!("y,split\n{labels}")).unwrap();
    let study = "[data]\nactivations = 'typed.safetensors'\nlabels = 'typed.csv'\nsplit = 'split'\n[[task]]\nlabel = 'y'\n\
                 [[probe]]\nl2 = [1, 0.01]\n[controls]\npermutations = 1";
    std::fs::write(sample.path("typed.toml"), study).unwrap();

    let [here, there] = ["cpu", device.backend.name()].map(|backend| {
        sample.call(&format!("run typed.toml --out {backend} --backend {backend}"), 0);
        let probes = csv::Reader::from_path(sample.path(backend).join("probes.csv")).unwrap().into_deserialize();
        let manifest = std::fs::read(sample.path(backend).join("run.json")).unwrap();
        (
            probes.map(Result::unwrap).collect::<Vec<Row>>(),
            serde_json::from_slice::<serde_json::Value>(&manifest).unwrap(),
        )
    });
    assert_eq!([here.0.len(), there.0.len()], [16; 2]);
    for (here, there) in here.0.iter().zip(&there.0) {
        assert_eq!(there["status"], "converged");
        for (column, tolerance) in [("objective", 1e-4), ("val_loss", 1e-2)] {
            assert!(
                (number(there, column) / number(here, column) - 1.0).abs() < tolerance,
                "{there:?} is not {here:?}"
            );
        }
    }
    // The layer of `f64` goes up as `f32`. The rest is the bases, the labels and the weights.
    let stored = (ROWS * WIDTH * (2 + 2 + 4 + 4)) as f64;
    let uploaded = there.1["solver"]["uploaded_bytes"].as_f64().unwrap();
    assert!((stored..1.4 * stored).contains(&uploaded), "{uploaded} for {stored}");
}
