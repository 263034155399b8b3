//! Any thread may use any device and any tensor.

use std::sync::Barrier;
use std::thread;

use twinsor::{Result, s};

use crate::common::{on_each_device, targets};
use crate::{counting, integers};

const THREADS: usize = 4;

/// Runs `work` on several threads at once, giving each its number.
fn together(work: impl Fn(i32) -> Result<()> + Sync) -> Result<()> {
    let (start, work) = (&Barrier::new(THREADS), &work);
    thread::scope(|scope| {
        let spawn = |number| {
            scope.spawn(move || {
                start.wait();
                work(number)
            })
        };
        let threads: Vec<_> = (0..).take(THREADS).map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn threads_that_share_kernels_and_a_pool_keep_their_own_results() {
    on_each_device(|device| {
        let x = counting(&[2, 2], device)?;
        together(|number| {
            for turn in 0..50 {
                let (mut own, step) = (x.clone(), 100 * number + turn);
                own += step;
                own.assign(s![0], number)?;
                let sums = (own.matmul(&x)? * 2 + &own).sum(1)?;
                assert_eq!(integers(&sums)?, [14 * number, 39 + 14 * step]);
            }
            Ok(())
        })?;
        assert_eq!(integers(&x)?, [0, 1, 2, 3]);
        Ok(())
    });
}

#[test]
fn a_pending_value_that_threads_race_for_is_computed_once() {
    on_each_device(|device| {
        for _ in 0..20 {
            let (pending, before) = (counting(&[3], device)? + 1, device.stats().launches);
            together(|_| integers(&pending).map(|elements| assert_eq!(elements, [1, 2, 3])))?;
            assert_eq!(device.stats().launches, before + 1);
        }
        Ok(())
    });
}

#[test]
fn a_write_races_no_pending_reader_on_another_thread() {
    on_each_device(|device| {
        let mut x = counting(&[1000], device)?;
        for turn in 1..50 {
            let reader = &x + 1;
            let read = thread::spawn(move || integers(&reader));
            x.try_add_assign(1)?;
            assert!(read.join().unwrap()?.into_iter().eq(turn..turn + 1000));
        }
        Ok(())
    });
}

/// Each thread comes to the shared product, its followers and its factor in another order.
#[test]
fn threads_write_to_their_clones_of_values_that_share_a_pending_product() {
    on_each_device(|device| {
        for _ in 0..50 {
            let x = counting(&[2, 2], device)?;
            let product = x.matmul(&x)?;
            let shared = [&product * 2 + &x, &product + 1, product, x];
            let expected = [[4, 7, 14, 25], [3, 4, 7, 12], [2, 3, 6, 11], [0, 1, 2, 3]];
            together(|number| {
                for which in (number as usize..).take(4).map(|turn| turn % 4) {
                    let (mut own, mut elements) = (shared[which].clone(), expected[which]);
                    own.assign(s![0, 0], number)?;
                    elements[0] = number;
                    assert_eq!(integers(&own)?, elements);
                    assert_eq!(integers(&shared[which])?, expected[which]);
                }
                Ok(())
            })?;
        }
        assert_eq!(device.stats().bytes_in_use, 0);
        Ok(())
    });
}

#[test]
fn devices_come_and_go_on_any_thread_and_outlive_their_handles() -> Result<()> {
    for target in targets() {
        together(|number| {
            let result = counting(&[2], &target.open())? + number;
            assert_eq!(integers(&result)?, [number, number + 1], "on {target}");
            // This one's device goes while its work may still be in the queue.
            (counting(&[100_000], &target.open())? + 1).realize()
        })?;
    }
    Ok(())
}
