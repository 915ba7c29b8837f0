//! A damaged file is read, or refused by its name. It never panics.

use burnprobe_data::{Reading, Table};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::files::*;

const FILES: [&str; 8] = [
    "objects.pt",
    "embeddings.parquet",
    "views.pt",
    "legacy.pt",
    "list.pt",
    "compressed.npz",
    "words.npy",
    "table.parquet",
];

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn changed_bytes_end_in_values_or_in_an_error(
        name in select(FILES.to_vec()),
        changes in prop::collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        let (mut bytes, scratch) = (std::fs::read(fixture(name)).unwrap(), Scratch::new());
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        let path = scratch.write(name, bytes);
        for error in [layers(&path, &Reading::default()).err(), Table::open(&path, None).err()].into_iter().flatten() {
            prop_assert_eq!(&error.file, &path);
        }
    }

    #[test]
    fn a_file_that_is_cut_short_is_refused(name in select(FILES.to_vec()), kept in any::<Index>()) {
        let (bytes, scratch) = (std::fs::read(fixture(name)).unwrap(), Scratch::new());
        let path = scratch.write(name, &bytes[..8 + kept.index(bytes.len() - 8)]);
        let is_table = matches!(name, "words.npy" | "table.parquet");
        let error = if is_table { Table::open(&path, None).err() } else { layers(&path, &Reading::default()).err() };
        prop_assert!(error.is_some());
    }
}
