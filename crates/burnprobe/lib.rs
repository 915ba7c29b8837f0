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
//!
//! One layer can be explored without a study, and any [`Method`] of one's own runs on the same split:
//!
//! ```
//! use burnprobe::{Finder, Finding, Labels, Latent, LatentSpace, Method, MethodError};
//!
//! /// The single feature on which the classes' totals differ most.
//! struct Neuron;
//!
//! impl Method for Neuron {
//!     fn fit(&self, latent: &Latent) -> Result<Finding, MethodError> {
//!         let rows = latent.training()?;
//!         let gap = |at: usize| rows.iter().map(|(row, class)| row[at] * (*class as f64 - 0.5)).sum::<f64>().abs();
//!         let best = (0..latent.width()).max_by(|&a, &b| gap(a).total_cmp(&gap(b))).unwrap();
//!         let mut finding = Finding::new(vec![(0..latent.width()).map(|at| f64::from(at == best)).collect()]);
//!         finding.metrics.insert("feature".into(), best as f64);
//!         Ok(finding)
//!     }
//! }
//!
//! // Of three features, the last tells odd rows from even ones.
//! let values = (0..200).flat_map(|row| [row * row % 7, row % 11, row % 5 + row % 2 * 20].map(f64::from));
//! let space = LatentSpace::new().with_layer("h", 3, values)?;
//! let labels = Labels::new((0..200).map(|row| row % 2)).groups((0..200).map(|row| row / 4));
//! assert_eq!(space.fit(&Neuron, "h", &labels)?.metrics["feature"], 2.0);
//! assert!(space.fit(&Finder::Lda, "h", &labels)?.directions[0][2] > 0.9);
//!
//! let probe = space.linear_probe("h", &labels)?;
//! assert!(probe.accuracy == 1.0 && probe.selectivity > 0.3);
//! let (concept, residual) = probe.decompose(&[1.0, 1.0, 20.0]).unwrap();
//! assert!(concept[2] > 18.0 && (concept[2] + residual[2] - 20.0).abs() < 1e-9);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod studies;

/// The release of Burn that the probes are modules of.
pub use burn;
pub use geometry::{Erasure, Finder, Finding, Latent, Method, MethodError};
pub use probe_core::kinds::*;
pub use probe_core::{
    LinearProbes, List, ProbeConfig, ProbeSpec, Probes, Ranking, SequenceProbes, Sequences, Start, Targets,
    TokenLayers, TreeMeasure, TreeTargets,
};
pub use results::Shard;
pub use studies::{Results, Study, SummaryRow, merge};
pub use study::{
    Backend, Error, Kernels, Labels, LatentSpace, ProbeFile, ProbeResult, RunOptions, guard_process, load_probe,
    load_probe_file,
};
pub use train::trainer::{Dataset, FittedModule, FittedProbe, Hyperparameters, Inputs, LabelSet, Trainer};
pub use train::{Predictor, Status, TrainError};

/// The examples of the manual's page on the library are tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
