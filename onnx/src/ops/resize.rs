//! `Resize` and `Upsample`.
//!
//! Every mode is separable. For each axis the host tabulates which elements each result reads, and with what
//! weights, and the device gathers and sums them.

use twinsor::{DType, Tensor};

use super::{Op, one};
use crate::Result;
use crate::call::{Call, along, resolve_all, size, widened};

pub const OPS: &[Op] = &[one("Resize", resize), one("Upsample", resize)];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

/// The attribute `coordinate_transformation_mode`.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNn,
    TfCropAndResize,
}

/// What becomes of one axis.
struct Axis {
    axis: usize,
    from: usize,
    to: usize,
    scale: f64,
    /// The part that `tf_crop_and_resize` reads, from 0 to 1.
    region: [f64; 2],
}

impl Axis {
    /// The coordinate in the input that the result's element `place` stands for.
    fn source(&self, mapping: Mapping, place: usize) -> f64 {
        let (x, from, to) = (place as f64, self.from as f64, self.to as f64);
        let centred = (x + 0.5) / self.scale - 0.5;
        let [start, end] = self.region;
        match mapping {
            Mapping::HalfPixel => centred,
            Mapping::HalfPixelSymmetric => from / 2.0 * (1.0 - to / (self.scale * from)) + centred,
            Mapping::PytorchHalfPixel if self.to > 1 => centred,
            Mapping::AlignCorners if self.to > 1 => x * (from - 1.0) / (to - 1.0),
            Mapping::PytorchHalfPixel | Mapping::AlignCorners => 0.0,
            Mapping::Asymmetric => x / self.scale,
            Mapping::TfHalfPixelForNn => centred + 0.5,
            Mapping::TfCropAndResize if self.to > 1 => {
                (start + x * (end - start) / (to - 1.0)) * (from - 1.0)
            }
            Mapping::TfCropAndResize => (start + end) / 2.0 * (from - 1.0),
        }
    }
}

/// The axes of `shape` that the inputs name, with their new sizes.
fn axes(call: &Call<'_>, shape: &[usize], mapping: Mapping) -> Result<Vec<Axis>> {
    let axes = call
        .ints("axes")?
        .map_or_else(|| Ok((0..shape.len()).collect()), |it| resolve_all(it, shape.len()))?;
    let reals = |index| call.given(index).map_or(Ok(Vec::new()), |value| value.reals());
    let mut scales = call
        .floats("scales")?
        .map_or_else(|| reals(if call.opset < 11 { 1 } else { 2 }), |it| Ok(it.into()))?;
    let mut sizes = call.given(3).map_or(Ok(Vec::new()), |_| call.sizes(3))?;
    ensure!(
        scales.len() + sizes.len() == axes.len() && (scales.is_empty() || sizes.is_empty()),
        Invalid,
        "needs scales or sizes for {} axes",
        axes.len()
    );
    let from = || axes.iter().map(|&axis| shape[axis] as f64);
    if sizes.is_empty() {
        ensure!(
            scales.iter().all(|&scale| scale > 0.0),
            Invalid,
            "the scales {scales:?} must be above 0"
        );
        // A scale is an f32, and so is this product: 1/3 of 9 is 3.
        sizes = from()
            .zip(&scales)
            .map(|(from, &scale)| size((from * scale) as f32 as i64))
            .collect::<Result<_>>()?;
    } else {
        scales = from().zip(&sizes).map(|(from, &to)| to as f64 / from).collect();
        let policies = [
            ("stretch", None),
            ("not_larger", Some(f64::min as fn(_, _) -> _)),
            ("not_smaller", Some(f64::max)),
        ];
        if let Some(shared) = call
            .choice("keep_aspect_ratio_policy", &policies)?
            .and_then(|pick| scales.iter().copied().reduce(pick))
        {
            scales.fill(shared);
            sizes =
                from().map(|from| size((from * shared).round() as i64)).collect::<Result<_>>()?;
        }
    }
    let region = if mapping == Mapping::TfCropAndResize {
        reals(1)?
    } else {
        [0.0, 1.0].map(|end| vec![end; axes.len()]).concat()
    };
    ensure!(
        region.len() == 2 * axes.len(),
        Invalid,
        "the roi {region:?} is not for {} axes",
        axes.len()
    );
    let described = |(place, &axis): (usize, &usize)| Axis {
        axis,
        from: shape[axis],
        to: sizes[place],
        scale: scales[place],
        region: [region[place], region[axes.len() + place]],
    };
    Ok(axes.iter().enumerate().map(described).collect())
}

fn resize(call: &Call<'_>) -> Result<Tensor> {
    use Mapping::*;
    let x = call.input(0)?;
    let mode = call.choice(
        "mode",
        &[
            ("nearest", Mode::Nearest),
            ("linear", Mode::Linear),
            ("bilinear", Mode::Linear),
            ("cubic", Mode::Cubic),
        ],
    )?;
    let mappings = [
        ("half_pixel", HalfPixel),
        ("half_pixel_symmetric", HalfPixelSymmetric),
        ("pytorch_half_pixel", PytorchHalfPixel),
        ("align_corners", AlignCorners),
        ("asymmetric", Asymmetric),
        ("tf_half_pixel_for_nn", TfHalfPixelForNn),
        ("tf_crop_and_resize", TfCropAndResize),
    ];
    let mapping = if call.opset < 11 {
        Asymmetric
    } else {
        call.choice("coordinate_transformation_mode", &mappings)?
    };
    let mut axes = axes(call, x.shape(), mapping)?;
    let mut shape = x.shape().to_vec();
    axes.iter().for_each(|axis| shape[axis.axis] = axis.to);
    // This also refuses a result that the device cannot hold, before any table is made.
    let zeros = Tensor::zeros(&shape, x.dtype(), call.device)?;
    if zeros.numel() == 0 {
        return Ok(zeros);
    }
    ensure!(x.numel() > 0, Invalid, "an empty tensor cannot be resized to {shape:?}");
    axes.retain(|it| it.from != it.to || it.scale != 1.0 || it.region != [0.0, 1.0]);
    // Those that shrink go first, so that no step is larger than both ends.
    axes.sort_by(|a, b| a.scale.total_cmp(&b.scale));

    let mut y = if mode == Mode::Nearest { x.clone() } else { widened(&x) };
    let mut is_inside = None;
    for axis in &axes {
        let sources = Vec::from_iter((0..axis.to).map(|place| axis.source(mapping, place)));
        y = if mode == Mode::Nearest {
            nearest(call, &y, axis, &sources)?
        } else {
            filtered(call, &y, axis, &sources, mode)?
        };
        if mapping == TfCropAndResize {
            let inside = sources
                .iter()
                .map(|&source| (0.0..=(axis.from - 1) as f32).contains(&(source as f32)));
            let inside =
                along(&Tensor::new(Vec::from_iter(inside), call.device)?, axis.axis, x.rank())?;
            is_inside = Some(is_inside.into_iter().fold(inside, |a, b| a & b));
        }
    }
    if let Some(is_inside) = is_inside {
        y = is_inside.if_else(y, call.float("extrapolation_value")?.unwrap_or(0.0));
    }
    Ok(if x.dtype().is_float() { y } else { y.round() }.to_dtype(x.dtype()))
}

fn nearest(call: &Call<'_>, x: &Tensor, axis: &Axis, sources: &[f64]) -> Result<Tensor> {
    let roundings = [
        ("round_prefer_floor", (|x| (x - 0.5).ceil()) as fn(f32) -> f32),
        ("round_prefer_ceil", |x| (x + 0.5).floor()),
        ("floor", f32::floor),
        ("ceil", f32::ceil),
    ];
    let round = match call.opset {
        11.. => call.choice("nearest_mode", &roundings)?,
        _ if axis.scale < 1.0 => f32::ceil,
        _ => f32::floor,
    };
    let places = Vec::from_iter(
        sources.iter().map(|&it| (round(it as f32) as i32).clamp(0, axis.from as i32 - 1)),
    );
    let times = (axis.to / axis.from).max(1);
    if axis.to == axis.from * times
        && (0..).zip(&places).all(|(place, &source)| source as usize == place / times)
    {
        return Ok(x.repeat_interleave(times, axis.axis)?);
    }
    Ok(x.index_select(axis.axis, &Tensor::new(places, call.device)?)?)
}

fn filtered(
    call: &Call<'_>,
    x: &Tensor,
    axis: &Axis,
    sources: &[f64],
    mode: Mode,
) -> Result<Tensor> {
    let (slope, excludes_outside) =
        (call.float("cubic_coeff_a")?.unwrap_or(-0.75), call.flag("exclude_outside")?);
    // Antialiasing stretches the filter over as many elements as make one of the result.
    let stretch = if call.flag("antialias")? { axis.scale.recip().max(1.0) } else { 1.0 };
    let radius = if mode == Mode::Linear { stretch } else { 2.0 * stretch };
    let filter = |distance: f64| match distance.abs() / stretch {
        d if mode == Mode::Linear => (1.0 - d).max(0.0),
        d @ ..=1.0 => ((slope + 2.0) * d - (slope + 3.0)) * d * d + 1.0,
        d @ ..2.0 => (((d - 5.0) * d + 8.0) * d - 4.0) * slope,
        _ => 0.0,
    };
    let (taps, last) = ((2.0 * radius).ceil() as usize, (axis.from - 1) as f64);
    let (mut places, mut weights) = (Vec::new(), Vec::new());
    for &source in sources {
        let own = (1..=taps).map(|tap| (source - radius).floor() + tap as f64);
        let weight = |place: f64| {
            if excludes_outside && !(0.0..=last).contains(&place) {
                0.0
            } else {
                filter(place - source)
            }
        };
        let total: f64 = own.clone().map(weight).sum();
        places.extend(own.clone().map(|place| place.clamp(0.0, last) as i32));
        weights.extend(own.map(|place| if total == 0.0 { 0.0 } else { weight(place) / total }));
    }
    let shape = [&[axis.to, taps], &vec![1; x.rank() - 1 - axis.axis][..]].concat();
    let weights = match x.dtype() {
        DType::F64 => Tensor::from_slice(&weights, shape, call.device)?,
        _ => Tensor::from_slice(
            &Vec::from_iter(weights.iter().map(|&it| it as f32)),
            shape,
            call.device,
        )?,
    };
    let gathered =
        x.index_select(axis.axis, &Tensor::from_slice(&places, [axis.to, taps], call.device)?)?;
    Ok(weights.eq(0).if_else(0, gathered * &weights).sum(axis.axis + 1)?)
}
