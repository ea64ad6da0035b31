//! The `[[input]]`: an API's pages, or the records in them, as rows.

use std::collections::BTreeMap;

use jsonmill_sdk::connector::{Records, Source, SourcePlan};
use jsonmill_sdk::{Conversion, Literal, Result, Settings, Value};

use crate::client::{self, Client, Usage};
use crate::cursor::{self, Cursor};
use crate::pages::next::Next;
use crate::pages::{self, Page, Paging, Purpose, Walk};
use crate::request::{Body, Request, parse_url, set_parameter};
use crate::spool::RowSpool;

/// Reads an HTTP API: a row for each page, or with `items` for each record, in `json`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// The first page.
    url: String,
    /// Parameters to add to `url`.
    #[serde(default)]
    query: BTreeMap<String, Literal>,
    /// Text, or a table to send as JSON.
    body: Option<serde_json::Value>,
    #[serde(flatten)]
    paging: pages::Options,
    /// Has each run ask only for what is newer than the last has seen. It needs `[state]`.
    cursor: Option<cursor::Options>,
    #[serde(flatten)]
    client: client::Options,
    /// For each request, with all of its answer. Default: 30.
    timeout_seconds: Option<f64>,
}

pub struct HttpInput {
    client: Client,
    walk: Walk,
    cursor: Option<Cursor>,
    settings: Settings,
    /// A page may have more rows than one call can give.
    waiting: Option<(Page, RowSpool)>,
    /// How many pages had come at the last fault.
    pages_at_fault: u64,
}

impl Source for HttpInput {
    type Options = Options;

    fn plan(options: Options, plan: &mut SourcePlan) -> Result<Self> {
        plan.column("json", Conversion::untyped());
        plan.unit("page");
        let settings = plan.settings().clone();

        let mut url = parse_url("url", &options.url)?;
        for (name, value) in &options.query {
            set_parameter(&mut url, name, &value.value().text().unwrap_or_default());
        }
        let timeout = client::parse_timeout(options.timeout_seconds)?;
        let usage = Usage { home: &url, has_body: options.body.is_some(), timeout };
        let client = Client::plan(options.client, usage, &settings)?;

        let mut first = Request::new(url, options.body.map(Body::from));
        let mut paging = Paging::plan(options.paging, Purpose::List, &settings)?;
        let has_items = paging.items.is_some();
        let cursor =
            options.cursor.map(|cursor| Cursor::plan(cursor, has_items, &mut first, plan)).transpose()?;
        if let Some(cursor) = &cursor {
            paging.cursor_path = Some(cursor.path().clone());
            if let Some(next) = &mut paging.next
                && let Some(signpost) = cursor.proven_next()
            {
                next.trust(signpost);
            }
        }
        Ok(HttpInput {
            client,
            walk: Walk::new(paging, first)?,
            cursor,
            settings,
            waiting: None,
            pages_at_fault: 0,
        })
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        let (page, mut rows) = match self.waiting.take() {
            Some(waiting) => waiting,
            None => {
                let Some(page) = self.next_page()? else {
                    self.store_cursor(out)?;
                    return Ok(false);
                };
                let rows = self.take_page(&page, out).map_err(|error| page.locate(error))?;
                (page, rows)
            }
        };
        while !out.is_full()
            && let Some(row) = rows.pop()?
        {
            out.at(&page.name, page.number);
            out.row(&[Value::String(row)])?;
        }
        if !rows.is_empty() {
            self.waiting = Some((page, rows));
        }
        Ok(true)
    }
}

impl HttpInput {
    /// Each request has its own retries, also where the pages between two faults give no row.
    fn next_page(&mut self) -> Result<Option<Page>> {
        self.walk.next_page(&self.client).map_err(|error| {
            let has_progressed = self.walk.pages() > self.pages_at_fault;
            self.pages_at_fault = self.walk.pages();
            if has_progressed { error.after_progress() } else { error }
        })
    }

    /// Gives the page itself if that is the row, and returns its items if they are.
    fn take_page(&mut self, page: &Page, out: &mut Records) -> Result<RowSpool> {
        let doubts = self.walk.take_doubts();
        for doubt in &doubts {
            out.warn(doubt);
        }
        let items = self.walk.paging().items.as_ref();
        let mut rows = RowSpool::new(&self.settings);
        if let Some(cursor) = &mut self.cursor {
            if !doubts.is_empty() {
                cursor.hold(out)?;
            }
            cursor.observe(page, items, &mut rows, out)?;
        } else if let Some(items) = items
            && let Some(root) = page.answer.root()
        {
            items.for_each(root, |item| rows.push(item))?;
        }
        if items.is_none() && !page.answer.is_empty() {
            out.at(&page.name, page.number);
            match page.answer.document_file() {
                Some(file) => out.document_row(file)?,
                None => out.row(&[Value::String(page.answer.text())])?,
            }
        }
        Ok(rows)
    }

    fn store_cursor(&self, out: &mut Records) -> Result<()> {
        let Some(cursor) = &self.cursor else { return Ok(()) };
        cursor.store(self.walk.paging().next.as_ref().and_then(Next::proven_signpost), out)
    }
}
