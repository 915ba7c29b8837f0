//! A stack of logistic regressions that share one feature matrix, on any device.

use crate::{Basis, Operator, Problem, Solution, rules, tiled};

/// One layer's features.
pub struct Features {
    /// `[rows, width]`, with a first column of ones.
    pub values: Operator,
    /// The coordinates that problems start and are solved in, unless they are the columns. Solutions are for the columns.
    pub basis: Option<Basis>,
    /// Of each coordinate; above 0. The solver is fast when those are uncorrelated.
    pub mean_squares: Vec<f32>,
}

/// Given a layer's number and fits that have just ended on it, says for each whether its problem stops there.
pub type EndsPath<'a> = &'a (dyn Fn(usize, &[Solution]) -> Vec<bool> + Sync);

/// Problems to solve together. Each keeps its own history, step and stop, and is made only when there is room for it.
pub struct Problems<'a> {
    /// Each one's number of logits.
    pub outputs: Vec<usize>,
    /// The most penalties that any has.
    pub penalties: usize,
    /// Makes one from its number.
    pub make: &'a (dyn Fn(usize) -> Problem + Sync),
    /// Is told the numbers of the problem and the penalty as each fit ends.
    pub on_fit: &'a (dyn Fn(usize, usize) + Sync),
    /// Without it, every problem is fitted at all of its penalties.
    pub ends_path: Option<EndsPath<'a>>,
    /// Bytes for those in the stack at one time. One problem is always let in.
    pub room: usize,
    /// Bytes of features that a GPU may keep. Others are written again for each product.
    pub feature_room: usize,
}

/// The bytes that a problem needs while it is being solved on features of this shape, or on some of their rows.
pub fn problem_bytes(shape @ [rows, width]: [usize; 2], outputs: usize) -> usize {
    if !tiled::is_tiled(rows, outputs) {
        return stacked_bytes(shape, outputs);
    }
    tiled::bytes(shape, outputs).max(stacked_bytes([tiled::most_stacked_rows(outputs), width], outputs))
}

/// The same for a solver that holds the logits of all rows, however many they are.
pub fn stacked_bytes([rows, width]: [usize; 2], outputs: usize) -> usize {
    // The history, and the weights, the direction and three gradients.
    let vectors = 2 * rules::HISTORY + 5;
    size_of::<f32>() * (2 * rows * (outputs + 1) + outputs * width * vectors)
}

impl Problems<'_> {
    pub(crate) fn bytes(&self, shape: [usize; 2], problem: usize) -> usize {
        problem_bytes(shape, self.outputs[problem])
    }

    /// The numbers of those that are solved by tiles on so many rows, and then of those that are stacked.
    pub(crate) fn by_route(&self, rows: usize) -> (Vec<usize>, Vec<usize>) {
        (0..self.outputs.len()).partition(|&problem| tiled::is_tiled(rows, self.outputs[problem]))
    }
}

/// Cuts `items` into runs whose sizes add up to at most `capacity`. An item larger than that runs alone.
pub fn runs(items: impl IntoIterator<Item = usize>, capacity: usize, size: impl Fn(usize) -> usize) -> Vec<Vec<usize>> {
    let (mut runs, mut filled) = (Vec::<Vec<usize>>::new(), 0);
    for item in items {
        filled += size(item);
        match runs.last_mut() {
            Some(run) if filled <= capacity => run.push(item),
            _ => {
                runs.push(vec![item]);
                filled = size(item);
            }
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    #[test]
    fn runs_fill_to_capacity_and_lose_no_item() {
        let sizes = [3, 3, 1, 9, 2, 5];
        assert_eq!(super::runs(0..6, 7, |item| sizes[item]), [vec![0, 1, 2], vec![3], vec![4, 5]]);
    }
}
