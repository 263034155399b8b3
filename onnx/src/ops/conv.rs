//! Convolutions.

use twinsor::{ConvOptions, ConvTransposeOptions, PadMode, Tensor};

use super::shape::padded;
use super::window::{AutoPad, Window, conv_options, setting, spatial};
use super::{Op, many, one};
use crate::Result;
use crate::call::{Call, along, dims, size};

pub const OPS: &[Op] = &[
    one("Conv", |call| {
        convolved(call, &call.input(0)?, &call.input(1)?, call.optional(2)?.as_ref())
    }),
    one("ConvTranspose", conv_transpose),
    one("DeformConv", deform_conv),
    many("CausalConvWithState", causal_conv),
];

pub fn convolved(
    call: &Call<'_>,
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let options = conv_options(call, x, weight)?;
    Ok([Tensor::conv1d, Tensor::conv2d, Tensor::conv3d][x.rank() - 3](x, weight, bias, options)?)
}

fn conv_transpose(call: &Call<'_>) -> Result<Tensor> {
    let (x, weight, auto) = (call.input(0)?, call.input(1)?, AutoPad::of(call)?);
    let windows = Window::stated(call, spatial(&x)?, spatial(&weight)?)?;
    let (axes, stated) = (windows.len(), call.ints("output_shape")?);
    let extra = setting(call, "output_padding", axes, 0)?;
    // What is cut from each end of the whole result. A negative number lengthens it.
    let mut cuts = Vec::new();
    for (axis, window) in windows.iter().enumerate() {
        let whole = window.covered(window.size);
        // The shape may have the batch and the channels in front.
        let wanted = match stated.map(|shape| shape.iter().nth_back(axes - 1 - axis)) {
            Some(wanted) => {
                Some(size(*wanted.ok_or_else(|| error!(Invalid, "`output_shape` is too short"))?)?)
            }
            None => auto.is_same().then_some(window.size * window.stride),
        };
        let before = wanted.map_or(window.before, |wanted| {
            auto.before((whole + extra[axis]).saturating_sub(wanted))
        });
        let after = wanted.map_or(window.after as i64 - extra[axis] as i64, |it| {
            whole as i64 - (before + it) as i64
        });
        cuts.push([before as i64, after]);
    }
    let each = |field: fn(&Window) -> usize| Vec::from_iter(windows.iter().map(field));
    let options = ConvTransposeOptions::default()
        .stride(each(|it| it.stride))
        .dilation(each(|it| it.dilation))
        .groups(call.count("group", 1)?);
    let transposed =
        [Tensor::conv_transpose1d, Tensor::conv_transpose2d, Tensor::conv_transpose3d][axes - 1];
    let bias = call.optional(2)?;

    // The library can cut both ends alike, and give less than a stride back at the second.
    let mut pairs = cuts.iter().zip(&windows);
    if pairs.all(|([before, after], window)| (0..window.stride as i64).contains(&(before - after)))
    {
        let padding = Vec::from_iter(cuts.iter().map(|[before, _]| *before as usize));
        let given_back =
            Vec::from_iter(cuts.iter().map(|[before, after]| (before - after) as usize));
        return Ok(transposed(
            &x,
            &weight,
            bias.as_ref(),
            options.padding(padding).output_padding(given_back),
        )?);
    }
    let widths = (2..).zip(cuts.iter().map(|cut| cut.map(|width| -width)));
    let result = padded(&transposed(&x, &weight, None, options)?, widths, PadMode::Constant(0.0))?;
    bias.into_iter().try_fold(result, |result, bias| Ok(result + along(&bias, 1, x.rank())?))
}

fn deform_conv(call: &Call<'_>) -> Result<Tensor> {
    let (x, weight, offset) = (call.input(0)?, call.input(1)?, call.input(2)?);
    ensure!(x.rank() == 4, Unsupported, "only two spatial axes are supported");
    let (bias, mask) = (call.optional(3)?, call.optional(4)?);
    Ok(x.deform_conv2d(
        &offset,
        &weight,
        bias.as_ref(),
        mask.as_ref(),
        conv_options(call, &x, &weight)?,
    )?)
}

/// A depthwise convolution over the state and then the input, whose last elements are the next state.
fn causal_conv(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let (x, weight) = (call.input(0)?, call.input(1)?);
    let ([batch, channels, length], [_, _, taps]) = (dims(&x)?, dims(&weight)?);
    let kept = taps.saturating_sub(1);
    let past = call
        .optional(3)?
        .map_or_else(|| Tensor::zeros([batch, channels, kept], x.dtype(), call.device), Ok)?;
    let all = Tensor::cat(&[past, x], 2)?;
    let y =
        all.conv1d(&weight, call.optional(2)?.as_ref(), ConvOptions::default().groups(channels))?;
    let is_gated =
        call.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    Ok(vec![if is_gated { y.silu() } else { y }, all.narrow(2, length, kept)?])
}
