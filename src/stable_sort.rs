//! A stable sort that is compiled once. The standard one is compiled anew for each call, and takes as long to build as a
//! whole family of ops. So that is left to the loops whose time it decides.

use std::cmp::Ordering;

pub(crate) trait StableSort<T> {
    fn stable_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn stable_sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.stable_sort_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> StableSort<T> for [T] {
    fn stable_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let swaps = swaps_to_sort(self.len(), &|a, b| compare(&self[a], &self[b]));
        for (place, other) in swaps.into_iter().enumerate() {
            self.swap(place, other);
        }
    }
}

/// What each of `count` places is swapped with in turn, to bring the elements into order.
#[inline(never)]
fn swaps_to_sort(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    let (mut place_of, mut held_at) = (order.clone(), order.clone());
    order.sort_by(|&a, &b| compare(a, b));
    for place in 0..count {
        let (from, displaced) = (place_of[order[place]], held_at[place]);
        (order[place], held_at[from], place_of[displaced]) = (from, displaced, from);
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn it_agrees_with_the_standard_sort(mut pairs: Vec<(u8, u8)>) {
            let mut expected = pairs.clone();
            expected.sort_by_key(|pair| pair.0 % 5);
            pairs.stable_sort_by_key(|pair| pair.0 % 5);
            assert_eq!(pairs, expected);
        }
    }
}
