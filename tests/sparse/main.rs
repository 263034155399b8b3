//! Sparse matrices, their files, and the solvers.
//!
//! What is decided on the host is tested on the built-in CPU. The kernels of the product have their
//! records in the catalogue. `TWINSOR_MATRICES` names a folder of larger matrices to solve.

mod algebra;
#[path = "../common/mod.rs"]
mod common;
mod eigen;
mod everywhere;
mod gradients;
#[cfg(feature = "io")]
mod market;
mod matrices;
mod multigrid;
mod preconditioners;
#[cfg(feature = "io")]
mod published;
mod solvers;

use std::fmt::Debug;

use twinsor::sparse::{
    Csr, Operator, Solution, SolveOptions, Unconverged, bicgstab, cg, gmres, minres,
};
use twinsor::{DType, Device, Result, Tensor};

type Solver = fn(&dyn Operator, &Tensor, SolveOptions<'_>) -> Result<Solution>;

const SOLVERS: [(&str, Solver); 4] =
    [("cg", cg), ("bicgstab", bicgstab), ("gmres", gmres), ("minres", minres)];

/// A matrix on the host, whose arithmetic owes nothing to the library.
#[derive(Clone)]
struct Triplets {
    shape: [usize; 2],
    entries: Vec<(usize, usize, f64)>,
}

impl Triplets {
    /// Diffusion on a square grid, with a `wind` along it that makes the matrix unsymmetric.
    fn grid(side: usize, wind: f64) -> Self {
        let mut entries = Vec::new();
        for point in 0..side * side {
            entries.push((point, point, 4.0));
            for (_, step) in
                [(point % side > 0, 1), (point >= side, side)].iter().filter(|tie| tie.0)
            {
                entries.extend([
                    (point, point - step, -1.0 - wind),
                    (point - step, point, wind - 1.0),
                ]);
            }
        }
        Self { shape: [side * side; 2], entries }
    }

    fn diagonal(values: impl IntoIterator<Item = f64>) -> Self {
        let entries: Vec<_> =
            values.into_iter().enumerate().map(|(i, value)| (i, i, value)).collect();
        Self { shape: [entries.len(); 2], entries }
    }

    /// With rows and columns scaled unevenly, and alike.
    fn scaled(mut self) -> Self {
        let scale = |index: usize| 2f64.powi((index * index % 5) as i32);
        self.entries
            .iter_mut()
            .for_each(|(row, column, value)| *value *= scale(*row) * scale(*column));
        self
    }

    fn on(&self, dtype: DType, device: &Device) -> Result<Csr> {
        let entries = self.entries.iter().copied();
        match dtype {
            DType::F64 => Csr::from_triplets(entries, self.shape, device),
            _ => Csr::from_triplets(
                entries.map(|(i, j, value)| (i, j, value as f32)),
                self.shape,
                device,
            ),
        }
    }

    fn on_cpu(&self) -> Csr {
        self.on(DType::F64, &Device::cpu()).unwrap()
    }

    fn times(&self, x: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; self.shape[0]];
        self.entries.iter().for_each(|&(row, column, value)| product[row] += value * x[column]);
        product
    }

    /// `‖b - A·x‖ / ‖b‖`.
    fn residual(&self, x: &Tensor, b: &Tensor) -> f64 {
        let b = reals(b);
        distance(&self.times(&reals(x)), &b) / distance(&b, &vec![0.0; b.len()])
    }
}

/// Multiples of an eighth in no order, which any dtype holds.
fn scattered(count: usize, dtype: DType, device: &Device) -> Result<Tensor> {
    let values: Vec<_> =
        (0..count).map(|i| ((i * i * 7 + i * 3) % 31) as f32 / 8.0 - 1.5).collect();
    Tensor::from_slice(&values, count, &Device::cpu())?.to_dtype(dtype).to_device(device)
}

fn reals(tensor: &Tensor) -> Vec<f64> {
    tensor.to_device(&Device::cpu()).unwrap().to_dtype(DType::F64).to_vec().unwrap()
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).fold(0.0, |norm: f64, (a, b)| norm.hypot(a - b))
}

#[track_caller]
fn assert_refused(result: Result<impl Debug>, cause: &str) {
    let error = result.expect_err(cause).to_string();
    assert!(error.contains(cause), "`{error}` does not say `{cause}`");
}

#[track_caller]
fn unconverged(result: Result<impl Debug>) -> Unconverged {
    let error = result.unwrap_err();
    assert!(matches!(error, twinsor::Error::Numerical(_)), "{error}");
    Unconverged::of(&error).unwrap().clone()
}
