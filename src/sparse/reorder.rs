//! Renumbering a matrix's unknowns.

use twinsor_core::ensure;

use super::Csr;
use super::host::HostCsr;
use super::merge::{Entries, pick};
use crate::{DType, Order, Result, Tensor};

/// The most searches for a node at the rim of a graph.
const MOST_SEARCHES: usize = 4;

/// # Reordering
impl Csr {
    /// The square matrix whose element `[i, j]` is this one's `[order[i], order[j]]`. A system's right-hand side goes
    /// with it as `b.index_select(0, &order)`.
    ///
    /// # Errors
    /// If the matrix is not square, or `order` is no permutation of its rows.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor, sparse::Csr};
    /// let a = Csr::from_triplets([(0, 0, 1.0f32), (0, 1, 2.0)], [2, 2], &Device::cpu())?;
    /// let swapped = a.permute(&Tensor::new([1, 0], a.device())?)?;
    /// assert_eq!(swapped.to_dense()?.to_vec::<f32>()?, [0.0, 0.0, 2.0, 1.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn permute(&self, order: &Tensor) -> Result<Self> {
        let _call = self.values.enter_with("Csr::permute", [order])?;
        let (count, dtype, given) = (self.order()?, order.dtype(), order.shape());
        ensure!(dtype.is_integer(), DType, "the order must be of integers, not {dtype}");
        ensure!(given == [count], Shape, "needs an order of [{count}], not {given:?}");
        let (sorted, places) = order.sort(0, Order::Ascending)?;
        let is_permutation =
            sorted.eq(Tensor::positions(&[count], self.device())?).all(..)?.to_scalar()?;
        ensure!(is_permutation, Index, "the order does not have each of 0..{count} once");
        let Entries { rows, columns, values } = Entries::of(self)?;
        let places = places.to_dtype(DType::I32);
        Entries { rows: pick(&places, &rows)?, columns: pick(&places, &columns)?, values }
            .merged()?
            .compressed(self.shape())
    }

    /// An order for [`permute`](Self::permute) that brings the entries near the diagonal, as i32. Products then read
    /// memory more locally, and incomplete factors lose less. The host finds it, for the pattern of `A + Aᵀ`.
    ///
    /// # Errors
    /// If the matrix is not square.
    ///
    /// ```
    /// # use twinsor::{Device, sparse::Csr};
    /// let a = Csr::from_triplets([(0, 2, 1.0f32), (2, 1, 1.0)], [3, 3], &Device::cpu())?;
    /// assert_eq!(a.reverse_cuthill_mckee()?.to_vec::<i32>()?[1], 2);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "rcm", alias = "symrcm")]
    #[track_caller]
    pub fn reverse_cuthill_mckee(&self) -> Result<Tensor> {
        let _call = self.values.enter("Csr::reverse_cuthill_mckee")?;
        let count = self.order()?;
        let stored = HostCsr::download(self)?;
        let both_ways = stored.entries().filter(|([row, column], _)| row != column);
        let both_ways =
            both_ways.flat_map(|([row, column], _)| [([row, column], 0.0), ([column, row], 0.0)]);
        let graph = HostCsr::assemble(self.shape(), both_ways.collect())?;

        let (mut order, mut searches) =
            (Vec::with_capacity(count), Searches { graph, marks: vec![0; count], made: 0 });
        for node in 0..count {
            if searches.marks[node] == 0 {
                order.extend(searches.of_component(node).into_iter().map(|node| node as i32));
            }
        }
        order.reverse();
        Tensor::from_slice(&order, [count], self.device())
    }
}

/// Breadth-first searches of one graph.
struct Searches {
    graph: HostCsr,
    /// The number of the last search that reached each node.
    marks: Vec<usize>,
    made: usize,
}

impl Searches {
    /// The nodes that `node` is connected to, from a pseudo-peripheral one (George and Liu).
    fn of_component(&mut self, node: usize) -> Vec<usize> {
        let mut best = self.from(node);
        for _ in 1..MOST_SEARCHES {
            let depth = best[best.len() - 1].1;
            let farthest =
                best.iter().filter(|it| it.1 == depth).min_by_key(|it| self.graph.span(it.0).len());
            let Some(&(start, _)) = farthest else { break };
            best = self.from(start);
            if best[best.len() - 1].1 == depth {
                break;
            }
        }
        best.into_iter().map(|(node, _)| node).collect()
    }

    /// Each node with its distance from `start`. Of a node's neighbours, those with the fewest of their own come first.
    fn from(&mut self, start: usize) -> Vec<(usize, usize)> {
        self.made += 1;
        self.marks[start] = self.made;
        let (mut found, mut next) = (vec![(start, 0)], 0);
        while let Some(&(node, depth)) = found.get(next) {
            let known = found.len();
            for (neighbour, _) in self.graph.row(node) {
                if std::mem::replace(&mut self.marks[neighbour], self.made) != self.made {
                    found.push((neighbour, depth + 1));
                }
            }
            found[known..].sort_by_key(|&(node, _)| self.graph.span(node).len());
            next += 1;
        }
        found
    }
}
