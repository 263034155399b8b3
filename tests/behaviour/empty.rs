//! Tensors without elements work everywhere, and never reach a driver.

use twinsor::{DType, Error, Keep, Tensor, s};

use crate::common::on_each_device;
use crate::{counting, integers};

#[test]
fn an_empty_result_has_its_shape_and_costs_nothing() {
    on_each_device(|device| {
        let mut x = Tensor::from_slice::<f32>(&[], [2, 0, 3], device)?;
        let nowhere = Tensor::zeros([0], DType::I32, device)?;
        x += 1;
        x.assign(s![0], 1)?;
        let results: [(_, &[usize]); 11] = [
            ((&x * 2).tanh(), &[2, 0, 3]),
            (x.flip(..)?.transpose(0, 2)?.reshape([0, 7])?, &[0, 7]),
            (x.slice(s![1, .., 2..])?, &[0, 1]),
            (x.sum(Keep(0))?, &[1, 0, 3]),
            (x.amax(2)?, &[2, 0]),
            (x.softmax(1)?, &[2, 0, 3]),
            (x.layer_norm([0, 3], None, None, 0.1)?, &[2, 0, 3]),
            (x.matmul(&Tensor::ones([3, 5], DType::F32, device)?)?, &[2, 0, 5]),
            (x.index_select(1, &nowhere)?, &[2, 0, 3]),
            (Tensor::cat(&[&x, &x], 2)?, &[2, 0, 6]),
            (x.to_device(&twinsor::Device::cpu())?, &[2, 0, 3]),
        ];
        for (result, shape) in results {
            assert_eq!((result.shape(), result.to_vec::<f32>()?), (shape, vec![]));
        }
        assert_eq!(device.stats(), twinsor::Stats::default());
        Ok(())
    });
}

#[test]
fn a_reduction_over_nothing_is_its_identity_or_an_error() {
    on_each_device(|device| {
        let x = counting(&[2, 0], device)?;
        assert_eq!([integers(&x.sum(1)?)?, integers(&x.prod(1)?)?], [[0, 0], [1, 1]]);
        assert_eq!(integers(&x.matmul(&x.transpose(0, 1)?)?)?, [0; 4]);
        assert!(x.mean(..)?.to_scalar::<f32>()?.is_nan());
        for result in [x.amax(1), x.amin(..), x.argmax(1), x.argmin(..)] {
            assert!(matches!(result, Err(Error::Shape(_))), "{result:?}");
        }
        Ok(())
    });
}

#[test]
fn an_empty_part_adds_nothing() {
    on_each_device(|device| {
        let x = counting(&[3], device)?;
        let nothing = x.slice(s![3..])?;
        assert_eq!(integers(&Tensor::cat(&[&nothing, &x, &nothing], 0)?)?, [0, 1, 2]);
        Ok(())
    });
}
