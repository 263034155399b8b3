//! Launches with the device's timestamps.
//!
//! Only a queue that was created for profiling has them. A user's queue need not be one, and ours
//! should not pay for it all the time. So a timed launch runs on a second queue, tied by events into
//! the place that it would have had in the first.

use opencl3::command_queue as cl;
use opencl3::event::{
    CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START, get_event_profiling_info,
};
use twinsor_core::device::profile::Timing;
use twinsor_core::{Result, gate};

use crate::handle::{Handle, Status};
use crate::queue::{Event, Grid, Queue};

impl Queue {
    /// As [`launch`](Self::launch), by way of `timed`, a queue with profiling.
    ///
    /// # Safety
    /// As for `launch`.
    pub unsafe fn launch_timed(
        &self,
        timed: &Handle,
        name: &str,
        kernel: &Handle,
        grid: Grid<'_>,
    ) -> Result<Timing> {
        let [first, items, group] = grid.pointers();
        let before = self.marker()?;
        // A queue has to be flushed before another one may wait for its events.
        self.flush()?;
        // SAFETY: the caller answers for the kernel, and each list is as long as its count.
        let launch = unsafe {
            let launch = cl::enqueue_nd_range_kernel(
                timed.raw(),
                kernel.raw(),
                grid.items.len() as u32,
                first,
                items,
                group,
                1,
                &before.raw(),
            );
            Event::new(launch, &format!("launch `{name}`"))?
        };
        let ordered = cl::flush(timed.raw()).or_failed_to("start its work").and_then(|()| {
            // SAFETY: the wait list is the one event.
            unsafe {
                let after = cl::enqueue_barrier_with_wait_list(self.raw(), 1, &launch.raw());
                Event::new(after, "order its queues").map(drop)
            }
        });
        // The launch will run all the same, so the host has to keep later work behind it.
        if ordered.is_err()
            && let Err(cause) = self.wait(&launch)
        {
            self.fail(cause.details().message());
        }
        self.after_launch(ordered);
        Ok(Box::new(move || {
            let _inside = gate::enter()?;
            let at = |moment| {
                let time = get_event_profiling_info(launch.raw(), moment);
                time.or_failed_to("tell a kernel's times").map(|time| time.to_ulong())
            };
            Ok(at(CL_PROFILING_COMMAND_START)?..at(CL_PROFILING_COMMAND_END)?)
        }))
    }
}
