//! Whatever befalls one rank, the job ends, says why, and keeps its last checkpoint.

use std::process::{self, Command};
use std::time::Duration;
use std::{fs, thread};

use twinsor::nn::{Init, Linear, Module};
use twinsor::{BlockFormat, DType, Param, QuantizedMatrix, Tensor};
use twinsor_distributed::{DataParallel, Error};

use crate::checkpoints::{self, FILE};
use crate::job::{Job, Result, assert_says};
use crate::network::{Net, batch};

/// Sends this process a signal.
fn signal(name: &str) -> Result {
    Command::new("sh").args(["-c", &format!("kill -{name} {}", process::id())]).status()?;
    Ok(())
}

#[test]
fn models_that_differ_end_the_job_with_the_parameters_name() {
    let job = Job::new(|world, _| {
        let mut net = Net::new(world.device(), 0)?;
        if world.rank() == 2 {
            net.head = Linear::new(12, 4, &Init::new(DType::F32, world.device(), 0))?;
        }
        Ok(DataParallel::new(world, &net).map(drop)?)
    });
    let printed = job.fails(4, "cpu", "");
    assert!(
        printed.contains("`head.weight` is f32 [3, 12] on rank 0, but f32 [4, 12] on rank 2"),
        "{printed}"
    );
}

#[test]
fn every_rank_is_told_how_the_models_differ() {
    let job = Job::new(|world, _| {
        let (device, is_odd) = (world.device(), world.rank() == 1);
        let layer = |seed| Linear::new(32, 32, &Init::new(DType::F32, device, seed));
        let refused = |change: fn(&mut [Linear; 2]), expected: &str| -> Result {
            let mut model = [layer(0)?, layer(1)?];
            if is_odd {
                change(&mut model);
            }
            assert_says(DataParallel::new(world, &model), expected);
            Ok(())
        };
        refused(|it| it[1].bias = None, "`1.bias` is f32 [32] on rank 0, but absent on rank 1")?;
        refused(
            |it| it[1].to_dtype(DType::BF16).unwrap(),
            "`1.weight` is f32 [32, 32] on rank 0, but bf16",
        )?;
        refused(|it| it[1].weight = it[0].weight.clone(), "but tied to `0.weight` on rank 1")?;

        let quantized = |seed| -> Result<Linear> {
            let layer = layer(seed)?;
            let weights =
                QuantizedMatrix::quantize(&layer.weight.get(), BlockFormat::Q8_0, device)?;
            Ok(layer.weight.replace_quantized(&weights, DType::F32).map(|()| layer)?)
        };
        assert_says(DataParallel::new(world, &quantized(is_odd.into())?), "with the checksum");
        let same = quantized(0)?;
        drop(DataParallel::new(world, &same)?);
        assert!(same.weight.quantized().is_some());

        let net = Net::new(device, 0)?;
        let mut parallel = DataParallel::new(world, &net)?;
        net.hidden.weight.set_trainable(!is_odd);
        assert_says(
            net.backward(world, &mut parallel, &batch(0)),
            "`hidden.weight` is trained f32 [12, 8] on rank 0, but untrained",
        );
        Ok(())
    });
    job.passes(2, "cpu", "");
}

#[test]
fn a_pass_that_fails_on_one_rank_fails_on_all_and_the_next_one_works() {
    let job = Job::new(|world, _| {
        let (net, batch) = (Net::new(world.device(), 0)?, batch(0));
        let mut parallel = DataParallel::new(world, &net)?.bucket_bytes(100);
        let outsider = Param::new(Tensor::new(2.0f32, world.device())?)?;
        outsider.set_trainable(true);
        let mut with = |odd: &dyn Fn() -> Result<Tensor>| {
            parallel.backward(1, || if world.rank() == 1 { odd() } else { net.loss(&batch) })
        };

        let unreadable = with(&|| Err("the disk is gone".into()));
        assert!(matches!(
            (world.rank(), &unreadable),
            (0, Err(Error::Peer(_))) | (1, Err(Error::Forward(_)))
        ));
        assert_says(unreadable, "the disk is gone");
        assert_says(with(&|| Ok(net.head.weight.get())), "the loss needs one element");
        assert_says(with(&|| Ok(net.loss(&batch)?.detach())), "not tracked");
        assert_says(with(&|| Ok(net.loss(&batch)? * outsider.get())), "no parameter of the model");
        assert_says(
            with(&|| Ok(world.all_gather(&outsider.get().detach())?)),
            "another collective call is in progress",
        );
        assert_says(parallel.backward(0, || net.loss(&batch)), "no rank has any samples");

        let mut parallel = parallel.ignore_other_leaves(true);
        let step = parallel.backward(1, || Ok(net.loss(&batch)? * outsider.get()))?;
        assert_eq!(step.gradients.values().len(), net.parameters().len());
        assert_says(parallel.bucket_bytes(0).backward(1, || net.loss(&batch)), "a bucket has 1 to");
        Ok(())
    });
    job.passes(2, "cpu", "");
}

#[test]
fn the_job_ends_with_its_last_checkpoint_whatever_befalls_a_rank() -> Result {
    let job = Job::new(|world, task| {
        let befall = |number| -> Result {
            if number == 4 && task.case == "stops" {
                world.set_timeout(Duration::from_secs(1));
            }
            match &*task.case {
                _ if number < 4 || world.rank() != 1 => Ok(()),
                "is killed" => signal("KILL"),
                "stops" => signal("STOP"),
                "exits" => process::exit(0),
                "panics" => panic!("out of luck"),
                _ => Err("out of data".into()),
            }
        };
        checkpoints::train(world, &task.folder.join(FILE), 8, 0.0, befall).map(drop)
    });
    for (case, expected) in [
        ("is killed", &["signal 9"][..]),
        ("stops", &["has waited 1s for the others"]),
        ("exits", &["without calling \"finalize\""]),
        ("panics", &["out of luck"]),
        ("fails", &["out of data", "rank 1 has left the job"]),
    ] {
        let printed = job.fails(3, "cpu", case);
        assert!(expected.iter().all(|it| printed.contains(it)), "a rank {case}:\n{printed}");
        assert_eq!(checkpoints::check(&job.folder().join(FILE))?, 4, "a rank {case}");
        fs::remove_file(job.folder().join(FILE))?;
    }
    Ok(())
}

#[test]
fn a_rank_that_is_killed_as_it_saves_leaves_a_whole_checkpoint() -> Result {
    let job = Job::new(|world, task| {
        let folder = task.folder.clone();
        let kill_during_a_save = move || {
            while fs::read_dir(&folder).unwrap().count() < 2 {
                thread::yield_now();
            }
            process::abort();
        };
        let mut killer = Some(kill_during_a_save).filter(|_| world.rank() == 0);
        let befall = |number| {
            killer.take_if(|_| number == 2).map(thread::spawn);
            Ok(())
        };
        checkpoints::train(world, &task.folder.join(FILE), u64::MAX, 0.0, befall).map(drop)
    });
    assert!(job.fails(2, "cpu", "").contains("signal 6"));
    assert!(checkpoints::check(&job.folder().join(FILE))? >= 2);
    Ok(())
}
