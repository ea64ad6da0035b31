//! Steps that remember across runs, and steps that meet faults which may pass.

use std::collections::{BTreeMap, BTreeSet};

use jsonmill_runtime::driver::sample::Sample;
use jsonmill_runtime::driver::sample_run::SampleRun;
use jsonmill_runtime::driver::{Plugin, linked_library};
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::testing::{run, run_with_state};

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
enum Mistake {
    #[default]
    None,
    SavesAnotherType,
    SavesNothing,
    IgnoresWhatIsRestored,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct TallyOptions {
    #[serde(default)]
    mistake: Mistake,
}

/// Counts the rows of each shop, and writes the counts at the end.
#[derive(Clone)]
struct Tally {
    mistake: Mistake,
    shop: Column,
    port: Port,
    counts: BTreeMap<String, i64>,
}

impl Step for Tally {
    type Options = TallyOptions;

    fn plan(TallyOptions { mistake }: TallyOptions, plan: &mut Plan) -> Result<Self> {
        plan.hold_rows();
        plan.in_parallel();
        let mut counts: BTreeMap<String, i64> = plan.restored()?.unwrap_or_default();
        if mistake == Mistake::IgnoresWhatIsRestored {
            counts.clear();
        }
        let port = plan.port("output", Columns::new().with("shop", Type::String).with("n", Type::Integer))?;
        Ok(Tally { mistake, shop: plan.column("shop")?, port, counts })
    }

    fn row(&mut self, row: &Row, _: &mut Output) -> Result<()> {
        let shop = row.get(self.shop).text().unwrap_or_default();
        *self.counts.entry(shop.into_owned()).or_default() += 1;
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        for (shop, &count) in &self.counts {
            out.emit_held(self.port, Origin::default(), (shop, count))?;
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Saved> {
        match self.mistake {
            Mistake::SavesAnotherType => Saved::new(&[1, 2]),
            Mistake::SavesNothing => Ok(Saved::nothing()),
            _ => Saved::new(&self.counts),
        }
    }
}

const SALES: &str = r#"{"shop": "north"} {"shop": "south"} {"shop": "north"}"#;

fn tally_example(options: &str) -> Example {
    let counts = r#"{"shop": "north", "n": 2} {"shop": "south", "n": 1}"#;
    Example::new("count by shop", options).input(SALES).output("output", counts)
}

register!("tally", Tally, || vec![tally_example("")]);

fn plugins() -> Vec<Plugin> {
    Plugin::list(linked_library()).unwrap()
}

#[test]
fn the_example_holds_on_any_clones_and_across_restarts() {
    jsonmill_sdk::testing::examples();
}

#[test]
fn held_rows_are_saved_for_the_next_run_and_not_written() {
    let first = run_with_state("tally", "", SALES, None).unwrap();
    let second = run_with_state("tally", "", SALES, first.saved()).unwrap();
    assert_eq!(second.saved(), Some(r#"{"north":4,"south":2}"#));
    assert!(first.rows("output").is_empty() && second.rows("output").is_empty());
}

#[test]
fn a_state_that_would_be_lost_fails_the_run_that_saves_it() {
    for (mistake, problem) in [("SavesAnotherType", "couldn't restore"), ("SavesNothing", "gives nothing")] {
        let error = run_with_state("tally", &format!("mistake = '{mistake}'"), SALES, None).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
    let error = run_with_state("tally", "", SALES, Some("7")).unwrap_err();
    assert!(error.to_string().contains("state reset"), "{error}");
}

#[test]
fn the_kit_finds_a_step_that_forgets_on_a_restart() {
    let plugins = plugins();
    let tally = plugins.iter().find(|plugin| plugin.description.name == "tally").unwrap();
    let sample = Sample::new(&tally_example("mistake = 'IgnoresWhatIsRestored'")).unwrap();
    SampleRun::new(tally, &sample).check().unwrap();
    let error = SampleRun::new(tally, &sample).check_restarts().unwrap_err();
    assert!(error.to_string().contains("plan.restored()"), "{error}");
}

#[test]
fn a_library_asks_for_the_host_of_its_sdk() {
    for plugin in plugins() {
        assert_eq!(plugin.description.level, jsonmill_abi::LEVEL);
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct FlakyOptions {
    /// How many bytes each row writes.
    #[serde(default)]
    bytes: usize,
    #[serde(default)]
    never_recovers: bool,
    /// The fault comes before the step turns to any one row.
    #[serde(default)]
    fails_for_all: bool,
}

/// Gives a bit of everything for each row, and fails after that the first time that it sees an odd number.
#[derive(Clone)]
struct Flaky {
    text: String,
    never_recovers: bool,
    fails_for_all: bool,
    number: Column,
    passing: Port,
    own: Port,
    seen: BTreeSet<i64>,
}

impl Step for Flaky {
    type Options = FlakyOptions;

    fn plan(options: FlakyOptions, plan: &mut Plan) -> Result<Self> {
        Ok(Flaky {
            text: "x".repeat(options.bytes),
            never_recovers: options.never_recovers,
            fails_for_all: options.fails_for_all,
            number: plan.column("n")?,
            passing: plan.port("passing", Columns::input().with("text", Type::String))?,
            own: plan.port("own", Columns::new().with("n", Type::Integer))?,
            seen: BTreeSet::new(),
        })
    }

    fn rows(&mut self, rows: &Rows, out: &mut Output) -> Result<()> {
        if std::mem::take(&mut self.fails_for_all) {
            return Err(Error::transient("not yet"));
        }
        rows.for_each(out, |row, out| self.row(row, out))
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let number = row.get(self.number).to_i64().unwrap();
        out.emit(self.passing, [&self.text])?;
        out.emit(self.own, [number])?;
        out.emit(self.own, [-number])?;
        out.reject(Error::reject(Code::BAD_VALUE, "a part is bad"))?;
        out.count_dropped();
        out.warn(&format!("warned of {number}"));
        let is_new = self.seen.insert(number);
        if number % 2 == 1 && (is_new || self.never_recovers) {
            return Err(Error::transient("not now"));
        }
        assert!(is_new || number % 2 == 1, "{number} came again");
        Ok(())
    }
}

register!("flaky", Flaky);

#[test]
fn what_a_failed_call_gave_is_discarded_wherever_the_output_fills_up() {
    let rows = String::from_iter((1..=15).map(|number| format!(r#"{{"n": {number}}}"#)));
    let own = (1..=15).flat_map(|number| [number, -number]).map(|number| format!(r#"{{"n":{number}}}"#));
    let own = Vec::from_iter(own);
    for options in ["", "bytes = 1_200_000", "fails_for_all = true"] {
        let ports = run("flaky", options, &rows).unwrap();
        assert_eq!(ports.rows("own"), own);
        assert_eq!(ports.rows("passing").len(), 15);
        assert_eq!(ports.reject_codes().len(), 15);
        assert_eq!(ports.warnings().len(), 15);
        assert_eq!(ports.dropped(), 15);
    }
}

#[test]
fn a_fault_that_stays_or_comes_after_rows_were_sent_on_fails_the_run() {
    for options in ["never_recovers = true", "bytes = 5_000_000"] {
        assert_eq!(run("flaky", options, r#"{"n": 1}"#).unwrap_err().to_string(), "not now");
    }
}
