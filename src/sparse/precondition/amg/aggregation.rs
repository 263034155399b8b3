//! Grouping the nodes of a matrix's graph into aggregates, on the device.
//!
//! The roots of the aggregates are a maximal set of nodes that are more than two edges apart, which Luby's algorithm
//! finds in a few rounds (Bell, Dalton and Olson, 2012). A second such set among the nodes that no root touches keeps
//! the aggregates small (Kelley and Rajamanickam, 2022). Any node that is left joins its strongest neighbour's.

use twinsor_core::ensure;
use twinsor_core::op::Fold;

use crate::sparse::Csr;
use crate::sparse::merge::{Entries, pick};
use crate::{DType, Result, Tensor};

/// A node's key in Luby's algorithm is its priority, with one of these above it. That of a node that is out is 0.
const UNDECIDED: u32 = 1 << 30;
const ROOT: u32 = 2 << 30;

/// The aggregate of each node as i32, which is -1 for one that has no strong tie, and the number of aggregates. A node
/// is `block` neighbouring unknowns.
pub(super) fn aggregates(matrix: &Csr, block: usize, threshold: f64) -> Result<(Tensor, usize)> {
    let graph = Graph::of(matrix, block, threshold)?;
    let (mut owners, mut count) =
        (Tensor::full([graph.ties.shape()[0]], -1, DType::I32, matrix.device())?, 0);
    for fewest_neighbours in [1, 2] {
        let is_free = owners.lt(0);
        let neighbours = graph
            .ties
            .with_values(&graph.ties.values.ones_like()?)?
            .matmul(&is_free.to_dtype(matrix.dtype()))?;
        let roots = graph.distant_set(&(neighbours.ge(fewest_neighbours) & &is_free), &is_free)?;
        let numbers = roots.if_else(roots.cumsum(0)? + (count - 1), -1);
        owners = is_free.if_else(graph.largest_around(&numbers)?, &owners);
        count += roots.sum(0)?.to_scalar::<i32>()?;
    }

    let (rows, others) =
        (graph.ties.pattern.entry_rows()?, pick(&owners, graph.ties.column_indices())?);
    let strengths = others.ge(0).if_else(&graph.ties.values, 0);
    let is_strongest =
        strengths.eq(pick(&graph.largest_of_rows(&strengths, &owners.zeros_like()?)?, rows)?);
    let joined = graph.largest_of_rows(&is_strongest.if_else(others, -1), &owners)?;
    Ok((owners.lt(0).if_else(joined, &owners), count as usize))
}

/// The strong ties between nodes.
struct Graph {
    /// Their strengths, with no diagonal.
    ties: Csr,
    /// For each tie, whether it is its node's first.
    is_first: Tensor,
    /// For each node, its last tie, or -1.
    lasts: Tensor,
}

impl Graph {
    /// A tie is strong if it is above `threshold` times the geometric mean of the two diagonal elements. Between nodes
    /// of several unknowns, those are sums of magnitudes.
    fn of(matrix: &Csr, block: usize, threshold: f64) -> Result<Self> {
        let shape = matrix.shape().map(|size| size / block);
        ensure!(
            shape[0] <= UNDECIDED as usize,
            Shape,
            "multigrid takes up to 2³⁰ nodes, not {}",
            shape[0]
        );
        let mut sizes = matrix.with_values(&matrix.values.abs())?;
        if block > 1 {
            let Entries { rows, columns, values } = Entries::of(&sizes)?;
            let by_nodes = Entries {
                rows: rows.floor_divide(block),
                columns: columns.floor_divide(block),
                values,
            };
            sizes = by_nodes.merged()?.compressed(shape)?;
        }
        let scales = sizes.diagonal()?.rsqrt();
        let all = Entries::of(&sizes.scale(&scales)?.scale(scales.unsqueeze(1)?)?)?;
        let is_strong =
            all.values.gt(threshold) & all.values.isfinite() & all.rows.ne(&all.columns);
        let ties = all.filtered(&is_strong)?.compressed(shape)?;

        let rows = ties.pattern.entry_rows()?;
        let is_first = rows.ne(rows.roll(1, 0)?) | rows.coordinates(0)?.eq(0);
        let lasts = ties
            .pattern
            .row_lengths()?
            .gt(0)
            .if_else(ties.row_offsets().narrow(0, 1, shape[0])? - 1, -1);
        Tensor::realize_all(&[&is_first, &lasts])?;
        Ok(Self { ties, is_first, lasts })
    }

    /// For each node, the largest of `of_ties` over its ties and of its `own`.
    fn largest_of_rows(&self, of_ties: &Tensor, own: &Tensor) -> Result<Tensor> {
        if self.ties.nnz() == 0 {
            return Ok(own.clone());
        }
        let running =
            of_ties.raw().scan(Fold::Max, 0, Some(self.is_first.raw()), of_ties.dtype())?;
        let largest = pick(&Tensor::from_raw(running), &self.lasts.clamp_min(0))?;
        self.lasts.ge(0).if_else(largest.maximum(own), own).checked()
    }

    /// For each node, the largest of `of_nodes` over it and its neighbours.
    fn largest_around(&self, of_nodes: &Tensor) -> Result<Tensor> {
        self.largest_of_rows(&pick(of_nodes, self.ties.column_indices())?, of_nodes)
    }

    /// A maximal set of `candidates` of which no two are joined by two edges or fewer through `passable` nodes.
    fn distant_set(&self, candidates: &Tensor, passable: &Tensor) -> Result<Tensor> {
        // Each step is a bijection of 30 bits, so no two nodes have one priority.
        let mut priorities =
            Tensor::positions(candidates.shape(), candidates.device())?.to_dtype(DType::U32);
        for factor in [0x2C1B_3C6Du32, 0x297A_2D39, 0x1E35_A7BD] {
            priorities = (priorities * factor) & (UNDECIDED - 1);
            priorities = &priorities ^ (&priorities >> 15);
        }
        let mut keys = candidates.if_else(priorities | UNDECIDED, 0);
        loop {
            keys.realize()?;
            let is_open = (&keys & UNDECIDED).ne(0);
            if !is_open.any(..)?.to_scalar::<bool>()? {
                return Ok(keys.ge(ROOT));
            }
            let largest = self.largest_around(&passable.if_else(self.largest_around(&keys)?, 0))?;
            let decided =
                largest.eq(&keys).if_else(&keys + UNDECIDED, largest.ge(ROOT).if_else(0, &keys));
            keys = is_open.if_else(decided, &keys);
        }
    }
}
