//! From an op to its launches: a function for each op, and a file for each family.
//!
//! Each fails only where an op cannot be cut into few enough pieces that the device can bind.
//!
//! Invariant: no invocation goes round loops more than `LOOP_BUDGET` times in all.

mod attention;
mod attention_backward;
mod conv;
mod factor;
mod fft;
mod indexing;
mod lookups;
mod map;
mod map_batch;
mod map_reduce;
mod matmul;
mod quantized;
mod reduce;
mod row_dots;
mod rows;
mod scan;
mod scatter_reduce;
mod sort;
mod sparse_product;
mod tiles;

use smallvec::smallvec;
use twinsor_core::expr::{Binary, Expr, Node, NodeRule};
use twinsor_core::{DType, Number};

pub use self::attention::attention;
pub use self::attention_backward::attention_backward;
pub use self::conv::conv;
pub use self::factor::factor;
pub use self::fft::fft;
pub use self::indexing::{gather, scatter};
pub use self::lookups::{distances, max_pool, search_sorted, weighted_gather};
pub use self::map::map;
pub use self::map_batch::{fits_one_launch, map_batch};
pub use self::map_reduce::{map_reduce, takes_whole_rows};
pub use self::matmul::matmul;
pub use self::quantized::{dequantize, quantized_matmul};
pub use self::reduce::reduce;
pub use self::rows::{normalize, softmax};
pub use self::scan::scan;
pub use self::scatter_reduce::scatter_reduce;
pub use self::sort::sort;
pub use self::sparse_product::sparse_product;
use crate::Target;

/// Mesa's CPU driver silently ends every loop of an invocation after 65,535 turns in all.
const LOOP_BUDGET: usize = 1 << 15;

const GROUP: usize = Target::GROUP;

/// An expression with its scalars. Its inputs are the views named [`INPUTS`](crate::view::INPUTS).
#[derive(Clone, Copy)]
struct Expression<'a> {
    expr: &'a Expr,
    scalars: &'a [Number],
}

impl<'a> Expression<'a> {
    fn of(fused: &'a twinsor_core::op::Fused) -> Self {
        Self { expr: &fused.expr, scalars: &fused.scalars }
    }

    fn plain(expr: &'a Expr) -> Self {
        Self { expr, scalars: &[] }
    }

    /// The dtype of the first root.
    fn dtype(self) -> DType {
        self.expr.dtype(self.expr.roots[0])
    }

    /// The work of one element.
    fn cost(self) -> usize {
        self.expr.nodes.iter().map(|node| if node.rule.is_costly() { 8 } else { 1 }).sum()
    }

    /// The most turns of loops that a vector can take.
    fn turns(self) -> usize {
        let turns = |node: &Node| match node.rule {
            NodeRule::Binary(Binary::Fmod | Binary::Rem | Binary::FloorDiv, _) => 200,
            NodeRule::Binary(Binary::Pow, _) => 64,
            NodeRule::Philox(_) => 11,
            _ => 0,
        };
        4 * (2 + self.expr.nodes.iter().map(turns).sum::<usize>())
    }
}

/// Whether a launch over `shape` is worth a shader that knows how its operands lie, which then loads
/// them without a branch.
fn is_large(shape: &[usize]) -> bool {
    shape.iter().product::<usize>() >= 1 << 20
}

/// The expression that is one leaf.
pub(crate) fn leaf(rule: NodeRule, dtype: DType) -> Expr {
    Expr { nodes: vec![Node { rule, dtype }], roots: smallvec![0] }
}

/// The dtype of the integers that values of `dtype` are ordered by.
fn key_dtype(dtype: DType) -> DType {
    if dtype.bits() == 64 { DType::I64 } else { DType::I32 }
}

/// How the terms of each task are shared: a team takes a split, and each member some steps of that.
#[derive(Clone, Copy, Debug)]
struct Sharing {
    team: usize,
    steps: usize,
    splits: usize,
}

impl Sharing {
    /// Shares as little as keeps the device busy, with teams of the given sizes, which are powers
    /// of two, and at most `most_steps`. More splits than one cost another launch.
    fn new(
        tasks: usize,
        terms: usize,
        [least, most]: [usize; 2],
        most_steps: usize,
        target: &Target,
    ) -> Self {
        const FEW_STEPS: usize = 16;
        let wanted = target.invocations.div_ceil(tasks).max(terms.div_ceil(most_steps));
        let team = wanted.max(least).min(terms.div_ceil(4)).min(most).next_power_of_two();
        let splits = (wanted / team).min(terms / (team * FEW_STEPS)).max(1);
        let steps = terms.div_ceil(team * splits).min(most_steps);
        Self { team, steps, splits: terms.div_ceil(team * steps) }
    }

    fn groups(self, tasks: usize) -> usize {
        tasks.div_ceil(GROUP / self.team) * self.splits
    }
}
