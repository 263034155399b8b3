//! Sampling images, regions of interest, and boxes.

use twinsor::{
    DType, GridPadding, GridSampleOptions, Interpolation, NmsOptions, Order, RoiAlignOptions,
    Tensor,
};

use super::window::{Window, taps};
use super::{Op, one};
use crate::Result;
use crate::call::{Call, dims, size, widened};

pub const OPS: &[Op] = &[
    one("AffineGrid", |call| {
        Ok(call.input(0)?.affine_grid(call.sizes(1)?, grid_options(call)?)?)
    }),
    one("GridSample", grid_sample),
    one("Col2Im", col2im),
    one("RoiAlign", roi_align),
    one("MaxRoiPool", max_roi_pool),
    one("NonMaxSuppression", non_max_suppression),
];

/// The most samples along a side of a region, whose table the host makes.
const MOST_SAMPLES: usize = 1 << 16;

fn grid_options(call: &Call<'_>) -> Result<GridSampleOptions> {
    use Interpolation::{Bicubic, Bilinear, Nearest};
    let modes = [
        ("linear", Bilinear),
        ("bilinear", Bilinear),
        ("nearest", Nearest),
        ("cubic", Bicubic),
        ("bicubic", Bicubic),
    ];
    let paddings = [
        ("zeros", GridPadding::Zeros),
        ("border", GridPadding::Border),
        ("reflection", GridPadding::Reflection),
    ];
    Ok(GridSampleOptions::default()
        .mode(call.choice("mode", &modes)?)
        .padding_mode(call.choice("padding_mode", &paddings)?)
        .align_corners(call.flag("align_corners")?))
}

fn grid_sample(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    Ok(x.grid_sample(&call.input(1)?, grid_options(call)?)?.to_dtype(x.dtype()))
}

/// The same windows over the places of an image say where each element is added. The padding's place is one more.
fn col2im(call: &Call<'_>) -> Result<Tensor> {
    let (x, sizes, block) = (call.input(0)?, call.sizes(1)?, call.sizes(2)?);
    let (windows, [batch, rows, _]) = (Window::all(call, &sizes, &block)?, dims(&x)?);
    let count = Tensor::zeros(&sizes, DType::I32, call.device)?.numel();
    let places =
        taps(&call.positions(count, 0, 1)?.reshape(&sizes)?, &windows, false, count as f64)?;
    let places = places.flatten(sizes.len(), -1)?.flatten(0, -2)?.t()?;
    let (each, channels) = (places.size(0)?, rows / places.size(0)?);
    let zeros = Tensor::zeros([batch, channels, count + 1], x.dtype(), call.device)?;
    let sums = zeros.index_add(2, &places, x.unflatten(1, [channels, each])?)?;
    Ok(sums.narrow(2, 0, count)?.unflatten(2, sizes)?)
}

fn roi_align(call: &Call<'_>) -> Result<Tensor> {
    let (x, boxes, images) = (call.input(0)?, widened(&call.input(1)?), call.input(2)?);
    let bins = [call.count("output_height", 1)?, call.count("output_width", 1)?];
    let (scale, ratio) = (
        call.float("spatial_scale")?.unwrap_or(1.0),
        size(call.int("sampling_ratio")?.unwrap_or(0).max(0))?,
    );
    let is_aligned = call.opset >= 16
        && call.choice(
            "coordinate_transformation_mode",
            &[("half_pixel", true), ("output_half_pixel", false)],
        )?;
    if call.choice("mode", &[("avg", true), ("max", false)])? {
        let rows = Tensor::cat(&[images.to_dtype(boxes.dtype()).unsqueeze(1)?, boxes], 1)?;
        let options = RoiAlignOptions::default()
            .spatial_scale(scale)
            .sampling_ratio(ratio)
            .aligned(is_aligned);
        return Ok(x.roi_align(&rows, bins, options)?);
    }

    // The largest of the four weighted pixels of any sample in a bin.
    let (corners, images) = (call.value(1)?.reals()?, call.integers(2)?);
    ensure!(
        corners.len() == 4 * images.len(),
        Invalid,
        "the boxes {:?} are not [{}, 4]",
        boxes.shape(),
        images.len()
    );
    largest_in_bins(call, &x, bins, &images, |number, side, size| {
        let corner =
            |place: usize| corners[4 * number + place] * scale - if is_aligned { 0.5 } else { 0.0 };
        let (start, extent) = (corner(1 - side), corner(3 - side) - corner(1 - side));
        let length = (if is_aligned { extent } else { extent.max(1.0) }) / bins[side] as f64;
        let samples = if ratio > 0 { ratio } else { (length.ceil() as usize).max(1) };
        check_samples(bins[side], samples)?;
        let points =
            (0..bins[side] * samples).map(|it| start + (it as f64 + 0.5) * length / samples as f64);
        let pair = |point: f64| {
            let (counts, last) =
                (f32::from((-1.0..=size as f64).contains(&point)), (size - 1) as f64);
            let (point, below) = (point.clamp(0.0, last), point.clamp(0.0, last).floor());
            let share = (point - below) as f32;
            [
                (below as i32, counts * (1.0 - share)),
                ((below + 1.0).min(last) as i32, counts * share),
            ]
        };
        Ok(points.flat_map(pair).collect())
    })
}

fn max_roi_pool(call: &Call<'_>) -> Result<Tensor> {
    let bins = super::window::setting(call, "pooled_shape", 2, 1)?;
    bins.iter().try_for_each(|&count| check_samples(count, 1))?;
    let scale = call.float("spatial_scale")?.unwrap_or(1.0);
    Ok(call.input(0)?.roi_pool(&call.input(1)?, [bins[0], bins[1]], scale)?)
}

fn check_samples(bins: usize, each: usize) -> Result<()> {
    ensure!(
        bins.saturating_mul(each) <= MOST_SAMPLES,
        Unsupported,
        "a side of a region has at most {MOST_SAMPLES} samples"
    );
    Ok(())
}

/// For a box in each of `images`, the largest weighted pixel of each bin. From the box's number, a side and the image's
/// size along that, `taps` gives as many places and weights for each bin.
fn largest_in_bins(
    call: &Call<'_>,
    x: &Tensor,
    bins: [usize; 2],
    images: &[i64],
    taps: impl Fn(usize, usize, usize) -> Result<Vec<(i32, f32)>>,
) -> Result<Tensor> {
    let [_, channels, height @ (1..), width @ (1..)] = dims(x)? else {
        bail!(Invalid, "the images are empty")
    };
    let mut results = vec![Tensor::zeros([0, channels, bins[0], bins[1]], x.dtype(), call.device)?];
    for (number, &image) in images.iter().enumerate() {
        let side = |side: usize, size: usize| {
            let (places, weights): (Vec<_>, Vec<_>) = taps(number, side, size)?.into_iter().unzip();
            let shape = (bins[side], ..);
            Result::<_>::Ok((
                Tensor::from_slice(&places, shape, call.device)?,
                Tensor::from_slice(&weights, shape, call.device)?,
            ))
        };
        let ((rows, of_rows), (columns, of_columns)) = (side(0, height)?, side(1, width)?);
        let pixels =
            x.narrow(0, size(image)?, 1)?.index_select(3, &columns)?.index_select(2, &rows)?;
        let weighted = pixels * (of_rows.unsqueeze(2)?.unsqueeze(3)? * of_columns);
        results.push(weighted.amax([3, 5])?.to_dtype(x.dtype()));
    }
    Ok(Tensor::cat(&results, 0)?)
}

/// Rows of an image, a class and a box, in that order and then by falling score.
fn non_max_suppression(call: &Call<'_>) -> Result<Tensor> {
    let (boxes, scores) = (call.input(0)?, call.input(1)?);
    let [_, classes, _] = dims(&scores)?;
    let (a, b) = (boxes.narrow(-1, 0, 2)?, boxes.narrow(-1, 2, 2)?);
    let corners = match call.flag("center_point_box")? {
        true => [&a - &b / 2, &a + &b / 2],
        false => [a.minimum(&b), a.maximum(&b)],
    };
    let candidates = match call.optional(4)?.filter(|least| least.numel() > 0) {
        Some(least) => scores.gt(least.reshape([])?),
        None => scores.ones_like()?,
    };
    let rows = candidates.nonzero()?;
    let (image, class, index) = (rows.select(1, 0)?, rows.select(1, 1)?, rows.select(1, 2)?);
    let groups = &image * classes + &class;
    let limit = usize::try_from(call.integer(2)?.unwrap_or(0)).unwrap_or(0);
    let options = NmsOptions::from(call.real(3)?.unwrap_or(0.0)).groups(&groups).limit(limit);
    let boxes = Tensor::cat(&corners, -1)?.index(&[Some(&image), Some(&index)])?;
    let kept = boxes.nms(&scores.index(&[Some(&image), Some(&class), Some(&index)])?, options)?;
    let by_group = groups.index_select(0, &kept)?.argsort(0, Order::Ascending)?;
    Ok(call.as_i64(&rows.index_select(0, &kept.index_select(0, &by_group)?)?))
}
