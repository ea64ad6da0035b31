//! Steps that remember across runs: what they save is stored with each commit, and follows the job as it changes.

use jsonmill_tests::{Dice, Outcome, Sandbox, build_crate, built, library, project};
use serde_json::{Value as Json, json};

const COUNTER: &str = "[[step]]\nuse = 'counter'\nby = 'shop'";

/// A job that appends what its steps give for the new files of a folder.
struct Shops {
    sandbox: Sandbox,
    days: u32,
}

impl Shops {
    fn with(steps: &str) -> Shops {
        let shops = Shops { sandbox: Sandbox::with(&[]), days: 0 };
        shops.set_steps(steps);
        shops
    }

    fn set_steps(&self, steps: &str) {
        let job = format!(
            "plugins = ['{}']\n[state]\nname = 'daily'\n[[input]]\npath = 'in/*.csv'\nincremental = true\n{steps}\n\
             [[output]]\npath = 'out.sqlite'\ntable = 'sales'\nif_exists = 'append'",
            library(&built().join("examples"), "counter")
        );
        self.sandbox.write("job.toml", job);
    }

    /// Runs the job on a new file with a row for each shop.
    fn run_day(&mut self, shops: &[&str]) -> Outcome {
        self.days += 1;
        let rows = String::from_iter(shops.iter().map(|shop| format!("{shop},york\n")));
        self.sandbox.write(&format!("in/{}.csv", self.days), format!("shop,town\n{rows}"));
        self.sandbox.run(&[])
    }

    fn seen(&self) -> Vec<String> {
        self.sandbox.query("out.sqlite", "select seen from sales")
    }

    fn saved(&self) -> Json {
        let shown: Json =
            self.sandbox.jsonmill(&["state", "show", "job.toml"]).succeeds().stdout.parse().unwrap();
        shown["steps"].clone()
    }
}

#[test]
fn a_step_goes_on_from_the_last_run_until_the_state_is_reset() {
    let mut shops = Shops::with(COUNTER);
    assert!(!shops.run_day(&["north", "south", "north"]).succeeds().stderr.contains("warning"));
    shops.sandbox.run(&[]).succeeds();
    shops.run_day(&["north"]).succeeds();
    assert_eq!(shops.seen(), ["1", "1", "2", "3"]);
    assert_eq!(
        shops.saved(),
        json!({ "counter": { "plugin": "counter", "state": { "north": 3, "south": 1 } } })
    );

    shops.sandbox.jsonmill(&["state", "reset", "job.toml"]).succeeds();
    assert_eq!(shops.saved(), json!({}));
    shops.sandbox.run(&[]).succeeds();
    assert_eq!(shops.seen()[4..], ["1", "1", "2", "3"]);
}

#[test]
fn a_state_that_could_not_be_restored_fails_the_job_and_changes_nothing() {
    let mut shops = Shops::with(&format!("{COUNTER}\nmay_spoil = true"));
    shops.run_day(&["north"]).succeeds();
    shops.run_day(&["north", "spoil"]).fails(1, "step `counter`").fails(1, "couldn't restore");
    assert_eq!(shops.seen(), ["1"]);
    assert_eq!(shops.saved()["counter"]["state"], json!({ "north": 1 }));
}

#[test]
fn what_a_step_has_saved_follows_one_change_at_a_time() {
    let mut shops = Shops::with(COUNTER);
    shops.run_day(&["north"]).succeeds();

    shops.set_steps(&format!("{COUNTER}\nname = 'tally'"));
    shops.run_day(&["north"]).succeeds();
    assert_eq!(shops.saved(), json!({ "tally": { "plugin": "counter", "state": { "north": 2 } } }));

    shops.set_steps(&format!("{COUNTER}\nname = 'tally'\nmay_spoil = true"));
    assert!(shops.run_day(&["north"]).succeeds().stderr.contains("with other options"));
    assert_eq!(shops.seen(), ["1", "2", "3"]);

    shops.set_steps(&format!("{COUNTER}\nname = 'tally'\nforgets = true"));
    shops.run_day(&["north"]).fails(1, "no longer restores");
    shops.set_steps(COUNTER);
    shops.sandbox.run(&[]).fails(1, "jsonmill state forget job.toml --step tally");
    shops
        .sandbox
        .jsonmill(&["state", "forget", "job.toml", "--step", "taly"])
        .fails(2, "did you mean `tally`");
    shops.sandbox.jsonmill(&["state", "forget", "job.toml", "--step", "tally"]).succeeds();
    shops.sandbox.run(&[]).succeeds();
    assert_eq!(shops.seen(), ["1", "2", "3", "1"]);
}

#[test]
fn two_steps_may_swap_their_names() {
    let steps = |first: &str, second: &str| {
        format!("{COUNTER}\nname = '{first}'\n[[step]]\nuse = 'counter'\nby = 'town'\nname = '{second}'")
    };
    let mut shops = Shops::with(&steps("a", "b"));
    shops.run_day(&["north"]).succeeds();
    shops.set_steps(&steps("b", "a"));
    // The names move even in a run without rows.
    shops.sandbox.run(&[]).succeeds();
    assert_eq!(shops.saved()["a"]["state"], json!({ "york": 1 }));
    assert_eq!(shops.saved()["b"]["state"], json!({ "north": 1 }));
}

#[test]
fn any_step_that_keeps_state_and_saves_none_gets_a_warning() {
    let sort = "[[step]]\nuse = 'sort'\nby = ['shop']";
    for steps in [&format!("{COUNTER}\nforgets = true"), sort] {
        let summary = Shops::with(steps).run_day(&["north"]).succeeds().stderr;
        assert!(summary.contains("it sees the rows of this run only"), "{summary}");
    }
}

#[test]
fn a_replay_counts_no_record_twice() {
    let refusing = |name: &str, shop: &str| {
        format!("[[step]]\nname = '{name}'\nuse = 'validate'\nrules = {{ known = \"shop <> '{shop}'\" }}\n")
    };
    let rejects = "[rejects]\nreplay = 'kept.jsonl'";
    let mut shops = Shops::with(&format!(
        "{}{COUNTER}\n{}{rejects}",
        refusing("above", "east"),
        refusing("below", "west")
    ));
    shops.run_day(&["north", "east", "west"]).succeeds();

    shops.set_steps(&format!(
        "{}{COUNTER}\n{}{rejects}",
        refusing("above", "none"),
        refusing("below", "none")
    ));
    let summary = shops.sandbox.jsonmill(&["replay", "job.toml"]).succeeds().stderr;
    assert!(summary.contains("1 record not replayed") && summary.contains("--force"), "{summary}");
    assert_eq!(shops.saved()["counter"]["state"], json!({ "east": 1, "north": 1, "west": 1 }));

    shops.sandbox.jsonmill(&["replay", "job.toml", "--force"]).succeeds();
    assert_eq!(shops.seen(), ["1", "1", "2"]);
}

const SESSIONS: &str = "[state]\nname = 'clicks'\n[commit]\nrows = 1\n\
    [[input]]\npath = 'in/*.csv'\nincremental = true\n\
    [[step]]\nuse = 'sessionize'\nuser = 'visitor'\ntime = 'at'\n\
    [[output]]\nfrom = 'sessionize.*'\npath = 'out.sqlite'\nif_exists = 'append'";

/// A file for each commit, with the clicks of a few visitors who now and then pause for too long.
fn clicks(files: u64) -> Sandbox {
    let sandbox = Sandbox::with(&[("job.toml", SESSIONS)]);
    let mut dice = Dice::seeded(5);
    let mut minute = 0;
    for file in 0..files {
        let mut text = "visitor,at\n".to_owned();
        for _ in 0..6 {
            minute += dice.below(20);
            // Years of 336 days keep the dates valid without a calendar.
            let day = minute / 1440;
            let date = format!("{}-{:02}-{:02}", 2000 + day / 336, 1 + day / 28 % 12, 1 + day % 28);
            text += &format!("v{},{date} {:02}:{:02}\n", dice.below(3), minute / 60 % 24, minute % 60);
        }
        sandbox.write(&format!("in/{file}.csv"), text);
    }
    sandbox
}

/// `JSONMILL_KILLS` sets how often.
#[test]
fn the_example_plugin_gives_the_rows_of_one_clean_run_however_often_it_is_killed() {
    /// A commit has at least three points to die at, so no run gets through more than three commits.
    const CRASH_POINTS: u64 = 9;
    let kills: u64 = std::env::var("JSONMILL_KILLS").map_or(8, |kills| kills.parse().unwrap());
    let folder = build_crate(&project().join("examples/plugin-sessionize"), "build").folder;
    let plugin = library(&folder, "sessionize");
    let result = |sandbox: &Sandbox| {
        let state: Json = sandbox.jsonmill(&["state", "show", "job.toml"]).succeeds().stdout.parse().unwrap();
        let tables = ["events", "sessions"]
            .map(|table| sandbox.query("out.sqlite", &format!("select * from {table}")));
        (tables, state["steps"].clone())
    };

    let files = 3 * kills + 3;
    let clean = clicks(files);
    clean.run(&["--plugin", &plugin, "--threads", "1"]).succeeds();
    assert!(clean.query("out.sqlite", "select * from sessions").len() as u64 > files);

    let killed = clicks(files);
    let mut dice = Dice::seeded(7);
    for _ in 0..kills {
        let mut run = killed.command(&["run", "job.toml", "--plugin", &plugin, "--threads", "4"]);
        let outcome = Outcome::of(run.env("JSONMILL_CRASH_AT", (1 + dice.below(CRASH_POINTS)).to_string()));
        assert_eq!(outcome.status, None, "{outcome:?}");
    }
    killed.run(&["--plugin", &plugin]).succeeds();
    assert_eq!(result(&killed), result(&clean));

    // Without a state, nothing would keep the open sessions through a crash.
    killed.write(
        "job.toml",
        SESSIONS.replace("[state]\nname = 'clicks'\n", "").replace("incremental = true\n", ""),
    );
    killed.run(&["--plugin", &plugin]).fails(2, "add [state]");
}
