//! Scatter with equal indices. Atomics would add floats in another order on each run. Instead the indices are sorted,
//! each run of equal ones is folded by a scan, and the end of each run is placed.

use crate::backend::Call;
use crate::dtype::widened;
use crate::expr::Binary::{Ne, Rem};
use crate::op::ScatterReduce;
use crate::raw::Fault;
use crate::{DType, RawTensor, Result};

pub(crate) fn scatter_reduce(op: &ScatterReduce, call: &Call<'_>) -> Result<()> {
    let (axis, [_, length, count]) = (op.axis, op.lengths());
    let [target, index, values, word] =
        [&op.target, &op.index, &op.values, &op.fault].map(|operand| RawTensor::of(operand, call));
    let spread = |tensor: &RawTensor| tensor.broadcast(index.shape());
    let pick = |source: &RawTensor, places: &RawTensor| {
        source.gather_reporting(axis, &spread(places)?, Fault::Shared(&word))
    };

    let (keys, order) = index.view(op.distinct_lines()).sort(axis, false)?;
    let mut terms = if count == length {
        pick(&values, &order)?
    } else {
        pick(&values, &order.with(Rem, count)?)?
    };
    if let Some(weights) = &op.weights {
        let weights = RawTensor::of(weights, call);
        // Weights that are the same in many lines are gathered once.
        let mut layout = weights.layout().clone();
        for (other, size) in layout.shape.iter_mut().enumerate() {
            *size = if layout.strides[other] == 0 { order.shape()[other] } else { *size };
        }
        let places = order.broadcast(&layout.shape)?;
        terms = terms.weighted(&weights.view(layout).gather_reporting(
            axis,
            &places,
            Fault::Shared(&word),
        )?)?;
    }

    let part =
        |tensor: &RawTensor, start, len| tensor.view(tensor.layout().narrow(axis, start, len));
    let steps = part(&keys, 1, length - 1).with(Ne, &part(&keys, 0, length - 1))?;
    let mut shape = keys.layout().shape.clone();
    shape[axis] = length + 1;
    let mut borders = RawTensor::full(true.into(), &shape, DType::Bool, call.device)?;
    borders.assign(&|layout| Ok(layout.narrow(axis, 1, length - 1)), (&steps).into())?;

    if let Some(fold) = op.fold {
        let restarts = spread(&part(&borders, 0, length))?;
        let runs = terms.scan(fold, axis, Some(&restarts), widened(target.dtype()))?;
        terms = runs.with(fold.function(), &pick(&target, &keys)?)?;
    }
    target.overwrite(axis, &keys, &terms, &part(&borders, 1, length), Fault::Shared(&word))
}
