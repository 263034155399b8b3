//! Sequences of different lengths as one tensor.

use twinsor_core::Site;

use crate::{Device, Element, Result, Side, Tensor};

/// What [`pad`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Padded {
    /// `[batch, longest]`.
    pub values: Tensor,
    /// Bools of that shape, which are true at padding, as a `key_padding_mask` is.
    pub is_padding: Tensor,
}

/// The `sequences` as rows, each made as long as the longest with `fill` on one `side`.
///
/// # Errors
/// If the device lacks the dtype or the memory.
///
/// ```
/// # use twinsor::{Device, Side, data};
/// let batch = data::pad(&[vec![1, 2], vec![3]], 0, Side::Left, &Device::cpu())?;
/// assert_eq!(batch.values.to_vec::<i32>()?, [1, 2, 0, 3]);
/// assert_eq!(batch.is_padding.to_vec::<bool>()?, [false, false, true, false]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "pad_sequence", alias = "collate")]
#[track_caller]
pub fn pad<T: Element>(
    sequences: &[impl AsRef<[T]>],
    fill: T,
    side: Side,
    device: &Device,
) -> Result<Padded> {
    let _call = Site::enter("data::pad");
    let longest = sequences.iter().map(|sequence| sequence.as_ref().len()).max().unwrap_or(0);
    let shape = [sequences.len(), longest];
    let (mut values, mut is_padding) =
        (vec![fill; shape[0] * longest], vec![true; shape[0] * longest]);
    for (row, sequence) in sequences.iter().map(AsRef::as_ref).enumerate() {
        let start = row * longest + if side == Side::Left { longest - sequence.len() } else { 0 };
        values[start..][..sequence.len()].copy_from_slice(sequence);
        is_padding[start..][..sequence.len()].fill(false);
    }
    Ok(Padded {
        values: Tensor::from_slice(&values, shape, device)?,
        is_padding: Tensor::from_slice(&is_padding, shape, device)?,
    })
}
