//! The weakest classes and the commonest confusions of each selected probe. The other rows are never held.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::path::Path;

use crate::codec::{Table, read_table};
use crate::error::ReadError;
use crate::tables::{ClassRow, ConfusionRow};

/// So many classes are kept of each probe, and as many confusions.
const MOST_KEPT: usize = 10;

/// Where one probe goes wrong on its test rows.
#[derive(Default)]
pub struct Mistakes {
    /// The classes that have test rows, from the lowest F1 up.
    pub weakest: Vec<ClassRow>,
    /// The number of all classes that have test rows.
    pub classes: usize,
    /// The confusions between two different classes, the commonest first.
    pub commonest: Vec<ConfusionRow>,
    /// The number of all wrong predictions.
    pub errors: usize,
}

impl Mistakes {
    /// Those of each probe, by its id. `files` are what the folder's manifest lists.
    pub(crate) fn read(folder: &Path, files: &[String]) -> Result<HashMap<String, Self>, ReadError> {
        let mut found = HashMap::<String, Self>::new();
        if files.iter().any(|file| file == ClassRow::FILE) {
            read_table(folder, |row: &ClassRow| {
                if row.n > 0 && row.f1.is_some() {
                    let mistakes = found.entry(row.id.clone()).or_default();
                    mistakes.classes += 1;
                    let order = |a: &ClassRow, b: &ClassRow| {
                        a.f1.partial_cmp(&b.f1).unwrap_or(Ordering::Equal).then(b.n.cmp(&a.n))
                    };
                    keep_first(&mut mistakes.weakest, row, order);
                }
                false
            })?;
        }
        if files.iter().any(|file| file == ConfusionRow::FILE) {
            read_table(folder, |row: &ConfusionRow| {
                if row.label != row.predicted {
                    let mistakes = found.entry(row.id.clone()).or_default();
                    mistakes.errors += row.n;
                    keep_first(&mut mistakes.commonest, row, |a, b| b.n.cmp(&a.n));
                }
                false
            })?;
        }
        Ok(found)
    }
}

/// Puts `row` in its place among the `kept`, after any that tie with it.
fn keep_first<T: Clone>(kept: &mut Vec<T>, row: &T, order: impl Fn(&T, &T) -> Ordering) {
    let place = kept.partition_point(|other| order(other, row).is_le());
    if place < MOST_KEPT {
        kept.insert(place, row.clone());
        kept.truncate(MOST_KEPT);
    }
}
