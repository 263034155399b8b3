//! An expression together with the memory that it reads: what fusion works on.
//!
//! A lazy expression is flat. It copies the nodes of its pending operands instead of pointing at
//! them, so nothing here recurses, however long a chain of ops grows, and equal nodes are shared as
//! they are added. Only a reduction, whose terms have another shape, is pointed at. Scalars are told
//! apart by where they came from and never by value, or a program's kernels would depend on its numbers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::bindings::Bindings;
use super::leaf::{Leaf, Origin};
use super::lineage::Lineage;
use super::product::Product;
use super::{Pending, RawTensor, Source, scheduler};
use crate::backend::Call;
use crate::device::Storage;
use crate::expr::{Expr, Node, NodeId, NodeRule};
use crate::layout::merge_axes;
use crate::op::{Fused, Input, Map, Op};
use crate::{DType, Layout, Number, RawDevice, Result, Site};

/// Three full lazy expressions still have node numbers that fit a [`NodeId`].
const MAX_NODES: usize = 64;
/// Scalars are kernel arguments, of which an OpenCL device need take only 1,024 bytes.
const MAX_SCALARS: usize = 24;

/// Whether a lazy expression may go on from a product that has not run yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Products {
    Defer,
    Run,
}

/// Nodes over leaves that all have one shape. A pending value is its lazy expression's last node.
#[derive(Default)]
pub(super) struct LazyExpr {
    pub nodes: Vec<Node>,
    pub sites: Vec<Option<Site>>,
    pub leaves: Vec<Leaf>,
    scalars: Vec<(u64, Number)>,
    /// What the `Product` node stands for. Its elements are the lazy expression's, in row-major
    /// order.
    pub product: Option<Arc<Product>>,
    pub lineage: Lineage,
}

impl LazyExpr {
    /// The last node.
    pub fn root(&self) -> NodeId {
        (self.nodes.len() - 1) as NodeId
    }

    /// Whether one kernel can compute this lazy expression and bind `others` operands beside its
    /// leaves. A product counts as the leaf that it becomes if it is stored.
    pub fn fits(&self, others: usize, device: &RawDevice) -> bool {
        let operands = self.leaves.len() + usize::from(self.product.is_some()) + others;
        self.nodes.len() <= MAX_NODES
            && self.scalars.len() <= MAX_SCALARS
            && operands <= device.backend().max_operands()
    }

    /// The memory that the leaves read, once for each.
    pub fn storages(&self) -> impl Iterator<Item = &Arc<Storage>> {
        self.leaves.iter().filter_map(Leaf::storage)
    }

    /// The deferred values that the leaves read and that have yet to be computed, once for each leaf.
    pub fn awaited(&self) -> impl Iterator<Item = &Arc<Pending>> {
        self.leaves.iter().filter_map(Leaf::awaited)
    }

    pub fn node(&mut self, rule: NodeRule, dtype: DType) -> NodeId {
        self.node_from(Node { rule, dtype }, Site::current())
    }

    pub fn cast(&mut self, node: NodeId, dtype: DType) -> NodeId {
        let same = self.nodes[usize::from(node)].dtype == dtype;
        if same { node } else { self.node(NodeRule::Cast(node), dtype) }
    }

    pub fn leaf(&mut self, leaf: Leaf) -> NodeId {
        let dtype = leaf.dtype;
        let input = intern(&mut self.leaves, leaf, Leaf::eq);
        self.node(NodeRule::Input(input), dtype)
    }

    pub fn scalar(&mut self, number: Number) -> NodeId {
        static ORIGINS: AtomicU64 = AtomicU64::new(0);
        self.scalar_from(ORIGINS.fetch_add(1, Ordering::Relaxed), number)
    }

    /// Adds the value of `tensor`, which has the lazy expression's shape: its own lazy expression
    /// if it is pending and that pays, else a read of its memory.
    pub fn include(&mut self, tensor: &RawTensor, products: Products) -> Result<NodeId> {
        self.include_view(tensor, tensor.layout.clone(), products)
    }

    /// [`include`](Self::include) for the view of `tensor` under `layout`.
    pub fn include_view(
        &mut self,
        tensor: &RawTensor,
        layout: Layout,
        products: Products,
    ) -> Result<NodeId> {
        let dtype = tensor.dtype;
        if let Source::Pending(pending) = &tensor.source {
            if products == Products::Run {
                pending.run_shared_product()?;
            }
            let included = pending.while_waiting(|other| {
                let is_repeated = layout.numel() > pending.numel();
                if pending.is_reduction() || is_repeated && other.awaited().next().is_some() {
                    let (origin, layout) = (Origin::Deferred(pending.clone()), layout.clone());
                    pending.may_be_deferred().then(|| self.leaf(Leaf { origin, dtype, layout }))
                } else if products == Products::Defer && pending.is_carried(other) {
                    None
                } else {
                    self.inline(other, pending.shape(), &layout, products)
                }
            });
            if let Some(root) = included.flatten() {
                return Ok(root);
            }
        }
        Ok(self.leaf(Leaf { origin: Origin::Stored(tensor.storage()?), dtype, layout }))
    }

    /// Adds the nodes of `other`, a lazy expression over `shape`, as seen through `view`.
    pub fn inline(
        &mut self,
        other: &Self,
        shape: &[usize],
        view: &Layout,
        products: Products,
    ) -> Option<NodeId> {
        let count: usize = shape.iter().product();
        if view.numel() > count && other.nodes.iter().any(|node| node.rule.is_costly()) {
            return None;
        }
        let in_order = view.numel() == count && view.is_contiguous();
        let is_unchanged = in_order && view.shape[..] == *shape;
        let moved = other.leaves.iter().filter(|_| !is_unchanged);
        let moved: Vec<_> = moved.map(|leaf| view.over(&leaf.layout)).collect::<Option<_>>()?;

        let stored_product = other.product.as_ref().and_then(|product| product.result());
        if let (Some(product), None) = (&other.product, &stored_product) {
            let free = self.product.as_ref().is_none_or(|own| Arc::ptr_eq(own, product));
            if !(products == Products::Defer && in_order && free) {
                return None;
            }
            self.product = Some(product.clone());
        }

        // The op that called will add a few nodes of its own.
        self.nodes.reserve(other.nodes.len() + 4);
        self.sites.reserve(other.nodes.len() + 4);
        let is_outdated = stored_product.is_some()
            || other
                .leaves
                .iter()
                .any(|leaf| leaf.deferred().is_some() && leaf.awaited().is_none());
        if self.nodes.is_empty() && is_unchanged && !is_outdated {
            self.copy(other);
            return Some(self.root());
        }

        let input = |lazy: &mut Self, number: usize| {
            let leaf = &other.leaves[number];
            lazy.leaf(leaf.viewed(moved.get(number).unwrap_or(&leaf.layout).clone()))
        };
        let product = stored_product.map(|storage| (Origin::Stored(storage), view));
        Some(self.splice(other, input, product))
    }

    /// Adds the nodes of `other`, and gives its last one. `input` adds the node that stands for the
    /// leaf of a number. A `stored_product` is read from there, under that layout.
    pub fn splice(
        &mut self,
        other: &Self,
        mut input: impl FnMut(&mut Self, usize) -> NodeId,
        stored_product: Option<(Origin, &Layout)>,
    ) -> NodeId {
        self.lineage.descend_from(&other.lineage);
        let (mut ids, known) = (SmallVec::<[NodeId; MAX_NODES]>::new(), self.nodes.len());
        for (&(mut node), &site) in other.nodes.iter().zip(&other.sites) {
            ids.push(match (node.rule, &stored_product) {
                (NodeRule::Input(number), _) => input(self, number.into()),
                (NodeRule::Scalar(scalar), _) => {
                    let (origin, number) = other.scalars[usize::from(scalar)];
                    self.scalar_from(origin, number)
                }
                (NodeRule::Product, Some((origin, layout))) => {
                    let (origin, layout) = (origin.clone(), Layout::clone(layout));
                    self.leaf(Leaf { origin, dtype: node.dtype, layout })
                }
                _ => {
                    let mut is_new = false;
                    for operand in node.rule.operands_mut() {
                        *operand = ids[usize::from(*operand)];
                        is_new |= usize::from(*operand) >= known;
                    }
                    // A node on a new operand is new too, which spares most of the searching.
                    if is_new { self.push(node, site) } else { self.node_from(node, site) }
                }
            });
        }
        ids[ids.len() - 1]
    }

    /// The same nodes over `shape`, with the product read from `storage`.
    pub fn reading_product_from(&self, storage: Arc<Storage>, shape: &[usize]) -> Self {
        let mut rest = Self::default();
        rest.copy(self);
        for node in rest.nodes.iter_mut().filter(|node| node.rule == NodeRule::Product) {
            let (origin, layout) = (Origin::Stored(storage.clone()), Layout::contiguous(shape));
            node.rule = NodeRule::Input(rest.leaves.len() as u8);
            rest.leaves.push(Leaf { origin, dtype: node.dtype, layout });
        }
        rest
    }

    /// Takes over all of `other` but its product. This one is empty.
    fn copy(&mut self, other: &Self) {
        self.lineage.descend_from(&other.lineage);
        self.nodes.extend_from_slice(&other.nodes);
        self.sites.extend_from_slice(&other.sites);
        self.leaves.extend_from_slice(&other.leaves);
        self.scalars.extend_from_slice(&other.scalars);
    }

    /// Adds a `window` of the epilogue of a running op, with `product` standing for its product, and
    /// gives the epilogue's roots.
    pub fn follow(
        &mut self,
        product: NodeId,
        epilogue: &Fused,
        window: &dyn Fn(&Layout) -> Layout,
        call: &Call<'_>,
    ) -> SmallVec<[NodeId; 4]> {
        let mut ids = SmallVec::<[NodeId; MAX_NODES]>::new();
        for (&(mut node), &site) in epilogue.expr.nodes.iter().zip(&epilogue.sites) {
            ids.push(match node.rule {
                NodeRule::Input(input) => {
                    let input = &epilogue.inputs[usize::from(input)];
                    self.input(input, window(&input.layout), call)
                }
                NodeRule::Scalar(scalar) => self.scalar(epilogue.scalars[usize::from(scalar)]),
                NodeRule::Product => self.cast(product, node.dtype),
                _ => {
                    node.rule.operands_mut().iter_mut().for_each(|id| *id = ids[usize::from(*id)]);
                    self.node_from(node, site)
                }
            });
        }
        epilogue.expr.roots.iter().map(|&root| ids[usize::from(root)]).collect()
    }

    /// Adds an input of a running op, under `layout`.
    pub fn input(&mut self, input: &Input, layout: Layout, call: &Call<'_>) -> NodeId {
        let stored = |slot: usize| Origin::Stored(call.storages[slot].clone());
        let origin = input.slot.map_or(Origin::Position, stored);
        self.leaf(Leaf { origin, dtype: input.dtype, layout })
    }

    /// The lazy expression as the op that is about to run on `device` carries it. The deferred values
    /// that it reads are stored for that.
    pub fn bind(
        &self,
        roots: &[NodeId],
        bindings: &mut Bindings,
        device: &RawDevice,
    ) -> Result<Fused> {
        if self.awaited().next().is_some() {
            scheduler::run_reductions(&Vec::from_iter(self.awaited()), device)?;
        }
        self.lineage.launch();
        let mut inputs = Vec::with_capacity(self.leaves.len());
        for Leaf { origin, dtype, layout } in &self.leaves {
            let slot = match origin {
                Origin::Position => None,
                Origin::Stored(storage) => Some(bindings.slot(storage)),
                Origin::Deferred(value) => Some(bindings.slot(&value.realize(device)?)),
            };
            inputs.push(Input { slot, dtype: *dtype, layout: layout.clone() });
        }
        Ok(Fused {
            expr: Expr { nodes: self.nodes.clone(), roots: SmallVec::from_slice(roots) },
            inputs,
            scalars: self.scalars.iter().map(|&(_, number)| number).collect(),
            sites: self.sites.clone(),
        })
    }

    /// Stores each of `roots` in its output. The lazy expression has no product.
    pub fn map(&self, roots: &[NodeId], outputs: &[RawTensor]) -> Result<()> {
        let Some(first) = outputs.first().filter(|first| !first.is_empty()) else { return Ok(()) };
        let (map, bindings) = self.as_map(roots, outputs)?;
        first.device.execute(&Op::Map(map), &bindings.0)
    }

    /// The op that [`map`](Self::map) runs, for `outputs` that have elements.
    #[inline]
    pub fn as_map(&self, roots: &[NodeId], outputs: &[RawTensor]) -> Result<(Map, Bindings)> {
        let (mut bindings, rank) = (Bindings::default(), outputs[0].layout.rank());
        let values = self.bind(roots, &mut bindings, &outputs[0].device)?;
        let outputs =
            outputs.iter().map(|output| bindings.operand(output)).collect::<Result<_>>()?;
        let mut map = Map { values, outputs };

        let written = map.outputs.iter_mut().map(|output| &mut output.layout);
        let read = map.values.inputs.iter_mut().map(|input| &mut input.layout);
        merge_axes(&mut written.chain(read).collect::<SmallVec<[_; 12]>>(), 0..rank);
        Ok((map, bindings))
    }

    fn node_from(&mut self, node: Node, site: Option<Site>) -> NodeId {
        let known = self.nodes.iter().position(|known| *known == node);
        known.map_or_else(|| self.push(node, site), |id| id as NodeId)
    }

    fn push(&mut self, node: Node, site: Option<Site>) -> NodeId {
        self.nodes.push(node);
        self.sites.push(site);
        self.root()
    }

    fn scalar_from(&mut self, origin: u64, number: Number) -> NodeId {
        let scalar = intern(&mut self.scalars, (origin, number), |a, b| a.0 == b.0);
        self.node(NodeRule::Scalar(scalar), number.arith().dtype())
    }
}

/// The position of `item` in `list`, which gains it if it has nothing that is the `same`.
fn intern<T>(list: &mut Vec<T>, item: T, same: impl Fn(&T, &T) -> bool) -> u8 {
    let position = list.iter().position(|known| same(known, &item)).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    });
    position as u8
}
