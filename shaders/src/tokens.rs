//! Just enough of WGSL's lexical grammar to find declarations, names and loops.

/// The tokens of `text`, which together are all of it: words (names and numbers), runs of white space,
/// line comments, and single characters of punctuation.
pub(crate) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let end = if text.starts_with("//") {
            text.find('\n')
        } else if is_in_word(first) {
            text.find(|next| !is_in_word(next))
        } else if first.is_whitespace() {
            text.find(|next: char| !next.is_whitespace())
        } else {
            Some(first.len_utf8())
        };
        let token;
        (token, text) = text.split_at(end.unwrap_or(text.len()));
        Some(token)
    })
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Whether the token means anything to a compiler.
pub(crate) fn is_code(token: &&str) -> bool {
    !token.starts_with("//") && !token.starts_with(char::is_whitespace)
}

/// How many of `tokens` there are up to the end of the first declaration or statement: a `;` outside any
/// brackets, or the `}` that closes the outermost.
pub(crate) fn statement_length(tokens: &[&str]) -> Option<usize> {
    let mut open = 0;
    let last = tokens.iter().position(|&token| {
        open += i32::from(matches!(token, "{" | "(")) - i32::from(matches!(token, "}" | ")"));
        open == 0 && matches!(token, ";" | "}")
    });
    last.map(|last| last + 1)
}
