//! Sharing the host's work among its cores. No result depends on how many there are.

use std::sync::Mutex;

use twinsor_core::{cores, lock, on_threads};

use crate::Result;

/// A thread is worth starting for so much work, which is counted in divisions.
const WORK_PER_THREAD: usize = 1 << 18;

/// The most threads that a job may keep busy.
#[derive(Clone, Copy)]
pub struct Threads(usize);

impl Threads {
    pub fn all() -> Self {
        Self(cores())
    }

    /// What each of so many `jobs` gets, if they run side by side.
    pub fn shared_by(self, jobs: usize) -> Self {
        Self((self.0 / jobs).max(1))
    }

    /// Calls `job` with the number and the elements of each row of `width`, which takes about so much `work`.
    pub fn for_rows<T: Send>(
        self,
        elements: &mut [T],
        width: usize,
        work: usize,
        job: &(dyn Fn(usize, &mut [T]) -> Result<()> + Sync),
    ) -> Result<()> {
        let rows = elements.len() / width;
        let count = self.0.min(rows).min(rows.saturating_mul(work) / WORK_PER_THREAD);
        let each = rows.div_ceil(8 * count.max(1)).max(1);
        let blocks = Mutex::new(elements.chunks_mut(each * width).enumerate());
        on_threads(count, &|| {
            std::iter::from_fn(|| lock(&blocks).next()).try_for_each(|(number, block)| {
                let mut rows = (number * each..).zip(block.chunks_mut(width));
                rows.try_for_each(|(number, row)| job(number, row))
            })
        })
    }

    /// What `job` makes of each number below `count`, which takes about so much `work`.
    pub fn map<T: Default + Send>(
        self,
        count: usize,
        work: usize,
        job: &(dyn Fn(usize) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let mut results: Vec<T> = std::iter::repeat_with(T::default).take(count).collect();
        self.for_rows(&mut results, 1, work, &|number, result| {
            job(number).map(|it| result[0] = it)
        })?;
        Ok(results)
    }
}
