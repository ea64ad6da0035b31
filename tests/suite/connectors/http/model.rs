//! An API whose records change between pages and between runs, and which fails at random, is loaded day after day
//! by runs that are killed at random. In the end the tables equal its records.
//!
//! `JSONMILL_HTTP_DAYS`, `JSONMILL_HTTP_KILLS` and `JSONMILL_HTTP_SEED` make it longer or different. The step asks
//! for several details at once, so a seed fixes the dice but not which request gets which throw.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jsonmill_tests::{Dice, Outcome, Sandbox, project};
use serde_json::{Value as Json, json};

use super::{Request, SECRET, Server, cut, ok, run_file, sandbox, serve_requests};

const PAGE_RECORDS: usize = 3;
/// A change may bear a time this long past, as when its transaction was slow. The job looks back further.
const MOST_LATE_SECONDS: u64 = 200;
/// The clock's 0 is the start of January 2024, which had 31 days and began on a Monday.
const MOST_SECONDS: u64 = 31 * 86_400;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn clock_text(time: u64) -> String {
    format!("{:02}:{:02}:{:02}", time / 3600 % 24, time / 60 % 60, time % 60)
}

fn iso_time(time: u64) -> String {
    format!("2024-01-{:02}T{}Z", time / 86_400 + 1, clock_text(time))
}

fn http_date(time: u64) -> String {
    let day = time / 86_400;
    let weekday = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][day as usize % 7];
    format!("{weekday}, {:02} Jan 2024 {} GMT", day + 1, clock_text(time))
}

struct Order {
    updated_at: u64,
    /// No two changes have the same.
    revision: u64,
    skus: Vec<u64>,
}

struct Shop {
    dice: Dice,
    now: u64,
    orders: BTreeMap<u64, Order>,
    revisions: u64,
    /// Only tokens of this generation are taken.
    token_generation: u64,
    /// Nothing changes and nothing fails.
    is_calm: bool,
    /// The run is to be killed after so many more requests.
    requests_until_kill: Option<u64>,
}

impl Shop {
    fn change(&mut self) {
        let id = self.dice.below(self.orders.len() as u64 + 3);
        let lateness = if self.dice.one_in(3) { self.dice.below(MOST_LATE_SECONDS) } else { 0 };
        let count = self.dice.below(4);
        let skus = Vec::from_iter((0..count).map(|_| self.dice.below(100)));
        self.revisions += 1;
        self.orders.insert(id, Order { updated_at: self.now - lateness, revision: self.revisions, skus });
    }

    fn pass_time(&mut self, most_seconds: u64) {
        self.now += self.dice.below(most_seconds);
        assert!(
            self.now < MOST_SECONDS,
            "the model's calendar has one month; use fewer days with more seeds"
        );
    }

    fn list(&self, request: &Request) -> Json {
        let since = request.parameter("since").unwrap_or_default();
        let from = request.parameter("after").map_or(0, |id| id.parse::<u64>().unwrap() + 1);
        let mut found = Vec::new();
        for (id, order) in self.orders.range(from..) {
            let updated_at = iso_time(order.updated_at);
            if updated_at >= since {
                found.push(json!({ "id": id, "updated_at": updated_at, "revision": order.revision }));
            }
        }
        let next =
            if found.len() > PAGE_RECORDS { found[PAGE_RECORDS - 1]["id"].clone() } else { Json::Null };
        found.truncate(PAGE_RECORDS);
        json!({ "data": found, "next": next })
    }

    fn details(&self, id: u64) -> Json {
        let order = &self.orders[&id];
        let lines = Vec::from_iter(order.skus.iter().map(|sku| json!({ "sku": sku.to_string() })));
        json!({ "id": id, "status": order.revision.to_string(), "lines": lines })
    }

    fn answer(&mut self, request: &Request) -> String {
        self.requests_until_kill = self.requests_until_kill.map(|left| left.saturating_sub(1));
        let token = format!("fetched-{}", self.token_generation);
        if request.path() == "/token" {
            return ok(json!({ "access_token": token }));
        } else if request.header("authorization") != Some(&format!("Bearer {token}")) {
            return "401 Unauthorized\n\n".into();
        }
        let id = request.path().strip_prefix("/orders/").map(|id| id.parse().unwrap());
        let json = id.map_or_else(|| self.list(request), |id| self.details(id));
        let good = format!("200 OK\ndate: {}\n\n{json}", http_date(self.now));
        if self.is_calm {
            return good;
        }
        if id.is_none() {
            // Time enough for a change on an early page to be overtaken by more than the lookback.
            for _ in 0..self.dice.below(3) {
                self.change();
                self.pass_time(500);
            }
        }
        match self.dice.below(60) {
            0 => "429 Too Many Requests\n\n".into(),
            1 => "503 Unavailable\n\n".into(),
            2 => cut(json),
            3 => String::new(),
            4 | 5 if id.is_none() => ok(json!({ "error": "try later" })),
            6 => "200 OK\n\n".into(),
            7 | 8 => {
                self.token_generation += 1;
                good
            }
            _ => good,
        }
    }

    fn rows(&self) -> Vec<String> {
        let mut rows = Vec::new();
        for (id, order) in &self.orders {
            rows.push(format!("{id}|revision {}", order.revision));
            rows.extend(order.skus.iter().map(|sku| format!("{id}|sku {sku}")));
        }
        rows.sort();
        rows
    }
}

/// Kills the run when the shop's count has run out, or else at a step of its commit. Says whether it was killed.
fn run_to_kill(sandbox: &Sandbox, server: &Server, shop: &Mutex<Shop>, dice: &mut Dice) -> bool {
    let mut command = sandbox.command(&["run", "job.toml"]);
    command.env("API", &server.origin).env("SECRET", SECRET);
    command.env("JSONMILL_CRASH_AT", (1 + dice.below(3)).to_string());
    shop.lock().unwrap().requests_until_kill = Some(1 + dice.below(25));
    let mut child = command.spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        if shop.lock().unwrap().requests_until_kill == Some(0) {
            child.kill().unwrap();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    child.wait().unwrap().code().is_none()
}

/// An answer that looks good and isn't must fail the run. So may a token that is revoked twice for one request.
fn assert_ends_in_order(outcome: Outcome) {
    let is_expected =
        ["has no array", "has no body", "status 401"].iter().any(|cause| outcome.stderr.contains(cause));
    assert!(outcome.status == Some(0) || is_expected, "{}", outcome.stderr);
}

#[test]
fn after_days_of_changes_faults_and_kills_the_tables_equal_the_api() {
    let days = setting("JSONMILL_HTTP_DAYS", 6);
    let kills = setting("JSONMILL_HTTP_KILLS", 4);
    let seed = setting("JSONMILL_HTTP_SEED", 1);
    let shop = Arc::new(Mutex::new(Shop {
        dice: Dice::seeded(seed),
        now: MOST_LATE_SECONDS,
        orders: BTreeMap::new(),
        revisions: 0,
        token_generation: 0,
        is_calm: false,
        requests_until_kill: None,
    }));
    let served = shop.clone();
    let server = serve_requests(move |request| served.lock().unwrap().answer(request));

    // The manual's recipe, and beside it a table that gets each listed revision, to show any that comes twice.
    let recipe = std::fs::read_to_string(project().join("examples/apis/details.toml")).unwrap();
    let log = "[[step]]\nname = 'log'\nuse = 'select'\nfrom = 'input'\ncolumns = [{ as = 'revision', expr = 'json.revision' }]\n\
               [[output]]\nfrom = 'log'\npath = 'orders.sqlite'\ntable = 'log'\nif_exists = 'append'";
    let sandbox = sandbox();
    sandbox.write("job.toml", format!("{recipe}{log}"));

    let mut dice = Dice::seeded(!seed);
    let mut killed = 0;
    for day in 1..=days {
        for _ in 0..5 {
            let mut shop = shop.lock().unwrap();
            shop.pass_time(300);
            shop.change();
        }
        while killed < kills * day / days {
            killed += u64::from(run_to_kill(&sandbox, &server, &shop, &mut dice));
        }
        assert_ends_in_order(run_file(&sandbox, &server, "job.toml"));
    }
    shop.lock().unwrap().is_calm = true;
    run_file(&sandbox, &server, "job.toml").succeeds();

    let both = "SELECT id, 'revision ' || status FROM orders UNION ALL SELECT id, 'sku ' || sku FROM lines";
    let mut stored = sandbox.query("orders.sqlite", both);
    stored.sort();
    assert_eq!(stored, shop.lock().unwrap().rows());
    assert_eq!(
        sandbox.query("orders.sqlite", "SELECT revision FROM log GROUP BY 1 HAVING count(*) > 1"),
        [""; 0]
    );
}
