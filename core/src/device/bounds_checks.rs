//! Bounds checks that do not stall the queue.
//!
//! A kernel that meets an index out of range sets a word in the device's fault buffer. Each such
//! op takes the next word of the current [`Round`], and every buffer carries the set of words that
//! its contents depend on: its [`CheckSet`]. When such a buffer is read, or the words run out,
//! one small transfer settles the whole round. So a bad index fails exactly the results that
//! depend on it, and tracking that costs each op a bitwise or.
//!
//! A round can also be *closed* without a wait: its transfer begins, and the next round has a buffer of
//! its own. Invariant: rounds are settled in the order in which they began.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::Storage;
use crate::backend::{Backend, Buffer, Download};
use crate::op::{Operand, Slot};
use crate::{DType, Error, Layout, Result};

/// Checks in a round. The word after theirs takes the faults that nobody will ask about.
pub(crate) const WORDS: usize = u128::BITS as usize;

/// The size of a read whose only purpose is to follow other work.
pub(crate) const FENCE_BYTES: usize = 4;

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

    /// The error, which this does not count as returned.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The error, for a call to return.
    pub fn report(&self) -> Error {
        self.is_reported.store(true, Ordering::Relaxed);
        self.error.clone()
    }
}

/// The checks that some elements depend on: a set of words for each of some rounds.
#[derive(Clone, Default)]
pub(crate) struct CheckSet(SmallVec<[(Arc<Round>, u128); 1]>);

impl CheckSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the outcome of every check is known.
    pub fn is_settled(&self) -> bool {
        self.0.iter().all(|(round, _)| round.get().is_some())
    }

    /// A check that is known to have failed: the first of its round.
    pub fn failure(&self) -> Option<&Failure> {
        self.0.iter().find_map(|(round, words)| {
            round.get()?.iter().find(|failure| words >> failure.word & 1 == 1)
        })
    }

    /// The error of a check that is known to have failed.
    pub fn status(&self) -> Result<()> {
        self.failure().map_or(Ok(()), |failure| Err(failure.report()))
    }

    /// Whether every check is known to have passed.
    pub fn have_passed(&self) -> bool {
        self.is_settled() && self.failure().is_none()
    }

    /// Whether every check of `other` is among these.
    pub fn include(&self, other: &Self) -> bool {
        other.0.iter().all(|(round, words)| words & !self.words_of(round) == 0)
    }

    fn words_of(&self, round: &Arc<Round>) -> u128 {
        self.0.iter().find(|(own, _)| Arc::ptr_eq(own, round)).map_or(0, |&(_, words)| words)
    }

    /// Adds those of `other`, and forgets the checks that have passed.
    ///
    /// # Errors
    /// If one of either set is known to have failed.
    pub fn absorb(&mut self, other: &Self) -> Result<()> {
        if other.is_empty() {
            return Ok(());
        }
        other.status()?;
        for (round, words) in &other.0 {
            match self.0.iter_mut().find(|(own, _)| Arc::ptr_eq(own, round)) {
                Some((_, own)) => *own |= words,
                None => self.0.push((round.clone(), *words)),
            }
        }
        self.0.retain(|(round, words)| {
            round.get().is_none_or(|failures| failures.iter().any(|it| *words >> it.word & 1 == 1))
        });
        self.status()
    }
}

/// The rounds that are not settled. It stays locked from taking a word until the op that sets it is
/// enqueued, so that no round is settled too early.
#[derive(Default)]
pub(super) struct FaultBuffers {
    /// The oldest first, each with the transfer of its words.
    closed: VecDeque<(OpenRound, Box<dyn Download>)>,
    current: Option<OpenRound>,
    /// Buffers of zeros, from rounds that have been settled.
    spare: Vec<Arc<Storage>>,
}

struct OpenRound {
    round: Arc<Round>,
    words: Arc<Storage>,
    /// What to report for each word taken so far.
    errors: Vec<Error>,
}

impl FaultBuffers {
    /// The round in progress, which begins now if there is none.
    fn current(&mut self, backend: &dyn Backend) -> Result<&mut OpenRound> {
        let zeros = || {
            let buffer = backend.allocate((4 * (WORDS + 1)).next_multiple_of(Buffer::GRAIN))?;
            backend.write(&buffer, &[0; 4 * WORDS]).map(|()| Storage::unpooled(buffer))
        };
        Ok(match &mut self.current {
            Some(current) => current,
            none => {
                let words = self.spare.pop().map_or_else(zeros, Ok)?;
                none.insert(OpenRound { round: Arc::default(), words, errors: Vec::new() })
            }
        })
    }

    /// The fault buffer of each round that `checks` still wait for, with their set of its words.
    pub fn open_words(&self, checks: &CheckSet) -> Vec<(Arc<Storage>, u128)> {
        let open = self.closed.iter().map(|(open, _)| open).chain(&self.current);
        let words = open.map(|open| (open.words.clone(), checks.words_of(&open.round)));
        words.filter(|&(_, words)| words != 0).collect()
    }

    /// Takes a word of a fault buffer, which will stand in `slot`, for an op that fails with `error`.
    /// With no error, the op's indices are known to be in range. If the round is full, this waits for it,
    /// unless the host `runs_ahead`.
    pub fn take_word(
        &mut self,
        backend: &dyn Backend,
        slot: Slot,
        error: Option<Error>,
        runs_ahead: bool,
    ) -> Result<(Arc<Storage>, Operand, CheckSet)> {
        if error.is_some() && self.current(backend)?.errors.len() == WORDS {
            match runs_ahead {
                true => self.close(backend).and_then(|()| self.poll(backend))?,
                false => self.settle(backend, &|| false)?,
            }
        }
        let OpenRound { round, words, errors } = self.current(backend)?;
        let (mut layout, mut checks) = (Layout::contiguous(&[]), CheckSet::default());
        layout.offset = WORDS;
        if let Some(error) = error {
            layout.offset = errors.len();
            checks.0.push((round.clone(), 1 << layout.offset));
            errors.push(error);
        }
        Ok((words.clone(), Operand { slot, dtype: DType::U32, layout }, checks))
    }

    /// Closes the round in progress, unless it has no checks. This waits for nothing.
    pub fn close(&mut self, backend: &dyn Backend) -> Result<()> {
        if let Some(current) = self.current.as_ref().filter(|it| !it.errors.is_empty()) {
            let download = backend.begin_read(current.words.buffer(), 0, 4 * WORDS)?;
            self.closed.extend(self.current.take().map(|current| (current, download)));
        }
        Ok(())
    }

    /// Closes the round in progress, and begins to read [`FENCE_BYTES`] after it. The set has no word, but is settled
    /// only with the last closed round.
    pub fn fence(&mut self, backend: &dyn Backend) -> Result<(Box<dyn Download>, CheckSet)> {
        self.close(backend)?;
        let last = self.closed.back().map(|(last, _)| (last.round.clone(), 0));
        let download = backend.begin_read(self.current(backend)?.words.buffer(), 0, FENCE_BYTES)?;
        Ok((download, CheckSet(last.into_iter().collect())))
    }

    /// Settles the closed rounds whose words have arrived.
    pub fn poll(&mut self, backend: &dyn Backend) -> Result<()> {
        while let Some((_, download)) = self.closed.front_mut()
            && download.is_done()?
        {
            self.settle_oldest_closed(backend)?;
        }
        Ok(())
    }

    /// Waits for one round after another, until that `is_enough` or none is left.
    pub fn settle(&mut self, backend: &dyn Backend, is_enough: &dyn Fn() -> bool) -> Result<()> {
        while !self.closed.is_empty() && !is_enough() {
            self.settle_oldest_closed(backend)?;
        }
        if let Some(current) =
            self.current.as_mut().filter(|it| !it.errors.is_empty() && !is_enough())
        {
            current.settle(backend, |words, bytes| backend.read(words, 0, bytes))?;
        }
        Ok(())
    }

    fn settle_oldest_closed(&mut self, backend: &dyn Backend) -> Result<()> {
        let Some((mut oldest, download)) = self.closed.pop_front() else { return Ok(()) };
        let Err(error) = oldest.settle(backend, |_, bytes| download.finish(bytes)) else {
            self.spare.push(oldest.words);
            return Ok(());
        };
        // Nothing can tell any more which of its checks passed.
        let unknown = |word| Failure { word, error: error.clone(), is_reported: true.into() };
        oldest.round.get_or_init(|| (0..WORDS).map(unknown).collect());
        Err(error)
    }
}

impl OpenRound {
    /// Records which checks failed, by the words that `read` gives, and begins again with zeros.
    fn settle(
        &mut self,
        backend: &dyn Backend,
        read: impl FnOnce(&Buffer, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut words = [0u32; WORDS];
        read(self.words.buffer(), bytemuck::cast_slice_mut(&mut words))?;
        if words != [0; WORDS] {
            backend.write(self.words.buffer(), &[0; 4 * WORDS])?;
        }
        let failed = self.errors.drain(..).enumerate().filter(|&(word, _)| words[word] != 0);
        let failure = |(word, error)| Failure { word, error, is_reported: false.into() };
        std::mem::take(&mut self.round).get_or_init(|| failed.map(failure).collect());
        Ok(())
    }
}
