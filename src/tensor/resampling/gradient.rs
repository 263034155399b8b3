//! The gradients of a weighted gather.

use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;

use crate::autograd::{Edge, Edges, is_recording, wide};
use crate::{Result, Tensor};

pub fn weighted_gather(x: &Tensor, axis: usize, [index, weights]: [&Tensor; 2]) -> Edges<2> {
    let (shape, taps) = (x.shape().to_vec(), [index.clone(), weights.clone()]);
    let of_source = Edge::to(x, move |dy| {
        let ([index, weights], dy) = (&taps, dy.to_dtype(taps[1].dtype()));
        let zeros = Tensor::zeros(&shape[..], dy.dtype(), dy.device())?;
        if !is_recording() {
            let taps = [index.raw(), weights.raw()];
            return zeros.into_raw().weighted_scatter(axis, taps, dy.raw()).map(Tensor::from_raw);
        }
        let terms = dy.unsqueeze(axis)?.times_weight(weights);
        let [index, terms] = [index, &terms].map(|it| it.flatten(axis, axis + 1));
        zeros.scattered(axis, &index?, &terms?, Some(Fold::Sum), Indices::Trusted)
    });
    let (source, index, factors) = (x.clone(), index.clone(), weights.detach());
    let of_weights = Edge::to(weights, move |dy| {
        let pixels = wide(&tapped(&source, axis, &index)?);
        Ok((pixels.isfinite() | factors.ne(0)).if_else(&pixels, 0) * dy.unsqueeze(axis)?)
    });
    [of_source, of_weights]
}

/// The element of `source` at each tap.
fn tapped(source: &Tensor, axis: usize, index: &Tensor) -> Result<Tensor> {
    let (before, after) = (&source.shape()[..axis], &source.shape()[axis + 1..]);
    let around = |middle: &[usize]| [before, middle, after].concat();
    let places = index.flatten(axis, axis + 1)?;
    let places = places.broadcast_to(&around(&[places.shape()[axis]])[..])?;
    source
        .gathered(axis, &places, Indices::Trusted)?
        .reshaped(&around(&index.shape()[axis..axis + 2]))
}
