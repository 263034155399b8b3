//! A collective call in progress: the handshakes that keep ranks in step, and MPI's collectives on host memory.
//!
//! Invariant: whatever can fail on one rank alone goes through a handshake before that rank would enter an MPI
//! collective. A handshake has one verdict for all ranks, so they go on together or return together.
//!
//! An empty vector of bytes has the address 1, which Open MPI takes for `MPI_IN_PLACE`. So it is never given one.

use std::sync::atomic::{AtomicBool, Ordering};

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
use twinsor::DType;
use xxhash_rust::xxh3::xxh3_64;

use crate::ReduceOp;
use crate::description::Description;
use crate::error::{Error, Result, Site};
use crate::host::{HostBuffer, Pool};
use crate::link::{Header, Link, Status};
use crate::watchdog::Watchdog;

/// What the calls of a process share.
pub struct Session {
    pub watchdog: Watchdog,
    pub pool: Pool,
    is_busy: AtomicBool,
    pub link: Link,
}

impl Session {
    pub fn open(site: Site) -> Result<Self> {
        let link = Link::open(site)?;
        let watchdog = Watchdog::start(link.rank).map_err(|cause| no_thread(site, &cause))?;
        Ok(Self { watchdog, pool: Pool::default(), is_busy: AtomicBool::new(false), link })
    }

    /// Begins the call at `site`, unless another is in progress.
    pub fn enter(&self, site: Site) -> Result<Call<'_>> {
        if self.is_busy.swap(true, Ordering::Acquire) {
            return Err(Error::Argument(site.says(
                "another collective call is in progress. Make them from one thread, and none inside \
                 the closure of `DataParallel::backward`",
            )));
        }
        Ok(Call { site, link: &self.link, pool: &self.pool, session: self })
    }
}

pub fn no_thread(site: Site, cause: &std::io::Error) -> Error {
    Error::System(site.says(format_args!("cannot start a thread: {cause}")))
}

/// The right to communicate. Threads that share it take turns.
pub struct Call<'a> {
    pub site: Site,
    pub link: &'a Link,
    pub pool: &'a Pool,
    session: &'a Session,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.session.is_busy.store(false, Ordering::Release);
    }
}

impl<'a> Call<'a> {
    /// The first handshake of a call, which gives each rank's `value`. It fails unless all ranks are in this call,
    /// with the same description.
    pub fn agree(&self, own: Result<Description>, value: usize) -> Result<Vec<usize>> {
        let call = Description::default().with("the call", format_args!("`{}`", self.site.op));
        let own = own.map(|rest| call.followed_by(rest).encode());
        let hash = own.as_deref().map_or(0, xxh3_64);
        let (encoded, headers) = self.handshake(own, hash, value as u64)?;
        if headers.iter().all(|header| header.hash == hash) {
            return Ok(headers.iter().map(|header| header.value as usize).collect());
        }
        let all = Vec::from_iter(
            self.all_gather_bytes(&encoded).iter().map(|it| Description::decode(it)),
        );
        let difference = all.iter().enumerate().find_map(|(rank, it)| all[0].difference(it, rank));
        Err(Error::Mismatch(self.site.says(difference.as_deref().unwrap_or("the ranks differ"))))
    }

    /// A later handshake: `own`, unless any rank's is an error.
    pub fn ready<T>(&self, own: Result<T>) -> Result<T> {
        self.handshake(own, 0, 0).map(|(own, _)| own)
    }

    fn handshake<T>(&self, own: Result<T>, hash: u64, value: u64) -> Result<(T, Vec<Header>)> {
        let status = match &own {
            Ok(_) => Status::Ready,
            Err(Error::BadBatch(_)) => Status::BadBatch,
            Err(_) => Status::Failed,
        };
        self.check_nobody_left()?;
        let headers = self.watched(|| self.link.exchange(Header { status, hash, value }));
        self.check_nobody_left()?;
        let first = |status| headers.iter().position(|header| header.status == status);
        let Some(rank) = first(Status::Failed).or(first(Status::BadBatch)) else {
            return own.map(|own| (own, headers));
        };
        let mut message = own.as_ref().err().map(Error::to_string).unwrap_or_default().into_bytes();
        let mut len = message.len();
        self.broadcast(std::slice::from_mut(&mut len), rank);
        message.resize(len, 0);
        self.broadcast(&mut message, rank);
        let message = String::from_utf8_lossy(&message);
        Err(match own {
            Err(error) if status == Status::Failed => error,
            _ if headers[rank].status == Status::Failed => {
                Error::Peer(self.site.says(format_args!("rank {rank} failed: {message}")))
            }
            _ => Error::BadBatch(
                self.site.says(format_args!("rank {rank} had a bad batch: {message}")),
            ),
        })
    }

    fn check_nobody_left(&self) -> Result<()> {
        let Some(rank) = self.link.left.get() else { return Ok(()) };
        let message = format!("rank {rank} has left the job: it has failed, or made fewer calls");
        Err(Error::Left(self.site.says(message)))
    }

    /// A mean is left as the sum.
    pub fn all_reduce<T: Equivalence>(&self, own: &[T], result: &mut [T], op: ReduceOp) {
        let op = match op {
            ReduceOp::Sum | ReduceOp::Mean => SystemOperation::sum(),
            ReduceOp::Product => SystemOperation::product(),
            ReduceOp::Min => SystemOperation::min(),
            ReduceOp::Max => SystemOperation::max(),
        };
        self.watched(|| self.link.all().all_reduce_into(own, result, op));
    }

    /// [`all_reduce`](Self::all_reduce) of a buffer whose dtype is [`reduced_in`] itself.
    pub fn all_reduce_buffer(&self, own: &HostBuffer<'_>, op: ReduceOp) -> HostBuffer<'a> {
        let mut result = self.pool.take(own.dtype, own.len);
        match own.dtype {
            DType::F32 => self.all_reduce::<f32>(own.elements(), result.elements_mut(), op),
            DType::F64 => self.all_reduce::<f64>(own.elements(), result.elements_mut(), op),
            DType::U32 => self.all_reduce::<u32>(own.elements(), result.elements_mut(), op),
            DType::I64 => self.all_reduce::<i64>(own.elements(), result.elements_mut(), op),
            _ => self.all_reduce::<i32>(own.elements(), result.elements_mut(), op),
        }
        result
    }

    pub fn broadcast<T: Equivalence>(&self, elements: &mut [T], root: usize) {
        if elements.is_empty() {
            return;
        }
        self.watched(|| self.link.all().process_at_rank(root as i32).broadcast_into(elements));
    }

    /// Fills `result` with each rank's bytes, of which `counts` says how many there are. Their sum fits an i32.
    pub fn all_gather(&self, own: &[u8], counts: &[usize], result: &mut [u8]) {
        if result.is_empty() {
            return;
        }
        let own = if own.is_empty() { &[0][..0] } else { own };
        let counts = Vec::from_iter(counts.iter().map(|&count| count as i32));
        let starts = counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
        let mut parts = PartitionMut::new(result, &counts[..], Vec::from_iter(starts));
        self.watched(|| self.link.all().all_gather_varcount_into(own, &mut parts));
    }

    /// Each rank's message, which is short.
    pub fn all_gather_bytes(&self, own: &[u8]) -> Vec<Vec<u8>> {
        let mut counts = vec![0usize; self.link.size];
        self.watched(|| self.link.all().all_gather_into(&own.len(), &mut counts[..]));
        let mut joined = vec![0; counts.iter().sum()];
        self.all_gather(own, &counts, &mut joined);
        let mut bytes = joined.into_iter();
        counts.iter().map(|&count| bytes.by_ref().take(count).collect()).collect()
    }

    fn watched<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.session.watchdog.watch(self.site, wait)
    }
}

/// The dtype in which MPI combines elements of `dtype`. It has no 16-bit floats, and narrow integers are widened so
/// that they wrap however it adds them.
pub fn reduced_in(dtype: DType) -> DType {
    match dtype {
        _ if dtype.bits() >= 32 => dtype,
        _ if dtype.is_float() => DType::F32,
        _ => DType::I32,
    }
}
