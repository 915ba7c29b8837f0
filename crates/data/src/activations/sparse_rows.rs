//! The entries of a sparse array, checked and put in order.

use super::array::{Array, Layout, SparseParts};
use super::shape::count;
use super::{Element, Pool};
use crate::{Fault, InputError, limits};

/// A feature, and its value.
pub type Entry = (u32, f64);

/// The entries of each vector along an array's last axis, by feature and with none twice.
pub(super) struct SparseRows {
    starts: Vec<usize>,
    entries: Vec<Entry>,
}

impl SparseRows {
    /// Repeated entries are summed, as SciPy and torch sum them. `layer` names the array in messages.
    pub fn read(parts: &SparseParts, shape: &[usize], layer: &str) -> Result<Self, InputError> {
        let file = &parts.values.region.file;
        let (rows, values) = (count(&shape[..shape.len() - 1]), parts.values.numbers()?);
        // Rows take memory even if they have no entry.
        limits::SPARSE_ROWS.check(rows).map_err(|fault| fault.at(file))?;
        let places = places(parts, shape, layer)?;

        let mut starts = vec![0; rows + 1];
        places.iter().for_each(|&[row, _]| starts[row as usize + 1] += 1);
        (0..rows).for_each(|row| starts[row + 1] += starts[row]);
        let (mut entries, mut next) = (vec![(0, 0.0); places.len()], starts.clone());
        for ([row, feature], value) in places.into_iter().zip(values) {
            entries[next[row as usize]] = (feature, value);
            next[row as usize] += 1;
        }

        let (mut kept, is_flag) = (0, parts.values.element == Element::Bool);
        for row in 0..rows {
            let span = std::mem::replace(&mut starts[row], kept)..next[row];
            entries[span.clone()].sort_by_key(|&(feature, _)| feature);
            for at in span {
                let (feature, value) = entries[at];
                match entries[starts[row]..kept].last_mut().filter(|last| last.0 == feature) {
                    Some((_, sum)) => *sum = if is_flag { sum.max(value) } else { *sum + value },
                    None => (entries[kept], kept) = ((feature, value), kept + 1),
                }
            }
        }
        starts[rows] = kept;
        Ok(Self { starts, entries })
    }

    pub fn row(&self, row: usize) -> &[Entry] {
        &self.entries[self.starts[row]..self.starts[row + 1]]
    }
}

/// The row and the feature of each value.
fn places(parts: &SparseParts, shape: &[usize], layer: &str) -> Result<Vec<[u32; 2]>, InputError> {
    let refuse = |cause: String| Fault::BadSparse(format!("{layer:?} {cause}")).at(&parts.values.region.file);
    let last = shape.len() - 1;
    let checked = |indices: &Array, axis: usize, place: &dyn Fn(usize) -> String| {
        let (indices, len) = (indices.numbers()?, shape[axis]);
        match indices.iter().position(|index| !(0.0..len as f64).contains(index)) {
            None => Ok(indices.into_iter().map(|index| index as u32).collect::<Vec<_>>()),
            Some(at) => {
                let what = if axis == last { "features".into() } else { format!("places on axis {axis}") };
                let (index, place) = (indices[at], place(at));
                Err(refuse(format!("has the index {index} {place} (counting from 0), but {len} {what}")))
            }
        }
    };
    match &parts.layout {
        Layout::ByRow(indices) => {
            let each = indices.shape[last].max(1);
            let features = checked(indices, last, &|at| format!("at place {} of row {}", at % each, at / each))?;
            Ok(features.into_iter().enumerate().map(|(at, feature)| [(at / each) as u32, feature]).collect())
        }
        Layout::Coordinates(axes) => {
            let mut places = vec![[0, 0]; count(&parts.values.shape)];
            for (axis, indices) in axes.iter().enumerate() {
                let indices = checked(indices, axis, &|at| format!("in entry {at}"))?;
                for ([row, feature], index) in places.iter_mut().zip(indices) {
                    if axis == last { *feature = index } else { *row = *row * shape[axis] as u32 + index }
                }
            }
            Ok(places)
        }
        Layout::Compressed { axis, starts, indices } => {
            let (starts, line) = (starts.numbers()?, ["row", "column"][*axis]);
            let is_rising =
                starts[0] == 0.0 && starts.is_sorted() && starts[starts.len() - 1] == indices.shape[0] as f64;
            if !is_rising {
                return Err(refuse(format!(
                    "has an indptr that does not rise from 0 to its {} values",
                    indices.shape[0]
                )));
            }
            let line_of = |at: usize| starts.partition_point(|&start| start <= at as f64) - 1;
            let across = checked(indices, 1 - axis, &|at| format!("in entry {at}, of {line} {}", line_of(at)))?;
            let lines = (0..)
                .zip(starts.windows(2))
                .flat_map(|(line, ends)| std::iter::repeat_n(line, (ends[1] - ends[0]) as usize));
            Ok(lines.zip(across).map(|(line, other)| if *axis == 0 { [line, other] } else { [other, line] }).collect())
        }
    }
}

/// Adds to `out` the entries that are not 0 of the row that `pool` makes of at least one token.
pub(super) fn pool_entries<'a>(
    mut tokens: impl DoubleEndedIterator<Item = &'a [Entry]>,
    pool: Pool,
    out: &mut Vec<Entry>,
) {
    let is_kept = |entry: &Entry| entry.1 != 0.0;
    if !matches!(pool, Pool::Mean | Pool::Max) {
        let token = if pool == Pool::Last { tokens.next_back() } else { tokens.next() };
        return out.extend(token.into_iter().flatten().copied().filter(is_kept));
    }
    let tokens: Vec<&[Entry]> = tokens.collect();
    let mut all = tokens.concat();
    all.sort_by_key(|&(feature, _)| feature);
    let pooled = all.chunk_by(|a, b| a.0 == b.0).map(|feature_entries| {
        // A sum keeps NaN and infinity, which a maximum would hide from the check.
        let sum: f64 = feature_entries.iter().map(|entry| entry.1).sum();
        let least = if feature_entries.len() < tokens.len() { 0.0 } else { f64::MIN };
        let most = feature_entries.iter().fold(least, |most, entry| entry.1.max(most));
        (feature_entries[0].0, if pool == Pool::Max && sum.is_finite() { most } else { sum / tokens.len() as f64 })
    });
    out.extend(pooled.filter(is_kept));
}
