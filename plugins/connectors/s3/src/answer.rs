//! What S3 has answered, and which of its errors may pass.

use std::ops::Range;

use jsonmill_sdk::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::{HeaderMap, StatusCode};

/// These may pass whatever their status is. Most come with 400 or 409, and the last three also within a 200.
const PASSING_CODES: [&str; 8] = [
    "RequestTimeout",
    "IncompleteBody",
    "BadDigest",
    "OperationAborted",
    "ConditionalRequestConflict",
    "InternalError",
    "ServiceUnavailable",
    "SlowDown",
];

/// An error's other elements can hold the signature and the token.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Complaint {
    code: String,
    message: String,
    region: Option<String>,
}

pub struct Answer {
    pub status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
    complaint: Option<Complaint>,
    /// What to do about its error.
    pub advice: Option<&'static str>,
}

fn complaint_in(body: &[u8]) -> Complaint {
    quick_xml::de::from_reader(body.trim_ascii()).unwrap_or_default()
}

impl Answer {
    pub fn new(status: StatusCode, headers: HeaderMap, body: Vec<u8>) -> Answer {
        let complaint = if status.is_success() { None } else { Some(complaint_in(&body)) };
        Answer { status, headers, body, complaint, advice: None }
    }

    /// Takes it for an error unless its XML has this element. S3 may send a status of 200 and then fail, and a server
    /// that isn't S3 at all may send a page.
    pub fn expecting(mut self, element: &str) -> Answer {
        if self.is_success() && !String::from_utf8_lossy(&self.body).contains(&format!("<{element}")) {
            let mut complaint = complaint_in(&self.body);
            if complaint.code.is_empty() {
                complaint.message = format!("the answer is no {element}");
            }
            self.complaint = Some(complaint);
        }
        self
    }

    pub fn is_success(&self) -> bool {
        self.complaint.is_none()
    }

    /// That of its error, or empty.
    pub fn code(&self) -> &str {
        self.complaint.as_ref().map_or("", |complaint| &complaint.code)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn is_condition_unmet(&self) -> bool {
        self.status == StatusCode::PRECONDITION_FAILED || self.code() == "PreconditionFailed"
    }

    pub fn is_past_the_end(&self) -> bool {
        self.status == StatusCode::RANGE_NOT_SATISFIABLE
    }

    /// Whether this error shows that the request has changed nothing.
    pub fn is_refusal(&self) -> bool {
        self.status.is_client_error()
            || self.status == StatusCode::NOT_IMPLEMENTED
            || self.code() == "SlowDown"
    }

    /// Where the bucket is, if the request may have failed for going elsewhere.
    pub fn right_region(&self) -> Option<&str> {
        if !matches!(self.status, StatusCode::MOVED_PERMANENTLY | StatusCode::BAD_REQUEST) {
            return None;
        }
        self.header("x-amz-bucket-region").or(self.complaint.as_ref()?.region.as_deref())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        quick_xml::de::from_reader(self.body.trim_ascii())
            .map_err(|error| Error::fail(format!("the server's answer can't be read: {error}")))
    }

    /// The size of the whole object that it is about.
    pub fn object_bytes(&self) -> Result<u64> {
        if self.status != StatusCode::PARTIAL_CONTENT {
            return Ok(self.body.len() as u64);
        }
        let total = self.header("content-range").and_then(|range| range.rsplit('/').next()?.parse().ok());
        total.ok_or_else(|| Error::fail("the server doesn't tell its size"))
    }

    /// Those of the bytes asked for that the object has.
    pub fn into_range(mut self, bytes: Range<u64>) -> Vec<u8> {
        // HTTP lets a server send the whole in place of a range.
        if self.status != StatusCode::PARTIAL_CONTENT {
            let length = self.body.len() as u64;
            self.body.truncate(bytes.end.min(length) as usize);
            self.body.drain(..bytes.start.min(length) as usize);
        }
        self.body
    }

    /// Only a success stays an answer.
    pub fn checked(self) -> Result<Answer> {
        if self.is_success() { Ok(self) } else { Err(self.error()) }
    }

    pub fn error(&self) -> Error {
        let mut problem = format!("status {}", self.status.as_u16());
        if let Some(complaint) = &self.complaint {
            for part in [&complaint.code, &complaint.message] {
                if !part.is_empty() {
                    problem += &format!(": {part}");
                }
            }
        }
        if let Some(advice) = self.advice {
            problem += &format!("; {advice}");
        }
        if !self.may_pass() {
            return Error::fail(problem);
        }
        let asked_wait = self.header("retry-after").and_then(|seconds| seconds.parse().ok());
        Error::transient(problem).retry_after(asked_wait.unwrap_or(0))
    }

    fn may_pass(&self) -> bool {
        match self.status {
            StatusCode::NOT_IMPLEMENTED => false,
            // Amazon redirects so while a new bucket's name spreads.
            StatusCode::TEMPORARY_REDIRECT | StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
                true
            }
            // The answer was cut short.
            StatusCode::OK if self.code().is_empty() => true,
            status => status.is_server_error() || PASSING_CODES.contains(&self.code()),
        }
    }
}
