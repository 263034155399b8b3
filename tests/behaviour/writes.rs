//! Tensors are values: no write shows through another, and none copies without need.

use twinsor::{DType, Error, Tensor, s};

use crate::common::on_each_device;
use crate::{counting, integers, launches};

#[test]
fn a_tensor_that_is_alone_is_written_in_place() {
    on_each_device(|device| {
        let mut x = counting(&[4], device)?;
        let allocations = device.stats().allocations;
        assert_eq!(launches(device, || x.try_add_assign(10))?, 1);
        x.assign(s![1..3], 7)?;
        assert_eq!(integers(&x)?, [10, 7, 7, 13]);
        x.fill(2)?;
        assert_eq!(integers(&x)?, [2; 4]);
        assert_eq!((device.stats().copies, device.stats().allocations), (0, allocations));
        Ok(())
    });
}

#[test]
fn a_write_shows_through_no_clone_or_view() {
    on_each_device(|device| {
        let mut x = counting(&[4], device)?;
        let (clone, mut view) = (x.clone(), x.slice(s![2..])?);
        x.assign(s![3], 9)?;
        x.assign(s![0], 8)?;
        assert_eq!(device.stats().copies, 1);
        view += 10;
        assert_eq!(device.stats().copies, 2);
        assert_eq!([integers(&x)?, integers(&clone)?], [[8, 1, 2, 9], [0, 1, 2, 3]]);
        assert_eq!(integers(&view)?, [12, 13]);
        Ok(())
    });
}

#[test]
fn a_write_shows_through_no_clone_of_a_pending_value() {
    on_each_device(|device| {
        let mut x = counting(&[3], device)? + 1;
        let (clone, reader) = (x.clone(), &x + 1);
        x.assign(s![1], 9)?;
        assert_eq!(
            [integers(&x)?, integers(&clone)?, integers(&reader)?],
            [[1, 9, 3], [1, 2, 3], [2, 3, 4]]
        );
        Ok(())
    });
}

#[test]
fn pending_readers_see_the_old_value_and_cost_no_copy() {
    on_each_device(|device| {
        let mut x = counting(&[2, 2], device)?;
        let (sum, product) = (&x + 1, x.matmul(&x)?);
        let followed = x.matmul(&x)? * 2 + &x;
        x.fill(-1)?;
        assert_eq!([integers(&sum)?, integers(&product)?], [[1, 2, 3, 4], [2, 3, 6, 11]]);
        assert_eq!([integers(&followed)?, integers(&x)?], [[4, 7, 14, 25], [-1; 4]]);
        assert_eq!(device.stats().copies, 0);
        Ok(())
    });
}

#[test]
fn a_tensor_may_be_written_from_a_shifted_or_reversed_view_of_itself() {
    on_each_device(|device| {
        let mut x = counting(&[5000], device)?;
        x.assign(s![1..], x.slice(s![..-1])?)?;
        assert!(integers(&x)?.into_iter().eq([0].into_iter().chain(0..4999)));

        let mut x = counting(&[5000], device)?;
        x += x.flip(0)? + 1;
        assert_eq!(integers(&x)?, [5000; 5000]);
        Ok(())
    });
}

#[test]
fn a_write_to_a_broadcast_changes_one_element() {
    on_each_device(|device| {
        let mut x = counting(&[2], device)?.broadcast_to([2, 2])?;
        x.assign(s![0, 0], 9)?;
        assert_eq!(integers(&x)?, [9, 1, 0, 1]);
        Ok(())
    });
}

#[test]
fn a_write_to_a_view_that_is_alone_follows_its_layout() {
    on_each_device(|device| {
        let mut x = counting(&[2, 3], device)?.transpose(0, 1)?.flip(0)?;
        x.assign(s![0], Tensor::new([8, 9], device)?)?;
        assert_eq!(integers(&x)?, [8, 9, 1, 4, 0, 3]);
        assert_eq!(device.stats().copies, 0);
        Ok(())
    });
}

#[test]
fn a_named_write_that_fails_changes_nothing() {
    on_each_device(|device| {
        let mut x = counting(&[3], device)?;
        let wrong = Tensor::zeros([2], DType::I32, device)?;
        assert!(matches!(x.try_add_assign(&wrong), Err(Error::Shape(_))));
        assert!(matches!(x.try_mul_assign(0.5), Err(Error::DType(_))));
        assert!(matches!(x.try_div_assign(2), Err(Error::DType(_))));
        assert!(matches!(x.fill(1i64 << 40), Err(Error::DType(_))));
        assert!(matches!(x.assign(s![3], 0), Err(Error::Index(_))));
        assert!(matches!(x.assign(s![..], &wrong), Err(Error::Shape(_))));
        assert!(matches!(x.assign(s![..0], &wrong), Err(Error::Shape(_))));
        assert!(matches!(x.assign(s![..], &x + &wrong), Err(Error::Shape(_))));
        assert_eq!(integers(&x)?, [0, 1, 2]);

        x += wrong;
        assert!(matches!(x.check(), Err(Error::Shape(_))));
        Ok(())
    });
}

/// Along a broadcast axis, the reversed window has the very layout of the whole.
#[test]
fn a_write_to_a_reversed_broadcast_is_reversed() {
    on_each_device(|device| {
        let mut x = counting(&[1], device)?.repeat([3])?;
        x.assign(s![..;-1], counting(&[3], device)?)?;
        assert_eq!(integers(&x)?, [2, 1, 0]);
        Ok(())
    });
}

#[test]
fn a_value_may_have_more_axes_than_its_window_if_they_lead_and_have_size_1() {
    on_each_device(|device| {
        let mut x = counting(&[2, 2], device)?;
        x.assign(s![1], counting(&[1, 1, 2], device)?)?;
        assert_eq!(integers(&x)?, [0, 1, 0, 1]);
        assert!(matches!(x.assign(s![1], counting(&[2, 1], device)?), Err(Error::Shape(_))));
        Ok(())
    });
}
