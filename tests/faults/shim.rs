//! Running a test with `shim.c` between Twinsor and the OpenCL driver.

#![expect(unsafe_code, reason = "the shim is a C library")]

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, mem};

use twinsor::Result;

use crate::common::{Target, say, targets};
use crate::process::{again, role, run};

/// As many calls as any test makes.
pub const ALWAYS: c_long = 1 << 30;

const VARIABLE: &str = "OPENCL_DYLIB_PATH";

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = PathBuf::from(concat!(env!("CARGO_TARGET_TMPDIR"), "/shim.so"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).arg(&library);
    compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/shim.c"));
    assert!(
        compiler
            .args(["-Wl,--no-as-needed", "-l:libOpenCL.so.1", "-ldl"])
            .status()
            .unwrap()
            .success()
    );
    library
});

/// Runs `test` for each OpenCL target, each time in a new process that has not yet called the driver.
pub fn with_shim(test: impl FnOnce(&Target) -> Result<()>) -> Result<()> {
    if let Some(target) = role() {
        return test(&crate::common::target(&target));
    }
    for target in targets().iter().filter(|target| crate::backend(target) == "opencl") {
        run(again(&target.to_string()).env(VARIABLE, &*LIBRARY));
    }
    Ok(())
}

/// The same on PoCL alone, with these `variables` and an empty program cache.
pub fn with_shim_on_pocl(
    variables: &[(&str, &str)],
    test: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    if let Some(spec) = role() {
        return test(&spec);
    }
    let is_pocl = |target: &&Target| target.open().info().platform == "Portable Computing Language";
    match targets().iter().find(is_pocl) {
        Some(target) => {
            let (mut command, cache) = (again(&target.spec), tempfile::tempdir().unwrap());
            command.env(VARIABLE, &*LIBRARY).env("TWINSOR_CACHE_DIR", cache.path());
            run(command.env_remove("TWINSOR_DEVICE").envs(variables.iter().copied()));
        }
        None => say("skipped: it takes PoCL to plant this fault"),
    }
    Ok(())
}

/// After `spared` more calls of `function`, has the next `failing` give `code`.
pub fn plant(function: &CStr, code: c_int, spared: c_long, failing: c_long) {
    type Plant = unsafe extern "C" fn(*const c_char, c_int, c_long, c_long);
    // SAFETY: this is its signature in `shim.c`.
    unsafe {
        mem::transmute::<*mut c_void, Plant>(symbol(c"shim_plant"))(
            function.as_ptr(),
            code,
            spared,
            failing,
        )
    }
}

pub fn heal(function: &CStr) {
    plant(function, 0, 0, 0);
}

/// How often `function` has been called.
pub fn calls(function: &CStr) -> c_long {
    type Calls = unsafe extern "C" fn(*const c_char) -> c_long;
    // SAFETY: this is its signature in `shim.c`.
    unsafe { mem::transmute::<*mut c_void, Calls>(symbol(c"shim_calls"))(function.as_ptr()) }
}

/// From now on, `bytes` are the answer to `query`, such as `CL_DEVICE_VERSION`.
pub fn answer(query: u32, bytes: &[u8]) {
    type Answer = unsafe extern "C" fn(u32, *const u8, usize);
    // SAFETY: this is its signature in `shim.c`, which copies the bytes.
    unsafe {
        mem::transmute::<*mut c_void, Answer>(symbol(c"shim_answer"))(
            query,
            bytes.as_ptr(),
            bytes.len(),
        )
    }
}

/// From now on, the compiler gets `to` for the first `from` in each source.
pub fn edit(from: &'static CStr, to: &'static CStr) {
    type Edit = unsafe extern "C" fn(*const c_char, *const c_char);
    assert_eq!(from.count_bytes(), to.count_bytes());
    // SAFETY: this is its signature in `shim.c`.
    unsafe { mem::transmute::<*mut c_void, Edit>(symbol(c"shim_edit"))(from.as_ptr(), to.as_ptr()) }
}

/// The `cl_context` of the latest source that was edited, or null.
pub fn edited_context() -> *mut c_void {
    type Get = unsafe extern "C" fn() -> *mut c_void;
    // SAFETY: this is its signature in `shim.c`.
    unsafe { mem::transmute::<*mut c_void, Get>(symbol(c"shim_edited_context"))() }
}

/// The latest source that the driver was given. There has to be one.
pub fn last_source() -> CString {
    type Get = unsafe extern "C" fn() -> *const c_char;
    // SAFETY: this is its signature in `shim.c`, which never frees the string.
    unsafe { CStr::from_ptr(mem::transmute::<*mut c_void, Get>(symbol(c"shim_last_source"))()) }
        .into()
}

fn symbol(name: &CStr) -> *mut c_void {
    unsafe extern "C" {
        fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
        fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    const RTLD_LAZY: c_int = 1;
    let path = CString::new(env::var(VARIABLE).unwrap()).unwrap();
    // SAFETY: both strings end in NUL, and loading the shim runs no code of its own.
    let symbol = unsafe { dlsym(dlopen(path.as_ptr(), RTLD_LAZY), name.as_ptr()) };
    assert!(!symbol.is_null(), "the shim lacks {name:?}");
    symbol
}
