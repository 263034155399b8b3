//! Mixed-precision iterative refinement.

use twinsor_core::ensure;

use super::{Correction, Solution, SolveOptions, solve};
use crate::sparse::Operator;
use crate::sparse::watch::End;
use crate::{DType, Result, Tensor};

/// Solves `A·x = b` to the precision of `b`, with most of the work in f32. Each iteration finds the residual with `A`,
/// and adds what `inner` makes of it.
///
/// `inner` solves the system roughly, and takes and gives f32: a closure that calls another solver with a loose
/// tolerance, say. On most GPUs that is many times quicker than f64.
///
/// # Errors
/// As [`cg`](super::cg), or if `options` have a preconditioner, which belongs to the inner solver.
///
/// ```
/// # use twinsor::sparse::{Csr, SolveOptions, cg, refine};
/// # use twinsor::{DType, Device, Tensor};
/// let a = Csr::from_triplets([(0, 0, 3.0), (1, 1, 0.7)], [2, 2], &Device::cpu())?;
/// let narrow = a.with_values(&a.values().to_dtype(DType::F32))?;
/// let inner = |r: &Tensor| Ok(cg(&narrow, r, SolveOptions::default().tolerance(1e-4))?.x);
/// let b = Tensor::new([1.0, 0.1], a.device())?;
/// assert!(refine(&a, &b, &inner, SolveOptions::default().tolerance(1e-14))?.residual < 1e-14);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn refine(
    a: &dyn Operator,
    b: &Tensor,
    inner: &dyn Operator,
    options: SolveOptions<'_>,
) -> Result<Solution> {
    let _call = b.enter("sparse::refine")?;
    ensure!(
        options.preconditioner.is_none(),
        Argument,
        "takes no preconditioner: give it to the inner solver"
    );
    let narrowed = |residual: &Tensor| {
        Ok(inner.apply(&residual.to_dtype(DType::F32))?.to_dtype(residual.dtype()))
    };
    richardson(a, b, options.preconditioner(&narrowed))
}

/// Each round applies the preconditioner once.
fn richardson(a: &dyn Operator, b: &Tensor, options: SolveOptions<'_>) -> Result<Solution> {
    solve(a, b, options, richardson, &|system, residual, course, watch| {
        watch.report(course.start / course.unit);
        let last = system.precondition(residual)?;
        watch.done += 1;
        Ok(Correction { last, end: End::Spent, best: None })
    })
}
