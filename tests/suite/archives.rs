//! Zip and tar archives, whole, damaged and hostile.

use std::io::{Cursor, Write};

use jsonmill_tests::{Dice, Sandbox, gzip};

const JOB: &str = "[[input]]\nfile_column = 'file'\n[limits]\nrecord_bytes = 100000";

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn members_have_their_own_formats_and_names() {
    let sandbox = Sandbox::with(&[("job.toml", JOB), ("d/b.jsonl", "1\n2\n"), ("d/.hidden", "?")]);
    sandbox.write("d/a.json.gz", gzip("[\n3]"));
    let rows = |archive: &str| {
        format!(
            "{{\"json\":1,\"file\":\"{archive}/d/b.jsonl\"}}\n{{\"json\":2,\"file\":\"{archive}/d/b.jsonl\"}}\n\
             {{\"json\":[3],\"file\":\"{archive}/d/a.json.gz\"}}\n"
        )
    };
    for archive in ["in.tar", "in.tgz", "in.tar.gz"] {
        let script =
            format!("tar caf {archive} d/b.jsonl d/.hidden d/a.json.gz; $JSONMILL run job.toml {archive}");
        assert_eq!(sandbox.shell(&script).succeeds().stdout, rows(archive));
    }
    let piped = sandbox.shell("cat in.tgz | $JSONMILL query '$' --members '*.jsonl'");
    assert_eq!(piped.succeeds().stdout, "1\n2\n");
}

#[test]
fn a_member_is_never_unpacked_by_its_own_name() {
    let sandbox = Sandbox::with(&[("sub/job.toml", JOB)]);
    sandbox.write("sub/in.zip", zip(&[("../escaped.json", b"1"), ("__MACOSX/._a.json", b"?")]));
    let outcome = sandbox.shell("cd sub; TMPDIR=. $JSONMILL run job.toml in.zip").succeeds();
    assert_eq!((outcome.stdout.lines().count(), sandbox.list(".")), (1, vec!["sub".to_owned()]));
}

#[test]
fn a_member_that_expands_without_bound_meets_the_limit() {
    let sandbox = Sandbox::with(&[("job.toml", JOB)]);
    sandbox.write("in.zip", zip(&[("a.jsonl", &vec![b'1'; 20 << 20])]));
    sandbox.run(&["in.zip"]).fails(1, "record_bytes");
}

#[test]
fn a_damaged_archive_gives_the_clean_rows_or_fails() {
    let lines: String = (0..300).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    let sandbox = Sandbox::with(&[("job.toml", "[[input]]"), ("a.jsonl", &lines), ("b.jsonl", &lines)]);
    sandbox.write("whole.zip", zip(&[("a.jsonl", lines.as_bytes()), ("b.jsonl", lines.as_bytes())]));
    sandbox.shell("tar czf whole.tgz a.jsonl b.jsonl").succeeds();
    let clean = sandbox.run(&["whole.zip"]).succeeds().stdout;
    let mut dice = Dice::seeded(1);
    for extension in ["zip", "tgz"] {
        let whole = std::fs::read(sandbox.path(&format!("whole.{extension}"))).unwrap();
        for _ in 0..150 {
            let mut damaged = whole.clone();
            let at = dice.below(whole.len() as u64) as usize;
            if dice.one_in(4) {
                damaged.truncate(at);
            } else {
                damaged[at] ^= 1 << dice.below(8);
            }
            let name = format!("in.{extension}");
            sandbox.write(&name, damaged);
            let outcome = sandbox.run(&[&name]);
            let is_clean = outcome.status == Some(0) && outcome.stdout == clean;
            assert!(is_clean || outcome.status == Some(1), "{name} at {at}: {}", outcome.stderr);
        }
    }
}

#[test]
fn every_member_is_read_or_the_job_fails() {
    let sandbox = Sandbox::with(&[("a.jsonl", "1\n"), ("d/b.jsonl", "2\n")]);
    let query = |name: &str| sandbox.jsonmill(&["query", "$", name]);
    let script = "tar czf a.tgz a.jsonl; tar czf b.tgz d; cat a.tgz b.tgz > joined.tgz; tar cf dot.tar a.jsonl d/./b.jsonl";
    sandbox.shell(script).succeeds();
    for name in ["joined.tgz", "dot.tar"] {
        assert_eq!(query(name).succeeds().stdout, "1\n2\n", "{name}");
    }

    let mut zeroed = std::fs::read(sandbox.path("dot.tar")).unwrap();
    zeroed[1024..1536].fill(0);
    sandbox.write("zeroed.tar", zeroed);
    query("zeroed.tar").fails(1, "block of zeros");

    // The library writes no name twice.
    let mut twice = zip(&[("a.jsonl", b"1"), ("b.jsonl", b"2")]);
    while let Some(at) = twice.windows(7).position(|name| name == b"b.jsonl") {
        twice[at] = b'a';
    }
    sandbox.write("twice.zip", twice);
    query("twice.zip").fails(1, "two files named a.jsonl");
    sandbox.write("joined.zip", [zip(&[("a.jsonl", b"1")]), zip(&[("b.jsonl", b"2")])].concat());
    query("joined.zip").fails(1, "joined");
}

#[test]
fn a_zip_is_read_in_the_order_of_a_glob() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write(
        "in.zip",
        zip(&[("day-10.json", b"10"), ("_temporary/day-9.json", b"0"), ("day-9.json", b"9")]),
    );
    assert_eq!(sandbox.jsonmill(&["query", "$", "in.zip"]).succeeds().stdout, "9\n10\n");
}
