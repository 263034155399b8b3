//! A pixel whose weight is 0 has no effect, whatever it holds.

use twinsor::Interpolation::{Bicubic, Bilinear};
use twinsor::filters::{Border, WarpOptions, warp_affine};
use twinsor::{
    DType, Device, GridSampleOptions, InterpolateOptions, Result, RoiAlignOptions, Tensor, s,
};

use crate::common::on_each_device;

/// One image of 5 × 5, with a NaN and both infinities apart from each other.
fn holed(device: &Device) -> Result<Tensor> {
    let mut pixels: Vec<_> = (0..25u8).map(f32::from).collect();
    (pixels[6], pixels[13], pixels[24]) = (f32::NAN, f32::INFINITY, f32::NEG_INFINITY);
    Tensor::from_slice(&pixels, [1, 1, 5, 5], device)
}

#[track_caller]
fn assert_same(found: Result<Tensor>, expected: &Tensor) {
    assert_eq!(found.unwrap().to_string(), expected.to_string());
}

#[test]
fn sampling_at_the_pixels_gives_them_back() {
    on_each_device(|device| {
        let image = holed(device)?;
        let identity = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];
        for border in [Border::Constant(f64::NAN), Border::Wrap] {
            assert_same(
                warp_affine(&image, identity, WarpOptions::default().border(border)),
                &image,
            );
        }
        let maps = Tensor::eye(2, 3, DType::F32, device)?.unsqueeze(0)?;
        for mode in [Bilinear, Bicubic] {
            let options = GridSampleOptions::default().mode(mode).align_corners(true);
            assert_same(
                image.grid_sample(&maps.affine_grid([1, 1, 5, 5], options)?, options),
                &image,
            );
            let options = InterpolateOptions::default().mode(mode).align_corners(true);
            assert_same(image.interpolate(9, options)?.slice(s![..., ..;2, ..;2]), &image);
        }
        let (whole, first) =
            (Tensor::new([[0.0f32, 0.0, 1.0, 1.0]], device)?, Tensor::new([0], device)?);
        assert_same(image.crop_and_resize(&whole, &first, 5, Default::default()), &image);

        let (zeros, other) = (image.zeros_like()?, image.flip([2, 3])?);
        assert_same(Ok(image.lerp(&other, &zeros)), &image);
        assert_same(Ok(other.lerp(&image, 1)), &image);
        Ok(())
    });
}

#[test]
fn a_box_is_spoilt_only_by_the_pixels_that_it_reads() {
    on_each_device(|device| {
        let (image, clean) = (holed(device)?, Tensor::ones([1, 1, 5, 5], DType::F32, device)?);
        let batch = Tensor::cat(&[&clean, &image], 0)?;
        for ratio in [0, 1] {
            let options = RoiAlignOptions::default().aligned(true).sampling_ratio(ratio);
            let boxes =
                Tensor::new([[0.0f32, 0.0, 0.0, 5.0, 5.0], [1.0, 0.0, 0.0, 5.0, 5.0]], device)?;
            assert_same(batch.roi_align(&boxes, 5, options), &batch);
        }
        let boxes = [
            [3.0f32, 0.0, 5.0, 2.0],
            [3.0, 2.0, 5.0, 4.0],
            [3.0, 2.0, 5.0, 5.0],
            [9.0, 9.0, 12.0, 12.0],
        ];
        let boxes = Tensor::new(boxes.map(|[a, b, c, d]| [1.0, a, b, c, d]), device)?;
        let means = batch.roi_align(&boxes, 1, RoiAlignOptions::default().aligned(true))?;
        assert_eq!(means.flatten(0, -1)?.to_string(), "[ 6. inf nan  0.]");
        Ok(())
    });
}

#[test]
fn a_finite_pixel_of_weight_0_still_gives_the_grid_its_slope() -> Result<()> {
    let image = Tensor::new([[[[1.0f32, 4.0, f32::NAN]]]], &Device::cpu())?;
    let grid = Tensor::new([[[[-1.0f32, 0.0]]]], image.device())?.requires_grad();
    let value = image.grid_sample(&grid, GridSampleOptions::default().align_corners(true))?;
    assert_eq!(value.backward()?.get(&grid).unwrap().to_vec::<f32>()?, [3.0, 0.0]);
    Ok(())
}
