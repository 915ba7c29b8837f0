//! Synthetic activations for the benchmark, shaped like a transformer's: correlated, with a few strong directions.

use std::io::{self, Write};
use std::path::Path;

use data::stream;
use kernels::{Matrix, Packed, product};
use rand::RngExt;
use results::write_whole;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::{Error, Study};

const FACTORS: usize = 64;

/// The steps that a network takes. Their number is fixed, so that every backend does the same work.
const STEPS: u32 = 150;

/// What a synthetic sweep fits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Case {
    /// Linear probes at the six default penalties.
    Linear,
    /// MLPs of two hidden layers.
    Networks,
    /// Linear probes on a layer that is wide enough to be sketched, whatever width was asked for.
    Wide,
}

impl Case {
    /// Every case.
    pub const ALL: [Self; 3] = [Self::Linear, Self::Networks, Self::Wide];

    /// Returns the case's name in flags and tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Networks => "networks",
            Self::Wide => "wide",
        }
    }
}

/// The size of a synthetic sweep.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Sweep {
    pub layers: usize,
    pub rows: usize,
    pub width: usize,
    pub classes: usize,
    pub permutations: usize,
}

impl Sweep {
    /// Small enough for a laptop.
    pub const DEFAULT: Self = Self { layers: 2, rows: 4000, width: 255, classes: 2, permutations: 63 };

    /// Writes its inputs to `folder`.
    pub fn study(mut self, case: Case, folder: &Path) -> Result<Study, Error> {
        match case {
            Case::Linear => {}
            Case::Networks => self.permutations /= 8,
            Case::Wide => self.width = self.width.max(4096),
        }
        for layer in 0..self.layers {
            let bytes: Vec<u8> =
                self.layer(layer as u64).values().iter().flat_map(|value| value.to_le_bytes()).collect();
            write_whole(&folder.join(format!("layer_{layer}.safetensors")), |out| {
                let tensor = TensorView::new(Dtype::F32, vec![self.rows, self.width], &bytes);
                out.write_all(
                    &tensor
                        .and_then(|tensor| safetensors::serialize([("x", tensor)], None))
                        .map_err(io::Error::other)?,
                )
            })?;
        }
        write_whole(&folder.join("labels.csv"), |out| {
            writeln!(out, "label,group")?;
            (0..self.rows).try_for_each(|row| writeln!(out, "{},{row}", row % self.classes))
        })?;
        write_whole(&folder.join("study.toml"), |out| {
            writeln!(
                out,
                "[data]\nactivations = '.'\nlabels = 'labels.csv'\ngroup = 'group'\n[[task]]\nlabel = 'label'"
            )?;
            if case == Case::Networks {
                writeln!(out, "[[probe]]\nkind = 'mlp'\nhidden = [[64, 64]]\nmax_iterations = {STEPS}")?;
            } else {
                writeln!(out, "[[probe]]\nsearch = 'all'")?;
            }
            writeln!(out, "[controls]\npermutations = {}\n[output]\nreport = false", self.permutations)
        })?;
        Study::open(folder.join("study.toml"))
    }

    fn layer(self, layer: u64) -> Matrix {
        let mut random = stream(0, "benchmark", "", layer);
        let mut noise = || random.random_range(-1.0f32..1.0);
        let loadings = Matrix::from_fn(FACTORS, self.width, |factor, _| 4.0 * noise() / (1.0 + factor as f32).sqrt());
        let centres = Matrix::from_fn(self.classes, FACTORS, |_, _| 0.25 * noise());
        let factors =
            Matrix::from_fn(self.rows, FACTORS, |row, factor| centres.row(row % self.classes)[factor] + noise());
        let mut values = product(&factors, &Packed::new(&loadings));
        values.rows_mut().flatten().for_each(|value| *value += 4.0 * noise());
        values
    }
}
