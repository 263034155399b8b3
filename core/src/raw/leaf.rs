//! What a lazy expression reads.

use std::sync::Arc;

use super::Pending;
use crate::device::Storage;
use crate::{DType, Layout};

/// The elements of some value that a lazy expression reads, one at each of its own.
#[derive(Clone, PartialEq)]
pub(super) struct Leaf {
    pub origin: Origin,
    pub dtype: DType,
    pub layout: Layout,
}

/// What the layout of a [`Leaf`] addresses.
#[derive(Clone)]
pub(super) enum Origin {
    /// Nothing: an element's value is its own address.
    Position,
    Stored(Arc<Storage>),
    /// A reduction, or a repeated value that waits for one. The [scheduler](super::scheduler) either
    /// computes it in the kernel that reads it, or stores it first.
    Deferred(Arc<Pending>),
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        match self {
            Self::Position => matches!(other, Self::Position),
            Self::Stored(own) => matches!(other, Self::Stored(it) if Arc::ptr_eq(it, own)),
            Self::Deferred(own) => matches!(other, Self::Deferred(it) if Arc::ptr_eq(it, own)),
        }
    }
}

impl Leaf {
    /// The same value under `layout`, read from memory if it has been stored meanwhile.
    pub fn viewed(&self, layout: Layout) -> Self {
        let stored = self.deferred().and_then(|value| value.stored());
        let origin = stored.map_or_else(|| self.origin.clone(), Origin::Stored);
        Self { origin, dtype: self.dtype, layout }
    }

    pub fn storage(&self) -> Option<&Arc<Storage>> {
        if let Origin::Stored(storage) = &self.origin { Some(storage) } else { None }
    }

    /// The value, if it was deferred when the leaf was made.
    pub fn deferred(&self) -> Option<&Arc<Pending>> {
        if let Origin::Deferred(value) = &self.origin { Some(value) } else { None }
    }

    /// The value, if it is deferred still.
    pub fn awaited(&self) -> Option<&Arc<Pending>> {
        self.deferred().filter(|value| value.stored().is_none())
    }
}
