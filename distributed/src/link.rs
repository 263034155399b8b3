//! The process's connection to MPI, from its start to its end.
//!
//! `MPI_Finalize` waits for every rank, so one that returned early with an error would wait for ever for ranks that
//! wait for it in a collective. Instead, every exchange begins with one of [`Header`]s, and a rank that leaves
//! sends a last one that says so.
//!
//! Invariant: once any rank has sent [`Status::Leaving`], all have received it, and none communicates again.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use mpi::Threading;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use crate::error::{Error, Result, Site};

/// A rank that waits for a header keeps its core this long. Then it sleeps, for longer and longer.
const SPIN_TIME: Duration = Duration::from_micros(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(10);
/// That of a Rust program which panics.
const PANIC_EXIT_CODE: i32 = 101;

/// How a rank comes to an exchange.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Ready,
    BadBatch,
    Failed,
    Leaving,
}

/// What a rank tells all others before any data moves.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub status: Status,
    /// Of its description of the exchange.
    pub hash: u64,
    /// A number in which the ranks may differ, such as a length.
    pub value: u64,
}

/// A rank's place among those that share its host.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    pub rank: usize,
    pub size: usize,
    /// The first of them, as the whole job numbers it.
    pub leader: usize,
}

/// Only one thread at a time may communicate, and the one that opened the link drops it.
pub struct Link {
    pub rank: usize,
    pub size: usize,
    pub local: Local,
    /// The first rank that has left.
    pub left: OnceLock<usize>,
    universe: Universe,
}

impl Link {
    pub fn open(site: Site) -> Result<Self> {
        let Some((universe, threading)) = mpi::initialize_with_threading(Threading::Serialized)
        else {
            return Err(Error::Argument(
                site.says("MPI starts only once in a process, and it has"),
            ));
        };
        let all = universe.world();
        let (host, mut leader) = (all.split_shared(all.rank()), all.rank());
        host.process_at_rank(0).broadcast_into(&mut leader);
        let local = Local {
            rank: host.rank() as usize,
            size: host.size() as usize,
            leader: leader as usize,
        };
        drop(host);
        let (rank, size) = (all.rank() as usize, all.size() as usize);
        let link = Self { rank, size, local, left: OnceLock::new(), universe };
        if threading < Threading::Serialized {
            return Err(Error::System(
                site.says("this MPI was built without MPI_THREAD_SERIALIZED"),
            ));
        }
        Ok(link)
    }

    /// The communicator of all ranks.
    pub fn all(&self) -> SimpleCommunicator {
        self.universe.world()
    }

    /// Every rank's header. This is where ranks wait for each other, so it does not spin as MPI's own waits do.
    pub fn exchange(&self, own: Header) -> Vec<Header> {
        let (own, mut words) =
            ([own.status as u64, own.hash, own.value], vec![0u64; 3 * self.size]);
        mpi::request::scope(|scope| {
            let mut request = self.all().immediate_all_gather_into(scope, &own[..], &mut words[..]);
            let began = Instant::now();
            while let Err(unfinished) = request.test() {
                request = unfinished;
                match began.elapsed() {
                    waited if waited < SPIN_TIME => thread::yield_now(),
                    waited => thread::sleep(LONGEST_SLEEP.min(waited / 32)),
                }
            }
        });
        let header = |words: &[u64]| {
            let known = [Status::Ready, Status::BadBatch, Status::Failed];
            let status =
                known.into_iter().find(|&it| it as u64 == words[0]).unwrap_or(Status::Leaving);
            Header { status, hash: words[1], value: words[2] }
        };
        let headers = Vec::from_iter(words.chunks(3).map(header));
        if let Some(rank) = headers.iter().position(|header| header.status == Status::Leaving) {
            self.left.get_or_init(|| rank);
        }
        headers
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if thread::panicking() && self.size > 1 {
            self.all().abort(PANIC_EXIT_CODE);
        }
        if self.left.get().is_none() {
            self.exchange(Header { status: Status::Leaving, hash: 0, value: 0 });
        }
    }
}
