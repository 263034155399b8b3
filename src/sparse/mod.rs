//! Sparse matrices, iterative solvers and a few eigenpairs, in f32 and f64.
//!
//! ```
//! use twinsor::sparse::{Csr, Jacobi, SolveOptions, cg};
//! use twinsor::{Device, Tensor};
//!
//! let device = Device::best()?;
//! let entries = [(0, 0, 4.0f32), (0, 1, 1.0), (1, 0, 1.0), (1, 1, 3.0)];
//! let a = Csr::from_triplets(entries, [2, 2], &device)?;
//! let b = Tensor::new([6.0f32, 7.0], &device)?;
//!
//! let solution = cg(&a, &b, SolveOptions::default().preconditioner(&Jacobi::new(&a)?))?;
//! assert_eq!(solution.x.round().to_vec::<f32>()?, [1.0, 2.0]);
//! assert!(solution.iterations == 2 && solution.residual < 1e-5);
//! # Ok::<(), twinsor::Error>(())
//! ```
//!
//! | For | Use |
//! |---|---|
//! | `A·x = b`, with `A` symmetric and definite | [`cg`], on a grid with [`Amg`] |
//! | The same, symmetric and indefinite | [`minres`] |
//! | Any other `A·x = b` | [`bicgstab`], or [`gmres`] where that fails |
//! | An answer in f64 from work in f32 | [`refine`] |
//! | Least squares | [`lsqr`] |
//! | The extreme eigenpairs of a symmetric `A` | [`lanczos`], or with a preconditioner [`lobpcg`] |
//! | The dominant eigenpair of any `A` | [`power_iteration`] |
//!
//! Each takes any [`Operator`]: a [`Csr`], a dense matrix or a closure. None returns an answer whose
//! residual it has not computed afresh and found small enough. Anything else is an error, from which
//! [`Unconverged::of`] gives the best iterate.
//!
//! The solution of a square system is differentiable. The other methods take tracked inputs, but a backward pass
//! that reaches their result is then an error: [`detach`](crate::Tensor::detach) the result to treat it as a constant.

mod algebra;
mod assemble;
mod csr;
mod eigen;
mod host;
mod krylov;
#[cfg(feature = "io")]
mod market;
mod measure;
mod merge;
mod operator;
mod pattern;
mod precondition;
mod product;
mod reorder;
mod solve;
mod structured;
mod unconverged;
mod watch;

pub use self::csr::Csr;
pub use self::eigen::{EigenOptions, Eigenpairs, Which, lanczos, lobpcg, power_iteration};
#[cfg(feature = "io")]
pub use self::market::{
    load_matrix_market, load_matrix_market_complex, save_matrix_market, save_matrix_market_complex,
};
pub use self::operator::Operator;
pub use self::precondition::{
    Amg, AmgOptions, ApproximateInverse, BlockJacobi, Ic0, Ict, Ilu0, Ilut, Jacobi,
};
pub use self::solve::{Solution, SolveOptions, bicgstab, cg, gmres, lsqr, minres, refine};
pub use self::structured::Structured;
pub use self::unconverged::{Reason, Unconverged};
pub use self::watch::Progress;
