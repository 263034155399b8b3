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
    /// How much of the short side is kept.
    crop_pct: f64,
    interpolation: Interpolation,
    mean: [f32; 3],
    std: [f32; 3],
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Interpolation {
    Bicubic,
    Bilinear,
}

impl Preprocessing {
    /// Scales the short side, keeps the middle and normalises it: `[1, 3, side, side]` in f32.
    pub fn apply(&self, picture: &RgbImage, device: &Device) -> Result<Tensor> {
        let Self { input_size: size @ [_, side, _], crop_pct, .. } = *self;
        let scaled_side = (f64::from(side) / crop_pct).floor();
        if size != [3, side, side] || !(f64::from(side)..=LARGEST_SIDE).contains(&scaled_side) {
            return Err(format!("cannot crop {crop_pct} of a picture to the size {size:?}").into());
        }
        let short = picture.width().min(picture.height());
        let picture = middle(picture, short.saturating_mul(LONGEST));
        let scale = |length| (scaled_side * f64::from(length) / f64::from(short)) as u32;
        let filter = match self.interpolation {
            Interpolation::Bicubic => FilterType::CatmullRom,
            Interpolation::Bilinear => FilterType::Triangle,
        };
        let scaled =
            imageops::resize(&picture, scale(picture.width()), scale(picture.height()), filter);

        let shape = [1, side as usize, side as usize, 3];
        let levels = Tensor::from_slice(middle(&scaled, side).as_raw(), shape, device)?;
        let (mean, std) = (Tensor::new(self.mean, device)?, Tensor::new(self.std, device)?);
        let normalised = (levels.to_dtype(DType::F32) / 255.0 - mean) / std;
        Ok(normalised.permute([0, 3, 1, 2])?.contiguous()?)
    }
}

/// At most `side` pixels each way around the centre. An odd margin is split as torchvision does it.
fn middle(picture: &RgbImage, side: u32) -> RgbImage {
    let margin =
        |length: u32| (f64::from(length.saturating_sub(side)) / 2.0).round_ties_even() as u32;
    imageops::crop_imm(picture, margin(picture.width()), margin(picture.height()), side, side)
        .to_image()
}
