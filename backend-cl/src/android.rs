//! Where Android keeps OpenCL. It has no loader: each GPU's maker ships a library under a name of its own.

use std::env;

/// The bare names are those that an app can declare with `uses-native-library`. A program in a shell finds the others.
const NAMES: [&str; 4] = ["libOpenCL.so", "libOpenCL-pixel.so", "libGLES_mali.so", "libPVROCL.so"];
const LIB: &str = if cfg!(target_pointer_width = "64") { "lib64" } else { "lib" };

/// Has the bindings try those libraries, unless the user has named one. This must come before their first call.
pub fn name_libraries() {
    const VARIABLE: &str = "OPENCL_DYLIB_PATH";
    if env::var_os(VARIABLE).is_none() {
        let folders = [String::new(), format!("/vendor/{LIB}/"), format!("/vendor/{LIB}/egl/")];
        let paths: Vec<_> =
            folders.iter().flat_map(|folder| NAMES.map(|name| format!("{folder}{name}"))).collect();
        // SAFETY: the variable is the only way to tell the bindings. Rust's own uses of the environment take a
        // lock, and this happens once. An app whose C threads read it at such a time sets the variable itself.
        unsafe { env::set_var(VARIABLE, paths.join(";")) };
    }
}
