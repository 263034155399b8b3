//! The decompositions of many small matrices, by Jacobi's rotations. They stay on the device, and take a few launches.

use twinsor_core::op::Factor;

use super::batch::{diagonal, identity, reordered, sizes, transposed};
use super::reflections::Reflections;
use super::spectrum::Spectrum;
use crate::{Keep, Order, Result, Tensor};

/// With fewer matrices than this, the device has too little to do side by side.
const LEAST_BATCH: usize = 8;

/// Whether this is the way for the squares `a`.
pub fn suits(a: &Tensor) -> bool {
    let [batch, size, _] = sizes(a);
    batch >= LEAST_BATCH && size <= Factor::PANEL
}

/// Of symmetric matrices whose largest elements are near 1.
pub fn eigen(a: &Tensor) -> Result<Spectrum> {
    // Shifted by its norm, a matrix has no negative eigenvalue, so its singular vectors are its eigenvectors.
    let ([_, size, _], norm) = (sizes(a), a.abs().sum(Keep(2))?.amax(Keep(1))?);
    let vectors = Tensor::from_raw((a + identity(size, size, a)? * norm).raw().jacobi()?);
    let quotients = (a.matmul(&vectors)? * &vectors).sum(1)? / vectors.square().sum(1)?;
    let (values, order) = quotients.sort(1, Order::Ascending)?;
    Ok(Spectrum { values, vectors: vec![in_order(&vectors, &order)?] })
}

/// Of squares whose largest elements are near 1, with `vectors` or without.
pub fn singular(a: &Tensor, vectors: bool) -> Result<Spectrum> {
    let right = Tensor::from_raw(a.raw().jacobi()?);
    let images = a.matmul(&right)?;
    let (values, order) = super::vector_norm(&images, 2, 1)?.sort(1, Order::Descending)?;
    if !vectors {
        return Ok(Spectrum { values, vectors: Vec::new() });
    }
    // Short images are mostly rounding, so they are not just normalised: QR makes them orthogonal to the longer ones.
    let ([_, size, _], (reflections, upper)) =
        (sizes(a), Reflections::factor(&in_order(&images, &order)?)?);
    let left = reflections.times(identity(size, size, a)?)?;
    let left = diagonal(&upper)?.unsqueeze(1)?.lt(0).if_else(-&left, &left);
    Ok(Spectrum { values, vectors: vec![left, in_order(&right, &order)?] })
}

fn in_order(columns: &Tensor, order: &Tensor) -> Result<Tensor> {
    transposed(&reordered(&transposed(columns)?, order)?)
}
