//! What a device has done, and what it holds.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::pool::Usage;

/// What a device has done since it was made, and the memory that it holds now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels launched. On the built-in CPU, each op is one.
    pub launches: u64,
    /// Kernels that had to be built, because the process did not hold them for this hardware.
    pub compiles: u64,
    /// Those of `compiles` that were built from a binary in the disk cache.
    pub cache_hits: u64,
    /// Transfers to the device.
    pub uploads: u64,
    /// The bytes that they moved.
    pub uploaded_bytes: u64,
    /// Transfers from the device.
    pub downloads: u64,
    /// The bytes that they moved.
    pub downloaded_bytes: u64,
    /// Writes that first had to copy their tensor, because its memory was shared.
    pub copies: u64,
    /// Buffers that the pool had to ask the driver for.
    pub allocations: u64,
    /// The bytes that tensors hold.
    pub bytes_in_use: u64,
    /// The most that `bytes_in_use` has been.
    pub peak_bytes_in_use: u64,
    /// The bytes that the pool keeps for reuse.
    pub bytes_idle: u64,
}

/// The running counts behind [`Stats`].
#[derive(Debug, Default)]
pub struct Counters {
    launches: AtomicU64,
    compiles: AtomicU64,
    cache_hits: AtomicU64,
    uploads: AtomicU64,
    uploaded_bytes: AtomicU64,
    downloads: AtomicU64,
    downloaded_bytes: AtomicU64,
    copies: AtomicU64,
}

impl Counters {
    /// Counts a kernel launch.
    pub fn launched(&self) {
        self.launches.fetch_add(1, Relaxed);
    }

    /// Counts a kernel built, from source or from the disk cache.
    pub fn compiled(&self, from_cache: bool) {
        self.compiles.fetch_add(1, Relaxed);
        self.cache_hits.fetch_add(from_cache.into(), Relaxed);
    }

    pub(crate) fn uploaded(&self, bytes: usize) {
        self.uploads.fetch_add(1, Relaxed);
        self.uploaded_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn downloaded(&self, bytes: usize) {
        self.downloads.fetch_add(1, Relaxed);
        self.downloaded_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn copied(&self) {
        self.copies.fetch_add(1, Relaxed);
    }

    pub(super) fn stats(&self, usage: Usage) -> Stats {
        Stats {
            launches: self.launches.load(Relaxed),
            compiles: self.compiles.load(Relaxed),
            cache_hits: self.cache_hits.load(Relaxed),
            uploads: self.uploads.load(Relaxed),
            uploaded_bytes: self.uploaded_bytes.load(Relaxed),
            downloads: self.downloads.load(Relaxed),
            downloaded_bytes: self.downloaded_bytes.load(Relaxed),
            copies: self.copies.load(Relaxed),
            allocations: usage.allocations,
            bytes_in_use: usage.in_use as u64,
            peak_bytes_in_use: usage.peak as u64,
            bytes_idle: usage.idle as u64,
        }
    }
}
