//! A file that changes after it was opened is noticed, and never kills the process.

use std::fs;

use burnprobe_data::{Activations, LayerEntry, Reading};

use crate::files::*;

/// Many pages of memory long.
const SHAPE: [usize; 2] = [1024, 64];

fn filled(scratch: &Scratch, name: &str, value: f32) -> LayerEntry {
    let path = scratch.floats(name, &SHAPE, vec![value; SHAPE[0] * SHAPE[1]]);
    Activations::open(&path).unwrap().layers(&Reading::default(), None).unwrap().layers.remove(0)
}

#[test]
fn a_file_that_is_replaced_is_not_opened_again() {
    let scratch = Scratch::new();
    let entry = filled(&scratch, "x.npy", 1.0);
    entry.check_unchanged().unwrap();
    filled(&scratch, "other.npy", 2.0);
    fs::rename(scratch.path("other.npy"), scratch.path("x.npy")).unwrap();
    assert_refused(entry.open(&[0]), &["x.npy", "was changed"]);
}

#[cfg(unix)]
#[test]
fn a_file_that_is_cut_short_under_its_map_ends_in_an_error() {
    burnprobe_data::guard_process();
    let scratch = Scratch::new();
    let (entry, rows) = (filled(&scratch, "x.npy", 1.0), Vec::from_iter(0..SHAPE[0]));
    let layer = entry.open(&rows).unwrap();
    fs::write(scratch.path("x.npy"), "").unwrap();
    layer.copy_row(SHAPE[0] - 1, &mut [0; 4 * SHAPE[1]]);
    assert_refused(layer.verify(), &["x.npy", "was changed"]);
}
