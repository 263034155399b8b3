//! `wasm-bindgen --target web MODULE --out-dir FOLDER`, without the names of functions.
//!
//! That tool must have the very version of the crate `wasm-bindgen`. Here both come from one lock
//! file, so there is nothing to install.

use std::env;
use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<_> = env::args_os().skip(1).collect();
    let [module, folder] = &paths[..] else {
        return Err("usage: twinsor-web-bindgen MODULE FOLDER".into());
    };
    Ok(Bindgen::new()
        .input_path(module)
        .web(true)?
        .typescript(true)
        .omit_default_module_path(false)
        .remove_name_section(true)
        .generate(folder)?)
}
