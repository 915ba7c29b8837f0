//! A layer's training rows in two parts: the ordinary ones in `f32`, and the massive ones, whose products need `f64`.
//!
//! Both have a column of ones, and then the features less the ordinary rows' mean. A point is `[1 + width, outputs]`.

use std::ops::Range;

use kernels::algebra::Mat;
use kernels::{Operator, Precision, Rows, Sparse};

use super::spread::Spread;
use super::survey::{Survey, rows_at};
use crate::algebra::thinned;
use crate::fast::linear::unrotated::read;
use crate::input::axes::TILE_ROWS;
use crate::{Source, TrainError, Workspace};

/// With more outputs than this on all ordinary rows, those are taken a tile at a time.
const MOST_UNTILED_OUTPUTS: usize = 1 << 20;
const DENSE_TILE_ROWS: usize = 1024;

pub(super) struct Split {
    ordinary: Operator,
    ordinary_places: Vec<usize>,
    tile_rows: usize,
    /// The massive rows, and their transpose.
    massive: [Precise; 2],
    massive_places: Vec<usize>,
    pub origin: Vec<f32>,
    pub spread: Spread,
}

/// Some of the training rows.
pub(super) struct Part<'a> {
    pub places: &'a [usize],
    values: Values<'a>,
}

enum Values<'a> {
    Packed(&'a Operator, Range<usize>),
    /// The rows, and their transpose.
    Precise(&'a Precise, &'a Precise),
}

/// A matrix whose products have every term in `f64`.
enum Precise {
    Dense(Mat),
    Sparse(Sparse),
}

impl Split {
    pub fn new(workspace: Workspace, source: &dyn Source, rows: &[usize], survey: &Survey) -> Result<Self, TrainError> {
        let ordinary_rows = rows_at(rows, &survey.ordinary);
        let massive_rows = rows_at(rows, &survey.massive);
        // A tile's gradient has every feature, which a few sparse rows would not repay.
        let tile_rows =
            if source.is_sparse() { source.width().next_multiple_of(DENSE_TILE_ROWS) } else { DENSE_TILE_ROWS };
        let join = |ordinary, massive: Precise, origin, spread| {
            let transposed = massive.transposed();
            Self {
                ordinary,
                ordinary_places: survey.ordinary.clone(),
                tile_rows,
                massive: [massive, transposed],
                massive_places: survey.massive.clone(),
                origin,
                spread,
            }
        };
        if source.is_sparse() {
            let mut ordinary = source.read(&ordinary_rows)?.into_sparse();
            let origin = ordinary.centre();
            let entries = source.read(&massive_rows)?.into_sparse().entries().to_vec();
            let massive = Precise::Sparse(Sparse::new(entries, ordinary.centres().to_vec()).with_ones());
            let spread = Spread::of_sparse(ordinary.variances());
            return Ok(join(Operator::new(&Rows::Sparse(ordinary).with_ones()), massive, origin, spread));
        }

        let mut sample = source.read(&thinned(&ordinary_rows, TILE_ROWS))?.dense()?;
        let origin = sample.centre();
        let spread = Spread::of_dense(workspace, source, &ordinary_rows, &sample, &origin)?;
        // The solver's own copy of the rows is still there.
        let shape = [ordinary_rows.len(), 1 + source.width()];
        let layer_bytes = workspace.layer_bytes.saturating_sub(Operator::bytes(shape, Precision::Full));
        let mut ordinary = Workspace { layer_bytes, ..workspace }.blank(shape, Precision::Full)?;
        for (index, tile) in ordinary_rows.chunks(TILE_ROWS).enumerate() {
            workspace.device.stop.check()?;
            ordinary.fill(index * TILE_ROWS, &read(source, tile, &origin)?);
        }
        let massive = Precise::Dense(Mat::of_rows(&read(source, &massive_rows, &origin)?).transposed());
        Ok(join(ordinary, massive, origin, spread))
    }

    pub fn massive(&self) -> Part<'_> {
        Part { places: &self.massive_places, values: Values::Precise(&self.massive[0], &self.massive[1]) }
    }

    /// The tiles of the ordinary rows, for so many `outputs`. No budget changes them, so none changes a fit's bits.
    pub fn ordinary(&self, outputs: usize) -> Vec<Part<'_>> {
        let count = self.ordinary_places.len();
        let tile_rows = if count * outputs > MOST_UNTILED_OUTPUTS { self.tile_rows } else { count };
        let mut tiles = Vec::new();
        for (index, places) in self.ordinary_places.chunks(tile_rows).enumerate() {
            let first = index * tile_rows;
            tiles.push(Part { places, values: Values::Packed(&self.ordinary, first..first + places.len()) });
        }
        tiles
    }

    /// The ordinary rows' tiles, and then the massive rows.
    pub fn parts(&self, outputs: usize) -> Vec<Part<'_>> {
        let mut parts = self.ordinary(outputs);
        parts.push(self.massive());
        parts
    }
}

impl Part<'_> {
    /// The `[outputs, rows]` outputs at `point`.
    pub fn outputs(&self, point: &Mat) -> Mat {
        match &self.values {
            Values::Packed(values, rows) => Mat::of_rows(&values.outputs_on(rows, &point.to_rows())).transposed(),
            Values::Precise(values, _) => values.times(point).transposed(),
        }
    }

    /// The gradient that `[outputs, rows]` residuals give.
    pub fn gradient(&self, residuals: &Mat) -> Mat {
        match &self.values {
            Values::Packed(values, rows) => Mat::of_rows(&values.gradients_on(rows, &residuals.transposed().to_rows())),
            Values::Precise(_, transposed) => transposed.times(&residuals.transposed()),
        }
    }
}

impl Precise {
    fn transposed(&self) -> Self {
        match self {
            Self::Dense(values) => Self::Dense(values.transposed()),
            Self::Sparse(values) => Self::Sparse(values.transposed()),
        }
    }

    fn times(&self, vectors: &Mat) -> Mat {
        match self {
            Self::Dense(values) => values * vectors,
            Self::Sparse(values) => values.times(vectors),
        }
    }
}
