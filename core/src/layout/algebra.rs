//! Merging axes, and laying one layout over another.

use std::ops::Range;

use super::{Layout, Shape, Strides};

/// Rewrites `axes` of layouts that share one shape as few axes as they all allow, keeping the
/// order of the elements, and returns how many those are. At least one stays, even if `axes` is
/// empty. An axis of size 1 stays only as that one.
pub fn merge_axes(layouts: &mut [&mut Layout], axes: Range<usize>) -> usize {
    let mut kept = axes.start;
    for axis in axes.clone() {
        let Some(size) = layouts.first().map(|layout| layout.shape[axis]) else { break };
        if size == 1 {
            continue;
        }
        let joins =
            |layout: &&mut Layout| layout.strides[kept - 1] == layout.strides[axis] * size as isize;
        let joined = kept > axes.start && layouts.iter().all(joins);
        kept += usize::from(!joined);
        for layout in layouts.iter_mut() {
            layout.shape[kept - 1] = if joined { layout.shape[kept - 1] * size } else { size };
            layout.strides[kept - 1] = layout.strides[axis];
        }
    }
    for layout in layouts {
        layout.shape.remove_all(kept..axes.end);
        layout.strides.remove_all(kept..axes.end);
        if kept == axes.start {
            layout.shape.insert(kept, 1);
            layout.strides.insert(kept, 0);
        }
    }
    (kept - axes.start).max(1)
}

impl Layout {
    /// The same elements in the same order under `shape`, if strides can describe that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        Self::contiguous(shape).over(self)
    }

    /// Reads this layout's addresses as row-major positions in `base`, and returns the layout that
    /// reaches the same elements of `base` directly, if strides can describe that.
    pub fn over(&self, base: &Self) -> Option<Self> {
        if self.shape.contains(&0) {
            return Some(Self::contiguous(&self.shape));
        }
        if base.is_contiguous() {
            // What follows would find the same, and this is nearly every case.
            let stride = |axis| if self.shape[axis] == 1 { 0 } else { self.strides[axis] };
            let (shape, offset) = (self.shape.clone(), base.offset + self.offset);
            return Some(Self { shape, strides: Strides::from_fn(self.rank(), stride), offset });
        }
        let mut base = base.clone();
        let rank = base.rank();
        merge_axes(&mut [&mut base], 0..rank);

        // A position is a number whose digits are the indices into `base`. A step of ours is a
        // fixed step of `base` as long as no digit ever carries or borrows.
        let digits = |mut position: usize| -> Shape {
            let digit = |&size: &usize| {
                let digit = position % size;
                position /= size;
                digit
            };
            base.shape.iter().rev().map(digit).collect()
        };
        let mut lowest = digits(self.offset);
        let mut highest = lowest.clone();
        let mut strides = Strides::new();
        for (size, stride) in self.axes() {
            let step = if size == 1 { 0 } else { stride.unsigned_abs() };
            let mut distance = 0;
            for (place, &digit) in digits(step).iter().enumerate() {
                let axis = base.rank() - 1 - place;
                if stride < 0 {
                    lowest[place] = lowest[place].checked_sub(digit * (size - 1))?;
                } else {
                    highest[place] += digit * (size - 1);
                }
                if highest[place] >= base.shape[axis] {
                    return None;
                }
                distance += digit as isize * base.strides[axis];
            }
            strides.push(distance * stride.signum());
        }
        Some(Self { shape: self.shape.clone(), strides, offset: base.address(self.offset) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn addresses(layout: &Layout) -> Vec<usize> {
        (0..layout.numel()).map(|position| layout.address(position)).collect()
    }

    /// Up to four views of `layout`, each picked by three arbitrary numbers.
    fn viewed(mut layout: Layout, views: &[[usize; 3]]) -> Layout {
        for &[kind, a, b] in views {
            let axis = a % layout.rank();
            let size = layout.shape[axis];
            layout = match kind % 5 {
                0 => layout.transpose(axis, b % layout.rank()),
                1 => layout.flip(axis),
                2 => layout.narrow(axis, b % size, size - b % size),
                3 => layout.slice(axis, 0, size.div_ceil(2), 2),
                _ => layout.insert(axis, 1 + b % 3, 0),
            };
        }
        layout
    }

    fn views() -> impl Strategy<Value = Vec<[usize; 3]>> {
        vec(any::<[usize; 3]>(), 0..5)
    }

    fn layouts() -> impl Strategy<Value = Layout> {
        (vec(1..6usize, 1..4), views())
            .prop_map(|(shape, views)| viewed(Layout::contiguous(&shape), &views))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::with_cases(2000)
        })]

        #[test]
        fn merging_keeps_the_addresses(layout in layouts(), split in 0..8usize) {
            let (mut merged, rank) = (layout.clone(), layout.rank());
            let split = split.min(rank);
            let trailing = merge_axes(&mut [&mut merged], split..rank);
            let leading = merge_axes(&mut [&mut merged], 0..split);
            prop_assert_eq!(merged.rank(), leading + trailing);
            prop_assert_eq!(addresses(&merged), addresses(&layout));
        }

        #[test]
        fn any_view_of_the_same_axes_lies_over_a_layout(base in layouts(), views in views()) {
            let view = viewed(Layout::contiguous(&base.shape), &views);
            let direct = view.over(&base).expect("no axes were joined");
            prop_assert_eq!(addresses(&direct), addresses(&viewed(base, &views)));
        }

        #[test]
        fn a_view_of_a_reshape_is_right_or_refused(base in layouts(), views in views()) {
            let mut shape = base.shape.clone();
            shape.rotate_left(1);
            let view = viewed(Layout::contiguous(&shape), &views);
            if let Some(direct) = view.over(&base) {
                let expected: Vec<_> = addresses(&view).iter().map(|&at| base.address(at)).collect();
                prop_assert_eq!(addresses(&direct), expected);
            }
        }

        #[test]
        fn the_predicates_describe_the_addresses(layout in layouts()) {
            let mut all = addresses(&layout);
            prop_assert_eq!(layout.is_contiguous(), all.windows(2).all(|at| at[1] == at[0] + 1));
            all.sort_unstable();
            prop_assert_eq!(layout.span(), all[0]..all[all.len() - 1] + 1);
            prop_assert_eq!(layout.may_overlap(), all.windows(2).any(|at| at[0] == at[1]));
        }
    }

    #[test]
    fn a_transposed_layout_splits_but_does_not_flatten() {
        let transposed = Layout::contiguous(&[4, 6]).transpose(0, 1);
        assert_eq!(transposed.reshape(&[2, 3, 4]).unwrap().strides[..], [3, 1, 6]);
        assert_eq!(transposed.reshape(&[24]), None);
    }
}
