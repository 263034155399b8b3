//! Exit handlers in standard C, which are not told the status.

// SAFETY: this is the signature that C gives the function, which only keeps the pointer.
unsafe extern "C" {
    pub safe fn atexit(handler: super::Handler) -> std::ffi::c_int;
}

/// With no status to keep, a fault during exit ends the process with its signal.
pub fn keep_exit_status() {}
