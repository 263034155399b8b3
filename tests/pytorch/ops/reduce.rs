//! Reductions, and the ops that work on whole lanes.

use twinsor::{DType, Keep, Order, Tensor};

use crate::args::{Args, Outcome};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let x = || args.tensor("input");
    let dim = || args.or("dim", -1);
    let pair = |(values, indices)| Ok(Some(vec![values, indices]));
    // `$call` with `$axes` bound to `dim`, kept if `keepdim` says so.
    macro_rules! over {
        (|$axes:ident| $call:expr) => {{
            let $axes = axes(op, args)?;
            if args.or("keepdim", false)? {
                let $axes = Keep($axes);
                $call
            } else {
                $call
            }
        }};
    }
    let result = match op {
        "sum" => over!(|axes| x()?.sum(axes)),
        "prod" => over!(|axes| x()?.prod(axes)),
        "mean" => over!(|axes| x()?.mean(axes)),
        "amax" => over!(|axes| x()?.amax(axes)),
        "amin" => over!(|axes| x()?.amin(axes)),
        "argmax" => over!(|axes| x()?.argmax(axes)),
        "argmin" => over!(|axes| x()?.argmin(axes)),
        "all" => over!(|axes| x()?.all(axes)),
        "any" => over!(|axes| x()?.any(axes)),
        "count_nonzero" => over!(|axes| x()?.count_nonzero(axes)),
        "logsumexp" => over!(|axes| x()?.logsumexp(axes)),
        "var" => over!(|axes| x()?.var(axes, args.or("correction", 1.0)?)),
        "std" => over!(|axes| x()?.std(axes, args.or("correction", 1.0)?)),
        "norm" => over!(|axes| x()?.norm(args.or("p", 2.0)?, axes)),
        "median" => over!(|axes| x()?.median(axes)),
        "quantile" => over!(|axes| x()?.quantile(args.get("q")?, axes)),
        "softmax" => x()?.softmax(dim()?),
        "log_softmax" => x()?.log_softmax(dim()?),
        "cumsum" => x()?.cumsum(dim()?),
        "cumprod" => x()?.cumprod(dim()?),
        "diff" => x()?.diff(dim()?),
        "max" => return pair(over!(|axes| x()?.max(axes))?),
        "min" => return pair(over!(|axes| x()?.min(axes))?),
        "cummax" => return pair(x()?.cummax(dim()?)?),
        "cummin" => return pair(x()?.cummin(dim()?)?),
        "argsort" => x()?.argsort(dim()?, order(args)?),
        "sort" => return pair(x()?.sort(dim()?, order(args)?)?),
        "kthvalue" => return pair(x()?.kthvalue(args.get("k")?, dim()?)?),
        "topk" => {
            // Sorted results serve a call that does not ask for them too.
            args.optional::<bool>("sorted")?;
            let take = if args.or("largest", true)? { Tensor::topk } else { Tensor::bottomk };
            return pair(take(&x()?, args.get("k")?, dim()?)?);
        }
        "F.layer_norm" => x()?.layer_norm(
            args.get::<Vec<usize>>("normalized_shape")?,
            args.optional("weight")?.as_ref(),
            args.optional("bias")?.as_ref(),
            args.or("eps", 1e-5)?,
        ),
        "F.rms_norm" => {
            let epsilon =
                if x()?.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
            x()?.rms_norm(
                args.get::<Vec<usize>>("normalized_shape")?,
                args.optional("weight")?.as_ref(),
                args.or("eps", epsilon)?,
            )
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![result?]))
}

/// The axes that `dim` names. To most of PyTorch's reductions an empty list means all of them.
fn axes(op: &str, args: &Args<'_>) -> Outcome<Vec<isize>> {
    let named = args.optional::<Vec<isize>>("dim")?;
    let all = (0..args.tensor("input")?.rank() as isize).collect();
    Ok(named.filter(|axes| !axes.is_empty() || matches!(op, "all" | "any")).unwrap_or(all))
}

fn order(args: &Args<'_>) -> Outcome<Order> {
    // A stable sort serves a call that does not ask for one too.
    args.optional::<bool>("stable")?;
    Ok(if args.or("descending", false)? { Order::Descending } else { Order::Ascending })
}
