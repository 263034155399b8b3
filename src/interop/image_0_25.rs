//! Conversions from and to the buffers of image 0.25, as `[height, width, channels]`.

use std::ops::Deref;

use image_0_25::{ImageBuffer, Pixel};
use twinsor_core::{Shape, bail, error};

use crate::args::Nested;
use crate::{Element, Error, Result, Tensor};

impl<P: Pixel<Subpixel: Element>, C: Deref<Target = [P::Subpixel]>> Nested for ImageBuffer<P, C> {
    type Leaf = P::Subpixel;

    fn shape(&self) -> Shape {
        Shape::from_slice(&[self.height() as usize, self.width() as usize, P::CHANNEL_COUNT.into()])
    }

    fn flatten(&self, elements: &mut Vec<P::Subpixel>) {
        // The container may be longer than the image.
        elements.extend_from_slice(&self.as_raw()[..Nested::shape(self).iter().product()]);
    }
}

/// Downloads a tensor of the shape `[height, width, channels]`, or `[height, width]` for one channel,
/// and of the channels' type. [`Tensor::new`] takes an image the other way. Neither scales the values.
///
/// ```
/// # use image_0_25 as image;
/// # use twinsor::{Device, Tensor};
/// let red = image::RgbImage::from_pixel(4, 2, image::Rgb([255, 0, 0]));
/// let pixels = Tensor::new(&red, &Device::cpu())?;
/// assert_eq!(pixels.shape(), [2, 4, 3]);
/// assert_eq!(image::RgbImage::try_from(&pixels.flip(-1)?)?[(0, 0)].0, [0, 0, 255]);
/// # Ok::<(), twinsor::Error>(())
/// ```
impl<T: Element, P: Pixel<Subpixel = T>> TryFrom<&Tensor> for ImageBuffer<P, Vec<T>> {
    type Error = Error;

    #[track_caller]
    fn try_from(tensor: &Tensor) -> Result<Self> {
        let _call = tensor.enter("ImageBuffer::try_from")?;
        let (shape, channels) = (tensor.shape(), usize::from(P::CHANNEL_COUNT));
        let (height, width) = match *shape {
            [height, width] if channels == 1 => (height, width),
            [height, width, given] if given == channels => (height, width),
            _ => bail!(Shape, "needs the shape [height, width, {channels}], not {shape:?}"),
        };
        let too_large = || error!(Shape, "the shape {shape:?} is too large for an image");
        let [width, height] = [width, height].map(|size| size.try_into().map_err(|_| too_large()));
        Self::from_raw(width?, height?, tensor.to_vec()?).ok_or_else(too_large)
    }
}
