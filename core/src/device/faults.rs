//! Index checks that do not stall the queue.
//!
//! A kernel that meets an index out of range sets a word in the device's fault buffer. Each such
//! op takes the next word of the current [`Round`], and every buffer carries the set of words that
//! its contents depend on: its [`Doubts`]. When a doubtful buffer is read, or the words run out,
//! one small transfer settles the whole round. So a bad index fails exactly the results that
//! depend on it, and tracking that costs each op a bitwise or.
//!
//! Invariant: a round is settled before the next one begins.

use std::sync::{Arc, OnceLock};

use super::Storage;
use crate::backend::{Backend, Buffer};
use crate::expr::Rule;
use crate::op::{Map, Operand, Slot};
use crate::{DType, Error, Layout, Result, lock};

/// Checks in a round. The word after theirs takes the faults that nobody will ask about.
const WORDS: usize = u128::BITS as usize;

/// Once settled, the word and error of each check that failed.
type Round = OnceLock<Vec<(usize, Error)>>;

/// The checks that a buffer's contents depend on: a set of words of one round.
#[derive(Clone, Default)]
pub(super) struct Doubts(Option<(Arc<Round>, u128)>);

impl Doubts {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Adds those of `other` that are still open.
    ///
    /// # Errors
    /// If one of `other` is known to have failed.
    pub fn absorb(&mut self, other: &Self) -> Result<()> {
        let Some((round, words)) = &other.0 else { return Ok(()) };
        if let Some(failures) = round.get() {
            let failure = failures.iter().find(|(word, _)| words >> word & 1 == 1);
            return failure.map_or(Ok(()), |(_, error)| Err(error.clone()));
        }
        match &mut self.0 {
            Some((own_round, own)) if Arc::ptr_eq(own_round, round) => *own |= words,
            // `other` is open, so ours is of an earlier round, which has been settled meanwhile.
            _ => Self::default().absorb(&std::mem::replace(self, other.clone()))?,
        }
        Ok(())
    }
}

/// Gives each output of `map` the doubts of only those inputs that its own root reads: results
/// that share a launch need not have anything else in common.
pub(super) fn trace(map: &Map, storages: &[Arc<Storage>]) -> Result<()> {
    let mut nodes = Vec::<Doubts>::new();
    for node in &map.values.expr.nodes {
        let (mut rule, mut doubts) = (node.rule, Doubts::default());
        if let Rule::Input(input) = rule
            && let Some(slot) = map.values.inputs[usize::from(input)].slot
        {
            doubts.absorb(&lock(&storages[slot].doubts))?;
        }
        rule.operands_mut().iter().try_for_each(|&id| doubts.absorb(&nodes[usize::from(id)]))?;
        nodes.push(doubts);
    }
    map.outputs.iter().zip(&map.values.expr.roots).try_for_each(|(output, &root)| {
        lock(&storages[output.slot].doubts).absorb(&nodes[usize::from(root)])
    })
}

/// The fault buffer and the round in progress. It stays locked from taking a word until the op
/// that sets it is enqueued, so that no round is settled too early.
#[derive(Default)]
pub(super) struct Ledger {
    words: Option<Arc<Storage>>,
    round: Arc<Round>,
    /// What to report for each word taken so far.
    errors: Vec<Error>,
}

impl Ledger {
    /// The fault buffer.
    pub fn storage(&mut self, backend: &dyn Backend) -> Result<Arc<Storage>> {
        if let Some(words) = &self.words {
            return Ok(words.clone());
        }
        let buffer = backend.allocate((4 * (WORDS + 1)).next_multiple_of(Buffer::GRAIN))?;
        backend.write(&buffer, &[0; 4 * WORDS])?;
        Ok(self.words.insert(Storage::new(buffer, None)).clone())
    }

    /// Takes a word of the fault buffer, which stands in `slot`, for an op that fails with `error`.
    /// With no error, the op's indices are known to be in range.
    pub fn take_word(
        &mut self,
        backend: &dyn Backend,
        slot: Slot,
        error: Option<Error>,
    ) -> Result<(Operand, Doubts)> {
        let (mut layout, mut doubts) = (Layout::contiguous(&[]), Doubts::default());
        layout.offset = WORDS;
        if let Some(error) = error {
            if self.errors.len() == WORDS {
                self.settle(backend)?;
            }
            layout.offset = self.errors.len();
            doubts = Doubts(Some((self.round.clone(), 1 << layout.offset)));
            self.errors.push(error);
        }
        Ok((Operand { slot, dtype: DType::U32, layout }, doubts))
    }

    /// Waits for the round's ops, records which of them failed, and begins the next round.
    pub fn settle(&mut self, backend: &dyn Backend) -> Result<()> {
        let storage = self.storage(backend)?;
        let mut words = [0u32; WORDS];
        backend.read(storage.buffer(), 0, bytemuck::cast_slice_mut(&mut words))?;
        if words != [0; WORDS] {
            backend.write(storage.buffer(), &[0; 4 * WORDS])?;
        }
        let failures = self.errors.drain(..).enumerate().filter(|&(word, _)| words[word] != 0);
        std::mem::take(&mut self.round).get_or_init(|| failures.collect());
        Ok(())
    }
}
