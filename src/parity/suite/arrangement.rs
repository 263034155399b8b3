//! The ways that an input stands in memory.
//!
//! The host arranges the buffer and the device only views it, so that no kernel but the op's own
//! has a part in the answer. What the view skips is `0xFF` bytes: NaN, or -1.

use twinsor_core::Layout;

use crate::{Device, Result, Tensor};
use twinsor_twin::host::Host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    Contiguous,
    /// Contiguous, from an address that no vector or word is aligned with.
    Offset,
    /// Cut out of a tensor with longer rows, and more of them.
    Window,
    /// With the last two axes swapped in memory. A vector is a column of a matrix.
    Transposed,
    /// With every stride negative.
    Reversed,
    /// Each input in another of the four above.
    Mixed,
    /// With a stride of 0: on the first axis of even inputs, and the last of odd ones.
    Broadcast,
    /// Contiguous, with no elements along the leading axis.
    Empty,
}

/// A buffer, and where a tensor's elements stand in it.
pub struct Arranged {
    buffer: Host,
    layout: Layout,
}

impl Arrangement {
    pub const ALL: &[Self] = {
        use Arrangement::*;
        &[Contiguous, Offset, Window, Transposed, Reversed, Mixed, Broadcast, Empty]
    };

    /// Whether the input still has the values that it has when contiguous.
    pub fn keeps_values(self) -> bool {
        !matches!(self, Self::Broadcast | Self::Empty)
    }

    /// What this means for the input whose turn it is.
    pub fn in_turn(self, turn: usize) -> Self {
        let mix = [Self::Transposed, Self::Window, Self::Reversed, Self::Offset];
        if self == Self::Mixed { mix[turn % mix.len()] } else { self }
    }

    /// Arranges input number `place` of a sample.
    pub fn arrange(self, elements: &Host, place: usize) -> Arranged {
        let (layout, length) = self.layout(&elements.shape, place);
        let width = elements.width();
        let bytes = if layout.is_contiguous() {
            let mut bytes = vec![0xFF; layout.offset * width];
            bytes.extend_from_slice(&elements.bytes);
            bytes.resize(length * width, 0xFF);
            bytes
        } else {
            let mut bytes = vec![0xFF; length * width];
            for (element, address) in elements.bytes.chunks(width).zip(addresses(&layout)) {
                bytes[address * width..(address + 1) * width].copy_from_slice(element);
            }
            bytes
        };
        Arranged { buffer: Host { dtype: elements.dtype, shape: vec![length], bytes }, layout }
    }

    /// The layout of a tensor of `shape`, and the length of its buffer.
    fn layout(self, shape: &[usize], place: usize) -> (Layout, usize) {
        let (mut layout, rank) = (Layout::contiguous(shape), shape.len());
        let count = layout.numel();
        match self {
            _ if count == 0 => (layout, 0),
            Self::Offset => (Layout { offset: 3, ..layout }, count + 5),
            Self::Window => {
                let padded = rank.saturating_sub(2)..rank;
                let mut larger = shape.to_vec();
                larger[padded.clone()].iter_mut().for_each(|size| *size += 3);
                let whole = Layout::contiguous(&larger);
                let length = whole.numel();
                (padded.fold(whole, |layout, axis| layout.narrow(axis, 1, shape[axis])), length)
            }
            Self::Transposed if rank == 1 => {
                (Layout::contiguous(&[count, 2]).select(1, 1), count * 2)
            }
            Self::Transposed if rank > 1 => {
                let swapped = layout.transpose(rank - 2, rank - 1).shape;
                (Layout::contiguous(&swapped).transpose(rank - 2, rank - 1), count)
            }
            Self::Reversed => ((0..rank).fold(layout, |layout, axis| layout.flip(axis)), count),
            Self::Broadcast if rank > 0 => {
                layout.strides[place % 2 * (rank - 1)] = 0;
                (layout, count)
            }
            _ => (layout, count),
        }
    }
}

impl Arranged {
    pub fn upload(&self, device: &Device) -> Result<Tensor> {
        Tensor::from_raw(self.buffer.upload(device.raw())?).viewed(&|_| Ok(self.layout.clone()))
    }
}

/// The address of each element, in row-major order.
fn addresses(layout: &Layout) -> Vec<usize> {
    let mut addresses = vec![layout.offset];
    for (&size, &stride) in layout.shape.iter().zip(&layout.strides).rev() {
        let inner = addresses.len();
        for position in inner..inner * size {
            addresses.push(addresses[position - inner].wrapping_add_signed(stride));
        }
    }
    addresses
}
