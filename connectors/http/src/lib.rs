//! A paged HTTP API as an input.

mod cursor;
mod fetch;
mod paging;

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use cursor::Cursor;
use fetch::{Fetcher, Page, shown};
use jsonmill_sdk::connector::{Records, Source, SourcePlan};
use jsonmill_sdk::json::Scanner;
use jsonmill_sdk::{Conversion, Error, Literal, Result, Value, register};
use paging::Paging;
use url::Url;

/// Reads an HTTP API: a row for each page, in `json`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    /// The first page.
    url: String,
    /// Default: GET, or POST with a body.
    method: Option<String>,
    /// They go to the origin of `url` alone.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Parameters to add to `url`.
    #[serde(default)]
    query: BTreeMap<String, Literal>,
    /// Text, or a table to send as JSON.
    body: Option<serde_json::Value>,
    /// For each request. Default: 30.
    timeout_seconds: Option<f64>,
    /// How to find the next page. Default: there is one page.
    next: Option<paging::Options>,
    /// More pages than this fail the job. Default: 100,000.
    max_pages: Option<u64>,
    /// Has each run ask only for what is newer than the last has seen. It needs `[state]`.
    cursor: Option<cursor::Options>,
}

struct Api {
    fetcher: Fetcher,
    url: Url,
    paging: Option<Paging>,
    cursor: Option<Cursor>,
    scanner: Scanner,
    pages: u64,
    max_pages: u64,
    /// Hashes of the addresses so far.
    seen: HashSet<u64>,
    last_body: u64,
    hasher: RandomState,
}

/// In place of any that it has of that name.
fn set_parameter(url: &mut Url, name: &str, value: &str) {
    let is_other =
        |pair: &&str| url::form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(key, _)| key != name);
    let others = Vec::from_iter(url.query().unwrap_or_default().split('&').filter(is_other)).join("&");
    url.set_query(Some(&others));
    url.query_pairs_mut().append_pair(name, value);
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

impl Source for Api {
    type Options = Options;

    fn plan(mut options: Options, plan: &mut SourcePlan) -> Result<Self> {
        plan.column("json", Conversion::untyped());
        plan.unit("page");
        let url = Url::parse(&options.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or_else(|| {
            Error::option("url", "`url` must be a web address, such as https://example.com/api")
        })?;
        for (name, value) in &options.query {
            set_parameter(&mut url, name, &value.value().text().unwrap_or_default());
        }
        let cursor = options.cursor.take().map(|cursor| Cursor::plan(cursor, &mut url, plan)).transpose()?;
        let paging = options.next.take().map(|next| Paging::plan(next, &mut url)).transpose()?;
        Ok(Api {
            fetcher: Fetcher::plan(&options, &url, plan.settings())?,
            url,
            paging,
            cursor,
            scanner: Scanner::new().with_depth(plan.settings().depth),
            pages: 0,
            max_pages: options.max_pages.unwrap_or(100_000),
            seen: HashSet::new(),
            last_body: 0,
            hasher: RandomState::new(),
        })
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        let name = shown(&self.url);
        let next = self.fetcher.fetch(&self.url).and_then(|page| self.take(&page, out));
        match next.map_err(|error| error.context(format!("{name}, page {}", self.pages + 1)))? {
            Some(next) if self.pages + 1 < self.max_pages => (self.url, self.pages) = (next, self.pages + 1),
            Some(_) => {
                return Err(Error::fail(format!(
                    "{name} has more than {} pages; raise `max_pages`",
                    self.max_pages
                )));
            }
            None => {
                self.cursor.iter().for_each(|cursor| cursor.store(out));
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Api {
    /// Gives the address of the next page.
    fn take(&mut self, page: &Page, out: &mut Records) -> Result<Option<Url>> {
        let mut next = None;
        if self.paging.is_none() && page.next_link().is_some() {
            out.warn("the answer links to a next page; to read them all, set `next = { link = true }`");
        }
        // An empty answer, as with status 204, is no page.
        if page.body.trim().is_empty() {
            return Ok(page.next_link().filter(|_| matches!(self.paging, Some(Paging::Link))));
        }
        if self.paging.is_some() || self.cursor.is_some() {
            let root = self
                .scanner
                .scan(&page.body)
                .map_err(|error| Error::fail(Error::invalid_json(error, &page.body)))?;
            self.cursor.iter_mut().try_for_each(|cursor| cursor.observe(root))?;
            next = self
                .paging
                .as_ref()
                .map(|paging| paging.next(&self.url, page, root, out))
                .transpose()?
                .flatten();
        }
        self.seen.insert(self.hasher.hash_one(&self.url));
        let last_body = std::mem::replace(&mut self.last_body, self.hasher.hash_one(&page.body));
        if let Some(next) = &next {
            let is_counted = matches!(self.paging, Some(Paging::Counted { .. }));
            if self.seen.contains(&self.hasher.hash_one(next)) || is_counted && last_body == self.last_body {
                return Err(Error::fail("a page comes round again; see whether `next` fits this API"));
            }
        }
        out.at(&shown(&self.url), self.pages + 1);
        out.row(&[Value::String(&page.body)]).map(|()| next)
    }
}

register!(source "http", Api);
