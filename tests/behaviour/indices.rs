//! An index out of range fails exactly the results that depend on it.

use std::thread;

use twinsor::{DType, Error, Param, Result, Tensor, s};

use crate::common::on_each_device;
use crate::{counting, integers};

/// Elements 1 and `index` of `x`.
fn pick(x: &Tensor, index: i32) -> Result<Tensor> {
    x.index_select(0, &Tensor::new([1, index], x.device())?)
}

#[track_caller]
fn assert_outside(result: Result<Tensor>) {
    match result.and_then(|tensor| tensor.check()) {
        Err(Error::Index(details)) => assert_eq!(details.op(), Some("index_select")),
        other => panic!("expected an index out of range, not {other:?}"),
    }
}

#[test]
fn an_index_out_of_range_is_an_error_and_the_device_goes_on() {
    on_each_device(|device| {
        let x = counting(&[4], device)?;
        for index in [4, -1, i32::MAX, i32::MIN] {
            let error = integers(&pick(&x, index)?).unwrap_err();
            assert!(error.to_string().contains("outside 0..4"), "{error}");
            assert_eq!(error.details().location().map(|at| at.file()), Some(file!()));
            assert_eq!(integers(&pick(&x, 3)?)?, [1, 3]);
        }
        assert_outside(pick(&x.slice(s![..0])?, 0));
        Ok(())
    });
}

#[test]
fn every_way_to_add_at_indices_finds_it() {
    on_each_device(|device| {
        for dtype in [DType::I32, DType::F32, DType::F16] {
            for (extent, count, bad) in [(5, 9, 5), (5, 9001, -1), (9001, 1000, 9001)] {
                let mut indices = vec![1; count];
                indices[count / 2] = bad;
                let index = Tensor::from_slice(&indices, count, device)?;
                let sums = Tensor::zeros([extent], dtype, device)?.scatter_add(0, &index, 1);
                let outcome = sums.and_then(|sums| sums.check());
                assert!(matches!(outcome, Err(Error::Index(_))), "{dtype}, {count}: {outcome:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn it_is_an_error_even_if_the_result_is_empty() {
    on_each_device(|device| {
        let rows = counting(&[3, 0], device)?;
        assert_outside(pick(&rows, 3));
        assert_eq!(pick(&rows, 2)?.shape(), [2, 0]);
        let (good, bad) = (Tensor::new([2], device)?, Tensor::new([3], device)?);
        let ops: [fn(&Tensor, &Tensor) -> Result<Tensor>; 3] = [
            |rows, index| rows.index_add(0, index, 1),
            |rows, index| rows.index_copy(0, index, 1),
            |rows, index| index.embedding(rows),
        ];
        for op in ops {
            assert!(matches!(op(&rows, &bad).and_then(|x| x.check()), Err(Error::Index(_))));
            op(&rows, &good)?.check()?;
        }
        Ok(())
    });
}

#[test]
fn what_depends_on_it_fails_before_and_after_it_is_known() {
    on_each_device(|device| {
        let x = counting(&[4], device)?;
        let (before, bad, after) = (pick(&x, 2)?, pick(&x, 4)?, pick(&x, 3)?);
        let dependents = || {
            let mut written = counting(&[4], device)?;
            Ok::<_, Error>([
                Ok(&bad + 1),
                bad.slice(s![..1]),
                bad.sum(0),
                bad.matmul(&before),
                x.gather(0, &bad),
                Tensor::cat(&[&before, &bad], 0),
                written.assign(s![..2], &bad).map(|()| written),
            ])
        };
        dependents()?.into_iter().for_each(assert_outside);
        dependents()?.into_iter().for_each(assert_outside);
        assert_outside(bad.to_device(&twinsor::Device::cpu()));
        assert!(bad.to_string().starts_with("<failed: index_select"), "{bad}");
        assert_eq!(integers(&(before + after))?, [2, 5]);
        assert_eq!(integers(&x)?, [0, 1, 2, 3]);
        Ok(())
    });
}

#[test]
fn it_does_not_spread_through_a_shared_launch() {
    on_each_device(|device| {
        let x = counting(&[4], device)?;
        let (bad, good) = (pick(&x, 4)? + 1, pick(&x, 3)? + 1);
        Tensor::realize_all(&[&bad, &good])?;
        assert_eq!(integers(&good)?, [2, 4]);
        assert_outside(Ok(bad));
        Ok(())
    });
}

#[test]
fn it_does_not_spread_through_reused_memory() {
    on_each_device(|device| {
        let x = counting(&[4], device)?;
        drop(pick(&x, 4)?);
        assert_eq!(integers(&pick(&x, 3)?)?, [1, 3]);
        Ok(())
    });
}

/// Picks hundreds of times before reading any, some of them out of range.
fn pick_many(x: &Tensor, first: i32) -> Result<()> {
    let indices = (first..first + 300).map(|turn| turn % 7 - 1);
    let picks = indices.map(|index| Ok((index, pick(x, index)?)));
    for (index, picked) in picks.collect::<Result<Vec<_>>>()?.into_iter().rev() {
        match index {
            0..4 => assert_eq!(integers(&picked)?, [1, index]),
            _ => assert_outside(Ok(picked)),
        }
    }
    Ok(())
}

#[test]
fn each_of_many_lookups_in_flight_has_its_own_outcome() {
    on_each_device(|device| pick_many(&counting(&[4], device)?, 0));
}

#[test]
fn it_fails_no_other_thread() {
    on_each_device(|device| {
        let x = &counting(&[4], device)?;
        thread::scope(|scope| {
            let threads = [0, 1, 2, 3].map(|first| scope.spawn(move || pick_many(x, first)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn a_lookup_does_not_wait_for_the_device() {
    on_each_device(|device| {
        pick(&counting(&[4], device)?, 4)?.sum(0)?.realize()?;
        assert_eq!(device.stats().downloads, 0);
        Ok(())
    });
}

#[test]
fn a_tensor_that_is_overwritten_whole_no_longer_depends_on_it() {
    on_each_device(|device| {
        let x = counting(&[4], device)?;
        let (mut unknown, mut known, mut half) = (pick(&x, 4)?, pick(&x, 4)?, pick(&x, 4)?);
        unknown.fill(7)?;
        half.assign(s![0], 7)?;
        assert_outside(Ok(half));
        known.assign(s![..], counting(&[2], device)?)?;
        assert_eq!([integers(&unknown)?, integers(&known)?], [[7, 7], [0, 1]]);
        Ok(())
    });
}

#[test]
fn a_write_costs_only_its_window_and_another_mends_that() {
    on_each_device(|device| {
        let bad = || pick(&counting(&[4], device)?, 4)?.sum(0);
        for is_known in [false, true] {
            let mut x = counting(&[4, 3], device)?;
            x.assign(s![1..3], bad()?)?;
            if is_known {
                assert_outside(Ok(x.clone()));
            }
            let (earlier, last) = (x.clone(), x.slice(s![3])?.sum(0)?);
            x.assign(s![1], 7)?;
            let (top, spoilt) = (x.slice(s![..2])?.sum(1)?, x.slice(s![1..3])?.sum(1));
            assert_eq!((integers(&top)?, integers(&last)?), (vec![3, 21], vec![30]));
            assert_eq!(integers(&x.slice(s![3])?)?, [9, 10, 11]);
            assert_eq!(integers(&earlier.slice(s![..;3, 1])?)?, [1, 10]);
            [spoilt, x.slice(s![.., 0]), earlier.slice(s![1])].into_iter().for_each(assert_outside);
            x.assign(s![2, ..;2], 8)?;
            assert_outside(Ok(x.clone()));
            x.assign(s![.., 1], 0)?;
            assert_eq!(integers(&x)?, [0, 0, 2, 7, 0, 7, 8, 0, 8, 9, 0, 11]);
        }
        Ok(())
    });
}

#[test]
fn each_of_many_written_columns_has_its_own_outcome() {
    on_each_device(|device| {
        let (table, mut x) = (counting(&[4], device)?, counting(&[2, 300], device)?);
        let shared = pick(&table, 3)?;
        for column in 0..300 {
            let value = if column % 100 == 50 { pick(&table, 4)? } else { shared.clone() };
            x.assign(s![.., column], value)?;
        }
        assert_eq!(integers(&x.slice(s![.., 51..150])?.sum(1)?)?, [99, 297]);
        assert_outside(x.slice(s![.., 250]));
        Ok(())
    });
}

#[test]
fn a_parameter_refuses_a_value_that_depends_on_it() {
    on_each_device(|device| {
        let x = counting(&[4], device)?;
        let param = Param::new(pick(&x, 3)?)?;
        assert_outside(param.set(&(pick(&x, 4)? + 1)).map(|()| x.clone()));
        assert_outside(param.replace(&pick(&x, 4)?).map(|()| x.clone()));
        assert_outside(Param::new(pick(&x, 4)?).map(|new| new.get()));
        assert_eq!(integers(&param.get())?, [1, 3]);
        Ok(())
    });
}
