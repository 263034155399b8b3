//! Writes. A tensor is a value, so no write may show through another one.

use std::sync::Arc;

use super::formula::{Formula, Products};
use super::{Arg, RawTensor, Source};
use crate::{DType, Layout, Result, Shape};

/// Picks part of a layout, without repeating an element.
type Window<'a> = &'a dyn Fn(&Layout) -> Result<Layout>;

impl RawTensor {
    /// The tensors side by side along `axis`, as `dtype`. Their other sizes are equal.
    pub fn concatenate(first: &Self, rest: &[&Self], axis: usize, dtype: DType) -> Result<Self> {
        let parts = || [first].into_iter().chain(rest.iter().copied());
        let mut shape = Shape::from_slice(first.shape());
        shape[axis] = parts().fold(0, |size, part| part.shape()[axis].saturating_add(size));
        let result = Self::allocate(&shape, dtype, &first.device)?;
        let mut start = 0;
        for part in parts() {
            let len = part.shape()[axis];
            part.cast(dtype)?.store_into(&result.view(result.layout.narrow(axis, start, len)))?;
            start += len;
        }
        Ok(result)
    }

    /// Overwrites a window with `value`, cast and broadcast.
    pub fn assign(&mut self, window: Window<'_>, value: Arg<'_>) -> Result<()> {
        let value = match value {
            Arg::Tensor(tensor) => tensor.clone(),
            Arg::Scalar(scalar) => Self::full(scalar, &[], self.dtype, &self.device)?,
        };
        self.accepts(&value)?;
        // As in NumPy, leading axes of size 1 that the window lacks are dropped.
        let spare = value.layout.rank().saturating_sub(window(&self.layout)?.rank());
        let value = match value.shape().split_at(spare) {
            (leading, rest) if leading.iter().all(|&size| size == 1) => value.reshape(rest)?,
            _ => value,
        };
        if self.is_covered_by(window)? && self.is_doubtful() {
            // The old memory answers for an index that the new value does not depend on.
            *self = value.cast(self.dtype)?.broadcast(self.shape())?.contiguous()?;
            return Ok(());
        }
        self.update(window, &|_| Ok(value.clone()))
    }

    /// Replaces a window with `change` of it, cast and broadcast. If that fails, the tensor keeps
    /// its value.
    ///
    /// `change` is called once, after pending readers of the memory have been realized. It may
    /// read the window only element by element, because its result may be written over it.
    pub fn update(
        &mut self,
        window: Window<'_>,
        change: &dyn Fn(&Self) -> Result<Self>,
    ) -> Result<()> {
        let changed = |old: &Self| change(old)?.cast(old.dtype)?.broadcast(old.shape());
        self.status()?;
        let picked = window(&self.layout)?;
        let waiting = self.pending_nodes().is_some();
        if picked.numel() == 0 {
            return changed(&self.view(picked)).map(drop);
        }
        if self.is_covered_by(window)? && (waiting || !self.claim()?) {
            // No old element survives, so the new value needs no copy of them, and can stay pending.
            *self = changed(self)?.contiguous()?;
            if !waiting {
                self.device.counters().copied();
            }
            return Ok(());
        }
        self.make_exclusive(false)?;
        let target = self.view(window(&self.layout)?);
        changed(&target)?.store_into(&target)
    }

    /// Whether `window` is every element, in order. The tensor's own layout cannot tell: reversing
    /// a broadcast axis leaves it as it is.
    fn is_covered_by(&self, window: Window<'_>) -> Result<bool> {
        let whole = Layout::contiguous(self.shape());
        Ok(window(&whole)? == whole)
    }

    fn is_doubtful(&self) -> bool {
        self.pending_nodes().is_none() && self.storage().is_ok_and(|storage| storage.is_doubtful())
    }

    /// Replaces the elements with `bytes` from the host, which has exactly their size: in the
    /// memory that they have, unless something else would show it.
    pub fn upload(&mut self, bytes: &[u8]) -> Result<()> {
        if self.pending_nodes().is_none() && self.is_dense() && self.claim()? {
            return self.device.overwrite(&*self.storage()?, bytes);
        }
        *self = Self::from_bytes(bytes, self.shape(), self.dtype, &self.device)?;
        Ok(())
    }

    /// Gives the value memory that code outside the core may write: nothing else shows it, and no
    /// element is repeated. If `dense`, it is also contiguous from address 0.
    pub fn make_exclusive(&mut self, dense: bool) -> Result<()> {
        if dense && !self.is_dense() || !self.claim()? {
            *self = self.copy()?.realized()?;
            self.device.counters().copied();
        }
        Ok(())
    }

    /// Realizes this tensor and whatever has yet to read its memory, and says whether that memory
    /// can now be written without anything else showing it.
    fn claim(&mut self) -> Result<bool> {
        *self = self.realized()?;
        let Source::Stored(storage) = &mut self.source else { return Ok(false) };
        if !storage.is_pooled() {
            return Ok(false);
        }
        if Arc::get_mut(storage).is_none() {
            for reader in storage.readers() {
                // A reader that cannot be realized keeps its hold, and the write goes to a copy.
                let _ = reader.realize(&self.device);
            }
        }
        Ok(Arc::get_mut(storage).is_some() && !self.layout.may_overlap())
    }

    /// Stores the elements in the memory of `target`, which has their shape and dtype.
    pub(crate) fn store_into(&self, target: &Self) -> Result<()> {
        let mut formula = Formula::default();
        let root = formula.include(self, Products::Run)?;
        formula.map(&[root], std::slice::from_ref(target))
    }
}
