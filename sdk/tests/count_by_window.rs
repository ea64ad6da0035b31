//! The guide's count by time window.

use jsonmill_sdk::prelude::*;
use jsonmill_sdk::testing::run_with_state;

/// Counts the rows of each minute. They must come in the order of time.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    /// The column with the time.
    time: String,
}

const MINUTE: i64 = 60_000_000;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
struct Window {
    start: i64,
    rows: i64,
}

#[derive(Clone)]
struct PerMinute {
    time: Column,
    port: Port,
    open: Option<Window>,
}

impl Step for PerMinute {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        plan.hold_rows();
        let columns = Columns::new().with("minute", Type::Timestamp).with("rows", Type::Integer);
        Ok(PerMinute {
            time: plan.column(&options.time)?,
            port: plan.port("output", columns)?,
            open: plan.restored()?.unwrap_or(None),
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let mut scratch = String::new();
        let time = Conversion::from(Type::Timestamp).apply(row.get(self.time), &mut scratch)?;
        let Value::Timestamp(time) = time else {
            return Err(Error::reject(Code::MISSING_VALUE, "the row has no time"));
        };
        let start = time - time.rem_euclid(MINUTE);
        if self.open.is_some_and(|open| start < open.start) {
            return Err(Error::reject(Code::new("late"), "its minute has been written already"));
        }
        if let Some(ended) = self.open.take_if(|open| open.start < start) {
            out.emit(self.port, (Value::Timestamp(ended.start), ended.rows))?;
        }
        self.open.get_or_insert(Window { start, rows: 0 }).rows += 1;
        Ok(())
    }

    fn save(&mut self) -> Result<Saved> {
        Saved::new(&self.open)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let Some(last) = self.open else { return Ok(()) };
        out.emit_held(self.port, Origin::default(), (Value::Timestamp(last.start), last.rows))
    }
}

fn examples() -> Vec<Example> {
    let example = Example::new("count by minute", "time = 'at'")
        .input(r#"{"at": "2026-01-31 09:00:10"} {"at": "2026-01-31 09:00:50"} {"at": "2026-01-31 09:02:00"}"#)
        .output(
            "output",
            r#"{"minute": "2026-01-31T09:00:00Z", "rows": 2} {"minute": "2026-01-31T09:02:00Z", "rows": 1}"#,
        );
    vec![example]
}

register!("per-minute", PerMinute, examples);

#[test]
fn examples_hold() {
    jsonmill_sdk::testing::examples();
}

#[test]
fn a_minute_is_counted_across_two_runs() {
    let run =
        |rows: &str, saved: Option<&str>| run_with_state("per-minute", "time = 'at'", rows, saved).unwrap();
    let first = run(r#"{"at": "2026-01-31 09:00:10"}"#, None);
    let second = run(r#"{"at": "2026-01-31 09:00:50"} {"at": "2026-01-31 09:01:00"}"#, first.saved());
    assert!(first.rows("output").is_empty());
    assert_eq!(second.rows("output"), [r#"{"minute":"2026-01-31T09:00:00Z","rows":2}"#]);
}
