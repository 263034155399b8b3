//! Reading a model's settings from JSON, with errors that name the key.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result};

/// Reads a model's settings, such as a [`bert::Config`](crate::bert::Config), from a JSON file.
///
/// # Errors
/// If the file cannot be read, or lacks a setting, or has one that the model does not support. The
/// error names the key.
pub fn read_config<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T> {
    let path = path.as_ref();
    parse_config(&path.display().to_string(), &read(path)?)
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|cause| unreadable(path.display(), cause))
}

/// The text of a file, without a byte order mark.
pub(crate) fn text_of<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str> {
    let text = str::from_utf8(bytes)
        .map_err(|cause| unreadable(name, format_args!("it is not UTF-8: {cause}")))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// [`read_config`] for the contents of such a file, which errors call `name`.
///
/// # Errors
/// As for [`read_config`].
pub fn parse_config<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T> {
    let mut json = serde_json::Deserializer::from_str(text_of(name, bytes)?);
    let config = serde_path_to_error::deserialize(&mut json).map_err(|cause| {
        let is_of_a_key = cause.inner().is_data() && cause.path().iter().next().is_some();
        let key = if is_of_a_key { format!("`{}`: ", cause.path()) } else { String::new() };
        unreadable(name, format_args!("{key}{}", cause.inner()))
    })?;
    json.end().map_err(|cause| unreadable(name, cause))?;
    Ok(config)
}

pub(crate) fn unreadable(name: impl Display, cause: impl Display) -> Error {
    Error::Config(format!("cannot read {name}: {cause}"))
}

/// A JSON object whose keys are looked at one by one, so that the reader chooses their order.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Settings(pub Map<String, Value>);

impl Settings {
    /// The value of `key`, or `default` if there is no such key.
    pub fn or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        if self.0.contains_key(key) { self.get(key) } else { Ok(default) }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let value = self.0.get(key).ok_or_else(|| Error::Config(format!("`{key}` is missing")))?;
        T::deserialize(value).map_err(|cause| Error::Config(format!("`{key}`: {cause}")))
    }

    /// Refuses any value of `key` but null and `usual`, which is the only one that is implemented.
    pub fn require(&self, key: &str, usual: impl Into<Value>, reason: &str) -> Result<()> {
        match self.0.get(key) {
            Some(value) if !value.is_null() && *value != usual.into() => {
                let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                Err(wrong(key, format_args!("`{text:.80}`"), reason))
            }
            _ => Ok(()),
        }
    }
}

/// The error of a setting that cannot be obeyed.
pub(crate) fn wrong(key: &str, value: impl Display, reason: &str) -> Error {
    Error::Config(format!("`{key}` is {value}, but {reason}"))
}

/// Refuses a size of 0 under any of the keys.
pub(crate) fn check_sizes(sizes: &[(&str, usize)]) -> Result<()> {
    let empty = sizes.iter().find(|&&(_, size)| size == 0);
    empty.map_or(Ok(()), |(key, size)| Err(wrong(key, size, "it must be at least 1")))
}
