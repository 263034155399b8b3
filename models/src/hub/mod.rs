//! Downloads from the Hugging Face hub, into the cache that its own clients use.
//!
//! They obey the same variables, such as `HF_TOKEN` and `HF_HUB_OFFLINE`, which `docs/models.md` lists.

mod cache;
mod client;
mod download;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fmt, fs};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::Proxy;

use self::cache::Cache;
use self::client::{Answer, Client, Described, Failure};
use crate::{Error, Result};

/// What is escaped of a file's name in a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The main branch of a model on the hub. All its files come from one commit.
pub struct Repository {
    name: String,
    endpoint: String,
    cache: Cache,
    client: Client,
    /// The commit of the first file.
    commit: OnceLock<String>,
    /// Whether the user has asked for the cache alone.
    is_offline: bool,
    /// Why the hub is not asked, or no longer.
    unreachable: OnceLock<String>,
}

impl Repository {
    /// The model of that `name`, such as `HuggingFaceTB/SmolLM2-135M-Instruct`. The hub is not asked yet.
    ///
    /// # Errors
    /// If that is no repository's name, or there is no folder for the cache.
    pub fn new(name: &str) -> Result<Self> {
        Self::with(name, &|name| env::var(name).ok(), Proxy::try_from_env())
    }

    fn with(
        name: &str,
        environment: &dyn Fn(&str) -> Option<String>,
        proxy: Option<Proxy>,
    ) -> Result<Self> {
        let is_word = |word: &str| {
            word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        if !(is_relative(name) && name.split('/').count() <= 2 && name.split('/').all(is_word)) {
            return Err(Error::File(format!("`{name}` is not the name of a model on the hub")));
        }
        let variable = |name: &str| environment(name).filter(|text| !text.trim().is_empty());
        let folder = |name: &str| {
            let text = variable(name)?;
            text.strip_prefix("~/")
                .map_or(Some(PathBuf::from(&text)), |rest| Some(env::home_dir()?.join(rest)))
        };
        let caches = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = folder("HF_HOME").or(caches.map(|caches| caches.join("huggingface")));
        let root = folder("HF_HUB_CACHE").or(home.as_ref().map(|home| home.join("hub")));
        let root = root
            .ok_or_else(|| Error::File("there is no folder for downloads: set HF_HOME".into()))?;

        let stored_token = || {
            fs::read_to_string(folder("HF_TOKEN_PATH").or(home.map(|home| home.join("token")))?)
                .ok()
        };
        let token = variable("HF_TOKEN").or_else(stored_token).map(|token| token.trim().to_owned());
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let is_on = |text: String| ["1", "on", "yes", "true"].contains(&&*text.to_lowercase());
        let is_offline = variable("HF_HUB_OFFLINE").is_some_and(is_on);
        Ok(Self {
            name: name.into(),
            endpoint: endpoint.trim_end_matches('/').into(),
            cache: Cache::new(&root, name),
            client: Client::new(token.filter(|token| !token.is_empty()), proxy),
            commit: OnceLock::new(),
            is_offline,
            unreachable: match is_offline {
                true => String::from("HF_HUB_OFFLINE is set").into(),
                false => OnceLock::new(),
            },
        })
    }

    /// Its owner and its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether `HF_HUB_OFFLINE` is set. A file that the cache lacks then counts as one that the model lacks.
    pub fn is_offline(&self) -> bool {
        self.is_offline
    }

    /// The path of a file in the cache, or `None` if the model has no such file. It is downloaded unless the cache has
    /// its latest version, and an interrupted download goes on where it was.
    ///
    /// # Errors
    /// If the hub refuses, or is not reached and the cache has nothing of the model, or what arrives is damaged.
    pub fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let failed = |cause: &dyn fmt::Display| {
            Error::File(format!("cannot download {file} of {}: {cause}", self.name))
        };
        if !is_relative(file) {
            return Err(failed(&"that is not a file within the model"));
        }
        let cached =
            |commit: &str| Some(self.cache.path(commit, file)).filter(|path| path.is_file());
        if let Some(commit) =
            self.commit.get().filter(|it| cached(it).is_some() || self.cache.is_missing(it, file))
        {
            return Ok(cached(commit));
        }
        let answer = match self.unreachable.get() {
            Some(why) => Err(Failure::Unreachable(why.clone())),
            None => self
                .client
                .describe(&self.url(self.commit.get().map_or("main", String::as_str), file)),
        };
        match answer {
            Ok(Answer::Found(found)) => {
                self.store(file, &found).map(Some).map_err(|cause| failed(&cause))
            }
            Ok(Answer::Missing(commit)) => {
                if let Some(commit) = commit.as_ref().or(self.commit.get()) {
                    // Without the note, the hub is only asked again.
                    drop(self.cache.note_missing(commit, file));
                }
                Ok(None)
            }
            Err(Failure::Refused(why)) => Err(failed(&why)),
            Err(Failure::Unreachable(why)) => {
                let why = self.unreachable.get_or_init(|| why);
                // Another client may have fetched all that there is, and so noted nothing as missing.
                let is_settled = |commit: &String| {
                    self.is_offline
                        || cached(commit).is_some()
                        || self.cache.is_missing(commit, file)
                };
                let commit = self
                    .commit
                    .get()
                    .cloned()
                    .or_else(|| self.cache.latest_commit())
                    .filter(is_settled);
                commit
                    .map(|it| cached(&it))
                    .ok_or_else(|| failed(&format_args!("the cache lacks it, and {why}")))
            }
        }
    }

    fn url(&self, revision: &str, file: &str) -> String {
        format!(
            "{}/{}/resolve/{revision}/{}",
            self.endpoint,
            self.name,
            utf8_percent_encode(file, ESCAPED)
        )
    }

    fn store(&self, file: &str, found: &Described) -> std::io::Result<PathBuf> {
        let (commit, blob) =
            (self.commit.get_or_init(|| found.commit.clone()), self.cache.blob(&found.etag));
        let path = self.cache.path(commit, file);
        if !path.is_file() {
            let _turn = self.cache.lock(&found.etag)?;
            if !blob.is_file() {
                download::download(&self.client, &self.url(commit, file), found, &blob, file)?;
            }
            self.cache.link(&found.etag, commit, file)?;
        }
        self.cache.set_latest_commit(commit).map(|()| path)
    }
}

/// Without the token.
impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Repository({} at {})", self.name, self.endpoint)
    }
}

/// Whether `path` stays within the folder that it is joined to, on any system.
fn is_relative(path: &str) -> bool {
    Path::new(path).is_relative()
        && path
            .split('/')
            .all(|part| !["", ".", ".."].contains(&part) && !part.contains(['\\', ':']))
}
