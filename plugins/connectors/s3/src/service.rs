//! Where the service is, who we are to it, and one request.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use jsonmill_sdk::{Error, Result};
use rusty_s3::credentials::Ec2SecurityCredentialsMetadataResponse as Issued;
use rusty_s3::{Bucket, Credentials, UrlStyle};
use ureq::Agent;
use ureq::http::{HeaderMap, Method, Request};
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

pub const SIGNED_FOR: Duration = Duration::from_secs(900);
/// An instance has its next credentials five minutes before the old ones end.
const RENEW_AFTER: Duration = Duration::from_secs(120);

pub struct Service {
    agent: Agent,
    endpoint: Url,
    /// It isn't Amazon's, so a bucket is named in the path.
    is_custom: bool,
    region: String,
    identity: Identity,
}

enum Identity {
    Given(Credentials),
    Instance(Mutex<Option<(Instant, Credentials)>>),
    Anonymous,
}

pub struct Answer {
    pub status: u16,
    headers: HeaderMap,
    pub body: Vec<u8>,
    is_anonymous: bool,
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// No error here shows the address, which holds the signature.
fn failed(error: ureq::Error) -> Error {
    match error {
        // rustls reports a bad certificate so.
        ureq::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => Error::fail(cause),
        ureq::Error::BadUri(_) => Error::fail("the address can't be requested"),
        _ => Error::transient(error),
    }
}

impl Service {
    pub fn from_environment() -> Result<Service> {
        let region = variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or("us-east-1".to_owned());
        let custom = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
        let endpoint = custom.clone().unwrap_or(format!("https://s3.{region}.amazonaws.com")).parse();
        let identity = match Credentials::from_env() {
            Some(credentials) => Identity::Given(credentials),
            None if variable(&["JSONMILL_S3_INSTANCE_CREDENTIALS"]).as_deref() == Some("1") => {
                Identity::Instance(Mutex::default())
            }
            None => Identity::Anonymous,
        };
        let config = Agent::config_builder()
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_recv_response(Some(Duration::from_secs(60)))
            .timeout_global(Some(Duration::from_secs(300)))
            .http_status_as_error(false)
            .max_redirects(0)
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        let endpoint =
            endpoint.map_err(|_| Error::fail("AWS_ENDPOINT_URL or AWS_REGION gives no valid address"))?;
        Ok(Service { agent: config.build().into(), endpoint, is_custom: custom.is_some(), region, identity })
    }

    pub fn bucket(&self, name: &str) -> Result<Bucket> {
        let is_valid = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        // Amazon's certificate doesn't cover a host name with further dots.
        let style =
            if self.is_custom || name.contains(['.', '_']) { UrlStyle::Path } else { UrlStyle::VirtualHost };
        match Bucket::new(self.endpoint.clone(), style, name.to_owned(), self.region.clone()) {
            Ok(bucket) if is_valid => Ok(bucket),
            _ => Err(Error::fail(format!("`{name}` can't name a bucket at this endpoint"))),
        }
    }

    pub fn credentials(&self) -> Result<Option<Credentials>> {
        match &self.identity {
            Identity::Given(credentials) => Ok(Some(credentials.clone())),
            Identity::Anonymous => Ok(None),
            Identity::Instance(known) => {
                let mut known = known.lock().map_err(Error::fail)?;
                if known.as_ref().is_none_or(|(since, _)| since.elapsed() > RENEW_AFTER) {
                    let issued = instance_credentials()
                        .map_err(|error| error.context("the instance's credentials"))?;
                    *known = Some((Instant::now(), issued));
                }
                Ok(known.as_ref().map(|(_, credentials)| credentials.clone()))
            }
        }
    }

    /// As `request`, but only a status of success gives an answer.
    pub fn send(
        &self,
        method: Method,
        url: Url,
        headers: &[(&str, &str)],
        body: Option<&[u8]>,
    ) -> Result<Answer> {
        self.request(method, url, headers, body)?.checked()
    }

    pub fn request(
        &self,
        method: Method,
        url: Url,
        headers: &[(&str, &str)],
        body: Option<&[u8]>,
    ) -> Result<Answer> {
        let request = headers
            .iter()
            .fold(Request::builder().method(method).uri(url.as_str()), |request, (name, value)| {
                request.header(*name, *value)
            });
        let request = request.body(()).map_err(|_| Error::fail("the address can't be requested"))?;
        let response = match body {
            Some(body) => self.agent.run(request.map(|()| body)),
            None => self.agent.run(request),
        };
        let unreachable = |error| failed(error).context(self.endpoint.origin().ascii_serialization());
        let (head, mut body) = response.map_err(unreachable)?.into_parts();
        let body = body.with_config().limit(64 << 20).read_to_vec().map_err(unreachable)?;
        Ok(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            is_anonymous: matches!(self.identity, Identity::Anonymous),
        })
    }
}

/// By version 2 of EC2's metadata service.
fn instance_credentials() -> Result<Credentials> {
    let service =
        variable(&["AWS_EC2_METADATA_SERVICE_ENDPOINT"]).unwrap_or("http://169.254.169.254".to_owned());
    let agent: Agent =
        Agent::config_builder().timeout_global(Some(Duration::from_secs(2))).proxy(None).build().into();
    let base = format!("{}/latest", service.trim_end_matches('/'));
    let text = |response: ureq::http::Response<ureq::Body>| response.into_body().read_to_string();
    let token = agent
        .put(format!("{base}/api/token"))
        .header("x-aws-ec2-metadata-token-ttl-seconds", "60")
        .send_empty();
    let token = token.and_then(text).map_err(failed)?;
    let get = |role: &str| {
        let request = agent.get(format!("{base}/meta-data/iam/security-credentials/{role}"));
        request.header("x-aws-ec2-metadata-token", &token).call().and_then(text).map_err(failed)
    };
    let issued = Issued::deserialize(&get(get("")?.trim())?);
    issued.map(Issued::into_credentials).map_err(|_| Error::fail("they can't be read"))
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// An element of an error.
    pub fn field(&self, name: &str) -> Option<String> {
        let text = self.text();
        Some(text.split_once("<Error")?.1.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.to_owned())
    }

    /// An error's other elements can hold the signature and the token.
    pub fn problem(&self) -> String {
        let advice = match (self.status, self.header("x-amz-bucket-region")) {
            (301 | 307 | 400, Some(region)) => format!("; set AWS_REGION={region}"),
            (403, _) if self.is_anonymous => {
                "; there are no credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".to_owned()
            }
            _ => String::new(),
        };
        let said = ["Code", "Message"].iter().filter_map(|name| self.field(name));
        said.fold(format!("status {}", self.status), |text, part| format!("{text}: {part}")) + &advice
    }

    pub fn checked(self) -> Result<Answer> {
        match self.status {
            200..300 => Ok(self),
            408 | 429 | 500.. => Err(Error::transient(self.problem())),
            _ => Err(Error::fail(self.problem())),
        }
    }
}
