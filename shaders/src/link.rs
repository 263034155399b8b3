//! Putting a shader together from the declarations that it uses.
//!
//! WGSL has no imports, generics or pragmas, and compile time grows with the text. So files are split
//! into their declarations, copied for each type, and kept only where `main` reaches them. All of that
//! goes by [`tokens`], so the layout of a file has no meaning.
//!
//! A loop of the form `@unroll for (var i = 0u; i < COUNT; i++) { .. }`, where `COUNT` is a number or a
//! constant that is one, is written out turn by turn. Arrays that it indexes then stay in registers,
//! whatever the driver would have chosen. Of `@if FLAG { .. } @else { .. }`, with such a number and an optional
//! second block, one block is kept. The other may use what the device lacks.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use crate::tokens::{is_code, statement_length, tokens};

/// The text of a file under `wgsl/`.
macro_rules! wgsl {
    ($($path:literal),+) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/wgsl/", $($path,)+ ".wgsl"))
    };
}
pub(crate) use wgsl;

/// Types, and the extensions that they need.
const EXTENSIONS: [(&str, &str); 4] = [
    ("f16", "f16"),
    ("f64", "wgpu_f64"),
    ("coop_mat8x8", "wgpu_cooperative_matrix"),
    ("coop_mat16x16", "wgpu_cooperative_matrix"),
];

static LIBRARY: LazyLock<Module> = LazyLock::new(|| {
    let mut library = Module::default();
    for integer in ["i32", "u32", "i64", "u64"] {
        library.add(wgsl!("library/integer"), &[("INT", integer)]);
    }
    for (real, bits, key) in [("f32", "u32", "i32"), ("f64", "u64", "i64")] {
        let files =
            [wgsl!("library/float"), wgsl!("library/exponential"), wgsl!("library/trigonometric")];
        for file in files {
            library.add(file, &[("REAL", real), ("BITS", bits), ("KEY", key)]);
        }
    }
    for file in [
        wgsl!("library/common"),
        wgsl!("library/dtypes"),
        wgsl!("library/f32"),
        wgsl!("library/f64"),
    ] {
        library.add(file, &[]);
    }
    library
});

/// Declarations by name.
#[derive(Default)]
pub(crate) struct Module(HashMap<String, String>);

impl Module {
    /// Adds the declarations of `text`, which take the place of earlier ones of the same names. The first of
    /// each pair of `parameters` is replaced by the second, as a name or between the underscores of one.
    pub fn add(&mut self, text: &str, parameters: &[(&str, &str)]) {
        let argument = |piece| parameters.iter().find(|it| it.0 == piece).map_or(piece, |it| it.1);
        let all: Vec<_> = tokens(text).filter(|token| !token.starts_with("//")).collect();
        let mut rest = &all[..];
        while let Some(length) = statement_length(rest) {
            let mut declaration = String::new();
            for token in &rest[..length] {
                for (number, piece) in token.split('_').enumerate() {
                    declaration.extend([if number > 0 { "_" } else { "" }, argument(piece)]);
                }
            }
            self.0.insert(declared_name(&declaration).into(), declaration.trim_start().into());
            rest = &rest[length..];
        }
    }

    /// `main`, and all that it uses from here and from the library.
    pub fn link(&self) -> String {
        let (mut source, mut used, mut wanted) = (String::new(), HashSet::new(), vec!["main"]);
        while let Some(name) = wanted.pop() {
            if let Some(declaration) = used.insert(name).then(|| self.get(name)).flatten() {
                let mut expanded = Vec::new();
                self.expand(&Vec::from_iter(tokens(declaration)), &mut expanded);
                source.extend(expanded.iter().map(|token| &**token).chain(["\n"]));
                let borrowed = expanded.into_iter().rev().filter_map(|token| match token {
                    Cow::Borrowed(token) => Some(token),
                    Cow::Owned(_) => None,
                });
                wanted.extend(borrowed.filter(is_code));
            }
        }
        let extensions = EXTENSIONS.iter().filter(|(word, _)| used.contains(word));
        let enabled: String = extensions.map(|(_, name)| format!("enable {name};\n")).collect();
        enabled + &source
    }

    pub fn declares(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).or_else(|| LIBRARY.0.get(name)).map(String::as_str)
    }

    /// Copies `tokens`. A marked statement of another form keeps its mark, which no compiler accepts.
    fn expand<'a>(&self, mut tokens: &[&'a str], expanded: &mut Vec<Cow<'a, str>>) {
        while let [token, rest @ ..] = tokens {
            if let Some(Unrolled { counter, count, body, after }) = self.unrolled_loop(tokens) {
                for turn in 0..count {
                    expanded.push(format!("{{ const {counter} = {turn}u;").into());
                    self.expand(body, expanded);
                }
                tokens = after;
            } else if let Some([kept, after]) = self.conditional(tokens) {
                self.expand(kept, expanded);
                tokens = after;
            } else {
                expanded.push(Cow::Borrowed(token));
                tokens = rest;
            }
        }
    }

    /// The block that is kept of the `@if` that `tokens` begin with, and what follows that statement.
    fn conditional<'a, 'b>(&self, tokens: &'b [&'a str]) -> Option<[&'b [&'a str]; 2]> {
        let ["@", "if", _, flag, rest @ ..] = tokens else { return None };
        let (first, rest) = rest.split_at(statement_length(rest)?);
        let (second, after) = match rest {
            [_, "@", "else", rest @ ..] => rest.split_at(statement_length(rest)?),
            _ => rest.split_at(0),
        };
        Some([if self.number(flag)? > 0 { first } else { second }, after])
    }

    /// The marked loop that `tokens` begin with.
    fn unrolled_loop<'a, 'b>(&self, tokens: &'b [&'a str]) -> Option<Unrolled<'a, 'b>> {
        let ["@", "unroll", statement @ ..] = tokens else { return None };
        let (statement, after) = statement.split_at(statement_length(statement)?);
        let (head, body) = statement.split_at(statement.iter().position(|&it| it == "{")? + 1);
        let head: Vec<_> = head.iter().copied().filter(is_code).collect();
        let (counter, count) = (*head.get(3)?, *head.get(9)?);
        let form = format!("for(var{counter}=0u;{counter}<{count};{counter}++){{");
        let count = self.number(count).filter(|_| head.concat() == form)?;
        Some(Unrolled { counter, count, body, after })
    }

    /// The value of an unsigned literal, or of a constant that is declared as one.
    fn number(&self, word: &str) -> Option<u32> {
        let declared = |constant| match Vec::from_iter(tokens(constant).filter(is_code))[..] {
            ["const", _, "=", literal, ";"] => Some(literal),
            _ => None,
        };
        self.get(word).map_or(Some(word), declared)?.strip_suffix('u')?.parse().ok()
    }
}

struct Unrolled<'a, 'b> {
    counter: &'a str,
    count: u32,
    /// With the closing brace, but not the opening one.
    body: &'b [&'a str],
    after: &'b [&'a str],
}

fn declared_name(declaration: &str) -> &str {
    let keywords = ["fn", "const", "struct", "alias", "var"];
    let mut rest =
        tokens(declaration).filter(is_code).skip_while(|it| !keywords.contains(it)).skip(1);
    let name = match rest.next() {
        // That opens the address space of a variable.
        Some("<") => rest.skip_while(|&token| token != ">").nth(1),
        name => name,
    };
    name.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linked(text: &str) -> String {
        let mut module = Module::default();
        module.add(text, &[("SIDE", "lhs")]);
        tokens(&module.link()).filter(is_code).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_layout_of_a_file_has_no_meaning() {
        let text = "const N = 2u; var<private> sum_SIDE: u32; fn INSIDE() {} fn unused() {} \
            @compute fn main() { INSIDE(); @unroll for (var i = 0u; i < N; i++) { sum_SIDE += i; } }";
        let wanted = "@ compute fn main ( ) { INSIDE ( ) ; { const i = 0u ; sum_lhs + = i ; } \
            { const i = 1u ; sum_lhs + = i ; } } fn INSIDE ( ) { } \
            var < private > sum_lhs : u32 ;";
        assert_eq!(linked(text), wanted);
        assert_eq!(linked(&text.replace(' ', " // fn unused; }\n")), wanted);
    }

    #[test]
    fn only_the_block_that_is_kept_is_linked() {
        let text = "const NO = 0u; fn a() {} fn b() {} fn main() { @if NO { a(); } @else { b(); } @if NO { a(); } }";
        assert_eq!(linked(text), "fn main ( ) { { b ( ) ; } } fn b ( ) { }");
        assert_eq!(
            linked(&text.replace("0u", "1u")),
            "fn main ( ) { { a ( ) ; } { a ( ) ; } } fn a ( ) { }"
        );
    }

    #[test]
    fn a_loop_that_cannot_be_unrolled_keeps_its_mark() {
        let text = "fn main() { @unroll for (var i = 1u; i < 3u; i++) {} }";
        assert!(linked(text).contains("@ unroll for"));
    }
}
