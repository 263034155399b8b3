//! One node of an expression at one element, for those who ask what it should have been.

use twinsor_core::expr::Rule;
use twinsor_core::{DType, Scalar};

use crate::functions;
use crate::value::Value;

/// What `rule` gives as `dtype`, from `operands` of which the first has the dtype `from`. A rule that
/// computes nothing passes on its first operand. Bools are the integers 0 and 1.
pub fn compute(rule: Rule, from: DType, operands: &[Scalar], dtype: DType) -> Scalar {
    let of = |index: usize| match operands[index] {
        Scalar::Float(real) => Value::from(real),
        Scalar::Integer(integer) => Value::from(integer as i64),
        truth => Value::from(truth == Scalar::Bool(true)),
    };
    let value = match rule {
        Rule::Input(_) | Rule::Scalar(_) | Rule::Product => of(0),
        Rule::Cast(_) => of(0).convert(from, dtype),
        Rule::Unary(function, _) => functions::unary(function, from)(of(0)),
        Rule::Binary(function, _) => functions::binary(function, from)(of(0), of(1)),
        Rule::Select(_) => of(if of(0).is_true() { 1 } else { 2 }),
        Rule::Philox(_) => functions::random_word(std::array::from_fn(of)),
    }
    .narrow(dtype);
    if dtype.is_float() { value.real().into() } else { value.integer().into() }
}
