//! From one page to the next.

use jsonmill_sdk::connector::Records;
use jsonmill_sdk::json::{Kind, Node, Path};
use jsonmill_sdk::{Error, Result, parse_path};
use url::Url;

use crate::fetch::Page;
use crate::{parameter, set_parameter};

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
    /// The parameter that counts pages, from 1 or from what `query` gives it. It needs `items`.
    page: Option<String>,
    /// The parameter that counts items, from 0 or from what `query` gives it. It needs `items`.
    offset: Option<String>,
    /// The path of a page's items. Paging ends where there are none.
    items: Option<String>,
}

pub enum Paging {
    Link,
    Address(Path),
    Token { path: Path, name: String },
    Counted { name: String, items: Path, counts_items: bool },
}

/// A scalar's text, unless it says that there is nothing.
pub fn scalar(node: Node) -> Result<Option<String>> {
    match node.kind() {
        Kind::Null => Ok(None),
        Kind::Array | Kind::Object => Err(Error::fail(format!("{} is no text or number", node.location()))),
        _ if node.as_bool() == Some(false) => Ok(None),
        _ => {
            Ok(Some(node.as_str().unwrap_or(node.source().into()).into_owned())
                .filter(|text| !text.is_empty()))
        }
    }
}

impl Paging {
    pub fn plan(options: Options, first: &mut Url) -> Result<Paging> {
        let Options { link, url, token, param, page, offset, items } = options;
        let (name, items, counts_items) = match (link, url, token, param, page, offset, items) {
            (Some(true), None, None, None, None, None, None) => return Ok(Paging::Link),
            (None, Some(path), None, None, None, None, None) => {
                return parse_path(&path).map(Paging::Address);
            }
            (None, None, Some(path), Some(name), None, None, None) => {
                return Ok(Paging::Token { path: parse_path(&path)?, name });
            }
            (None, None, None, None, Some(name), None, Some(items)) => (name, items, false),
            (None, None, None, None, None, Some(name), Some(items)) => (name, items, true),
            _ => {
                let forms = "`next` takes `link = true`, `url`, `token` with `param`, or `page` or `offset` with `items`";
                return Err(Error::option("next", forms));
            }
        };
        match parameter(first, &name) {
            None => set_parameter(first, &name, if counts_items { "0" } else { "1" }),
            Some(given) if given.parse::<u32>().is_ok() => {}
            Some(_) => {
                return Err(Error::option(
                    "next",
                    format!("the parameter `{name}` must start at a whole number"),
                ));
            }
        }
        Ok(Paging::Counted { name, items: parse_path(&items)?, counts_items })
    }

    pub fn next(&self, asked: &Url, page: &Page, root: Node, out: &mut Records) -> Result<Option<Url>> {
        let last = |path: &Path| path.matches(root).pop().map_or(Ok(None), scalar);
        let with = |name: &str, value: &str| {
            let mut next = asked.clone();
            set_parameter(&mut next, name, value);
            next
        };
        match self {
            Paging::Link => Ok(page.next_link()),
            Paging::Address(path) => {
                let joined = last(path)?.map(|address| page.url.join(&address)).transpose();
                joined.map_err(|_| Error::fail("the next page has no valid address"))
            }
            Paging::Token { path, name } => Ok(last(path)?.map(|token| with(name, &token))),
            Paging::Counted { name, items, counts_items } => {
                let count = match items.matches(root)[..] {
                    [] if items.is_singular() => {
                        out.warn("a page has nothing at `items`, which ends the paging; see whether that path is right");
                        0
                    }
                    [only] if items.is_singular() && only.kind().is_container() => only.children().count(),
                    [only] if items.is_singular() && only.kind() == Kind::Null => 0,
                    [only] if items.is_singular() => {
                        return Err(Error::fail(format!("{} is no array of items", only.location())));
                    }
                    ref each => each.len(),
                };
                let number: usize =
                    parameter(asked, name).and_then(|number| number.parse().ok()).unwrap_or(0);
                Ok((count > 0)
                    .then(|| with(name, &(number + if *counts_items { count } else { 1 }).to_string())))
            }
        }
    }
}
