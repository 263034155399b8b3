//! Ops that move elements about.

use twinsor::{PadMode, Slice, Tensor};

use crate::args::{Args, Outcome, unknown};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let x = || args.tensor("input");
    let dim = || args.or("dim", 0);
    let integer = |name| args.get::<isize>(name);
    let integers = |name| args.get::<Vec<isize>>(name);
    let result = match op {
        "reshape" => x()?.reshape(inferred(&integers("shape")?, x()?.numel())),
        "unflatten" => x()?.unflatten(dim()?, inferred(&integers("sizes")?, x()?.size(dim()?)?)),
        "broadcast_to" => x()?.broadcast_to(kept(&integers("size")?, x()?.shape())),
        "flatten" => x()?.flatten(args.or("start_dim", 0)?, args.or("end_dim", -1)?),
        "permute" => x()?.permute(integers("dims")?),
        "transpose" => x()?.transpose(integer("dim0")?, integer("dim1")?),
        "t" => x()?.t(),
        "movedim" => x()?.movedim(integers("source")?, integers("destination")?),
        "flip" => x()?.flip(integers("dims")?),
        "squeeze" if args.has("dim") => x()?.squeeze(integers("dim")?),
        "squeeze" => x()?.squeeze(..),
        "unsqueeze" => x()?.unsqueeze(dim()?),
        "narrow" => x()?.narrow(dim()?, integer("start")?, args.get("length")?),
        "select" => x()?.select(dim()?, integer("index")?),
        "slice_copy" => x()?.slice(window(args)?),
        "slice_scatter" => {
            let mut x = x()?;
            x.assign(window(args)?, args.tensor("src")?).map(|()| x)
        }
        "unfold_copy" => x()?.unfold(integer("dimension")?, args.get("size")?, args.get("step")?),
        "diagonal" => {
            x()?.diagonal(args.or("offset", 0)?, args.or("dim1", 0)?, args.or("dim2", 1)?)
        }
        "diag_embed" => x()?.diag_embed(args.or("offset", 0)?),
        "diag" => x()?.diag(args.or("diagonal", 0)?),
        "tril" => x()?.tril(args.or("diagonal", 0isize)?),
        "triu" => x()?.triu(args.or("diagonal", 0isize)?),
        "cat" => Tensor::cat(&args.get::<Vec<Tensor>>("tensors")?, dim()?),
        "stack" => Tensor::stack(&args.get::<Vec<Tensor>>("tensors")?, dim()?),
        "tile" => x()?.repeat(args.get::<Vec<usize>>("dims")?),
        "repeat_interleave" => {
            let x = if args.has("dim") { x()? } else { x()?.flatten(0, -1)? };
            either!(args["repeats"], |counts| x.repeat_interleave(counts, dim()?))
        }
        "roll" => match args.or("dims", Vec::<isize>::new())? {
            axes if axes.is_empty() => x()?.roll(integers("shifts")?, ..),
            axes => x()?.roll(integers("shifts")?, axes),
        },
        "F.pad" => x()?.pad(integers("pad")?, pad_mode(args)?),
        "unbind" => return Ok(Some(x()?.unbind(dim()?)?)),
        "chunk" => return Ok(Some(x()?.chunk(args.get("chunks")?, dim()?)?)),
        "split_copy" => return Ok(Some(x()?.split(args.get("split_size")?, dim()?)?)),
        "split_with_sizes" => {
            return Ok(Some(
                x()?.split_with_sizes(args.get::<Vec<usize>>("split_sizes")?, dim()?)?,
            ));
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![result?]))
}

/// `sizes` with -1 worked out from `count`. A `..` can stand only in a tuple, whose length is
/// fixed.
fn inferred(sizes: &[isize], count: usize) -> Vec<usize> {
    let known: usize = sizes.iter().filter_map(|&size| usize::try_from(size).ok()).product();
    sizes.iter().map(|&size| size.try_into().unwrap_or(count / known.max(1))).collect()
}

/// `sizes` with each -1 as it is in `shape`.
fn kept(sizes: &[isize], shape: &[usize]) -> Vec<usize> {
    let own = |axis: usize| shape[axis + shape.len() - sizes.len()];
    let size = |(axis, &size): (usize, &isize)| size.try_into().unwrap_or_else(|_| own(axis));
    sizes.iter().enumerate().map(size).collect()
}

/// `start:end:step` along `dim`, which counts from the front.
fn window(args: &Args<'_>) -> Outcome<Vec<Slice>> {
    let range = args.or("start", 0)?..args.or("end", isize::MAX)?;
    let mut slices = vec![Slice::from(..); args.or("dim", 0)?];
    slices.push(Slice::from(range).step(args.or("step", 1)?));
    Ok(slices)
}

fn pad_mode(args: &Args<'_>) -> Outcome<PadMode> {
    match args.or("mode", String::from("constant"))?.as_str() {
        "constant" => Ok(PadMode::Constant(args.or("value", 0.0)?)),
        "reflect" => Ok(PadMode::Reflect),
        "replicate" => Ok(PadMode::Replicate),
        "circular" => Ok(PadMode::Circular),
        other => unknown("mode", other),
    }
}
