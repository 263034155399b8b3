//! Deep copies of values that hold shared cells.
//!
//! A module is a tree of the user's own types, which only their `Clone` knows how to build again. So a deep copy is a
//! clone during which each cell's handle clones to a new cell, as in Python's `deepcopy`. A memo keeps tied cells tied.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

/// The copy of each cell so far, by the original's address.
type Memo = HashMap<usize, Arc<dyn Any + Send + Sync>>;

thread_local! {
    static MEMO: RefCell<Option<Memo>> = const { RefCell::new(None) };
}

/// A clone of `value` with cells of its own, except where it holds them through an `Arc` or a reference.
pub(crate) fn deep_copy<T: Clone>(value: &T) -> T {
    struct Restore(Option<Memo>);

    impl Drop for Restore {
        fn drop(&mut self) {
            MEMO.set(self.0.take());
        }
    }

    let _outer = Restore(MEMO.replace(Some(Memo::new())));
    value.clone()
}

pub(crate) fn is_copying() -> bool {
    MEMO.with_borrow(Option::is_some)
}

/// What a handle's `Clone` makes of its `cell`: the same one, or in a deep copy a new one that holds a `copy`.
pub(crate) fn clone_cell<T: Send + Sync + 'static>(
    cell: &Arc<T>,
    copy: impl FnOnce(&T) -> T,
) -> Arc<T> {
    if !is_copying() {
        return cell.clone();
    }
    let address = Arc::as_ptr(cell).addr();
    let earlier = MEMO.with_borrow(|memo| memo.as_ref()?.get(&address)?.clone().downcast().ok());
    earlier.unwrap_or_else(|| {
        let new = Arc::new(copy(cell));
        MEMO.with_borrow_mut(|memo| memo.as_mut().map(|memo| memo.insert(address, new.clone())));
        new
    })
}
