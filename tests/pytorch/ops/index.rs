//! Ops that take indices, or find them.

use twinsor::{Combine, ScatterOptions, Side, Tensor};

use crate::args::{Args, Outcome, unknown};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let x = || args.tensor("input");
    let dim = || args.get::<isize>("dim");
    let index = || args.tensor("index");
    // To PyTorch, a single index is a vector of one.
    let vector = || Outcome::Ok(index()?.flatten(0, -1)?);
    let result = match op {
        "gather" => x()?.gather(dim()?, &index()?),
        "index_select" => x()?.index_select(dim()?, &vector()?),
        "scatter" if args.has("value") => {
            either!(args["value"], |y| x()?.scatter(dim()?, &index()?, y))
        }
        "scatter" => either!(args["src"], |y| x()?.scatter(dim()?, &index()?, y)),
        "scatter_add" => x()?.scatter_add(dim()?, &index()?, args.tensor("src")?),
        "scatter_reduce" => {
            x()?.scatter_reduce(dim()?, &index()?, args.tensor("src")?, options(args)?)
        }
        "index_add" => x()?.index_add(dim()?, &vector()?, args.tensor("source")?),
        "index_copy" => x()?.index_copy(dim()?, &vector()?, args.tensor("source")?),
        "index_fill" => either!(args["value"], |y| x()?.index_copy(dim()?, &vector()?, y)),
        "masked_select" => x()?.masked_select(&args.tensor("mask")?),
        "nonzero" => x()?.nonzero(),
        "unique" => x()?.unique(),
        "F.one_hot" => x()?.one_hot(args.or("num_classes", -1isize)?.try_into().ok()),
        "bincount" => x()?.bincount(args.optional("weights")?.as_ref(), args.or("minlength", 0)?),
        "searchsorted" => {
            let side = if args.or("right", false)? { Side::Right } else { Side::Left };
            args.tensor("sorted_sequence")?.searchsorted(&x()?, side)
        }
        "histogram" => {
            let range = args.optional("range")?.map(|[low, high]: [f64; 2]| low..=high);
            return Ok(Some(<[_; 2]>::from(x()?.histogram(args.get("bins")?, range)?).to_vec()));
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![result?]))
}

fn options(args: &Args<'_>) -> Outcome<ScatterOptions> {
    let combine = match args.get::<String>("reduce")?.as_str() {
        "sum" => Combine::Sum,
        "prod" => Combine::Prod,
        "mean" => Combine::Mean,
        "amax" => Combine::Max,
        "amin" => Combine::Min,
        other => return unknown("reduction", other),
    };
    Ok(ScatterOptions::from(combine).include_self(args.or("include_self", true)?))
}
