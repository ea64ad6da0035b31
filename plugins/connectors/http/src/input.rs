//! The `[[input]]`: an API's pages, or the records in them, as rows.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use jsonmill_sdk::connector::{Records, Source, SourcePlan};
use jsonmill_sdk::{Conversion, Literal, Result, Value};

use crate::client::{self, Body, Client, Condition};
use crate::cursor::{self, Cursor};
use crate::pages::next::{self, Next};
use crate::pages::{Items, Layout, Page, Walk};
use crate::query::set_parameter;

/// Reads an HTTP API: a row for each page, or with `items` for each record, in `json`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// The first page.
    url: String,
    /// The path of the records' array, such as `$.data`. Each element is a row, in place of the page.
    items: Option<String>,
    /// A condition over `json` and `status` that a good page meets. Default: it has the records' array.
    ok: Option<String>,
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
    next: Option<next::Options>,
    /// More pages than this fail the job. Default: 100,000.
    max_pages: Option<u64>,
    /// Has each run ask only for what is newer than the last has seen. It needs `[state]`.
    cursor: Option<cursor::Options>,
}

pub struct Api {
    client: Client,
    walk: Walk,
    cursor: Option<Cursor>,
    /// A page may have more rows than one call can give.
    waiting: Option<Waiting>,
}

struct Waiting {
    page: Page,
    /// Their places in the page's body.
    rows: VecDeque<Range<usize>>,
}

impl Source for Api {
    type Options = Options;

    fn plan(options: Options, plan: &mut SourcePlan) -> Result<Self> {
        plan.column("json", Conversion::untyped());
        plan.unit("page");
        let mut url = client::parse_url(&options.url)?;
        for (name, value) in &options.query {
            set_parameter(&mut url, name, &value.value().text().unwrap_or_default());
        }
        let usual_method = if options.body.is_some() { "POST" } else { "GET" };
        let shared = client::Options {
            home: &url,
            method: options.method.as_deref().unwrap_or(usual_method),
            headers: &options.headers,
            timeout_seconds: options.timeout_seconds,
        };
        let client = Client::plan(&shared, plan.settings())?;

        let items = options.items.as_deref().map(Items::plan).transpose()?;
        let cursor =
            options.cursor.map(|cursor| Cursor::plan(cursor, items.is_some(), &mut url, plan)).transpose()?;
        let mut next = options.next.map(|next| Next::plan(next, items.as_ref(), &mut url)).transpose()?;
        if let Some(next) = &mut next
            && let Some(path) = cursor.as_ref().and_then(Cursor::proven_next)
        {
            next.trust(path);
        }
        let layout = Layout {
            next,
            items,
            ok: options.ok.map(|ok| Condition::plan(&ok, plan.settings())).transpose()?,
            max_pages: options.max_pages.unwrap_or(100_000).max(1),
            cursor_path: cursor.as_ref().map(|cursor| Items::plan(cursor.path())).transpose()?,
        };
        let walk = Walk::new(layout, url, options.body.map(Body::from), plan.settings());
        Ok(Api { client, walk, cursor, waiting: None })
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        if self.waiting.is_none() {
            self.waiting = self.fetch(out)?;
        }
        let Some(Waiting { page, rows }) = &mut self.waiting else {
            if let Some(cursor) = &self.cursor {
                cursor.store(self.walk.proven_next(), out);
            }
            return Ok(false);
        };
        while !out.is_full()
            && let Some(row) = rows.pop_front()
        {
            out.at(&page.name, page.number);
            out.row(&[Value::String(&page.answer.body[row])])?;
        }
        if rows.is_empty() {
            self.waiting = None;
        }
        Ok(true)
    }
}

impl Api {
    /// `None` after the last page.
    fn fetch(&mut self, out: &mut Records) -> Result<Option<Waiting>> {
        let Some(page) = self.walk.next_page(&self.client)? else { return Ok(None) };
        let doubts = self.walk.take_warnings();
        for warning in &doubts {
            out.warn(warning);
        }
        let mut items = self.walk.items_of(&page);
        if let Some(cursor) = &mut self.cursor {
            if !doubts.is_empty() {
                cursor.hold(out);
            }
            let mut none = Vec::new();
            cursor
                .observe(&page, items.as_mut().unwrap_or(&mut none), out)
                .map_err(|error| page.locate(error))?;
        }
        let mut rows = VecDeque::new();
        match items {
            Some(items) => rows.extend(items.iter().map(|item| item.span())),
            None if page.is_empty() => {}
            None => rows.push_back(0..page.answer.body.len()),
        }
        Ok(Some(Waiting { page, rows }))
    }
}
