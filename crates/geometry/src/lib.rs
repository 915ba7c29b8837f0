//! What comes after decoding: along which directions, how stable they are, what is left without them, and how alike
//! two layers are.

mod algebra;
mod audit;
mod erased;
mod eraser;
mod erasure;
mod error;
mod figure;
mod finders;
mod frame;
mod latent;
mod manifold;
mod method;
mod moments;
mod readout;
mod similarity;
mod stability;
mod subspace;
mod twins;
mod view;

pub use audit::Audit;
use eraser::Eraser;
pub use erasure::Erasure;
pub use error::MethodError;
pub use figure::Figure;
pub use finders::Finder;
pub use frame::{Dataset, Frame, Property};
pub use latent::Latent;
pub use manifold::Manifold;
pub use method::{Finding, Method};
pub use similarity::{Comparison, Likeness, Measure};
pub use stability::{Column, Stability};
pub use subspace::Subspace;
pub use twins::Twins;
pub use view::{Picture, view};
