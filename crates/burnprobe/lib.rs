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
//! let best = results.summary.iter().find(|row| row.selected).unwrap();
//! assert!(best.accuracy > best.control_accuracy);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use probe_core::LinearProbes;
pub use study::{Backend, Error, Results, RunOptions, Study, SummaryRow};
