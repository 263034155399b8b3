//! The gate through which every call into a driver passes. It closes at exit, and in a forked child.
//!
//! Exit destroys the statics of a driver's compiler under any thread that still uses them. So an exit
//! handler closes the gate, waits for the threads that are inside, and drains the queues. A forked
//! child has the driver's state without its threads, so any call could wait for ever.
//!
//! Exit handlers run in the reverse order of their registration, and a driver registers more whenever
//! it first needs a static. Ours has to run before those, so it is registered again after each stretch
//! of [`loading`]. For an exit during such a stretch, see `watch_this_thread` and `keep_armed`.
//!
//! Invariant: a thread inside takes no lock that is ever held outside, such as a pool's, because its
//! holder may be waiting at the closed gate.
//!
//! Passing the gate costs no system call, and writes to no cache line that another thread is using.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{Mutex, Once};
use std::thread;
use std::time::{Duration, Instant};

use crate::exit::{at_exit, in_forked_child, keep_exit_status};
use crate::{Result, bail, ensure, lock};

const OPEN: u8 = 0;
const EXITING: u8 = 1;
const FORKED: u8 = 2;

/// How long exit waits for a thread inside, and a thread outside for the process to end. Either may
/// be waiting for the other.
const TIMEOUT: Duration = Duration::from_secs(60);

static STATE: AtomicU8 = AtomicU8::new(OPEN);
/// The threads that are inside, counted in shards.
static INSIDE: [Shard; 64] = [const { Shard(AtomicUsize::new(0)) }; 64];
/// How many stretches of [`loading`] are in progress.
static LOADING: AtomicUsize = AtomicUsize::new(0);
/// Whether the exit handler has been registered since it last ran.
static IS_ARMED: AtomicBool = AtomicBool::new(false);
static DRAINS: Mutex<Vec<Drain>> = Mutex::new(Vec::new());

/// Waits for the work that a backend has submitted.
type Drain = &'static (dyn Fn() + Sync);

#[repr(align(128))]
struct Shard(AtomicUsize);

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// Whether this thread is ending, and has put our handler ahead of every driver's.
    static IS_AHEAD: Cell<bool> = const { Cell::new(false) };
    static SHARD: &'static AtomicUsize = {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        watch_this_thread();
        &INSIDE[THREADS.fetch_add(1, Relaxed) % INSIDE.len()].0
    };
}

/// Lets its thread call drivers, and holds off the end of the process, until it is dropped.
#[must_use]
pub struct Inside(PhantomData<*const ()>);

impl Drop for Inside {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            SHARD.with(|shard| shard.fetch_sub(1, Release));
        }
    }
}

/// Passes the gate, unless it is closed. A thread that is inside always passes again.
pub fn try_enter() -> Option<Inside> {
    if DEPTH.replace(DEPTH.get() + 1) > 0 {
        return Some(Inside(PhantomData));
    }
    // Exit changes the state and then reads the shards, so one side always sees the other.
    SHARD.with(|shard| shard.fetch_add(1, SeqCst));
    Some(Inside(PhantomData)).filter(|_| STATE.load(SeqCst) == OPEN)
}

/// Passes the gate. While the process exits this blocks, so that no thread reports a failure then.
///
/// # Errors
/// In a forked child.
pub fn enter() -> Result<Inside> {
    try_enter().map_or_else(refuse, Ok)
}

#[cold]
fn refuse() -> Result<Inside> {
    ensure_not_forked()?;
    thread::sleep(TIMEOUT);
    bail!(Device, "the process is exiting, so its drivers can no longer be used")
}

/// Fails in a process that was forked from one that had used a driver.
pub fn ensure_not_forked() -> Result<()> {
    ensure!(
        STATE.load(Relaxed) != FORKED,
        Device,
        "this process was forked from one that had used a driver, and drivers do not survive a \
         fork: fork before the first device is listed or opened, start a new process, or use \
         `Device::cpu()`"
    );
    Ok(())
}

/// An [`Inside`] during which a driver may register exit handlers.
#[must_use]
pub struct Loading {
    _inside: Inside,
}

impl Drop for Loading {
    fn drop(&mut self) {
        arm();
        LOADING.fetch_sub(1, SeqCst);
    }
}

/// As [`enter`], in order to load a driver, open a device or compile a kernel. The first call into a
/// driver is one of these.
pub fn loading() -> Result<Loading> {
    extern "C" fn close() {
        STATE.store(FORKED, Relaxed);
    }
    static HOOKS: Once = Once::new();
    let inside = enter()?;
    HOOKS.call_once(|| in_forked_child(close));
    if LOADING.fetch_add(1, SeqCst) == 0 {
        keep_armed();
    }
    Ok(Loading { _inside: inside })
}

/// Has exit call `drain` once no other thread is in a driver. The caller is inside.
pub fn drain_at_exit(drain: Drain) {
    lock(&DRAINS).push(drain);
}

fn arm() {
    IS_ARMED.store(true, SeqCst);
    at_exit(close_and_drain);
}

extern "C" fn close_and_drain() {
    if STATE.load(Relaxed) == FORKED || !IS_ARMED.swap(false, SeqCst) {
        return;
    }
    // A static that a driver made since the last tick of `keep_armed` is destroyed already, and C has no
    // earlier hook. The driver may fault on it while we wait, or leave the heap corrupt.
    if LOADING.load(SeqCst) > 0 && !IS_AHEAD.get() {
        keep_exit_status();
    }
    STATE.store(EXITING, SeqCst);
    // From now on this thread alone passes, for the drains and for later handlers.
    if DEPTH.replace(DEPTH.get() + 1) > 0 {
        // It exits from inside a call, whose locks it still holds.
        return;
    }
    let began = Instant::now();
    while INSIDE.iter().any(|shard| shard.0.load(SeqCst) > 0) {
        if began.elapsed() > TIMEOUT {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
    let drains = lock(&DRAINS).clone();
    drains.iter().for_each(|drain| drain());
}

/// `exit` destroys the locals of its own thread before it runs any handler. That is the only chance to
/// get ahead of those that a driver is registering on another thread just then.
extern "C" fn watch_this_thread() {
    struct Watch;
    impl Drop for Watch {
        fn drop(&mut self) {
            if LOADING.load(SeqCst) > 0 {
                arm();
                IS_AHEAD.set(true);
            }
        }
    }
    thread_local! {
        static WATCH: Watch = const { Watch };
    }
    // This fails only if the thread is ending already.
    let _ = WATCH.try_with(|_| ());
}

/// The main thread is the likeliest to exit, and need never have used a device.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "only the loader can run code on the main thread")]
#[used]
// SAFETY: the section holds such pointers, and the function needs nothing of Rust's runtime.
#[unsafe(link_section = ".init_array")]
static WATCH_MAIN_THREAD: extern "C" fn() = watch_this_thread;

/// Any other thread may exit too, such as one that handles Ctrl-C. So while a driver is loading, a
/// thread of ours registers the handler again and again. Each time costs 32 bytes for good, and a
/// driver makes nearly all of its statics in its first compiles, so this slows down and then stops.
fn keep_armed() {
    const QUICK_TICKS: usize = 8192;
    const MOST_TICKS: usize = 2 * QUICK_TICKS;
    static TICKS: AtomicUsize = AtomicUsize::new(0);
    static IS_TICKING: AtomicBool = AtomicBool::new(false);
    let is_wanted = || {
        LOADING.load(SeqCst) > 0 && STATE.load(SeqCst) == OPEN && TICKS.load(Relaxed) < MOST_TICKS
    };
    let claim = move || is_wanted() && !IS_TICKING.swap(true, SeqCst);
    let tick = move || loop {
        while is_wanted() {
            arm();
            let is_quick = TICKS.fetch_add(1, Relaxed) < QUICK_TICKS;
            thread::sleep(Duration::from_micros(if is_quick { 50 } else { 1000 }));
        }
        IS_TICKING.store(false, SeqCst);
        // A stretch may have begun just before that.
        if !claim() {
            break;
        }
    };
    if claim() {
        let _ = thread::Builder::new().name("twinsor-exit".into()).spawn(tick);
    }
}

/// A value that calls a driver when it is dropped. If the gate is closed, it is leaked.
#[derive(Clone, Default)]
pub struct Gated<T>(ManuallyDrop<T>);

impl<T> From<T> for Gated<T> {
    fn from(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Gated<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Gated<T> {
    #[expect(unsafe_code, reason = "a field cannot be moved out of a value that is being dropped")]
    fn drop(&mut self) {
        if let Some(_inside) = try_enter() {
            // SAFETY: the value is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
