//! Finding a layer's massive rows: those with a value far beyond what is usual for its feature, whatever its scale.

use std::collections::BTreeMap;

use kernels::{Matrix, Rows, Sparse};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::algebra::thinned;
use crate::{Source, TrainError, Workspace};

/// So many dense rows show what is usual for each feature.
const SAMPLED_ROWS: usize = 96;
/// Rows that a thread reads at a time.
const TILE_ROWS: usize = 256;
/// A row is massive if its peak, which is its most unusual value, is this many times the median row's.
const MASSIVE_PEAK: f32 = 5.0;
/// No feature's usual size counts as less than this share of the layer's deviation.
const LEAST_SIZE: f64 = 1e-2;
/// Fits are examined along so many of the most massive rows, and as many others.
const LEADING_ROWS: usize = 8;

/// The massive rows among the training rows, each by its place there.
pub(super) struct Survey {
    pub massive: Vec<usize>,
    pub ordinary: Vec<usize>,
    usual: Usual,
    /// For each feature that makes some row massive, its highest peak and the place of that.
    spikes: BTreeMap<u32, (f32, usize)>,
}

/// What most values of each feature are like.
struct Usual {
    centres: Vec<f32>,
    /// One over the usual distance of a value that is not at the centre, or 0 if none was seen.
    factors: Vec<f32>,
}

impl Survey {
    /// `None` if no row is massive.
    pub fn new(workspace: Workspace, source: &dyn Source, rows: &[usize]) -> Result<Option<Self>, TrainError> {
        let usual = Usual::new(source, rows)?;
        let of_tile = |tile| {
            workspace.device.stop.check()?;
            Ok(usual.peaks(&source.read(tile)?))
        };
        let tiles: Vec<Result<_, TrainError>> = rows.par_chunks(TILE_ROWS).map(of_tile).collect();
        let peaks = tiles.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        let limit = MASSIVE_PEAK * quantile_of_positive(peaks.clone(), 2).unwrap_or(0.0);
        let (massive, ordinary): (Vec<usize>, Vec<usize>) = (0..rows.len()).partition(|&place| peaks[place] > limit);

        let mut spikes = BTreeMap::new();
        for places in massive.chunks(TILE_ROWS) {
            for (entries, &place) in read_entries(source, &rows_at(rows, places))?.entries().iter().zip(places) {
                for &(feature, value) in entries {
                    let size = usual.standardized(feature, value).abs();
                    if size > limit && spikes.get(&feature).is_none_or(|&(highest, _)| size > highest) {
                        spikes.insert(feature, (size, place));
                    }
                }
            }
        }
        Ok((!massive.is_empty()).then_some(Self { massive, ordinary, usual, spikes }))
    }

    /// Unit vectors along which massive rows stand out. There may be none.
    ///
    /// `source` has these `features` of the layer, or all.
    pub fn directions(
        &self,
        source: &dyn Source,
        rows: &[usize],
        features: Option<&[u32]>,
    ) -> Result<Matrix, TrainError> {
        let is_read = |feature: &u32| features.is_none_or(|features| features.binary_search(feature).is_ok());
        let mut spikes: Vec<(f32, usize)> =
            self.spikes.iter().filter(|(feature, _)| is_read(feature)).map(|(_, &spike)| spike).collect();
        if spikes.is_empty() {
            return Ok(Matrix::zeros(0, source.width()));
        }
        spikes.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut places = thinned(&self.massive, LEADING_ROWS);
        for (_, place) in spikes {
            if places.len() < 2 * LEADING_ROWS && !places.contains(&place) {
                places.push(place);
            }
        }

        let mut directions = Matrix::zeros(places.len(), source.width());
        for (direction, entries) in directions.rows_mut().zip(read_entries(source, &rows_at(rows, &places))?.entries())
        {
            let entries = entries.iter().map(|&(input, value)| {
                let feature = features.map_or(input, |features| features[input as usize]);
                let factor = self.usual.factors[feature as usize];
                (input as usize, f64::from(self.usual.standardized(feature, value)) * f64::from(factor))
            });
            let length = entries.clone().map(|(_, entry)| entry * entry).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
            entries.for_each(|(input, entry)| direction[input] = (entry / length) as f32);
        }
        Ok(directions)
    }
}

impl Usual {
    fn new(source: &dyn Source, rows: &[usize]) -> Result<Self, TrainError> {
        let least = (LEAST_SIZE * (source.total_variance() / source.width() as f64).sqrt()).max(1e-20) as f32;
        // A low quantile still finds the ordinary values of a rare feature that is massive in half of its rows.
        let factor = |distances| quantile_of_positive(distances, 3).map_or(0.0, |size| size.max(least).recip());
        if source.is_sparse() {
            let columns = read_entries(source, rows)?.transposed();
            let of_column = |entries: &Vec<(u32, f32)>| factor(entries.iter().map(|entry| entry.1.abs()).collect());
            let factors = columns.entries().par_iter().map(of_column).collect();
            return Ok(Self { centres: vec![0.0; source.width()], factors });
        }

        // Evenly spaced rows could all be first tokens.
        let sample: Vec<usize> = rows.sample(&mut ChaCha8Rng::seed_from_u64(0), SAMPLED_ROWS).copied().collect();
        let of_column = |values: &mut [f32]| {
            let centre = *values.select_nth_unstable_by(sample.len() / 2, f32::total_cmp).1;
            (centre, factor(values.iter().map(|value| (value - centre).abs()).collect()))
        };
        let (centres, factors) = source.read(&sample)?.dense()?.transposed().par_rows_mut().map(of_column).unzip();
        Ok(Self { centres, factors })
    }

    fn standardized(&self, feature: u32, value: f32) -> f32 {
        (value - self.centres[feature as usize]) * self.factors[feature as usize]
    }

    /// Each row's largest standardised value in size.
    fn peaks(&self, rows: &Rows) -> Vec<f32> {
        let of_values = |values: &[f32]| kernels::standardize::peak(values, &self.centres, &self.factors);
        let of_entries = |entries: &Vec<(u32, f32)>| {
            entries.iter().map(|&(feature, value)| self.standardized(feature, value).abs()).fold(0.0, f32::max)
        };
        match rows {
            Rows::Dense(matrix) => matrix.rows().map(of_values).collect(),
            Rows::Sparse(sparse) => sparse.entries().iter().map(of_entries).collect(),
        }
    }
}

/// The value that one in `parts` of the positive `values` lie below.
fn quantile_of_positive(mut values: Vec<f32>, parts: usize) -> Option<f32> {
    values.retain(|&value| value > 0.0);
    let place = values.len() / parts;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(place, f32::total_cmp).1)
}

pub(super) fn rows_at(rows: &[usize], places: &[usize]) -> Vec<usize> {
    places.iter().map(|&place| rows[place]).collect()
}

fn read_entries(source: &dyn Source, rows: &[usize]) -> Result<Sparse, TrainError> {
    Ok(source.read(rows)?.into_sparse())
}
