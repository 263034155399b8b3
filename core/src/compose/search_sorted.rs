//! Binary search, in rounds of a gather and a comparison.

use crate::backend::Call;
use crate::expr::Binary::{And, Eq, Le, Lt, Ne, Or};
use crate::expr::Unary::Neg;
use crate::op::SearchSorted;
use crate::{DType, RawTensor, Result};

pub(crate) fn search_sorted(op: &SearchSorted, call: &Call<'_>) -> Result<()> {
    let [sorted, values] = [&op.sorted, &op.values].map(|operand| RawTensor::of(operand, call));
    let keys = ordered(&values)?.realized()?;
    let found = sorted.bisect(values.shape()[1], &|met| {
        let met = ordered(&met)?;
        let is_passed = met.with(if op.right { Le } else { Lt }, &keys)?;
        if met.dtype() != DType::F64 {
            return Ok(is_passed);
        }
        let is_nan = keys.with(Ne, &keys)?;
        is_passed.with(Or, &if op.right { is_nan } else { is_nan.with(And, &met.with(Eq, &met)?)? })
    })?;
    found.store_into(&RawTensor::of(&op.output, call))
}

/// Floats of up to 32 bits as integers in the order of a sort, since a device may take denormals for 0 when it compares.
fn ordered(elements: &RawTensor) -> Result<RawTensor> {
    if !elements.dtype().is_float() || elements.dtype() == DType::F64 {
        return Ok(elements.clone());
    }
    let bits = elements.widen()?.reinterpret(DType::I32)?;
    let magnitude = bits.with(And, i32::MAX)?;
    let signed = bits.with(Lt, 0)?.select((&magnitude.unary(Neg)?).into(), (&magnitude).into())?;
    magnitude.with(Le, f32::INFINITY.to_bits())?.select((&signed).into(), i32::MAX.into())
}
