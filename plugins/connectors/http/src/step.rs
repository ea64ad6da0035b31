//! The `[[step]]`: a request for each row, or a walk through pages.
//!
//! A row's answers are gathered before any of them is given. So a fault on a late page neither repeats nor loses
//! rows: the walk is set aside as it stands, and goes on from that page when the host brings the row again.

use std::sync::{Arc, Mutex, MutexGuard};

use jsonmill_sdk::lock;
use jsonmill_sdk::prelude::*;

use crate::client::{self, Client, DEFAULT_TIMEOUT, Usage};
use crate::pages::next::Next;
use crate::pages::{self, Doubt, Page, Paging, Purpose, Walk};
use crate::request::{Body, Request, Target};
use crate::spool::RowSpool;
use crate::template::UrlTemplate;

/// Enough to hide a server's latency, and few enough for most rate limits.
const DEFAULT_CONCURRENCY: usize = 8;

/// Makes an HTTP request for each row, and adds the answer as a column. With `items` or `next`, it gives a row for
/// each element or page.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// `{column}` in its path or query stands for the row's value, percent-encoded.
    url: String,
    /// The column to send as the JSON body.
    value: Option<String>,
    /// The column for the answer. Default: `response`.
    output: Option<String>,
    /// What becomes of a row whose answer is 404 or 410.
    #[serde(default)]
    on_missing: OnMissing,
    #[serde(flatten)]
    paging: pages::Options,
    #[serde(flatten)]
    client: client::Options,
}

#[derive(Clone, Copy, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OnMissing {
    /// It is rejected, as `no_match`.
    #[default]
    Reject,
    /// It goes on, with null for the answer.
    Null,
    /// It is left out.
    Drop,
}

#[derive(Clone)]
pub struct HttpStep {
    client: Client,
    paging: Paging,
    url: UrlTemplate,
    /// The column for the body, with its name.
    value: Option<(String, Column)>,
    on_missing: OnMissing,
    port: Port,
    shared: Arc<Mutex<Shared>>,
}

/// What the clones have in common.
#[derive(Default)]
struct Shared {
    /// Those whose rows the host will bring again, perhaps to another clone.
    interrupted: Vec<Fetch>,
    /// The doubts that every row so far has left. One row's page may lack a path, but if all do, it is mistyped.
    /// `None` until a row has had its answer.
    lasting_doubts: Option<Vec<Doubt>>,
    has_missed: bool,
}

/// The work for one row.
struct Fetch {
    /// What the row asks for.
    first: Request,
    walk: Walk,
    answers: RowSpool,
}

impl Step for HttpStep {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let url = UrlTemplate::plan(&options.url, |name| plan.column(name))?;
        let value = match options.value {
            Some(name) => Some((name.clone(), plan.column(&name)?)),
            None => None,
        };
        plan.default_concurrency(DEFAULT_CONCURRENCY);
        // A job that allows a row more time means that its server is slow.
        let timeout = plan.timeout().unwrap_or_default().max(DEFAULT_TIMEOUT);
        let usage = Usage { home: &url.bare, has_body: value.is_some(), timeout };
        let client = Client::plan(options.client, usage, plan.settings())?;

        let mut purpose = Purpose::Details;
        if client.has_effects() {
            plan.has_effects();
            purpose = Purpose::Action;
        }
        let paging = Paging::plan(options.paging, purpose, plan.settings())?;
        if let Some(Target::Body { spelled, .. }) = paging.next.as_ref().and_then(Next::target)
            && value.is_none()
        {
            return Err(Error::option("next", format!("`{spelled}` points into the body, so set `value`")));
        }

        let output = options.output.as_deref().unwrap_or("response");
        let port = plan.port("output", Columns::input().with(output, Conversion::untyped()))?;
        Ok(HttpStep {
            client,
            paging,
            url,
            value,
            on_missing: options.on_missing,
            port,
            shared: Arc::default(),
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let mut fetch = self.start_or_resume(self.request_for(row)?, out)?;
        let pages_before = fetch.walk.pages();
        match fetch.complete(&self.client, out) {
            Ok(()) => self.give(fetch, out),
            Err(error) if error.code() == Some(Code::NO_MATCH) => self.miss(error, out),
            Err(error) if error.code().is_some() => Err(error),
            Err(error) => {
                let has_progressed = fetch.walk.pages() > pages_before;
                self.shared().interrupted.push(fetch);
                Err(if has_progressed { error.after_progress() } else { error })
            }
        }
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let shared = self.shared();
        for doubt in shared.lasting_doubts.iter().flatten() {
            out.warn(&doubt.to_string());
        }
        if shared.has_missed && shared.lasting_doubts.is_none() {
            out.warn("every answer was 404 or 410; see whether `url` is right");
        }
        Ok(())
    }
}

impl HttpStep {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        lock(&self.shared)
    }

    /// The error rejects the row.
    fn request_for(&self, row: &Row) -> Result<Request> {
        let url = self.url.fill(row)?;
        let Some((name, column)) = &self.value else { return Ok(Request::new(url, None)) };
        let value = row.get(*column);
        if value.is_null() {
            return Err(Error::reject(
                Code::MISSING_VALUE,
                format!("`{name}` is null, so there is nothing to send"),
            ));
        }
        let mut json = String::new();
        value.write_json(&mut json);
        Ok(Request::new(url, Some(Body::json(json))))
    }

    /// Two rows that ask for the same may swap their fetches, which changes nothing.
    fn start_or_resume(&self, first: Request, out: &Output) -> Result<Fetch> {
        let mut shared = self.shared();
        if let Some(at) =
            shared.interrupted.iter().position(|fetch| fetch.first.question() == first.question())
        {
            return Ok(shared.interrupted.swap_remove(at));
        }
        drop(shared);
        let walk = Walk::new(self.paging.clone(), first.clone())?;
        Ok(Fetch { first, walk, answers: RowSpool::new(out.settings()) })
    }

    fn give(&self, mut fetch: Fetch, out: &mut Output) -> Result<()> {
        let mut doubts = fetch.walk.take_doubts();
        // One link or shortfall is enough to show that records are missed.
        for doubt in
            doubts.extract_if(.., |doubt| matches!(doubt, Doubt::UnfollowedLink | Doubt::Shortfall(_)))
        {
            out.warn(&doubt.to_string());
        }
        self.shared()
            .lasting_doubts
            .get_or_insert_with(|| doubts.clone())
            .retain(|doubt| doubts.contains(doubt));

        while let Some(json) = fetch.answers.pop()? {
            let value = if json == "null" { Value::Null } else { Value::Json(JsonText::trusted(json)) };
            out.emit(self.port, [value])?;
        }
        Ok(())
    }

    fn miss(&self, reject: Error, out: &mut Output) -> Result<()> {
        self.shared().has_missed = true;
        match self.on_missing {
            OnMissing::Reject => Err(reject),
            OnMissing::Null => {
                out.count("missed", 1);
                out.emit(self.port, [Value::Null])
            }
            OnMissing::Drop => {
                out.count_dropped();
                Ok(())
            }
        }
    }
}

impl Fetch {
    /// Reads the pages that are left.
    fn complete(&mut self, client: &Client, out: &Output) -> Result<()> {
        while let Some(page) = self.walk.next_page(client)? {
            self.keep(&page).map_err(|error| error.context(&page.name))?;
            out.check_cancelled()?;
        }
        Ok(())
    }

    fn keep(&mut self, page: &Page) -> Result<()> {
        let paging = self.walk.paging();
        match (page.answer.root(), &paging.items) {
            (Some(root), Some(items)) => items.for_each(root, |item| self.answers.push(item)),
            (Some(root), None) => self.answers.push(root.node()?),
            // The one answer to the row is empty. The row itself still goes on.
            (None, None) if page.number == 1 => self.answers.push_null(),
            (None, _) => Ok(()),
        }
    }
}

/// `plugin install` runs these, also with each column replaced in turn, and must reach no server. So both of the
/// row's values are unfit for an address.
pub fn examples() -> Vec<Example> {
    let options = r#"url = "http://localhost/shops/{shop}/orders/{id}""#;
    let rejected = r#"{"shop": "..", "id": "", "error_code": "missing_value",
                       "error_message": "`id` is empty, and `url` needs it"}"#;
    let example = Example::new("a row that names no order makes no request", options)
        .input(r#"{"shop": "..", "id": ""}"#)
        .output("rejected", rejected);
    vec![example]
}
