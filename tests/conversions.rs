//! Conversions from and to other crates' arrays and images.

use image_0_25::{GrayImage, ImageBuffer, Rgb, Rgb32FImage, RgbImage};
use ndarray_0_17::{Array0, Array1, Array3, ArrayD, ArrayRef, Ix3, arr0, s};
use twinsor::{Device, Error, Result, Tensor};

#[test]
fn arrays_of_any_strides_keep_their_order() -> Result<()> {
    let (device, array) = (
        Device::cpu(),
        Array3::from_shape_fn((2, 3, 4), |(i, j, k)| (100 * i + 10 * j + k) as i32),
    );
    let view = array.slice(s![.., ..;-2, 1..]).reversed_axes();
    let tensor = Tensor::new(view, &device)?;
    assert_eq!(
        (tensor.shape(), &tensor.to_vec::<i32>()?[..4]),
        (&[3, 2, 2][..], &[21, 121, 1, 101][..])
    );
    assert_eq!(Array3::<i32>::try_from(&tensor)?, view);
    let borrowed: &ArrayRef<i32, Ix3> = &array;
    assert_eq!(ArrayD::<i32>::try_from(&Tensor::new(borrowed, &device)?)?, array.into_dyn());
    assert_eq!(Array0::<bool>::try_from(&Tensor::new(arr0(true), &device)?)?, arr0(true));
    assert_eq!(Tensor::new(Array3::<f32>::zeros((2, 0, 3)), &device)?.shape(), [2, 0, 3]);
    Ok(())
}

#[test]
fn images_are_rows_of_pixels_of_channels() -> Result<()> {
    let spare = ImageBuffer::<Rgb<u8>, _>::from_raw(2, 1, &[1, 2, 3, 4, 5, 6, 99][..]).unwrap();
    let tensor = Tensor::new(&spare, &Device::cpu())?;
    assert_eq!(tensor.shape(), [1, 2, 3]);
    assert_eq!(RgbImage::try_from(&tensor)?[(1, 0)], Rgb([4, 5, 6]));
    assert_eq!(Rgb32FImage::try_from(&(&tensor / 2))?[(0, 0)], Rgb([0.5, 1.0, 1.5]));
    let gray = GrayImage::try_from(&tensor.squeeze(0)?)?;
    assert_eq!((gray.dimensions(), gray[(0, 1)].0), ((3, 2), [4]));
    Ok(())
}

#[test]
fn a_wrong_rank_dtype_or_number_of_channels_is_an_error() -> Result<()> {
    let tensor = Tensor::new([[[1u8, 2]]], &Device::cpu())?;
    assert!(matches!(Array1::<u8>::try_from(&tensor), Err(Error::Shape(_))));
    assert!(matches!(Array3::<f32>::try_from(&tensor), Err(Error::DType(_))));
    assert!(matches!(RgbImage::try_from(&tensor), Err(Error::Shape(_))));
    assert!(matches!(
        Tensor::new(ArrayD::<u8>::zeros(vec![1; 9]), &Device::cpu()),
        Err(Error::Shape(_))
    ));
    Ok(())
}
