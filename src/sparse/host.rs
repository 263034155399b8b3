//! Matrices on the host, while they are being read, factored or written.

use std::ops::Range;
use std::sync::Arc;

use twinsor_core::error;
use twinsor_core::raw::countable;

use super::Csr;
use super::pattern::Pattern;
use crate::real::{download, upload};
use crate::{DType, Device, Result, Tensor};

/// A value under its row and column.
pub(super) type Entry = ([i32; 2], f64);

/// Compressed rows, each with its columns in ascending order and none twice.
pub(super) struct HostCsr {
    pub columns: usize,
    pub offsets: Vec<i32>,
    pub indices: Vec<i32>,
    pub values: Vec<f64>,
}

impl HostCsr {
    /// A matrix that has no rows yet.
    pub fn new(columns: usize) -> Self {
        Self { columns, offsets: vec![0], indices: Vec::new(), values: Vec::new() }
    }

    /// The matrix of `entries`, which lie within `shape`. Duplicates are summed.
    pub fn assemble([rows, columns]: [usize; 2], mut entries: Vec<Entry>) -> Result<Self> {
        sum_duplicates(&mut entries);
        let mut matrix = Self::new(columns);
        let no_room = |_| error!(OutOfMemory, "the host has no room for {rows} rows");
        matrix.offsets.try_reserve_exact(rows).map_err(no_room)?;
        let mut rest = &entries[..];
        for row in 0..rows as i32 {
            let length = rest.iter().take_while(|([own, _], _)| *own == row).count();
            matrix.push(rest[..length].iter().map(|&([_, column], value)| (column, value)))?;
            rest = &rest[length..];
        }
        Ok(matrix)
    }

    pub fn download(matrix: &Csr) -> Result<Self> {
        let stored = Self {
            columns: matrix.shape()[1],
            offsets: matrix.row_offsets().to_vec()?,
            indices: matrix.column_indices().to_vec()?,
            values: download(matrix.values())?,
        };
        Self::assemble(matrix.shape(), stored.entries().collect())
    }

    pub fn upload(&self, dtype: DType, device: &Device) -> Result<Csr> {
        let count = self.values.len();
        let values = upload(&self.values, &[count], dtype, device)?;
        let indices = Tensor::from_slice(&self.indices, [count], device)?;
        Ok(Csr { pattern: Arc::new(Pattern::new(&self.offsets, indices, self.columns)?), values })
    }

    /// Adds a row.
    pub fn push(&mut self, row: impl IntoIterator<Item = (i32, f64)>) -> Result<()> {
        for (column, value) in row {
            self.indices.push(column);
            self.values.push(value);
        }
        countable(self.values.len())?;
        self.offsets.push(self.values.len() as i32);
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Where the entries of `row` stand.
    pub fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// Where the entry at `row` and `column` stands, if one is stored.
    pub fn find(&self, row: usize, column: usize) -> Option<usize> {
        let span = self.span(row);
        Some(span.start + self.indices[span].binary_search(&(column as i32)).ok()?)
    }

    /// The element at `row` and `column`.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.find(row, column).map_or(0.0, |entry| self.values[entry])
    }

    /// The columns and values of `row`.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.span(row).map(|entry| (self.indices[entry] as usize, self.values[entry]))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        (0..self.rows()).flat_map(|row| {
            self.row(row).map(move |(column, value)| ([row as i32, column as i32], value))
        })
    }
}

/// Sorts `entries` by their keys, and sums those of one key in the order that they were given.
pub(super) fn sum_duplicates<Key: Ord + Copy>(entries: &mut Vec<(Key, f64)>) {
    entries.sort_by_key(|&(key, _)| key);
    entries.dedup_by(|later, first| {
        let same = later.0 == first.0;
        if same {
            first.1 += later.1;
        }
        same
    });
}

/// The `count` of a row's `entries` that are largest in magnitude, in the order of their columns.
pub(super) fn largest(mut entries: Vec<(usize, f64)>, count: usize) -> Vec<(usize, f64)> {
    entries.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    entries.truncate(count);
    entries.sort_unstable_by_key(|&(column, _)| column);
    entries
}
