//! The end of the process and its forks, for which the standard library has no hooks.

#![expect(unsafe_code, reason = "the hooks are the C library's")]

use std::ffi::c_int;

type Handler = extern "C" fn();

// SAFETY: these are the signatures that C and POSIX give the functions, which only keep the pointers.
unsafe extern "C" {
    safe fn atexit(handler: Handler) -> c_int;
    #[cfg(unix)]
    safe fn pthread_atfork(
        prepare: Option<Handler>,
        parent: Option<Handler>,
        child: Option<Handler>,
    ) -> c_int;
}

/// Has `handler` run when the process exits, before all that were registered earlier. A forked child
/// runs it too.
pub fn at_exit(handler: Handler) {
    atexit(handler);
}

/// Has `handler` run in each child that is forked from now on. It must be async-signal-safe.
#[cfg_attr(not(unix), expect(unused_variables, reason = "no other system forks"))]
pub(crate) fn in_forked_child(handler: Handler) {
    #[cfg(unix)]
    pthread_atfork(None, None, Some(handler));
}
