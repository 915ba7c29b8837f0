//! How many layers a comparison holds at a time. The figures are estimates from shapes, as a study's are.

use geometry::Measure;

use crate::Error;

/// Rows that RSA ranks the distances of, that CKA multiplies at a time, and that make a band of its Gram matrices.
const RSA_ROWS: usize = 1000;
const TILE_ROWS: usize = 1040;
const BAND_ROWS: usize = 96;
/// What a row of `similarity.csv` takes while the report is made.
const VALUE_BYTES: usize = 1400;

/// The size of a comparison.
pub(super) struct Workload<'a> {
    pub rows: usize,
    /// The width of the widest layer.
    pub width: usize,
    pub layers: usize,
    /// The rows of the table.
    pub values: usize,
    pub measures: &'a [Measure],
}

impl Workload<'_> {
    /// The most that is held while `layers` layers are compared with each other. The measures take turns.
    fn bytes(&self, layers: usize) -> usize {
        let Self { rows, width, .. } = *self;
        let (layer, rank, sample) = (4 * rows * width, rows.min(width), rows.min(RSA_ROWS));
        let threads = rayon::current_num_threads().min(layers);
        let beside_layers = |measure: &Measure| match measure {
            Measure::Cka | Measure::CkaUnbiased => {
                layers * (layer + 12 * BAND_ROWS * rows + 4 * TILE_ROWS.min(rows) * width)
            }
            // Coordinates, and for lopsided layers an evened copy; each thread decomposes in f64.
            Measure::Cca | Measure::Procrustes => {
                layers * (4 * rows * rank + layer) + threads * (2 * layer + 48 * rank * rank)
            }
            Measure::Rsa => layers * 2 * sample * sample + threads * (14 * sample * sample + 8 * sample * width),
        };
        layers * layer + self.measures.iter().map(beside_layers).max().unwrap_or(0)
    }

    /// The number of layers in a block, where each block meets each other one in turn.
    pub fn block_len(&self, allowed: usize) -> Result<usize, Error> {
        let total = |layers: usize| self.bytes(layers.min(self.layers)) + VALUE_BYTES * self.values;
        let fitting = (1..=self.layers).rev().find(|&len| total(2 * len) <= allowed);
        fitting.ok_or(Error::Memory { allowed, least: total(2) })
    }
}
