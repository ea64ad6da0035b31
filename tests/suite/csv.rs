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
        let (mut dice, mut text) = (Dice::seeded(seed), format!("first,n,flag,last{ending}"));
        let (mut rows, mut rejected_lines, mut line) = (Vec::new(), Vec::new(), 2);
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
