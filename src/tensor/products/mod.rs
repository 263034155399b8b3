//! Products of matrices and of vectors.

mod einsum;
mod gradient;
mod matmul;
mod pairs;
mod vectors;
