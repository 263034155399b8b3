//! Deep copies of values that hold shared cells.
//!
//! A module is a tree of the user's own types, which only their `Clone` knows how to build again. So a deep copy is a
//! clone during which each cell's handle clones to a new cell, as in Python's `deepcopy`. A memo keeps tied cells tied.

use std::any::Any;
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use twinsor_core::with_local;

/// The copy of each cell so far, by the original's address.
type Memo = HashMap<usize, Arc<dyn Any + Send + Sync>>;

thread_local! {
    static MEMO: Cell<Option<Memo>> = const { Cell::new(None) };
}

/// A clone of `value` with cells of its own, except where it holds them through an `Arc` or a reference.
pub(crate) fn deep_copy<T: Clone>(value: &T) -> T {
    with_local(&MEMO, Some(Memo::new()), || value.clone())
}

/// What `work` makes of the memo, during a deep copy.
fn with_memo<T>(work: impl FnOnce(&mut Memo) -> T) -> Option<T> {
    let mut memo = MEMO.take()?;
    let result = work(&mut memo);
    MEMO.set(Some(memo));
    Some(result)
}

pub(crate) fn is_copying() -> bool {
    with_memo(|_| ()).is_some()
}

/// What a handle's `Clone` makes of its `cell`: the same one, or in a deep copy a new one that holds a `copy`.
pub(crate) fn clone_cell<T: Send + Sync + 'static>(
    cell: &Arc<T>,
    copy: impl FnOnce(&T) -> T,
) -> Arc<T> {
    let address = Arc::as_ptr(cell).addr();
    let Some(earlier) = with_memo(|memo| memo.get(&address)?.clone().downcast().ok()) else {
        return cell.clone();
    };
    earlier.unwrap_or_else(|| {
        let new = Arc::new(copy(cell));
        with_memo(|memo| memo.insert(address, new.clone()));
        new
    })
}
