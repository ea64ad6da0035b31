//! A server's answer: its status, what its headers say, and its body as text or JSON.

use std::time::{Instant, SystemTime};

use jsonmill_sdk::json::{Scanned, Scanner};
use jsonmill_sdk::{Code, Document, DocumentFile, Error, Result, Settings};
use ureq::http::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, DATE, LINK, RETRY_AFTER, TRANSFER_ENCODING,
};
use ureq::http::{HeaderMap, HeaderName, Response, StatusCode};
use url::Url;

use super::content::Content;
use super::link;

/// So much of a body goes into a message.
const SHOWN_BYTES: usize = 300;

pub struct Answer {
    /// After redirects.
    pub url: Url,
    pub status: StatusCode,
    /// By the server's clock, a time before it can have looked at its data.
    pub asked_at: SystemTime,
    headers: HeaderMap,
    content: Content,
    json: Option<Parsed>,
}

enum Parsed {
    InMemory(Scanned),
    OnDisk(DocumentFile),
}

fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

impl Answer {
    /// `started` is when the request was sent.
    pub(super) fn read(
        url: Url,
        response: Response<ureq::Body>,
        started: Instant,
        settings: &Settings,
    ) -> Result<Answer> {
        let (head, body) = response.into_parts();
        // The server reads its clock last, and may have begun its work as soon as the request was sent.
        let date = header_text(&head.headers, DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        let answered_at = date.unwrap_or_else(SystemTime::now);
        let asked_at = answered_at.checked_sub(started.elapsed()).unwrap_or(answered_at);

        let encoding = header_text(&head.headers, CONTENT_ENCODING).unwrap_or_default();
        let content = if head.status == StatusCode::NO_CONTENT {
            Content::default()
        } else if head.status.is_success() {
            Content::of_success(body, encoding, settings)?
        } else {
            Content::of_failure(body, encoding)
        };
        Ok(Answer { url, status: head.status, asked_at, headers: head.headers, content, json: None })
    }

    /// The body. Of a failure or a large one, only the start.
    pub fn text(&self) -> &str {
        &self.content.text
    }

    pub fn is_empty(&self) -> bool {
        self.text().trim().is_empty()
    }

    pub fn is_web_page(&self) -> bool {
        let media_type = header_text(&self.headers, CONTENT_TYPE).unwrap_or_default();
        media_type.to_ascii_lowercase().starts_with("text/html")
    }

    /// Whether the body lies on disk, and can be reached only by [`parse`](Self::parse).
    pub fn is_large(&self) -> bool {
        self.content.file.is_some()
    }

    /// Equal bodies have the same, within one run.
    pub fn body_hash(&self) -> u64 {
        self.content.hash
    }

    /// Fails unless the [`text`](Self::text) is what the server has sent.
    pub fn check_encoding(&self) -> Result<()> {
        if self.content.is_lossy { Err(Error::fail("the answer is not UTF-8")) } else { Ok(()) }
    }

    /// Makes the body's JSON the [`root`](Self::root), unless it is empty. The error is never a reject.
    pub fn parse(&mut self, settings: &Settings) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        if self.content.is_lossy {
            return Err(self.unreadable(&Error::reject(Code::INVALID_JSON, "the answer is not UTF-8")));
        }
        let parsed = match self.content.file.take() {
            Some(file) => DocumentFile::open(file, settings).map(Parsed::OnDisk),
            None => {
                let scanned = Scanner::new().with_depth(settings.depth).scan_owned(self.text().to_owned());
                scanned.map(Parsed::InMemory).map_err(|error| Error::invalid_json(error, self.text()))
            }
        };
        self.json = Some(parsed.map_err(|error| self.unreadable(&error))?);
        Ok(())
    }

    fn unreadable(&self, cause: &Error) -> Error {
        let message = format!("{cause} ({})", self.describe());
        // Such a body ends with its connection, so only broken JSON shows that the connection was lost.
        let is_unframed =
            !self.headers.contains_key(CONTENT_LENGTH) && !self.headers.contains_key(TRANSFER_ENCODING);
        if is_unframed && cause.code() == Some(Code::INVALID_JSON) {
            Error::transient(message)
        } else {
            Error::fail(message)
        }
    }

    /// `None` if the body is empty, or has not been parsed.
    pub fn root(&self) -> Option<Document<'_>> {
        match self.json.as_ref()? {
            Parsed::InMemory(scanned) => Some(scanned.root().into()),
            Parsed::OnDisk(file) => Some(file.root()),
        }
    }

    /// A large body, once it is parsed.
    pub fn document_file(&self) -> Option<&DocumentFile> {
        match &self.json {
            Some(Parsed::OnDisk(file)) => Some(file),
            _ => None,
        }
    }

    /// Whether the status tells of a fault that may pass, at any API.
    pub fn may_pass(&self) -> bool {
        match self.status {
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => true,
            // Some APIs, such as GitHub's, tell of a rate limit so.
            StatusCode::FORBIDDEN => self.retry_after().is_some(),
            other => other.is_server_error(),
        }
    }

    /// Has the host try again, after the wait that the server asks for.
    pub fn passing_fault(&self) -> Error {
        Error::fail(self.describe()).retry_after(self.retry_after().unwrap_or(0))
    }

    /// In seconds. The header has those, or a date by the server's clock.
    fn retry_after(&self) -> Option<u64> {
        let text = header_text(&self.headers, RETRY_AFTER)?.trim();
        if let Ok(seconds) = text.parse() {
            return Some(seconds);
        }
        let date = httpdate::parse_http_date(text).ok()?;
        let wait = date.duration_since(self.asked_at).unwrap_or_default();
        // Rounded up, so that the retry doesn't come too early.
        Some(wait.as_secs() + 1)
    }

    /// The status and the start of the body, on one line. The host takes the secrets out.
    pub fn describe(&self) -> String {
        let body = self.text().trim();
        if body.is_empty() {
            return format!("status {}", self.status);
        }
        let start = &body[..body.floor_char_boundary(SHOWN_BYTES)];
        let ellipsis = if start.len() < body.len() { "..." } else { "" };
        format!("status {}: {}{ellipsis}", self.status, start.replace(char::is_control, " "))
    }

    /// A header's value, if the answer has it.
    pub fn header(&self, name: &HeaderName) -> Result<Option<&str>> {
        let Some(value) = self.headers.get(name) else { return Ok(None) };
        match std::str::from_utf8(value.as_bytes()) {
            Ok(text) => Ok(Some(text.trim())),
            Err(_) => Err(Error::fail(format!("the header `{name}` is not UTF-8"))),
        }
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
