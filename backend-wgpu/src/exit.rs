//! Leaving the process while work is still running.
//!
//! A driver's threads can crash if its libraries are torn down under them, so exit waits for what
//! has been submitted. What has only been recorded never runs.

use std::sync::{Arc, Mutex, Weak};

use twinsor_core::{at_exit, lock};

use crate::gpu::Gpu;

static OPEN: Mutex<Vec<Weak<Gpu>>> = Mutex::new(Vec::new());

/// Handlers run in reverse order, so one that is registered after its device was made runs before
/// those of the device's driver.
pub fn drain_at_exit(gpu: &Arc<Gpu>) {
    extern "C" fn drain() {
        if let Some(gpu) = lock(&OPEN).pop().and_then(|gpu| gpu.upgrade()) {
            // Nobody is left to hear of a failure.
            let _ = gpu.wait(None);
        }
    }
    lock(&OPEN).push(Arc::downgrade(gpu));
    at_exit(drain);
}
