//! Holding an op from a file to the promises that [`twinsor_core::op`] makes to a backend.
//!
//! Layouts are checked first, with arithmetic that cannot overflow, so that the rest may use them.

use twinsor_core::op::{Attention, Conv, Fused, Indexed, Op, Operand, Reduction};
use twinsor_core::{Arith, Layout};

use super::expression::expression;
use crate::DType;
use crate::parity::twin::numerics::Numeric;
use crate::parity::twin::operands::{self, Access, Use};

/// Printing a tensor of eight axes makes a map over sixteen.
const MOST_AXES: usize = 16;
/// The most elements of a layout, and the largest stride and address.
const MOST_ELEMENTS: usize = 1 << 36;
/// The most terms in all of an op's sums.
pub const MOST_TERMS: usize = 1 << 42;
/// The most bytes that an op writes, which a file asks for without holding them.
const LARGEST_OUTPUT: usize = 1 << 32;
const MOST_OPERANDS: usize = 12;

pub type Checked = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($fault:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($fault)+));
        }
    };
}
pub(crate) use require;

/// Checks `op` on buffers of these `sizes` in bytes. One that it only writes has none.
pub fn validate(op: &Op, sizes: &[Option<usize>]) -> Checked {
    require!(!matches!(op, Op::Custom(_)), "it is a user's own kernel");
    let uses = operands::uses(op);
    for used in &uses {
        layout(&used.operand.layout, None)?;
        layout(&used.operand.layout, used.indexed)?;
    }
    for input in op.fused().into_iter().flat_map(|fused| &fused.inputs) {
        layout(&input.layout, None)?;
    }
    buffers(op, &uses, sizes)?;
    shapes(op)?;
    require!(
        operands::fits(op, MOST_OPERANDS, DType::ALL),
        "it has more than {MOST_OPERANDS} operands"
    );
    Ok(())
}

/// Checks a layout, with the extent and the step of its `indexed` axis.
fn layout(layout: &Layout, indexed: Option<(usize, isize)>) -> Checked {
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
        let is_swapped = matches!(op, Op::Attention(_)) && layout.rank() == 4;
        require!(
            used.access == Access::Update
                || is_dense(layout)
                || is_swapped && is_dense(&layout.transpose(1, 2)),
            "an output is not contiguous"
        );
        for other in uses[..index].iter().filter(|other| other.operand.slot == slot) {
            let in_place = other.access == Access::Read && other.operand == used.operand;
            require!(in_place && matches!(op, Op::Map(_)), "an output shares slot {slot}");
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

/// Checks the shapes, dtypes and settings that are particular to each kind of op.
fn shapes(op: &Op) -> Checked {
    match op {
        Op::Map(op) => {
            let shape = op.outputs.first().map_or(&[][..], |output| &output.layout.shape);
            require!(!shape.is_empty(), "a map needs an output with an axis");
            let roots = expression(&op.values, shape, None, op.outputs.len())?;
            op.outputs.iter().zip(roots).try_for_each(|(output, root)| is(output, root, shape))
        }
        Op::Reduce(op) => {
            let kept = op.output.layout.rank();
            require!(
                (1..op.shape.len().min(MOST_AXES)).contains(&kept),
                "a reduction keeps at least one axis, and reduces at least one"
            );
            let strides = op.shape.iter().map(|_| 0).collect();
            layout(&Layout { shape: op.shape.clone(), strides, offset: 0 }, None)?;
            let root = expression(&op.values, &op.shape, None, 1)?[0];
            if let Reduction::Fold(_) = op.reduction {
                same_arithmetic(root, op.output.dtype)?;
                return is(&op.output, op.output.dtype, &op.shape[..kept]);
            }
            positions(volume(&op.shape[kept..]))?;
            is(&op.output, DType::I32, &op.shape[..kept])
        }
        Op::Scan(op) => {
            let shape = axes::<3>(&op.input)?;
            op.restarts.iter().try_for_each(|restarts| is(restarts, DType::Bool, &shape))?;
            same_arithmetic(op.input.dtype, op.output.dtype)?;
            is(&op.output, op.output.dtype, &shape)
        }
        Op::Sort(op) => {
            let shape = axes::<2>(&op.input)?;
            positions(shape[1])?;
            is(&op.values, op.input.dtype, &shape).and(is(&op.indices, DType::I32, &shape))
        }
        Op::Gather(op) => indexed(&op.source, &op.output),
        Op::Scatter(op) => {
            indexed(&op.target, &op.values).and(is(&op.mask, DType::Bool, &op.values.layout.shape))
        }
        Op::Matmul(op) => {
            let (shape, left) = (&op.output.layout.shape[..], &op.lhs.layout.shape[..]);
            let ([batch @ .., rows, columns], [_, _, .., depth]) = (shape, left) else {
                return Err("a matrix product needs at least three axes".into());
            };
            is(&op.lhs, op.lhs.dtype, &[batch, &[*rows, *depth]].concat())?;
            is(&op.rhs, op.rhs.dtype, &[batch, &[*depth, *columns]].concat())?;
            terms(&op.output, *depth).and(product([&op.lhs, &op.rhs], &op.epilogue, &op.output))
        }
        Op::Softmax(op) => {
            require!(op.input.dtype.is_float(), "a softmax needs floats");
            is(&op.output, op.input.dtype, &axes::<3>(&op.input)?)
        }
        Op::Normalize(op) => {
            let (dtype, shape) = (op.input.dtype, axes::<2>(&op.input)?);
            require!(dtype.is_float(), "a normalisation needs floats");
            same_arithmetic(dtype, op.eps.arith().dtype())?;
            op.weight.iter().chain(&op.bias).try_for_each(|row| is(row, dtype, &shape[1..]))?;
            is(&op.output, dtype, &shape)
        }
        Op::Conv(op) => convolution(op),
        Op::Attention(op) => attention(op),
        Op::Fft(op) => op.validate(),
        Op::SparseProduct(op) => op.validate(),
        Op::Factor(op) => op.validate(),
        Op::Custom(_) => Ok(()),
    }
}

pub fn positions(length: usize) -> Checked {
    require!(length <= i32::MAX as usize, "i32 indices cannot count {length} elements");
    Ok(())
}

fn indexed(op: &Indexed, values: &Operand) -> Checked {
    let shape = &op.base.layout.shape;
    require!(!shape.is_empty() && op.index.dtype.is_integer(), "indices are integers with an axis");
    is(&op.index, op.index.dtype, shape)?;
    is(&op.fault, DType::U32, &[]).and(is(values, op.base.dtype, shape))
}

fn product([a, b]: [&Operand; 2], epilogue: &Fused, output: &Operand) -> Checked {
    same_arithmetic(a.dtype, b.dtype)?;
    let shape = &output.layout.shape;
    is(output, expression(epilogue, shape, Some(a.dtype), 1)?[0], shape)
}

fn convolution(op: &Conv) -> Checked {
    let [batch, groups, channels, extents @ ..] = axes::<6>(&op.input)?;
    let [_, filters, _, taps @ ..] = axes::<6>(&op.weight)?;
    let [_, _, _, sizes @ ..] = axes::<6>(&op.output)?;
    is(&op.weight, op.weight.dtype, &[[groups, filters, channels], taps].concat())?;
    is(&op.output, op.output.dtype, &[[batch, groups, filters], sizes].concat())?;
    for (axis, slide) in op.slides.iter().enumerate() {
        let mut reach = slide.padding.unsigned_abs();
        let factors = [slide.stride, slide.dilation, slide.input_dilation];
        for (count, factor) in [sizes[axis], taps[axis], extents[axis]].into_iter().zip(factors) {
            require!(factor == 1 || factor > 1 && count > 1, "a slide has the factor {factor}");
            reach = reach.saturating_add((count - 1).saturating_mul(factor));
        }
        require!(reach < i32::MAX as usize, "a slide reaches past 2^31 places");
    }
    terms(&op.output, channels * volume(&taps))?;
    product([&op.input, &op.weight], &op.epilogue, &op.output)
}

fn attention(op: &Attention) -> Checked {
    let ([batch, heads, queries, depth], dtype) = (axes(&op.query)?, op.query.dtype);
    let [_, key_heads, keys, width] = axes(&op.value)?;
    require!(dtype.is_float(), "attention needs floats");
    require!(heads.is_multiple_of(key_heads), "{key_heads} key heads cannot serve {heads} heads");
    is(&op.key, dtype, &[batch, key_heads, keys, depth])?;
    is(&op.value, dtype, &[batch, key_heads, keys, width])?;
    is(&op.output, dtype, &[batch, heads, queries, width])?;
    if let Some(mask) = &op.mask {
        is(mask, mask.dtype, &[batch, heads, queries, keys])?;
        if mask.dtype != DType::Bool {
            same_arithmetic(mask.dtype, dtype)?;
        }
    }
    let diagonals = -(queries as isize)..keys as isize - 1;
    require!(op.diagonal.is_none_or(|at| diagonals.contains(&at)), "the diagonal is out of range");
    same_arithmetic(dtype, op.scale.arith().dtype())?;
    terms(&op.output, keys).and(terms(&op.query, keys))
}
