//! The end of the process and its forks, for which the standard library has no hooks.

#![allow(unsafe_code, reason = "the hooks are the C library's")]

#[cfg_attr(all(target_os = "linux", target_env = "gnu"), path = "glibc.rs")]
#[cfg_attr(target_family = "wasm", path = "browser.rs")]
mod system;

#[cfg(unix)]
use std::ffi::c_int;

pub(crate) use self::system::keep_exit_status;

type Handler = extern "C" fn();

#[cfg(unix)]
// SAFETY: this is the signature that POSIX gives the function, which only keeps the pointers.
unsafe extern "C" {
    safe fn pthread_atfork(
        prepare: Option<Handler>,
        parent: Option<Handler>,
        child: Option<Handler>,
    ) -> c_int;
}

/// Has `handler` run when the process exits, before all that were registered earlier. A forked child
/// runs it too.
pub fn at_exit(handler: Handler) {
    system::atexit(handler);
}

/// Has `handler` run in each child that is forked from now on. It must be async-signal-safe.
#[cfg_attr(not(unix), expect(unused_variables, reason = "no other system forks"))]
pub(crate) fn in_forked_child(handler: Handler) {
    #[cfg(unix)]
    pthread_atfork(None, None, Some(handler));
}
