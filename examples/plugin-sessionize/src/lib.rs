//! A third party's plugin with saved state and two ports: it splits each user's events into sessions.

use std::collections::BTreeMap;

use jsonmill_sdk::prelude::*;

/// Splits each user's events into sessions, wherever they pause for too long.
///
/// Users may be mixed, but the events of one user must come in the order of time. In a job with `[state]`, each
/// user's latest session stays open for the next run.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    /// The column that tells users apart.
    user: String,
    /// The column with the event's time.
    time: String,
    /// A longer pause starts a new session. Default: 30.
    gap_minutes: Option<u32>,
}

#[derive(Clone)]
struct Sessionize {
    user: Column,
    time: Column,
    gap_micros: i64,
    events: Port,
    sessions: Port,
    /// The latest session of each user.
    open: BTreeMap<String, Session>,
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
struct Session {
    /// It means nothing to a later run.
    #[serde(skip)]
    origin: Origin,
    number: i64,
    start: i64,
    end: i64,
    events: i64,
}

impl Session {
    fn write(&self, user: &str, port: Port, out: &mut Output) -> Result<()> {
        let start = Value::Timestamp(self.start);
        let end = Value::Timestamp(self.end);
        out.emit_held(port, self.origin, (user, self.number, start, end, self.events))
    }
}

impl Step for Sessionize {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let user = plan.field(&options.user)?;
        plan.hold_groups(std::slice::from_ref(&user));
        let summary = Columns::new()
            .with(user.name(), Type::String)
            .with("session", Type::Integer)
            .with("start", Type::Timestamp)
            .with("end", Type::Timestamp)
            .with("events", Type::Integer);
        Ok(Sessionize {
            user: plan.column(&options.user)?,
            time: plan.column(&options.time)?,
            gap_micros: i64::from(options.gap_minutes.unwrap_or(30)) * 60_000_000,
            events: plan.port("events", Columns::input().with("session", Type::Integer))?,
            sessions: plan.port("sessions", summary)?,
            open: plan.restored()?.unwrap_or_default(),
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let Value::Timestamp(time) =
            Conversion::from(Type::Timestamp).apply(row.get(self.time), &mut String::new())?
        else {
            return Err(Error::reject(Code::MISSING_VALUE, "the event has no time"));
        };
        let Some(user) = row.get(self.user).text() else {
            return Err(Error::reject(Code::MISSING_VALUE, "the event has no user"));
        };
        let first = Session { origin: row.origin(), number: 1, start: time, end: time, events: 0 };
        let session = self.open.entry(user.to_string()).or_insert(first);
        if time < session.end {
            return Err(Error::reject(
                Code::new("out_of_order"),
                "the event is older than the one before it",
            ));
        }
        if time - session.end > self.gap_micros {
            session.write(&user, self.sessions, out)?;
            *session = Session { number: session.number + 1, ..first };
        }
        session.end = time;
        session.events += 1;
        out.emit(self.events, [session.number])
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        for (user, session) in &self.open {
            session.write(user, self.sessions, out)?;
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Saved> {
        Saved::new(&self.open)
    }
}

fn examples() -> Vec<Example> {
    let example = Example::new("an hour's pause ends a session", "user = 'id'\ntime = 'at'")
        .input(r#"{"id": 7, "at": "2026-01-31 09:00"}"#)
        .input(r#"{"id": 7, "at": "2026-01-31 10:00"}"#)
        .output(
            "events",
            r#"{"id": 7, "at": "2026-01-31 09:00", "session": 1}
               {"id": 7, "at": "2026-01-31 10:00", "session": 2}"#,
        );
    vec![example]
}

register!("sessionize", Sessionize, examples);

#[test]
fn examples_hold() {
    jsonmill_sdk::testing::examples();
}

#[test]
fn an_event_out_of_order_is_rejected() {
    let rows = r#"{"id": 7, "at": "2026-01-31 10:00"} {"id": 7, "at": "2026-01-31 09:00"}"#;
    let ports = jsonmill_sdk::testing::run("sessionize", "user = 'id'\ntime = 'at'", rows).unwrap();
    assert_eq!(ports.rows("sessions").len(), 1);
    assert_eq!(ports.reject_codes(), ["out_of_order"]);
}
