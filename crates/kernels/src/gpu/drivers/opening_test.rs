//! Holding a GPU's products to the CPU's before anything relies on them.

use cubecl::ir::DeviceProperties;

use super::{Notes, Switch};
use crate::gpu::{Gpu, MatrixUnits};
use crate::{DeviceError, Matrix, Packed, product};

/// Tests the plain product, without which a GPU is of no use, and returns the matrix units if they pass too.
pub(super) fn tested_units(gpu: &Gpu, notes: &mut Notes) -> Result<Option<MatrixUnits>, DeviceError> {
    units_passing(gpu, test_products, notes)
}

fn units_passing(
    gpu: &Gpu,
    test: impl Fn(&Gpu, bool) -> Result<(), DeviceError>,
    notes: &mut Notes,
) -> Result<Option<MatrixUnits>, DeviceError> {
    test(gpu, false)?;
    if gpu.units.is_none() {
        notes.limits.push(format!("matrix units are not used, because {}", why_no_units(gpu.client().properties())));
    } else if let Some(note) = Switch::MatrixUnits.turned_off() {
        notes.limits.push(note);
    } else if let Err(error) = test(gpu, true) {
        notes.failures.push(format!("matrix units are not used, because {error}"));
    } else {
        return Ok(gpu.units);
    }
    Ok(None)
}

fn why_no_units(properties: &DeviceProperties) -> String {
    let least = properties.hardware.plane_size_min;
    let most = properties.hardware.plane_size_max;
    if properties.features.matmul.cmma.is_empty() {
        "the driver offers none to these shaders".into()
    } else if least != most {
        format!("the driver chooses the size of a subgroup, from {least} to {most}")
    } else {
        "they have no shape of f16 operands and f32 sums that divides a tile".into()
    }
}

/// Small integers, which every precision multiplies exactly, in a shape that leaves ragged tiles and stretches.
fn test_products(gpu: &Gpu, in_half: bool) -> Result<(), DeviceError> {
    let [rows, depth, columns] = [67, 300, 133];
    let entry = |row: usize, column: usize| ((row * 31 + column * 17 + row * column) % 9) as f32 - 4.0;
    let (left, right) = (Matrix::from_fn(rows, depth, entry), Matrix::from_fn(depth, columns, entry));
    let expected = product(&left, &Packed::new(&right));
    let left = gpu.upload_matrix(&left)?;
    for (stored, is_transposed) in [(right.transposed(), true), (right, false)] {
        let right = gpu.upload_matrix(&stored)?;
        let right = if in_half { gpu.fastest_form(&right, 4.0)? } else { right };
        let found = gpu.download(&gpu.product(&left, &if is_transposed { right.t() } else { right })?)?;
        let mut pairs = found.values().iter().zip(expected.values());
        if let Some((there, here)) = pairs.find(|&(there, here)| there.is_nan() || (there - here).abs() > 0.01) {
            return Err(DeviceError::Mismatch(format!("an entry of a test product is {there} there and {here} here")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matrix_units_that_fail_their_test_are_not_used_and_a_wrong_plain_product_is_an_error() {
        let Some(gpu) = crate::test_devices::gpu().and_then(|device| device.gpu()) else { return };
        let failing = |precision: bool| {
            move |_: &Gpu, in_half| {
                if in_half == precision { Err(DeviceError::Mismatch("7 for 8".into())) } else { Ok(()) }
            }
        };
        let mut notes = Notes::default();
        assert_eq!(units_passing(&gpu, failing(true), &mut notes).unwrap(), None);
        assert_eq!(notes.failures.concat().contains("7 for 8"), gpu.units.is_some());
        assert_eq!(notes.limits.is_empty(), gpu.units.is_some());
        assert!(units_passing(&gpu, failing(false), &mut notes).is_err());
        // What an adapter offers must pass, or its tests would run without the units unnoticed.
        assert_eq!(gpu.units, MatrixUnits::of(gpu.client().properties()));
        if let Ok(expected) = std::env::var("EXPECT_MATRIX_UNITS") {
            assert_eq!(gpu.units.is_some().to_string(), expected);
        }
    }
}
