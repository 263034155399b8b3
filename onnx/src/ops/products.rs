//! Matrix products and determinants.

use twinsor::{Tensor, linalg};

use super::{Op, one};
use crate::Result;
use crate::call::{Call, dims, rounded_once};
use crate::graph::missing;

pub const OPS: &[Op] = &[
    one("MatMul", |call| Ok(call.input(0)?.matmul(&call.input(1)?)?)).can_overflow(),
    one("Gemm", gemm).can_overflow(),
    one("com.microsoft.FusedMatMul", fused_matmul),
    one("Einsum", einsum).can_overflow(),
    one("Det", |call| rounded_once(&call.input(0)?, |x| Ok(linalg::det(x)?))),
];

/// `x` times the attribute `name`, which is mostly 1.
fn scaled(call: &Call<'_>, x: Tensor, name: &str) -> Result<Tensor> {
    Ok(call
        .float(name)?
        .filter(|&factor| factor != 1.0)
        .into_iter()
        .fold(x, |x, factor| x * factor))
}

/// `x`, with its last two axes swapped if the attribute `flag` says so.
pub fn operand(call: &Call<'_>, x: Tensor, flag: &str) -> Result<Tensor> {
    Ok(if call.flag(flag)? && x.rank() > 1 { x.t()? } else { x })
}

fn gemm(call: &Call<'_>) -> Result<Tensor> {
    let (a, b) =
        (operand(call, call.input(0)?, "transA")?, operand(call, call.input(1)?, "transB")?);
    dims::<2>(&a).and(dims::<2>(&b))?;
    let mut result = scaled(call, a.matmul(&b)?, "alpha")?;
    if let Some(c) =
        call.optional(2)?.filter(|_| call.float("beta").is_ok_and(|beta| beta != Some(0.0)))
    {
        result = scaled(call, c.broadcast_to(result.shape())?, "beta")? + result;
    }
    Ok(result.to_dtype(a.dtype()))
}

fn fused_matmul(call: &Call<'_>) -> Result<Tensor> {
    let side = |index, batch_flag, flag| {
        let x = call.input(index)?;
        operand(call, if call.flag(batch_flag)? { x.movedim(0, -2)? } else { x }, flag)
    };
    scaled(
        call,
        side(0, "transBatchA", "transA")?.matmul(&side(1, "transBatchB", "transB")?)?,
        "alpha",
    )
}

fn einsum(call: &Call<'_>) -> Result<Tensor> {
    let (equation, operands) =
        (call.text("equation")?.ok_or_else(|| missing("equation"))?, call.all_inputs()?);
    Ok(Tensor::einsum(equation, &operands)?.to_dtype(operands[0].dtype()))
}
