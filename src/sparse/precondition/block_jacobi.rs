//! Block Jacobi.

use twinsor_core::ensure;
use twinsor_core::raw::countable;

use super::require_rows;
use crate::sparse::merge::Entries;
use crate::sparse::{Csr, Operator};
use crate::{Result, Tensor, linalg};

/// The inverses of the square blocks on a matrix's diagonal. It suits a system with several unknowns at each node. The
/// device makes it, and applies it as one batched product.
#[derive(Clone, Debug)]
pub struct BlockJacobi {
    /// `[blocks, size, size]`.
    inverses: Tensor,
    order: usize,
}

impl BlockJacobi {
    /// That of `matrix`, with blocks of `size` rows. The last may have fewer. This waits.
    ///
    /// # Errors
    /// If the matrix is not square, `size` is 0, or a block is singular.
    #[track_caller]
    pub fn new(matrix: &Csr, size: usize) -> Result<Self> {
        let _call = matrix.values.enter("BlockJacobi::new")?;
        ensure!(size > 0, Argument, "a block needs at least one row");
        let order = matrix.order()?;
        let size = size.min(order.max(1));
        let shape = [order.div_ceil(size), size, size];
        countable(shape[0].saturating_mul(size).saturating_mul(size))?;

        let all = Entries::of(matrix)?;
        let Entries { rows, columns, values } =
            all.filtered(&all.rows.floor_divide(size).eq(all.columns.floor_divide(size)))?;
        // The last block is filled up with the identity.
        let places = Tensor::positions(&[shape[0] * size * size], matrix.device())?;
        let (row, column) = (places.floor_divide(size), &places % size);
        let filling = (row.ge(order) & (&row % size).eq(column)).to_dtype(matrix.dtype());
        let blocks = filling.index_add(0, &(rows * size + columns % size), &values)?;
        Ok(Self { inverses: linalg::inv(&blocks.reshaped(&shape)?)?, order })
    }
}

impl Operator for BlockJacobi {
    #[track_caller]
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let _call = x.enter("Operator::apply")?;
        require_rows(x, self.order)?;
        let (blocks, size, width) =
            (self.inverses.shape()[0], self.inverses.shape()[1], x.row_length(1));
        let mut columns = x.reshaped(&[self.order, width])?;
        if blocks * size > self.order {
            let filling =
                Tensor::zeros([blocks * size - self.order, width], x.dtype(), x.device())?;
            columns = Tensor::cat(&[columns, filling], 0)?;
        }
        let solved = self.inverses.matmul(&columns.reshaped(&[blocks, size, width])?)?;
        solved.flatten(0, 1)?.narrow(0, 0, self.order)?.reshaped(x.shape())
    }
}
