//! A list with one number for each axis.
//!
//! An op makes and clones dozens of these, and on small tensors the host's time is the op's. A
//! general small vector would copy a list of any length through `memcpy`; this one always moves a
//! whole array, which is a few instructions.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut, Range};

/// Lists up to this length allocate nothing.
const INLINE: usize = 6;

/// A slice of sizes or strides that can grow and shrink.
#[derive(Clone)]
pub struct AxisVec<T>(Held<T>);

#[cfg(feature = "serde")]
impl<T: Copy + Default + serde::Serialize> serde::Serialize for AxisVec<T> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self[..].serialize(to)
    }
}

#[cfg(feature = "serde")]
impl<'a, T: Copy + Default + serde::Deserialize<'a>> serde::Deserialize<'a> for AxisVec<T> {
    fn deserialize<D: serde::Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        Vec::deserialize(from).map(Self::from)
    }
}

#[derive(Clone)]
enum Held<T> {
    Inline(u8, [T; INLINE]),
    Heap(Vec<T>),
}

impl<T: Copy + Default> AxisVec<T> {
    /// The list for no axes.
    pub fn new() -> Self {
        Self::filled(T::default(), 0)
    }

    /// `item` for each of `len` axes.
    #[inline]
    pub fn filled(item: T, len: usize) -> Self {
        Self::from_fn(len, |_| item)
    }

    /// A copy of `items`.
    #[inline(never)]
    pub fn from_slice(items: &[T]) -> Self {
        Self::from_fn(items.len(), |axis| items[axis])
    }

    /// `item` of each of `len` axes, asked for in order.
    #[inline]
    pub fn from_fn(len: usize, mut item: impl FnMut(usize) -> T) -> Self {
        if len > INLINE {
            return Self(Held::Heap((0..len).map(item).collect()));
        }
        let items = std::array::from_fn(|axis| if axis < len { item(axis) } else { T::default() });
        Self(Held::Inline(len as u8, items))
    }

    /// Adds a last axis.
    #[inline]
    pub fn push(&mut self, item: T) {
        match &mut self.0 {
            Held::Inline(len, items) if usize::from(*len) < INLINE => {
                items[usize::from(*len)] = item;
                *len += 1;
            }
            _ => self.push_on_heap(item),
        }
    }

    #[cold]
    #[inline(never)]
    fn push_on_heap(&mut self, item: T) {
        match &mut self.0 {
            Held::Inline(_, items) => self.0 = Held::Heap([&items[..], &[item]].concat()),
            Held::Heap(items) => items.push(item),
        }
    }

    /// Adds last axes.
    pub fn extend_from_slice(&mut self, items: &[T]) {
        self.extend(items.iter().copied());
    }

    /// Adds an axis before `axis`.
    #[inline]
    pub fn insert(&mut self, axis: usize, mut item: T) {
        self[axis..].iter_mut().for_each(|later| item = std::mem::replace(later, item));
        self.push(item);
    }

    /// Drops `axis`, and returns its item.
    pub fn remove(&mut self, axis: usize) -> T {
        let item = self[axis];
        self.remove_all(axis..axis + 1);
        item
    }

    /// Drops `axes`.
    pub fn remove_all(&mut self, axes: Range<usize>) {
        if !axes.is_empty() {
            let (old, gap) = (&self[..], axes.len());
            let kept = |axis| old[if axis < axes.start { axis } else { axis + gap }];
            *self = Self::from_fn(old.len() - gap, kept);
        }
    }
}

impl<T> Deref for AxisVec<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.0 {
            Held::Inline(len, items) => &items[..INLINE.min((*len).into())],
            Held::Heap(items) => items,
        }
    }
}

impl<T> DerefMut for AxisVec<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            Held::Inline(len, items) => &mut items[..INLINE.min((*len).into())],
            Held::Heap(items) => items,
        }
    }
}

impl<T: Copy + Default> Default for AxisVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Copy + Default> From<&[T]> for AxisVec<T> {
    fn from(items: &[T]) -> Self {
        Self::from_slice(items)
    }
}

impl<T: Copy + Default, const N: usize> From<[T; N]> for AxisVec<T> {
    fn from(items: [T; N]) -> Self {
        Self::from_slice(&items)
    }
}

impl<T: Copy + Default> From<Vec<T>> for AxisVec<T> {
    fn from(items: Vec<T>) -> Self {
        Self::from_slice(&items)
    }
}

impl<T> AsRef<[T]> for AxisVec<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Copy + Default> Extend<T> for AxisVec<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

impl<T: Copy + Default> FromIterator<T> for AxisVec<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::new();
        list.extend(items);
        list
    }
}

impl<'a, T> IntoIterator for &'a AxisVec<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: PartialEq> PartialEq for AxisVec<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other)
    }
}

impl<T: Eq> Eq for AxisVec<T> {}

impl<T: Hash> Hash for AxisVec<T> {
    #[inline(never)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self[..].hash(state);
    }
}

impl<T: fmt::Debug> fmt::Debug for AxisVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_changes_as_a_vec_does(
            mut expected in vec(any::<usize>(), 0..2 * INLINE),
            steps in vec(any::<[usize; 3]>(), 0..20),
        ) {
            let mut list = AxisVec::from_slice(&expected);
            for [kind, place, item] in steps {
                let axis = place % (expected.len() + 1);
                if kind % 3 == 0 {
                    let axes = axis..expected.len().min(axis + item % 4);
                    list.remove_all(axes.clone());
                    expected.drain(axes);
                } else {
                    list.insert(axis, item);
                    expected.insert(axis, item);
                }
                prop_assert_eq!(&list[..], &expected[..]);
                prop_assert_eq!(&list, &expected.iter().copied().collect());
            }
        }
    }
}
