//! The gradient of a gather: each of its elements is added where its index points.
//!
//! That is done in place, so `n` small lookups in one table cost the table's size once, not `n` times.

use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;

use super::backward::{added, added_in_place};
use super::graph::Node;
use crate::{Result, Tensor};

/// An input with more edges than this gets no term of its whole size from a lookup.
const FEW_EDGES: usize = 4;

/// Where a gather read its input.
#[derive(Clone)]
pub(crate) struct Lookup {
    pub axis: usize,
    pub index: Tensor,
    pub indices: Indices,
}

impl Lookup {
    /// `sum`, a gradient of `input` or none yet, with the gather's `gradient` added. In all, `edges`
    /// lead to the input.
    pub fn added(
        self,
        sum: Option<Tensor>,
        input: &Node,
        edges: usize,
        gradient: &Tensor,
    ) -> Result<Tensor> {
        let Self { axis, index, indices } = self;
        let zeros = Tensor::zeros(&input.shape[..], input.gradient_dtype(), &input.device)?;
        if index.numel() == 0 {
            return Ok(sum.unwrap_or(zeros));
        }
        let one_in_each_row = index.numel() * zeros.shape()[axis] == zeros.numel();
        if index.shape()[axis] == 1 && one_in_each_row && edges <= FEW_EDGES {
            // This fuses with what follows, as a loss over classes needs. Reading each index through
            // a gather makes a bad one fail the gradient too.
            let all = Tensor::positions(&[zeros.shape()[axis]], &input.device)?;
            let index =
                if indices == Indices::Trusted { index } else { all.selected(0, &index, indices)? };
            return added(sum, zeros.coordinates(axis)?.eq(index).if_else(gradient, zeros));
        }
        let places = index.clone();
        let scatter = |sum: Tensor, terms: &Tensor| {
            let sum =
                sum.into_raw().scatter(axis, places.raw(), terms.raw(), Some(Fold::Sum), indices);
            sum.map(Tensor::from_raw)
        };
        let gather = move |whole: &Tensor| whole.gathered(axis, &index, indices);
        added_in_place(sum.unwrap_or(zeros), gradient, scatter, gather)
    }
}
