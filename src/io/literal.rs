//! The Python literals that the header of an `.npy` file is made of, parsed in linear time.

/// Only a record's fields nest, by two levels for each record within a record.
const DEEPEST: usize = 8;

/// A value, and the text that it was read from.
pub(super) struct Literal<'a> {
    pub text: &'a str,
    pub value: Value<'a>,
}

pub(super) enum Value<'a> {
    /// What stands between a string's quotes, with any escapes as they are.
    String(&'a str),
    /// A number, or a name such as `True`.
    Word,
    /// A tuple or a list.
    Sequence(Vec<Literal<'a>>),
    Dict(Vec<[Literal<'a>; 2]>),
}

pub(super) fn parse(text: &str) -> Result<Literal<'_>, String> {
    let mut parser = Parser { rest: text };
    let literal = parser.literal(0)?;
    if parser.rest.trim().is_empty() { Ok(literal) } else { Err(parser.expected("nothing more")) }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// The next literal, which stands within `depth` brackets.
    fn literal(&mut self, depth: usize) -> Result<Literal<'a>, String> {
        if depth > DEEPEST {
            return Err(format!("its brackets are nested more than {DEEPEST} deep"));
        }
        let start = self.rest.trim_start();
        let value = if self.skip("(") {
            Value::Sequence(self.items(")", |parser| parser.literal(depth + 1))?)
        } else if self.skip("[") {
            Value::Sequence(self.items("]", |parser| parser.literal(depth + 1))?)
        } else if self.skip("{") {
            Value::Dict(self.items("}", |parser| parser.pair(depth + 1))?)
        } else if self.skip("'") || self.skip("u'") {
            self.string('\'')?
        } else if self.skip("\"") || self.skip("u\"") {
            self.string('"')?
        } else {
            self.rest = start.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '-');
            if self.rest.len() == start.len() {
                return Err(self.expected("a value"));
            }
            Value::Word
        };
        Ok(Literal { text: &start[..start.len() - self.rest.len()], value })
    }

    /// What stands before the `closing` bracket, with commas between and perhaps one at the end.
    fn items<T>(
        &mut self,
        closing: &str,
        item: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.skip(closing) {
            items.push(item(self)?);
            if !self.skip(",") && !self.rest.trim_start().starts_with(closing) {
                return Err(self.expected(&format!("`,` or `{closing}`")));
            }
        }
        Ok(items)
    }

    fn pair(&mut self, depth: usize) -> Result<[Literal<'a>; 2], String> {
        let key = self.literal(depth)?;
        if self.skip(":") { Ok([key, self.literal(depth)?]) } else { Err(self.expected("`:`")) }
    }

    /// The rest of a string that `quote` has opened.
    fn string(&mut self, quote: char) -> Result<Value<'a>, String> {
        let mut characters = self.rest.char_indices();
        while let Some((at, character)) = characters.next() {
            if character == quote {
                let contents = &self.rest[..at];
                self.rest = &self.rest[at + 1..];
                return Ok(Value::String(contents));
            } else if character == '\\' {
                characters.next();
            }
        }
        Err("a string has no end".into())
    }

    /// Passes over `sign` if it comes next, and says whether it did.
    fn skip(&mut self, sign: &str) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, wanted: &str) -> String {
        let found: String = self.rest.trim().chars().take(16).collect();
        format!("expected {wanted}, not {found:?}")
    }
}
