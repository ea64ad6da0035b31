//! Steps with state give the same bytes on any threads, in memory or on disk.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use jsonmill_tests::Sandbox;

const ROWS: usize = 12_000;

fn key(row: usize) -> usize {
    row * row % 4999
}

fn check(step: &str, wanted: &str) {
    let table = (0..ROWS).fold("k,n\n".to_owned(), |text, row| text + &format!("{},{row}\n", key(row)));
    let sandbox = Sandbox::with(&[("in.csv", &table)]);
    for (memory, threads, rows) in
        [(48 << 20, "1", "8192"), (48 << 20, "4", "50"), (20_000, "1", "900"), (20_000, "3", "70")]
    {
        let input = "[[input]]\npath = 'in.csv'\ntypes = { k = 'integer', n = 'integer' }";
        sandbox.write(
            "job.toml",
            format!(
                "{input}\n[[step]]\n{step}\n[[output]]\npath = 'out.csv'\n[limits]\nmemory_bytes = {memory}"
            ),
        );
        sandbox.run(&["--threads", threads, "--batch-rows", rows]).succeeds();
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
    let (groups, mut wanted) = (rows_by_key(), "k,total,kinds,all\n".to_owned());
    for row in (0..ROWS).filter(|&row| groups[&key(row)][0] == row) {
        let rows = &groups[&key(row)];
        let (total, kinds) =
            (rows.iter().sum::<usize>(), HashSet::<_>::from_iter(rows.iter().map(|row| row % 3)).len());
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
fn lookup() {
    let (groups, mut wanted) = (rows_by_key(), "k,n,m\n".to_owned());
    for row in 0..ROWS {
        groups[&key(row)].iter().for_each(|other| writeln!(wanted, "{},{row},{other}", key(row)).unwrap());
    }
    check(
        "use = 'lookup'\ntable = 'input'\non = { k = 'k' }\nmatches = 'all'\ncolumns = [{ column = 'n', as = 'm' }]",
        &wanted,
    );
}
