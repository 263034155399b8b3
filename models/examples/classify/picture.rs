//! From an image file to a network's input, as timm prepares one for evaluation.

use std::fs;
use std::path::Path;

use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage, Rgba};
use serde::Deserialize;
use twinsor::{DType, Device, Tensor};

use crate::common::Result;

/// A longer picture is cut to this many times its short side before it is scaled. Only its middle
/// is seen anyway, and a thin strip would otherwise grow huge.
const LONGEST: u32 = 8;
/// The largest side that a config may ask a picture to be scaled to.
const LARGEST_SIDE: f64 = 4096.0;

/// The picture in a file, upright, in colour, and on white where it is transparent.
pub fn open(path: &Path) -> Result<RgbImage> {
    let read = || -> Result<_> {
        let file = ImageReader::open(path)?.with_guessed_format()?;
        if file.format() == Some(ImageFormat::Jpeg) && !has_end(&fs::read(path)?) {
            return Err("the JPEG is cut short".into());
        }
        let mut decoder = file.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut picture = DynamicImage::from_decoder(decoder)?;
        picture.apply_orientation(orientation);
        Ok(picture.into_rgba8())
    };
    let picture = read().map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    Ok(RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let Rgba([colour @ .., alpha]) = picture[(x, y)];
        let cover = f32::from(alpha) / 255.0;
        Rgb(colour.map(|level| (f32::from(level) * cover + 255.0 * (1.0 - cover)).round() as u8))
    }))
}

/// Whether a JPEG has its end marker: the decoder would paint what is missing grey. The segments
/// before the first scan are skipped, since a thumbnail among them has an end of its own.
fn has_end(jpeg: &[u8]) -> bool {
    let mut rest = jpeg.get(2..).unwrap_or_default();
    while let &[0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] = rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest.windows(2).any(|marker| marker == [0xFF, 0xD9])
}

/// timm's `pretrained_cfg`.
#[derive(Deserialize)]
pub struct Preprocessing {
    /// Channels, height and width.
    input_size: [u32; 3],
    /// How much of the scaled side is kept.
    crop_pct: f64,
    crop_mode: Option<CropMode>,
    interpolation: Interpolation,
    mean: [f32; 3],
    std: [f32; 3],
}

/// How a picture that is not square is scaled.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CropMode {
    /// By its short side.
    Center,
    /// Each side by itself.
    Squash,
    /// By its long side, with borders in the mean colour.
    Border,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Interpolation {
    Bicubic,
    Bilinear,
}

impl Preprocessing {
    /// Scales the picture, keeps the middle and normalises it: `[1, 3, side, side]` in f32.
    pub fn apply(&self, picture: &RgbImage, device: &Device) -> Result<Tensor> {
        let (side, scaled_side) = self.sides()?;
        let scaled = self.scale(picture, scaled_side);
        let kept = middle(&scaled, side);
        let border = Rgb(self.mean.map(|mean| (255.0 * mean).round_ties_even() as u8));
        let mut square = RgbImage::from_pixel(side, side, border);
        let margin = |length| i64::from((side - length) / 2);
        imageops::replace(&mut square, &kept, margin(kept.width()), margin(kept.height()));

        let shape = [1, side as usize, side as usize, 3];
        let levels = Tensor::from_slice(square.as_raw(), shape, device)?;
        let (mean, std) = (Tensor::new(self.mean, device)?, Tensor::new(self.std, device)?);
        let normalised = (levels.to_dtype(DType::F32) / 255.0 - mean) / std;
        Ok(normalised.permute([0, 3, 1, 2])?.contiguous()?)
    }

    /// The input's side, and the side that it is cropped from, if the settings make sense.
    fn sides(&self) -> Result<(u32, u32)> {
        let Self { input_size: size @ [_, side, _], crop_pct, mean, std, .. } = *self;
        let scaled_side = (f64::from(side) / crop_pct).floor();
        let fault = if size != [3, side, side] || side == 0 {
            format!("`input_size` is {size:?}, but it must be 3 channels of a square")
        } else if !(f64::from(side)..=LARGEST_SIDE).contains(&scaled_side) {
            format!("`crop_pct` is {crop_pct}, but no picture can be cropped so to {size:?}")
        } else if !std.iter().all(|std| std.is_normal() && *std > 0.0) {
            format!("`std` is {std:?}, but each must be finite and above 0")
        } else if !mean.iter().all(|mean| mean.is_finite()) {
            format!("`mean` is {mean:?}, but each must be finite")
        } else {
            return Ok((side, scaled_side as u32));
        };
        Err(format!("in `pretrained_cfg`, {fault}").into())
    }

    fn scale(&self, picture: &RgbImage, side: u32) -> RgbImage {
        let filter = match self.interpolation {
            Interpolation::Bicubic => FilterType::CatmullRom,
            Interpolation::Bilinear => FilterType::Triangle,
        };
        let resize =
            |picture: &RgbImage, width, height| imageops::resize(picture, width, height, filter);
        let (width, height) = picture.dimensions();
        let scaled = |length, whole| f64::from(side) * f64::from(length) / f64::from(whole);
        match self.crop_mode.unwrap_or(CropMode::Center) {
            CropMode::Center => {
                let short = width.min(height);
                let picture = middle(picture, short.saturating_mul(LONGEST));
                let scale = |length| scaled(length, short) as u32;
                resize(&picture, scale(picture.width()), scale(picture.height()))
            }
            // `resize` scales the height first, which would make a wide strip huge.
            CropMode::Squash if width / LONGEST > height => {
                resize(&resize(picture, side, height), side, side)
            }
            CropMode::Squash => resize(picture, side, side),
            CropMode::Border => {
                let scale =
                    |length| scaled(length, width.max(height)).round_ties_even().max(1.0) as u32;
                resize(picture, scale(width), scale(height))
            }
        }
    }
}

/// At most `side` pixels each way around the centre. An odd margin is split as torchvision does it.
fn middle(picture: &RgbImage, side: u32) -> RgbImage {
    let margin =
        |length: u32| (f64::from(length.saturating_sub(side)) / 2.0).round_ties_even() as u32;
    imageops::crop_imm(picture, margin(picture.width()), margin(picture.height()), side, side)
        .to_image()
}
