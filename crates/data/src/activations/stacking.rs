//! Making one tensor of the arrays in many examples' files.

use std::sync::Arc;

use super::region::Gathering;
use super::{Array, Tensor};

/// Several layers are mapped at once, and Linux gives a process 65,530 maps. More files are copied into one.
const MAPPED_FILES: usize = 1000;

/// Makes a tensor that has a shard from each example's file ready to be read by rows.
pub(super) fn stack(tensor: &mut Tensor) {
    if tensor.shards.iter().any(|array| array.sparse.is_some()) {
        return;
    }
    let is_batch_of_one = |array: &Array| matches!(array.shape[..], [1, _, ..]);
    if !tensor.shards.iter().all(is_batch_of_one) {
        for array in &mut tensor.shards {
            array.shape.insert(0, 1);
            array.strides.insert(0, 0);
        }
    }
    if tensor.shards.len() > MAPPED_FILES {
        let gathering = Arc::new(Gathering::new(tensor.shards.iter().map(|array| array.region.clone()).collect()));
        let mut before = 0;
        for array in &mut tensor.shards {
            array.start += before;
            before += array.region.len();
            array.region = gathering.in_place_of(&array.region);
        }
    }
}
