//! Fit thousands of probes on a frozen model's activations, with controls, on a GPU or the CPU.
//!
//! What this crate exports is the whole public Rust interface; the crates behind it may change freely.
//!
//! ```
//! use burnprobe::{Backend, RunOptions, Study};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let out = scratch.path();
//! let mut options = RunOptions::new(out);
//! options.backend = Backend::Cpu;
//! let results = Study::open("configs/agreement.toml")?.run(&options)?;
//! let best = results.summary.iter().find(|row| row.is_selected()).unwrap();
//! assert!(best.number("accuracy") > best.number("control_accuracy"));
//!
//! // The chosen probe is a Burn module, ready to be part of another model.
//! use burn::tensor::{Device, Tensor};
//! use burnprobe::Probes;
//!
//! let device = Device::flex();
//! let probe = burnprobe::load_probe(out, best.text("id").unwrap(), &device)?;
//! assert_eq!(probe.forward(Tensor::zeros([5, 384], &device)).dims(), [5, 1, 1]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use probe_core::{AnyProbes, BilinearProbes, LinearProbes, LowRankProbes, MlpProbes, Probes, RandomFeatureProbes};
pub use study::{Backend, Error, Results, RunOptions, Shard, Study, SummaryRow, load_probe, merge};
