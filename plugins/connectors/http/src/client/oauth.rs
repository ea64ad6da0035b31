//! Tokens by the client credentials grant of OAuth 2 (RFC 6749, section 4.4).

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use jsonmill_sdk::{Error, Result, Settings, declare_secret, lock};
use serde_json::Value as Json;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE};
use ureq::http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::{Url, form_urlencoded};

use super::answer::Answer;
use super::credentials::{self, basic_authorization};
use super::transport::Transport;
use crate::request::{Body, Request, shown};

/// A token is renewed this long before it expires, or after three quarters of a short life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// The statuses with which a server refuses a client that it doesn't know, by section 5.2.
const UNKNOWN_CLIENT: [StatusCode; 2] = [StatusCode::BAD_REQUEST, StatusCode::UNAUTHORIZED];

pub struct ClientCredentials {
    pub token_url: Url,
    pub id: String,
    pub secret: String,
    /// Such as `scope`.
    pub fields: BTreeMap<String, String>,
}

/// Where the client's id and secret stand in a request for a token. Section 2.3.1 allows only one at a time.
#[derive(Clone, Copy)]
enum Presentation {
    /// Every server should take this.
    Header,
    /// Many take only this.
    Form,
}

struct Token {
    authorization: HeaderValue,
    /// `None` if the server didn't say how long it lasts.
    renew_at: Option<Instant>,
    /// More than one request has been given it.
    is_shared: bool,
}

#[derive(Default)]
struct Session {
    token: Option<Token>,
    /// The API has taken a token, so the login is right.
    has_worked: bool,
    /// The one that has brought a token.
    presentation: Option<Presentation>,
    /// It is final, so that the rows that were waiting don't each try a wrong secret and get the client locked out.
    refusal: Option<Error>,
}

/// Keeps one token for all threads.
pub struct Tokens {
    credentials: ClientCredentials,
    transport: Transport,
    /// Held while a token is fetched, so that the others wait for that one.
    session: Mutex<Session>,
}

impl Tokens {
    pub fn new(credentials: ClientCredentials, timeout: Duration, settings: &Settings) -> Tokens {
        declare_secret(&credentials.secret);
        credentials::declare(&credentials.token_url, &credentials.fields);
        let transport = Transport::new(&credentials.token_url, timeout, settings);
        Tokens { credentials, transport, session: Mutex::default() }
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        lock(&self.session)
    }

    /// The header with a token that is good for a while yet.
    pub fn authorization(&self) -> Result<HeaderValue> {
        let mut session = self.session();
        if let Some(token) = &mut session.token
            && token.renew_at.is_none_or(|time| Instant::now() < time)
        {
            token.is_shared = true;
            return Ok(token.authorization.clone());
        }
        let token = self.fetch(&mut session).map_err(|error| {
            error.context(format!("no token from {}", shown(&self.credentials.token_url)))
        })?;
        Ok(session.token.insert(token).authorization.clone())
    }

    pub fn note_accepted(&self) {
        self.session().has_worked = true;
    }

    /// Whether a token that was refused right after its renewal may just have ended, since other rows had it too.
    pub fn may_have_ended(&self, authorization: &HeaderValue) -> bool {
        let session = self.session();
        let is_untouched = |token: &Token| token.authorization == authorization && !token.is_shared;
        session.has_worked && !session.token.as_ref().is_some_and(is_untouched)
    }

    /// The API has refused this one. Another thread may have replaced it already.
    pub fn discard(&self, authorization: &HeaderValue) {
        self.session().token.take_if(|token| token.authorization == authorization);
    }

    fn fetch(&self, session: &mut Session) -> Result<Token> {
        if let Some(refusal) = &session.refusal {
            return Err(refusal.clone());
        }
        let asked_at = Instant::now();
        let mut presentation = session.presentation.unwrap_or(Presentation::Header);
        let mut answer = self.ask(presentation)?;
        let mut reasons = Vec::new();
        if session.presentation.is_none() && UNKNOWN_CLIENT.contains(&answer.status) {
            reasons.push(answer.describe());
            presentation = Presentation::Form;
            answer = self.ask(presentation)?;
        }
        if answer.status.is_success() {
            session.presentation = Some(presentation);
            return read_token(&answer, asked_at);
        }
        // Only one of the two is about the real cause, and we can't tell which.
        reasons.push(answer.describe());
        reasons.dedup();
        let refusal = Error::fail(reasons.join("; with the secret in the form, "));
        Err(session.refusal.insert(refusal).clone())
    }

    fn ask(&self, presentation: Presentation) -> Result<Answer> {
        let ClientCredentials { token_url, id, secret, fields } = &self.credentials;
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        let mut form = form_urlencoded::Serializer::new(String::new());
        if !fields.contains_key("grant_type") {
            form.append_pair("grant_type", "client_credentials");
        }
        form.extend_pairs(fields);
        match presentation {
            Presentation::Header => {
                // Unlike plain Basic authentication, OAuth has both encoded as in a form first.
                let encoded =
                    |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
                headers.insert(AUTHORIZATION, basic_authorization(&encoded(id), &encoded(secret))?);
            }
            Presentation::Form => {
                form.append_pair("client_id", id);
                form.append_pair("client_secret", secret);
            }
        }
        let request = Request::new(token_url.clone(), Some(Body { text: form.finish(), is_json: false }));
        let answer = self.transport.send(&Method::POST, &request, &headers, || ())?;
        if answer.may_pass() { Err(answer.passing_fault()) } else { Ok(answer) }
    }
}

/// No error shows the whole body, which may hold a token under a name that we don't know.
fn read_token(answer: &Answer, asked_at: Instant) -> Result<Token> {
    let json: Json =
        serde_json::from_str(answer.text()).map_err(|_| Error::fail("the answer is not JSON"))?;
    let Some(token) = json["access_token"].as_str().filter(|token| !token.is_empty()) else {
        let mut message = "the answer has no `access_token`".to_owned();
        for reason in ["error", "error_description"].iter().filter_map(|name| json[name].as_str()) {
            message += &format!(": {}", Error::excerpt(reason));
        }
        return Err(Error::fail(message));
    };
    declare_secret(token);
    let authorization = format!("Bearer {token}")
        .parse()
        .map_err(|_| Error::fail("the token has a character that no header may have"))?;

    // Some servers write the number as a string.
    let seconds = match &json["expires_in"] {
        Json::String(text) => text.parse().ok(),
        other => other.as_f64(),
    };
    let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let renew_at = life.and_then(|life| asked_at.checked_add(life - RENEWAL_MARGIN.min(life / 4)));
    Ok(Token { authorization, renew_at, is_shared: false })
}
