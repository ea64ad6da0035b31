//! The `[[output]]`: sends rows as they come, one request at a time, so that they arrive in order.

use std::ops::Range;

use jsonmill_sdk::connector::{AsObject, Sink, SinkPlan};
use jsonmill_sdk::{Code, Column, Error, Result, Row, Settings};
use ureq::http::StatusCode;
use url::Url;

use crate::client::{self, Answer, Client, Usage};
use crate::condition::Condition;
use crate::request::{Body, Request, shown};
use crate::template::UrlTemplate;

/// The statuses that are about what was sent. Any other failure would meet every row alike.
const REFUSALS: [StatusCode; 4] = [
    StatusCode::BAD_REQUEST,
    StatusCode::CONFLICT,
    StatusCode::PAYLOAD_TOO_LARGE,
    StatusCode::UNPROCESSABLE_ENTITY,
];

/// Sends each row to an HTTP API as JSON, or arrays of rows. A later run may send a row again.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// Without `batch_rows`, `{column}` in its path or query stands for the row's value.
    url: String,
    /// The column to send. Default: the row, as an object.
    value: Option<String>,
    /// Sends arrays of up to this many rows. Default: each row alone.
    #[schemars(range(min = 1))]
    batch_rows: Option<usize>,
    /// A condition over `json` and `status` that a good answer meets. Any other answer fails the job.
    ok: Option<String>,
    #[serde(flatten)]
    client: client::Options,
    /// For each request, with all of its answer. Default: 30.
    timeout_seconds: Option<f64>,
}

enum Payload {
    Object(AsObject),
    Column { name: String, column: Column },
}

/// A row that has been taken, and is neither delivered nor rejected yet.
struct OutgoingRow {
    position: u64,
    url: Url,
    json: String,
}

/// One request for some rows of the batch. It keeps its key until it has had its answer.
struct Delivery {
    rows: Range<usize>,
    request: Request,
}

pub struct HttpOutput {
    client: Client,
    url: UrlTemplate,
    payload: Payload,
    batch_rows: Option<usize>,
    ok: Option<Condition>,
    settings: Settings,
    batch: Vec<OutgoingRow>,
    /// While the batch is being sent: what is left of it, the next request last.
    deliveries: Vec<Delivery>,
    rejected: Vec<(u64, Error)>,
}

impl Sink for HttpOutput {
    type Options = Options;

    const REJECTS_LATE: bool = true;
    const RETRIES_ROWS: bool = true;

    fn plan(options: Options, plan: &SinkPlan) -> Result<Self> {
        let url = UrlTemplate::plan(&options.url, |name| plan.column(name))?;
        if url.has_columns() && options.batch_rows.is_some() {
            return Err(Error::option("batch_rows", "a batch has one address, so `url` can't name a column"));
        }
        let payload = match options.value {
            Some(name) => Payload::Column { column: plan.column(&name)?, name },
            None => Payload::Object(plan.as_object()),
        };
        let timeout = client::parse_timeout(options.timeout_seconds)?;
        let usage = Usage { home: &url.bare, has_body: true, timeout };
        Ok(HttpOutput {
            client: Client::plan(options.client, usage, plan.settings())?,
            url,
            payload,
            batch_rows: options.batch_rows,
            ok: options.ok.map(|ok| Condition::plan(&ok, plan.settings())).transpose()?,
            settings: plan.settings().clone(),
            batch: Vec::new(),
            deliveries: Vec::new(),
            rejected: Vec::new(),
        })
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        // After a transient error the same row comes again, and is in the batch already.
        if self.deliveries.is_empty() {
            self.batch.push(self.encode(row)?);
        }
        if self.batch.len() >= self.batch_rows.unwrap_or(1) {
            self.send_batch()?;
        }
        Ok(())
    }

    fn take_rejected(&mut self) -> Vec<(u64, Error)> {
        std::mem::take(&mut self.rejected)
    }

    fn prepare(&mut self) -> Result<()> {
        self.send_batch()
    }

    /// A request can't be held back, so all rows are there already.
    fn commit(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Fails for an answer whose status is a success, but which doesn't show that the rows were taken.
fn check_receipt(request: &Request, answer: &Answer) -> Result<()> {
    let problem = if answer.status == StatusCode::MULTI_STATUS {
        "the server may have taken only a part".to_owned()
    } else if answer.url != request.url && answer.is_web_page() {
        format!("it redirects to the web page {}, which may ask for a login", shown(&answer.url))
    } else {
        return Ok(());
    };
    Err(Error::fail(format!(
        "{problem} ({}); say with `ok` what a good answer looks like",
        answer.describe()
    )))
}

impl HttpOutput {
    /// The error rejects the row.
    fn encode(&self, row: &Row) -> Result<OutgoingRow> {
        let mut json = String::new();
        match &self.payload {
            Payload::Object(object) => object.write(row, &mut json),
            Payload::Column { name, column } if row.get(*column).is_null() => {
                return Err(Error::reject(
                    Code::MISSING_VALUE,
                    format!("`{name}` is null, so there is nothing to send"),
                ));
            }
            Payload::Column { column, .. } => row.get(*column).write_json(&mut json),
        }
        Ok(OutgoingRow { position: row.position(), url: self.url.fill(row)?, json })
    }

    /// After a transient error, it goes on with the request that has failed.
    fn send_batch(&mut self) -> Result<()> {
        if self.deliveries.is_empty() && !self.batch.is_empty() {
            self.add_delivery(0..self.batch.len())?;
        }
        let mut has_progressed = false;
        while let Some(mut delivery) = self.deliveries.pop() {
            match self.deliver(&mut delivery) {
                Ok(()) => has_progressed = true,
                Err(error) => {
                    let error = error.context(shown(&delivery.request.url));
                    self.deliveries.push(delivery);
                    return Err(if has_progressed { error.after_progress() } else { error });
                }
            }
        }
        self.batch.clear();
        Ok(())
    }

    fn add_delivery(&mut self, rows: Range<usize>) -> Result<()> {
        let first = &self.batch[rows.start];
        let json = if self.batch_rows.is_some() {
            let elements = Vec::from_iter(self.batch[rows.clone()].iter().map(|row| row.json.as_str()));
            format!("[{}]", elements.join(","))
        } else {
            first.json.clone()
        };
        // A part of a refused batch needs a new key too, or the server would repeat its answer to the whole.
        let request = Request::new(first.url.clone(), Some(Body::json(json))).with_new_key()?;
        self.deliveries.push(Delivery { rows, request });
        Ok(())
    }

    fn deliver(&mut self, delivery: &mut Delivery) -> Result<()> {
        let mut answer = self.client.send(&mut delivery.request)?;
        if REFUSALS.contains(&answer.status) {
            return self.refuse(delivery.rows.clone(), &answer.describe());
        }
        if !answer.status.is_success() {
            return Err(Error::fail(answer.describe()));
        }
        let Some(ok) = &mut self.ok else { return check_receipt(&delivery.request, &answer) };
        if ok.reads_json() {
            answer.parse(&self.settings)?;
        }
        ok.check(&answer)
    }

    /// Rejects one row. Of several, each half is sent again, to find the bad ones.
    fn refuse(&mut self, rows: Range<usize>, reason: &str) -> Result<()> {
        if let [row] = &self.batch[rows.clone()] {
            self.rejected.push((row.position, Error::reject(Code::BAD_VALUE, reason)));
            return Ok(());
        }
        let middle = rows.start.midpoint(rows.end);
        self.add_delivery(middle..rows.end)?;
        self.add_delivery(rows.start..middle)
    }
}
