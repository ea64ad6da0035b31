//! Sources and sinks in Python.

use jsonmill_tests::Sandbox;

use super::project::{stop, wait_until, with_job};

const TO_SQLITE: &str = "[[output]]\npath = 'o.sqlite'\ntable = 't'\nif_exists = 'append'";

fn with_source(body: &str) -> Sandbox {
    let job = "[rejects]\npath = 'rejects.jsonl'\n[[input]]\nuse = 'mine'\nretries = 1\n\
        [[output]]\npath = 'out.jsonl'\nvalue = 'json'";
    with_job(&format!("@jsonmill.source\ndef mine(state):\n {body}"), job)
}

fn with_sink(source: &str) -> Sandbox {
    with_job(source, "[rejects]\n[[input]]\npath = 'in.csv'\n[[output]]\nuse = 'mine'\nretries = 1")
}

#[test]
fn the_scaffolds_run_and_pass_their_checks() {
    let sandbox = Sandbox::with(&[]);
    sandbox.jsonmill(&["plugin", "new", "numbers", "--python", "--kind", "source"]).succeeds();
    sandbox.jsonmill(&["run", "numbers/job.toml"]).succeeds();
    sandbox.jsonmill(&["run", "numbers/job.toml", "--var", "last=4"]).succeeds();
    assert_eq!(sandbox.query("numbers/out/numbers.sqlite", "select n from numbers"), ["1", "2", "3", "4"]);
    let checked = sandbox.jsonmill(&["plugin", "check", "numbers/source.py"]).succeeds();
    assert!(checked.stdout.contains("3 passed"), "{}", checked.stdout);

    sandbox.jsonmill(&["plugin", "new", "log-notes", "--python", "--kind", "sink"]).succeeds();
    sandbox.jsonmill(&["run", "log-notes/job.toml"]).succeeds();
    assert_eq!(sandbox.read("log-notes/notes.log"), "to be or not\n");
    let checked = sandbox.jsonmill(&["plugin", "check", "log-notes/sink.py"]).succeeds();
    assert!(checked.stdout.contains("2 passed"), "{}", checked.stdout);

    // A source that ignores its state would give its records twice.
    sandbox.write("numbers/source.py", sandbox.read("numbers/source.py").replace("state.get(\"n\", 0)", "0"));
    sandbox.jsonmill(&["plugin", "check", "numbers/source.py"]).fails(1, "fails 1 of its checks");
}

#[test]
fn a_record_is_as_it_was_when_yielded_or_is_rejected_alone() {
    let sandbox = with_source(
        "record = {'n': Decimal('1.50')}\n yield record\n record['n'] = 2**70\n yield record\n yield {1}\n \
        yield jsonmill.Reject('torn', code='bad_row')\n yield 'a\\nb'",
    );
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("out.jsonl"), "{\"n\":1.50}\n{\"n\":1180591620717411303424}\n\"a\\nb\"\n");
    let rejects = sandbox.rows("rejects.jsonl");
    assert_eq!(Vec::from_iter(rejects.iter().map(|row| &row["error_code"])), ["bad_value", "bad_row"]);
}

#[test]
fn whatever_goes_wrong_in_a_source_names_it_and_leaves_the_output() {
    for (body, said) in [
        ("yield 1; 1 / 0", "ZeroDivisionError"),
        ("yield 1; sys.exit(0)", "SystemExit"),
        ("yield 1; os._exit(0)", "ended before its work was done"),
        ("return {'n': 1}", "must yield its records"),
        ("state['seen'] = {1}; yield 1", "state['seen'] is of type set"),
        ("yield 1; raise jsonmill.Retry('busy')", "without repeating records"),
        ("yield 1; state['n'] = 1; yield 2; raise jsonmill.Retry('busy')", "without repeating records"),
        ("raise jsonmill.Reject('torn')", "a source yields that instead"),
        // A read that has only waited is no success.
        ("time.sleep(0.1); raise jsonmill.Retry('busy')", "busy (tried 2 times)"),
    ] {
        let sandbox = with_source(body);
        let message = sandbox.run(&[]).fails(1, said).stderr;
        assert!(message.contains("mine") && !message.contains("_jsonmill"), "{message}");
        assert_eq!(sandbox.read("out.jsonl"), "old");
    }
}

#[test]
fn retry_starts_a_source_again_after_its_last_record() {
    let source = "
@jsonmill.source
class Mine:
    failed = set()
    async def __call__(self, state):
        for n in range(state.get('n', 0) + 1, 5):
            state['n'] = n
            if n % 2 == 0 and n not in self.failed:
                self.failed.add(n)
                raise jsonmill.Retry('busy')
            yield n
    def close(self):
        open('closed', 'w')";
    let sandbox = with_job(source, "[[input]]\nuse = 'mine'\nretries = 1\n[[output]]\npath = 'out.csv'");
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("out.csv"), "json\n1\n2\n3\n4\n");
    assert!(sandbox.path("closed").exists());
}

#[test]
fn a_source_is_refused_if_it_keeps_its_state_as_a_step_does() {
    let source = "
@jsonmill.source
class Mine:
    def __init__(self):
        self.state = {'n': 0}
    def __call__(self, state):
        self.state['n'] += 1
        yield self.state";
    let sandbox = with_job(source, &format!("[state]\nname = 's'\n[[input]]\nuse = 'mine'\n{TO_SQLITE}"));
    sandbox.run(&[]).fails(1, "`self.state` isn't stored");
}

#[test]
fn an_idle_source_commits_and_stops() {
    for (decorator, status) in [("source(endless=True)", Some(0)), ("source", None)] {
        let source = format!(
            "
@jsonmill.{decorator}
def mine(state):
    try:
        for n in range(state.get('n', 0) + 1, 9):
            state['n'] = n
            if n == 3:
                time.sleep(600)
            yield n
    finally:
        open('closed', 'w')"
        );
        let job = "[state]\nname = 's'\npath = 's.state'\n[commit]\nseconds = 0.1\n[[input]]\nuse = 'mine'\n\
            [[output]]\npath = 'out/{commit}.csv'";
        let sandbox = with_job(&source, job);
        let host = sandbox.command(&["run", "job.toml"]).spawn().unwrap();
        let committed = || sandbox.shell("cat out/*.csv").stdout;
        wait_until(|| committed().contains('2'));
        assert_eq!(stop(&sandbox, host, "INT").status, status);
        assert!(sandbox.path("closed").exists());
        let state = sandbox.jsonmill(&["state", "show", "job.toml"]).succeeds().stdout;
        assert!(state.contains("\"n\": 2"), "{state}");
    }
}

#[test]
fn a_source_with_a_large_state_resumes_exactly() {
    let source = "
@jsonmill.source
def mine(state, *, fail_at: int = 0):
    seen = state.setdefault('seen', [])
    for n in range(len(seen) + 1, 5001):
        assert n != fail_at
        seen.append(n)
        yield n";
    let job = format!("[state]\nname = 's'\n[commit]\nrows = 1000\n{TO_SQLITE}\n[[input]]\nuse = 'mine'\n");
    let sandbox = with_job(source, &format!("{job}fail_at = 4000"));
    sandbox.run(&[]).fails(1, "AssertionError");
    sandbox.write("job.toml", sandbox.read("job.toml").replace("fail_at = 4000", ""));
    sandbox.run(&[]).succeeds();
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.query("o.sqlite", "select count(*), count(distinct json) from t"), ["5000|5000"]);
}

#[test]
fn a_sink_gets_the_values_that_a_step_gets() {
    let source = "
@jsonmill.step
def show(row):
    print(row, file=open('step.txt', 'a'), flush=True)
    return {}
@jsonmill.sink
async def mine(rows):
    pathlib.Path('sink.txt').write_text(''.join(f'{row}\\n' for row in rows))";
    let job = "[[input]]\npath = 'in.csv'\ntypes = { i = 'integer', f = 'number', b = 'bignumber', \
        c = 'decimal(5,2)', d = 'date', t = 'timestamp', j = 'json' }\n[[step]]\nuse = 'show'\n[[output]]\nuse = 'mine'";
    let sandbox = with_job(source, job);
    sandbox.write(
        "in.csv",
        "s,i,f,b,c,d,t,j\né,1,2,3,4,2026-01-31,2026-01-31T01:02:03.5Z,[1.50]\n\
        x,,1e300,1.10,,0001-01-01,2026-01-31T01:02:03+01:00,\n",
    );
    sandbox.run(&["--threads", "1"]).succeeds();
    assert_eq!(sandbox.read("sink.txt").lines().count(), 2);
    assert_eq!(sandbox.read("sink.txt"), sandbox.read("step.txt"));
}

#[test]
fn whatever_goes_wrong_in_a_sink_names_it() {
    for (body, said) in [
        ("1 / 0", "ZeroDivisionError"),
        ("os._exit(0)", "ended before its work was done"),
        ("raise jsonmill.Reject('no', index=0)", "yield jsonmill.Reject"),
        ("yield jsonmill.Reject('no')", "has the index None"),
        ("yield jsonmill.Reject('no', index=2)", "in a batch of 2 rows"),
        ("return rows", "may give only rejects"),
        ("raise jsonmill.Retry('busy')", "busy (tried 2 times)"),
    ] {
        let sandbox = with_sink(&format!("@jsonmill.sink(batch_rows=2)\ndef mine(rows):\n {body}"));
        let message = sandbox.run(&[]).fails(1, said).stderr;
        assert!(message.contains("mine"), "{message}");
    }
}

#[test]
fn a_sink_gets_its_batch_again_after_retry_and_is_closed_before_the_state_moves() {
    let source = "
@jsonmill.sink(batch_rows=3)
class Mine:
    def __init__(self):
        self.log = open('log', 'w')
        self.calls = 0
    def __call__(self, rows):
        self.calls += 1
        print(*(row['n'] for row in rows), file=self.log)
        if self.calls % 2:
            raise jsonmill.Retry('busy')
    def close(self):
        self.log.close()
        assert os.path.exists('up')";
    let job = "[state]\nname = 's'\npath = 's.state'\n[[input]]\npath = 'in.csv'\nincremental = true\n\
        [[output]]\nuse = 'mine'";
    let sandbox = with_job(source, job);
    sandbox.jsonmill(&["check", "job.toml"]).succeeds();
    assert!(!sandbox.path("log").exists());
    sandbox.run(&[]).fails(1, "AssertionError");
    sandbox.write("up", "");
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("log"), "1 2 3\n1 2 3\n4\n4\n");
    sandbox.write("log", "");
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("log"), "");
}

#[test]
fn a_source_or_sink_that_hangs_fails_the_job() {
    let source = "[[output]]\npath = 'out.jsonl'\n[[input]]";
    let sink = "[[input]]\npath = 'in.csv'\n[[output]]";
    let class = "class Mine:\n def __call__(self, given): return []\n";
    for (plugin, job) in [
        ("source\ndef mine(state):\n yield 1; time.sleep(600)".to_owned(), source),
        (format!("source\n{class} def __init__(self): time.sleep(600)"), source),
        ("sink\ndef mine(rows):\n time.sleep(600)".to_owned(), sink),
        (format!("sink\n{class} def close(self): time.sleep(600)"), sink),
    ] {
        let sandbox =
            with_job(&format!("@jsonmill.{plugin}"), &format!("{job}\nuse = 'mine'\ntimeout_seconds = 0.3"));
        sandbox.run(&[]).fails(1, "has not answered within 0.3 s");
        assert_eq!(sandbox.read("out.jsonl"), "old");
    }
    let job = format!("{source}\nuse = 'mine'\ntimeout_seconds = 0");
    with_job("@jsonmill.source\ndef mine(state): yield 1", &job).run(&[]).fails(2, "a number above 0");
}
