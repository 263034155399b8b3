//! The order of a run's batches, and the thread that prepares them.
//!
//! Invariant: the samples of a batch follow from its position and the options alone. So one number resumes a run,
//! however many batches were prepared ahead when it was saved.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};
use std::{fmt, panic};

use twinsor_core::{Site, ensure, error};

use crate::{Device, Error, Generator, Result, Tensor};

/// More than the draws of one permutation.
const STREAMS_PER_EPOCH: u64 = 16;
const MOST_PREFETCHED: usize = 1024;

options! {
    /// The settings of a [`Loader`].
    LoaderOptions {
        /// The samples in a batch.
        batch_size(usize): usize = 1;
        /// The seed of a new order for each epoch. By default the samples come in their own.
        shuffle(u64): Option<u64> = None;
        /// Whether an epoch's last batch is left out if it is short.
        drop_last(bool): bool = false;
        /// How often each sample is given. With `u64::MAX`, the batches go on without end.
        epochs(u64): u64 = 1;
        /// How many batches are prepared ahead, from 1 to 1,024.
        prefetch(usize): usize = 2;
    }
}

type Prepare<B, E> = dyn Fn(&[usize]) -> std::result::Result<B, E> + Send + Sync;

/// An iterator over the batches of all epochs, which another thread prepares while the device trains.
///
/// A batch that fails is an item like any other. To resume a run, give [`position_mut`](Self::position_mut) to a
/// checkpoint as a counter.
#[doc(alias = "DataLoader")]
pub struct Loader<B, E = Error> {
    order: Order,
    prepare: Arc<Prepare<B, E>>,
    position: u64,
    worker: Option<Worker<std::result::Result<B, E>>>,
}

impl<B: Send + 'static, E: From<Error> + Send + 'static> Loader<B, E> {
    /// A loader of `samples` samples. `prepare` makes a batch of those with the given indices, on any device.
    ///
    /// # Errors
    /// If an epoch would have no batch, or a setting is out of range.
    #[track_caller]
    pub fn new(
        samples: usize,
        options: LoaderOptions,
        prepare: impl Fn(&[usize]) -> std::result::Result<B, E> + Send + Sync + 'static,
    ) -> Result<Self> {
        let _call = Site::enter("Loader::new");
        let (order, LoaderOptions { batch_size, prefetch, .. }) =
            (Order { samples, options }, options);
        ensure!(batch_size > 0, Argument, "a batch needs at least one sample");
        ensure!(order.batches() > 0, Argument, "{samples} samples make no batch of {batch_size}");
        ensure!(
            (1..=MOST_PREFETCHED).contains(&prefetch),
            Argument,
            "1 to {MOST_PREFETCHED} batches can be prepared ahead, not {prefetch}"
        );
        Ok(Self { order, prepare: Arc::new(prepare), position: 0, worker: None })
    }

    /// The batches in each epoch.
    pub fn batches_per_epoch(&self) -> u64 {
        self.order.batches()
    }

    /// The epoch of the next batch, counted from 0.
    pub fn epoch(&self) -> u64 {
        self.position / self.order.batches()
    }

    /// How many batches come before the next, in all epochs. Changing it moves the loader there.
    pub fn position_mut(&mut self) -> &mut u64 {
        &mut self.position
    }

    /// A thread that prepares the batches from the present position on.
    fn start(&self) -> Result<Worker<std::result::Result<B, E>>> {
        let (order, prepare, first) = (self.order, self.prepare.clone(), self.position);
        // The batch that waits to be sent is one more.
        let (sender, batches) = sync_channel(order.options.prefetch - 1);
        let work = move || {
            let mut epoch = None;
            for position in first..order.end() {
                let indices = order.indices(position, &mut epoch).map_err(E::from);
                if sender.send(indices.and_then(|indices| prepare(&indices))).is_err() {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("twinsor-loader".into()).spawn(work);
        let thread =
            thread.map_err(|cause| error!(Unsupported, "cannot start a thread: {cause}"))?;
        Ok(Worker { next: first, batches: Some(batches), thread: Some(thread) })
    }
}

impl<B: Send + 'static, E: From<Error> + Send + 'static> Iterator for Loader<B, E> {
    type Item = std::result::Result<B, E>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.position >= self.order.end() {
            return None;
        }
        let worker = self.worker.take().filter(|worker| worker.next == self.position);
        let batch = match worker.map_or_else(|| self.start(), Ok) {
            Ok(worker) => self.worker.insert(worker).receive()?,
            Err(error) => Err(error.into()),
        };
        self.position += 1;
        Some(batch)
    }
}

impl<B, E> fmt::Debug for Loader<B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { order, position, .. } = self;
        f.debug_struct("Loader").field("order", order).field("position", position).finish()
    }
}

#[derive(Clone, Copy, Debug)]
struct Order {
    samples: usize,
    options: LoaderOptions,
}

impl Order {
    /// In one epoch.
    fn batches(&self) -> u64 {
        let LoaderOptions { batch_size, drop_last, .. } = self.options;
        (if drop_last { self.samples / batch_size } else { self.samples.div_ceil(batch_size) })
            as u64
    }

    fn end(&self) -> u64 {
        self.batches().saturating_mul(self.options.epochs)
    }

    /// The samples of the batch at `position`. `known` keeps the number and the permutation of the latest epoch.
    fn indices(&self, position: u64, known: &mut Option<(u64, Vec<i32>)>) -> Result<Vec<usize>> {
        let (epoch, size) = (position / self.batches(), self.options.batch_size);
        let start = (position % self.batches()) as usize * size;
        let places = start..start.saturating_add(size).min(self.samples);
        let Some(seed) = self.options.shuffle else { return Ok(places.collect()) };
        let permutation = match known.take().filter(|&(number, _)| number == epoch) {
            Some((_, permutation)) => permutation,
            None => {
                let generator = Generator::resume(seed, epoch.wrapping_mul(STREAMS_PER_EPOCH));
                Tensor::randperm(self.samples, &Device::cpu(), &generator)?.to_vec()?
            }
        };
        Ok(known.insert((epoch, permutation)).1[places]
            .iter()
            .map(|&index| index as usize)
            .collect())
    }
}

struct Worker<T> {
    /// The position of the batch that it gives next.
    next: u64,
    batches: Option<Receiver<T>>,
    thread: Option<JoinHandle<()>>,
}

impl<T> Worker<T> {
    /// A panic of the user's closure goes on here, and so does not pass for the end of the data.
    fn receive(&mut self) -> Option<T> {
        self.next += 1;
        let batch = self.batches.as_ref()?.recv().ok();
        if batch.is_none() {
            self.thread.take()?.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
        batch
    }
}

/// The thread ends before the program can, since it may be using a driver.
impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.batches = None;
        drop(self.thread.take().map(JoinHandle::join));
    }
}
