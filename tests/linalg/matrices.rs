//! Matrices to factor, in f64 on the host.

use twinsor::linalg::{self, Basis};
use twinsor::{DType, Device, Generator, Result, Tensor};

pub fn random<const N: usize>(shape: [usize; N]) -> Tensor {
    let seed = shape.iter().fold(0, |seed, &size| 1009 * seed + size as u64);
    Tensor::randn(shape, DType::F64, &Device::cpu(), &Generator::new(seed)).unwrap()
}

pub fn from_fn([rows, columns]: [usize; 2], element: impl Fn(usize, usize) -> f64) -> Tensor {
    let elements: Vec<_> = (0..rows * columns).map(|i| element(i / columns, i % columns)).collect();
    Tensor::from_slice(&elements, [rows, columns], &Device::cpu()).unwrap()
}

pub fn transposed(a: &Tensor) -> Tensor {
    a.transpose(-2, -1).unwrap()
}

pub fn identity(size: usize) -> Tensor {
    from_fn([size; 2], |i, j| f64::from(i == j))
}

/// `a` on `device`. It is rounded on the host, which every device then agrees with.
pub fn placed(a: &Tensor, dtype: DType, device: &Device) -> Tensor {
    a.to_dtype(dtype).to_device(device).unwrap()
}

pub fn on_host(a: &Tensor) -> Tensor {
    a.to_device(&Device::cpu()).unwrap().to_dtype(DType::F64)
}

pub fn epsilon(dtype: DType) -> f64 {
    if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// Positive definite, with eigenvalues that fall evenly in their logarithm from 1 to `smallest`.
pub fn definite(size: usize, smallest: f64) -> Result<Tensor> {
    let (vectors, _) = linalg::qr(&random([size; 2]), Basis::Reduced)?;
    let values = from_fn([1, size], |_, j| smallest.powf(j as f64 / size as f64));
    (&vectors * values).matmul(&transposed(&vectors))
}

/// Squares that are hard in different ways. Their lower triangles are as hard for `eigh`.
pub fn hard(size: usize, dtype: DType) -> Result<Vec<(&'static str, Tensor)>> {
    let (shape, huge) = ([size; 2], if dtype == DType::F32 { 1e30_f64 } else { 1e250 });
    let along = |i: usize| i as f64 / size as f64;
    let (apart, middle) = (|i: usize, j: usize| i.abs_diff(j), size / 2);
    Ok(vec![
        ("random", random(shape)),
        ("Hilbert", from_fn(shape, |i, j| 1.0 / (i + j + 1) as f64)),
        ("ill-conditioned", definite(size, epsilon(dtype))?),
        ("graded", random(shape) * from_fn(shape, |i, j| 1e12_f64.powf(along(i) - along(j)))),
        ("rank three", random([size, 3]).matmul(&random([3, size]))?),
        ("ones", from_fn(shape, |_, _| 1.0)),
        ("zeros", from_fn(shape, |_, _| 0.0)),
        ("clustered", identity(size) + random(shape) * (4.0 * epsilon(dtype))),
        (
            "Kahan",
            from_fn(shape, |i, j| {
                0.9_f64.powi(i as i32) * [0.0, 1.0, -0.43][usize::from(j >= i) + usize::from(j > i)]
            }),
        ),
        (
            "Wilkinson",
            from_fn(shape, |i, j| [apart(i, middle) as f64, 1.0, 0.0][apart(i, j).min(2)]),
        ),
        ("shift", from_fn(shape, |i, j| f64::from(j == i + 1))),
        ("huge", random(shape) * huge),
        ("tiny", random(shape) * huge.recip().sqrt()),
    ])
}

/// Tridiagonal matrices for `eigh`, whose upper triangles are as hard for `svd`: they have repeated and clustered
/// values, and vectors that all but vanish at their ends.
pub fn hard_bands(size: usize) -> Vec<(&'static str, Tensor)> {
    type Line<'a> = &'a dyn Fn(usize) -> f64;
    let along = |i: usize| i as f64 / size as f64;
    let bands: [(_, Line, Line); 6] = [
        ("Laplacian", &|_| 2.0, &|_| -1.0),
        ("no diagonal", &|_| 0.0, &|i| (((i + 1) * (size - i - 1)) as f64).sqrt()),
        ("glued Wilkinson", &|i| (i % 21).abs_diff(10) as f64, &|i| {
            if i % 21 == 20 { 1e-9 } else { 1.0 }
        }),
        ("repeated blocks", &|i| (i % 3) as f64, &|i| f64::from(i % 3 < 2)),
        ("a chain of near ties", &|i| 1.0 + i as f64 * f64::EPSILON, &|_| 1e-15),
        ("graded band", &|i| 1e-30_f64.powf(along(i)), &|i| 1e-30_f64.powf(along(i))),
    ];
    let both = bands.into_iter().flat_map(|(name, diagonal, beside)| {
        let lower = from_fn([size; 2], |i, j| match i.checked_sub(j) {
            Some(0) => diagonal(i),
            Some(1) => beside(j),
            _ => 0.0,
        });
        [(name, transposed(&lower)), (name, lower)]
    });
    both.collect()
}
