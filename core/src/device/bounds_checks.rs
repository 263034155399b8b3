//! Bounds checks that do not stall the queue.
//!
//! A kernel that meets an index out of range sets a word in the device's fault buffer. Each such
//! op takes the next word of the current [`Round`], and every buffer carries the set of words that
//! its contents depend on: its [`CheckSet`]. When such a buffer is read, or the words run out,
//! one small transfer settles the whole round. So a bad index fails exactly the results that
//! depend on it, and tracking that costs each op a bitwise or.
//!
//! Invariant: a round is settled before the next one begins.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::Storage;
use crate::backend::{Backend, Buffer};
use crate::op::{Operand, Slot};
use crate::{DType, Error, Layout, Result};

/// Checks in a round. The word after theirs takes the faults that nobody will ask about.
pub(crate) const WORDS: usize = u128::BITS as usize;

/// Once settled, each check that failed.
type Round = OnceLock<Vec<Failure>>;

/// A check that met an index out of range.
pub struct Failure {
    word: usize,
    error: Error,
    is_reported: AtomicBool,
}

impl Failure {
    /// Whether a call has returned the error.
    pub fn is_reported(&self) -> bool {
        self.is_reported.load(Ordering::Relaxed)
    }

    /// The error, for a call to return.
    pub fn report(&self) -> Error {
        self.is_reported.store(true, Ordering::Relaxed);
        self.error.clone()
    }
}

/// The checks that some elements depend on: a set of words of one round.
#[derive(Clone, Default)]
pub(crate) struct CheckSet(Option<(Arc<Round>, u128)>);

impl CheckSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The set of words, unless the outcome is known.
    pub fn open_words(&self) -> Option<u128> {
        self.0.as_ref().filter(|(round, _)| round.get().is_none()).map(|&(_, words)| words)
    }

    /// The first check that is known to have failed.
    pub fn failure(&self) -> Option<&Failure> {
        let (round, words) = self.0.as_ref()?;
        round.get()?.iter().find(|failure| words >> failure.word & 1 == 1)
    }

    /// The error of the first check that is known to have failed.
    pub fn status(&self) -> Result<()> {
        self.failure().map_or(Ok(()), |failure| Err(failure.report()))
    }

    /// Whether every check is known to have passed.
    pub fn have_passed(&self) -> bool {
        self.open_words().is_none() && self.failure().is_none()
    }

    /// Whether every check of `other` is among these.
    pub fn include(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some((round, own)), Some((theirs, words))) => {
                Arc::ptr_eq(round, theirs) && words & !own == 0
            }
        }
    }

    /// Adds those of `other` that are still open.
    ///
    /// # Errors
    /// If one of `other` is known to have failed.
    pub fn absorb(&mut self, other: &Self) -> Result<()> {
        let Some((round, words)) = &other.0 else { return Ok(()) };
        if round.get().is_some() {
            return other.status();
        }
        match &mut self.0 {
            Some((own_round, own)) if Arc::ptr_eq(own_round, round) => *own |= words,
            // `other` is open, so ours is of an earlier round, which has been settled meanwhile.
            _ => std::mem::replace(self, other.clone()).status()?,
        }
        Ok(())
    }
}

/// The fault buffer and the round in progress. It stays locked from taking a word until the op
/// that sets it is enqueued, so that no round is settled too early.
#[derive(Default)]
pub(super) struct FaultBuffer {
    words: Option<Arc<Storage>>,
    round: Arc<Round>,
    /// What to report for each word taken so far.
    errors: Vec<Error>,
}

impl FaultBuffer {
    /// The fault buffer.
    pub fn storage(&mut self, backend: &dyn Backend) -> Result<Arc<Storage>> {
        if let Some(words) = &self.words {
            return Ok(words.clone());
        }
        let buffer = backend.allocate((4 * (WORDS + 1)).next_multiple_of(Buffer::GRAIN))?;
        backend.write(&buffer, &[0; 4 * WORDS])?;
        Ok(self.words.insert(Storage::unpooled(buffer)).clone())
    }

    /// Takes a word of the fault buffer, which stands in `slot`, for an op that fails with `error`.
    /// With no error, the op's indices are known to be in range.
    pub fn take_word(
        &mut self,
        backend: &dyn Backend,
        slot: Slot,
        error: Option<Error>,
    ) -> Result<(Operand, CheckSet)> {
        let (mut layout, mut checks) = (Layout::contiguous(&[]), CheckSet::default());
        layout.offset = WORDS;
        if let Some(error) = error {
            if self.errors.len() == WORDS {
                self.settle(backend)?;
            }
            layout.offset = self.errors.len();
            checks = CheckSet(Some((self.round.clone(), 1 << layout.offset)));
            self.errors.push(error);
        }
        Ok((Operand { slot, dtype: DType::U32, layout }, checks))
    }

    /// Waits for the round's ops, records which of them failed, and begins the next round.
    pub fn settle(&mut self, backend: &dyn Backend) -> Result<()> {
        if self.errors.is_empty() {
            return Ok(());
        }
        let storage = self.storage(backend)?;
        let mut words = [0u32; WORDS];
        backend.read(storage.buffer(), 0, bytemuck::cast_slice_mut(&mut words))?;
        if words != [0; WORDS] {
            backend.write(storage.buffer(), &[0; 4 * WORDS])?;
        }
        let failed = self.errors.drain(..).enumerate().filter(|&(word, _)| words[word] != 0);
        let failure = |(word, error)| Failure { word, error, is_reported: false.into() };
        std::mem::take(&mut self.round).get_or_init(|| failed.map(failure).collect());
        Ok(())
    }
}
