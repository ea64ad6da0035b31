//! Signs a request, and sends it to the bucket's region.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_executor::block_on;
use jsonmill_sdk::{Error, Result, lock};
use reqsign_aws_v4::RequestSigner;
use reqsign_core::{Context, SignRequest};
use ureq::Agent;
use ureq::http::{self, StatusCode};

use crate::answer::Answer;
use crate::credentials::Credentials;
use crate::request::Request;
use crate::settings::{Settings, is_region};
use crate::system;

/// One for each thread that may read or write at once, so that none has to connect again.
const KEPT_CONNECTIONS: usize = 64;
/// S3 sends blanks while it works on a slow request.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// To join the parts of a large object can take minutes.
const LONGEST_REQUEST: Duration = Duration::from_secs(900);
/// What an answer may hold besides the bytes that were asked for. It is far more than any listing.
const MOST_OTHER_BYTES: u64 = 64 << 20;

pub struct Service {
    agent: Agent,
    endpoint: Option<String>,
    default_region: String,
    /// Of the buckets that have turned out to be elsewhere.
    regions: Mutex<HashMap<String, String>>,
    credentials: Option<Credentials>,
    context: Context,
}

/// The URL of a bucket at Amazon.
fn at_amazon(bucket: &str, region: &str) -> String {
    let domain = match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    };
    // The certificate doesn't cover a host with further dots, and some old buckets' names are no host names.
    let fits_host = bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if fits_host {
        format!("https://{bucket}.s3.{region}.{domain}")
    } else {
        format!("https://s3.{region}.{domain}/{bucket}")
    }
}

impl Service {
    pub fn from_environment() -> Result<Service> {
        let Settings { endpoint, region, source, context } = Settings::read()?;
        let config = system::client()
            .timeout_per_read(Some(LONGEST_SILENCE))
            .timeout_per_write(Some(LONGEST_SILENCE))
            .timeout_global(Some(LONGEST_REQUEST))
            .max_idle_connections(KEPT_CONNECTIONS)
            .max_idle_connections_per_host(KEPT_CONNECTIONS);
        Ok(Service {
            agent: config.build().into(),
            endpoint,
            default_region: region,
            regions: Mutex::default(),
            credentials: source.map(|source| Credentials::new(source, context.clone())),
            context,
        })
    }

    /// The answer may be an error of the server's.
    pub fn send(&self, request: &Request) -> Result<Answer> {
        let bucket = &request.address.bucket;
        let mut region = lock(&self.regions).get(bucket).unwrap_or(&self.default_region).clone();
        let mut answer = self.send_to(&region, request)?;
        if let Some(right) = answer.right_region()
            && right != region
            && is_region(right)
        {
            region = right.to_owned();
            lock(&self.regions).insert(bucket.clone(), region.clone());
            answer = self.send_to(&region, request)?;
        }
        if matches!(answer.code(), "ExpiredToken" | "TokenRefreshRequired")
            && self.credentials.as_ref().is_some_and(Credentials::discard)
        {
            answer = self.send_to(&region, request)?;
        }
        answer.advice = self.advice(&answer);
        Ok(answer)
    }

    fn advice(&self, answer: &Answer) -> Option<&'static str> {
        if answer.code() == "RequestTimeTooSkewed" {
            Some("set this machine's clock, which must be right to within 15 minutes")
        } else if answer.status == StatusCode::FORBIDDEN && self.credentials.is_none() {
            Some(
                "there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, \
                 or on EC2 and ECS JSONMILL_S3_INSTANCE_CREDENTIALS=1",
            )
        } else {
            None
        }
    }

    fn send_to(&self, region: &str, request: &Request) -> Result<Answer> {
        let bucket = &request.address.bucket;
        let bucket_url = match &self.endpoint {
            Some(endpoint) => format!("{endpoint}/{bucket}"),
            None => at_amazon(bucket, region),
        };
        let head = self.signed_head(&bucket_url, region, request)?;
        let response = match request.body {
            Some(body) => self.agent.run(http::Request::from_parts(head, body)),
            None => self.agent.run(http::Request::from_parts(head, ())),
        };
        let unanswered = |error| {
            let problem = format!("{bucket_url}: {}", system::describe(&error));
            if system::may_pass(&error) { Error::transient(problem) } else { Error::fail(problem) }
        };
        let (head, mut body) = response.map_err(unanswered)?.into_parts();
        let most_bytes = request.expected_bytes.saturating_add(MOST_OTHER_BYTES);
        let body = body.with_config().limit(most_bytes).read_to_vec().map_err(unanswered)?;
        Ok(Answer::new(head.status, head.headers, body))
    }

    fn signed_head(&self, bucket_url: &str, region: &str, request: &Request) -> Result<http::request::Parts> {
        let url = format!("{bucket_url}{}", request.path_and_query());
        let mut builder = http::Request::builder().method(&request.method).uri(url);
        for (name, value) in &request.headers {
            builder = builder.header(*name, value);
        }
        let built =
            builder.body(()).map_err(|error| Error::fail(format!("it can't be requested: {error}")))?;
        let (mut head, ()) = built.into_parts();
        if let Some(credentials) = &self.credentials {
            let credential = credentials.current()?;
            let signer = RequestSigner::new("s3", region);
            block_on(signer.sign_request(&self.context, &mut head, Some(&credential), None))
                .map_err(|error| Error::fail(format!("can't sign with these credentials: {error}")))?;
        }
        Ok(head)
    }
}

#[test]
fn a_bucket_at_amazon_is_a_host_if_its_name_allows() {
    assert_eq!(at_amazon("my-lake", "eu-west-1"), "https://my-lake.s3.eu-west-1.amazonaws.com");
    assert_eq!(at_amazon("my.lake", "cn-north-1"), "https://s3.cn-north-1.amazonaws.com.cn/my.lake");
    assert_eq!(at_amazon("Old_Lake", "us-east-1"), "https://s3.us-east-1.amazonaws.com/Old_Lake");
}
