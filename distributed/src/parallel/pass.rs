//! One rank's forward and backward passes over its part of a batch.
//!
//! Each loss and gradient is weighted by its share of the whole batch, so their sums over the ranks are the means.

use twinsor::{DType, Device, Generator, Param, Tensor, backward_with_hook};

use super::Loss;
use super::pipeline::as_bad_batch;
use crate::call::{Call, reduced_in};
use crate::error::{Error, Result};

/// Takes a gradient that is final, with its position among the [`forms`](Pass::forms).
pub type Deliver<'a> = &'a mut dyn FnMut(usize, Tensor) -> twinsor::Result<()>;

pub struct Pass<'a> {
    pub call: &'a Call<'a>,
    pub device: &'a Device,
    /// Those that are trained, in the order in which their gradients are expected.
    pub params: &'a [Param],
    /// The samples in each of this rank's micro-batches.
    pub samples: &'a [usize],
    /// The samples of all ranks.
    pub total: f64,
    pub ignores_other_leaves: bool,
}

impl Pass<'_> {
    /// The dtype and the shape of all that is delivered: each gradient, and then the loss. That comes last because
    /// its one element would misalign the rest of a bucket.
    pub fn forms(&self) -> Vec<(DType, Vec<usize>)> {
        let gradients = self.params.iter().map(|param| (reduced_in(param.dtype()), param.shape()));
        gradients.chain([(DType::F32, Vec::new())]).collect()
    }

    /// Delivers everything once, and sets `is_used` for each parameter that has a gradient. The others get zeros.
    pub fn run(
        &self,
        forward: &mut dyn FnMut(usize) -> Loss,
        is_used: &mut [i64],
        deliver: Deliver<'_>,
    ) -> Result<()> {
        let forms = self.forms();
        let (mut sums, mut is_delivered) =
            (vec![None::<Tensor>; forms.len()], vec![false; forms.len()]);
        let last = self.samples.iter().rposition(|&samples| samples > 0);
        for (part, &samples) in self.samples.iter().enumerate().filter(|(_, samples)| **samples > 0)
        {
            let (loss, earlier) = (self.loss(forward, part)?, sums[self.params.len()].clone());
            let mut add = |position: usize, term: &Tensor| {
                let term =
                    term.detach().to_dtype(forms[position].0) * (samples as f64 / self.total);
                let sum = sums[position].take().map_or_else(|| term.clone(), |sum| sum + &term);
                if Some(part) == last {
                    is_delivered[position] = true;
                    return deliver(position, sum);
                }
                sums[position].insert(sum).realize()
            };
            let others = add(self.params.len(), &loss).and_then(|()| {
                backward_with_hook(&loss, self.params, |position, gradient| {
                    is_used[position] = 1;
                    add(position, &gradient)
                })
            });
            // Once a check is known to have failed, so does any op on what depends on it: on this part's
            // loss, or on the sums of earlier ones.
            let others = others.map_err(|error| {
                earlier
                    .iter()
                    .chain([&loss])
                    .try_for_each(Tensor::check)
                    .map_or_else(as_bad_batch, |()| error.into())
            })?;
            if let Some(gradient) = others.values().next().filter(|_| !self.ignores_other_leaves) {
                return Err(Error::Argument(self.call.site.says(format_args!(
                    "the loss depends on a leaf of the shape {:?} that is no parameter of the model, so its \
                     gradient would not be averaged. Add it to the model, freeze it, or use `ignore_other_leaves`",
                    gradient.shape()
                ))));
            }
        }
        for (position, (sum, (dtype, shape))) in sums.into_iter().zip(&forms).enumerate() {
            if !is_delivered[position] {
                let sum = sum.map_or_else(|| Tensor::zeros(&shape[..], *dtype, self.device), Ok)?;
                deliver(position, sum).map_err(as_bad_batch)?;
            }
        }
        Ok(())
    }

    fn loss(&self, forward: &mut dyn FnMut(usize) -> Loss, part: usize) -> Result<Tensor> {
        let loss = Generator::in_substream(self.call.link.rank as u64, || forward(part));
        let loss = loss.map_err(|error| match error.downcast::<twinsor::Error>() {
            Ok(error) => Error::Tensor(*error),
            Err(error) => Error::Forward(error.to_string()),
        })?;
        // The view gives the error of a loss that has failed.
        if loss.reshape(loss.shape())?.numel() != 1 {
            let message = format!("the loss needs one element, not the shape {:?}", loss.shape());
            return Err(Error::Argument(self.call.site.says(message)));
        }
        Ok(loss.reshape([])?.to_device(self.device)?)
    }
}
