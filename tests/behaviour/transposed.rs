//! A strided transposed convolution gives what it does with its zeros written out.

use twinsor::{ConvTransposeOptions, DType, Device, Result, Tensor, s};

use crate::counting;

#[test]
fn at_any_kernel_stride_and_padding() -> Result<()> {
    let device = Device::cpu();
    let (x, bias) = (counting(&[2, 4, 5, 6], &device)?, counting(&[6], &device)?);
    for (kernel, stride) in [([2, 2], [2, 2]), ([4, 6], [2, 3]), ([3, 6], [2, 2]), ([6, 1], [3, 1])]
    {
        let weight = counting(&[4, 3, kernel[0], kernel[1]], &device)? % 11;
        for (padding, extra) in [([0, 0], [0, 0]), ([1, 2], [1, 0]), ([4, 1], [1, 0])] {
            let spread = [4 * stride[0] + 1 + extra[0], 5 * stride[1] + 1];
            let mut zeros = Tensor::zeros([2, 4, spread[0], spread[1]], DType::I32, &device)?;
            zeros.assign(s![..., ..;stride[0], ..;stride[1]], &x)?;
            let plain = ConvTransposeOptions::default().groups(2).padding(padding);
            let expected = zeros.conv_transpose2d(&weight, Some(&bias), plain)?;
            let strided = plain.stride(stride).output_padding(extra);
            let result = x.conv_transpose2d(&weight, Some(&bias), strided)?;
            assert!(result.equal(&expected)?, "{kernel:?} {strided:?}");
        }
    }
    Ok(())
}
