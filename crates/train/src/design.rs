//! A layer's training rows, ready for the linear solvers on the CPU or on a GPU.

use kernels::{Operator, Problems, Solution};
use rayon::prelude::*;

use crate::axes::Method;
#[cfg(feature = "gpu")]
use crate::gpu;
use crate::rotated::Rotated;
use crate::{Dense, Job, Source, TrainError, Workspace};

/// Training rows with the basis that preconditions every probe on them.
pub struct Design(pub(crate) Prepared);

#[allow(clippy::large_enum_variant, reason = "there are few of these, and they seldom move")]
pub(crate) enum Prepared {
    Host(Rotated),
    #[cfg(feature = "gpu")]
    Gpu(gpu::Unrotated),
}

/// What a [`Design`] of dense rows takes on the CPU, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// While it is being made, apart from its rows.
    pub working: usize,
    /// Its axes.
    pub axes: usize,
    /// Its rows, unless they are in a scratch file.
    pub rows: usize,
    /// Those rows' shape.
    pub shape: [usize; 2],
    /// Not bytes: about how many multiplications of a fast product it is worth.
    pub multiplications: u64,
}

impl Design {
    /// Decomposes at least one row. Ridge regression on the CPU needs all axes; otherwise a wide layer is sketched.
    pub fn new(workspace: Workspace, source: &dyn Source, rows: &[usize], for_ridge: bool) -> Result<Self, TrainError> {
        #[cfg(feature = "gpu")]
        if let Some(gpu) = workspace.device.gpu()
            && !source.is_sparse()
            && (workspace.device.is_chosen || !for_ridge)
            && let Some(design) = gpu::Unrotated::new(workspace, gpu, source, rows)?
        {
            return Ok(Self(Prepared::Gpu(design)));
        }
        Ok(Self(Prepared::Host(Rotated::new(workspace, source, rows, for_ridge)?)))
    }

    /// One for each of the job's sources. Those on a GPU are made side by side, since each leaves the host's cores idle.
    pub(crate) fn of_all(job: Job, for_ridge: bool) -> Result<Vec<Self>, TrainError> {
        let (device, new) = (job.workspace.device, |&source| Self::new(job.workspace, source, job.train, for_ridge));
        match device.is_gpu() && (device.is_chosen || !for_ridge) {
            true => job.sources.par_iter().map(new).collect(),
            false => job.sources.iter().map(new).collect(),
        }
    }

    /// Of the design of `[rows, width]` dense features.
    pub fn footprint(shape: [usize; 2], for_ridge: bool) -> Footprint {
        let method = Method::new(shape, for_ridge);
        let ([working, axes], multiplications) = (method.bytes(shape), method.multiplications(shape));
        let shape = [shape[0], 1 + method.rank(shape)];
        Footprint { working, axes, rows: Operator::bytes(shape), shape, multiplications }
    }

    pub(crate) fn on_host(&self) -> Option<&Rotated> {
        match &self.0 {
            Prepared::Host(rotated) => Some(rotated),
            #[cfg(feature = "gpu")]
            Prepared::Gpu(_) => None,
        }
    }

    #[cfg(feature = "gpu")]
    fn on_gpu(&self) -> Option<&gpu::Unrotated> {
        if let Prepared::Gpu(design) = &self.0 { Some(design) } else { None }
    }

    /// The number of weights of one output, as its solver counts them.
    pub(crate) fn coordinates(&self) -> usize {
        match &self.0 {
            Prepared::Host(rotated) => rotated.features.values.shape()[1],
            #[cfg(feature = "gpu")]
            Prepared::Gpu(design) => design.basis.coordinates(),
        }
    }

    pub(crate) fn is_sketched(&self) -> bool {
        match &self.0 {
            Prepared::Host(rotated) => rotated.is_sketched(),
            #[cfg(feature = "gpu")]
            Prepared::Gpu(design) => design.is_sketched(),
        }
    }

    /// The layer that gives on the features what each of a solution's `outputs`, at least one, gives on the design.
    pub(crate) fn restore(&self, outputs: &[&[f32]]) -> Dense {
        match &self.0 {
            Prepared::Host(rotated) => rotated.restore(outputs),
            #[cfg(feature = "gpu")]
            Prepared::Gpu(design) => design.restore(outputs),
        }
    }

    /// Whether the same problems can be put to both.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.on_host().is_some() == other.on_host().is_some() && self.coordinates() == other.coordinates()
    }

    /// For each of `designs`, which are alike and of the job's sources, every fit.
    pub(crate) fn solve(job: Job, designs: &[Self], problems: &Problems) -> Result<Vec<Vec<Solution>>, TrainError> {
        #[cfg(feature = "gpu")]
        if designs[0].on_host().is_none() {
            return gpu::solve(job, &designs.iter().filter_map(Self::on_gpu).collect::<Vec<_>>(), problems);
        }
        let on_host = designs.iter().filter_map(Self::on_host);
        on_host.map(|rotated| Ok(problems.solve(job.workspace.device, &rotated.features)?)).collect()
    }
}
