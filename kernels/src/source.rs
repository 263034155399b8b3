//! The `.cl` files. They are built into the library, so their `#include`s are resolved here.

/// Paths under `cl/`, each with its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/cl.rs"));

/// The same under `src/`: all that decides how a kernel is specialised and launched.
const PLANNER: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/src.rs"));

/// The text of every kernel and of the planner, for keying what depends on all of them.
pub fn sources<'a>() -> impl Iterator<Item = &'a str> {
    FILES.iter().chain(PLANNER).map(|&(_, text)| -> &'a str { text })
}

/// `text` with each `#include` of one of our files replaced by that file, and without the lines
/// that are only comments, so that editing one does not outdate the cached binaries.
pub(crate) fn expand(text: &str, source: &mut String) {
    for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let path = line.strip_prefix("#include \"").and_then(|rest| rest.strip_suffix('"'));
        match path.and_then(|path| FILES.iter().find(|(known, _)| *known == path)) {
            Some((_, included)) => expand(included, source),
            None => source.extend([line, "\n"]),
        }
    }
}
