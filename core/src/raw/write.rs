//! Writes. A tensor is a value, so no write may show through another one.

use std::collections::HashSet;
use std::sync::Arc;

use super::batch::Batch;
use super::lazy_expr::{LazyExpr, Products};
use super::{Arg, RawTensor, Source};
use crate::device::WORDS;
use crate::op::Op;
use crate::{DType, Layout, Result, Shape};

/// Pending readers of so many bytes are computed before any write, however small.
const SMALL_READERS: usize = 4096;

/// Picks part of a layout, without repeating an element.
type Window<'a> = &'a dyn Fn(&Layout) -> Result<Layout>;

impl RawTensor {
    /// The tensors side by side along `axis`, as `dtype`. Their other sizes are equal.
    pub fn concatenate(first: &Self, rest: &[&Self], axis: usize, dtype: DType) -> Result<Self> {
        let parts = || [first].into_iter().chain(rest.iter().copied());
        let mut shape = Shape::from_slice(first.shape());
        shape[axis] = parts().fold(0, |size, part| part.shape()[axis].saturating_add(size));
        let result = Self::allocate(&shape, dtype, &first.device)?;
        let mut end = 0;
        result.fill(&mut parts().map(|part| {
            let (start, length) = (end, part.shape()[axis]);
            end += length;
            (part.clone(), result.layout.narrow(axis, start, length))
        }))?;
        Ok(result)
    }

    /// The elements moved on along each axis by its one of `shifts`, which are less than the sizes. Those that fall off
    /// one end come in at the other.
    pub fn roll(&self, shifts: &[usize]) -> Result<Self> {
        let result = Self::allocate(self.shape(), self.dtype, &self.device)?;
        let mut blocks = vec![(self.layout.clone(), result.layout.clone())];
        for (axis, &shift) in shifts.iter().enumerate().filter(|(_, shift)| **shift > 0) {
            let stays = self.shape()[axis] - shift;
            let cut = |(from, to): &(Layout, Layout)| {
                [
                    (from.narrow(axis, stays, shift), to.narrow(axis, 0, shift)),
                    (from.narrow(axis, 0, stays), to.narrow(axis, shift, stays)),
                ]
            };
            blocks = blocks.iter().flat_map(cut).collect();
        }
        result.fill(&mut blocks.into_iter().map(|(from, to)| (self.view(from), to)))?;
        Ok(result)
    }

    /// Stores each of `parts` in its window of this new tensor, in few launches.
    fn fill(&self, parts: &mut dyn Iterator<Item = (Self, Layout)>) -> Result<()> {
        let (mut batch, device) = (Batch::default(), &self.device);
        for (part, window) in parts.filter(|(part, _)| !part.is_empty()) {
            let (part, window) = part.in_own_shape(self.view(window));
            let mut lazy = LazyExpr::default();
            let root = lazy.include(&part.cast(self.dtype)?, Products::Run)?;
            let (map, bindings) = lazy.as_map(&[root], &[window])?;
            while !batch.takes(&map, &bindings, device) {
                batch.launch(device)?;
                self.settle_many_windows()?;
            }
        }
        batch.launch(device)
    }

    /// This tensor and a `target` of its shape. If it is a reshaped pending value, both get the shape that it
    /// had, since its own inputs may have no layout in the new one.
    fn in_own_shape(&self, target: Self) -> (Self, Self) {
        if let Source::Pending(pending) = &self.source
            && self.is_dense()
            && self.layout.numel() == pending.numel()
            && let Some(layout) = target.layout.reshape(pending.shape())
        {
            return (self.view(Layout::contiguous(pending.shape())), target.view(layout));
        }
        (self.clone(), target)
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
        if self.make_exclusive(false)? {
            self.storage()?.mark_contended();
        }
        self.settle_many_windows()?;
        let target = self.view(window(&self.layout)?);
        changed(&target)?.store_into(&target)
    }

    /// Whether `window` is every element, in order. The tensor's own layout cannot tell: reversing
    /// a broadcast axis leaves it as it is.
    fn is_covered_by(&self, window: Window<'_>) -> Result<bool> {
        let whole = Layout::contiguous(self.shape());
        Ok(window(&whole)? == whole)
    }

    /// The elements of `layout`, a view of this tensor's. A view that is alive makes a write copy the
    /// whole buffer, so a loop that reads a row and writes the next would take quadratic time. Once a
    /// write has had to do that, a small part is therefore a pending copy instead.
    pub fn part(&self, layout: Layout) -> Result<Self> {
        let is_contended = matches!(&self.source, Source::Stored(it) if it.is_contended());
        let is_detached = is_contended && layout.numel() <= self.layout.numel() / 8;
        let view = self.view(layout);
        if is_detached { view.copy() } else { Ok(view) }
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
    /// Says whether that took a copy.
    pub fn make_exclusive(&mut self, dense: bool) -> Result<bool> {
        let must_copy = dense && !self.is_dense() || !self.claim()?;
        if must_copy {
            *self = self.private_copy(dense)?;
            self.device.counters().copied();
        }
        Ok(must_copy)
    }

    /// The value in new memory. Where windows depend on bounds checks of their own, the buffer is
    /// copied as it stands, so that they go on doing so.
    fn private_copy(&self, dense: bool) -> Result<Self> {
        let Source::Stored(old) = &self.source else { return self.copy()?.realized() };
        let fills_buffer = self.bytes() == old.bytes() && !self.layout.may_overlap();
        if dense || !fills_buffer || old.windows_with_checks() == 0 {
            return self.copy()?.realized();
        }
        let copy = Self::allocate(&[self.layout.numel()], self.dtype, &self.device)?;
        let mut lazy = LazyExpr::default();
        let root = lazy.include(&self.view(copy.layout.clone()), Products::Run)?;
        let (map, bindings) = lazy.as_map(&[root], std::slice::from_ref(&copy))?;
        self.device.enqueue(&Op::Map(map), &bindings.0)?;
        copy.storage()?.inherit_checks(old);
        Ok(copy.view(self.layout.clone()))
    }

    /// Realizes this tensor, and says whether its memory can now be written without anything else
    /// showing it. Values that have yet to read the memory are realized for that, unless they would
    /// take more than a copy.
    pub(super) fn claim(&mut self) -> Result<bool> {
        *self = self.realized()?;
        let affordable = self.bytes().max(SMALL_READERS);
        let Source::Stored(storage) = &mut self.source else { return Ok(false) };
        if !storage.is_pooled() || self.layout.may_overlap() {
            return Ok(false);
        }
        if storage.lazy_holds_beside(1).is_some() {
            let readers = storage.readers();
            let mut distinct = HashSet::new();
            let sizes =
                readers.iter().filter(|it| distinct.insert(Arc::as_ptr(it))).map(|it| it.bytes());
            if sizes.fold(0, usize::saturating_add) <= affordable {
                // A reader that cannot be realized keeps its hold, and the write goes to a copy.
                readers.iter().for_each(|reader| _ = reader.realize(&self.device));
            }
        }
        Ok(Arc::get_mut(storage).is_some())
    }

    /// Stores the elements in the memory of `target`, which has their shape and dtype.
    pub(crate) fn store_into(&self, target: &Self) -> Result<()> {
        let mut lazy = LazyExpr::default();
        let root = lazy.include(self, Products::Run)?;
        lazy.map(&[root], std::slice::from_ref(target))
    }

    /// Learns the outcome of the checks behind the windows that have been written, once there are so
    /// many that going through them would slow each later op.
    fn settle_many_windows(&self) -> Result<()> {
        let storage = self.storage()?;
        match storage.windows_with_checks() {
            ..=WORDS => Ok(()),
            _ if self.device.runs_ahead() => self.device.poll_checks(),
            _ => self.device.settle(&|| false),
        }
    }
}
