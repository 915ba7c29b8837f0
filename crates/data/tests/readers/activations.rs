//! Formats, folders and patterns, and what is refused as ambiguous.

use burnprobe_data::{Activations, Reading};

use crate::files::*;

fn counting(len: u32) -> Vec<f64> {
    (0..len).map(f64::from).collect()
}

#[test]
fn files_of_torch_and_numpy_give_their_values_and_run_nothing() {
    let views = "bf16 f16 f64 layer_3 nested.block.0 nested.block.1 parameter sliced transposed";
    for (file, keys, names) in [
        ("views.pt", "", views),
        ("legacy.pt", "", views),
        ("list.pt", "", "layer_0 layer_1"),
        ("objects.pt", "", "0.5 state.h"),
        ("embeddings.parquet", "", "h"),
        ("bits.pt", "'bits': 'bf16'", "bits"),
        ("compressed.npz", "", "big fortran"),
    ] {
        let (found, values): (Vec<_>, Vec<_>) = layers(&fixture(file), &reading(keys)).unwrap().into_iter().unzip();
        assert_eq!(found.join(" "), names, "{file}");
        assert!(values.iter().all(|values| *values == counting(24)), "{file}");
    }
    let selection = Activations::open(&fixture("views.pt")).unwrap().layers(&reading("'ids': 'names'"), None).unwrap();
    assert_eq!(selection.ids.unwrap().concat(), "abcdef");
    assert!(selection.notices[0].ends_with("left out: \"token_ids\", \"trap\""), "{:?}", selection.notices);
    assert!(!std::path::Path::new("never-made").exists());
}

#[test]
fn the_same_integers_are_two_different_floats() {
    let scratch = Scratch::new();
    let path = scratch.write("x.npy", npy("<u2", false, &[1, 1], 0x3c00u16.to_le_bytes()));
    let value = |bits| layers(&path, &reading(bits)).unwrap()[0].1[0];
    assert_eq!([value("'bits': 'f16'"), value("'bits': 'bf16'")], [1.0, 2f64.powi(-7)]);
    assert_refused(layers(&path, &Reading::default()), &["x.npy", "bits = \"f16\" or bits = \"bf16\""]);
}

#[test]
fn a_pattern_joins_shards_in_numeric_order_and_misses_none() {
    let scratch = Scratch::new();
    for (layer, width) in [(2, 1), (10, 2)] {
        for (shard, rows) in [(0, 0..2), (9, 2..2), (10, 2..3), (100, 3..6)] {
            let values = (rows.start * width..rows.end * width).map(|value| value as f32);
            scratch.floats(&format!("part{shard}/h{layer}.npy"), &[rows.len(), width], values);
        }
    }
    let pattern = scratch.path("part{shard}/h{layer}.npy");
    assert_eq!(
        layers(&pattern, &Reading::default()).unwrap(),
        [("layer_2".into(), counting(6)), ("layer_10".into(), counting(12))]
    );

    scratch.floats("part10/h2.npy", &[1, 3], [0.0; 3]);
    assert_refused(layers(&pattern, &Reading::default()), &["part10/h2.npy", "[1, 3]", "[2, 1]"]);
    std::fs::remove_file(scratch.path("part10/h2.npy")).unwrap();
    assert_refused(layers(&pattern, &Reading::default()), &["\"layer_2\" is missing from shards", "\"10\""]);
    assert_refused(layers(&scratch.path("{shard}.pt"), &Reading::default()), &["matches no"]);
}

#[test]
fn a_folder_leaves_out_what_is_plainly_no_layer() {
    let scratch = Scratch::new();
    for name in ["10", "9", "labels", "attention_mask", ".hidden"] {
        scratch.floats(&format!("{name}.npy"), &[2, 2], [0.0; 4]);
    }
    scratch.write("notes.txt", "");
    let file = Activations::open(&scratch.path("")).unwrap();
    let selection = file.layers(&Reading::default(), None).unwrap();
    assert_eq!(selection.layers.iter().map(|layer| &layer.name).collect::<Vec<_>>(), ["layer_9", "layer_10"]);
    assert!(selection.notices[0].ends_with("\"attention_mask\", \"labels\""));
    assert_eq!(file.layers(&Reading::default(), Some(&["labels".into()])).unwrap().layers[0].name, "labels");
}

#[test]
fn doubts_about_axes_and_masks_name_their_key() {
    let scratch = Scratch::new();
    let (folder, tokens) = (scratch.path(""), "'axes': ['row', 'token', 'feature'], 'pool': 'mean'");
    let masked = reading(&format!("{tokens}, 'mask': 'mask'"));
    scratch.floats("h.npy", &[2, 2, 1], [1.0, 3.0, 5.0, f32::NAN]);
    assert_refused(layers(&folder, &Reading::default()), &["\"h\" (f32 [2, 2, 1])", "axes = "]);
    assert_refused(layers(&folder, &masked), &["no tensor \"mask\""]);
    assert_refused(layers(&folder, &reading(&tokens.replace("mean", "max"))), &["NaN at row 1"]);
    for (shape, mask, phrase) in [
        ([2, 2], [1.0, 1.0, 0.0, 0.0], "keeps no token of row 1"),
        ([2, 2], [0.0, 0.0, 0.0, -1e9], "has -1000000000 in row 1"),
        ([1, 4], [1.0; 4], "does not fit \"h\""),
        ([2, 2], [1.0; 4], "NaN at row 1"),
    ] {
        scratch.floats("mask.npy", &shape, mask);
        assert_refused(layers(&folder, &masked), &[phrase]);
    }
    scratch.floats("mask.npy", &[2, 2], [1.0, 1.0, 1.0, 0.0]);
    assert_refused(layers(&folder, &reading(tokens)), &["set mask = \"mask\""]);
    assert_eq!(layers(&folder, &masked).unwrap()[0].1, [2.0, 5.0]);
}

#[test]
fn the_tokens_of_a_row_share_its_id_or_have_their_own() {
    let scratch = Scratch::new();
    scratch.floats("h.npy", &[2, 2, 1], [0.0; 4]);
    scratch.floats("mask.npy", &[2, 2], [0.0, 1.0, 1.0, 1.0]);
    let keys = reading("'axes': ['row', 'token', 'feature'], 'pool': 'none', 'mask': 'mask', 'ids': 'id'");
    let ids = |shape: &[usize]| {
        scratch.write(
            "id.npy",
            npy("|i1", false, shape, (0..shape.iter().product::<usize>() as u8).map(|id| id.wrapping_sub(1))),
        );
        Activations::open(&scratch.path(""))
            .unwrap()
            .layers(&keys, None)
            .map(|selection| selection.ids.unwrap().join(" "))
    };
    assert_eq!([ids(&[2]).unwrap(), ids(&[2, 2]).unwrap(), ids(&[3]).unwrap()], ["-1 0 0", "0 1 2", "-1 0 1"]);
    assert_refused(ids(&[5]), &["5 ids", "3 rows"]);
}

#[test]
fn files_past_a_limit_or_of_another_kind_are_refused_with_the_cause() {
    let scratch = Scratch::new();
    let legacy = |object: &[u8]| [b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.N.N.", object, b"].".as_slice()].concat();
    let doubling = [b"]q\0".as_slice(), &b"h\0h\0h\0\x87q\0".repeat(15), b"."].concat();
    for (bytes, phrase) in [
        (std::fs::read(fixture("objects.npy")).unwrap(), "pickled objects"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "bytes in a NumPy header, and the limit is 65536"),
        (npy("<f4", false, &[1 << 40, 1 << 40], []), "values in a tensor"),
        (npy("<f4", false, &[1; 17], [0; 4]), "axes in a tensor"),
        (npy("<f4", false, &[3, 2], [0; 23]), "cut short"),
        (npy("<f4", false, &[3, 2], [0; 48]), "24 bytes after its array"),
        (legacy(&[b"]".as_slice(), &[0x85; 17], b"."].concat()), "levels of nested"),
        (legacy(&doubling), "entries of lists and dicts"),
        (b"\x80\x04cos\nsystem\n.".to_vec(), "never run"),
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "git lfs pull"),
    ] {
        assert_refused(layers(&scratch.write("x.pt", bytes), &Reading::default()), &["x.pt", phrase]);
    }
}
