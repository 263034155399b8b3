//! The buffer pool, which serves every backend.
//!
//! Asking a driver for a buffer costs as much as fifteen launches, so buffers are kept and reused.
//! Sizes are rounded up to one of eight classes per power of two, which wastes an eighth at most.
//! Before the pool grows, it releases the buffers that have been idle longest until the idle ones
//! take no more than the tensors ever took at once, so a loop of ever new shapes does not pile up memory.
//! A loop of steady shapes may pass through more than that. So each released size that is asked for
//! again adds to the reserve, up to three times that peak, and the loop soon allocates nothing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::backend::{Buffer, Memory};
use crate::error::{details_with, evidence};
use crate::{Error, Result, Site};

/// Idle buffers up to this total are never worth releasing.
const SMALL_RESERVE: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub in_use: usize,
    pub peak: usize,
    pub idle: usize,
    pub allocations: u64,
}

pub(super) struct Pool {
    /// By size, then in the order of their return. No queue is left empty when the pool grows.
    idle: BTreeMap<usize, VecDeque<(u64, Buffer)>>,
    returns: u64,
    /// The sizes that have been released to keep within the reserve, and the bytes of those that came back.
    released: BTreeSet<usize>,
    regret: usize,
    usage: Usage,
    largest_buffer: usize,
    limit: usize,
}

impl Pool {
    pub fn new(largest_buffer: u64, limit: Option<usize>) -> Self {
        let largest = usize::try_from(largest_buffer).unwrap_or(usize::MAX).min(isize::MAX as _);
        Self {
            idle: BTreeMap::new(),
            returns: 0,
            released: BTreeSet::new(),
            regret: 0,
            usage: Usage::default(),
            largest_buffer: largest - largest % Buffer::GRAIN,
            limit: limit.unwrap_or(usize::MAX),
        }
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Refuses a size that could not be served even with nothing else held.
    pub fn admit(&self, bytes: usize) -> Result<()> {
        let (largest, limit) = (self.largest_buffer, self.limit);
        if bytes > largest {
            return Err(refusal(format!(
                "{bytes} bytes pass the device's largest buffer, {largest} bytes"
            )));
        }
        if bytes > limit {
            return Err(refusal(format!(
                "{bytes} bytes pass the device's memory limit, {limit} bytes"
            )));
        }
        Ok(())
    }

    /// A buffer of at least `bytes`.
    pub fn take(&mut self, bytes: usize, memory: &dyn Memory) -> Result<Buffer> {
        self.admit(bytes)?;
        self.take_sized(size_class(bytes).min(self.largest_buffer), memory)
    }

    /// The same, of a size that is in no class.
    pub fn take_exactly(&mut self, bytes: usize, memory: &dyn Memory) -> Result<Buffer> {
        self.admit(bytes)?;
        self.take_sized(bytes.next_multiple_of(Buffer::GRAIN), memory)
    }

    fn take_sized(&mut self, size: usize, memory: &dyn Memory) -> Result<Buffer> {
        let buffer = match self.idle.get_mut(&size).and_then(VecDeque::pop_back) {
            Some((_, buffer)) => {
                self.usage.idle -= size;
                buffer
            }
            None => self.grow(size, memory)?,
        };
        self.usage.in_use += size;
        self.usage.peak = self.usage.peak.max(self.usage.in_use);
        Ok(buffer)
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        self.usage.in_use -= buffer.bytes();
        self.usage.idle += buffer.bytes();
        self.returns += 1;
        self.idle.entry(buffer.bytes()).or_default().push_back((self.returns, buffer));
    }

    /// Releases the buffers that have been idle longest, until the rest take at most `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        self.release_down_to(bytes);
        (self.released, self.regret) = Default::default();
    }

    fn release_down_to(&mut self, bytes: usize) {
        while self.usage.idle > bytes {
            let queues = self.idle.values_mut().filter(|queue| !queue.is_empty());
            let oldest = queues.min_by_key(|queue| queue[0].0).and_then(VecDeque::pop_front);
            let Some((_, buffer)) = oldest else { break };
            self.usage.idle -= buffer.bytes();
            self.released.insert(buffer.bytes());
        }
        self.idle.retain(|_, queue| !queue.is_empty());
    }

    /// The error for a driver that has no room for `bytes`, even with no buffer idle. A flush or a
    /// wait asks for none.
    pub fn exhausted(&self, bytes: usize, cause: &Error) -> Error {
        let (held, cause) = (self.usage.in_use, cause.details().message());
        refusal(match bytes {
            0 => format!("with {held} bytes held: {cause}"),
            _ => format!("{bytes} bytes asked with {held} held: {cause}"),
        })
    }

    fn grow(&mut self, size: usize, memory: &dyn Memory) -> Result<Buffer> {
        let (held, limit) = (self.usage.in_use, self.limit);
        let Some(room) = held.checked_add(size).and_then(|both| limit.checked_sub(both)) else {
            return Err(refusal(format!(
                "{size} bytes asked and {held} held pass the memory limit, {limit}"
            )));
        };
        if self.released.remove(&size) {
            self.regret = self.regret.saturating_add(size).min(self.usage.peak.saturating_mul(2));
        }
        let reserve = self.usage.peak.saturating_add(self.regret).max(SMALL_RESERVE);
        self.release_down_to(room.min(reserve));
        let mut allocated = memory.allocate(size);
        if let Err(Error::OutOfMemory(_)) = allocated {
            self.shrink_to(0);
            reclaim(memory)?;
            allocated = memory.allocate(size);
        }
        if let Err(cause @ Error::OutOfMemory(_)) = allocated {
            return Err(self.exhausted(size, &cause));
        }
        self.usage.allocations += u64::from(allocated.is_ok());
        allocated
    }
}

/// Waits until the driver has the memory of the buffers that have been released, unless the thread must not.
pub(super) fn reclaim(memory: &dyn Memory) -> Result<()> {
    if crate::wait::may_block() { memory.synchronize() } else { memory.flush() }
}

/// The evidence in an error of the pool's.
struct Final;

fn refusal(message: String) -> Error {
    Error::OutOfMemory(details_with(message, Site::current(), Box::new(Final)))
}

/// Whether `error` is the pool's, which another try would only give again.
pub(super) fn is_final(error: &Error) -> bool {
    evidence::<Final>(error).is_some()
}

fn size_class(bytes: usize) -> usize {
    let bytes = bytes.max(1);
    bytes.next_multiple_of(((1 << bytes.ilog2()) / 8).max(Buffer::GRAIN))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bail;

    struct Endless;

    impl Memory for Endless {
        fn allocate(&self, bytes: usize) -> Result<Buffer> {
            Ok(Buffer::new((), bytes))
        }
        fn write(&self, _: &Buffer, _: &[u8]) -> Result<()> {
            bail!(Driver, "the pool moves no data")
        }
        fn read(&self, _: &Buffer, _: usize, _: &mut [u8]) -> Result<()> {
            bail!(Driver, "the pool moves no data")
        }
        fn flush(&self) -> Result<()> {
            Ok(())
        }
        fn synchronize(&self) -> Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_class_wastes_an_eighth_at_most() {
        for bytes in (2048..1 << 22).step_by(997) {
            assert!((bytes..=bytes + bytes / 8).contains(&size_class(bytes)), "{bytes}");
        }
    }

    #[test]
    fn a_near_size_reuses_the_buffer() {
        let mut pool = Pool::new(1 << 30, None);
        for bytes in [100_000, 99_000, 104_000] {
            let buffer = pool.take(bytes, &Endless).unwrap();
            pool.give_back(buffer);
        }
        assert_eq!(pool.usage().allocations, 1);
    }

    #[test]
    fn ever_new_sizes_do_not_pile_up() {
        let mut pool = Pool::new(1 << 40, None);
        for megabytes in 1..1000 {
            let buffer = pool.take(megabytes << 20, &Endless).unwrap();
            pool.give_back(buffer);
        }
        assert!(pool.usage().idle <= 2 * pool.usage().peak);
    }

    #[test]
    fn a_loop_through_more_than_its_peak_soon_allocates_nothing() {
        let mut pool = Pool::new(1 << 40, None);
        let mut round = || {
            for megabytes in [128, 64, 96, 32, 48] {
                let buffer = pool.take(megabytes << 20, &Endless).unwrap();
                pool.give_back(buffer);
            }
            pool.usage().allocations
        };
        let [.., third, fourth] = [(); 4].map(|()| round());
        assert_eq!(third, fourth);
    }

    #[test]
    fn idle_buffers_make_room_under_the_limit() {
        let mut pool = Pool::new(1 << 30, Some(4096));
        let first = pool.take(3072, &Endless).unwrap();
        assert!(matches!(pool.take(2048, &Endless), Err(Error::OutOfMemory(_))));
        pool.give_back(first);
        let _second = pool.take(2048, &Endless).unwrap();
        assert_eq!((pool.usage().in_use, pool.usage().idle), (2048, 0));
    }
}
