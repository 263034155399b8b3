//! Products with a sparse matrix.

use super::describe::Unbox;
use super::validate::{Checked, MOST_TERMS, require};
use super::{Described, Operand};
use crate::DType;

/// A matrix in compressed sparse rows, times a dense one.
///
/// The values and the results are all f32 or all f64. The indices are i32 and contiguous, and a
/// backend may rely on what is said of their contents. Only stored entries are terms, so a row without
/// any gives 0.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SparseProduct {
    /// `[rows + 1]`, rising from 0 to `entries` by at most [`LONGEST_ROW`](Self::LONGEST_ROW) at a time:
    /// where each row's entries begin, and where the last one's end.
    pub offsets: Operand,
    /// `[count + 1, 2]`: the [`blocks`](Self::blocks) of the offsets, for a backend that shares the
    /// work out by them.
    pub blocks: Operand,
    /// `[entries]`, each in `0..k`: the row of `dense` that an entry meets.
    pub indices: Operand,
    /// `[entries]`.
    pub values: Operand,
    /// `[k, width]`.
    pub dense: Operand,
    /// `[rows, width]`.
    pub output: Operand,
    /// What else to find, if the matrix is square and the width is 1.
    pub search: Option<Box<Search>>,
}

/// The scalars of a step of conjugate gradients, taken while the product is at hand.
///
/// The dense vector is the direction `p`, and the product is `s`. With `μ = p·s`, `ν = r·(w r)`,
/// `δ = r·(w s)` and `γ = s·(w s)`, the step's length is `α = ν / μ`. The next residual, `r - α s`, will
/// have `ν - 2αδ + α²γ` for its `ν`, so the next direction keeps `β = 1 + (αγ - 2δ) / μ` of this one.
/// That prediction is used for nothing else, and the next step sums `ν` afresh, so its rounding does not
/// build up.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Search {
    /// `r`, of `[rows]`.
    pub residual: Operand,
    /// `w`, of `[rows]`: a diagonal preconditioner. Without it, ones.
    pub weights: Option<Operand>,
    /// `[3]`: `α`, `β` and `r·r`.
    pub scalars: Operand,
}

impl SparseProduct {
    /// The most entries in a row. Callers cut longer ones into pieces.
    pub const LONGEST_ROW: usize = 512;
    /// The most entries in a block.
    pub const BLOCK_ENTRIES: usize = 2048;
    /// The most rows in a block.
    pub const BLOCK_ROWS: usize = 512;

    /// Neighbouring rows in blocks that are as full as they may be: the first row and the first entry
    /// of each, and then the numbers of rows and of entries.
    pub fn blocks(offsets: &[i32]) -> Vec<[i32; 2]> {
        let (mut blocks, mut row) = (vec![[0, 0]], 0);
        while let [first, ends @ ..] = &offsets[row..]
            && !ends.is_empty()
        {
            let candidates = &ends[..ends.len().min(Self::BLOCK_ROWS)];
            let fits = |end: &i32| (end - first) as usize <= Self::BLOCK_ENTRIES;
            row += candidates.partition_point(fits).max(1);
            blocks.push([row as i32, offsets[row]]);
        }
        blocks
    }

    /// The rows and the width of the result.
    pub fn sizes(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.output.layout.shape[axis])
    }

    /// The number of entries.
    pub fn entries(&self) -> usize {
        self.values.layout.shape[0]
    }
}

operands!(SparseProduct { offsets, blocks, indices, values, dense, output, search } => |list| {
    let list = list.reads([offsets, blocks, indices, values, dense]).fills("result", [output]);
    let Some(search) = search else { return list };
    let Search { residual, weights, scalars } = search.unbox();
    list.reads([residual]).reads(weights).fills("step's scalars", [scalars])
});

impl Described for SparseProduct {
    fn family(&self) -> &str {
        "sparse product"
    }

    fn flops(&self) -> u64 {
        let [rows, width] = self.sizes().map(|size| size as u64);
        2 * self.entries() as u64 * width + if self.search.is_some() { 12 * rows } else { 0 }
    }

    fn validate(&self) -> Checked {
        fn shape(operand: &Operand) -> &[usize] {
            &operand.layout.shape
        }
        let (&[rows, width], &[k, dense_width], &[entries]) =
            (shape(&self.output), shape(&self.dense), shape(&self.values))
        else {
            return Err("it needs a vector of values, and two matrices".into());
        };
        let indices = [&self.offsets, &self.blocks, &self.indices];
        let mut floats = vec![&self.values, &self.dense];
        let mut fits = dense_width == width
            && shape(&self.offsets) == [rows + 1]
            && shape(&self.indices) == [entries]
            && matches!(shape(&self.blocks), [_, 2]);
        if let Some(Search { residual, weights, scalars }) = self.search.as_deref() {
            floats.extend([residual].into_iter().chain(weights));
            fits &= floats[2..].iter().all(|vector| shape(vector) == [rows]);
            fits &= [k, width] == [rows, 1] && shape(scalars) == [3];
            floats.push(scalars);
        }
        require!(fits, "the shapes are not those of a sparse product");
        require!(entries.saturating_mul(width) <= MOST_TERMS, "it has too many terms");
        let dtype = self.output.dtype;
        require!(
            matches!(dtype, DType::F32 | DType::F64) && floats.iter().all(|own| own.dtype == dtype),
            "it needs f32 or f64 throughout"
        );
        require!(
            indices.iter().all(|own| own.dtype == DType::I32 && own.layout.is_contiguous()),
            "its indices must be contiguous i32"
        );
        Ok(())
    }
}
