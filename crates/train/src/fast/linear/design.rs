//! A layer's training rows, ready for the linear solvers on the CPU or on a GPU.

use kernels::{Operator, Precision, Problems, Solution};
use rayon::prelude::*;

use crate::defaults::{PENALTIES, TOLERANCE};
#[cfg(feature = "gpu")]
use crate::fast::linear::gpu;
use crate::fast::linear::rotated::Rotated;
use crate::fast::linear::unrotated::Unrotated;
use crate::input::axes::{LARGEST_WHOLE, Method};
use crate::{Dense, Job, Source, TrainError, Workspace};

/// Below this many values a layer stays in cache, and a second precision gains nothing.
const LEAST_ROUNDED_VALUES: usize = 1 << 22;
/// With fewer rows than this for each feature, applying the basis in every iteration costs more than rotating once.
const LEAST_ROWS_PER_FEATURE: usize = 4;
/// Rounding adds noise along every axis, which a penalty above this share of the features' mean variance outweighs.
const LEAST_ROUNDED_PENALTY: f64 = 0.99e-5;
/// A layer so wide that it may be sketched needs a penalty above this share.
const LEAST_SKETCHED_PENALTY: f64 = 0.99e-4;
/// A fit that must come closer to its optimum than this is done in `f32` throughout.
const LEAST_ROUNDED_TOLERANCE: f64 = 5e-6;

/// Training rows with the basis that preconditions every probe on them.
pub struct Design(pub(crate) Prepared);

#[allow(clippy::large_enum_variant, reason = "there are few of these, and they seldom move")]
pub(crate) enum Prepared {
    Host(Rotated),
    Large(Unrotated),
    #[cfg(feature = "gpu")]
    Gpu(gpu::Unrotated),
}

/// What a [`Design`] of dense rows takes on the CPU, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// What making it takes, apart from its rows.
    pub working: usize,
    /// What its axes take.
    pub axes: usize,
    /// What its rows take, unless they are in a scratch file.
    pub rows: usize,
    /// The shape of its rows.
    pub shape: [usize; 2],
    /// Making it takes about as long as this many multiplications of a fast product.
    pub multiplications: u64,
}

impl Design {
    /// Decomposes at least one row. Ridge regression on the CPU needs all axes; otherwise a wide layer is sketched.
    pub fn new(workspace: Workspace, source: &dyn Source, rows: &[usize], for_ridge: bool) -> Result<Self, TrainError> {
        #[cfg(feature = "gpu")]
        if let Some(gpu) = workspace.device.gpu()
            && !source.is_sparse()
            && crate::designs_on_gpu(workspace.device, for_ridge)
            && let Some(design) = gpu::Unrotated::new(workspace, gpu, source, rows)?
        {
            return Ok(Self(Prepared::Gpu(design)));
        }
        let is_rounded = !for_ridge && Self::suits_rounding(source, PENALTIES[PENALTIES.len() - 1], TOLERANCE);
        Self::on_cpu(workspace, source, rows, for_ridge, if is_rounded { Precision::Half } else { Precision::Full })
    }

    /// `precision` is the lowest that will do.
    pub(crate) fn on_cpu(
        workspace: Workspace,
        source: &dyn Source,
        rows: &[usize],
        for_ridge: bool,
        precision: Precision,
    ) -> Result<Self, TrainError> {
        let width = source.width();
        let method = Method::new([rows.len(), source.width()], for_ridge);
        let is_large = rows.len() * width >= LEAST_ROUNDED_VALUES && rows.len() >= LEAST_ROWS_PER_FEATURE * width;
        if !source.is_sparse() && (method == Method::Sketch || (is_large && precision == Precision::Half)) {
            return Ok(Self(Prepared::Large(Unrotated::new(workspace, source, rows, method, precision)?)));
        }
        Ok(Self(Prepared::Host(Rotated::new(workspace, source, rows, for_ridge)?)))
    }

    /// Whether 16-bit products can be expected to reach `tolerance` at this penalty.
    pub(crate) fn suits_rounding(source: &dyn Source, l2: f64, tolerance: f64) -> bool {
        let mean_variance = source.total_variance() / source.width() as f64;
        let least = if source.width() > LARGEST_WHOLE { LEAST_SKETCHED_PENALTY } else { LEAST_ROUNDED_PENALTY };
        l2 >= least * mean_variance && tolerance >= LEAST_ROUNDED_TOLERANCE
    }

    /// What its rows take, if they are rounded to 16 bits on the CPU.
    pub(crate) fn rounded_bytes(&self) -> Option<usize> {
        let Prepared::Large(Unrotated { features, precision: Precision::Half, .. }) = &self.0 else { return None };
        Some(Operator::bytes(features.values.shape(), Precision::Half))
    }

    pub(crate) fn is_on_gpu(&self) -> bool {
        !matches!(self.0, Prepared::Host(_) | Prepared::Large(_))
    }

    /// Makes a design for each of the job's sources. Those on a GPU are made side by side, since each leaves the host's
    /// cores idle.
    pub(crate) fn of_all(job: Job, for_ridge: bool) -> Result<Vec<Self>, TrainError> {
        let new = |&source| Self::new(job.workspace, source, job.train, for_ridge);
        match crate::designs_on_gpu(job.workspace.device, for_ridge) {
            true => job.sources.par_iter().map(new).collect(),
            false => job.sources.iter().map(new).collect(),
        }
    }

    /// The footprint of the design of `[rows, width]` dense features.
    pub fn footprint(shape: [usize; 2], for_ridge: bool) -> Footprint {
        let method = Method::new(shape, for_ridge);
        let [working, axes] = method.bytes(shape);
        let multiplications = method.multiplications(shape);
        let shape = [shape[0], 1 + method.rank(shape)];
        Footprint { working, axes, rows: Operator::bytes(shape, Precision::Full), shape, multiplications }
    }

    pub(crate) fn rotated(&self) -> Option<&Rotated> {
        if let Prepared::Host(rotated) = &self.0 { Some(rotated) } else { None }
    }

    #[cfg(feature = "gpu")]
    fn on_gpu(&self) -> Option<&gpu::Unrotated> {
        if let Prepared::Gpu(design) = &self.0 { Some(design) } else { None }
    }

    /// The number of weights of one output, as its solver counts them.
    pub(crate) fn coordinates(&self) -> usize {
        match &self.0 {
            Prepared::Host(rotated) => rotated.features.values.shape()[1],
            Prepared::Large(design) => design.features.mean_squares.len(),
            #[cfg(feature = "gpu")]
            Prepared::Gpu(design) => design.basis.coordinates(),
        }
    }

    pub(crate) fn is_sketched_on_gpu(&self) -> bool {
        match &self.0 {
            Prepared::Host(_) | Prepared::Large(_) => false,
            #[cfg(feature = "gpu")]
            Prepared::Gpu(design) => design.is_sketched(),
        }
    }

    /// The layer that gives on the features what each of a solution's `outputs`, at least one, gives on the design.
    pub(crate) fn restore(&self, outputs: &[&[f32]]) -> Dense {
        match &self.0 {
            Prepared::Host(rotated) => rotated.restore(outputs),
            Prepared::Large(design) => design.restore(outputs),
            #[cfg(feature = "gpu")]
            Prepared::Gpu(design) => design.restore(outputs),
        }
    }

    /// Whether both can be in one stack, which only a GPU gains from.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.is_on_gpu() && other.is_on_gpu() && self.coordinates() == other.coordinates()
    }

    /// Solves every problem on each of `designs`, which are alike and of the job's sources.
    pub(crate) fn solve(job: Job, designs: &[Self], problems: &Problems) -> Result<Vec<Vec<Solution>>, TrainError> {
        match &designs[0].0 {
            Prepared::Host(rotated) => Ok(vec![problems.solve(job.workspace.device, &rotated.features)?]),
            Prepared::Large(design) => Ok(vec![design.solve(job, problems)?]),
            #[cfg(feature = "gpu")]
            Prepared::Gpu(_) => gpu::solve(job, &designs.iter().filter_map(Self::on_gpu).collect::<Vec<_>>(), problems),
        }
    }
}

/// Neighbours whose designs are alike, with the place of the first and a job of their own.
pub(crate) fn alike_layers<'a>(
    job: Job<'a>,
    designs: &'a [Design],
) -> impl Iterator<Item = (usize, Job<'a>, &'a [Design])> {
    designs.chunk_by(Design::is_like).scan(0, move |next, alike| {
        let first = std::mem::replace(next, *next + alike.len());
        Some((first, Job { sources: &job.sources[first..*next], ..job }, alike))
    })
}
