//! A layer that goes to a GPU once, as it is stored, and is standardised there.

use data::StoredType;
use kernels::DeviceError;
use kernels::gpu::{ColumnSums, Encoding, Gpu, Standardizer, Stored};
use train::{RawRows, Resident, Scaling, Source, UnitRows};

use super::{RawLayer, Scaled, Treatment};
use crate::Error;

/// A feature's distances from its mean must lie within these for their squares to be safe in `f32`.
const SAFE_SPREAD: std::ops::Range<f32> = 1e-14..1e14;

/// A layer of `rows` rows, scaled by `train`. One that the GPU has no room for is uploaded as its rows are needed.
pub(super) fn open<'a>(
    gpu: &Gpu,
    layer: RawLayer<'a>,
    rows: usize,
    train: &[usize],
    treatment: Treatment,
) -> Result<(Box<dyn Source + Send + 'a>, Scaling), Error> {
    let uploaded = match upload(gpu, &layer, rows, train, treatment) {
        Err(Error::Device(DeviceError::OutOfMemory)) => None,
        other => other?,
    };
    Ok(match uploaded {
        Some((stored, standardizer, scaling)) => {
            (Box::new(Resident { scaled: Scaled { layer, scaling: scaling.clone() }, stored, standardizer }), scaling)
        }
        None => {
            let scaling = treatment.fit(&layer, train)?;
            (Box::new(Scaled { layer, scaling: scaling.clone() }), scaling)
        }
    })
}

/// `None` if there is no room, or if the values are too extreme for `f32`. The host then reads or refuses them.
fn upload(
    gpu: &Gpu,
    raw: &RawLayer,
    rows: usize,
    train: &[usize],
    treatment: Treatment,
) -> Result<Option<(Stored, Standardizer, Scaling)>, Error> {
    let RawLayer(layer) = raw;
    let width = layer.width();
    let Treatment { standardize, is_unit, .. } = treatment;
    let stored_type = layer.stored_type().filter(|_| !is_unit);
    let read_row =
        |row, out: &mut [f64]| if is_unit { UnitRows(raw).read_row(row, out) } else { raw.read_row(row, out) };
    let encoding = match stored_type {
        Some(StoredType::F16) => Encoding::F16,
        Some(StoredType::BF16) => Encoding::BF16,
        Some(StoredType::F32) | None => Encoding::F32,
    };
    if !gpu.can_keep(rows * width * encoding.size()) {
        return Ok(None);
    }
    // Sums are taken about the first row, so that a large mean does not swamp a small spread.
    let mut first = vec![0.0; width];
    read_row(train[0], &mut first);
    // Pooled, strided, normalised and `f64` rows go up as their distance from that row, which keeps their digits.
    let removed = if stored_type.is_some() { vec![0.0; width] } else { first.clone() };
    let stored = gpu.store([rows, width], encoding, |row, out| match stored_type {
        Some(_) => layer.copy_row(row, out),
        None => {
            let mut values = vec![0.0; width];
            read_row(row, &mut values);
            for ((out, value), removed) in out.as_chunks_mut().0.iter_mut().zip(values).zip(&removed) {
                *out = ((value - removed) as f32).to_le_bytes();
            }
        }
    })?;
    let standardizer = |means: &[f64], factors: &[f64]| {
        gpu.standardizer(&means.iter().zip(&removed).map(|(mean, removed)| mean - removed).collect::<Vec<_>>(), factors)
    };
    let sums_about = |origin: &[f64], rows: &[usize]| {
        let (centring, mut sums) = (standardizer(origin, &vec![1.0; width])?, ColumnSums::new(width));
        for rows in rows.chunks(gpu.tile_rows(width)) {
            let tile = gpu.matrix([1, rows.len(), width])?;
            stored.write(rows, &centring, &tile)?;
            gpu.add_columns(&tile, &mut sums)?;
        }
        Ok::<_, DeviceError>(sums)
    };

    // A second pass about the mean keeps the variance right if the first row is an outlier, as a first token often is.
    let count = train.len() as f64;
    let origin: Vec<f64> =
        first.iter().zip(sums_about(&first, train)?.sums).map(|(first, sum)| first + sum / count).collect();
    let sums = sums_about(&origin, train)?;
    let is_safe = |(&largest, sum): (&f32, &f64)| sum.is_finite() && (largest == 0.0 || SAFE_SPREAD.contains(&largest));
    if !sums.largest.iter().zip(&sums.sums).all(is_safe) {
        return Ok(None);
    }
    let moments = |feature: usize| [sums.sums[feature] / count, sums.squares[feature] / count];
    let scaling = Scaling { is_unit, ..Scaling::of_moments(raw, &origin, moments, standardize)? };
    let farthest = sums_about(&origin, &Vec::from_iter(0..rows))?.largest;
    if !farthest.iter().zip(&scaling.factor).all(|(&far, &factor)| far * (factor as f32) < SAFE_SPREAD.end) {
        return Ok(None);
    }
    Ok(Some((stored, standardizer(&scaling.mean, &scaling.factor)?, scaling)))
}
