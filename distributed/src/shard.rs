//! A rank's share of a batch.

use std::ops::Range;

/// Picks one rank's part of each batch. The parts are consecutive, cover the batch once, and differ in length by one
/// at most. The first ranks have the longer ones, and a short batch leaves the last ones nothing.
#[doc(alias = "DistributedSampler")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub(crate) rank: usize,
    pub(crate) size: usize,
}

impl Shard {
    /// This rank's positions in a batch of `len` samples.
    pub fn range(self, len: usize) -> Range<usize> {
        let start = |rank: usize| rank * (len / self.size) + rank.min(len % self.size);
        start(self.rank)..start(self.rank + 1)
    }

    /// This rank's part of `batch`, such as the indices that a [`Loader`](twinsor::data::Loader) gives.
    pub fn of<T>(self, batch: &[T]) -> &[T] {
        &batch[self.range(batch.len())]
    }
}

#[cfg(test)]
mod tests {
    use super::Shard;

    #[test]
    fn shards_cover_a_batch_evenly() {
        let parts = |len| Vec::from_iter((0..4).map(|rank| Shard { rank, size: 4 }.range(len)));
        assert_eq!(parts(8), [0..2, 2..4, 4..6, 6..8]);
        assert_eq!(parts(10), [0..3, 3..6, 6..8, 8..10]);
        assert_eq!(parts(2), [0..1, 1..2, 2..2, 2..2]);
        assert_eq!(parts(usize::MAX)[3].end, usize::MAX);
    }
}
