//! A running job's counts, for Prometheus. Labels hold names from the job and error codes, and never data.

use std::collections::BTreeSet;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tiny_http::{Header, Request, Response, Server};

use crate::parallel::lock;
use crate::{Error, Result};

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// A plugin that puts data into its codes must not make a series of each.
const MOST_CODES: usize = 200;

type Labels<const N: usize> = [(&'static str, String); N];
/// Gives how many records wait to be read, if the source can tell.
type Lag = Box<dyn Fn() -> Option<u64> + Send>;

#[derive(Default)]
pub struct Metrics {
    input_rows: Family<Labels<1>, Counter>,
    output_rows: Family<Labels<1>, Counter>,
    rejected_rows: Family<Labels<2>, Counter>,
    codes: Mutex<BTreeSet<String>>,
    commits: Counter,
    last_commit: Gauge<f64, AtomicU64>,
    input_lag: Family<Labels<1>, Gauge<u64, AtomicU64>>,
    /// By input. They are asked at each scrape, so that the lag shows also while the job is stuck.
    lags: Mutex<Vec<(String, Lag)>>,
}

impl std::fmt::Debug for Metrics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Metrics")
    }
}

fn label(name: &'static str, value: &str) -> (&'static str, String) {
    (name, crate::secrets::hide(value).into_owned())
}

impl Metrics {
    pub fn count_input_rows(&self, input: &str, rows: u64) {
        self.input_rows.get_or_create(&[label("input", input)]).inc_by(rows);
    }

    pub fn count_output_rows(&self, output: &str, rows: u64) {
        self.output_rows.get_or_create(&[label("output", output)]).inc_by(rows);
    }

    pub fn count_rejected_row(&self, step: &str, code: &str) {
        let mut codes = lock(&self.codes);
        if codes.len() < MOST_CODES {
            codes.insert(code.to_owned());
        }
        let code = if codes.contains(code) { code } else { "other" };
        self.rejected_rows.get_or_create(&[label("step", step), label("code", code)]).inc();
    }

    pub fn count_commit(&self, has_rows: bool) {
        self.commits.inc_by(has_rows.into());
        self.last_commit.set(UNIX_EPOCH.elapsed().map_or(0.0, |since| since.as_secs_f64()));
    }

    pub fn watch_lag(&self, input: &str, lag: Lag) {
        lock(&self.lags).push((input.to_owned(), lag));
    }

    /// The client adds `_total` to the name of each counter.
    fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("jsonmill");
        registry.register("input_rows", "Rows read", self.input_rows.clone());
        registry.register(
            "output_rows",
            "Rows committed, or written to a live output",
            self.output_rows.clone(),
        );
        registry.register("rejected_rows", "Rows rejected", self.rejected_rows.clone());
        registry.register("commits", "Commits that had rows", self.commits.clone());
        registry.register(
            "last_commit_timestamp_seconds",
            "The time of this run's last commit, or 0",
            self.last_commit.clone(),
        );
        registry.register("input_lag_rows", "Records that wait to be read", self.input_lag.clone());
        registry
    }

    fn answer(&self, request: Request) {
        if request.url().split('?').next() != Some("/metrics") {
            let _ =
                request.respond(Response::from_string("the metrics are at /metrics\n").with_status_code(404));
            return;
        }
        for (input, lag) in lock(&self.lags).iter() {
            if let Some(rows) = lag() {
                self.input_lag.get_or_create(&[label("input", input)]).set(rows);
            }
        }
        let mut text = String::new();
        // Writing to a string can't fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry());
        let mut response = Response::from_string(text);
        if let Ok(header) = Header::from_bytes("Content-Type", CONTENT_TYPE) {
            response.add_header(header);
        }
        // A scraper that has gone will ask again.
        let _ = request.respond(response);
    }

    /// Serves them at `[HOST:]PORT` until the process ends, and gives the address.
    pub fn serve(self: Arc<Self>, spelled: &str) -> Result<SocketAddr> {
        let address = match spelled.parse::<u16>() {
            Ok(port) => format!("127.0.0.1:{port}"),
            Err(_) => spelled.to_owned(),
        };
        let unusable = |error| Error::job(format!("`--metrics {spelled}` is no PORT or HOST:PORT: {error}"));
        let candidates = Vec::from_iter(address.to_socket_addrs().map_err(unusable)?);
        let failed =
            |error: &dyn std::fmt::Display| Error::run(format!("can't serve metrics on {address}: {error}"));
        let listener = std::net::TcpListener::bind(&candidates[..]).map_err(|error| failed(&error))?;
        let bound = listener.local_addr().map_err(|error| failed(&error))?;
        let server = Server::from_listener(listener, None).map_err(|error| failed(&error))?;
        let serve = move || server.incoming_requests().for_each(|request| self.answer(request));
        std::thread::Builder::new().spawn(serve).map_err(|error| failed(&error))?;
        Ok(bound)
    }
}
