//! Sliding windows, as convolutions and pools describe them.

use twinsor::{ConvOptions, PadMode, Padding, Slice, Tensor};

use super::shape::padded;
use crate::Result;
use crate::call::{Call, size};

#[derive(Clone, Copy, PartialEq)]
pub enum AutoPad {
    /// The attribute `pads` says.
    NotSet,
    Valid,
    /// The odd one goes after the input.
    SameUpper,
    SameLower,
}

impl AutoPad {
    pub fn of(call: &Call<'_>) -> Result<Self> {
        use AutoPad::*;
        call.choice(
            "auto_pad",
            &[
                ("NOTSET", NotSet),
                ("", NotSet),
                ("VALID", Valid),
                ("SAME_UPPER", SameUpper),
                ("SAME_LOWER", SameLower),
            ],
        )
    }

    pub fn is_same(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }

    /// The part of `total` that goes before the input.
    pub fn before(self, total: usize) -> usize {
        if self == Self::SameUpper { total / 2 } else { total.div_ceil(2) }
    }
}

/// The windows along one axis.
#[derive(Clone, Copy)]
pub struct Window {
    /// The input's.
    pub size: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

/// The attribute `name`, which has `count` values that are at least `default`.
pub fn setting(call: &Call<'_>, name: &str, count: usize, default: usize) -> Result<Vec<usize>> {
    let Some(given) = call.ints(name)? else { return Ok(vec![default; count]) };
    let values: Vec<_> = given.iter().map(|&value| size(value)).collect::<Result<_>>()?;
    ensure!(
        values.len() == count && values.iter().all(|&value| value >= default),
        Invalid,
        "`{name}` is {given:?}, and must be {count} numbers of at least {default}"
    );
    Ok(values)
}

/// The sizes after the batch and the channels.
pub fn spatial(x: &Tensor) -> Result<&[usize]> {
    let shape = x.shape();
    ensure!(shape.len() > 2, Invalid, "{shape:?} is not a batch, channels and spatial axes");
    ensure!(shape.len() <= 5, Unsupported, "{shape:?} has more than three spatial axes");
    Ok(&shape[2..])
}

impl Window {
    /// Those of a `kernel` over `sizes`, with the padding that the attribute `pads` states.
    pub fn stated(call: &Call<'_>, sizes: &[usize], kernel: &[usize]) -> Result<Vec<Self>> {
        let axes = sizes.len();
        ensure!(
            kernel.len() == axes && !kernel.contains(&0),
            Invalid,
            "the kernel {kernel:?} does not fit the sizes {sizes:?}"
        );
        sizes.iter().chain(kernel).try_for_each(|&it| size(it as i64).map(drop))?;
        let (strides, dilations) =
            (setting(call, "strides", axes, 1)?, setting(call, "dilations", axes, 1)?);
        let pads = if AutoPad::of(call)? == AutoPad::NotSet {
            setting(call, "pads", 2 * axes, 0)?
        } else {
            vec![0; 2 * axes]
        };
        let window = |axis: usize| Self {
            size: sizes[axis],
            taps: kernel[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            before: pads[axis],
            after: pads[axes + axis],
        };
        Ok((0..axes).map(window).collect())
    }

    /// The same, with the padding that `auto_pad` works out.
    pub fn all(call: &Call<'_>, sizes: &[usize], kernel: &[usize]) -> Result<Vec<Self>> {
        let (mut windows, auto) = (Self::stated(call, sizes, kernel)?, AutoPad::of(call)?);
        for window in windows.iter_mut().filter(|_| auto.is_same()) {
            let total =
                window.covered(window.size.div_ceil(window.stride)).saturating_sub(window.size);
            (window.before, window.after) = (auto.before(total), total - auto.before(total));
        }
        Ok(windows)
    }

    /// The places from the start of the first of `count` windows to the end of the last.
    pub fn covered(&self, count: usize) -> usize {
        count.saturating_sub(1) * self.stride + (self.taps - 1) * self.dilation + 1
    }

    /// How many there are. In `ceil_mode` the last may hang over the padding's end, if it starts before that padding.
    pub fn count(&self, ceil_mode: bool) -> Result<usize> {
        let overhang = if ceil_mode { self.stride - 1 } else { 0 };
        let room = (self.before + self.size + self.after + overhang).checked_sub(self.covered(1));
        let last = room
            .ok_or_else(|| error!(Invalid, "a window is larger than the padded input"))?
            / self.stride;
        Ok(last
            + usize::from(!ceil_mode || last == 0 || last * self.stride < self.before + self.size))
    }
}

/// The settings of a convolution of `x` by `weight`.
pub fn conv_options(call: &Call<'_>, x: &Tensor, weight: &Tensor) -> Result<ConvOptions> {
    let windows = Window::all(call, spatial(x)?, spatial(weight)?)?;
    let each = |field: fn(&Window) -> usize| Vec::from_iter(windows.iter().map(field));
    Ok(ConvOptions::default()
        .stride(each(|it| it.stride))
        .dilation(each(|it| it.dilation))
        .padding(Padding::sides(each(|it| it.before), each(|it| it.after)))
        .groups(call.count("group", 1)?))
}

/// `[.., sizes..]` as `[.., windows.., taps..]`: a view of a copy that is padded with `fill`.
pub fn taps(x: &Tensor, windows: &[Window], ceil_mode: bool, fill: f64) -> Result<Tensor> {
    let axes = x.rank() - windows.len()..;
    let mut widths = Vec::new();
    for (axis, window) in axes.clone().zip(windows) {
        let end = window.covered(window.count(ceil_mode)?);
        widths.push((
            axis,
            [window.before, end.saturating_sub(window.before + window.size)].map(|it| it as i64),
        ));
    }
    let mut view = padded(x, widths, PadMode::Constant(fill))?;
    // Windows that overlap would compute a pending value many times.
    view.realize()?;
    for (axis, window) in axes.zip(windows) {
        view = view.unfold(axis, window.covered(1), window.stride)?.narrow(
            axis,
            0,
            window.count(ceil_mode)?,
        )?;
        view = view.slice([Slice::ELLIPSIS, Slice::from(..).step(window.dilation)])?;
    }
    Ok(view)
}
