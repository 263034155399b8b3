//! Chat templates: Jinja programs that write a conversation as a model was trained to read it.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};

use crate::{Error, Result};

const NAME: &str = "chat";
/// The most instructions that a template runs, which ends one that never would.
const FUEL: u64 = 50_000_000;

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Whoever sets the model its task.
    System,
    /// The one who asks.
    User,
    /// The model.
    Assistant,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// What it says.
    pub content: String,
}

impl Message {
    /// One from `role` that says `content`.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into() }
    }
}

/// A template with what transformers gives it.
pub(super) struct Template(Environment<'static>);

impl Template {
    /// It may use the `names` of some tokens, such as `bos_token`.
    pub fn new(
        source: &str,
        names: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Result<Self> {
        let invalid = |cause| Error::Config(format!("the chat template is invalid: {cause}"));
        let mut environment = Environment::new();
        environment.set_syntax(
            SyntaxConfig::builder()
                .trim_blocks(true)
                .lstrip_blocks(true)
                .build()
                .map_err(invalid)?,
        );
        environment.set_fuel(Some(FUEL));
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment
            .add_function("raise_exception", |message: String| Err::<(), _>(refusal(message)));
        environment.add_function("strftime_now", |format: String| {
            jiff::fmt::strtime::format(&format, &jiff::Zoned::now()).map_err(refusal)
        });
        names.into_iter().for_each(|(name, token)| environment.add_global(name, token));
        // transformers has a block that marks the assistant's text, for training.
        let source = source.replace(" endgeneration ", " endwith ");
        let source = ["{%", "{%-"].iter().fold(source, |source, open| {
            source.replace(&format!("{open} generation "), &format!("{open} with "))
        });
        environment.add_template_owned(NAME, source).map_err(invalid)?;
        Ok(Self(environment))
    }

    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let messages = messages.iter().map(|Message { role, content }| {
            let role = match role {
                Role::System => "system",
                Role::User => "user",
                Role::Assistant => "assistant",
            };
            context! { role, content => content.as_str() }
        });
        let none = Value::from(());
        let values = context! {
            messages => Value::from_iter(messages), add_generation_prompt => true, tools => none.clone(), documents => none
        };
        let text = self.0.get_template(NAME).and_then(|template| template.render(values));
        text.map_err(|cause| {
            Error::Input(format!("the chat template refuses the conversation: {cause}"))
        })
    }
}

fn refusal(cause: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str) -> Result<String> {
        let messages =
            [Message::new(Role::System, " Be <b>. "), Message::new(Role::User, "{{ 1 + 1 }}")];
        Template::new(source, [("bos_token", "<s>".into())])?.render(&messages)
    }

    #[test]
    fn templates_get_what_transformers_gives_them() -> Result<()> {
        let lines = "{{ bos_token }}\n  {% for m in messages[::-1] %}\n{{ m.content.strip() }}|{% endfor %}\n";
        assert_eq!(render(lines)?, "<s>\n{{ 1 + 1 }}|Be <b>.|");
        assert_eq!(
            render("{% generation %}a{%- endgeneration -%} {{ tools is none }}")?.to_lowercase(),
            "atrue"
        );
        assert_eq!(render("{{ strftime_now('%d %Y') }}")?.len(), 7);
        Ok(())
    }

    #[test]
    fn a_template_that_refuses_or_runs_away_is_an_error() {
        let endless =
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
        for (source, cause) in [
            ("{{ raise_exception('no system role') }}", "no system role"),
            ("{% if %}", "is invalid"),
            (endless, "fuel"),
        ] {
            let error = render(source).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
