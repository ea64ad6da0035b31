//! A server's answer, read to its end.

use std::io::Read;
use std::time::{Instant, SystemTime};

use jsonmill_sdk::{Error, Result};
use ureq::http::header::{CONTENT_ENCODING, DATE, LINK, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderName, Response, StatusCode};
use url::Url;

use super::{failed, link};

/// So much of a body goes into a message.
const SHOWN_BYTES: usize = 300;
/// So much is read of a failure's body.
const FAILURE_BYTES: u64 = 16 << 10;

pub struct Answer {
    /// After redirects.
    pub url: Url,
    pub status: StatusCode,
    /// Of a failure, only the start.
    pub body: String,
    /// By the server's clock, a time before it can have looked at its data.
    pub asked_at: SystemTime,
    headers: HeaderMap,
}

fn header(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Adds up to `most` decoded bytes.
fn read_body(headers: &HeaderMap, body: ureq::Body, most: u64, bytes: &mut Vec<u8>) -> Result<()> {
    let is_empty = body.content_length() == Some(0);
    let encoding = header(headers, CONTENT_ENCODING).unwrap_or_default().trim().to_ascii_lowercase();
    let sent = body.into_reader();
    let decoded: Box<dyn Read> = match encoding.as_str() {
        _ if is_empty => return Ok(()),
        "" | "identity" => Box::new(sent),
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(sent)),
        other => {
            return Err(Error::fail(format!("the answer is encoded as `{other}`, and only gzip is read")));
        }
    };
    match decoded.take(most).read_to_end(bytes) {
        Ok(_) => Ok(()),
        Err(cause) => Err(failed(cause.into()).context("the answer is cut short or damaged")),
    }
}

impl Answer {
    pub(super) fn read(
        url: Url,
        response: Response<ureq::Body>,
        started: Instant,
        most_bytes: u64,
    ) -> Result<Answer> {
        let (head, body) = response.into_parts();
        // The server reads its clock last, and may have begun its work as soon as the request was sent.
        let date = header(&head.headers, DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        let answered_at = date.unwrap_or_else(SystemTime::now);
        let asked_at = answered_at.checked_sub(started.elapsed()).unwrap_or(answered_at);

        let mut bytes = Vec::new();
        let mut body = if head.status == StatusCode::NO_CONTENT {
            String::new()
        } else if head.status.is_success() {
            read_body(&head.headers, body, most_bytes + 1, &mut bytes)?;
            if bytes.len() as u64 > most_bytes {
                return Err(Error::fail("the page is larger than the limit `record_bytes`"));
            }
            String::from_utf8(bytes).map_err(|_| Error::fail("the answer is not UTF-8"))?
        } else {
            // The status is the failure, and whatever can be read of the body only explains it.
            let _ = read_body(&head.headers, body, FAILURE_BYTES, &mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        };
        if body.starts_with('\u{FEFF}') {
            body.remove(0);
        }
        Ok(Answer { url, status: head.status, body, asked_at, headers: head.headers })
    }

    /// Fails unless the status is one of success. The error is transient if the status may pass.
    pub fn successful(self) -> Result<Answer> {
        if self.status.is_success() {
            return Ok(self);
        }
        let wait = self.retry_after();
        let may_pass = match self.status {
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => true,
            // Some APIs, such as GitHub's, tell of a rate limit so.
            StatusCode::FORBIDDEN => wait.is_some(),
            other => other.is_server_error(),
        };
        let error = Error::fail(self.describe());
        Err(if may_pass { error.retry_after(wait.unwrap_or(0)) } else { error })
    }

    /// In seconds. The header has those, or a date by the server's clock.
    fn retry_after(&self) -> Option<u64> {
        let text = header(&self.headers, RETRY_AFTER)?.trim();
        if let Ok(seconds) = text.parse() {
            return Some(seconds);
        }
        let wait = httpdate::parse_http_date(text).ok()?.duration_since(self.asked_at).unwrap_or_default();
        Some(wait.as_secs() + 1)
    }

    /// The status and the start of the body, on one line. The host takes the secrets out.
    pub fn describe(&self) -> String {
        let body = self.body.trim();
        if body.is_empty() {
            return format!("status {}", self.status);
        }
        let start = &body[..body.floor_char_boundary(SHOWN_BYTES)];
        let ellipsis = if start.len() < body.len() { "..." } else { "" };
        format!("status {}: {}{ellipsis}", self.status, start.replace(char::is_control, " "))
    }

    /// Where a `Link` header says that the next page is.
    pub fn next_link(&self) -> Result<Option<Url>> {
        for header in self.headers.get_all(LINK) {
            if let Some(next) = link::next_page(header.as_bytes(), &self.url)? {
                return Ok(Some(next));
            }
        }
        Ok(None)
    }
}
