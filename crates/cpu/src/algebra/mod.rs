//! Linear algebra in `f64` whose bits are the same on every processor and any number of threads.
//!
//! Libraries size their blocks and partial sums by the machine. Here every sum has one order.

mod eigen;
mod factors;
pub(crate) mod line;
mod mat;
mod product;
#[cfg(test)]
mod tests;
mod tridiagonal;

pub use eigen::{Eigen, RoundedEigen, eigenvalues};
pub use factors::{Cholesky, Svd};
pub use mat::Mat;
