//! What an op has to do, whichever kernels do it: the numerators of a profile's rates.

use crate::Site;
use crate::dtype::byte_len;
use crate::op::{Access, Op, Use};

/// The public functions whose work `op` does, in the order that they were called.
pub fn callers(op: &Op) -> Vec<&'static str> {
    let fused = op.expressions().into_iter().flat_map(|fused| fused.sites.iter().copied());
    let mut names = Vec::new();
    for site in fused.chain([Site::current()]).flatten() {
        if !names.contains(&site.op) {
            names.push(site.op);
        }
    }
    names
}

/// The bytes of the operands. An element that is repeated counts once, and an output of a user's
/// kernel only as written.
pub fn bytes(op: &Op) -> u64 {
    let size = |Use { operand, indexed, .. }: &Use| {
        let layout = &operand.layout;
        let moving = layout.axes().filter(|&(_, stride)| stride != 0).map(|(size, _)| size);
        let distinct = moving.product::<usize>().min(layout.span().len());
        byte_len(operand.dtype, if indexed.is_some() { layout.numel() } else { distinct }) as u64
    };
    op.uses().iter().filter(|used| used.is_result || used.access == Access::Read).map(size).sum()
}
