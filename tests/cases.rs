//! The cases in cases/*.toml, each run in several ways, and the whole messages in diagnostics/.
//!
//! With `UPDATE_DIAGNOSTICS=1`, the messages are written rather than compared.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use jsonmill_sdk::json::Scanned;
use jsonmill_tests::{Outcome, Sandbox, Warehouse, built, files};
use libtest_mimic::{Arguments, Trial};
use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    /// The text of job.toml.
    job: String,
    /// Default: `run job.toml`.
    args: Option<Vec<String>>,
    /// Files to create, as text and as hex.
    files: BTreeMap<String, String>,
    hex: BTreeMap<String, String>,
    stdin: String,
    exit: i32,
    stdout: Option<String>,
    /// Texts that standard error holds, in any case.
    stderr: Vec<String>,
    /// Files and their exact text.
    expect: BTreeMap<String, String>,
    absent: Vec<String>,
    /// For a JSON Lines file or `-`: members that each of its rows has.
    rows: BTreeMap<String, Vec<String>>,
    /// For a SQLite file: a script to run first.
    prepare: BTreeMap<String, String>,
    /// For a SQLite file: queries and their rows, with `|` between cells.
    sql: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    /// Texts that standard error doesn't hold.
    silent: Vec<String>,
    /// It uses what only SQLite has, so it isn't run on PostgreSQL too.
    needs_sqlite: bool,
    /// For queries of `sql`: the rows that PostgreSQL gives, where it spells them otherwise.
    postgres: BTreeMap<String, Vec<String>>,
    /// Further runs in the same folder.
    then: Vec<Case>,
}

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

/// PostgreSQL's tables and indexes, as SQLite lists its own.
const POSTGRES_CATALOG: &str = "(select tablename as name, 'table' as type from pg_tables where schemaname = 'public'
    union select indexname, 'index' from pg_indexes where schemaname = 'public' and indexname !~ '^_jsonmill') as catalog";

impl Case {
    fn run(&self, flags: &[&str]) {
        let sandbox = Sandbox::with(&[]);
        for run in [self].into_iter().chain(&self.then) {
            run.run_in(&sandbox, flags);
        }
    }

    /// With a server in place of o.sqlite.
    fn run_on(&self, warehouse: &Warehouse) {
        for run in [self].into_iter().chain(&self.then) {
            let on_server = |job: &String| {
                job.replace("../o.sqlite", "o.sqlite").replace("path = \"o.sqlite\"", &warehouse.output())
            };
            let job = on_server(&run.job);
            let files = run.files.iter().map(|(name, text)| (name.clone(), on_server(text))).collect();
            let args = run
                .args
                .clone()
                .map(|all| all.iter().map(|one| one.replace("o.sqlite", &warehouse.destination())).collect());
            run.prepare.values().for_each(|script| _ = warehouse.rows(script));
            Case { job, args, files, prepare: BTreeMap::new(), sql: BTreeMap::new(), ..run.clone() }
                .run_in(&warehouse.sandbox, &[]);
            for (query, wanted) in run.sql.values().flatten() {
                let wanted = run.postgres.get(query).unwrap_or(wanted);
                let query = query.replace("sqlite_master", POSTGRES_CATALOG);
                assert_eq!(&warehouse.rows(&query), wanted, "{query}");
            }
        }
    }

    fn run_in(&self, sandbox: &Sandbox, flags: &[&str]) {
        if !self.job.is_empty() || !sandbox.path("job.toml").exists() {
            sandbox.write("job.toml", &self.job);
        }
        sandbox.write(".stdin", &self.stdin);
        self.prepare.iter().for_each(|(database, script)| sandbox.execute(database, script));
        self.files.iter().for_each(|(name, text)| sandbox.write(name, text));
        for (name, hex) in &self.hex {
            sandbox.write(
                name,
                Vec::from_iter(
                    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()),
                ),
            );
        }
        let arguments = self
            .args
            .as_ref()
            .map_or(vec!["run", "job.toml"], |given| given.iter().map(String::as_str).collect());
        let mut command = sandbox.command(&arguments);
        // Every command takes plugins, but only these have threads and batches.
        let takes_flags = flags.contains(&"--plugin") || ["run", "tabulate", "infer"].contains(&arguments[0]);
        let has_own = flags.iter().any(|flag| flag.starts_with("--") && arguments.contains(flag));
        if takes_flags && !has_own {
            command.args(flags);
        }
        command.stdin(fs::File::open(sandbox.path(".stdin")).unwrap());
        let outcome = Outcome::of(&mut command);

        let context = format!("with {flags:?}: {}", outcome.stderr);
        let read = |name: &str| if name == "-" { outcome.stdout.clone() } else { sandbox.read(name) };
        assert_eq!(outcome.status, Some(self.exit), "{context}");
        self.stdout.iter().for_each(|wanted| assert_eq!(&outcome.stdout, wanted, "{context}"));
        self.stderr.iter().for_each(|text| {
            assert!(outcome.stderr.to_lowercase().contains(&text.to_lowercase()), "no `{text}` {context}")
        });
        self.expect.iter().for_each(|(name, wanted)| assert_eq!(&read(name), wanted, "{name} {context}"));
        self.absent.iter().for_each(|name| assert!(!sandbox.path(name).exists(), "{name} exists {context}"));
        self.silent.iter().for_each(|text| assert!(!outcome.stderr.contains(text), "`{text}` {context}"));
        for (database, queries) in &self.sql {
            for (query, wanted) in queries {
                assert_eq!(&sandbox.query(database, query), wanted, "{query} {context}");
            }
        }
        for (name, wanted) in &self.rows {
            assert_eq!(read(name).lines().count(), wanted.len(), "{name} {context}");
            for (row, members) in read(name).lines().zip(wanted) {
                // Only the members that are asked about are parsed, since others may hold numbers of any size.
                let scanned = Scanned::parse(row).unwrap();
                let members = members.parse::<Json>().unwrap();
                for (key, value) in members.as_object().unwrap() {
                    let found = scanned.root().get(key).map(|found| found.source().parse::<Json>().unwrap());
                    assert_eq!(found.as_ref(), Some(value), "{row} {context}");
                }
            }
        }
    }
}

fn check_message(job: &Path) {
    let sandbox = Sandbox::with(&[("job.toml", &fs::read_to_string(job).unwrap())]);
    sandbox.write("in.jsonl", "{\"id\":1,\"items\":[{\"sku\":\"a\",\"qty\":2}]}\n{\"id\":2,\"items\":[{\"sku\":\"b\",\"qty\":\"few\"}]}\n");
    sandbox.write("broken.json", "{\"id\": 1}\n{\n  \"id\": 2,,\n}\n");
    sandbox.write(
        "wrong.hen",
        "tableName: items\ntableDriverSpecification: $.items[*]\nsku @.sku\nfieldTyp: string\n",
    );
    let message = sandbox.run(&["--quiet", "--deny-warnings"]).stderr;
    let golden = job.with_extension("txt");
    if std::env::var_os("UPDATE_DIAGNOSTICS").is_some() {
        fs::write(&golden, &message).unwrap();
    }
    assert_eq!(message, fs::read_to_string(golden).unwrap());
}

fn main() {
    let mut trials = Vec::new();
    let stem = |file: &Path| file.file_stem().unwrap().display().to_string();
    for file in files("tests/cases", "toml") {
        for case in toml::from_str::<Cases>(&fs::read_to_string(&file).unwrap()).unwrap().case {
            let is_load = ["loads", "ownership", "changes"].contains(&stem(&file).as_str());
            if is_load && !case.needs_sqlite && case.then.iter().chain([&case]).any(|run| !run.sql.is_empty())
            {
                let case = case.clone();
                let trial = Trial::test(format!("needs tests/servers: {}", case.name), move || {
                    case.run_on(&Warehouse::postgres());
                    case.run_on(&Warehouse::pgbouncer());
                    Ok(())
                });
                trials.push(trial.with_ignored_flag(true));
            }
            trials.push(Trial::test(format!("{}: {}", stem(&file), case.name), move || {
                case.run(&[]);
                case.run(&["--threads", "1", "--batch-rows", "1"]);
                case.run(&["--threads", "4", "--batch-rows", "2", "--document-bytes", "4"]);
                case.run(&["--no-builtin-plugins", "--plugin", built().to_str().unwrap()]);
                Ok(())
            }));
        }
    }
    for job in files("tests/diagnostics", "toml") {
        trials.push(Trial::test(format!("diagnostics: {}", stem(&job)), move || {
            check_message(&job);
            Ok(())
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
