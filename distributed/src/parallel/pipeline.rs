//! Sums buckets over all ranks, while the device computes later ones.
//!
//! ```text
//! the caller             one thread               another thread      the caller, once it has enqueued all
//! begins a download  ─►  waits for it, and     ─► all-reduces it   ─► uploads the sum
//! in the device's queue  empties pinned memory
//! ```
//!
//! A device has one queue, so an upload would wait behind the whole backward pass, and hold up whichever thread made it.

use std::sync::mpsc::{channel, sync_channel};
use std::{panic, thread};

use twinsor::interop::Download;
use twinsor::{Device, Tensor};

use crate::ReduceOp;
use crate::call::{Call, no_thread};
use crate::error::{Error, Result};

/// Takes the next bucket.
pub type Sink<'a> = &'a mut dyn FnMut(&Tensor) -> twinsor::Result<()>;

/// The sums of the `count` buckets that `produce` makes on each rank.
pub fn all_reduce(
    call: &Call<'_>,
    device: &Device,
    count: usize,
    produce: impl FnOnce(Sink<'_>) -> Result<()>,
) -> Result<Vec<Tensor>> {
    // Every channel lives inside the scope, so that an error or a panic at any stage ends the others.
    thread::scope(|scope| {
        let (to_download, begun) = channel::<Result<_>>();
        let (to_reduce, downloaded) = sync_channel(1);
        let (to_upload, summed) = channel();
        let download = move || {
            let finish = |(download, dtype, len)| {
                call.pool.take(dtype, len).fill(download).map_err(as_bad_batch)
            };
            let _ = begun
                .iter()
                .try_for_each(|begun| to_reduce.send(begun.and_then(finish)).map_err(drop));
        };
        let reduce = move || {
            let given_up = || Err(Error::System(call.site.says("the backward pass was given up")));
            (0..count).try_for_each(|_| {
                let own = call.ready(downloaded.recv().unwrap_or_else(|_| given_up()))?;
                let _ = to_upload.send(call.all_reduce_buffer(&own, ReduceOp::Sum));
                Ok(())
            })
        };
        let named = |name: &str| thread::Builder::new().name(name.into());
        let reducer = named("twinsor-download").spawn_scoped(scope, download);
        let reducer =
            match reducer.and_then(|_| named("twinsor-reduce").spawn_scoped(scope, reduce)) {
                Ok(reducer) => reducer,
                Err(cause) => return call.ready(Err(no_thread(call.site, &cause))),
            };

        let produced = produce(&mut |bucket| {
            // Once the ranks have agreed on an error, nothing receives.
            let _ =
                to_download.send(Ok((Download::begin(bucket)?, bucket.dtype(), bucket.numel())));
            Ok(())
        });
        if let Err(error) = &produced {
            let _ = to_download.send(Err(error.clone()));
        }
        drop(to_download);
        let sums =
            produced.and_then(|()| summed.iter().map(|sum| Ok(sum.upload(device)?)).collect());
        let reduced: Result<()> =
            reducer.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        reduced.and_then(|()| call.ready(sums))
    })
}

/// The `error` of waiting for a tensor that was sound when it was enqueued. Only an index out of range and a failed
/// assertion are found that late, unless the device fails.
pub fn as_bad_batch(error: twinsor::Error) -> Error {
    match error {
        twinsor::Error::Index(_) | twinsor::Error::Argument(_) => {
            Error::BadBatch(error.to_string())
        }
        error => error.into(),
    }
}
