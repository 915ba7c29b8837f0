//! The scans on a GPU: two launches forward, and one backward.
//!
//! Only the search for each sequence's best stretch runs along its tokens. The rest has a thread for each token.

#![allow(clippy::too_many_arguments, reason = "a kernel takes each buffer as an argument")]

use burn::tensor::Tensor;
use cpu_kernels::scan::{Scan, Span};
use cubecl::prelude::*;

use crate::DeviceError;
use crate::gpu::{Buffer, Gpu};

/// Where the sequences of a minibatch lie.
#[derive(Clone)]
pub(super) struct Bounds {
    gpu: Gpu,
    /// The sequence of each token, and then the offsets.
    table: Buffer,
    tokens: usize,
    sequences: usize,
}

/// The result of a forward pass.
pub(super) struct Pooled {
    bounds: Bounds,
    sizes: Sizes,
    scores: Buffer,
    /// `[probes, values, sequences]`, as `lasts` is.
    values: Buffer,
    /// The last token that each value is pooled from.
    lasts: Buffer,
    /// Two for each value: the largest query of those tokens, and their total weight on its scale.
    norms: Buffer,
}

#[derive(Clone, Copy, CubeLaunch, CubeType)]
struct Sizes {
    probes: usize,
    heads: usize,
    outputs: usize,
    /// As many as the heads, or 0.
    queries: usize,
    tokens: usize,
    sequences: usize,
    window: usize,
}

impl Sizes {
    fn arg(self) -> SizesLaunch {
        let Self { probes, heads, outputs, queries, tokens, sequences, window } = self;
        SizesLaunch::new(probes, heads, outputs, queries, tokens, sequences, window)
    }
}

impl Bounds {
    pub fn new(gpu: Gpu, offsets: &[usize]) -> Result<Self, DeviceError> {
        let owners = offsets
            .windows(2)
            .enumerate()
            .flat_map(|(sequence, pair)| std::iter::repeat_n(sequence, pair[1] - pair[0]));
        let table = gpu.upload(owners.chain(offsets.iter().copied()).map(|entry| entry as u32).collect())?;
        Ok(Self { gpu, table, tokens: offsets[offsets.len() - 1], sequences: offsets.len() - 1 })
    }

    pub fn forward(&self, scan: Scan, scores: Tensor<3>) -> Result<Pooled, DeviceError> {
        let &Self { ref gpu, ref table, tokens, sequences } = self;
        let probes = scores.dims()[0];
        let Scan { heads, outputs, .. } = scan;
        let window = scan.window().min(tokens);
        let sizes = Sizes { probes, heads, outputs, queries: scan.queries(), tokens, sequences, window };
        let scores = gpu.buffer_of(scores.flatten(0, 2))?;
        let rows = probes * scan.values();

        // Without a window there is only one stretch, so none need be compared.
        let means = gpu.unwritten(if scan.span == Span::Whole { 1 } else { rows * tokens })?;
        if scan.span != Span::Whole {
            let (count, cube) = gpu.threads(rows * tokens);
            stretch_means::launch(gpu.launcher(), count, cube, scores.arg(), table.arg(), means.arg(), sizes.arg());
        }
        let [values, lasts, norms] = [1, 1, 2].map(|each| gpu.unwritten(each * rows * sequences));
        let pooled = Pooled { bounds: self.clone(), sizes, scores, values: values?, lasts: lasts?, norms: norms? };
        let (count, cube) = gpu.threads(rows * sequences);
        let [scores, values, lasts, norms] = pooled.args();
        pool::launch(gpu.launcher(), count, cube, scores, table.arg(), means.arg(), values, lasts, norms, sizes.arg());
        Ok(pooled)
    }
}

impl Pooled {
    fn args(&self) -> [BufferArg; 4] {
        [&self.scores, &self.values, &self.lasts, &self.norms].map(Buffer::arg)
    }

    pub fn values(&self) -> Tensor<1> {
        self.bounds.gpu.tensor_of(self.values.clone())
    }

    pub fn backward(self, residuals: Tensor<3>) -> Result<Tensor<1>, DeviceError> {
        let Bounds { gpu, table, .. } = &self.bounds;
        let sizes = self.sizes;
        let residuals = gpu.buffer_of(residuals.flatten(0, 2))?;
        let gradient = gpu.unwritten(self.scores.len())?;
        let (count, cube) = gpu.threads(sizes.probes * sizes.heads * sizes.tokens);
        let [scores, values, lasts, norms] = self.args();
        let [table, residuals, out] = [table, &residuals, &gradient].map(Buffer::arg);
        spread::launch(gpu.launcher(), count, cube, scores, table, values, lasts, norms, residuals, out, sizes.arg());
        Ok(gpu.tensor_of(gradient))
    }
}

/// Where the scores begin that value number `row`, counted over all probes, is pooled from.
#[cube]
fn value_start(sizes: &Sizes, row: usize) -> usize {
    (row + (row / (sizes.heads * sizes.outputs) + 1) * sizes.queries) * sizes.tokens
}

/// Where the queries of its head begin. Without queries it is some other row, which is read and not used.
#[cube]
fn query_start(sizes: &Sizes, row: usize) -> usize {
    let values = sizes.heads * sizes.outputs;
    (row / values * (sizes.queries + values) + row % values / sizes.outputs) * sizes.tokens
}

/// The first token of the stretch that ends at `last`, in a sequence that begins at `first`.
#[cube]
fn stretch_start(sizes: &Sizes, first: usize, last: usize) -> usize {
    last + 1 - usize::min(last + 1 - first, sizes.window)
}

#[derive(CubeType)]
struct Attended {
    mean: f32,
    top: f32,
    total: f32,
}

/// The online softmax (Milakov and Gimelshein 2018) over the stretch that ends at `last`.
#[cube]
fn attend(scores: &[f32], sizes: &Sizes, row: usize, first: usize, last: usize) -> Attended {
    let values = value_start(sizes, row);
    let queries = query_start(sizes, row);
    let start = stretch_start(sizes, first, last);
    let mut top = select(sizes.queries > 0, scores[queries + start], 0.0f32);
    let mut total = 0.0f32;
    let mut sum = 0.0f32;
    for token in start..last + 1 {
        let query = select(sizes.queries > 0, scores[queries + token], 0.0f32);
        let next = f32::max(top, query);
        let kept = f32::exp(top - next);
        let weight = f32::exp(query - next);
        total = kept * total + weight;
        sum = kept * sum + weight * scores[values + token];
        top = next;
    }
    Attended { mean: sum / total, top, total }
}

/// A thread takes one value of the stretch that ends at one token.
#[cube(launch)]
fn stretch_means(scores: &[f32], table: &[u32], means: &mut [f32], sizes: &Sizes) {
    let row = ABSOLUTE_POS / sizes.tokens;
    let token = ABSOLUTE_POS % sizes.tokens;
    if row < sizes.probes * sizes.heads * sizes.outputs {
        let first = table[sizes.tokens + table[token] as usize] as usize;
        means[ABSOLUTE_POS] = attend(scores, sizes, row, first, token).mean;
    }
}

/// A thread takes one value of one sequence.
#[cube(launch)]
fn pool(
    scores: &[f32],
    table: &[u32],
    means: &[f32],
    values: &mut [f32],
    lasts: &mut [u32],
    norms: &mut [f32],
    sizes: &Sizes,
) {
    let row = ABSOLUTE_POS / sizes.sequences;
    let sequence = ABSOLUTE_POS % sizes.sequences;
    if row < sizes.probes * sizes.heads * sizes.outputs {
        let first = table[sizes.tokens + sequence] as usize;
        let end = table[sizes.tokens + sequence + 1] as usize;
        let full = usize::min(first + sizes.window, end);
        let mut last = full - 1;
        for token in full..end {
            last = select(means[row * sizes.tokens + token] > means[row * sizes.tokens + last], token, last);
        }
        let attended = attend(scores, sizes, row, first, last);
        values[ABSOLUTE_POS] = attended.mean;
        lasts[ABSOLUTE_POS] = last as u32;
        norms[2 * ABSOLUTE_POS] = attended.top;
        norms[2 * ABSOLUTE_POS + 1] = attended.total;
    }
}

/// A thread writes the gradients of one head at one token.
#[cube(launch)]
fn spread(
    scores: &[f32],
    table: &[u32],
    values: &[f32],
    lasts: &[u32],
    norms: &[f32],
    residuals: &[f32],
    gradient: &mut [f32],
    sizes: &Sizes,
) {
    let head = ABSOLUTE_POS / sizes.tokens;
    let token = ABSOLUTE_POS % sizes.tokens;
    if head < sizes.probes * sizes.heads {
        let sequence = table[token] as usize;
        let first = table[sizes.tokens + sequence] as usize;
        let query_at = query_start(sizes, head * sizes.outputs) + token;
        let query = select(sizes.queries > 0, scores[query_at], 0.0f32);
        let mut of_query = 0.0f32;
        for output in 0..sizes.outputs {
            let row = head * sizes.outputs + output;
            let at = row * sizes.sequences + sequence;
            let value_at = value_start(sizes, row) + token;
            let last = lasts[at] as usize;
            let is_inside = token <= last && token >= stretch_start(sizes, first, last);
            let weight =
                select(is_inside, f32::exp(f32::min(query - norms[2 * at], 0.0f32)) / norms[2 * at + 1], 0.0f32);
            let of_value =
                weight * residuals[(head / sizes.heads * sizes.outputs + output) * sizes.sequences + sequence];
            gradient[value_at] = of_value;
            of_query += of_value * (scores[value_at] - values[at]);
        }
        if sizes.queries > 0 {
            gradient[query_at] = of_query;
        }
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(stretch_means::StretchMeans, pool::Pool, spread::Spread);
