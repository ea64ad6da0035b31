//! Links, streams, pipes and other programs at the files that a job reads and writes.

use std::io::{BufRead, BufReader, Read, Write};

use jsonmill_tests::{Outcome, Sandbox};

const INPUT: &str = "[[input]]\npath = 'in.jsonl'\n";

fn sandbox(rest_of_job: &str) -> Sandbox {
    Sandbox::with(&[("job.toml", &[INPUT, rest_of_job].concat()), ("in.jsonl", "1\n2\n")])
}

#[test]
fn an_input_is_never_emptied_under_another_name() {
    for writer in ["[rejects]\npath = 'FILE'", "[[output]]\npath = 'FILE'\nlive = true"] {
        for (file, script) in [
            ("in.jsonl", "$JSONMILL run job.toml - < in.jsonl"),
            ("link.jsonl", "ln in.jsonl link.jsonl; $JSONMILL run job.toml"),
        ] {
            let sandbox = sandbox(&writer.replace("FILE", file));
            sandbox.shell(script).fails(2, "is also an input");
            assert_eq!(sandbox.read("in.jsonl"), "1\n2\n");
        }
    }
    sandbox("").shell("$JSONMILL run job.toml >> in.jsonl").fails(2, "is also an input");
    let by_value = sandbox("[[output]]\npath = '{json}.jsonl'\nlive = true");
    by_value.shell("ln in.jsonl 2.jsonl; $JSONMILL run job.toml").fails(1, "is also an input");
    assert_eq!(by_value.read("in.jsonl"), "1\n2\n");
}

#[test]
fn an_open_stream_is_written_where_it_stands() {
    let sandbox = sandbox("[[output]]\npath = '/dev/stdout'\nformat = 'csv'\n[rejects]\npath = '/dev/fd/3'");
    ["out", "err", "three"].iter().for_each(|log| sandbox.write(log, "before\n"));
    sandbox.write("in.jsonl", "1\n{\n");
    sandbox.shell("$JSONMILL run job.toml -q --report /dev/stderr >> out 2>> err 3>> three").succeeds();
    assert_eq!(sandbox.read("out"), "before\njson\n1\n");
    assert!(sandbox.read("err").starts_with("before\n{\n  \"status\": \"ok\""));
    assert!(sandbox.read("three").starts_with("before\n{\"step\":\"output\""));
}

#[test]
fn a_dangling_link_is_followed() {
    for name in ["out.csv", "out.sqlite"] {
        let sandbox = sandbox(&format!("[[output]]\npath = '{name}'"));
        sandbox.shell(&format!("ln -s far/target {name}; $JSONMILL run job.toml")).succeeds();
        assert!(sandbox.path(name).is_symlink() && sandbox.path("far/target").is_file());
    }
}

#[test]
fn only_standard_output_may_lose_its_reader() {
    for format in ["jsonl", "arrow"] {
        let sandbox = sandbox(&format!("[[output]]\npath = 'fifo'\nformat = '{format}'"));
        sandbox.write("in.jsonl", "1\n".repeat(200_000));
        sandbox.shell("mkfifo fifo; head -c 1 fifo & $JSONMILL run job.toml").fails(1, "its reader has gone");
    }
}

#[test]
fn an_input_that_shrinks_fails_the_run() {
    let sandbox = sandbox("");
    sandbox.write("in.jsonl", format!("\"{}\"\n", "x".repeat(1021)).repeat(40_000));
    let mut child = sandbox.command(&["run", "job.toml", "--threads", "1"]).spawn().unwrap();
    // The run waits for its reader, far from the input's end.
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    std::fs::File::options()
        .write(true)
        .open(sandbox.path("in.jsonl"))
        .unwrap()
        .set_len(30_000 << 10)
        .unwrap();
    Outcome::from(child.wait_with_output().unwrap()).fails(1, "was truncated");
}

#[test]
fn a_new_database_never_replaces_one_that_appeared_meanwhile() {
    let append = "[[output]]\npath = 'o.sqlite'\ntable = 't'\nif_exists = 'append'\n";
    // The lock on a second database holds the run up, between making its first and publishing it.
    let sandbox = sandbox(&format!("{append}{}", append.replace("o.sqlite", "held.sqlite")));
    let holder = rusqlite::Connection::open(sandbox.path("held.sqlite")).unwrap();
    holder.execute_batch("CREATE TABLE t (json); BEGIN IMMEDIATE").unwrap();
    let run = sandbox.command(&["run", "job.toml"]).stderr(std::process::Stdio::piped()).spawn().unwrap();
    sandbox.shell("timeout 60 bash -c 'until ls .jsonmill-*.tmp; do sleep 0.01; done'").succeeds();
    sandbox.execute("o.sqlite", "CREATE TABLE t (json); INSERT INTO t VALUES (0)");
    drop(holder);
    Outcome::from(run.wait_with_output().unwrap()).succeeds();
    assert_eq!(sandbox.query("o.sqlite", "SELECT json FROM t"), ["0", "1", "2"]);
    assert_eq!(sandbox.query("held.sqlite", "SELECT json FROM t"), ["1", "2"]);
}

#[test]
fn the_log_of_a_deleted_database_is_not_played_into_a_new_one() {
    let sandbox = sandbox("[[output]]\npath = 'o.sqlite'\ntable = 't'");
    let old = rusqlite::Connection::open(sandbox.path("old.sqlite")).unwrap();
    old.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (json); INSERT INTO t VALUES ('old')")
        .unwrap();
    std::fs::copy(sandbox.path("old.sqlite-wal"), sandbox.path("o.sqlite-wal")).unwrap();
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.query("o.sqlite", "SELECT * FROM t"), ["1", "2"]);
}

#[test]
fn a_full_disk_leaves_no_journal() {
    let sandbox = sandbox("[[output]]\npath = 'o.sqlite'\ntable = 't'");
    sandbox.run(&[]).succeeds();
    // The rows wait in a spool, which must fit; SQLite's cache must not.
    sandbox.write("in.jsonl", format!("\"{}\"\n", "x".repeat(2100)).repeat(7000));
    sandbox.shell("ulimit -f 20000; $JSONMILL run job.toml").fails(1, "o.sqlite");
    assert_eq!(sandbox.list("."), ["in.jsonl", "job.toml", "o.sqlite"]);
    assert_eq!(sandbox.query("o.sqlite", "SELECT * FROM t"), ["1", "2"]);
}

#[test]
fn a_lookup_reads_its_table_before_a_pipe() {
    let job = "[[input]]\npath = '-'\n[[input]]\nname = 'names'\npath = 'names.csv'\n\
        [[step]]\nuse = 'lookup'\ntable = 'names'\non = { json = 'id' }\ncolumns = ['name']\n\
        [[output]]\nfrom = ['lookup', 'lookup.rejected']\npath = '-'\nvalue = 'name'";
    let sandbox = Sandbox::with(&[("job.toml", job), ("names.csv", "id,name\n1,one\n")]);
    let mut bounded = std::process::Command::new("timeout");
    bounded.arg("20").arg(jsonmill_tests::binary()).args(["run", "job.toml"]);
    let mut child = sandbox.prepare(bounded).stdin(std::process::Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"1\n").unwrap();
    let mut first = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut first).unwrap();
    assert_eq!(first, "\"one\"\n");
    Outcome::from(child.wait_with_output().unwrap()).succeeds();
}

#[test]
fn a_long_zstd_window_is_read() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(30).unwrap();
    encoder.write_all(b"7\n").unwrap();
    let sandbox = sandbox("");
    sandbox.write("in.jsonl", encoder.finish().unwrap());
    assert_eq!(sandbox.run(&[]).succeeds().stdout, "{\"json\":7}\n");
}

#[test]
fn a_glob_gives_each_file_once_and_under_its_own_name() {
    let sandbox = Sandbox::with(&[("d/v/v/x.csv", "n\n1\n"), ("elsewhere/y.csv", "n\n2\n")]);
    let links =
        "ln -s v d/latest; ln -s . d/self; ln -s .. d/v/up; ln -s x.csv d/v/v/a.csv; ln -s ../elsewhere d/w";
    sandbox.shell(links).succeeds();
    let own = "{\"n\":\"1\",\"file\":\"d/v/v/x.csv\"}\n";
    let both = format!("{own}{{\"n\":\"2\",\"file\":\"d/w/y.csv\"}}\n");
    for (glob, wanted) in
        [("d/**/*.csv", &*both), ("**/v/**/*.csv", &both.replace("d/w", "d/v/up/w")), ("d/*/v/*.csv", own)]
    {
        sandbox.write("job.toml", format!("[[input]]\npath = '{glob}'\nfile_column = 'file'"));
        let mut rows =
            Vec::from_iter(sandbox.run(&[]).succeeds().stdout.lines().map(|row| format!("{row}\n")));
        rows.sort();
        assert_eq!(rows.concat(), wanted, "{glob}");
    }
}

#[test]
fn a_broken_file_of_one_value_gets_one_warning_whoever_rejects_it() {
    let sandbox =
        Sandbox::with(&[("in/bad.json", "{\n\"a\": oops\n}\n"), ("in/good.json", "{\n\"a\": \"x\"\n}\n")]);
    let step = "[[step]]\nname = 'take'\nuse = 'select'\ncolumns = [{ as = 'a', expr = 'json.a', type = 'integer' }]\n";
    let diverted = format!("{step}[[output]]\nfrom = 'take.rejected'\npath = 'out.jsonl'");
    let two_outputs = "[[output]]\npath = 'a.jsonl'\n[[output]]\npath = 'b.jsonl'";
    for rest in [step, &diverted, two_outputs] {
        sandbox.write("job.toml", format!("[rejects]\n[[input]]\npath = 'in/*.json'\n{rest}"));
        let stderr = sandbox.run(&[]).succeeds().stderr;
        assert_eq!(stderr.matches("its first value is broken").count(), 1, "{stderr}");
        assert!(stderr.contains("bad.json: its first value is broken, so all its 3 lines"), "{stderr}");
    }
}
