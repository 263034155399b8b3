//! Resizing, grids and regions.

use serde_json::Value;
use twinsor::{
    CropOptions, GridPadding, GridSampleOptions, InterpolateOptions, Interpolation, PerAxis,
    Resize, RoiAlignOptions, ScaleFactor, Tensor,
};

use super::Given;
use crate::args::{Args, FromArg, Outcome};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    let input = || args.tensor("input");
    let result = match op {
        "F.interpolate" => {
            let size: Resize = match args.optional::<Vec<f64>>("scale_factor")? {
                Some(factors) => ScaleFactor(factors).into(),
                None => args.get::<PerAxis>("size")?.into(),
            };
            let options = InterpolateOptions::default()
                .given(args.optional("mode")?, InterpolateOptions::mode)
                .given(args.optional("align_corners")?, InterpolateOptions::align_corners)
                .given(args.optional("antialias")?, InterpolateOptions::antialias);
            input()?.interpolate(size, options)
        }
        "F.grid_sample" => {
            let options = GridSampleOptions::default()
                .given(args.optional("mode")?, GridSampleOptions::mode)
                .given(args.optional("padding_mode")?, GridSampleOptions::padding_mode)
                .given(args.optional("align_corners")?, GridSampleOptions::align_corners);
            input()?.grid_sample(&args.tensor("grid")?, options)
        }
        "F.affine_grid" => args.tensor("theta")?.affine_grid(
            args.get::<Vec<usize>>("size")?,
            GridSampleOptions::default().align_corners(args.or("align_corners", false)?),
        ),
        "roi_align" => {
            let options = RoiAlignOptions::default()
                .given(args.optional("spatial_scale")?, RoiAlignOptions::spatial_scale)
                .given(args.optional("sampling_ratio")?, RoiAlignOptions::sampling_ratio)
                .given(args.optional("aligned")?, RoiAlignOptions::aligned);
            input()?.roi_align(&args.tensor("boxes")?, args.get::<PerAxis>("output_size")?, options)
        }
        "crop_and_resize" => {
            let options = CropOptions::default()
                .given(args.optional("mode")?, CropOptions::mode)
                .given(args.optional("extrapolation_value")?, CropOptions::extrapolation_value);
            let (boxes, images) = (args.tensor("boxes")?, args.tensor("images")?);
            input()?.crop_and_resize(&boxes, &images, args.get::<PerAxis>("crop_size")?, options)
        }
        _ => return super::losses::run(op, args),
    };
    Ok(vec![result?])
}

impl FromArg for Interpolation {
    fn from_arg(value: &Value, _: &[Tensor]) -> Option<Self> {
        Some(match value.as_str()? {
            "nearest" => Self::Nearest,
            "nearest-exact" => Self::NearestExact,
            "linear" => Self::Linear,
            "bilinear" => Self::Bilinear,
            "trilinear" => Self::Trilinear,
            "bicubic" => Self::Bicubic,
            "area" => Self::Area,
            _ => return None,
        })
    }
}

impl FromArg for GridPadding {
    fn from_arg(value: &Value, _: &[Tensor]) -> Option<Self> {
        Some(match value.as_str()? {
            "zeros" => Self::Zeros,
            "border" => Self::Border,
            "reflection" => Self::Reflection,
            _ => return None,
        })
    }
}
