//! [`World`]: a process's place in the job.

use std::fmt;
use std::marker::PhantomData;
use std::sync::MutexGuard;
use std::time::Duration;

use twinsor::Device;

use crate::call::{Call, Session};
use crate::description::Description;
use crate::error::{Result, Site};
use crate::{Shard, placement};

/// All the ranks of a job, as one of them sees it.
///
/// A method that returns a [`Result`] is *collective*: every rank calls it, in the same order, and it fails on all
/// or on none. Dropping the world leaves the job. That waits until each other rank drops its own or makes a
/// collective call, which then fails. If a panic drops it, the job ends at once.
#[doc(alias = "init_process_group", alias = "Communicator")]
pub struct World {
    device: Device,
    session: Session,
    /// MPI must end on the thread that started it, so the world is `Sync` but not `Send`.
    on_this_thread: PhantomData<MutexGuard<'static, ()>>,
}

impl World {
    /// Joins the job, and opens this rank's [`device`](Self::device). Without a launcher the job has one rank.
    ///
    /// # Errors
    /// If the process has started MPI before, or a rank cannot open its device.
    #[track_caller]
    pub fn init() -> Result<Self> {
        let site = Site::new("World::init");
        let session = Session::open(site)?;
        let device = placement::device(&session.enter(site)?)?;
        Ok(Self { device, session, on_this_thread: PhantomData })
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.session.link.rank
    }

    /// How many ranks there are.
    #[doc(alias = "world_size")]
    pub fn size(&self) -> usize {
        self.session.link.size
    }

    /// This rank's number among those of its host.
    pub fn local_rank(&self) -> usize {
        self.session.link.local.rank
    }

    /// This rank's device. The ranks of a host take in turn those that have the model and the driver of
    /// [`Device::best`], or those that `TWINSOR_DEVICE` lists, as in `opencl:0,opencl:2`.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// What picks this rank's part of each batch.
    pub fn shard(&self) -> Shard {
        Shard { rank: self.rank(), size: self.size() }
    }

    /// Sets how long this rank waits for the others in a collective call before it ends the job: 30 minutes by default.
    pub fn set_timeout(&self, timeout: Duration) {
        self.session.watchdog.set_timeout(timeout);
    }

    /// Waits until every rank has called it. It does not wait for their devices.
    ///
    /// # Errors
    /// If a rank has left, or made another call.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        self.enter("barrier")?.agree(Ok(Description::default()), 0).map(drop)
    }

    #[track_caller]
    pub(crate) fn enter(&self, op: &'static str) -> Result<Call<'_>> {
        self.session.enter(Site::new(op))
    }
}

/// As in `rank 1 of 4, on opencl:1 (NVIDIA H200)`.
impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}, on {}", self.rank(), self.size(), self.device)
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
