//! Image filters. A warp's coordinate near 10 is off by an ulp of 10, and a sample by that times the
//! image's slope, which its tolerance allows for.

use super::prelude::*;
use crate::filters::{self, Border, ColorSpace, WarpOptions};

pub fn records() -> Vec<Record> {
    let (image, border) = (|| real([2, 7, 10]), Border::Reflect);
    let filter = |name, tolerance, sample: Sample| composed(name, tolerance, sample.briefly());
    let median = |size: usize| sample!(x = image() => filters::median(&x, size, border); size);
    let [across, down] = [[0.9, 0.3, -1.1], [-0.2, 1.1, 0.7]];
    let options = WarpOptions::default();
    vec![
        filter(
            "filters::gaussian",
            Near(8),
            sample!(x = image() => filters::gaussian(&x, 1.2, border)),
        ),
        filter(
            "filters::box_blur",
            Near(8),
            sample!(x = image() => filters::box_blur(&x, [2, 5], border)),
        ),
        filter("filters::sobel", Exact, sample!(x = image() => filters::sobel(&x, -1, border))),
        filter("filters::median", Exact, median(3)).and([median(4).once()]),
        filter("filters::erode", Exact, sample!(x = image() => filters::erode(&x, 3, border))),
        filter("filters::dilate", Exact, sample!(x = image() => filters::dilate(&x, 3, border))),
        filter(
            "filters::warp_affine",
            Near(128),
            sample!(x = image() => filters::warp_affine(&x, [across, down], options)),
        ),
        filter(
            "filters::warp_perspective",
            Near(128),
            sample!(x = image() => {
                filters::warp_perspective(&x, [across, down, [0.01, -0.02, 1.0]], options)
            }),
        ),
        composed(
            "filters::correlate",
            Near(16),
            sample!(x = image(), y = real([3, 2]) => filters::correlate(&x, &y, border)).once(),
        ),
        composed(
            "filters::convolve",
            Near(16),
            sample!(x = image(), y = real([3, 2]) => filters::convolve(&x, &y, border)).once(),
        ),
        composed(
            "filters::label",
            Exact,
            sample!(x = mask([2, 7, 10]) => filters::label(&x, Default::default())).once(),
        ),
        filter("filters::integral", Exact, sample!(x = grid([2, 7, 10]) => filters::integral(&x))),
        op(
            "filters::equalize_histogram",
            &[U8],
            Exact,
            [sample!(x = between(40, 90, [2, 7, 10]) => filters::equalize_histogram(&x)).briefly()],
        ),
        filter(
            "filters::convert_color",
            Near(8),
            sample!(x = between(0, 1, [3, 7, 10]) => {
                filters::convert_color(&x, ColorSpace::Rgb, ColorSpace::Hsv)
            }),
        ),
    ]
}
