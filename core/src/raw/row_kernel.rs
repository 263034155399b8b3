//! Gathering reductions over the same rows, and the maps around them, into one op.
//!
//! The kernel computes its *roots*, which are to be stored, and with them every deferred value that
//! they read one element for each row of. Such a value is an output too if something else holds it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bindings::Bindings;
use super::lazy_expr::LazyExpr;
use super::reduce::{Terms, merge_rows, run_reduce};
use super::{Pending, RawTensor};
use crate::expr::{NodeId, NodeRule};
use crate::op::{Fold, MapReduce, Op, Reduction, Rows};
use crate::{Layout, RawDevice, Result, Shape, Site};

pub(super) type Values = SmallVec<[Arc<Pending>; 4]>;

/// The shape that a kernel works over: kept axes, and then reduced ones.
pub(super) struct Frame {
    shape: Shape,
    kept: usize,
    rows: Rows,
    /// Whether the kernel may make several passes over each row.
    has_whole_rows: bool,
}

impl Frame {
    /// The frame of the largest reduction that `value` can be computed with, and the layout that
    /// finds the value's elements from it.
    pub fn of(value: &Pending, device: &RawDevice) -> Option<(Self, Layout)> {
        let own = Layout::contiguous(value.shape());
        if let Some(terms) = value.terms() {
            let own = Layout::contiguous(&terms.shape[..terms.kept]);
            return Some(Self::around(&own, terms, device));
        }
        let frames = value.while_waiting(|lazy| {
            let frames = lazy.leaves.iter().filter_map(|leaf| {
                let terms = leading_terms(leaf.awaited()?)?;
                Self::along(&own, &leaf.layout, &terms, device)
            });
            frames.max_by_key(|(frame, _)| frame.shape.iter().product::<usize>())
        });
        frames.flatten()
    }

    /// The layout that finds the elements of `value` from this frame, if it has the same rows.
    pub fn view_of(&self, value: &Pending, device: &RawDevice) -> Option<Layout> {
        let (_, view) = Self::of(value, device).filter(|(frame, _)| frame.rows == self.rows)?;
        view.reshape(&self.shape)
    }

    /// For a value in the layout `own` that reads a reduction of `terms` in the layout `read`. It is
    /// either an epilogue, or repeats each result along a whole row.
    fn along(
        own: &Layout,
        read: &Layout,
        terms: &Terms,
        device: &RawDevice,
    ) -> Option<(Self, Layout)> {
        let axes = || (0..read.rank()).filter(|&axis| read.shape[axis] > 1);
        let mut order: Shape = axes().filter(|&axis| read.strides[axis] != 0).collect();
        let (kept, rows) = (order.len(), terms.rows);
        order.extend(axes().filter(|&axis| read.strides[axis] == 0));
        let view = own.permute(&order);
        if view.shape[..kept].iter().product::<usize>() != rows.count {
            return None;
        } else if order.len() == kept {
            return Some(Self::around(&view, terms, device));
        }
        let has_whole_rows =
            view.numel() == rows.count * rows.length && device.backend().takes_whole_rows(rows);
        has_whole_rows
            .then(|| (Self { shape: view.shape.clone(), kept, rows, has_whole_rows }, view))
    }

    /// For a value in the layout `own` that has one element for each row of `terms`.
    fn around(own: &Layout, terms: &Terms, device: &RawDevice) -> (Self, Layout) {
        let mut view = own.clone();
        for &size in &terms.shape[terms.kept..] {
            view = view.insert(view.rank(), size, 0);
        }
        let (shape, kept, rows) = (view.shape.clone(), own.rank(), terms.rows);
        (Self { shape, kept, rows, has_whole_rows: device.backend().takes_whole_rows(rows) }, view)
    }

    /// The kept axes of `view`, if it shows each of `count` elements along one whole row.
    fn per_row(&self, view: &Layout, count: usize) -> Option<Layout> {
        let kept = view.permute(&Shape::from_fn(self.kept, |axis| axis));
        let is_repeated = view.strides[self.kept..].iter().all(|&stride| stride == 0);
        (is_repeated && count == self.rows.count && !kept.may_overlap()).then_some(kept)
    }

    /// The layout that finds the terms of a reduction whose results are in the layout `per_row`.
    fn terms_view(&self, per_row: &Layout) -> Layout {
        let mut view = Layout::contiguous(&self.shape);
        for (stride, &own) in view.strides.iter_mut().zip(&per_row.strides) {
            *stride = own * self.rows.length as isize;
        }
        Layout { offset: per_row.offset * self.rows.length, ..view }
    }
}

/// The terms of the largest reduction that `value` is, or is an epilogue of.
fn leading_terms(value: &Pending) -> Option<Terms> {
    let beneath = |lazy: &LazyExpr| {
        let alike = lazy.awaited().filter(|inner| inner.numel() == value.numel());
        alike.filter_map(|inner| leading_terms(inner)).max_by_key(|terms| terms.rows.length)
    };
    value.terms().cloned().or_else(|| value.while_waiting(beneath)?)
}

/// A pending value that the kernel computes.
struct Member {
    value: Arc<Pending>,
    /// From the frame to the value's elements.
    view: Layout,
    node: NodeId,
    /// How many leaves of other members point at it.
    readers: usize,
    is_output: bool,
}

/// One launch in the making.
pub(super) struct RowKernel<'a> {
    frame: &'a Frame,
    device: &'a RawDevice,
    lazy: LazyExpr,
    /// Each stands after those that it reads.
    members: SmallVec<[Member; 4]>,
    /// Deferred values that do not fit the frame.
    prerequisites: Values,
}

impl<'a> RowKernel<'a> {
    /// The kernel that stores `roots`, each with its view from `frame`.
    ///
    /// # Errors
    /// The deferred values that have to be stored first. If there are none, one kernel cannot hold it all.
    pub fn new(
        frame: &'a Frame,
        roots: &[(&Arc<Pending>, Layout)],
        device: &'a RawDevice,
    ) -> Result<Self, Values> {
        // The nodes that read leaves are no work of the call that needs the values.
        let _scope = Site::resume(None);
        let (lazy, members, prerequisites) = Default::default();
        let mut kernel = Self { frame, device, lazy, members, prerequisites };
        for (value, view) in roots {
            let Some(member) = kernel.add(value, view, false) else {
                kernel.prerequisites.retain(|other| !Arc::ptr_eq(other, value));
                return Err(kernel.prerequisites);
            };
            kernel.members[member].is_output = true;
        }
        for member in &mut kernel.members {
            member.is_output |= Arc::strong_count(&member.value) > member.readers + 1;
        }
        if kernel.fits() { Ok(kernel) } else { Err(Values::new()) }
    }

    /// Adds `value` under `view`, with the deferred values that it reads, and gives its place among the
    /// members. It goes on after a refusal, so as to find every prerequisite at once.
    fn add(&mut self, value: &Arc<Pending>, view: &Layout, is_term: bool) -> Option<usize> {
        let is_allowed = !is_term || self.frame.has_whole_rows;
        if let Some(known) = self.members.iter().position(|it| Arc::ptr_eq(&it.value, value)) {
            let is_same = is_allowed && self.members[known].view == *view;
            return is_same.then_some(known).or_else(|| self.refuse(value));
        }
        let node = value.while_waiting(|lazy| {
            let layouts = self.leaf_layouts(value, lazy, view).filter(|_| is_allowed);
            let Some(layouts) = layouts else { return self.refuse(value) };
            let is_term = is_term || value.is_reduction();
            let mut inputs = SmallVec::<[Option<NodeId>; 12]>::new();
            for (leaf, layout) in lazy.leaves.iter().zip(layouts) {
                inputs.push(match leaf.awaited() {
                    Some(inner) => self.add_read(inner, &layout, is_term),
                    None => Some(self.lazy.leaf(leaf.viewed(layout))),
                });
            }
            let inputs: SmallVec<[_; 12]> = inputs.into_iter().collect::<Option<_>>()?;
            // This also keeps the numbers of the nodes within a `NodeId`.
            let has_room = self.lazy.fits(0, self.device);
            has_room.then(|| self.lazy.splice(lazy, |_, number| inputs[number], None))
        })??;
        let (value, view) = (value.clone(), view.clone());
        self.members.push(Member { value, view, node, readers: 0, is_output: false });
        Some(self.members.len() - 1)
    }

    /// [`add`](Self::add) for a value that a member's leaf reads.
    fn add_read(&mut self, value: &Arc<Pending>, view: &Layout, is_term: bool) -> Option<NodeId> {
        self.frame.per_row(view, value.numel()).or_else(|| self.refuse(value))?;
        let member = self.add(value, view, is_term)?;
        self.members[member].readers += 1;
        Some(self.members[member].node)
    }

    /// The layout of each leaf of `lazy`, which computes `value`, over the frame.
    fn leaf_layouts(&self, value: &Pending, lazy: &LazyExpr, view: &Layout) -> Option<Vec<Layout>> {
        let view = match value.terms() {
            Some(terms) if terms.rows.length != self.frame.rows.length => return None,
            Some(_) => &self.frame.terms_view(&self.frame.per_row(view, value.numel())?),
            None if lazy.product.is_some() => return None,
            None => view,
        };
        lazy.leaves.iter().map(|leaf| view.over(&leaf.layout)).collect()
    }

    fn refuse<T>(&mut self, value: &Arc<Pending>) -> Option<T> {
        if !self.prerequisites.iter().any(|known| Arc::ptr_eq(known, value)) {
            self.prerequisites.push(value.clone());
        }
        None
    }

    fn outputs(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_output)
    }

    /// The fold, if the kernel is one reduction and no more. Every backend has an op for that.
    fn lone_fold(&self) -> Option<Fold> {
        let NodeRule::Fold(fold, _) = self.lazy.nodes.last()?.rule else { return None };
        (self.members.len() == 1).then_some(fold)
    }

    fn fits(&self) -> bool {
        let folds = self.lazy.nodes.iter().filter(|node| matches!(node.rule, NodeRule::Fold(..)));
        let (folds, outputs) = (folds.count(), self.outputs().count());
        let may_split = self.outputs().all(|it| it.value.numel() == self.frame.rows.count);
        let scratch = if may_split { folds } else { 0 };
        self.lone_fold().is_some()
            || (1..=MapReduce::MAX_FOLDS).contains(&folds)
                && self.lazy.fits(outputs + scratch, self.device)
    }

    /// Stores the outputs.
    pub fn launch(mut self) -> Result<()> {
        let (Frame { shape, kept, .. }, device) = (self.frame, self.device);
        let _scope = Site::resume(self.lazy.sites[usize::from(self.lazy.root())]);
        let allocate =
            |it: &Member| RawTensor::allocate(it.value.shape(), it.value.dtype(), device);
        let results = self.outputs().map(allocate).collect::<Result<SmallVec<[_; 4]>>>()?;

        if let Some(fold) = self.lone_fold() {
            self.lazy.nodes.pop();
            self.lazy.sites.pop();
            run_reduce(Reduction::Fold(fold), &self.lazy, shape, *kept, &results[0])?;
        } else {
            self.run_fused(&results)?;
        }
        self.outputs().zip(results).try_for_each(|(member, result)| {
            result.storage().map(|storage| member.value.fulfil(storage))
        })
    }

    fn run_fused(&self, results: &[RawTensor]) -> Result<()> {
        let mut bindings = Bindings::default();
        let roots: SmallVec<[_; 4]> = self.outputs().map(|member| member.node).collect();
        let mut values = self.lazy.bind(&roots, &mut bindings, self.device)?;
        let operand = |(member, result): (&Member, &RawTensor)| {
            bindings.operand(&result.view(member.view.clone()))
        };
        let mut outputs = self.outputs().zip(results).map(operand).collect::<Result<Vec<_>>>()?;

        let written = outputs.iter_mut().map(|output| &mut output.layout);
        let read = values.inputs.iter_mut().map(|input| &mut input.layout);
        let (shape, kept) = merge_rows(written.chain(read), &self.frame.shape, self.frame.kept);
        for (output, result) in outputs.iter_mut().zip(results) {
            if result.layout.numel() == self.frame.rows.count {
                output.layout = output.layout.permute(&Shape::from_fn(kept, |axis| axis));
            }
        }
        self.device.execute(&Op::MapReduce(MapReduce { values, shape, kept, outputs }), &bindings.0)
    }
}
