//! The passes of training over one probe's `[units, tokens]` scores. Vectors run along the tokens of all sequences.
//!
//! They serve the kinds that are trained through their pooling: attention, with or without windows, and the maximum.

use super::{Scan, Span};
use crate::simd::{dot, exp, max, sum, vectorized};

/// What the forward pass finds for one probe. Each has `[values, sequences]` entries.
pub struct Pooled {
    /// The pooled values.
    pub values: Vec<f32>,
    /// The last token that each is pooled from.
    lasts: Vec<usize>,
    /// Without a window: `[heads, tokens]` attention.
    attention: Vec<f32>,
}

/// Turns queries into weights that add up to 1.
#[inline(always)]
pub(super) fn softmax(queries: &mut [f32]) {
    subtract_largest(queries);
    queries.iter_mut().for_each(|query| *query = exp(*query));
    normalize(queries);
}

#[inline(always)]
fn subtract_largest(queries: &mut [f32]) {
    let top = queries.iter().fold(f32::MIN, |top, &query| max(top, query));
    queries.iter_mut().for_each(|query| *query -= top);
}

#[inline(always)]
fn normalize(odds: &mut [f32]) {
    let share = 1.0 / sum(odds);
    odds.iter_mut().for_each(|odds| *odds *= share);
}

/// The place of the first of the largest values.
#[inline(always)]
fn largest(values: &[f32]) -> usize {
    let top = values.iter().fold(f32::MIN, |top, &value| max(top, value));
    values.iter().position(|&value| value == top).unwrap_or(0)
}

/// Each output's attention-weighted mean of every stretch of `window` tokens, whichever sequences it lies in.
#[inline(always)]
fn window_means(queries: &[f32], values: &[f32], window: usize) -> Vec<Vec<f32>> {
    let count = (queries.len() + 1).saturating_sub(window);
    let (mut tops, mut totals, mut odds) = (vec![f32::MIN; count], vec![0.0; count], vec![0.0; count]);
    let mut means = vec![vec![0.0; count]; values.len() / queries.len()];
    let shifts = 0..if count == 0 { 0 } else { window };
    for shift in shifts.clone() {
        tops.iter_mut().zip(&queries[shift..]).for_each(|(top, &query)| *top = max(*top, query));
    }
    for shift in shifts {
        for ((odds, total), (query, top)) in odds.iter_mut().zip(&mut totals).zip(queries[shift..].iter().zip(&tops)) {
            *odds = exp(query - top);
            *total += *odds;
        }
        for (means, values) in means.iter_mut().zip(values.chunks(queries.len())) {
            means
                .iter_mut()
                .zip(odds.iter().zip(&values[shift..]))
                .for_each(|(sum, (odds, value))| *sum += odds * value);
        }
    }
    for means in &mut means {
        means.iter_mut().zip(&totals).for_each(|(sum, total)| *sum /= total);
    }
    means
}

/// Pools `scores`, in which the sequences begin and end at `offsets`.
pub fn forward(scan: Scan, scores: &[f32], offsets: &[usize]) -> Pooled {
    let tokens = offsets[offsets.len() - 1];
    let (queries, values) = scores.split_at(scan.queries() * tokens);
    let spans = || offsets.windows(2).map(|pair| pair[0]..pair[1]);
    let mut pooled = Pooled { values: Vec::new(), lasts: Vec::new(), attention: Vec::new() };
    vectorized(
        #[inline(always)]
        || match (scan.has_queries, scan.span) {
            (false, _) => {
                assert_eq!(scan.span, Span::Window(1), "only the maximum is trained without queries");
                for row in values.chunks(tokens) {
                    for span in spans() {
                        let last = span.start + largest(&row[span]);
                        pooled.lasts.push(last);
                        pooled.values.push(row[last]);
                    }
                }
            }
            (true, Span::Window(window)) => {
                for (queries, values) in queries.chunks(tokens).zip(values.chunks(scan.outputs * tokens)) {
                    for (means, row) in window_means(queries, values, window).iter().zip(values.chunks(tokens)) {
                        for span in spans() {
                            if span.len() >= window {
                                let start = span.start + largest(&means[span.start..=span.end - window]);
                                pooled.lasts.push(start + window - 1);
                                pooled.values.push(means[start]);
                            } else {
                                let mut weights = queries[span.clone()].to_vec();
                                softmax(&mut weights);
                                pooled.lasts.push(span.end - 1);
                                pooled.values.push(dot(&weights, &row[span]));
                            }
                        }
                    }
                }
            }
            (true, _) => {
                pooled.attention = queries.to_vec();
                for (weights, values) in pooled.attention.chunks_mut(tokens).zip(values.chunks(scan.outputs * tokens)) {
                    // Sequences are short beside a vector, so the exponentials of all are taken in one run.
                    spans().for_each(|span| subtract_largest(&mut weights[span]));
                    weights.iter_mut().for_each(|query| *query = exp(*query));
                    spans().for_each(|span| normalize(&mut weights[span]));
                    for row in values.chunks(tokens) {
                        pooled.values.extend(spans().map(|span| dot(&weights[span.clone()], &row[span])));
                        pooled.lasts.extend(spans().map(|span| span.end - 1));
                    }
                }
            }
        },
    );
    pooled
}

impl Pooled {
    /// The last token that each value is pooled from. Under a maximum it is the only one.
    pub fn lasts(&self) -> &[usize] {
        &self.lasts
    }

    /// Adds to `gradient` that of the scores, given the `[outputs, sequences]` gradient of the sum of the heads.
    pub fn backward(&self, scan: Scan, scores: &[f32], offsets: &[usize], residuals: &[f32], gradient: &mut [f32]) {
        let (tokens, sequences) = (offsets[offsets.len() - 1], offsets.len() - 1);
        let (queries, values) = scores.split_at(scan.queries() * tokens);
        let (of_queries, of_values) = gradient.split_at_mut(queries.len());
        let mut in_window = Vec::new();
        vectorized(
            #[inline(always)]
            || {
                for at in 0..self.values.len() {
                    let (value, sequence) = (at / sequences, at % sequences);
                    let residual = residuals[value % scan.outputs * sequences + sequence];
                    let stretch = scan.stretch(offsets[sequence], self.lasts[at]);
                    let within = |row: usize| row * tokens + stretch.start..row * tokens + stretch.end;
                    if !scan.has_queries {
                        of_values[within(value).start] += residual;
                        continue;
                    }
                    let head = within(value / scan.outputs);
                    let weights = if self.attention.is_empty() {
                        queries[head.clone()].clone_into(&mut in_window);
                        softmax(&mut in_window);
                        &in_window[..]
                    } else {
                        &self.attention[head.clone()]
                    };
                    let gradients = of_queries[head].iter_mut().zip(&mut of_values[within(value)]);
                    for ((of_query, of_value), (weight, token_value)) in
                        gradients.zip(weights.iter().zip(&values[within(value)]))
                    {
                        *of_value += residual * weight;
                        *of_query += residual * weight * (token_value - self.values[at]);
                    }
                }
            },
        );
    }
}
