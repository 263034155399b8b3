//! Resampling and rearranging images. A coordinate near 10 is off by an ulp of 10, and a sample by
//! that times the image's slope, which the tolerances allow for.

use super::prelude::*;
use crate::Interpolation::{Bicubic, Bilinear, Nearest};
use crate::{CropOptions, GridSampleOptions, InterpolateOptions, RoiAlignOptions};

pub fn records() -> Vec<Record> {
    let image = || real([2, 4, 6, 10]);
    let resized = |mode| {
        let options = InterpolateOptions::default().mode(mode);
        sample!(x = image() => x.interpolate([9, 7], options); mode).briefly()
    };
    let sampled = sample!(x = image(), points = between(-1.2, 1.2, [2, 5, 7, 2]) => {
        x.grid_sample(&points, GridSampleOptions::default())
    });
    let aligned = sample!(x = image() => {
        let boxes = [[0.0f32, 0.5, 1.0, 7.25, 4.5], [1.0, -2.0, 2.25, 12.0, 5.0]];
        let options = RoiAlignOptions::default().sampling_ratio(2);
        x.roi_align(&Tensor::new(boxes, x.device())?, [3, 4], options)
    });
    let pooled = sample!(x = image() => {
        let boxes = [[1.0f32, -2.0, 2.25, 12.0, 5.0], [0.0, 0.5, 1.0, 2.25, 2.5]];
        x.roi_pool(&Tensor::new(boxes, x.device())?, [2, 3], 1.0)
    });
    let cropped = sample!(x = image(), boxes = between(-0.1, 1.1, [5, 4]), of = indices(2, [5]) => {
        x.crop_and_resize(&boxes, &of, [3, 4], CropOptions::default())
    });
    vec![
        op("interpolate", &[F32], Near(128), [Nearest, Bilinear, Bicubic].map(resized))
.and([resized(Bilinear).once().only(&[F16, F64]).within(Near(128))]),
        composed("grid_sample", Near(128), sampled),
        composed(
            "affine_grid",
            Near(16),
            sample!(x = real([2, 2, 3]) => x.affine_grid([2, 1, 5, 7], Default::default()))
                .briefly(),
        ),
        composed("roi_align", Near(128), aligned.briefly()),
        composed("roi_pool", Exact, pooled.once()),
        composed("crop_and_resize", Near(128), cropped.briefly()),
        composed(
            "deform_conv2d",
            Near(512),
            sample!(x = image(), offset = between(0.1, 0.9, [2, 8, 5, 9]), weight = real([3, 4, 2, 2]) => {
                x.deform_conv2d(&offset, &weight, None, None, Default::default())
            })
            .once(),
        ),
        composed("pixel_shuffle", Exact, sample!(x = image() => x.pixel_shuffle(2))),
        composed("pixel_unshuffle", Exact, sample!(x = image() => x.pixel_unshuffle(2))),
        composed("depth_to_space", Exact, sample!(x = image() => x.depth_to_space(2)).once()),
        composed("space_to_depth", Exact, sample!(x = image() => x.space_to_depth(2)).once()),
        composed("channel_shuffle", Exact, sample!(x = image() => x.channel_shuffle(2))),
        composed("space_to_batch", Exact, sample!(x = image() => x.space_to_batch([2, 3], 1))),
        composed("batch_to_space", Exact, sample!(x = image() => x.batch_to_space([2, 1], 1))),
    ]
}
