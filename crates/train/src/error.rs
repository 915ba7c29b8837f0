//! What can go wrong in fitting.

/// Why a layer could not be fitted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrainError {
    /// What was given to a [`crate::trainer::Trainer`] cannot be fitted.
    #[error("{argument}: {cause}")]
    Invalid {
        /// The input at fault.
        argument: &'static str,
        /// What is wrong with it.
        cause: String,
    },
    /// A key of the probe is wrong, or does not apply to its kind.
    #[error("{key}: {cause}")]
    Setting {
        /// The key, as a study spells it.
        key: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The eigensolver gave up.
    #[error("the eigendecomposition of the features did not converge")]
    Basis,
    /// There was no room for a layer's rows.
    #[error("cannot set aside {bytes} bytes for its rows, in memory or beside the results: {cause}")]
    Scratch {
        /// The rows need this many bytes.
        bytes: usize,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The device failed.
    #[error(transparent)]
    Device(#[from] kernels::DeviceError),
    /// A [`crate::Source`] could not give its rows.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
}

impl TrainError {
    pub(crate) fn invalid(argument: &'static str, cause: impl Into<String>) -> Self {
        Self::Invalid { argument, cause: cause.into() }
    }

    /// The error of a probe of trees that is given other labels.
    pub(crate) fn without_trees() -> Self {
        let cause = "is a probe of trees, which only a study with target = \"tree\" fits".into();
        Self::Setting { key: "kind".into(), cause }
    }

    /// The error of a decomposition that gave nothing, which may have been asked to `stop`.
    pub(crate) fn of_basis(stop: &kernels::Stop) -> Self {
        stop.check().map_or_else(Self::Device, |()| Self::Basis)
    }

    /// Makes the error for rows of this shape that found no room.
    pub(crate) fn scratch(shape: [usize; 2], precision: kernels::Precision) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Scratch { bytes: kernels::Operator::bytes(shape, precision), cause }
    }
}
