//! Sorting entries by their places and summing those that share one, on the device.

use std::sync::Arc;

use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;

use super::Csr;
use super::pattern::Pattern;
use crate::autograd::Edge;
use crate::{DType, Order, Result, Tensor};

/// Entries in coordinate form: vectors of one length, whose indices are i32 within the matrix.
#[derive(Clone)]
pub(super) struct Entries {
    pub rows: Tensor,
    pub columns: Tensor,
    pub values: Tensor,
}

/// The elements of a vector at `places`, which are in range.
pub(super) fn pick(from: &Tensor, places: &Tensor) -> Result<Tensor> {
    from.selected(0, places, Indices::Trusted)
}

/// The positions of the true elements of a vector. This waits.
pub(super) fn places_of(truths: &Tensor) -> Result<Tensor> {
    truths.nonzero()?.flatten(0, 1)
}

impl Entries {
    pub fn of(matrix: &Csr) -> Result<Self> {
        let (rows, columns) =
            (matrix.pattern.entry_rows()?.clone(), matrix.column_indices().clone());
        Ok(Self { rows, columns, values: matrix.values.clone() })
    }

    /// All of `parts`, of which there is at least one.
    pub fn joined(parts: &[Self]) -> Result<Self> {
        let all =
            |field: fn(&Self) -> &Tensor| Tensor::cat(&Vec::from_iter(parts.iter().map(field)), 0);
        Ok(Self {
            rows: all(|it| &it.rows)?,
            columns: all(|it| &it.columns)?,
            values: all(|it| &it.values)?,
        })
    }

    pub fn narrowed(&self, start: usize, length: usize) -> Result<Self> {
        let part = |all: &Tensor| all.narrow(0, start, length);
        Ok(Self {
            rows: part(&self.rows)?,
            columns: part(&self.columns)?,
            values: part(&self.values)?,
        })
    }

    /// Those for which `kept` is true.
    pub fn filtered(&self, kept: &Tensor) -> Result<Self> {
        self.at(&places_of(kept)?)
    }

    /// In row-major order, with one entry for each place. This waits.
    pub fn merged(&self) -> Result<Self> {
        let Self { rows, columns, values } = self.at(&self.order()?)?;
        let differs = |indices: &Tensor| indices.roll(1, 0).map(|before| indices.ne(before));
        let is_first = differs(&rows)? | differs(&columns)? | rows.coordinates(0)?.eq(0);
        let lasts = places_of(&is_first.roll(-1, 0)?)?;
        if lasts.numel() == values.numel() {
            return Ok(Self { rows, columns, values });
        }
        let running = Tensor::from_raw(values.raw().scan(
            Fold::Sum,
            0,
            Some(is_first.raw()),
            values.dtype(),
        )?);
        let sums = pick(&running, &lasts)?.recorded([&values], |_| {
            [Edge::to(&values, move |dy| pick(dy, &(is_first.cumsum(0)? - 1)))]
        });
        Ok(Self { rows: pick(&rows, &lasts)?, columns: pick(&columns, &lasts)?, values: sums })
    }

    /// The matrix of entries whose rows are in ascending order.
    pub fn compressed(self, shape: [usize; 2]) -> Result<Csr> {
        Ok(Csr {
            pattern: Arc::new(Pattern::of_sorted(&self.rows, self.columns, shape)?),
            values: self.values,
        })
    }

    fn at(&self, places: &Tensor) -> Result<Self> {
        let Self { rows, columns, values } = self;
        Ok(Self {
            rows: pick(rows, places)?,
            columns: pick(columns, places)?,
            values: pick(values, places)?,
        })
    }

    /// The stable order by rows and then by columns.
    fn order(&self) -> Result<Tensor> {
        if self.rows.device().supports(DType::I64) {
            return ((self.rows.to_dtype(DType::I64) << 32) | &self.columns)
                .argsort(0, Order::Ascending);
        }
        let by_column = self.columns.argsort(0, Order::Ascending)?;
        pick(&by_column, &pick(&self.rows, &by_column)?.argsort(0, Order::Ascending)?)
    }
}
