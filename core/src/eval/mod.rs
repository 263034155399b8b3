//! What each node of an [expression](crate::expr) gives, on the host: the arithmetic of the reference
//! backend and of the twin's tolerance intervals.
//!
//! These are inlined, so that the reference can be optimised in a build where the core is not.

mod functions;
mod value;

pub use self::functions::{binary, random_word, unary};
pub use self::value::Value;
use crate::expr::NodeRule;
use crate::{DType, Scalar};

/// What `rule` gives as `dtype`, from `operands` of which the first has the dtype `from`. A rule that
/// computes nothing from one element passes on its first operand. Bools are the integers 0 and 1.
#[inline]
pub fn compute(rule: NodeRule, from: DType, operands: &[Scalar], dtype: DType) -> Scalar {
    let of = |index: usize| match operands[index] {
        Scalar::Float(real) => Value::from(real),
        Scalar::Integer(integer) => Value::from(integer as i64),
        truth => Value::from(truth == Scalar::Bool(true)),
    };
    let value = match rule {
        NodeRule::Input(_) | NodeRule::Scalar(_) | NodeRule::Product | NodeRule::Fold(..) => of(0),
        NodeRule::Cast(_) => of(0).convert(from, dtype),
        NodeRule::Unary(function, _) => unary(function, from)(of(0)),
        NodeRule::Binary(function, _) => binary(function, from)(of(0), of(1)),
        NodeRule::Select(_) => of(if of(0).is_true() { 1 } else { 2 }),
        NodeRule::Philox(_) => random_word(std::array::from_fn(of)),
    }
    .narrow(dtype);
    if dtype.is_float() { value.real().into() } else { value.integer().into() }
}
