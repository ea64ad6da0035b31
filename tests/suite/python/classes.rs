//! Steps that are Python classes: their life, their saved state, and calls at once.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::time::Duration;

use jsonmill_tests::{Dice, Sandbox, project};

use super::project::{stop, wait_until, with_job, with_step};

/// A job with `[state]` that gives each new file of in/ to the step `mine`.
fn with_state(source: &str) -> Sandbox {
    let job = "[state]\nname = 's'\n[[input]]\npath = 'in/*.csv'\nincremental = true\n[[step]]\nuse = 'mine'\n\
        [[output]]\npath = 'o.sqlite'\ntable = 't'\nif_exists = 'append'";
    let sandbox = with_job(source, job);
    sandbox.write("in/1.csv", "n\n1\n");
    sandbox
}

#[test]
fn a_state_comes_back_with_its_types_and_digits() {
    let sandbox = with_state(
        "
KEPT = {'z': 2**70, 'a': [0.1, 1.0, None, True, 'é\\n'], 'd': Decimal('1.50'), 'day': datetime.date(2026, 1, 31),
    'at': datetime.datetime(2026, 1, 31, 1, 2, 3, 4, datetime.timezone.utc)}
@jsonmill.step(adds={'same': 'boolean'}, in_order=True)
class Mine:
    def __init__(self):
        self.state = collections.defaultdict(dict)
    def __call__(self, row):
        same = repr(self.state['kept']) == repr(KEPT) and self.state['new'] == {}
        self.state['kept'] = KEPT
        return {'same': same}",
    );
    sandbox.run(&[]).succeeds();
    // A run without rows must keep it too.
    sandbox.run(&[]).succeeds();
    sandbox.write("in/2.csv", "n\n2\n");
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.query("o.sqlite", "select same from t"), ["0", "1"]);
    let shown = sandbox.jsonmill(&["state", "show", "job.toml"]).succeeds().stdout;
    assert!(shown.contains("1180591620717411303424"), "{shown}");
}

#[test]
fn a_state_that_would_not_come_back_fails_the_first_commit() {
    let step = |state: &str| {
        format!(
            "@jsonmill.step(in_order=True)\nclass Mine:\n def __call__(self, row):\n  self.state = {state}\n  return {{}}"
        )
    };
    for (state, said) in [
        ("{1: 2}", "self.state has the key 1"),
        ("{'a': [0, (1, 2)]}", "self.state['a'][1] is of type tuple"),
        ("{'a': collections.Counter()}", "is of type Counter"),
        ("[float('nan')]", "self.state[0] is nan"),
        ("{'$date': 'soon'}", "has only the key '$date'"),
    ] {
        let sandbox = with_state(&step(state));
        let message = sandbox.run(&[]).fails(1, said).stderr;
        assert!(message.contains("mine"), "{message}");
        sandbox.write("steps.py", sandbox.read("steps.py").replace(state, "{}"));
        sandbox.run(&[]).succeeds();
        assert_eq!(sandbox.query("o.sqlite", "select n from t"), ["1"]);
    }
    // Without [state] nothing is stored, so nothing is wrong.
    with_step(&step("{1, 2}"), "").run(&[]).succeeds();
}

#[test]
fn a_state_needs_in_order() {
    let source = "@jsonmill.step\nclass Mine:\n state = {}\n def __call__(self, row): return {}";
    with_step(source, "").run(&[]).fails(1, "stored only with `in_order=True`");
}

#[test]
fn an_async_class_lives_in_its_event_loop() {
    let source = "
@jsonmill.step(adds={'same': 'boolean'})
class HTTPClient:
    def __init__(self):
        self.loop = asyncio.get_running_loop()
    async def __call__(self, row):
        return {'same': self.loop is asyncio.get_running_loop()}
    async def close(self):
        pathlib.Path('closed').write_text(str(self.loop is asyncio.get_running_loop()))";
    let sandbox = with_job(source, "[[input]]\npath = 'in.csv'\n[[step]]\nuse = 'http-client'");
    assert_eq!(sandbox.run(&[]).succeeds().stdout.matches("true").count(), 4);
    assert_eq!(sandbox.read("closed"), "True");
}

/// A class that logs its life in `log`, with `call` for the rest of its `__call__`.
fn logging_class(prefix: &str, call: &str) -> String {
    format!(
        "
def log(word):
    with open('log', 'a') as file:
        print(word, file=file)
@jsonmill.step(adds={{'x': 'integer'}})
class Mine:
    def __init__(self):
        log('made')
        self.barrier = threading.Barrier(4)
    {prefix}def __call__(self, row):
        {call}
    def close(self):
        log('closed')"
    )
}

#[test]
fn calls_at_once_share_one_instance() {
    let source = logging_class("", "self.barrier.wait(); return {'x': row['n']}");
    let sandbox = with_step(&source, "host = { concurrency = 4, timeout_seconds = 30 }");
    sandbox.run(&["--threads", "2"]).succeeds();
    assert_eq!(
        Vec::from_iter(sandbox.rows("out.jsonl").iter().map(|row| row["x"].as_i64())),
        [1, 2, 3, 4].map(Some)
    );
    assert_eq!(sandbox.read("log"), "made\nclosed\n");
}

#[test]
fn a_class_is_closed_whatever_its_call_does() {
    for (prefix, call, host, said) in [
        ("", "time.sleep(600)", "timeout_seconds = 1", "mine"),
        ("async ", "await asyncio.sleep(600)", "concurrency = 2, timeout_seconds = 1", "mine"),
        ("async ", "sys.exit(0)", "concurrency = 2", "SystemExit"),
    ] {
        let sandbox = with_step(&logging_class(prefix, call), &format!("host = {{ {host} }}"));
        sandbox.run(&["--threads", "1"]).fails(1, said);
        assert_eq!(sandbox.read("log"), "made\nclosed\n", "{call}");
        assert_eq!(sandbox.read("out.jsonl"), "old");
    }
}

#[test]
fn a_shared_process_that_dies_fails_the_job() {
    with_step(&logging_class("", "os._exit(3)"), "host = { concurrency = 4 }")
        .run(&[])
        .fails(1, "exit status: 3");
}

#[test]
fn a_class_is_closed_after_ctrl_c() {
    let sandbox = with_step(&logging_class("", "open('busy', 'w'); time.sleep(600)"), "");
    let host = sandbox.command(&["run", "job.toml", "--threads", "1"]).spawn().unwrap();
    wait_until(|| sandbox.path("busy").exists());
    assert_ne!(stop(&sandbox, host, "INT").status, Some(0));
    assert_eq!(sandbox.read("log"), "made\nclosed\n");
}

#[test]
fn retry_in_a_batch_gives_only_that_row_again() {
    let source = "
calls = []
@jsonmill.step(adds={'calls': 'json'}, in_order=True)
def mine(row):
    calls.append(row['n'])
    if calls == [1, 2, 3]:
        raise jsonmill.Retry('busy')
    return {'calls': calls}";
    let sandbox = with_step(source, "");
    sandbox.run(&[]).succeeds();
    let rows = sandbox.rows("out.jsonl");
    assert_eq!(rows.len(), 4);
    assert_eq!(rows[3]["calls"].to_string(), "[1,2,3,3,4]");
}

#[test]
fn the_enrichment_of_the_guide_runs() {
    let sandbox = Sandbox::with(&[]);
    sandbox.shell(&format!("cp -r '{}'/examples/python/* .", project().display())).succeeds();
    let mut command = sandbox.prepare(Command::new("python3"));
    command.args(["-u", "-m", "http.server", "--bind", "127.0.0.1", "--directory", "api", "0"]);
    let mut server = command.spawn().unwrap();
    let greeting = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let port = greeting.split_whitespace().skip_while(|&word| word != "port").nth(1).unwrap();
    let outcome = sandbox.jsonmill(&["run", "enrich.toml", "--var", &format!("api=http://127.0.0.1:{port}")]);
    server.kill().unwrap();
    server.wait().unwrap();
    outcome.succeeds();
    assert_eq!(sandbox.read("out/orders.csv"), "order,customer,country\n1,c1,NO\n2,c2,SE\n3,c1,NO\n");
    assert_eq!(sandbox.rows("out/rejects.jsonl")[0]["error_code"], "no_match");
}

/// `JSONMILL_KILLS` sets how often.
#[test]
fn a_source_and_a_step_that_are_killed_give_the_result_of_a_clean_run() {
    // The source stalls after so many records, so that no run ends before it is killed.
    const RECORDS_IN_A_RUN: u64 = 60;
    const SOURCE: &str = "
@jsonmill.source
def numbers(state, *, last: int, stall: int):
    for given, n in enumerate(range(state.get('n', 0) + 1, last + 1), 1):
        state['n'] = n
        yield {'n': n}
        if given == stall:
            time.sleep(600)
@jsonmill.step(adds={'n': 'integer', 'total': 'integer'}, in_order=True)
class Totals:
    def __init__(self):
        self.state = {}
    def __call__(self, row):
        n = row['json']['n']
        key = str(n % 7)
        self.state[key] = self.state.get(key, 0) + n
        return {'n': n, 'total': self.state[key]}";
    let kills: u64 = std::env::var("JSONMILL_KILLS").map_or(6, |count| count.parse().unwrap());
    let job = format!(
        "[vars]\nstall = 0\n[state]\nname = 's'\n[commit]\nrows = 7\n\
        [[input]]\nuse = 'numbers'\nlast = {}\nstall = '${{stall}}'\n[[step]]\nuse = 'totals'\n\
        [[output]]\npath = 'o.sqlite'\ntable = 't'\nif_exists = 'append'",
        (kills + 1) * RECORDS_IN_A_RUN
    );
    let clean = with_job(SOURCE, &job);
    clean.run(&[]).succeeds();

    let killed = with_job(SOURCE, &job);
    let mut dice = Dice::seeded(27);
    let stall = format!("stall={RECORDS_IN_A_RUN}");
    for _ in 0..kills {
        let mut host = killed.command(&["run", "job.toml", "--var", &stall]).spawn().unwrap();
        // Each commit prints a line. The kill falls among the commits that follow one of the first.
        let mut lines = BufReader::new(host.stderr.as_mut().unwrap()).lines();
        let line = lines.nth(dice.below(4) as usize).unwrap().unwrap();
        assert!(line.contains("commit"), "{line}");
        std::thread::sleep(Duration::from_micros(dice.below(20_000)));
        host.kill().unwrap();
        assert_eq!(host.wait_with_output().unwrap().status.code(), None);
    }
    killed.run(&[]).succeeds();
    let rows = |sandbox: &Sandbox| sandbox.query("o.sqlite", "select n, total from t order by rowid");
    assert_eq!(rows(&clean).len() as u64, (kills + 1) * RECORDS_IN_A_RUN);
    assert_eq!(rows(&killed), rows(&clean));
}

#[test]
fn a_secret_in_a_steps_options_is_hidden() {
    let source = "
@jsonmill.step
def mine(row, *, login: str):
    raise (jsonmill.Reject if row['n'] == 1 else ValueError)(f'{login} is refused')";
    let sandbox = with_step(source, "login = '${env:LOGIN}'");
    let mut command = sandbox.command(&["run", "job.toml", "--batch-rows", "1", "--threads", "1"]);
    let outcome = jsonmill_tests::Outcome::from(command.env("LOGIN", "open-sesame").output().unwrap());
    outcome.fails(1, "ValueError: *** is refused");
    assert_eq!(sandbox.rows("rejects.jsonl")[0]["error_message"], "*** is refused");
}

#[test]
fn a_step_may_yield_a_reject_as_a_source_or_a_sink_does() {
    let source = "
@jsonmill.step
def mine(row):
    yield {}
    if row['n'] > 1:
        yield jsonmill.Reject('too large')";
    let sandbox = with_step(source, "");
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("out.jsonl"), "{\"n\":1}\n");
    assert_eq!(sandbox.rows("rejects.jsonl").len(), 3);
}
