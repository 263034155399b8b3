//! What an op has to do, whichever kernels do it: the numerators of a profile's rates.

use crate::Site;
use crate::dtype::byte_len;
use crate::op::{Access, Op, Use};

/// What `name` gives for the calls whose work `op` does: each once, in the order that they were made.
pub fn callers<T: PartialEq>(op: &Op, name: impl Fn(Site) -> Option<T>) -> Vec<T> {
    let fused = op.expressions().into_iter().flat_map(|fused| fused.sites.iter().copied());
    let mut names = Vec::new();
    for name in fused.chain([Site::current()]).flatten().filter_map(name) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// The bytes of the operands. An element that is repeated counts once, and an output of a user's
/// kernel only as written. Of a scatter's target, no more count than its indices can name.
pub fn bytes(op: &Op) -> u64 {
    let size = |Use { operand, indexed, .. }: &Use| {
        let layout = &operand.layout;
        let moving = layout.axes().filter(|&(_, stride)| stride != 0).map(|(size, _)| size);
        let distinct = moving.product::<usize>().min(layout.span().len());
        let touched = match op {
            Op::ScatterReduce(op) if *operand == op.target => distinct.min(op.index.layout.numel()),
            _ if indexed.is_some() => layout.numel(),
            _ => distinct,
        };
        byte_len(operand.dtype, touched) as u64
    };
    op.uses().iter().filter(|used| used.is_result || used.access == Access::Read).map(size).sum()
}
