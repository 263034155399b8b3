//! Holding an expression from a file to the rules of [`expr`](crate::expr).

use super::Fused;
use super::validate::require;
use crate::DType;
use crate::dtype::widened;
use crate::expr::{Binary, Node, NodeId, NodeRule, Unary};

const MOST_NODES: usize = NodeId::MAX as usize;
const MOST_SCALARS: usize = 24;

impl Fused {
    /// Checks an expression over `shape` with so many roots, which follows a product of operands of the
    /// dtype `product` if there is one. Gives the dtypes of its roots.
    pub(super) fn validate(
        &self,
        shape: &[usize],
        product: Option<DType>,
        count: usize,
    ) -> Result<Vec<DType>, String> {
        let roots = self.validate_with_folds(shape, product, count)?;
        require!(self.expr.folds().next().is_none(), "it has a fold, but no rows");
        Ok(roots)
    }

    /// [`validate`](Self::validate) for an expression that may have folds.
    pub(super) fn validate_with_folds(
        &self,
        shape: &[usize],
        product: Option<DType>,
        count: usize,
    ) -> Result<Vec<DType>, String> {
        let Self { expr, inputs, scalars, .. } = self;
        require!(expr.nodes.len() <= MOST_NODES, "it has more than {MOST_NODES} nodes");
        require!(scalars.len() <= MOST_SCALARS, "it has more than {MOST_SCALARS} scalars");
        for (number, input) in (0..).zip(inputs) {
            require!(
                input.layout.shape[..] == *shape,
                "input {number} is not of the shape {shape:?}"
            );
            let is_used = expr.nodes.iter().any(|node| node.rule == NodeRule::Input(number));
            require!(is_used, "no node reads input {number}");
            let holds_addresses = input.dtype == DType::I64
                || input.dtype == DType::I32 && input.layout.span().end - 1 <= i32::MAX as usize;
            require!(
                input.slot.is_some() || holds_addresses,
                "input {number} cannot hold positions"
            );
        }
        for (id, node) in expr.nodes.iter().enumerate() {
            let earlier = |&operand: &u8| Some(expr.nodes[..id].get(usize::from(operand))?.dtype);
            let operands: Option<Vec<_>> = node.rule.operands().iter().map(earlier).collect();
            let fits = operands.is_some_and(|operands| is_typed(*node, &operands, self, product));
            require!(fits, "node {id} has operands that are missing or of the wrong dtype");
        }
        let products = expr.nodes.iter().filter(|node| node.rule == NodeRule::Product).count();
        require!(products == usize::from(product.is_some()), "it has {products} product nodes");
        let roots = expr.roots.iter().map(|&root| Some(expr.nodes.get(usize::from(root))?.dtype));
        let roots = roots.collect::<Option<Vec<_>>>().filter(|roots| roots.len() == count);
        roots.ok_or(format!("its roots are not {count} of its nodes"))
    }
}

/// Whether `node` is one that the core could make from operands of these dtypes.
fn is_typed(
    Node { rule, dtype }: Node,
    operands: &[DType],
    fused: &Fused,
    product: Option<DType>,
) -> bool {
    use Binary::*;
    let all_in =
        |dtypes: &[DType], like: DType| dtypes.iter().all(|&own| widened(own) == widened(like));
    match rule {
        NodeRule::Input(input) => {
            fused.inputs.get(usize::from(input)).is_some_and(|it| it.dtype == dtype)
        }
        NodeRule::Scalar(scalar) => {
            fused.scalars.get(usize::from(scalar)).is_some_and(|it| it.arith().dtype() == dtype)
        }
        NodeRule::Product => product.is_some_and(|operand| all_in(&[operand], dtype)),
        NodeRule::Cast(_) => true,
        NodeRule::Unary(Unary::IsNan, _) => operands[0].is_float() && dtype == DType::Bool,
        NodeRule::Unary(Unary::Neg | Unary::Abs, _) => all_in(operands, dtype),
        NodeRule::Unary(function, _) => {
            all_in(operands, dtype) && dtype.is_float() != (function == Unary::Not)
        }
        NodeRule::Binary(Eq | Ne | Lt | Le, _) => {
            all_in(operands, operands[0]) && dtype == DType::Bool
        }
        NodeRule::Binary(Div | Atan2, _) => all_in(operands, dtype) && dtype.is_float(),
        NodeRule::Binary(And | Or | Xor | Shl | Shr, _) => {
            all_in(operands, dtype) && !dtype.is_float()
        }
        NodeRule::Binary(..) | NodeRule::Fold(..) => all_in(operands, dtype),
        NodeRule::Select(_) => widened(operands[0]) == DType::I32 && all_in(&operands[1..], dtype),
        NodeRule::Philox(_) => all_in(operands, DType::U32) && dtype == DType::U32,
    }
}
