//! CSV is read a column at a time where it is regular, and must give what a record at a time gives.

use jsonmill_tests::{Dice, Sandbox};
use serde_json::{Value, json};

/// A cell as it is written, and its value unless it rejects the row.
type Cell = (&'static str, Option<Value>);

fn texts(has_stray_quotes: bool) -> Vec<Cell> {
    let mut cells = vec![
        ("", Some(Value::Null)),
        ("\"\"", Some(json!(""))),
        ("é", Some(json!("é"))),
        (" a text of more than twelve bytes", Some(json!(" a text of more than twelve bytes"))),
        ("\"a,b\"", Some(json!("a,b"))),
        ("\"a\" ", Some(json!("a"))),
        ("\"a\nb\"", Some(json!("a\nb"))),
        ("\"\"\"a\"\", b\"\"\"", Some(json!("\"a\", b\""))),
    ];
    if has_stray_quotes {
        cells.extend([
            ("5\" pipe", Some(json!("5\" pipe"))),
            (" \"a,b\"", Some(json!("a,b"))),
            ("\"a\"b", None),
        ]);
    }
    cells
}

fn pick(cells: &[Cell], dice: &mut Dice) -> Cell {
    cells[dice.below(cells.len() as u64) as usize].clone()
}

#[test]
fn every_spelling_of_a_cell_is_read_wherever_it_stands() {
    let integers = [("7", 7), ("\"-12\"", -12), (" 3 ", 3), ("9223372036854775807", i64::MAX)];
    let integers = integers.map(|(cell, integer)| (cell, Some(json!(integer))));
    let flags =
        [("true", true), ("false", false), ("\"no\"", false)].map(|(cell, flag)| (cell, Some(json!(flag))));
    for (seed, ending) in (0..).zip(["\n", "\r\n"]) {
        let mut dice = Dice::seeded(seed);
        let mut text = format!("first,n,flag,last{ending}");
        let mut rows = Vec::new();
        let mut rejected_lines = Vec::new();
        let mut line = 2;
        for _ in 0..6000 {
            let texts = texts(dice.one_in(300));
            let mut cells = [&texts[..], &integers, &flags, &texts].map(|cells| pick(cells, &mut dice));
            if dice.one_in(400) {
                cells[1 + dice.below(2) as usize] = ("falsy", None);
            }
            let mut record = cells.each_ref().map(|(written, _)| *written).join(",");
            let has_surplus = dice.one_in(500);
            record += if has_surplus { ",more" } else { "" };
            match cells.map(|(_, value)| value) {
                [Some(first), Some(n), Some(flag), Some(last)] if !has_surplus => {
                    rows.push(json!({ "first": first, "n": n, "flag": flag, "last": last }))
                }
                _ => rejected_lines.push(json!(line)),
            }
            record += &ending.repeat(1 + usize::from(dice.one_in(50)));
            line += record.matches('\n').count();
            text += &record;
        }
        let job = "[[input]]\npath = 'in.csv'\ntypes = { n = 'integer', flag = 'boolean' }\n\
            [rejects]\npath = 'rejects.jsonl'\n[[output]]\npath = 'out.jsonl'";
        let sandbox = Sandbox::with(&[("job.toml", job), ("in.csv", &text)]);
        for batch_rows in ["3", "200", "8192"] {
            sandbox.run(&["--batch-rows", batch_rows]).succeeds();
            assert!(sandbox.rows("out.jsonl") == rows, "{ending:?} in batches of {batch_rows}");
            let rejects = sandbox.rows("rejects.jsonl");
            assert_eq!(Vec::from_iter(rejects.iter().map(|reject| reject["line"].clone())), rejected_lines);
        }
    }
}

#[test]
fn memory_goes_by_a_files_size_and_not_by_its_cells() {
    let job = "[[input]]\npath = 'in.csv'\n[[output]]\npath = 'out.csv'\ncolumns = ['c1']\n[rejects]";
    let header = Vec::from_iter((1..=3000).map(|n| format!("c{n}"))).join(",");
    let short_rows = format!("{header}\n{}", "12345,x\n".repeat(9000));
    let surplus_cells = format!("c1,c2\n1,2\n{}x\n", ",".repeat(8_000_000));
    for (text, rows) in [(short_rows, 9000), (surplus_cells, 1)] {
        let sandbox = Sandbox::with(&[("job.toml", job), ("in.csv", &text)]);
        assert!(sandbox.peak_mebibytes("run job.toml --threads 2") < 150);
        assert_eq!(sandbox.read("out.csv").lines().count(), 1 + rows);
    }
}

#[test]
fn empty_rows_are_counted_once_however_threads_share_the_file() {
    let text = format!("a,b\n{}", "1,\"x\ny\"\n,\n\n".repeat(5000));
    let sandbox = Sandbox::with(&[("job.toml", "[[input]]\npath = 'in.csv'"), ("in.csv", &text)]);
    for batch_rows in ["7", "8192"] {
        let outcome = sandbox.run(&["--threads", "4", "--batch-rows", batch_rows]).succeeds();
        assert!(outcome.stderr.contains("skipped 5000 rows"), "{}", outcome.stderr);
    }
}

#[test]
fn untyped_numbers_order_by_value_when_spilled() {
    let numbers = Vec::from_iter((0..20_000).map(|n| n * 7919 % 20_000));
    let text = numbers.iter().fold("k,v\n".to_owned(), |text, n| text + &format!("{},{n}\n", n % 5000));
    let job = "[limits]\nmemory_bytes = 65536\n[[input]]\npath = 'in.csv'\n\
        [[step]]\nuse = 'aggregate'\ngroup_by = ['k']\ncolumns = { v = 'max(v)' }\n\
        [[step]]\nuse = 'sort'\nby = ['k']\n[[output]]\npath = 'out.csv'";
    let sandbox = Sandbox::with(&[("job.toml", job), ("in.csv", &text)]);
    sandbox.run(&[]).succeeds();
    let wanted = (0..5000).fold("k,v\n".to_owned(), |text, k| text + &format!("{k},{}\n", k + 15_000));
    assert!(sandbox.read("out.csv") == wanted);
}

fn with_rejects(options: &str, text: &str) -> Sandbox {
    let job = format!(
        "[[input]]\npath = 'in.csv'\n{options}\n[[output]]\npath = 'out.jsonl'\n[rejects]\npath = 'rejects.jsonl'"
    );
    Sandbox::with(&[("job.toml", &job), ("in.csv", text)])
}

fn rows_of(options: &str, text: &str) -> Vec<Value> {
    let sandbox = with_rejects(options, text);
    sandbox.run(&[]).succeeds();
    sandbox.rows("out.jsonl")
}

#[test]
fn a_value_with_a_comma_is_no_header_below_a_title() {
    let names = "Name\nSmith, John\nDoe, Jane\n";
    let sandbox = Sandbox::with(&[("job.toml", "[[input]]\npath = 'in.csv'"), ("in.csv", names)]);
    sandbox.run(&[]).fails(1, "if the file has one column");
    assert_eq!(
        rows_of("delimiter = ';'", names),
        [json!({"Name": "Smith, John"}), json!({"Name": "Doe, Jane"})]
    );
    assert_eq!(rows_of("trim = true", "Report\nid, name\n1, Al\n"), [json!({"id": "1", "name": "Al"})]);
}

#[test]
fn quotes_that_would_join_whole_rows_are_refused() {
    let text = "id,name\n1,\"Al\n2,Bo\n3,12\"\n4,Cy\n";
    with_rejects("", text).run(&[]).fails(1, "line 2: quotes would join 3 lines");
    with_rejects("trim = true", &text.replace(',', ", ")).run(&[]).fails(1, "quotes would join 3 lines");
    assert_eq!(rows_of("quote = false", text).len(), 4);
    assert_eq!(rows_of("quote = true", text).len(), 2);
    assert_eq!(
        rows_of("", "id,to\n1,\"Main St\nSalem, OR\"\n"),
        [json!({"id": "1", "to": "Main St\nSalem, OR"})]
    );
    assert_eq!(rows_of("", "to\n\"a\nb\"\n"), [json!({"to": "a\nb"})]);
}

#[test]
fn a_line_break_of_the_other_kind_merges_no_rows() {
    for (end, other) in [("\n", "\r"), ("\r\n", "\r"), ("\r", "\n")] {
        let sandbox = with_rejects("", &format!("a,b,c{end}1,2{other}3,4{end}5,\"x{other}y\",6{end}"));
        sandbox.run(&[]).succeeds();
        assert_eq!(sandbox.rows("out.jsonl"), [json!({"a": "5", "b": format!("x{other}y"), "c": "6"})]);
        assert_eq!(sandbox.rows("rejects.jsonl")[0]["error_code"], "bad_row");
        let whole_rows = format!("a,b{end}1,2{other}3,4{other}5,6{end}");
        with_rejects("", &whole_rows).run(&[]).fails(1, "3 rows would be read as one");
    }
}
