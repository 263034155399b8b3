//! Telling a lazy expression that is being built from one that is carried through a loop.
//!
//! A kernel that reads a pending value computes its lazy expression again, and leaves it pending.
//! If the value is then built on and read again, as `position = position + 1` is in a decoder, each
//! reader gets a longer lazy expression and so a new kernel. Such a value has to be stored instead.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use smallvec::SmallVec;

use super::retention;
use crate::Site;

/// What growth after a launch counts for. Growth after a reduction that is still pending counts for 1,
/// because one kernel may well make several passes over the same value.
const LAUNCH: u8 = 3;

/// The history of a lazy expression.
#[derive(Default)]
pub(super) struct Lineage {
    /// For each lazy expression that this one grew from and that began on memory alone, the
    /// uses of all that grew from it.
    roots: SmallVec<[Arc<Uses>; 2]>,
    /// The totals of those when the lazy expression was complete.
    uses: [u32; 2],
    /// How often the lazy expression has grown after a use, in the units of [`LAUNCH`].
    regrowths: u8,
    /// The number of the public call that completed it.
    call: u64,
    /// When its oldest part was made, by the clock of [`retention`].
    born: Option<u64>,
}

#[derive(Default)]
struct Uses {
    launches: AtomicU32,
    reductions: AtomicU32,
}

impl Lineage {
    /// Notes that the lazy expression takes in that of `parent`.
    pub fn descend_from(&mut self, parent: &Self) {
        self.regrowths = self.regrowths.max(parent.regrowths_if_extended());
        self.born = self.born.into_iter().chain(parent.born).min();
        for root in &parent.roots {
            if !self.roots.iter().any(|known| Arc::ptr_eq(known, root)) {
                self.roots.push(root.clone());
            }
        }
    }

    /// Notes that the lazy expression is complete, and gives the time at which its oldest part was
    /// made.
    pub fn complete(&mut self) -> u64 {
        if self.roots.is_empty() {
            self.roots.push(Arc::default());
        }
        (self.uses, self.call) = (self.uses_so_far(), Site::calls());
        // A part from another thread has that thread's time.
        *self.born.insert(self.born.map_or(retention::now(), |born| born.min(retention::now())))
    }

    /// Notes that a kernel computes the lazy expression.
    pub fn launch(&self) {
        self.roots.iter().for_each(|root| _ = root.launches.fetch_add(1, Relaxed));
    }

    /// Notes that a pending reduction will compute the lazy expression.
    pub fn defer_launch(&self) {
        self.roots.iter().for_each(|root| _ = root.reductions.fetch_add(1, Relaxed));
    }

    /// Whether the lazy expression, whose nodes come from `sites`, should be stored rather than
    /// grow again. It should if it has been launched and a line that made it runs once more, or if
    /// it has grown between launches as often as `patience` allows, which no composed op does.
    pub fn is_carried(&self, sites: &[Option<Site>], patience: impl FnOnce() -> u8) -> bool {
        let regrowths = self.regrowths_if_extended();
        let repeats = || self.call != Site::calls() && sites.contains(&Site::current());
        regrowths > 0 && (repeats() || regrowths >= LAUNCH * patience())
    }

    fn regrowths_if_extended(&self) -> u8 {
        let ([launches, reductions], [launches_then, reductions_then]) =
            (self.uses_so_far(), self.uses);
        let regrowth =
            if launches != launches_then { LAUNCH } else { (reductions != reductions_then).into() };
        self.regrowths.saturating_add(regrowth)
    }

    fn uses_so_far(&self) -> [u32; 2] {
        self.roots.iter().fold([0, 0], |[launches, reductions]: [u32; 2], root| {
            [
                launches.wrapping_add(root.launches.load(Relaxed)),
                reductions.wrapping_add(root.reductions.load(Relaxed)),
            ]
        })
    }
}
