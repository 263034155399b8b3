//! Layouts as sets of addresses: whether two intersect, and what is left of one without another.
//!
//! Whether two layouts share an address is a bounded linear Diophantine equation, which is NP-hard in
//! general. The slices of one tensor take a few steps. A search that takes too many gives up, and
//! errs towards an intersection.

use smallvec::SmallVec;

use super::Layout;

/// The steps after which a search gives up.
const MAX_STEPS: usize = 4096;

/// A stride, and the most times that it is taken.
type Term = (usize, usize);

impl Layout {
    /// Whether the two may have an address in common.
    pub fn intersects(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.span(), other.span());
        if ours.start >= theirs.end || theirs.start >= ours.end {
            return false;
        }
        // Walking up from our lowest address and down from their highest, the two must meet.
        let mut terms: SmallVec<[Term; 12]> = self.terms().chain(other.terms()).collect();
        terms.sort_unstable();
        terms.dedup_by(|&mut (long, count), (short, most)| {
            let fills_the_gaps = long.is_multiple_of(*short) && long / *short <= *most + 1;
            *most += if fills_the_gaps { long / *short * count } else { 0 };
            fills_the_gaps
        });
        is_sum_of(&terms, theirs.end - 1 - ours.start, &mut { MAX_STEPS })
    }

    /// Layouts that together have every address of this one that `hole` lacks. Unless the two are
    /// finely interleaved, they have no others. `hole` repeats no address.
    pub fn without(&self, hole: &Self) -> Vec<Self> {
        let (span, gaps) = (hole.span(), hole.gaps());
        let own = self.span();
        if self.is_contiguous() && own.start <= span.start && span.end <= own.end {
            let run = |offset: usize, end| Self { offset, ..Self::contiguous(&[end - offset]) };
            let around = [run(own.start, span.start), run(span.end, own.end)];
            return around.into_iter().filter(|run| run.numel() > 0).chain(gaps).collect();
        }
        let is_in_hole = |piece: &Self| {
            let own = piece.span();
            span.start <= own.start
                && own.end <= span.end
                && !gaps.iter().any(|gap| piece.intersects(gap))
        };
        let (mut left, mut undecided) = (Vec::new(), vec![self.clone()]);
        for _ in 0..MAX_STEPS {
            let Some(piece) = undecided.pop() else { return left };
            if !piece.intersects(hole) {
                left.push(piece);
            } else if !is_in_hole(&piece) {
                match piece.halves(hole) {
                    Some(halves) => undecided.extend(halves),
                    None => left.push(piece),
                }
            }
        }
        vec![self.clone()]
    }

    fn terms(&self) -> impl Iterator<Item = Term> {
        let moving = self.axes().filter(|&(size, stride)| size > 1 && stride != 0);
        moving.map(|(size, stride)| (stride.unsigned_abs(), size - 1))
    }

    /// The addresses inside the span that the layout skips. It repeats none.
    fn gaps(&self) -> Vec<Self> {
        let mut terms: Vec<_> = self.terms().collect();
        terms.sort_unstable();
        let (mut gaps, mut block) = (Vec::new(), 1);
        for (place, &(stride, most)) in terms.iter().enumerate() {
            if stride > block {
                let outer = terms[place + 1..].iter().map(|&(stride, most)| (most + 1, stride));
                let axes = [(stride - block, 1), (most, stride)].into_iter().chain(outer);
                gaps.push(Self {
                    shape: axes.clone().map(|(size, _)| size).collect(),
                    strides: axes.map(|(_, stride)| stride as isize).collect(),
                    offset: self.span().start + block,
                });
            }
            block += stride * most;
        }
        gaps
    }

    /// The layout cut in two: along an axis that sticks out of `hole` if one does, else its longest.
    fn halves(&self, hole: &Self) -> Option<[Self; 2]> {
        let sticks_out = |axis: usize| {
            [0, self.shape[axis] - 1].iter().any(|&end| !self.narrow(axis, end, 1).intersects(hole))
        };
        let long = (0..self.rank()).filter(|&axis| self.shape[axis] > 1);
        let axis = long.max_by_key(|&axis| (sticks_out(axis), self.shape[axis]))?;
        let (size, half) = (self.shape[axis], self.shape[axis] / 2);
        Some([self.narrow(axis, 0, half), self.narrow(axis, half, size - half)])
    }
}

/// Whether `total` may be a sum of the strides of `terms`, which ascend.
fn is_sum_of(terms: &[Term], total: usize, steps: &mut usize) -> bool {
    let Some((&(stride, most), shorter)) = terms.split_last() else { return total == 0 };
    if !total.is_multiple_of(shorter.iter().fold(stride, |common, term| gcd(common, term.0))) {
        return false;
    }
    let reach: usize = shorter.iter().map(|(stride, most)| stride * most).sum();
    let mut counts = total.saturating_sub(reach).div_ceil(stride)..=most.min(total / stride);
    counts.any(|count| {
        *steps = steps.saturating_sub(1);
        *steps == 0 || is_sum_of(shorter, total - count * stride, steps)
    })
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn addresses(layout: &Layout) -> BTreeSet<usize> {
        (0..layout.numel()).map(|position| layout.address(position)).collect()
    }

    /// Slices, with steps of either sign, of one buffer under several shapes.
    fn windows() -> impl Strategy<Value = Layout> {
        let shapes = prop::sample::select(vec![[1, 1, 120], [4, 5, 6], [1, 8, 15], [10, 3, 4]]);
        (shapes, any::<[(usize, usize, usize, bool); 3]>()).prop_map(|(shape, cuts)| {
            let cut = |layout: Layout, (axis, (start, len, step, flips)): (usize, (usize, usize, usize, bool))| {
                let (start, step) = (start % shape[axis], 1 + step % 3);
                let len = 1 + len % (shape[axis] - start).div_ceil(step);
                let layout = layout.slice(axis, start, len, step as isize);
                if flips { layout.flip(axis) } else { layout }
            };
            cuts.into_iter().enumerate().fold(Layout::contiguous(&shape), cut)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::with_cases(4000)
        })]

        #[test]
        fn windows_behave_as_their_sets_of_addresses(a in windows(), b in windows()) {
            let (ours, theirs) = (addresses(&a), addresses(&b));
            prop_assert_eq!(a.intersects(&b), !ours.is_disjoint(&theirs));
            let left: BTreeSet<_> = a.without(&b).iter().flat_map(addresses).collect();
            prop_assert_eq!(left, &ours - &theirs);
        }
    }

    #[test]
    fn large_windows_take_few_steps() {
        let matrix = Layout::contiguous(&[1 << 20, 1 << 10]);
        let (left, right) = (matrix.narrow(1, 0, 2), matrix.narrow(1, 2, 2));
        assert!(!left.intersects(&right.slice(0, 0, 1 << 19, 2)));
        let rest = matrix.narrow(1, 0, 5).without(&left);
        assert_eq!(rest.iter().map(Layout::numel).sum::<usize>(), 3 << 20);
        let rest = Layout::contiguous(&[1 << 30]).without(&right);
        assert_eq!(rest.iter().map(Layout::numel).sum::<usize>(), 1022 << 20);
    }
}
