//! The pooled values of the tokens so far, from a state that does not grow with them.

use std::collections::VecDeque;

use super::passes::softmax;
use super::{Scan, Span};
use crate::simd::{exp, max, vectorized};

/// One probe, part of the way through one sequence.
#[derive(Clone, Debug)]
pub struct Prefix {
    scan: Scan,
    seen: usize,
    /// With a window, the scores of its tokens.
    recent: VecDeque<f32>,
    /// Each head's largest query, and its total weight on the scale of that.
    heads: Vec<(f32, f64)>,
    /// Each value's weighted sum on that scale.
    sums: Vec<f64>,
    pooled: Vec<f32>,
    /// The last token that each is pooled from.
    lasts: Vec<usize>,
}

impl Prefix {
    /// Before the first token.
    pub fn new(scan: Scan) -> Self {
        Self {
            scan,
            seen: 0,
            recent: VecDeque::new(),
            heads: vec![(f32::MIN, 0.0); scan.heads],
            sums: vec![0.0; scan.values()],
            pooled: vec![0.0; scan.values()],
            lasts: vec![0; scan.values()],
        }
    }

    /// The values that the tokens so far would give as a whole sequence.
    pub fn pooled(&self) -> &[f32] {
        &self.pooled
    }

    /// Takes the `[tokens, units]` scores of further tokens.
    pub fn extend(&mut self, scores: &[f32]) {
        vectorized(
            #[inline(always)]
            || {
                for token in scores.chunks_exact(self.scan.units()) {
                    self.push(token);
                }
            },
        );
    }

    #[inline(always)]
    fn push(&mut self, token: &[f32]) {
        self.seen += 1;
        match self.scan.span {
            Span::Whole => self.add(token),
            Span::Window(window) => {
                let mut recent = std::mem::take(&mut self.recent);
                recent.drain(..if self.seen > window { token.len() } else { 0 });
                recent.extend(token);
                self.heads.fill((f32::MIN, 0.0));
                self.sums.fill(0.0);
                for token in recent.make_contiguous().chunks_exact(token.len()) {
                    self.add(token);
                }
                self.recent = recent;
            }
            Span::Halving => {
                let share = if self.seen == 1 { 1.0 } else { 0.5 };
                self.heads.fill((0.0, 1.0));
                self.sums.iter_mut().zip(token).for_each(|(sum, &value)| *sum += share * (f64::from(value) - *sum));
            }
        }
        // Until a window is full, the tokens so far are the only stretch.
        let is_only = self.seen <= if self.scan.span == Span::Halving { 1 } else { self.scan.window() };
        for (value, (pooled, last)) in self.pooled.iter_mut().zip(&mut self.lasts).enumerate() {
            let mean = (self.sums[value] / self.heads[value / self.scan.outputs].1) as f32;
            if is_only || mean > *pooled || mean.is_nan() {
                (*pooled, *last) = (mean, self.seen - 1);
            }
        }
    }

    /// One step of the online softmax (Milakov and Gimelshein 2018).
    #[inline(always)]
    fn add(&mut self, token: &[f32]) {
        let (queries, values) = token.split_at(self.scan.queries());
        let of_heads = self.sums.chunks_exact_mut(self.scan.outputs).zip(values.chunks_exact(self.scan.outputs));
        for (head, ((top, total), (sums, values))) in self.heads.iter_mut().zip(of_heads).enumerate() {
            let [kept, weight] = queries.get(head).map_or([1.0; 2], |&query| {
                let odds = f64::from(exp(-(query - *top).abs()));
                let shares = if query > *top { [odds, 1.0] } else { [1.0, odds] };
                *top = max(*top, query);
                shares
            });
            *total = kept * *total + weight;
            sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum = kept * *sum + weight * f64::from(value));
        }
    }

    /// Each token's `[tokens, values]` part of the pooled values, given the `scores` of all the tokens that it took.
    pub fn parts(&self, scores: &[f32]) -> Vec<f32> {
        let (scan, units) = (self.scan, self.scan.units());
        let mut parts = vec![0.0; self.seen * scan.values()];
        for (value, &last) in self.lasts.iter().enumerate() {
            let stretch = scan.stretch(0, last);
            let query =
                |token: usize| if scan.has_queries { scores[token * units + value / scan.outputs] } else { 0.0 };
            let mut weights: Vec<f32> = stretch.clone().map(query).collect();
            softmax(&mut weights);
            if scan.span == Span::Halving {
                let mut rest = 1.0;
                for weight in weights[1..].iter_mut().rev() {
                    rest *= 0.5;
                    *weight = rest;
                }
                weights[0] = rest;
            }
            for (token, weight) in stretch.zip(weights) {
                parts[token * scan.values() + value] = weight * scores[token * units + scan.queries() + value];
            }
        }
        parts
    }
}
