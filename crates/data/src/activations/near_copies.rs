//! Finding rows that are equal but for rounding, as two extractions of one text are if their batches differ.
//!
//! A few sums of a row's features, with random signs, keep distances well enough to tell rounding from another text.

use rayon::prelude::*;

use super::{LayerEntry, RowSet};
use crate::InputError;

/// Batches move a row by under a millionth of its length, and storing it in 16 bits by about this share.
const ROUNDING: f64 = 3e-5;
const SUMS: usize = 8;

type Sketch = [f64; SUMS];

/// For each row of `other`, the place of a row of `seen` that it equals in every layer but for rounding.
pub fn nearly_equal_rows(seen: &RowSet, other: &RowSet) -> Result<Vec<Option<usize>>, InputError> {
    // The last layers have seen most of a row's context, so they differ most often.
    let mut layers = seen.layers.iter().zip(&other.layers).rev();
    let Some((seen_layer, other_layer)) = layers.next() else { return Ok(vec![None; other.rows.len()]) };
    let mut sorted: Vec<(Sketch, usize)> = sketches(seen_layer, seen.rows)?.into_iter().zip(0..).collect();
    sorted.par_sort_by(|a, b| a.0[0].total_cmp(&b.0[0]));
    let nearest = |sketch: Sketch| {
        let reach = reach(&sketch);
        let first = sorted.partition_point(|(candidate, _)| candidate[0] < sketch[0] - reach);
        let window = sorted[first..].iter().take_while(|(candidate, _)| candidate[0] <= sketch[0] + reach);
        let distances = window.map(|(candidate, place)| (distance(candidate, &sketch), *place));
        let within_reach = distances.filter(|&(distance, _)| distance <= reach);
        within_reach.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, place)| place)
    };
    let mut twins: Vec<Option<usize>> = sketches(other_layer, other.rows)?.into_par_iter().map(nearest).collect();

    for (seen_layer, other_layer) in layers {
        let places: Vec<usize> = (0..twins.len()).filter(|&place| twins[place].is_some()).collect();
        if places.is_empty() {
            break;
        }
        let of_seen = sketches(seen_layer, &Vec::from_iter(twins.iter().flatten().map(|&twin| seen.rows[twin])))?;
        let of_other = sketches(other_layer, &Vec::from_iter(places.iter().map(|&place| other.rows[place])))?;
        for ((place, twin), sketch) in places.into_iter().zip(of_seen).zip(of_other) {
            twins[place].take_if(|_| distance(&twin, &sketch) > reach(&sketch));
        }
    }
    Ok(twins)
}

fn sketches(entry: &LayerEntry, rows: &[usize]) -> Result<Vec<Sketch>, InputError> {
    let layer = entry.open_whole()?;
    let signs_of = |feature: usize| blake3::hash(&(feature as u64).to_le_bytes()).as_bytes()[0];
    let signs: Vec<u8> = (0..layer.width()).map(signs_of).collect();
    let sketch = |&row: &usize| {
        let mut sums = [0.0; SUMS];
        for (feature, value) in layer.entries(row) {
            for (bit, sum) in sums.iter_mut().enumerate() {
                *sum += if (signs[feature as usize] >> bit) & 1 == 0 { value } else { -value };
            }
        }
        sums
    };
    let found = rows.par_iter().map(sketch).collect();
    entry.check_unchanged()?;
    Ok(found)
}

/// How far rounding may move a sketch.
fn reach(sketch: &Sketch) -> f64 {
    ROUNDING * distance(sketch, &[0.0; SUMS])
}

fn distance(a: &Sketch, b: &Sketch) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt()
}
