//! Steps that are Python functions.

use jsonmill_tests::{Dice, Outcome, Sandbox};

use super::project::{stop, wait_until, with_step};

fn with_body(body: &str) -> Sandbox {
    with_step(&format!("@jsonmill.step(adds={{'x': 'integer'}})\ndef mine(row):\n {body}"), "")
}

fn rejects(sandbox: &Sandbox) -> Vec<String> {
    let show =
        |row: &serde_json::Value| format!("{} {} {}", row["line"], row["error_code"], row["error_message"]);
    sandbox.rows("rejects.jsonl").iter().map(show).collect()
}

#[test]
fn a_step_is_called_once_for_each_row_and_for_none_behind_a_broken_value() {
    const RECORDS: usize = 2000;
    const BROKEN: usize = 1500;
    // The input is read in many ranges, and the step gives more than it can return at once.
    let step = "@jsonmill.step(adds={'filler': 'string'})\ndef mine(row):\n \
        with open('calls.txt', 'a') as calls: calls.write(f\"{row['json']['id']}\\n\")\n \
        return {'filler': 'x' * 8000}";
    let sandbox = with_step(step, "");
    let job = "plugins = ['steps.py']\n[rejects]\n[[input]]\npath = 'in.json'\n[[step]]\nuse = 'mine'\n\
        [[output]]\npath = '/dev/null'\nformat = 'csv'";
    sandbox.write("job.toml", job);
    let run = |records: &[String]| {
        sandbox.write("in.json", records.join("\n"));
        sandbox.write("calls.txt", "");
        let outcome = sandbox.run(&["--threads", "2"]);
        let mut ids =
            Vec::from_iter(sandbox.read("calls.txt").lines().map(|id| id.parse::<usize>().unwrap()));
        ids.sort_unstable();
        (outcome, ids)
    };

    let text = "y".repeat(1200);
    let mut records = Vec::from_iter((0..RECORDS).map(|id| format!(r#"{{"id": {id}, "text": "{text}"}}"#)));
    let (outcome, ids) = run(&records);
    outcome.succeeds();
    assert!(ids.iter().copied().eq(0..RECORDS), "{} calls", ids.len());

    records[BROKEN] = r#"{"id": 0,, "text": ""}"#.to_owned();
    let (outcome, ids) = run(&records);
    outcome.fails(1, "line 1501");
    assert!(ids.iter().copied().eq(0..BROKEN), "{} calls", ids.len());
}

#[test]
fn peek_gives_a_step_no_more_rows_than_it_needs() {
    let step = "@jsonmill.step(adds={'x': 'integer'})\ndef mine(row):\n \
        with open('calls.txt', 'a') as calls: calls.write('x')\n return {'x': row['n']}";
    let sort = "[[step]]\nname = 'last'\nuse = 'sort'\nby = ['n']";
    let filter = "[[step]]\nname = 'last'\nuse = 'run-if'\nwhere = 'n % 10 = 0'";
    let merge = "[[step]]\nname = 'last'\nuse = 'select'\nfrom = ['mine', 'input']\ncolumns = ['n']";
    for (rest_of_job, port, wanted_calls) in [
        ("", "mine", 2),
        ("host = { concurrency = 8 }", "mine", 2),
        (filter, "last", 20),
        (merge, "last", 1),
        (sort, "last", 500),
    ] {
        let sandbox = with_step(step, rest_of_job);
        sandbox.write("in.csv", (1..=500).fold("n\n".to_owned(), |text, n| format!("{text}{n}\n")));
        let shown = sandbox.jsonmill(&["peek", "job.toml", port, "-n", "2"]).succeeds().stdout;
        assert_eq!(shown.lines().count(), 3 + 2, "{shown}");
        assert_eq!(sandbox.read("calls.txt").len(), wanted_calls, "{rest_of_job}");
    }
}

#[test]
fn a_new_step_runs_and_passes_its_checks() {
    let sandbox = Sandbox::with(&[]);
    sandbox.jsonmill(&["plugin", "new", "word-count", "--python"]).succeeds();
    sandbox.jsonmill(&["test", "word-count"]).succeeds();
    let checked = sandbox.jsonmill(&["plugin", "check", "word-count/steps.py"]).succeeds();
    assert!(checked.stdout.contains("6 passed, 0 failed"));
    for (command, wanted) in [
        (&["plugin", "list"][..], "Counts the words in a column."),
        (&["plugin", "show", "word-count"], "column (a string; required)"),
        (&["plugin", "show", "word-count/steps.py"], "Example: count words"),
        (&["schema"], "word-count"),
    ] {
        let outcome = sandbox.jsonmill(&[command, &["--plugin", "word-count/steps.py"]].concat());
        assert!(outcome.succeeds().stdout.contains(wanted), "{command:?}");
    }
}

#[test]
fn a_row_is_kept_dropped_multiplied_or_rejected() {
    let sandbox = with_body(
        "print('hello')\n for x in range(row['n'] - 1): yield {'x': x}\n if row['n'] == 4: raise jsonmill.Reject('four', code='own')",
    );
    for flags in [&[][..], &["--threads", "3", "--batch-rows", "1"]] {
        let outcome = sandbox.run(flags).succeeds();
        assert!(
            outcome.stdout.is_empty()
                && outcome.stderr.contains("hello")
                && outcome.stderr.contains("1 dropped")
        );
        assert_eq!(sandbox.read("out.jsonl"), "{\"n\":2,\"x\":0}\n{\"n\":3,\"x\":0}\n{\"n\":3,\"x\":1}\n");
        assert_eq!(rejects(&sandbox), [r#"5 "own" "four""#]);
    }
}

#[test]
fn an_async_generator_gives_rows_to_several_ports() {
    let source = "
@jsonmill.step(adds={'x': 'integer'}, ports=['first', 'second'])
async def mine(row):
    await asyncio.sleep(0)
    yield jsonmill.To('second', {'x': -row['n']})
    if row['n'] == 2:
        raise jsonmill.Reject('two')
    yield {'x': row['n']} if row['n'] != 3 else jsonmill.To('first', {'x': 'three'})";
    let sandbox = with_step(source, "[[output]]\nfrom = 'mine.second'\npath = 'second.csv'");
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("out.jsonl"), "{\"n\":1,\"x\":1}\n{\"n\":4,\"x\":4}\n");
    assert_eq!(sandbox.read("second.csv"), "n,x\n1,-1\n4,-4\n");
    assert_eq!(rejects(&sandbox).len(), 2);
}

#[test]
fn a_value_that_does_not_fit_rejects_its_row_whole() {
    for (value, why) in [
        ("1.5", "1.5"),
        ("True", "true"),
        ("2**63", "9223372036854775808"),
        ("float('nan')", "not JSON compliant"),
        ("Decimal('Infinity')", "Infinity"),
        ("'\\ud800'", "surrogates"),
        ("datetime.datetime(2026, 1, 1)", "no time zone"),
        ("{1}", "type set"),
    ] {
        let sandbox = with_body(&format!(
            "return [{{'x': 0}}, {{'x': {value}}}] if row['n'] == 2 else {{'x': row['n']}}"
        ));
        sandbox.run(&[]).succeeds();
        assert_eq!(
            Vec::from_iter(sandbox.rows("out.jsonl").iter().map(|row| row["x"].to_string())),
            ["1", "3", "4"]
        );
        let rejects = rejects(&sandbox);
        assert!(
            rejects.len() == 1 && rejects[0].starts_with("3 \"bad_value\" \"`x`") && rejects[0].contains(why),
            "{rejects:?}"
        );
    }
}

#[test]
fn a_value_that_python_cannot_hold_rejects_its_row_alone() {
    let sandbox = with_body("return {'x': 1}");
    sandbox.write("job.toml", sandbox.read("job.toml").replace("'integer'", "'json'"));
    sandbox.write("in.csv", "n\n1\n[1e99999999999999999999]\n3\n");
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("out.jsonl"), "{\"n\":1,\"x\":1}\n{\"n\":3,\"x\":1}\n");
    assert!(sandbox.read("rejects.jsonl").contains("Python can't hold"));
}

#[test]
fn whatever_goes_wrong_names_the_step_and_leaves_the_output() {
    for (deed, said) in [
        ("1 / (row['n'] - 3)", &["in.csv, line 4", "steps.py\", line 6, in mine", "ZeroDivisionError"][..]),
        ("return {'y': 1}", &["`y`, which its `adds` doesn't declare"]),
        ("return 7", &["must give a dict"]),
        ("row['price']", &["KeyError: 'price' (the row's columns are: `n`)"]),
        ("return jsonmill.To('left')", &["the port `left`, but its `ports` are: output"]),
        ("sys.exit(0)", &["SystemExit"]),
        // The run would seem to go on for as long as this child had its standard error.
        ("subprocess.Popen(['sleep', '600']); os._exit(4)", &["exit status: 4"]),
        ("os._exit(0)", &["ended before its work was done"]),
        ("os.kill(os.getpid(), 11)", &["SIGSEGV"]),
        ("os.fork() and os._exit(3); time.sleep(600)", &["exit status: 3"]),
        ("os.write(3, b'rubbish')", &["rubbish"]),
        ("atexit.register(os._exit, 9)", &["failed while ending"]),
        ("threading.Thread(target=time.sleep, args=[600]).start()", &["has not ended within"]),
    ] {
        let sandbox = with_body(deed);
        let message = sandbox.run(&[]).fails(1, "mine").stderr;
        assert!(
            said.iter().all(|text| message.contains(text)) && !message.contains("_jsonmill"),
            "{message}"
        );
        assert_eq!(sandbox.read("out.jsonl"), "old");
    }
}

#[test]
fn a_busy_process_ends_with_its_host() {
    for signal in ["KILL", "TERM"] {
        let sandbox = with_body("open('busy', 'w'); 10 ** 10 ** 10");
        let host = sandbox.command(&["run", "job.toml"]).spawn().unwrap();
        wait_until(|| sandbox.path("busy").exists());
        assert_ne!(stop(&sandbox, host, signal).status, Some(0));
    }
}

#[test]
fn options_are_checked_and_converted_by_their_annotations() {
    let source = "class Side(enum.Enum): LEFT = 'left'\n\
        @jsonmill.step(adds={'x': 'string'})\n\
        def mine(row, *, rate: Decimal, day: datetime.date | None = None, side: Side = Side.LEFT, sizes: list[float] = [], fee=Decimal(0)):\n \
        return {'x': repr((rate + fee, day, side, sizes))}";
    let sandbox =
        with_step(source, "rate = 0.1\nfee = 0.2\nday = '2026-01-31'\nside = 'LEFT'\nsizes = [1, 2.5]");
    sandbox.run(&[]).succeeds();
    assert_eq!(
        sandbox.rows("out.jsonl")[0]["x"],
        "(Decimal('0.3'), datetime.date(2026, 1, 31), <Side.LEFT: 'left'>, [1.0, 2.5])"
    );
    for (options, said) in [
        ("", "`rate` is missing"),
        ("rate = 'high'", "`rate` must be a number"),
        ("rate = 1\nsides = 'left'", "did you mean `side`"),
        ("rate = 1\nsizes = ['a']", "must be a number"),
        ("rate = 1\nday = 'today'", "day = 'today'"),
    ] {
        with_step(source, options).jsonmill(&["check", "job.toml"]).fails(2, said);
    }
}

#[test]
fn a_step_gets_the_columns_that_it_names() {
    let keys = |declared: &str, parameters: &str, options: &str| {
        let source = format!(
            "@jsonmill.step(adds={{'x': 'string'}}, {declared})\ndef mine(row{parameters}): return {{'x': ' '.join(row)}}"
        );
        let sandbox = with_step(&source, options);
        sandbox.write("in.csv", "n,a,it's {b}\n1,2,3\n");
        let outcome = sandbox.run(&[]);
        (outcome, sandbox)
    };
    for (declared, parameters, options, wanted) in [
        ("", "", "", "n a it's {b}"),
        ("reads=[]", "", "", ""),
        ("reads=['a']", ", *, of: list[jsonmill.Column]", "of = ['N', 'a']", "a N"),
        ("", ", *, of: jsonmill.Column = 'a'", "", "a"),
    ] {
        let (outcome, sandbox) = keys(declared, parameters, options);
        outcome.succeeds();
        assert_eq!(sandbox.rows("out.jsonl")[0]["x"], wanted);
    }
    keys("reads=['nn']", "", "").0.fails(2, "unknown column `nn`");
}

#[test]
fn a_wrong_file_is_refused_with_the_cause() {
    for (source, said) in [
        ("def mine(row): pass", "no function in it has `@jsonmill.step`"),
        ("def mine(row)", "SyntaxError"),
        ("import nowhere", "No module named 'nowhere'"),
        ("@jsonmill.step\ndef mine(row, column): pass", "then `*`, then its options"),
        ("@jsonmill.step\nclass Mine: pass", "needs `def __call__(self, row)`"),
        ("@jsonmill.step\nclass Mine:\n def __init__(self, url): pass", "takes `*`, then the options"),
        ("@jsonmill.source\ndef mine(*, last: int): pass", "a source takes the state"),
        ("@jsonmill.sink\ndef mine(rows, *, retries: int): pass", "no option can be called `retries`"),
        ("@jsonmill.step(ports=['rejected'])\ndef mine(row): pass", "every step has that port already"),
        ("@jsonmill.step\ndef mine(row, *, a: set): pass", "option of type set"),
        ("@jsonmill.step(adds={'x': 'int'})\ndef mine(row): pass", "the types are"),
    ] {
        with_step(source, "").run(&[]).fails(2, said);
    }
    let sandbox = with_body("pass");
    Outcome::of(sandbox.command(&["run", "job.toml"]).env("JSONMILL_PYTHON", "no-python"))
        .fails(2, "can't start no-python");
}

fn digits(dice: &mut Dice) -> String {
    (0..=dice.below(40)).map(|_| (1 + dice.below(9)).to_string()).collect()
}

fn random_value(type_name: &str, dice: &mut Dice) -> String {
    let sign = if dice.one_in(2) { "-" } else { "" };
    let day = format!("{:04}-{:02}-{:02}", 1 + dice.below(9999), 1 + dice.below(12), 1 + dice.below(28));
    match type_name {
        "string" => {
            let pieces = ["a", "\"", "\\", "\n", "\0", "é", "😀", "\u{2028}", "1", "null", " "];
            let text: String = (0..dice.below(6)).map(|_| pieces[dice.below(11) as usize]).collect();
            serde_json::to_string(&text).unwrap()
        }
        "integer" => [i64::MIN, i64::MAX, 0, dice.below(1 << 60) as i64][dice.below(4) as usize].to_string(),
        "number" if dice.one_in(4) => format!("{sign}{}", dice.below(3)),
        "number" => format!("{sign}0.{}e{}", digits(dice), dice.below(600) as i64 - 300),
        "bignumber" => format!("{sign}{}.{}0", digits(dice), digits(dice)),
        "decimal(38,12)" => format!("{sign}0.{:012}", 1 + dice.below(100_000)),
        "boolean" => dice.one_in(2).to_string(),
        "date" => format!("\"{day}\""),
        "timestamp" => format!("\"{day}T23:59:59.{:06}Z\"", dice.below(1_000_000)),
        _ => {
            let inner = match dice.below(8) as usize {
                7 => "null".to_owned(),
                kind => random_value(["string", "bignumber", "boolean", "json"][kind % 4], dice),
            };
            [format!("[{inner},{}]", digits(dice)), format!("{{\"k\":{inner}}}"), inner]
                [dice.below(3) as usize]
                .clone()
        }
    }
}

#[test]
fn every_type_makes_the_round_trip() {
    let types = [
        "string",
        "integer",
        "number",
        "bignumber",
        "decimal(38,12)",
        "boolean",
        "date",
        "timestamp",
        "json",
    ];
    let each = |show: &dyn Fn(usize, &str) -> String| {
        Vec::from_iter(types.iter().enumerate().map(|(at, name)| show(at, name))).join(", ")
    };
    let adds = each(&|at, name| format!("'c{at}': '{name}'"));
    let fields = each(&|at, name| format!("c{at} = {{ path = '$[{at}]', type = '{name}' }}"));
    let wanted = "str, int, float, Decimal, Decimal, bool, datetime.date, datetime.datetime";
    let source = format!(
        "@jsonmill.step(adds={{{adds}}})\ndef mine(row):\n \
        assert all(value is None or type(value) is kind for value, kind in zip(row.values(), [{wanted}]))\n return row"
    );
    let sandbox = with_step(&source, "");
    let mut dice = Dice::seeded(17);
    // Columns of numbers cross in another form if a batch has no null.
    let mut value = |name, row| {
        if row < 2000 && dice.one_in(8) { "null".to_owned() } else { random_value(name, &mut dice) }
    };
    let line = |row| format!("[{}]\n", types.map(|name| value(name, row)).join(","));
    sandbox.write("in.jsonl", String::from_iter((0..3000).map(line)));
    sandbox.write(
        "job.toml",
        format!(
            "plugins = ['steps.py']\n[[input]]\npath = 'in.jsonl'\n\
            [[step]]\nuse = 'hen'\ntables.t = {{ each = '$', fields = {{ {fields} }} }}\n[[step]]\nuse = 'mine'\n\
            [[output]]\npath = 'after.jsonl'\n[[output]]\nfrom = 'hen'\npath = 'before.jsonl'"
        ),
    );
    sandbox.run(&["--threads", "3", "--batch-rows", "100"]).succeeds();
    assert_eq!(sandbox.read("after.jsonl").lines().count(), 3000);
    for (before, after) in sandbox.read("before.jsonl").lines().zip(sandbox.read("after.jsonl").lines()) {
        assert_eq!(before, after);
    }
}
