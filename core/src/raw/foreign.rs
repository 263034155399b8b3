//! Memory that the user owns.
//!
//! Invariant: no tensor ever writes such memory in place, and no pool ever holds it. Only a
//! [`Foreign`] writes it, after what was waiting to read it has been enqueued.

use std::sync::Arc;

use super::{RawTensor, Source};
use crate::device::Storage;
use crate::dtype::byte_len;
use crate::layout::element_count;
use crate::{DType, Layout, RawDevice, Result, bail, ensure};

/// A user's buffer, as its backend has taken it in.
pub struct Adopted {
    /// The memory.
    pub storage: Arc<Storage>,
    /// Whether kernels may write it.
    pub writable: bool,
    /// Kernels reach elements in aligned runs of so many, each of which must be whole.
    pub run: usize,
}

/// Elements in a user's buffer.
#[derive(Clone)]
pub struct Foreign {
    view: RawTensor,
    writable: bool,
}

impl Foreign {
    /// Checks `layout`, which may be anything, against the buffer.
    pub fn new(
        adopted: Adopted,
        mut layout: Layout,
        dtype: DType,
        device: &RawDevice,
    ) -> Result<Self> {
        let Adopted { storage, writable, run } = adopted;
        device.require(dtype)?;
        let (shape, strides, offset) = (&layout.shape, &layout.strides, layout.offset);
        ensure!(
            shape.len() == strides.len(),
            Shape,
            "the shape {shape:?} and the strides {strides:?} differ in length"
        );
        if element_count(shape)? == 0 {
            return Ok(Self { view: RawTensor::allocate(shape, dtype, device)?, writable });
        }
        // The sizes have a product that fits 60 bits, so none of this overflows.
        let reaches = || layout.axes().map(|(size, stride)| (size as i128 - 1) * stride as i128);
        let lowest = offset as i128 + reaches().filter(|&reach| reach < 0).sum::<i128>();
        let highest = offset as i128 + reaches().filter(|&reach| reach > 0).sum::<i128>();
        let bytes = storage.buffer().bytes();
        let held = bytes / byte_len(dtype, 1);
        if lowest < 0 || highest >= held as i128 {
            bail!(
                Shape,
                "the shape {shape:?} with the strides {strides:?} from element {offset} reaches \
                 the elements {lowest} to {highest}, but {bytes} bytes hold {held} of {dtype}"
            );
        }
        let needed = byte_len(dtype, (highest as usize + 1).next_multiple_of(run));
        ensure!(
            needed <= bytes,
            Shape,
            "{device} reaches elements {run} at a time, so the buffer needs {needed} bytes, not {bytes}"
        );
        // The check says nothing of a stride that is never taken, and views compute with it.
        for (_, stride) in
            layout.shape.iter().zip(layout.strides.iter_mut()).filter(|axis| *axis.0 == 1)
        {
            *stride = 1;
        }
        Ok(Self { view: RawTensor::stored(storage, layout, dtype, device), writable })
    }

    /// The elements where they stand.
    pub fn view(&self) -> &RawTensor {
        &self.view
    }

    /// The elements in memory of their own. The copy has been submitted.
    pub fn copy(&self) -> Result<RawTensor> {
        let copy = self.view.copy()?.realized()?;
        self.view.device.flush().map(|()| copy)
    }

    /// Stores `value`, cast and broadcast, and submits that. A bad index behind it changes nothing.
    pub fn write(&self, value: &RawTensor) -> Result<()> {
        let target = &self.view;
        target.accepts(value)?;
        value.broadcast(target.shape())?.verify()?;
        self.prepare_write()?;
        // A pending value that read the buffer has just been realized, so only a view can overlap.
        let value = match (&value.source, &target.source) {
            (Source::Stored(read), Source::Stored(written)) if Arc::ptr_eq(read, written) => {
                value.copy()?.realized()?
            }
            _ => value.clone(),
        };
        value.cast(target.dtype)?.broadcast(target.shape())?.store_into(target)?;
        target.device.flush()
    }

    /// Submits all that has yet to read the buffer.
    pub fn reclaim(&self) -> Result<()> {
        self.realize_readers()?;
        self.view.device.flush()
    }

    pub(super) fn prepare_write(&self) -> Result<()> {
        ensure!(self.writable, Argument, "the foreign buffer was created read-only");
        ensure!(
            !self.view.layout.may_overlap(),
            Shape,
            "the shape {:?} with the strides {:?} may repeat an element, so it cannot be written",
            self.view.shape(),
            self.view.layout.strides
        );
        self.realize_readers()
    }

    fn realize_readers(&self) -> Result<()> {
        let readers = self.view.storage()?.readers();
        readers.iter().try_for_each(|reader| reader.realize(&self.view.device).map(drop))
    }
}
