//! Keeping Mesa from printing an error where there is no desktop.
//!
//! Its device-selection layer asks the Wayland compositor which GPU to list first. Without
//! `XDG_RUNTIME_DIR`, as on a server or in a container, libwayland then prints
//! `error: XDG_RUNTIME_DIR is invalid or not set`, although nothing is wrong.

#![expect(unsafe_code, reason = "libwayland is a C library")]

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;
use std::{env, mem};

/// Takes a format and a `va_list`, which is passed as a pointer.
type LogHandler = extern "C" fn(*const c_char, *mut c_void);

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Discards libwayland's messages, if there is no compositor that it could find.
pub fn silence_if_headless() {
    extern "C" fn discard(_: *const c_char, _: *mut c_void) {}
    const RTLD_LAZY: c_int = 1;

    let is_path = |name| env::var_os(name).is_some_and(|value| Path::new(&value).is_absolute());
    if is_path("XDG_RUNTIME_DIR") || is_path("WAYLAND_DISPLAY") {
        return;
    }
    // SAFETY: the names end in NUL, and this is the function's signature in `wayland-client-core.h`.
    // The library stays loaded, so that the layer finds it with the handler set.
    unsafe {
        let library = dlopen(c"libwayland-client.so.0".as_ptr(), RTLD_LAZY);
        if library.is_null() {
            return;
        }
        let symbol = dlsym(library, c"wl_log_set_handler_client".as_ptr());
        if let Some(set) = mem::transmute::<*mut c_void, Option<extern "C" fn(LogHandler)>>(symbol)
        {
            set(discard);
        }
    }
}
