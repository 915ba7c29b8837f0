//! What comes after decoding: along which directions, how stable they are, what is left without them, and how alike
//! two layers are.

mod algebra;
mod audit;
mod eraser;
mod figure;
mod finders;
mod latent;
mod method;
mod moments;
mod similarity;
mod stability;
mod subspace;
mod view;

pub use audit::{Audit, Audited};
pub use eraser::{Eraser, Erasure};
pub use figure::Figure;
pub use finders::Finder;
pub use latent::{Dataset, Frame, Latent, Property};
pub use method::{Finding, Method, MethodError};
pub use similarity::{Comparison, Likeness, Measure};
pub use stability::{Column, Stability};
pub use subspace::Subspace;
pub use view::{View, view};
