//! Downloads from the Hugging Face hub, or from the mirror that `HF_ENDPOINT` names.
//!
//! A file is fetched with one plain GET, which any mirror can serve. It enters the cache by a
//! rename, so a file that is there is whole. Downloads take turns, so each can write over the
//! draft that an interrupted one has left.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use fs4::FileExt;
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::{NamedTempFile, TempPath};
use ureq::Agent;

use super::Result;

/// How long a connection may stay silent.
const PATIENCE: Duration = Duration::from_secs(300);

/// The path of a model's file in the cache, or `None` if the model has no such file.
pub fn fetch(model: &str, name: &str) -> Result<Option<PathBuf>> {
    let variable = |name| env::var(name).ok().filter(|text| !text.trim().is_empty());
    let cache = variable("TWINSOR_CACHE_DIR").map(PathBuf::from);
    let cache = cache.or_else(|| Some(dirs::cache_dir()?.join("twinsor")));
    let folder = cache.ok_or("there is no cache folder: set TWINSOR_CACHE_DIR")?.join("models");
    let path = folder.join(model).join(name);
    if path.is_file() {
        return Ok(Some(path));
    }
    let turn = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(".lock")));
    let turn = turn.and_then(|file| FileExt::lock(&file).map(|()| file));
    let _turn = turn.map_err(|cause| format!("cannot lock {}: {cause}", folder.display()))?;
    if path.is_file() {
        return Ok(Some(path));
    }
    let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let url = format!("{}/{model}/resolve/main/{name}", hub.trim_end_matches('/'));
    let agent = ureq::builder().try_proxy_from_env(true).timeout_read(PATIENCE).build();
    eprintln!("downloading {name} of {model}");
    Ok(download(&agent, &url, &path)?.then_some(path))
}

/// Stores what `url` holds at `path`, with a progress bar on a terminal. False if it holds nothing.
fn download(agent: &Agent, url: &str, path: &Path) -> Result<bool> {
    let response = match agent.get(url).call() {
        Err(ureq::Error::Status(404, _)) => return Ok(false),
        response => response?,
    };
    let (folder, draft) = (path.parent().unwrap_or(path), path.with_extension("part"));
    let draft = fs::create_dir_all(folder).and_then(|()| {
        Ok(NamedTempFile::from_parts(File::create(&draft)?, TempPath::try_from_path(&draft)?))
    });
    let mut draft = draft.map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;

    let length = response.header("Content-Length").and_then(|length| length.parse().ok());
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    io::copy(&mut bar.wrap_read(response.into_reader()), &mut draft)?;
    bar.finish_and_clear();
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    /// Downloads from a server of the test's own, which gives one reply and hangs up.
    fn download_reply(reply: &'static str, path: &Path) -> Result<bool> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/file", listener.local_addr()?);
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().map(|line| line.unwrap()).find(String::is_empty);
            write!(stream, "HTTP/1.1 {reply}").unwrap();
        });
        download(&ureq::builder().try_proxy_from_env(false).build(), &url, path)
    }

    #[test]
    fn only_a_whole_download_enters_the_cache() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("file");
        assert!(!download_reply("404 Not Found\r\n\r\n", &path)?);
        assert!(download_reply("503 Busy\r\n\r\n", &path).is_err());
        assert!(download_reply("200 OK\r\nContent-Length: 9\r\n\r\nwhole", &path).is_err());
        assert_eq!(fs::read_dir(&folder)?.count(), 0);
        fs::write(path.with_extension("part"), "left by a download that was killed")?;
        assert!(download_reply("200 OK\r\nContent-Length: 5\r\n\r\nwhole", &path)?);
        assert_eq!(fs::read_to_string(path)?, "whole");
        assert_eq!(fs::read_dir(&folder)?.count(), 1);
        Ok(())
    }
}
