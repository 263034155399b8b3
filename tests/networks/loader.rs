//! Batches that are shuffled, prepared ahead and resumed.

use std::sync::mpsc::channel;
use std::thread;

use twinsor::Result;
use twinsor::data::{Loader, LoaderOptions};
use twinsor::optim::Checkpoint;

use crate::assert_fails;

fn indices(samples: usize, options: LoaderOptions) -> Result<Loader<Vec<usize>>> {
    Loader::new(samples, options, |indices| Ok(indices.to_vec()))
}

#[test]
fn each_epoch_has_every_sample_once_in_an_order_of_its_own() -> Result<()> {
    let options = LoaderOptions::default().batch_size(8).epochs(2);
    let all = |options| {
        Ok::<_, twinsor::Error>(indices(20, options)?.collect::<Result<Vec<_>>>()?.concat())
    };
    assert!(all(options)?.into_iter().eq((0..20).chain(0..20)));
    assert!(all(options.drop_last(true))?.into_iter().eq((0..16).chain(0..16)));
    let mut shuffled = all(options.shuffle(1))?;
    assert_ne!(shuffled[..20], shuffled[20..]);
    assert_ne!(shuffled, all(options.shuffle(2))?);
    shuffled.chunks_mut(20).for_each(<[_]>::sort_unstable);
    assert_eq!(shuffled, all(options)?);
    Ok(())
}

#[test]
fn a_checkpoint_resumes_at_the_next_batch() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) =
        (folder.path().join("run"), LoaderOptions::default().batch_size(3).shuffle(5).epochs(3));
    let mut first = indices(10, options)?;
    assert_eq!(first.by_ref().take(6).count(), 6);
    Checkpoint::new(&()).counter(first.position_mut()).save(&path)?;

    // This one has already prepared other batches.
    let mut second = indices(10, options)?;
    second.next();
    Checkpoint::new(&()).counter(second.position_mut()).restore(&path)?;
    assert_eq!(second.epoch(), 1);
    let rest = first.collect::<Result<Vec<_>>>()?;
    assert_eq!((rest.len(), second.collect::<Result<_>>()?), (6, rest));
    Ok(())
}

#[test]
fn batches_are_prepared_ahead_on_another_thread() -> Result<()> {
    let (sender, prepared) = channel();
    let options = LoaderOptions::default().prefetch(3).epochs(u64::MAX);
    let mut loader: Loader<()> = Loader::new(100, options, move |_| {
        sender.send(thread::current().id()).unwrap();
        Ok(())
    })?;
    loader.next();
    assert!(prepared.iter().take(4).all(|id| id != thread::current().id()));
    drop(loader);
    assert_eq!(prepared.iter().count(), 0);
    Ok(())
}

#[test]
fn a_batch_that_fails_costs_only_itself() -> Result<()> {
    type Error = Box<dyn std::error::Error + Send + Sync>;
    let read = |indices: &[usize]| Ok::<u8, Error>(["1", "x", "3"][indices[0]].parse()?);
    assert!(Loader::new(3, LoaderOptions::default(), read)?.map(|it| it.ok()).eq([
        Some(1),
        None,
        Some(3)
    ]));
    assert_fails(indices(3, LoaderOptions::default().batch_size(0)), "at least one sample");
    assert_fails(
        indices(3, LoaderOptions::default().batch_size(4).drop_last(true)),
        "no batch of 4",
    );
    Ok(())
}

#[test]
#[should_panic = "the closure's own"]
fn a_panic_is_not_taken_for_the_end() {
    let loader: Result<Loader<()>> =
        Loader::new(1, LoaderOptions::default(), |_| panic!("the closure's own"));
    loader.unwrap().next();
}
