//! The tokenizer that transformers saves.

use serde_json::Value;

use super::Tokenizer;
use super::template::Template;
use crate::files::Folder;
use crate::settings::text_of;
use crate::{Files, Result, Source};

impl Tokenizer {
    /// Reads `tokenizer.json`. The chat template is `chat_template.jinja`, or else in `tokenizer_config.json`. The
    /// tokens that end a reply are those of the latter, of `config.json` and of `generation_config.json`.
    ///
    /// # Errors
    /// If `tokenizer.json` is missing, or a file is invalid.
    pub fn from_source(source: &Source) -> Result<Self> {
        Self::from_folder(Folder::Source(source))
    }

    /// The same for the contents of those files.
    ///
    /// # Errors
    /// As for [`from_source`](Self::from_source).
    pub fn from_files(files: &Files) -> Result<Self> {
        Self::from_folder(Folder::Memory(files))
    }

    fn from_folder(folder: Folder<'_>) -> Result<Self> {
        let optional = |name| folder.optional::<Value>(name).map(Option::unwrap_or_default);
        let mut tokenizer = Self::new(folder.required("tokenizer.json")?)?;
        let settings = optional("tokenizer_config.json")?;
        let name_of = |key: &str| settings[key].as_str().or(settings[key]["content"].as_str());

        tokenizer.ends.extend(name_of("eos_token").and_then(|name| tokenizer.token_named(name)));
        for file in ["config.json", "generation_config.json"] {
            let ends = &optional(file)?["eos_token_id"];
            let ends = ends.as_array().map_or(std::slice::from_ref(ends), Vec::as_slice);
            tokenizer
                .ends
                .extend(ends.iter().filter_map(|token| u32::try_from(token.as_u64()?).ok()));
        }

        let template = match folder.file("chat_template.jinja")? {
            Some(file) => Some(text_of(&file.name, &file.bytes)?.to_owned()),
            None => usual_template(&settings["chat_template"]).map(String::from),
        };
        let names = ["bos_token", "eos_token", "unk_token", "pad_token"];
        let names = names.into_iter().filter_map(|key| Some((key, name_of(key)?.into())));
        // Jinja reads the line ends of any system as its own.
        let template =
            template.map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
        tokenizer.template = template.map(|text| Template::new(&text, names)).transpose()?;
        Ok(tokenizer)
    }
}

/// The only template, or of several the one called `default`.
fn usual_template(setting: &Value) -> Option<&str> {
    let Some(several) = setting.as_array() else { return setting.as_str() };
    several.iter().find(|it| it["name"] == "default")?["template"].as_str()
}
