//! The connections to one origin, and the redirects that lead on from it.
//!
//! ureq could follow those itself, but it would take our headers along to other origins.

use std::time::{Duration, Instant};

use jsonmill_sdk::{Error, Result, Settings};
use ureq::Agent;
use ureq::http::header::{ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use ureq::http::{self, HeaderMap, HeaderValue, Method, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use url::{Origin, Url};

use super::answer::Answer;
use super::fault::connection_failed;
use super::link;
use super::proxy::Proxies;
use crate::request::{Body, Request, shown};

const MOST_REDIRECTS: usize = 10;
const REDIRECTS: [u16; 5] = [301, 302, 303, 307, 308];
/// Only as many are opened as requests run at once. ureq would keep three, and a step would reconnect all the time.
const MOST_IDLE_CONNECTIONS: usize = 1024;
/// Each connection has two buffers. A request's head must fit one, with an address of up to 64 KiB.
const BUFFER_BYTES: usize = 96 << 10;
/// A connection serves again only once its answer has been read. For more than this, a new one is cheaper.
const MOST_SKIPPED_BYTES: u64 = 64 << 10;

/// Clones share their connections.
#[derive(Clone)]
pub struct Transport {
    agent: Agent,
    proxies: Proxies,
    home: Origin,
    settings: Settings,
}

impl Transport {
    pub fn new(home: &Url, timeout: Duration, settings: &Settings) -> Transport {
        let config = Agent::config_builder()
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .max_idle_connections(MOST_IDLE_CONNECTIONS)
            .max_idle_connections_per_host(MOST_IDLE_CONNECTIONS)
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .user_agent(concat!("jsonmill/", env!("CARGO_PKG_VERSION")))
            .accept("application/json, */*;q=0.5")
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        Transport {
            agent: config.build().into(),
            proxies: Proxies::from_environment(),
            home: home.origin(),
            settings: settings.clone(),
        }
    }

    pub fn is_home(&self, url: &Url) -> bool {
        url.origin() == self.home
    }

    /// The whole answer, whatever its status. The headers and the body go to the home origin alone.
    pub fn send(
        &self,
        method: &Method,
        request: &Request,
        headers: &HeaderMap,
        before_redirect: impl Fn(),
    ) -> Result<Answer> {
        let started = Instant::now();
        let mut method = method;
        let mut url = request.url.clone();
        let mut body = request.body.as_ref();
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send_once(method, &url, headers, body)?;
            let status = response.status();
            match response.headers().get(LOCATION) {
                Some(target) if REDIRECTS.contains(&status.as_u16()) => {
                    url = link::resolve(&url, target.as_bytes())
                        .ok_or_else(|| Error::fail("it redirects to no valid address"))?;
                }
                _ => return Answer::read(url, response, started, &self.settings),
            }
            // If this fails, only the connection is lost.
            let _ = response.into_body().into_with_config().limit(MOST_SKIPPED_BYTES).read_to_vec();
            // The request has been carried out, and its result is elsewhere.
            if status == StatusCode::SEE_OTHER {
                method = &Method::GET;
                body = None;
            }
            before_redirect();
        }
        Err(Error::fail(format!("it redirects more than {MOST_REDIRECTS} times")))
    }

    fn send_once(
        &self,
        method: &Method,
        url: &Url,
        home_headers: &HeaderMap,
        body: Option<&Body>,
    ) -> Result<Response<ureq::Body>> {
        let mut headers = HeaderMap::new();
        if self.is_home(url) {
            headers.clone_from(home_headers);
        } else if body.is_some() {
            let problem = format!("it leads to {}, and the body goes to the first origin alone", shown(url));
            return Err(Error::fail(problem));
        }
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        if body.is_some_and(|body| body.is_json) {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }

        let mut request = http::Request::new(());
        *request.method_mut() = method.clone();
        *request.uri_mut() =
            url.as_str().parse().map_err(|_| Error::fail("the address can't be requested"))?;
        *request.headers_mut() = headers;
        let request = self.agent.configure_request(request).proxy(self.proxies.for_url(url)?).build();
        let response = match body {
            Some(body) => self.agent.run(request.map(|()| body.text.as_str())),
            // Many servers refuse these methods without a `Content-Length`, which an empty body brings.
            None if [Method::POST, Method::PUT, Method::PATCH].contains(method) => {
                self.agent.run(request.map(|()| ""))
            }
            None => self.agent.run(request),
        };
        response.map_err(connection_failed)
    }
}
