//! Dense linear algebra, with the names and meanings of `torch.linalg`.
//!
//! The last two axes of a tensor are a matrix, and any before them a batch. Elements are f32 or f64.
//! Results have gradients, unless a function says otherwise. A batch takes the launches of one matrix.
//!
//! ```
//! use twinsor::{Device, Tensor, linalg};
//!
//! let device = Device::best()?;
//! let a = Tensor::new([[2.0f32, 1.0], [1.0, 3.0]], &device)?;
//! let b = Tensor::new([4.0f32, 7.0], &device)?;
//! let x = linalg::solve(&a, &b)?;
//! assert!((a.matmul(&x)? - b).norm(2, ..)?.to_scalar::<f32>()? < 1e-5);
//!
//! let error = linalg::inv(&a.ones_like()?).unwrap_err();
//! assert!(error.to_string().starts_with("linalg::inv: the matrix is singular: pivot 1 is 0"));
//! # Ok::<(), twinsor::Error>(())
//! ```
//!
//! Beside the errors that it lists, each function refuses other dtypes, a tensor that holds no
//! matrices, and operands on different devices. One that can refuse a matrix for its values waits for
//! the device to learn them. `docs/linalg.md` says how each result is computed, and where.

// Inside this module a batch has exactly one axis: see `batch`.
mod batch;
mod cholesky;
mod complex;
mod determinant;
mod eigen;
mod functions;
mod general;
mod jacobi;
mod least_squares;
mod lu;
mod nonnegative;
mod norm;
mod qr;
mod reflections;
mod schur;
mod spectrum;
mod svd;
mod triangular;

pub use self::cholesky::{cholesky, cholesky_solve};
pub use self::determinant::{det, slogdet};
pub use self::eigen::{eigh, eigvalsh};
pub use self::functions::{matrix_exp, matrix_power};
pub use self::general::{eig, eigvals};
pub use self::least_squares::{LeastSquares, lstsq, matrix_rank, pinv};
pub use self::lu::{LuFactors, inv, lu, lu_factor, lu_solve, solve};
pub use self::nonnegative::nmf;
pub use self::norm::{MatrixNorm, matrix_norm, vector_norm};
pub use self::qr::{Basis, qr};
pub use self::svd::{svd, svdvals};
pub use self::triangular::{Triangle, solve_triangular};
