//! Exit handlers in glibc, which passes them the status after their argument.

use std::ffi::c_int;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use super::Handler;

/// `SIGILL`, `SIGABRT` and `SIGSEGV`.
const FAULTS: [c_int; 3] = [4, 6, 11];

static STATUS: AtomicI32 = AtomicI32::new(0);

// SAFETY: these are glibc's signatures, and the linker gives each program or library its handle.
unsafe extern "C" {
    static __dso_handle: u8;
    safe fn __cxa_atexit(run: extern "C" fn(Handler, c_int), with: Handler, of: *const u8)
    -> c_int;
    safe fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    safe fn _exit(status: c_int) -> !;
}

pub fn atexit(handler: Handler) {
    extern "C" fn run(handler: Handler, status: c_int) {
        STATUS.store(status, SeqCst);
        handler();
    }
    __cxa_atexit(run, handler, &raw const __dso_handle);
}

/// For an exit handler: from now on, a fault on any thread ends the process with the status that `exit` was given,
/// and not with a signal.
pub fn keep_exit_status() {
    extern "C" fn leave(_: c_int) {
        _exit(STATUS.load(SeqCst));
    }
    for fault in FAULTS {
        signal(fault, leave);
    }
}
