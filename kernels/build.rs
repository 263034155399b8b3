//! Lists the `.cl` files and the planner's own, so that a new one needs no line anywhere.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

/// Adds the files under `folder`, each as its path from there with `prefix` before it, and its text.
fn list(folder: &Path, prefix: &str, table: &mut String) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().display()));
        if path.is_dir() {
            list(&path, &format!("{name}/"), table)?;
        } else if path.extension().is_some_and(|it| it == "cl" || it == "rs") {
            writeln!(table, "({name:?}, include_str!({path:?})),").map_err(io::Error::other)?;
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let out = env::var_os("OUT_DIR").ok_or(io::Error::other("Cargo sets OUT_DIR"))?;
    for folder in ["cl", "src"] {
        println!("cargo::rerun-if-changed={folder}");
        let mut table = String::new();
        list(&env::current_dir()?.join(folder), "", &mut table)?;
        fs::write(Path::new(&out).join(format!("{folder}.rs")), format!("&[{table}]"))?;
    }
    Ok(())
}
