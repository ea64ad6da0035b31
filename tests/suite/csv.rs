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
