//! Downloads from a hub of the tests' own, on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use tempfile::TempDir;

use super::*;

const CONTENTS: &str = "0123456789";
const SHA256: &str = "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";
const GIT_SHA1: &str = "ad471007bd7f5983d273b9584e5629230150fd54";

/// A server that gives its replies in turn, each on a connection of its own, and a cache.
struct Hub {
    endpoint: String,
    requests: Arc<Mutex<Vec<String>>>,
    home: TempDir,
}

impl Hub {
    fn new(replies: Vec<String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        thread::spawn(move || {
            let replies = replies.into_iter().chain(std::iter::repeat(reply("503 Busy", "", "")));
            for (reply, stream) in replies.zip(listener.incoming()) {
                let mut stream = stream.unwrap();
                let lines = BufReader::new(&stream).lines().map(|line| line.unwrap());
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                log.lock().unwrap().push(request.join("\n").to_lowercase());
                stream.write_all(reply.as_bytes()).unwrap();
            }
        });
        Self { endpoint, requests, home: tempfile::tempdir().unwrap() }
    }

    fn repository(&self, variables: &[(&str, &str)]) -> Repository {
        let own =
            [("HF_ENDPOINT", &*self.endpoint), ("HF_HOME", self.home.path().to_str().unwrap())];
        let find = |name: &str| {
            own.iter().chain(variables).find(|it| it.0 == name).map(|it| it.1.to_owned())
        };
        Repository::with("owner/model", &find, None).unwrap()
    }

    fn fetch(&self, file: &str) -> Result<Option<String>> {
        Ok(self.repository(&[]).fetch(file)?.map(|path| fs::read_to_string(path).unwrap()))
    }

    fn blobs(&self) -> Vec<String> {
        let blobs = fs::read_dir(self.home.path().join("hub/models--owner--model/blobs"));
        blobs
            .into_iter()
            .flatten()
            .map(|blob| blob.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn reply(status: &str, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\n{headers}\r\n{body}")
}

fn described(etag: &str) -> String {
    reply(
        "200 OK",
        &format!("X-Repo-Commit: c0ffee\r\nETag: \"{etag}\"\r\nContent-Length: 10\r\n"),
        "",
    )
}

/// Ten bytes are promised, whatever the `body` is.
fn sent(body: &str) -> String {
    reply("200 OK", "Content-Length: 10\r\n", body)
}

#[track_caller]
fn assert_fails<T: fmt::Debug>(outcome: Result<T>, cause: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_file_is_downloaded_once_into_the_standard_cache() -> Result<()> {
    let hub = Hub::new(vec![described(GIT_SHA1), sent(CONTENTS), described(GIT_SHA1)]);
    let path = hub.repository(&[("HF_TOKEN", "secret")]).fetch("a b/c.json")?.unwrap();
    let folder = hub.home.path().join("hub/models--owner--model");
    assert_eq!(path, folder.join("snapshots/c0ffee/a b/c.json"));
    assert_eq!(fs::read_to_string(folder.join("refs/main")).unwrap(), "c0ffee");
    assert!(hub.requests()[0].starts_with("head /owner/model/resolve/main/a%20b/c.json "));
    assert!(hub.requests().iter().all(|request| request.contains("authorization: bearer secret")));

    // The hub says that it is up to date, then fails, and then is not asked.
    assert_eq!(hub.fetch("a b/c.json")?.unwrap(), CONTENTS);
    assert_eq!(hub.fetch("a b/c.json")?.unwrap(), CONTENTS);
    let offline = hub.repository(&[("HF_HUB_OFFLINE", "1")]);
    assert_eq!(offline.fetch("a b/c.json")?, Some(path));
    assert_eq!(offline.fetch("other")?, None);
    assert_fails(hub.fetch("other"), "the cache lacks it, and the hub answers 503");
    assert_eq!((hub.requests().len(), hub.blobs()), (5, vec![GIT_SHA1.into()]));
    Ok(())
}

#[test]
fn a_download_that_is_cut_short_goes_on_where_it_was() -> Result<()> {
    let chunk = reply("200 OK", "Transfer-Encoding: chunked\r\n", "a\r\n0123");
    let busy = || reply("503 Busy", "", "");
    let rest = reply("206 Partial Content", "Content-Length: 6\r\n", "456789");
    let hub =
        Hub::new(vec![described(SHA256), chunk, busy(), busy(), busy(), described(SHA256), rest]);
    assert_fails(hub.fetch("file"), "503");
    assert_eq!(hub.blobs(), [format!("{SHA256}.incomplete")]);
    assert_eq!(hub.fetch("file")?.unwrap(), CONTENTS);
    assert!(hub.requests()[6].contains("range: bytes=4-"));

    // This server cannot resume.
    let hub = Hub::new(vec![described(SHA256), sent("0123"), sent(CONTENTS)]);
    assert_eq!(hub.fetch("file")?.unwrap(), CONTENTS);
    Ok(())
}

#[test]
fn nothing_but_the_file_is_kept() {
    let login = reply("200 OK", "Content-Type: text/html\r\nContent-Length: 10\r\n", "");
    let escape = reply("200 OK", "X-Repo-Commit: ../../x\r\nETag: abc\r\n", "");
    for (replies, cause) in [
        (vec![login], "login page"),
        (vec![escape], "names no commit"),
        (vec![described(SHA256), sent("<html>1234")], "the hash"),
        (vec![described(GIT_SHA1), sent("<html>1234")], "the hash"),
        (vec![described("own-tag"), reply("200 OK", "", "<html>")], "the size"),
        (vec![reply("401 Unauthorized", "", "")], "HF_TOKEN"),
    ] {
        let hub = Hub::new(replies);
        assert_fails(hub.fetch("file"), cause);
        assert_eq!(hub.blobs(), [""; 0]);
    }
    assert_fails(Hub::new(Vec::new()).fetch("../file"), "not a file within the model");
}

#[test]
fn a_missing_file_is_known_when_the_hub_is_down() -> Result<()> {
    let missing = reply("404 Not Found", "X-Error-Code: EntryNotFound\r\n", "");
    let moved =
        reply("307 Temporary Redirect", "Location: /owner/renamed/resolve/main/file\r\n", "");
    let hub = Hub::new(vec![moved, described(SHA256), sent(CONTENTS), missing]);
    let repository = hub.repository(&[]);
    assert!(repository.fetch("file")?.is_some() && repository.fetch("optional")?.is_none());
    assert!(hub.requests()[3].starts_with("head /owner/model/resolve/c0ffee/optional "));
    assert_eq!(hub.fetch("optional")?, None);
    Ok(())
}
