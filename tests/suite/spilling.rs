//! Steps with state give the same bytes on any threads, in memory or on disk.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use jsonmill_tests::{Outcome, Sandbox};

const ROWS: usize = 12_000;
/// Budgets that hold all of a step's state, and a small part of it.
const AMPLE: usize = 48 << 20;
const SCARCE: usize = 20_000;

fn key(row: usize) -> usize {
    row * row % 4999
}

fn check(step: &str, wanted: &str) {
    let table = (0..ROWS).fold("k,n\n".to_owned(), |text, row| text + &format!("{},{row}\n", key(row)));
    let sandbox = Sandbox::with(&[("in.csv", &table)]);
    for (memory, threads, rows) in
        [(AMPLE, "1", "8192"), (AMPLE, "4", "50"), (SCARCE, "1", "900"), (SCARCE, "3", "70")]
    {
        let input = "[[input]]\npath = 'in.csv'\ntypes = { k = 'integer', n = 'integer' }";
        sandbox.write(
            "job.toml",
            format!(
                "{input}\n[[step]]\n{step}\n[[output]]\npath = 'out.csv'\n[limits]\nmemory_bytes = {memory}"
            ),
        );
        let run = |temporary_folder: &str| {
            let mut command =
                sandbox.command(&["run", "job.toml", "--threads", threads, "--batch-rows", rows]);
            Outcome::of(command.env("TMPDIR", sandbox.path(temporary_folder)))
        };
        // Spilled files have no name, so only a run that can't make them shows that it needs them.
        if memory == SCARCE {
            run("missing").fails(1, "temporary folder");
            run(".").succeeds();
        } else {
            run("missing").succeeds();
        }
        assert!(sandbox.read("out.csv") == wanted, "in {memory} bytes on {threads} threads");
    }
}

fn rows_by_key() -> HashMap<usize, Vec<usize>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    (0..ROWS).for_each(|row| groups.entry(key(row)).or_default().push(row));
    groups
}

#[test]
fn aggregate() {
    let groups = rows_by_key();
    let mut wanted = "k,total,kinds,all\n".to_owned();
    for row in (0..ROWS).filter(|&row| groups[&key(row)][0] == row) {
        let rows = &groups[&key(row)];
        let total = rows.iter().sum::<usize>();
        let kinds = HashSet::<_>::from_iter(rows.iter().map(|row| row % 3)).len();
        writeln!(
            wanted,
            "{},{total},{kinds},{}",
            key(row),
            Vec::from_iter(rows.iter().map(usize::to_string)).join("-")
        )
        .unwrap();
    }
    let columns = "{ total = 'sum(n)', kinds = 'count(distinct n % 3)', all = \"string_agg(n, '-')\" }";
    check(&format!("use = 'aggregate'\ngroup_by = ['k']\ncolumns = {columns}"), &wanted);
}

#[test]
fn distinct() {
    let groups = rows_by_key();
    for (keep, kept) in
        [("first", <[usize]>::first as fn(&[usize]) -> Option<&usize>), ("last", <[usize]>::last)]
    {
        let rows = (0..ROWS).filter(|row| kept(&groups[&key(*row)]) == Some(row));
        let wanted = rows.fold("k,n\n".to_owned(), |text, row| text + &format!("{},{row}\n", key(row)));
        check(&format!("use = 'distinct'\nby = ['k']\nkeep = '{keep}'"), &wanted);
    }
}

#[test]
fn sort() {
    let mut rows = Vec::from_iter(0..ROWS);
    rows.sort_by_key(|&row| key(row));
    let wanted = rows.iter().fold("k,n\n".to_owned(), |text, &row| text + &format!("{},{row}\n", key(row)));
    check("use = 'sort'\nby = ['k']", &wanted);
}

#[test]
fn lookup() {
    let groups = rows_by_key();
    let mut wanted = "k,n,m\n".to_owned();
    for row in 0..ROWS {
        groups[&key(row)].iter().for_each(|other| writeln!(wanted, "{},{row},{other}", key(row)).unwrap());
    }
    check(
        "use = 'lookup'\ntable = 'input'\non = { k = 'k' }\nmatches = 'all'\ncolumns = [{ column = 'n', as = 'm' }]",
        &wanted,
    );
}
