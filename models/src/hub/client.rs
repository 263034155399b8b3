//! The two requests that a download takes: what a file is, and its contents from some byte on.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Body, Proxy, RequestBuilder};

/// How long a connection may stay silent.
const PATIENCE: Duration = Duration::from_secs(120);
const CONNECTING: Duration = Duration::from_secs(15);
const MOST_REDIRECTS: usize = 10;

pub(super) struct Client {
    agent: Agent,
    token: Option<String>,
}

/// What the hub says of a file.
pub(super) enum Answer {
    Found(Described),
    /// The repository has no such file, at the commit if that is given.
    Missing(Option<String>),
}

pub(super) struct Described {
    pub commit: String,
    /// The SHA-256 of a large file, and Git's SHA-1 of a small one.
    pub etag: String,
    pub size: Option<u64>,
}

/// Why there is no answer.
pub(super) enum Failure {
    /// The hub was not reached, so what the cache has is the best that there is.
    Unreachable(String),
    Refused(String),
}

impl Client {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds minutes sooner")]
    pub fn new(token: Option<String>, proxy: Option<Proxy>) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy)
            .user_agent(concat!("twinsor/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // The token is for the hub, and not for the hosts that serve its large files.
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(CONNECTING))
            .timeout_per_read(Some(PATIENCE));
        Self { agent: config.build().into(), token }
    }

    fn prepared(&self, request: RequestBuilder<WithoutBody>) -> RequestBuilder<WithoutBody> {
        let request = request.header("Accept-Encoding", "identity");
        self.token.iter().fold(request, |request, token| {
            request.header("Authorization", format!("Bearer {token}"))
        })
    }

    /// Only redirects within the hub are followed: the reply that sends us elsewhere describes the file.
    pub fn describe(&self, url: &str) -> Result<Answer, Failure> {
        let unreachable = |cause: ureq::Error| Failure::Unreachable(cause.to_string());
        let mut uri: Uri =
            url.parse().map_err(|cause| Failure::Refused(format!("{url} is no URL: {cause}")))?;
        for _ in 0..MOST_REDIRECTS {
            let request = self.prepared(self.agent.head(&uri)).config().max_redirects(0).build();
            let reply = request.call().map_err(unreachable)?;
            let within = header(&reply, "location")
                .filter(|to| to.starts_with('/') && !to.starts_with("//"));
            let Some(path) = within.filter(|_| reply.status().is_redirection()) else {
                return answer(&reply);
            };
            let mut parts = uri.into_parts();
            parts.path_and_query = path.parse().ok();
            uri = Uri::from_parts(parts)
                .map_err(|cause| Failure::Refused(format!("a redirect is broken: {cause}")))?;
        }
        Err(Failure::Refused(format!("there were more than {MOST_REDIRECTS} redirects")))
    }

    /// Adds to `draft` what it lacks of the file at `url`. A server that cannot resume starts it again.
    pub fn resume(&self, url: &str, draft: &mut File, bar: &ProgressBar) -> io::Result<()> {
        let held = draft.seek(SeekFrom::End(0))?;
        let request = self.prepared(self.agent.get(url));
        let request =
            if held > 0 { request.header("Range", format!("bytes={held}-")) } else { request };
        let reply = request.call().map_err(ureq::Error::into_io)?;
        match reply.status() {
            StatusCode::PARTIAL_CONTENT => bar.set_position(held),
            StatusCode::OK => draft.set_len(0).and(draft.rewind()).map(|()| bar.set_position(0))?,
            // There is nothing after what the draft holds.
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(()),
            status => return Err(io::Error::other(format!("the hub answers {status}"))),
        }
        io::copy(&mut bar.wrap_read(reply.into_body().into_reader()), draft).map(drop)
    }
}

fn header<'a>(reply: &'a Response<Body>, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

fn answer(reply: &Response<Body>) -> Result<Answer, Failure> {
    // Both become names in the cache.
    let token = |text: &str| {
        let text = text.trim_start_matches("W/").trim_matches('"');
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        (is_plain && (1..=128).contains(&text.len())).then(|| text.to_owned())
    };
    let (status, commit) = (reply.status(), header(reply, "x-repo-commit").and_then(token));
    match (status.as_u16(), header(reply, "x-error-code")) {
        (404, None | Some("EntryNotFound")) => return Ok(Answer::Missing(commit)),
        (401 | 403 | 404, _) => {
            let causes = "the name may be wrong, or the model may need a token in HF_TOKEN and its terms accepted";
            return Err(Failure::Refused(format!("the hub answers {status}: {causes}")));
        }
        (400.., _) => return Err(Failure::Unreachable(format!("the hub answers {status}"))),
        _ => {}
    }
    let etag = header(reply, "x-linked-etag").or(header(reply, "etag")).and_then(token);
    let own_size = header(reply, "content-length").filter(|_| status.is_success());
    let size = header(reply, "x-linked-size").or(own_size).and_then(|size| size.parse().ok());
    let foreign = "the reply names no commit or no ETag, so it is not the hub's: it may be a network's login page";
    let (commit, etag) = commit.zip(etag).ok_or_else(|| Failure::Unreachable(foreign.into()))?;
    Ok(Answer::Found(Described { commit, etag, size }))
}
