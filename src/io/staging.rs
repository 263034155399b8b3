//! Host memory that a tensor passes through on its way from a file to a device.
//!
//! Faulting in new pages takes longer than the copy into them, so one buffer is used again and
//! again. All open files share it, and it is freed with the last of them.

use std::io;
use std::sync::{Arc, Mutex, Weak};

use memmap2::MmapMut;
use twinsor_core::lock;

/// The allocator reuses anything smaller by itself.
const HUGE_PAGE: usize = 2 << 20;
/// The size of the buffer that is kept. Only the pages that have been used take memory.
const KEPT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Staging(Mutex<Option<MmapMut>>);

impl Staging {
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Staging>> = Mutex::new(Weak::new());

        let mut shared = lock(&SHARED);
        let staging = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&staging);
        staging
    }

    /// Lends `work` so many bytes, with any contents.
    pub fn lend<T>(&self, length: usize, work: impl FnOnce(&mut [u8]) -> T) -> io::Result<T> {
        if length < HUGE_PAGE {
            return Ok(work(&mut vec![0; length]));
        }
        let kept = lock(&self.0).take().filter(|kept| kept.len() >= length);
        let mut buffer = kept.map_or_else(|| allocate(length.max(KEPT_BYTES)), Ok)?;
        let outcome = work(&mut buffer[..length]);
        if buffer.len() == KEPT_BYTES {
            *lock(&self.0) = Some(buffer);
        }
        Ok(outcome)
    }
}

fn allocate(length: usize) -> io::Result<MmapMut> {
    let buffer = MmapMut::map_anon(length)?;
    // This is only a hint, for fewer faults.
    #[cfg(target_os = "linux")]
    let _ = buffer.advise(memmap2::Advice::HugePage);
    Ok(buffer)
}
