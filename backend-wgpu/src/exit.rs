//! Leaving the process while work is still running.
//!
//! A driver's threads can crash if its libraries are torn down under them, so exit waits for what
//! has been submitted. What has only been recorded never runs.

use std::sync::{Arc, Mutex, Once, Weak};

use twinsor_core::{gate, lock};

use crate::gpu::Gpu;

static OPEN: Mutex<Vec<Weak<Gpu>>> = Mutex::new(Vec::new());

pub fn drain_at_exit(gpu: &Arc<Gpu>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| gate::drain_at_exit(&drain_all));
    let mut open = lock(&OPEN);
    open.retain(|gpu| gpu.strong_count() > 0);
    open.push(Arc::downgrade(gpu));
}

fn drain_all() {
    let open = lock(&OPEN).clone();
    for gpu in open.iter().filter_map(Weak::upgrade) {
        // Nobody is left to hear of a failure.
        let _ = gpu.wait(None);
    }
}
