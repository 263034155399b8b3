//! The end of the process, for which the standard library has no hook.

use std::ffi::c_int;

#[expect(unsafe_code, reason = "the hook is the C library's")]
// SAFETY: this is the signature that the C standard gives `atexit`, which only keeps the pointer.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// Has `handler` run when the process exits, before all that were registered earlier.
pub fn at_exit(handler: extern "C" fn()) {
    atexit(handler);
}
