//! Shapes, views, joining and padding.

use twinsor::{DType, PadMode, Slice, Tensor};

use super::{Folding, Op, many, one, values};
use crate::Result;
use crate::call::{Call, resolve, resolve_all, size};
use crate::graph::missing;

pub const OPS: &[Op] = &[
    one("Shape", shape).folding(Folding::Shape),
    one("Size", |call| Ok(Tensor::new(call.value(0)?.tensor()?.numel() as i64, call.device)?))
        .folding(Folding::Shape),
    values("Identity", |call| Ok(vec![call.value(0)?.clone()])),
    one("Reshape", |call| {
        Ok(call.input(0)?.reshape(reshaped(
            call.shape(0)?,
            &call.integers(1)?,
            call.flag("allowzero")?,
        )?)?)
    })
    .folds(),
    one("Flatten", flatten).folds(),
    one("Squeeze", squeeze).folds(),
    one("Unsqueeze", unsqueeze).folds(),
    one("Transpose", transpose).folds(),
    one("Expand", expand).folds(),
    one("Slice", slice).folds(),
    one("Concat", concat).folds(),
    many("Split", split).folds(),
    one("Tile", tile).folding(Folding::SmallCounts),
    one("Pad", pad).folding(Folding::SmallCounts),
    one("CenterCropPad", center_crop_pad),
    one("Trilu", trilu).folds(),
    one("DepthToSpace", depth_to_space),
    one("SpaceToDepth", |call| {
        Ok(call.input(0)?.space_to_depth(call.count("blocksize", None)?)?)
    }),
];

/// A bound of a range of `0..=count`. A negative one counts from the end.
fn clamped(bound: i64, count: usize) -> usize {
    let count = count as i64;
    (if bound < 0 { bound + count } else { bound }).clamp(0, count) as usize
}

fn shape(call: &Call<'_>) -> Result<Tensor> {
    let shape = call.shape(0)?;
    let start = clamped(call.int("start")?.unwrap_or(0), shape.len());
    let end = clamped(call.int("end")?.unwrap_or(i64::MAX), shape.len()).max(start);
    let sizes = Vec::from_iter(shape[start..end].iter().map(|&size| size as i64));
    Ok(Tensor::from_slice(&sizes, sizes.len(), call.device)?)
}

/// What `Reshape` makes of the shape `old`: -1 is the size that is left, and 0 the old one unless it `allows_zero`.
pub fn reshaped(old: &[usize], target: &[i64], allows_zero: bool) -> Result<Vec<usize>> {
    let misfit = || error!(Invalid, "the shape {old:?} cannot be made into {target:?}");
    let size = |(axis, &size): (usize, &i64)| match size {
        -1 => Some(1),
        0 if !allows_zero => old.get(axis).copied(),
        _ => usize::try_from(size).ok(),
    };
    let mut shape: Vec<_> =
        target.iter().enumerate().map(size).collect::<Option<_>>().ok_or_else(misfit)?;
    let product = |shape: &[usize]| shape.iter().copied().fold(1, usize::saturating_mul);
    if let Some(open) = target.iter().position(|&size| size == -1) {
        // Where both shapes have zeros, the other sizes still tell.
        let filled =
            |shape: &[usize]| product(&Vec::from_iter(shape.iter().map(|&size| size.max(1))));
        shape[open] = product(old)
            .checked_div(product(&shape))
            .unwrap_or_else(|| filled(old) / filled(&shape));
    }
    let is_ambiguous = target.iter().filter(|&&size| size == -1).count() > 1;
    if is_ambiguous || product(&shape) != product(old) { Err(misfit()) } else { Ok(shape) }
}

/// `x` as a matrix, whose columns are the axes from `axis` on.
pub fn as_matrix(x: &Tensor, axis: usize) -> Result<Tensor> {
    let (rows, columns) = x.shape().split_at(axis);
    Ok(x.reshape(
        [rows, columns].map(|sizes| sizes.iter().copied().fold(1, usize::saturating_mul)),
    )?)
}

fn flatten(call: &Call<'_>) -> Result<Tensor> {
    let (x, axis) = (call.input(0)?, call.int("axis")?.unwrap_or(1));
    as_matrix(&x, resolve(axis, x.rank() + usize::from(axis >= 0))?)
}

fn squeeze(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let Some(axes) = call.list("axes", 1)?.filter(|axes| !axes.is_empty()) else {
        return Ok(x.squeeze(..)?);
    };
    let (axes, shape) = (resolve_all(&axes, x.rank())?, x.shape());
    ensure!(
        axes.iter().all(|&axis| shape[axis] == 1),
        Invalid,
        "the axes {axes:?} of {shape:?} are not all of size 1"
    );
    Ok(x.squeeze(axes)?)
}

fn unsqueeze(call: &Call<'_>) -> Result<Tensor> {
    let (x, axes) = (call.input(0)?, call.list("axes", 1)?.ok_or_else(|| missing("axes"))?);
    ensure!(axes.len() <= 8, Unsupported, "a tensor has at most 8 axes");
    let (mut axes, mut shape) = (resolve_all(&axes, x.rank() + axes.len())?, x.shape().to_vec());
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    Ok(x.reshape(shape)?)
}

fn transpose(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let order = call.ints("perm")?.map(|order| resolve_all(order, x.rank())).transpose()?;
    Ok(x.permute(order.unwrap_or_else(|| (0..x.rank()).rev().collect()))?)
}

/// Each of the two shapes broadcasts to the other.
fn expand(call: &Call<'_>) -> Result<Tensor> {
    let (x, mut shape) = (call.input(0)?, call.sizes(1)?);
    shape.splice(..0, vec![1; x.rank().saturating_sub(shape.len())]);
    for (size, &own) in
        shape.iter_mut().rev().zip(x.shape().iter().rev()).filter(|(size, _)| **size == 1)
    {
        *size = own;
    }
    Ok(x.broadcast_to(shape)?)
}

/// The axes that a list names, or else the first `count`.
fn named_axes(axes: Option<&[i64]>, count: usize, rank: usize) -> Result<Vec<usize>> {
    let axes = resolve_all(axes.unwrap_or(&Vec::from_iter(0..count as i64)), rank)?;
    ensure!(axes.len() == count, Invalid, "there are {} axes for {count} settings", axes.len());
    Ok(axes)
}

fn slice(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let starts = call.list("starts", 1)?.ok_or_else(|| missing("starts"))?;
    let ends = call.list("ends", 2)?.ok_or_else(|| missing("ends"))?;
    let steps = call.list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()].into());
    ensure!(
        [ends.len(), steps.len()] == [starts.len(); 2],
        Invalid,
        "starts, ends and steps differ in length"
    );
    let mut slices = vec![Slice::from(..); x.rank()];
    for (place, axis) in named_axes(call.list("axes", 3)?.as_deref(), starts.len(), x.rank())?
        .into_iter()
        .enumerate()
    {
        let size = x.shape()[axis] as i64;
        let [end, step] =
            [ends[place], steps[place]].map(|it| it.clamp(-size - 1, size + 1) as isize);
        // Unlike NumPy's, a backward slice that starts before the first element has that one.
        slices[axis] = Slice::from(starts[place].clamp(-size, size) as isize..end).step(step);
    }
    Ok(x.slice(slices)?)
}

fn concat(call: &Call<'_>) -> Result<Tensor> {
    let mut parts = call.all_inputs()?;
    let axis = call.axis(0, parts[0].rank())?;
    // Exporters give empty parts any shape, as PyTorch allows.
    if parts.iter().any(|part| part.numel() > 0) {
        parts.retain(|part| part.numel() > 0);
    }
    Ok(if parts.len() == 1 { parts.remove(0) } else { Tensor::cat(&parts, axis)? })
}

fn split(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    let (length, count) = (x.shape()[axis], call.outputs.len().max(1));
    let sizes = match call.list("split", 1)?.filter(|sizes| !sizes.is_empty()) {
        Some(sizes) => sizes.iter().map(|&it| size(it)).collect::<Result<_>>()?,
        None => {
            let each = length.div_ceil(count);
            Vec::from_iter((0..count).map(|part| length.saturating_sub(part * each).min(each)))
        }
    };
    Ok(x.split_with_sizes(sizes, axis)?)
}

fn tile(call: &Call<'_>) -> Result<Tensor> {
    let (x, counts) = (call.input(0)?, call.sizes(1)?);
    ensure!(counts.len() == x.rank(), Invalid, "the repeats {counts:?} do not fit {:?}", x.shape());
    Ok(x.repeat(counts)?)
}

/// `x` with the widths before and after some of its axes. A negative one crops.
pub fn padded(
    x: &Tensor,
    widths: impl IntoIterator<Item = (usize, [i64; 2])>,
    mode: PadMode,
) -> Result<Tensor> {
    let mut all = vec![[0; 2]; x.rank()];
    widths
        .into_iter()
        .for_each(|(axis, pair)| all[x.rank() - 1 - axis] = pair.map(|width| width as isize));
    Ok(x.pad(all.as_flattened(), mode)?)
}

fn pad(call: &Call<'_>) -> Result<Tensor> {
    let (x, pads) = (call.input(0)?, call.list("pads", 1)?.ok_or_else(|| missing("pads"))?);
    ensure!(pads.len().is_multiple_of(2), Invalid, "the pads {pads:?} are not pairs");
    let (before, after) = pads.split_at(pads.len() / 2);
    let axes = named_axes(call.list("axes", 3)?.as_deref(), before.len(), x.rank())?;
    let widths =
        || axes.iter().enumerate().map(|(place, &axis)| (axis, [before[place], after[place]]));

    let known = call.float("value")?.or(call
        .single(2)
        .map(f64::from)
        .filter(|it| x.dtype().is_float() || it.abs() < 2f64.powi(53)));
    let constant = PadMode::Constant(known.unwrap_or(0.0));
    let modes = [
        ("constant", constant),
        ("reflect", PadMode::Reflect),
        ("edge", PadMode::Replicate),
        ("wrap", PadMode::Circular),
    ];
    let mode = call.choice("mode", &modes)?;
    let result = padded(&x, widths(), mode)?;
    match call.optional(2)?.filter(|value| known.is_none() && value.numel() > 0 && mode == constant)
    {
        Some(value) => {
            let is_inside =
                padded(&Tensor::ones(x.shape(), DType::Bool, call.device)?, widths(), mode)?;
            Ok(is_inside.if_else(result, value.reshape([])?))
        }
        None => Ok(result),
    }
}

fn center_crop_pad(call: &Call<'_>) -> Result<Tensor> {
    let (x, sizes) = (call.input(0)?, call.sizes(1)?);
    let axes = named_axes(call.ints("axes")?, sizes.len(), x.rank())?;
    let widths = axes.into_iter().zip(sizes).map(|(axis, size)| {
        let added = size as i64 - x.shape()[axis] as i64;
        (axis, [added / 2, added - added / 2])
    });
    padded(&x, widths, PadMode::Constant(0.0))
}

fn trilu(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let (rows, columns) = (call.positions(x.size(-2)?, 0, 2)?, call.positions(x.size(-1)?, 1, 2)?);
    let offset = call
        .optional(1)?
        .map_or_else(|| Tensor::zeros([], DType::I32, call.device), |it| it.reshape([]))?;
    let above = columns - rows;
    let is_kept = if call.int("upper")? == Some(0) { above.le(offset) } else { above.ge(offset) };
    Ok(is_kept.if_else(&x, false))
}

fn depth_to_space(call: &Call<'_>) -> Result<Tensor> {
    let (x, block) = (call.input(0)?, call.count("blocksize", None)?);
    let is_shuffle = call.choice("mode", &[("DCR", false), ("CRD", true)])?;
    Ok(if is_shuffle { x.pixel_shuffle(block) } else { x.depth_to_space(block) }?)
}
