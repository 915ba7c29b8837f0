//! How large a stack may be, and how its rows are cut into bands.

use super::{Basis, lbfgs};
use crate::{Problems, ROW_ALIGNMENT};

/// The most outputs over all layers of a stack. More are no faster, and a workgroup for each stays within every
/// dispatch limit.
const MAX_STACK_OUTPUTS: usize = 16_384;

/// The sizes that all layers of a stack share.
#[derive(Clone, Copy)]
pub(super) struct LayerShape {
    rows: usize,
    width: usize,
    axes: usize,
    coordinates: usize,
}

impl LayerShape {
    pub fn new(rows: usize, basis: &Basis) -> Self {
        Self { rows, width: basis.width(), axes: basis.axes.shape()[0], coordinates: basis.coordinates() }
    }

    /// One layer's bytes in `f32`, which even a fit in `f16` needs for its certificate.
    pub fn feature_bytes(self) -> usize {
        self.rows * row_bytes(self.width)
    }
}

fn row_bytes(columns: usize) -> usize {
    size_of::<f32>() * columns.next_multiple_of(ROW_ALIGNMENT)
}

/// The limits of a stack. Each failure to allocate one shrinks them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    pub layers: usize,
    /// The most outputs of each layer.
    pub outputs: usize,
    /// The bytes of features that may stay on the device. Others are written again for each product.
    pub feature_bytes: usize,
}

/// Bands of rows that each fit a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Banding {
    /// The rows of every band but the last.
    pub rows: usize,
    /// How many of the first bands stay on the device.
    pub kept: usize,
}

impl Room {
    /// The largest stack of up to `layers` that the buffers and the budget allow.
    ///
    /// It keeps a layer's problems together if it can, because a product's speed follows its height. It has several
    /// layers only if all their features can stay on the device.
    pub fn new(shape: LayerShape, layers: usize, problems: &Problems, binding_limit: usize) -> Self {
        let buffer_len = binding_limit / size_of::<f32>();
        let coordinates = shape.coordinates.next_multiple_of(ROW_ALIGNMENT);
        let in_buffers = buffer_len / (coordinates * lbfgs::PLANES.max(problems.penalties)).max(lbfgs::TABLE_LEN);
        let in_budget = problems.room / crate::problem_bytes([shape.rows, coordinates], 1);
        let outputs = in_buffers.min(in_budget).clamp(1, MAX_STACK_OUTPUTS);
        let by_outputs = outputs / problems.outputs.iter().sum::<usize>().max(1);
        let by_axes = buffer_len / (shape.axes * coordinates);
        let by_features = problems.feature_room / shape.feature_bytes();
        let layers = by_outputs.min(by_axes).min(by_features).clamp(1, layers);
        Self { layers, outputs: outputs / layers, feature_bytes: problems.feature_room }
    }

    /// Gives up sharing launches among layers first, and keeping features last.
    pub fn smaller(self, problems: usize, feature_bytes: usize) -> Option<Self> {
        const FEWEST_OUTPUTS: usize = 64;
        const FEWEST_BYTES: usize = 1 << 16;
        let feature_bytes = self.feature_bytes.min(feature_bytes);
        if self.layers > 1 {
            Some(Self { layers: self.layers / 2, ..self })
        } else if problems > 1 && (self.outputs > FEWEST_OUTPUTS || feature_bytes <= FEWEST_BYTES) {
            Some(Self { outputs: self.outputs / 2, ..self })
        } else {
            (feature_bytes > FEWEST_BYTES).then_some(Self { feature_bytes: feature_bytes / 2, ..self })
        }
    }

    /// The bands of a stack that fills this room. A band's logits must fit a buffer too.
    pub fn banding(self, shape: LayerShape, binding_limit: usize) -> Banding {
        let in_buffer = binding_limit / (self.layers * row_bytes(shape.width.max(self.outputs)));
        let in_room = self.feature_bytes / (self.layers * row_bytes(shape.width));
        let all_stay = in_room >= shape.rows;
        let most_rows = if all_stay { in_buffer } else { in_buffer.min(in_room) };
        let most_rows = (most_rows / ROW_ALIGNMENT).max(1) * ROW_ALIGNMENT;
        let rows = shape.rows.div_ceil(shape.rows.div_ceil(most_rows));
        // A band that is not kept needs room too.
        let kept = if all_stay { shape.rows.div_ceil(rows) } else { (in_room / rows).saturating_sub(1) };
        Banding { rows, kept }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDE: LayerShape = LayerShape { rows: 10_000, width: 4097, axes: 384, coordinates: 4488 };
    const BINDING_LIMIT: usize = i32::MAX as usize;

    fn room_for_52_label_sets(feature_room: usize) -> Room {
        let problems = Problems {
            outputs: vec![1; 52],
            penalties: 6,
            make: &|_| unreachable!("planning makes no problem"),
            on_fit: &|_, _| (),
            ends_path: None,
            room: feature_room,
            feature_room,
        };
        Room::new(WIDE, 19, &problems, BINDING_LIMIT)
    }

    #[test]
    fn a_smaller_card_stacks_fewer_layers_and_keeps_all_their_bands() {
        // Features get 30% of a card, and a layer takes 164 MB.
        for (gibibytes, layers, bands) in [(80, 19, 2), (8, 15, 2), (4, 7, 1), (1, 1, 1)] {
            let room = room_for_52_label_sets((gibibytes << 30) / 10 * 3);
            assert_eq!(room.layers, layers);
            assert_eq!(room.banding(WIDE, BINDING_LIMIT), Banding { rows: WIDE.rows / bands, kept: bands });
        }
    }

    #[test]
    fn rows_are_written_again_only_if_one_layer_does_not_fit() {
        // Three bands of 3,334 rows are a little more than the layer.
        let exact = room_for_52_label_sets(WIDE.feature_bytes());
        assert_eq!(exact.banding(WIDE, 60 << 20), Banding { rows: 3334, kept: 3 });
        let short = room_for_52_label_sets(WIDE.feature_bytes() - 1);
        assert_eq!(short.layers, 1);
        assert_eq!(short.banding(WIDE, 60 << 20), Banding { rows: 3334, kept: 1 });
    }
}
