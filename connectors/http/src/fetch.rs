//! One page: the request, its redirects, and which failures may pass.

use std::time::{Duration, SystemTime};

use jsonmill_sdk::{Error, Result, Settings};
use serde_json::Value as Json;
use ureq::Agent;
use ureq::http::header::{CONTENT_TYPE, LINK, LOCATION, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use url::{Origin, Url};

use crate::Options;

const MOST_REDIRECTS: usize = 10;

pub struct Fetcher {
    agent: Agent,
    method: Method,
    /// Where the headers and the body may go.
    origin: Origin,
    headers: HeaderMap,
    body: Option<String>,
    most_bytes: u64,
}

pub struct Page {
    /// After redirects.
    pub url: Url,
    pub body: String,
    links: Vec<String>,
}

/// Without the parts that may hold secrets.
pub fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

fn failed(error: ureq::Error) -> Error {
    use ureq::Error::{BodyExceedsLimit, ConnectionFailed, HostNotFound, Io, Protocol, Timeout};
    match error {
        // rustls reports a bad certificate so.
        Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => Error::fail(cause),
        Io(_) | Timeout(_) | HostNotFound | ConnectionFailed | Protocol(_) => Error::transient(error),
        BodyExceedsLimit(_) => Error::fail("the page is larger than the limit `record_bytes`"),
        ureq::Error::BadUri(_) => Error::fail("the address can't be requested"),
        _ => Error::fail(error),
    }
}

fn header(response: &Response<ureq::Body>, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

impl Fetcher {
    pub fn plan(options: &Options, url: &Url, settings: &Settings) -> Result<Fetcher> {
        let mut headers = HeaderMap::new();
        if options.body.as_ref().is_some_and(|body| !body.is_string()) {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        for (name, value) in &options.headers {
            let parsed = name.parse::<HeaderName>().ok().zip(value.parse().ok());
            let (name, value) = parsed.ok_or_else(|| {
                Error::option("headers", format!("`{name}` has a character that no header may have"))
                    .about(name)
            })?;
            headers.insert(name, value);
        }
        let method = options.method.as_deref().unwrap_or(if options.body.is_some() { "POST" } else { "GET" });
        let timeout = Duration::try_from_secs_f64(options.timeout_seconds.unwrap_or(30.0)).ok();
        let timeout = timeout.filter(|timeout| !timeout.is_zero() && timeout.as_secs() <= 86_400);
        let config =
            Agent::config_builder()
                .timeout_global(Some(timeout.ok_or_else(|| {
                    Error::option("timeout_seconds", "it must be above 0, and at most a day")
                })?))
                .http_status_as_error(false)
                .max_redirects(0)
                .user_agent(concat!("jsonmill/", env!("CARGO_PKG_VERSION")))
                .accept("application/json, */*;q=0.5")
                .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        Ok(Fetcher {
            agent: config.build().into(),
            method: method
                .to_uppercase()
                .parse()
                .map_err(|_| Error::option("method", "this is no HTTP method"))?,
            origin: url.origin(),
            headers,
            body: options
                .body
                .as_ref()
                .map(|body| if let Json::String(text) = body { text.clone() } else { body.to_string() }),
            most_bytes: settings.record_bytes as u64,
        })
    }

    pub fn fetch(&self, url: &Url) -> Result<Page> {
        let (mut url, mut is_plain_get) = (url.clone(), false);
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send(&url, is_plain_get)?;
            let status = response.status().as_u16();
            let target = header(&response, LOCATION).filter(|_| [301, 302, 303, 307, 308].contains(&status));
            let Some(target) = target else { return self.page(url, response) };
            url = url.join(target).map_err(|_| Error::fail("it redirects to no valid address"))?;
            is_plain_get |= status == 303;
        }
        Err(Error::fail(format!("it redirects more than {MOST_REDIRECTS} times")))
    }

    fn send(&self, url: &Url, is_plain_get: bool) -> Result<Response<ureq::Body>> {
        let (is_home, body) = (url.origin() == self.origin, self.body.as_ref().filter(|_| !is_plain_get));
        if body.is_some() && !is_home {
            return Err(Error::fail(format!(
                "it leads to {}, and the body goes to the first origin alone",
                shown(url)
            )));
        }
        let mut request = Request::new(());
        *request.uri_mut() =
            url.as_str().parse().map_err(|_| Error::fail("the address can't be requested"))?;
        *request.method_mut() = if is_plain_get { Method::GET } else { self.method.clone() };
        if is_home {
            request.headers_mut().clone_from(&self.headers);
        }
        match body {
            Some(body) => self.agent.run(request.map(|()| body.as_str())),
            None => self.agent.run(request),
        }
        .map_err(failed)
    }

    fn page(&self, url: Url, mut response: Response<ureq::Body>) -> Result<Page> {
        let status = response.status();
        if status.as_u16() == 429 || status.is_server_error() {
            let until = |date| httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).ok();
            let seconds = |text| str::parse(text).ok().or_else(|| Some(until(text)?.as_secs() + 1));
            let wait = header(&response, RETRY_AFTER).and_then(seconds).unwrap_or(0);
            return Err(Error::fail(format!("status {status}")).retry_after(wait));
        } else if !status.is_success() {
            // Its body may echo a secret in a form that the host wouldn't know.
            return Err(Error::fail(format!("status {status}")));
        }
        let links = response
            .headers()
            .get_all(LINK)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .map(str::to_owned)
            .collect();
        let bytes = response.body_mut().with_config().limit(self.most_bytes).read_to_vec().map_err(failed)?;
        let body = String::from_utf8(bytes).map_err(|_| Error::fail("the answer is not UTF-8"))?;
        Ok(Page { url, body: body.strip_prefix('\u{FEFF}').map(str::to_owned).unwrap_or(body), links })
    }
}

impl Page {
    /// The target of `rel="next"` in a `Link` header (RFC 8288).
    pub fn next_link(&self) -> Option<Url> {
        let is_next = |parameter: &str| {
            let (name, value) = parameter.split_once('=').unwrap_or_default();
            let mut relations = value.split([' ', '"', ',']);
            name.trim().eq_ignore_ascii_case("rel")
                && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
        };
        let mut links =
            self.links.iter().flat_map(|header| header.split('<')).filter_map(|link| link.split_once('>'));
        let (target, _) =
            links.find(|(target, parameters)| !target.is_empty() && parameters.split(';').any(is_next))?;
        self.url.join(target).ok()
    }
}
