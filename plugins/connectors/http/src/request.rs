//! What is sent, and the places in it that take a token, a count or a cursor.

use jsonmill_sdk::json::{Kind, Pointer, Scanned, text};
use jsonmill_sdk::{Code, Document, Error, Result};
use serde_json::Value as Json;
use url::Url;

/// One request, which may be sent several times. The client adds the method and the headers.
#[derive(Clone)]
pub struct Request {
    pub url: Url,
    pub body: Option<Body>,
    /// Tells the server that a request is one that it may have carried out already.
    pub idempotency_key: Option<String>,
    /// An earlier attempt has ended in a fault that may pass.
    pub is_retry: bool,
}

#[derive(Clone, PartialEq, Hash)]
pub struct Body {
    pub text: String,
    pub is_json: bool,
}

impl Body {
    pub fn json(text: String) -> Body {
        Body { text, is_json: true }
    }
}

impl From<Json> for Body {
    fn from(option: Json) -> Body {
        match option {
            Json::String(text) => Body { text, is_json: false },
            other => Body::json(other.to_string()),
        }
    }
}

impl Request {
    pub fn new(url: Url, body: Option<Body>) -> Request {
        Request { url, body, idempotency_key: None, is_retry: false }
    }

    /// Gives it a key that no other request has: a random UUID, which is what most APIs ask for.
    pub fn with_new_key(self) -> Result<Request> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(Error::fail)?;
        // These bits say that it is of version 4, in the layout of RFC 9562.
        bytes[6] = bytes[6] & 0x0F | 0x40;
        bytes[8] = bytes[8] & 0x3F | 0x80;
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        let key = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        Ok(Request { idempotency_key: Some(key), ..self })
    }

    /// What it asks for, whichever attempt it is.
    pub fn question(&self) -> (&Url, Option<&Body>) {
        (&self.url, self.body.as_ref())
    }
}

/// A value from an answer that goes back to the server.
#[derive(Clone)]
pub struct Scalar {
    pub text: String,
    /// In a body it has no quotes. A typed API, such as one in GraphQL, refuses the other spelling.
    pub is_number: bool,
}

impl Scalar {
    pub fn string(text: String) -> Scalar {
        Scalar { text, is_number: false }
    }

    pub fn number(number: impl ToString) -> Scalar {
        Scalar { text: number.to_string(), is_number: true }
    }

    /// `None` if the value says that there is nothing: null, false or an empty string.
    pub fn of(value: Document) -> Result<Option<Scalar>> {
        if value.kind().is_container() {
            return Err(Error::fail(format!("{} is no text or number", value.location())));
        }
        let node = value.node()?;
        let text = node.as_str().unwrap_or(node.source().into());
        if node.kind() == Kind::Null || node.as_bool() == Some(false) || text.is_empty() {
            return Ok(None);
        }
        Ok(Some(Scalar { text: text.into_owned(), is_number: node.kind() == Kind::Number }))
    }
}

/// Where in a request a value goes.
#[derive(Clone)]
pub enum Target {
    Parameter(String),
    Body { spelled: String, pointer: Pointer },
}

impl Target {
    /// From the keys `param` and `body` of `option`, which exclude each other.
    pub fn plan(option: &str, parameter: Option<String>, pointer: Option<String>) -> Result<Target> {
        match (parameter, pointer) {
            (Some(name), None) => Ok(Target::Parameter(name)),
            (None, Some(pointer)) => Target::in_body(pointer),
            _ => Err(Error::option(option, format!("`{option}` needs either `param` or `body`"))),
        }
    }

    pub fn in_body(spelled: String) -> Result<Target> {
        let pointer = Pointer::parse(&spelled).map_err(|problem| Error::fail(problem).about(&spelled))?;
        Ok(Target::Body { spelled, pointer })
    }

    /// As the job spells it.
    pub fn name(&self) -> &str {
        match self {
            Target::Parameter(name) => name,
            Target::Body { spelled, .. } => spelled,
        }
    }

    /// The text that the request has there.
    pub fn get(&self, request: &Request) -> Result<Option<String>> {
        match self {
            Target::Parameter(name) => {
                let found = request.url.query_pairs().find(|(key, _)| key == name);
                Ok(found.map(|(_, value)| value.into_owned()))
            }
            Target::Body { pointer, .. } => {
                let body = self.scan_body(request)?;
                let Some(found) = pointer.find(body.root()) else { return Ok(None) };
                Ok(Scalar::of(found.into())?.map(|scalar| scalar.text))
            }
        }
    }

    /// In place of what is there. All else keeps its spelling. If the body has no such place, the error is a reject.
    pub fn set(&self, request: &mut Request, value: &Scalar) -> Result<()> {
        match self {
            Target::Parameter(name) => set_parameter(&mut request.url, name, &value.text),
            Target::Body { pointer, .. } => {
                let body = self.scan_body(request)?;
                let place = pointer.place(body.root()).map_err(|problem| self.unreachable(&problem))?;
                let json = if value.is_number { value.text.clone() } else { text::quote(&value.text) };
                request.body = Some(Body::json([place.before, json, place.after].concat()));
            }
        }
        Ok(())
    }

    /// Fails as [`set`](Self::set) would, so that a wrong pointer shows before the first request.
    pub fn check(&self, request: &Request) -> Result<()> {
        self.set(&mut request.clone(), &Scalar::number(0))
    }

    fn scan_body(&self, request: &Request) -> Result<Scanned> {
        let body = request.body.as_ref().ok_or_else(|| self.unreachable("the request has none"))?;
        Scanned::parse(&body.text).map_err(|_| self.unreachable("that is not JSON"))
    }

    fn unreachable(&self, problem: &str) -> Error {
        let message = format!("`{}` points into the body, but {problem}", self.name());
        Error::reject(Code::BAD_TARGET, message).about(self.name())
    }
}

/// In place of any that it has of that name. The others keep their spelling.
pub fn set_parameter(url: &mut Url, name: &str, value: &str) {
    let mut others = Vec::new();
    for pair in url.query().unwrap_or_default().split('&') {
        let key = url::form_urlencoded::parse(pair.as_bytes()).next();
        if key.is_some_and(|(key, _)| key != name) {
            others.push(pair);
        }
    }
    let query = others.join("&");
    url.set_query(Some(&query));
    url.query_pairs_mut().append_pair(name, value);
}

/// Reads the option of this name.
pub fn parse_url(option: &str, text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
        _ => Err(Error::option(
            option,
            format!("`{option}` must be a web address, such as https://example.com/api"),
        )),
    }
}

/// For messages: without the login and the query.
pub fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}
