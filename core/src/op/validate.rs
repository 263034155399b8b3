//! Holding an op from a file to the promises that [`op`](super) makes to a backend.
//!
//! Layouts are checked first, with arithmetic that cannot overflow, so that the rest may use them.

use super::{Access, Fused, Op, Operand, Use};
use crate::{Arith, DType, Layout};

/// Printing a tensor of eight axes makes a map over sixteen.
const MOST_AXES: usize = 16;
/// The most elements of a layout, and the largest stride and address.
const MOST_ELEMENTS: usize = power_of_two(36);
/// The most terms in all of an op's sums.
pub const MOST_TERMS: usize = power_of_two(42);
/// The most bytes that an op writes, which a file asks for without holding them.
const LARGEST_OUTPUT: usize = power_of_two(32);
const MOST_OPERANDS: usize = 12;

/// A limit, or on 32 bits one that leaves room for the bytes of so many elements, and for a sum of two.
const fn power_of_two(exponent: u32) -> usize {
    1 << if usize::BITS >= 64 { exponent } else { 27 }
}

/// The outcome of a check. An error says what is wrong.
pub type Checked = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($fault:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($fault)+));
        }
    };
}
pub(super) use require;

impl Op {
    /// Checks the op on buffers of these `sizes` in bytes. One that it only writes has none.
    pub fn validate(&self, sizes: &[Option<usize>]) -> Checked {
        let uses = self.uses();
        for used in &uses {
            layout(&used.operand.layout, None)?;
            layout(&used.operand.layout, used.indexed)?;
        }
        for input in self.expressions().into_iter().flat_map(|fused| &fused.inputs) {
            layout(&input.layout, None)?;
        }
        require!(self.fits(MOST_OPERANDS, DType::ALL), "it has more than {MOST_OPERANDS} operands");
        buffers(self, &uses, sizes)?;
        self.description().validate()
    }
}

/// Checks a layout, with the extent and the step of its `indexed` axis.
pub fn layout(layout: &Layout, indexed: Option<(usize, isize)>) -> Checked {
    let Layout { shape, strides, offset } = layout;
    require!(
        shape.len() == strides.len() && shape.len() <= MOST_AXES,
        "a layout needs a stride for each of its axes, which are {MOST_AXES} at most"
    );
    require!(
        !shape.contains(&0) && volume(shape) <= MOST_ELEMENTS,
        "the shape {shape:?} is empty or too large"
    );
    let mut ends = [*offset as i128; 2];
    for (size, stride) in layout.axes().chain(indexed) {
        require!(
            (1..=MOST_ELEMENTS).contains(&size) && stride.unsigned_abs() <= MOST_ELEMENTS,
            "an axis of {size} elements, {stride} apart, is empty or too large"
        );
        ends[usize::from(stride > 0)] += (size as i128 - 1) * stride as i128;
    }
    require!(
        ends[0] >= 0 && ends[1] <= MOST_ELEMENTS as i128,
        "a layout reaches the addresses {ends:?}"
    );
    Ok(())
}

pub fn volume(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |volume, &size| volume.saturating_mul(size))
}

fn buffers(op: &Op, uses: &[Use], sizes: &[Option<usize>]) -> Checked {
    let mut written = 0;
    for (index, used) in uses.iter().enumerate() {
        let (slot, end) = (used.operand.slot, used.bytes().end);
        require!(slot < sizes.len(), "there is no slot {slot}");
        if used.access == Access::Read {
            let size = sizes[slot].unwrap_or(0);
            require!(end <= size, "it reads {end} bytes of slot {slot}, which has {size}");
            continue;
        }
        written += end;
        require!(written <= LARGEST_OUTPUT, "it writes more than {LARGEST_OUTPUT} bytes");
        // Where the values of a scatter's row go is for its indices to say.
        let layout = &used.operand.layout;
        require!(used.indexed.is_some() || !layout.may_overlap(), "an output overlaps itself");
        let is_dense = |layout: &Layout| layout.offset == 0 && layout.is_contiguous();
        let is_swapped =
            matches!(op, Op::Attention(_) | Op::AttentionBackward(_)) && layout.rank() == 4;
        require!(
            used.access == Access::Update
                || is_dense(layout)
                || is_swapped && is_dense(&layout.transpose(1, 2)),
            "an output is not contiguous"
        );
        for other in uses[..index].iter().filter(|other| other.operand.slot == slot) {
            let in_place = other.access == Access::Read && other.operand == used.operand;
            let is_beside = other.access == Access::Update
                && other.operand.dtype == used.operand.dtype
                && !other.operand.layout.intersects(layout);
            let is_batch = matches!(op, Op::MapBatch(_));
            require!(
                in_place && (is_batch || matches!(op, Op::Map(_) | Op::ScatterReduce(_)))
                    || is_batch && is_beside,
                "an output shares slot {slot}"
            );
        }
    }
    Ok(())
}

/// The shape of an operand that has `N` axes.
pub fn axes<const N: usize>(operand: &Operand) -> Result<[usize; N], String> {
    let shape = &operand.layout.shape;
    shape[..].try_into().map_err(|_| format!("an operand is {shape:?}, but needs {N} axes"))
}

pub fn is(operand: &Operand, dtype: DType, shape: &[usize]) -> Checked {
    let Operand { dtype: found, layout, .. } = operand;
    require!(
        (*found, &layout.shape[..]) == (dtype, shape),
        "an operand is {found} {:?}, but must be {dtype} {shape:?}",
        layout.shape
    );
    Ok(())
}

pub fn same_arithmetic(a: DType, b: DType) -> Checked {
    require!(Arith::of(a) == Arith::of(b), "{a} and {b} are not computed in one type");
    Ok(())
}

pub fn terms(output: &Operand, each: usize) -> Checked {
    let count = output.layout.numel().saturating_mul(each);
    require!(count <= MOST_TERMS, "its sums have more than {MOST_TERMS} terms");
    Ok(())
}

pub fn positions(length: usize) -> Checked {
    require!(length <= i32::MAX as usize, "i32 indices cannot count {length} elements");
    Ok(())
}

/// Checks the operands of a product, and the `epilogue` that makes its `first` output and the `others`.
pub fn product(
    [a, b]: [&Operand; 2],
    epilogue: &Fused,
    first: &Operand,
    others: &[Operand],
) -> Checked {
    same_arithmetic(a.dtype, b.dtype)?;
    let shape = &first.layout.shape;
    let roots = epilogue.validate(shape, Some(a.dtype), 1 + others.len())?;
    [first]
        .into_iter()
        .chain(others)
        .zip(roots)
        .try_for_each(|(output, root)| is(output, root, shape))
}
