//! Any order of axes, memory order, byte order, sharding and padding gives what plain loops give.

use proptest::prelude::*;

use crate::files::*;

const AXES: [&str; 5] = ["layer", "row", "token", "token", "feature"];

/// Exact in every float type, like the sums of a few.
fn value([layer, row, high, low, feature]: [usize; 5]) -> f64 {
    ((layer * 131 + row * 37 + high * 53 + low * 17 + feature * 7) % 61) as f64 - 30.0
}

fn encode(value: f64, descriptor: &str) -> Vec<u8> {
    let mut bytes = match &descriptor[1..] {
        "f2" => half::f16::from_f64(value).to_le_bytes().to_vec(),
        "f4" => (value as f32).to_le_bytes().to_vec(),
        _ => value.to_le_bytes().to_vec(),
    };
    if descriptor.starts_with('>') {
        bytes.reverse();
    }
    bytes
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn stored_layout_changes_no_value(
        sizes in [1..3usize, 2..6usize, 1..3usize, 1..4usize, 1..4usize],
        order in Just([0usize, 1, 2, 3, 4]).prop_shuffle(),
        descriptor in prop::sample::select(vec!["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"]),
        pool in prop::sample::select(vec!["first", "last", "mean", "max", "none"]),
        (is_fortran, is_masked, padding) in any::<(bool, bool, u64)>(),
    ) {
        // The two token axes keep their order, since that is the order of the tokens.
        let mut order = order;
        let tokens_at: Vec<usize> = (0..5).filter(|&place| AXES[order[place]] == "token").collect();
        (order[tokens_at[0]], order[tokens_at[1]]) = (2, 3);
        let ([depth, rows, _, lows, width], tokens) = (sizes, sizes[2] * sizes[3]);
        let is_kept = |row: usize, token: usize| !is_masked || token == row % tokens || padding >> (row * tokens + token) & 1 == 1;

        let scratch = Scratch::new();
        for (shard, own) in [(2, 0..rows / 2), (10, rows / 2..rows)] {
            let shape = order.map(|axis| if axis == 1 { own.len() } else { sizes[axis] });
            let element = |mut index: usize| {
                let mut at = [0, own.start, 0, 0, 0];
                for place in if is_fortran { [0, 1, 2, 3, 4] } else { [4, 3, 2, 1, 0] } {
                    at[order[place]] += index % shape[place];
                    index /= shape[place];
                }
                encode(if is_kept(at[1], at[2] * lows + at[3]) { value(at) } else { f64::NAN }, descriptor)
            };
            scratch.write(&format!("h_{shard}.npy"), npy(descriptor, is_fortran, &shape, (0..shape.iter().product()).flat_map(element)));
            let flags = own.clone().flat_map(|row| (0..tokens).map(move |token| u8::from(is_kept(row, token))));
            scratch.write(&format!("mask_{shard}.npy"), npy("|b1", false, &[own.len(), tokens], flags));
        }
        let keys = format!("'axes': {:?}, 'pool': '{pool}', 'mask': '{}'", order.map(|axis| AXES[axis]), if is_masked { "mask" } else { "" });
        let found = layers(&scratch.path("{layer}_{shard}.npy"), &reading(&keys)).unwrap();

        let of_row = |layer: usize, row: usize| -> Vec<f64> {
            let vector = |token: usize| (0..width).map(|feature| value([layer, row, token / lows, token % lows, feature])).collect();
            let kept: Vec<Vec<f64>> = (0..tokens).filter(|&token| is_kept(row, token)).map(vector).collect();
            let column = |feature: usize| kept.iter().map(move |vector| vector[feature]);
            match pool {
                "first" => kept[0].clone(),
                "last" => kept[kept.len() - 1].clone(),
                "mean" => (0..width).map(|feature| column(feature).sum::<f64>() / kept.len() as f64).collect(),
                "max" => (0..width).map(|feature| column(feature).fold(f64::MIN, f64::max)).collect(),
                _ => kept.concat(),
            }
        };
        let expected = (0..depth).map(|layer| (format!("layer_{layer}"), (0..rows).flat_map(|row| of_row(layer, row)).collect::<Vec<_>>()));
        prop_assert_eq!(found, expected.collect::<Vec<_>>());
    }
}
