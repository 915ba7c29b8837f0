//! Screening rows by products of 16-bit integers.
//!
//! Those err in proportion to the lengths of their factors, and a layer's rows often point nearly one way. So the
//! product is taken about a centre m: q · r = (q − m) · (r − m) + m · (r − m) + q · m.

use std::ops::Range;

use rayon::prelude::*;

use super::Shortlist;
use crate::rounded::groups::{GROUP_COLUMNS, RoundedRows, relative_error};
use crate::rounded::{Rounded, TASK_ROWS};
use crate::simd::{dot, vectorized};
use crate::{IsStopped, Matrix};

/// About so many rows, evenly spaced, give the centre.
const CENTRE_ROWS: usize = 256;
/// Fewer queries are measured against every row sooner than the rows are rounded.
const LEAST_QUERIES: usize = 8;

/// Offers each of `lists` the `rows` that may be its neighbours. About `block_rows` are rounded at a time.
pub fn screen(rows: &Matrix, lists: &mut [Shortlist], block_rows: usize, is_stopped: IsStopped) {
    let count = rows.shape()[0];
    if lists.len() < LEAST_QUERIES {
        return lists.par_iter_mut().for_each(|list| (0..count).for_each(|row| list.measure(row)));
    }
    let centre = centre_of(rows);
    let tile_len = lists.len().div_ceil(rayon::current_num_threads()).min(TASK_ROWS);
    let mut tiles: Vec<Tile> = lists.par_chunks_mut(tile_len).map(|lists| Tile::new(lists, &centre)).collect();
    let block_rows = block_rows.max(1).next_multiple_of(GROUP_COLUMNS);
    for first in (0..count).step_by(block_rows).take_while(|_| !is_stopped()) {
        let block = Block::new(rows, first..count.min(first + block_rows), &centre);
        tiles.par_iter_mut().with_max_len(1).for_each(|tile| tile.screen(&block));
    }
}

fn centre_of(rows: &Matrix) -> Vec<f32> {
    let [count, width] = rows.shape();
    let step = count.div_ceil(CENTRE_ROWS);
    let mut centre = vec![0.0; width];
    for row in (0..count).step_by(step) {
        crate::simd::add_scaled(&mut centre, 1.0 / count.div_ceil(step) as f32, rows.row(row));
    }
    centre
}

/// A row less the centre.
struct Centred {
    values: Vec<f32>,
    /// At least the length of the values.
    length: f32,
    /// The product of the values with the centre.
    along_centre: f32,
}

impl Centred {
    fn new(row: &[f32], centre: &[f32]) -> Self {
        vectorized(
            #[inline(always)]
            || {
                let mut values = row.to_vec();
                values.iter_mut().zip(centre).for_each(|(value, centre)| *value -= centre);
                let length = dot(&values, &values).sqrt() * (1.0 + Shortlist::rounding(row.len()));
                Self { length, along_centre: dot(&values, centre), values }
            },
        )
    }
}

fn values_of(rows: &[Centred]) -> Vec<&[f32]> {
    rows.iter().map(|row| &row.values[..]).collect()
}

/// Some neighbouring rows, ready for every tile.
struct Block {
    first: usize,
    rounded: Rounded,
    /// Each row's m · (r − m), by group. Past the last row it is −∞.
    offsets: Vec<[f32; GROUP_COLUMNS]>,
    /// The greatest length of any r − m.
    radius: f32,
}

impl Block {
    fn new(rows: &Matrix, places: Range<usize>, centre: &[f32]) -> Self {
        let first = places.start;
        let centred: Vec<Centred> = places.into_par_iter().map(|row| Centred::new(rows.row(row), centre)).collect();
        let of_group = |group: &[Centred]| {
            std::array::from_fn(|place| group.get(place).map_or(f32::NEG_INFINITY, |row| row.along_centre))
        };
        Self {
            first,
            rounded: Rounded::of_columns(&values_of(&centred)),
            offsets: centred.chunks(GROUP_COLUMNS).map(of_group).collect(),
            radius: centred.iter().map(|row| row.length).fold(0.0, f32::max),
        }
    }
}

/// The queries that one thread takes together.
struct Tile<'a, 'b> {
    lists: &'a mut [Shortlist<'b>],
    rounded: RoundedRows,
    /// The length of each q − m.
    lengths: Vec<f32>,
    /// Each q · m.
    shifts: Vec<f32>,
}

impl<'a, 'b> Tile<'a, 'b> {
    fn new(lists: &'a mut [Shortlist<'b>], centre: &[f32]) -> Self {
        let centred: Vec<Centred> = lists.iter().map(|list| Centred::new(list.query(), centre)).collect();
        Self {
            rounded: RoundedRows::new(&values_of(&centred)),
            lengths: centred.iter().map(|query| query.length).collect(),
            shifts: lists.iter().map(|list| dot(list.query(), centre)).collect(),
            lists,
        }
    }

    fn screen(&mut self, block: &Block) {
        let Self { lists, rounded, lengths, shifts } = self;
        let width = block.rounded.depth;
        // A `dot` rounds each term at most width / 16 + 32 times. An estimate and its exact cosine take three, whose
        // factors' lengths multiply to 2, 1 and 1. The subtractions and the last sums add a few roundings.
        let of_floats = (width / 8 + 96) as f32 * f32::EPSILON;
        for (list, length) in lists.iter_mut().zip(&*lengths) {
            list.allow(relative_error(width) * length * block.radius + of_floats);
        }
        block.rounded.for_each_group(rounded, |group, products| {
            let offsets = &block.offsets[group];
            let first = block.first + group * GROUP_COLUMNS;
            vectorized(
                #[inline(always)]
                || {
                    for ((list, products), shift) in lists.iter_mut().zip(products).zip(&*shifts) {
                        let mut marks = reaching(products, offsets, list.floor() - shift);
                        while marks != 0 {
                            let place = marks.trailing_zeros() as usize;
                            list.offer(first + place, products[place] + offsets[place] + shift);
                            marks &= marks - 1;
                        }
                    }
                },
            );
        });
    }
}

/// A bit for each place at which the two add up to `floor` or more.
#[inline(always)]
fn reaching(products: &[f32; GROUP_COLUMNS], offsets: &[f32; GROUP_COLUMNS], floor: f32) -> u64 {
    // This brings the lowest bit of each of a word's bytes into its highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0u8; GROUP_COLUMNS];
    for ((flag, product), offset) in flags.iter_mut().zip(products).zip(offsets) {
        *flag = u8::from(product + offset >= floor);
    }
    let bytes = flags.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word).wrapping_mul(GATHER) >> 56);
    bytes.enumerate().fold(0, |marks, (place, byte)| marks | (byte << (8 * place)))
}
