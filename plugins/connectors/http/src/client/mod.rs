//! Makes one request, and follows its redirects.

mod answer;
mod condition;
mod credentials;
mod link;
mod proxy;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use answer::Answer;
pub use condition::Condition;
use jsonmill_sdk::{Error, Result, Settings};
use proxy::Proxies;
use serde_json::Value as Json;
use ureq::Agent;
use ureq::http::header::{ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use url::{Origin, Url};

const MOST_REDIRECTS: usize = 10;
const REDIRECTS: [u16; 5] = [301, 302, 303, 307, 308];
/// The redirect that asks for a GET without a body.
const SEE_OTHER: u16 = 303;

/// The options that all of a client's requests share.
pub struct Options<'a> {
    /// The headers and bodies go to its origin alone.
    pub home: &'a Url,
    pub method: &'a str,
    pub headers: &'a BTreeMap<String, String>,
    pub timeout_seconds: Option<f64>,
}

/// What a request sends.
#[derive(Clone)]
pub enum Body {
    Text(String),
    Json(Json),
}

impl From<Json> for Body {
    fn from(option: Json) -> Body {
        match option {
            Json::String(text) => Body::Text(text),
            other => Body::Json(other),
        }
    }
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    proxies: Proxies,
    method: Method,
    origin: Origin,
    headers: HeaderMap,
    most_bytes: u64,
}

pub fn parse_url(text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
        _ => Err(Error::option("url", "`url` must be a web address, such as https://example.com/api")),
    }
}

/// For messages: without the login and the query.
pub fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

/// Says which failures of a connection may pass.
fn failed(error: ureq::Error) -> Error {
    use ureq::Error::{BadUri, ConnectProxyFailed, ConnectionFailed, HostNotFound, Io, Protocol, Timeout};
    match error {
        // rustls reports a bad certificate so.
        Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => Error::fail(cause),
        Io(_) | Timeout(_) | HostNotFound | ConnectionFailed | ConnectProxyFailed(_) | Protocol(_) => {
            Error::transient(error)
        }
        BadUri(_) => Error::fail("the address can't be requested"),
        _ => Error::fail(error),
    }
}

fn parse_headers(given: &BTreeMap<String, String>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in given {
        let (Ok(parsed_name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) else {
            let problem = format!("`{name}` has a character that no header may have");
            return Err(Error::option("headers", problem).about(name));
        };
        headers.insert(parsed_name, value);
    }
    Ok(headers)
}

fn parse_timeout(seconds: Option<f64>) -> Result<Duration> {
    match Duration::try_from_secs_f64(seconds.unwrap_or(30.0)) {
        Ok(timeout) if !timeout.is_zero() && timeout.as_secs() <= 86_400 => Ok(timeout),
        _ => Err(Error::option("timeout_seconds", "it must be above 0, and at most a day")),
    }
}

impl Client {
    pub fn plan(options: &Options, settings: &Settings) -> Result<Client> {
        credentials::declare(options.home, options.headers);
        let method = options.method.to_uppercase().parse();
        let config = Agent::config_builder()
            .timeout_global(Some(parse_timeout(options.timeout_seconds)?))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .user_agent(concat!("jsonmill/", env!("CARGO_PKG_VERSION")))
            .accept("application/json, */*;q=0.5")
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        Ok(Client {
            agent: config.build().into(),
            proxies: Proxies::from_environment(),
            method: method.map_err(|_| Error::option("method", "this is no HTTP method"))?,
            origin: options.home.origin(),
            headers: parse_headers(options.headers)?,
            most_bytes: settings.record_bytes as u64,
        })
    }

    /// The whole answer, whatever its status.
    pub fn send(&self, url: &Url, mut body: Option<&Body>) -> Result<Answer> {
        let started = Instant::now();
        let mut url = url.clone();
        let mut method = self.method.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send_once(&method, &url, body)?;
            let status = response.status().as_u16();
            match response.headers().get(LOCATION) {
                Some(target) if REDIRECTS.contains(&status) => {
                    url = link::resolve(&url, target.as_bytes())
                        .ok_or_else(|| Error::fail("it redirects to no valid address"))?;
                }
                _ => return Answer::read(url, response, started, self.most_bytes),
            }
            if status == SEE_OTHER {
                method = Method::GET;
                body = None;
            }
        }
        Err(Error::fail(format!("it redirects more than {MOST_REDIRECTS} times")))
    }

    fn send_once(&self, method: &Method, url: &Url, body: Option<&Body>) -> Result<Response<ureq::Body>> {
        let is_home = url.origin() == self.origin;
        if body.is_some() && !is_home {
            let problem = format!("it leads to {}, and the body goes to the first origin alone", shown(url));
            return Err(Error::fail(problem));
        }
        let mut request = Request::new(());
        *request.uri_mut() =
            url.as_str().parse().map_err(|_| Error::fail("the address can't be requested"))?;
        *request.method_mut() = method.clone();
        let headers = request.headers_mut();
        if is_home {
            headers.clone_from(&self.headers);
        }
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        if let Some(Body::Json(_)) = body {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        let request = self.agent.configure_request(request).proxy(self.proxies.for_url(url)?).build();
        let response = match body {
            Some(Body::Text(text)) => self.agent.run(request.map(|()| text.as_str())),
            Some(Body::Json(json)) => self.agent.run(request.map(|()| json.to_string())),
            None => self.agent.run(request),
        };
        response.map_err(failed)
    }
}
