//! Every public op has a record. Rust cannot list a type's methods, so this reads the source.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use twinsor::parity;

/// Methods that run no kernel of their own.
#[rustfmt::skip]
const NOT_OPS: [&str; 29] = [
    "shape", "size", "rank", "numel", "dtype", "device", "is_contiguous", "realize", "check", "new",
    "from_slice", "to_vec", "to_scalar", "to_device", "upload", "read_into",
    "check_async", "to_vec_async", "to_scalar_async", "to_device_async",
    "requires_grad", "retain_grad", "detach", "is_tracked", "backward", "with_gradient",
    "backward_using", "grad", "with_vjp",
];

/// Records of operators, and of ways to combine ops.
#[rustfmt::skip]
const NOT_METHODS: [&str; 17] = [
    "neg", "not", "add", "sub", "mul", "div", "rem", "bitand", "bitor", "bitxor", "shl", "shr",
    "fusion", "promotion", "scalars", "prologue", "epilogue",
];

#[test]
fn the_catalogue_and_the_public_methods_are_the_same() {
    let mut methods = BTreeSet::from(NOT_METHODS.map(String::from));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    find_methods(&source, &mut methods);
    for module in ["detection", "fft", "filters", "linalg"] {
        let names =
            exported_functions(&fs::read_to_string(source.join(module).join("mod.rs")).unwrap());
        methods.extend(names.iter().map(|name| format!("{module}::{name}")));
    }
    let mut known = BTreeSet::from(NOT_OPS.map(String::from));
    for entry in parity::entries() {
        assert!(known.insert(entry.name.into()), "{} stands twice", entry.name);
    }
    let (missing, mut stray) = (&methods - &known, &known - &methods);
    // These are methods of other types.
    stray.retain(|name| {
        !["sparse::", "QuantizedMatrix::", "Complex::"].iter().any(|it| name.starts_with(it))
    });
    assert!(
        missing.is_empty(),
        "these ops need a record in src/parity/suite/catalogue: {missing:?}"
    );
    assert!(stray.is_empty(), "these records name no public method: {stray:?}");
}

/// The names in lower case that a module's `pub use self::..` lines end in.
fn exported_functions(module: &str) -> Vec<String> {
    let lists = module.split("\npub use self::").skip(1).filter_map(|rest| rest.split(';').next());
    let names = lists.flat_map(|list| list.rsplit("::").next().unwrap().split(['{', ',', '}']));
    names
        .map(str::trim)
        .filter(|name| name.starts_with(char::is_lowercase))
        .map(String::from)
        .collect()
}

/// Adds the public methods of each `impl Tensor`: those written out, and those that are rows of a
/// macro's table, as `name = ..` or `name(..) = ..`.
fn find_methods(path: &Path, methods: &mut BTreeSet<String>) {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .for_each(|entry| find_methods(&entry.unwrap().path(), methods));
    }
    let (mut in_impl, mut in_table) = (false, false);
    for line in fs::read_to_string(path).unwrap().lines() {
        in_impl = line == "impl Tensor {" || in_impl && line != "}";
        let Some(item) = line.strip_prefix("    ").filter(|_| in_impl) else { continue };
        in_table = item.ends_with("! {") && !item.starts_with(' ') || in_table && item != "}";
        let row = item.strip_prefix("    ").filter(|row| in_table && row.contains(" = "));
        let rest = item.strip_prefix("pub fn ").or(row).unwrap_or_default();
        let name = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next();
        methods.extend(name.filter(|name| !name.is_empty()).map(String::from));
    }
}
