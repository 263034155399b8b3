//! What a backend is asked to do, as plain data.
//!
//! An [`Op`] names its buffers by [`Slot`], so it can be planned without a driver, run again on
//! another device, or saved. A backend may rely on all of this:
//!
//! - No operand is empty, and every dtype is one that the device lists.
//! - Every address lies inside its buffer. Different slots are different buffers.
//! - An output overlaps neither itself nor anything that the op reads, except where [`Map`] or [`ScatterReduce`] says so.
//! - An output is contiguous from address 0, except those of maps, [`MapReduce`] and scatters,
//!   whose buffers must keep their other elements, and those of [`Attention`] and [`AttentionBackward`], which have two
//!   axes in either order.
//! - Where an op's rank is not fixed, neighbouring axes are already merged if all operands allow it.
//!
//! In return it gives the same bits every time that it runs the same op on the same data, unless
//! that is a user's own kernel.
//!
//! Each kind of op has one file, which [describes](Described) it. With the feature `serde`, the names of
//! the fields and variants here are those of replay files, which outlive releases.

#[macro_use]
mod describe;

mod attention;
mod attention_backward;
mod conv;
pub mod custom;
mod distances;
mod expression;
mod factor;
mod fft;
mod indexing;
mod map;
mod map_batch;
mod map_reduce;
mod matmul;
mod max_pool;
mod normalize;
mod passes;
mod quantized;
mod reduce;
mod scan;
mod scatter_reduce;
mod search_sorted;
mod softmax;
mod sort;
mod sparse_product;
mod validate;
mod weighted_gather;

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

pub use self::attention::*;
pub use self::attention_backward::*;
pub use self::conv::*;
pub use self::custom::Custom;
pub use self::describe::{Access, Described, HasOperands, Operands, Use};
pub use self::distances::*;
pub use self::factor::*;
pub use self::fft::*;
pub use self::indexing::*;
pub use self::map::*;
pub use self::map_batch::*;
pub use self::map_reduce::*;
pub use self::matmul::*;
pub use self::max_pool::*;
pub use self::normalize::*;
pub use self::passes::Passes;
pub use self::quantized::*;
pub use self::reduce::*;
pub use self::scan::*;
pub use self::scatter_reduce::*;
pub use self::search_sorted::*;
pub use self::softmax::*;
pub use self::sort::*;
pub use self::sparse_product::*;
pub use self::validate::Checked;
pub use self::weighted_gather::*;
use crate::expr::{Expr, NodeId, NodeRule};
use crate::{DType, Layout, Number, Site};

/// The position of a buffer among those that an op is run with.
pub type Slot = usize;

/// Elements in one of an op's buffers.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Operand {
    /// Which buffer.
    pub slot: Slot,
    /// The elements' type.
    pub dtype: DType,
    /// Where they stand.
    pub layout: Layout,
}

/// What an expression reads at each element.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Input {
    /// The buffer. With none, an element's value is its own address, as an i32 or i64: this is how
    /// ranges, masks and random numbers know their position.
    pub slot: Option<Slot>,
    /// The elements' type.
    pub dtype: DType,
    /// Where they stand.
    pub layout: Layout,
}

/// An expression with its arguments.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Fused {
    /// What is computed.
    #[cfg_attr(feature = "serde", serde(flatten))]
    pub expr: Expr,
    /// What it reads. Every layout has the shape that the op computes the expression over.
    pub inputs: Vec<Input>,
    /// Its scalars.
    pub scalars: Vec<Number>,
    /// For each node, the call that asked for it. A file does not hold these.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub sites: Vec<Option<Site>>,
}

/// Without the sites, on which no plan depends.
impl Hash for Fused {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { expr, inputs, scalars, sites: _ } = self;
        (expr, inputs, scalars).hash(state);
    }
}

impl Operand {
    /// `each` for every element.
    fn times(&self, each: usize) -> u64 {
        (self.layout.numel() as u64).saturating_mul(each as u64)
    }
}

impl From<Operand> for Input {
    fn from(Operand { slot, dtype, layout }: Operand) -> Self {
        Self { slot: Some(slot), dtype, layout }
    }
}

impl Input {
    /// The memory that is read, unless the input is a position.
    pub fn stored(&self) -> Option<Operand> {
        self.slot.map(|slot| Operand { slot, dtype: self.dtype, layout: self.layout.clone() })
    }
}

impl Fused {
    /// The arithmetic for so many `elements`, each of which takes `others` beside the expression.
    fn flops(&self, elements: usize, others: usize) -> u64 {
        let nodes =
            self.expr.nodes.iter().filter(|it| it.dtype.is_float() && it.rule.is_function());
        (elements as u64).saturating_mul((others + nodes.count()) as u64)
    }

    /// The same results without the nodes, inputs and scalars that no root depends on.
    #[must_use]
    pub fn pruned(&self) -> Self {
        let mut is_used = vec![false; self.expr.nodes.len()];
        self.expr.roots.iter().for_each(|&root| is_used[usize::from(root)] = true);
        for (id, node) in self.expr.nodes.iter().enumerate().rev() {
            let is_needed = is_used[id];
            node.rule.operands().iter().for_each(|&id| is_used[usize::from(id)] |= is_needed);
        }
        let (mut pruned, mut ids) = (Self::default(), vec![0; is_used.len()]);
        for (id, mut node) in self.expr.nodes.iter().copied().enumerate().filter(|it| is_used[it.0])
        {
            match &mut node.rule {
                NodeRule::Input(input) => {
                    pruned.inputs.push(self.inputs[usize::from(*input)].clone());
                    *input = pruned.inputs.len() as u8 - 1;
                }
                NodeRule::Scalar(scalar) => {
                    pruned.scalars.push(self.scalars[usize::from(*scalar)]);
                    *scalar = pruned.scalars.len() as u8 - 1;
                }
                rule => rule.operands_mut().iter_mut().for_each(|id| *id = ids[usize::from(*id)]),
            }
            ids[id] = pruned.expr.nodes.len() as NodeId;
            pruned.expr.nodes.push(node);
            pruned.sites.push(self.sites[id]);
        }
        pruned.expr.roots = self.expr.roots.iter().map(|&root| ids[usize::from(root)]).collect();
        pruned
    }
}

macro_rules! ops {
    ($($(#[$attribute:meta])* $kind:ident,)*) => {
        /// One unit of work for a backend.
        #[derive(Clone, Debug, PartialEq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
        #[expect(missing_docs, reason = "each variant is described by its type")]
        #[expect(clippy::large_enum_variant, reason = "an op lives on the stack, for one call")]
        pub enum Op {
            $($(#[$attribute])* $kind($kind),)*
        }

        impl Op {
            /// What is particular to this kind of op.
            pub fn description(&self) -> &dyn Described {
                match self {
                    $(Self::$kind(op) => op,)*
                }
            }

            fn operands_mut(&mut self) -> Operands<&mut Operand, &mut Fused> {
                match self {
                    $(Self::$kind(op) => op.operands_mut(),)*
                }
            }
        }
    };
}

ops! {
    Map,
    Reduce,
    Scan,
    Sort,
    Gather,
    Scatter,
    Matmul,
    MapBatch,
    MapReduce,
    Softmax,
    Normalize,
    Conv,
    Attention,
    AttentionBackward,
    Dequantize,
    QuantizedMatmul,
    Fft,
    SparseProduct,
    Factor,
    SearchSorted,
    ScatterReduce,
    WeightedGather,
    MaxPool,
    Distances,
    // Nobody could safely run a source from a file.
    #[cfg_attr(feature = "serde", serde(skip))]
    Custom,
}

impl Op {
    /// The expressions that the op maps, reduces, or follows a product with. Only a batch has several.
    pub fn expressions(&self) -> SmallVec<[&Fused; 1]> {
        self.description().operands().expressions
    }

    /// The same, to be changed.
    pub fn expressions_mut(&mut self) -> SmallVec<[&mut Fused; 1]> {
        self.operands_mut().expressions
    }

    /// The op's expression, if it has just one.
    pub fn fused(&self) -> Option<&Fused> {
        self.expressions().into_inner().ok().map(|[fused]| fused)
    }

    /// The operands that the op writes its results to.
    pub fn outputs(&self) -> SmallVec<[&Operand; 4]> {
        let operands = self.description().operands();
        operands.uses.iter().filter(|used| used.is_result).map(|used| used.operand).collect()
    }

    /// All the memory that the op touches: what it reads, and then what it writes, results first.
    pub fn uses(&self) -> Vec<Use> {
        let Operands { uses, expressions } = self.description().operands();
        let owned = |Use { role, access, is_result, operand, indexed }: Use<&Operand>| Use {
            role,
            access,
            is_result,
            operand: operand.clone(),
            indexed,
        };
        let inputs = expressions.into_iter().flat_map(|it| &it.inputs).filter_map(Input::stored);
        // What a scatter folds into is an input too, as the operand of a map in place is.
        let folded =
            if let Self::ScatterReduce(op) = self { Some(op.target.clone()) } else { None };
        let inputs = Operands::<_, ()>::new(|list| list.reads(inputs).reads(folded)).uses;
        let mut uses: Vec<_> = uses.into_iter().map(owned).chain(inputs).collect();
        uses.sort_by_key(|used| used.access != Access::Read);
        uses
    }

    /// Lets `change` move each operand to another slot or address.
    pub fn relocate(&mut self, change: &mut dyn FnMut(&mut Operand)) {
        let Operands { uses, expressions } = self.operands_mut();
        uses.into_iter().for_each(|used| change(used.operand));
        for input in expressions.into_iter().flat_map(|fused| &mut fused.inputs) {
            if let Some(mut operand) = input.stored() {
                change(&mut operand);
                (input.slot, input.layout) = (Some(operand.slot), operand.layout);
            }
        }
    }

    /// Whether a backend that takes `max_operands` and has `dtypes` can be given the op.
    pub fn fits(&self, max_operands: usize, dtypes: &[DType]) -> bool {
        if let Self::MapBatch(batch) = self {
            return batch.maps.iter().all(|map| Self::Map(map.clone()).fits(max_operands, dtypes));
        }
        let (uses, fused) = (self.uses(), self.fused().into_iter());
        let positions =
            fused.clone().flat_map(|fused| &fused.inputs).filter(|it| it.slot.is_none());
        let splits =
            matches!(self, Self::MapReduce(op) if op.outputs.iter().all(|it| op.is_per_row(it)));
        let scratch = fused.clone().filter(|_| splits).flat_map(|fused| fused.expr.folds());
        (uses.len() + positions.count() + scratch.count() <= max_operands
            || matches!(self, Self::Custom(_)))
            && uses.iter().all(|used| dtypes.contains(&used.operand.dtype))
            && fused.flat_map(|fused| &fused.expr.nodes).all(|node| dtypes.contains(&node.dtype))
    }
}
