//! Views cost nothing, and slices mean what NumPy's do.

use twinsor::{Device, NewAxis, Slice, Tensor, s};

use crate::common::on_each_device;
use crate::{counting, integers};

#[test]
fn views_neither_launch_nor_allocate() {
    on_each_device(|device| {
        let x = counting(&[2, 3, 4], device)?;
        let before = device.stats();
        let view = x.reshape((6, ..))?.transpose(0, 1)?.flip(0)?.narrow(1, 1, 4)?.unsqueeze(0)?;
        let view = view.broadcast_to((3, .., ..))?.permute([2, 0, 1])?.select(1, 2)?;
        let view = view.slice(s![..;2, NewAxis, 1..3])?.squeeze(1)?;
        view.realize()?;
        x.contiguous()?.realize()?;
        assert_eq!(device.stats(), before);
        assert_eq!(integers(&view)?, [6, 5, 14, 13]);
        Ok(())
    });
}

#[test]
fn a_reshape_that_strides_cannot_describe_copies() {
    on_each_device(|device| {
        let flat = counting(&[2, 3], device)?.transpose(0, 1)?.reshape([6])?;
        assert_eq!(integers(&flat)?, [0, 3, 1, 4, 2, 5]);
        assert_eq!(integers(&flat.slice(s![1..;2])?)?, [3, 4, 5]);
        Ok(())
    });
}

#[test]
fn a_range_picks_what_numpy_does() {
    let cases: [([Slice; 1], &[i32]); 16] = [
        (s![1..-1], &[1, 2, 3, 4]),
        (s![-100..100], &[0, 1, 2, 3, 4, 5]),
        (s![4..2], &[]),
        (s![6..], &[]),
        (s![..;-1], &[5, 4, 3, 2, 1, 0]),
        (s![5..1;-1], &[5, 4, 3, 2]),
        (s![-2..;-2], &[4, 2, 0]),
        (s![..2;-1], &[5, 4, 3]),
        (s![100..-100;-4], &[5, 1]),
        (s![1..5;-1], &[]),
        (s![-7..;-1], &[]),
        (s![..;7], &[0]),
        (s![..=-1;5], &[0, 5]),
        (s![2..=0;-1], &[2, 1, 0]),
        (s![isize::MIN..=isize::MAX;isize::MAX], &[0]),
        (s![..;isize::MIN], &[5]),
    ];
    on_each_device(|device| {
        let x = counting(&[6], device)?;
        for (slices, expected) in cases {
            assert_eq!(integers(&x.slice(slices)?)?, expected, "{slices:?}");
        }
        Ok(())
    });
}

#[test]
fn several_slices_pick_what_numpy_does() {
    let cases: [(&[Slice], &[usize], &[i32]); 5] = [
        (&s![-1, ..;2, 1], &[2], &[13, 21]),
        (&s![..., -1], &[2, 3], &[3, 7, 11, 15, 19, 23]),
        (&s![NewAxis, 1, ..., NewAxis, ..;-3], &[1, 3, 1, 2], &[15, 12, 19, 16, 23, 20]),
        (&s![.., 3.., 1], &[2, 0], &[]),
        (&s![1, ..., 2, 3], &[], &[23]),
    ];
    on_each_device(|device| {
        let x = counting(&[2, 3, 4], device)?;
        for (slices, shape, expected) in cases {
            let part = x.slice(slices)?;
            assert_eq!((part.shape(), &integers(&part)?[..]), (shape, expected), "{slices:?}");
        }
        Ok(())
    });
}

/// No two axes of this view merge, so a kernel meets all eight, and any that an op adds.
#[test]
fn eight_axes_that_do_not_merge_work_in_every_kind_of_op() {
    let ops: [fn(&Tensor) -> twinsor::Result<Tensor>; 7] = [
        |x| Ok(x + 1),
        |x| x.sum([0; 0]),
        |x| x.sum(..),
        |x| x.argmax(..),
        |x| x.matmul(x),
        |x| x.gather(3, &(x & 1)),
        |x| x.index_select(7, &Tensor::new([1, 0, 1], x.device())?),
    ];
    on_each_device(|device| {
        for (number, op) in ops.iter().enumerate() {
            let on = |device| op(&counting(&[2; 8], device)?.permute([7, 6, 5, 4, 3, 2, 1, 0])?);
            assert_eq!(integers(&on(device)?)?, integers(&on(&Device::cpu())?)?, "op {number}");
        }
        Ok(())
    });
}
