//! The option `next`: from one page to the one after it.

use jsonmill_sdk::json::{Kind, Node, Path};
use jsonmill_sdk::{Error, Result, parse_path};
use url::Url;

use super::Items;
use crate::client::Answer;
use crate::query::{parameter, set_parameter};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// Follow the `Link` header.
    link: Option<bool>,
    /// The path of the next page's address.
    url: Option<String>,
    /// The path of a token, to send as `param`.
    token: Option<String>,
    /// The parameter for the token.
    param: Option<String>,
    /// The parameter that counts pages, from 1 or from what `query` gives it.
    page: Option<String>,
    /// The parameter that counts items, from 0 or from what `query` gives it.
    offset: Option<String>,
    /// For `page` and `offset`: the path of a page's items. Paging ends where there are none. Default: the input's `items`.
    items: Option<String>,
}

#[derive(Clone)]
pub enum Next {
    Link,
    Address(Pointer),
    Token { pointer: Pointer, parameter: String },
    Counted { parameter: String, items: Items, unit: Unit },
}

/// What a parameter counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Pages,
    Items,
}

/// The place in a page that points to the next.
#[derive(Clone)]
pub struct Pointer {
    spelled: String,
    path: Path,
    was_found: bool,
}

impl Pointer {
    fn plan(spelled: String) -> Result<Pointer> {
        Ok(Pointer { path: parse_path(&spelled)?, spelled, was_found: false })
    }

    fn read(&mut self, root: Option<Node>) -> Result<Option<String>> {
        let Some(root) = root else { return Ok(None) };
        if let Some(last) = self.path.matches(root).pop() {
            self.was_found = true;
            return scalar(last);
        }
        self.was_found |= leads_into_nothing(&self.path, root);
        Ok(None)
    }
}

/// Whether a path that has no match is right as far as the page goes: it runs into a null or an empty array.
pub fn leads_into_nothing(path: &Path, root: Node) -> bool {
    let is_nothing =
        |node: &Node| node.kind() == Kind::Null || node.kind() == Kind::Array && node.length() == Some(0);
    let segments = path.segments();
    (1..=segments.len()).any(|length| {
        let start = Path::new(segments[..length - 1].to_vec(), jsonmill_sdk::json::Ending::Value);
        start.matches(root).iter().any(is_nothing)
    })
}

/// A scalar's text, unless it says that there is nothing.
pub fn scalar(node: Node) -> Result<Option<String>> {
    let text = match node.kind() {
        Kind::Array | Kind::Object => {
            return Err(Error::fail(format!("{} is no text or number", node.location())));
        }
        Kind::Null => return Ok(None),
        _ if node.as_bool() == Some(false) => return Ok(None),
        _ => node.as_str().unwrap_or(node.source().into()),
    };
    Ok(if text.is_empty() { None } else { Some(text.into_owned()) })
}

impl Next {
    /// `rows` is the option `items` beside it. A counting parameter is added to `first`.
    pub fn plan(options: Options, rows: Option<&Items>, first: &mut Url) -> Result<Next> {
        let wrong_form = || {
            let forms =
                "`next` takes `link = true`, `url`, `token` with `param`, or `page` or `offset` with `items`";
            Error::option("next", forms)
        };
        let Options { link, url, token, param, page, offset, items } = options;
        let (name, unit) = match (link, url, token, param, page, offset) {
            (None, None, None, None, Some(name), None) => (name, Unit::Pages),
            (None, None, None, None, None, Some(name)) => (name, Unit::Items),
            _ if items.is_some() => return Err(wrong_form()),
            (Some(true), None, None, None, None, None) => return Ok(Next::Link),
            (None, Some(path), None, None, None, None) => return Ok(Next::Address(Pointer::plan(path)?)),
            (None, None, Some(path), Some(parameter), None, None) => {
                return Ok(Next::Token { pointer: Pointer::plan(path)?, parameter });
            }
            _ => return Err(wrong_form()),
        };
        let items = match items {
            Some(path) => Items::plan(&path)?,
            None => rows.cloned().ok_or_else(wrong_form)?,
        };
        match parameter(first, &name) {
            None => set_parameter(first, &name, if unit == Unit::Items { "0" } else { "1" }),
            Some(given) if given.parse::<u32>().is_ok() => {}
            Some(_) => {
                return Err(Error::option(
                    "next",
                    format!("the parameter `{name}` must start at a whole number"),
                ));
            }
        }
        Ok(Next::Counted { parameter: name, items, unit })
    }

    /// `root` is the answer's body, if it has one.
    pub fn follow(&mut self, asked: &Url, answer: &Answer, root: Option<Node>) -> Result<Option<Url>> {
        let (name, value) = match self {
            Next::Link => return answer.next_link(),
            Next::Address(pointer) => {
                let joined = pointer.read(root)?.map(|address| answer.url.join(&address)).transpose();
                return joined.map_err(|_| Error::fail("the next page has no valid address"));
            }
            Next::Token { pointer, parameter } => match pointer.read(root)? {
                Some(token) => (parameter, token),
                None => return Ok(None),
            },
            Next::Counted { parameter: name, items, unit } => {
                let count = root.and_then(|root| items.find(root)).map_or(0, |found| found.len());
                if count == 0 {
                    return Ok(None);
                }
                let number: usize =
                    parameter(asked, name).and_then(|number| number.parse().ok()).unwrap_or(0);
                let step = if *unit == Unit::Items { count } else { 1 };
                (name, (number + step).to_string())
            }
        };
        let mut next = asked.clone();
        set_parameter(&mut next, name, &value);
        Ok(Some(next))
    }

    /// Says that a page of an earlier run has had this path. Many APIs leave it out of their last page.
    pub fn trust(&mut self, path: &str) {
        if let Next::Address(pointer) | Next::Token { pointer, .. } = self {
            pointer.was_found |= pointer.spelled == path;
        }
    }

    /// Its path, if a page has had it.
    pub fn proven_path(&self) -> Option<&str> {
        match self {
            Next::Address(pointer) | Next::Token { pointer, .. } if pointer.was_found => {
                Some(&pointer.spelled)
            }
            _ => None,
        }
    }

    /// Its path, if no page so far has had it, not even as null.
    pub fn unseen_path(&self) -> Option<&str> {
        match self {
            Next::Address(pointer) | Next::Token { pointer, .. } if !pointer.was_found => {
                Some(&pointer.spelled)
            }
            _ => None,
        }
    }
}
