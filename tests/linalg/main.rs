//! Dense linear algebra, held to LAPACK's scaled residuals, which are worked out on the host in f64.
//!
//! PyTorch's conventions are checked in `tests/pytorch`, and gradients by finite differences.

mod accuracy;
#[path = "../common/mod.rs"]
mod common;
mod complex;
mod edges;
mod gradients;
mod matrices;
mod residuals;
