//! Makes one request with the job's method, headers, login and rate, and says whether a failure may pass.

mod answer;
mod auth;
mod content;
mod credentials;
mod fault;
mod link;
mod oauth;
mod proxy;
mod rate;
mod transport;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use answer::Answer;
use auth::Login;
use jsonmill_sdk::{Error, Result, Settings};
use rate::RateLimit;
use transport::Transport;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use url::Url;

use crate::request::Request;

/// For one request, with all of its answer.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_TIMEOUT: Duration = Duration::from_secs(86_400);
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

// The options that the input, the step and the output share. A doc comment here would replace theirs.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// Default: GET, or POST where there is a body.
    method: Option<String>,
    /// They go to the origin of `url` alone.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// How to log in: Basic authentication, or OAuth 2 client credentials.
    auth: Option<auth::Options>,
    /// More statuses to try again, beside 408, 429 and 5xx.
    #[serde(default)]
    retry_on: Vec<u16>,
    /// The most requests to start in a second. Default: any number.
    requests_per_second: Option<f64>,
}

/// What the input, the step or the output knows of all its requests.
pub struct Usage<'a> {
    /// Headers, logins and bodies go to its origin alone.
    pub home: &'a Url,
    pub has_body: bool,
    pub timeout: Duration,
}

/// Clones share their connections, their token and their rate.
#[derive(Clone)]
pub struct Client {
    transport: Transport,
    method: Method,
    headers: HeaderMap,
    login: Arc<Login>,
    rate: Arc<RateLimit>,
    retry_on: Vec<u16>,
}

/// Reads the option `timeout_seconds`.
pub fn parse_timeout(seconds: Option<f64>) -> Result<Duration> {
    let Some(seconds) = seconds else { return Ok(DEFAULT_TIMEOUT) };
    match Duration::try_from_secs_f64(seconds) {
        Ok(timeout) if !timeout.is_zero() && timeout <= MOST_TIMEOUT => Ok(timeout),
        _ => Err(Error::option("timeout_seconds", "it must be above 0, and at most a day")),
    }
}

fn parse_headers(given: &BTreeMap<String, String>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in given {
        let refusal = || {
            Error::option("headers", format!("`{name}` has a character that no header may have")).about(name)
        };
        let parsed_name: HeaderName = name.parse().map_err(|_| refusal())?;
        headers.insert(parsed_name, value.parse().map_err(|_| refusal())?);
    }
    Ok(headers)
}

fn parse_method(given: Option<&str>, has_body: bool) -> Result<Method> {
    const KNOWN: [Method; 7] = [
        Method::GET,
        Method::POST,
        Method::PUT,
        Method::PATCH,
        Method::DELETE,
        Method::HEAD,
        Method::OPTIONS,
    ];
    let Some(given) = given else { return Ok(if has_body { Method::POST } else { Method::GET }) };
    let found = KNOWN.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(given));
    found.ok_or_else(|| {
        Error::option("method", "this is no HTTP method, such as GET, POST, PUT, PATCH or DELETE")
    })
}

impl Client {
    pub fn plan(options: Options, usage: Usage, settings: &Settings) -> Result<Client> {
        credentials::declare(usage.home, &options.headers);
        let timeout = usage.timeout.min(MOST_TIMEOUT);
        let headers = parse_headers(&options.headers)?;
        if options.auth.is_some() && headers.contains_key(AUTHORIZATION) {
            return Err(Error::option(
                "auth",
                "`auth` sets the header `Authorization`, so leave that out of `headers`",
            ));
        }
        if let Some(status) = options.retry_on.iter().find(|status| !(201..=599).contains(*status)) {
            return Err(Error::option("retry_on", format!("{status} is no status from 201 to 599")));
        }
        Ok(Client {
            transport: Transport::new(usage.home, timeout, settings),
            method: parse_method(options.method.as_deref(), usage.has_body)?,
            headers,
            login: Arc::new(Login::plan(options.auth, timeout, settings)?),
            rate: Arc::new(RateLimit::plan(options.requests_per_second)?),
            retry_on: options.retry_on,
        })
    }

    /// Whether its requests may change something on the server.
    pub fn has_effects(&self) -> bool {
        self.method != Method::GET
    }

    /// The server's last word on the request, be it a success or not. A fault that may pass is a transient error,
    /// after which the same request should be sent again.
    pub fn send(&self, request: &mut Request) -> Result<Answer> {
        let is_retry = request.is_retry;
        request.is_retry = true;
        let answer = self.send_logged_in(request)?;
        // The server may still be at work on the earlier attempt with this key.
        let conflicts_with_itself =
            answer.status == StatusCode::CONFLICT && is_retry && request.idempotency_key.is_some();
        if answer.may_pass() || conflicts_with_itself || self.retry_on.contains(&answer.status.as_u16()) {
            return Err(answer.passing_fault());
        }
        Ok(answer)
    }

    /// A token may be revoked or end early, so it is renewed once if the server refuses it. Any other answer is
    /// given as it is.
    pub fn send_logged_in(&self, request: &Request) -> Result<Answer> {
        let mut has_renewed = false;
        loop {
            let authorization = self.rate.start(|| self.login.authorization())?;
            let headers = self.headers_for(request, authorization.clone())?;
            let before_redirect = || self.rate.start(|| ());
            let answer = self.transport.send(&self.method, request, &headers, before_redirect)?;
            let Login::OAuth(tokens) = &*self.login else { return Ok(answer) };
            let Some(token) = authorization else { return Ok(answer) };
            // Another origin was sent no token, so its answer says nothing of ours.
            if !self.transport.is_home(&answer.url) {
                return Ok(answer);
            }
            if answer.status != StatusCode::UNAUTHORIZED {
                tokens.note_accepted();
                return Ok(answer);
            }
            if has_renewed {
                return if tokens.may_have_ended(&token) { Err(answer.passing_fault()) } else { Ok(answer) };
            }
            tokens.discard(&token);
            has_renewed = true;
        }
    }

    fn headers_for(&self, request: &Request, authorization: Option<HeaderValue>) -> Result<HeaderMap> {
        let mut headers = self.headers.clone();
        if let Some(authorization) = authorization {
            headers.insert(AUTHORIZATION, authorization);
        }
        if let Some(key) = &request.idempotency_key {
            headers.insert(IDEMPOTENCY_KEY, key.parse().map_err(Error::fail)?);
        }
        Ok(headers)
    }
}
