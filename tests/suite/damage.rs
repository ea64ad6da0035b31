//! Seeded damage to every kind of input, and a failed write at every stage of every kind of output.
//!
//! The outcome is the clean result, an accounted reject, or a failure that leaves the old outputs.

use std::io::Write;

use jsonmill_tests::{Outcome, Sandbox, gzip};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

const ROWS: usize = 120;
const JOB: &str = "[[input]]\n[[output]]\npath = 'out.jsonl'\n[rejects]\npath = 'rejects.jsonl'";

fn lines(line: impl Fn(usize) -> String) -> String {
    (0..ROWS).map(|n| line(n * 7919) + "\n").collect()
}

fn zstd(text: &str) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    Flip { at: usize, bit: u8 },
    Cut { length: usize },
    Append(&'static [u8]),
}

impl Damage {
    fn all(length: usize) -> Vec<Damage> {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[length as u8; 32]);
        let mut all =
            vec![Damage::Append(&[0; 9]), Damage::Append(b"\xFFjunk{"), Damage::Cut { length: length - 1 }];
        for _ in 0..12 {
            all.push(Damage::Flip { at: random.random_range(0..length), bit: random.random_range(0..8) });
            all.push(Damage::Cut { length: random.random_range(4..length) });
        }
        all
    }

    fn apply(self, mut bytes: Vec<u8>) -> Vec<u8> {
        match self {
            Damage::Flip { at, bit } => bytes[at] ^= 1 << bit,
            Damage::Cut { length } => bytes.truncate(length),
            Damage::Append(more) => bytes.extend(more),
        }
        bytes
    }
}

struct Ran {
    rows: Vec<String>,
    rejects: usize,
}

/// `None` after a failure, which must be a plain one.
fn run(sandbox: &Sandbox, name: &str, bytes: &[u8], context: &str) -> Option<Ran> {
    sandbox.write(name, bytes);
    sandbox.write("out.jsonl", "old");
    let outcome = sandbox.run(&[name]);
    if outcome.status == Some(0) {
        let rows = sandbox.read("out.jsonl").lines().map(str::to_owned).collect();
        return Some(Ran { rows, rejects: sandbox.rows("rejects.jsonl").len() });
    }
    assert!(
        !outcome.stderr.contains("panicked") && !outcome.stderr.contains("internal"),
        "{context}: {outcome:?}"
    );
    assert_eq!((outcome.status, &*sandbox.read("out.jsonl")), (Some(1), "old"), "{context}: {outcome:?}");
    assert!(outcome.stderr.contains(name), "{context}: {outcome:?}");
    None
}

fn texts() -> Vec<(&'static str, String)> {
    let object = |n| format!("{{\"id\":{n},\"name\":\"n{n}\"}}");
    vec![
        ("jsonl", lines(object)),
        ("json", lines(object)),
        ("json5", lines(|n| format!("{{id:{n},name:'n{n}'}}"))),
        ("csv", "id,name\n".to_owned() + &lines(|n| format!("{n},n{n}"))),
        ("tsv", "id\tname\n".to_owned() + &lines(|n| format!("{n}\tn{n}"))),
        ("txt", lines(|n| format!("line {n}"))),
    ]
}

/// A checksum covers these, so no altered row may ever be published.
#[test]
fn damage_to_compressed_data_never_passes() {
    for (format, text) in texts() {
        for (ending, whole) in [("gz", gzip(&text)), ("zst", zstd(&text))] {
            let sandbox = Sandbox::with(&[("job.toml", JOB)]);
            let name = format!("in.{format}.{ending}");
            let clean = run(&sandbox, &name, &whole, &name).unwrap().rows;
            assert_eq!(clean.len(), ROWS);
            for damage in Damage::all(whole.len()) {
                let context = format!("{name}, {damage:?}");
                if let Some(Ran { rows, rejects }) =
                    run(&sandbox, &name, &damage.apply(whole.clone()), &context)
                {
                    assert!(rows == clean && rejects == 0, "{context}");
                }
            }
        }
    }
}

/// Nothing tells a changed letter from a true one here, but the damage must stay where it is.
#[test]
fn damage_to_plain_text_costs_no_other_row_in_silence() {
    for (format, text) in texts() {
        let sandbox = Sandbox::with(&[("job.toml", JOB)]);
        let name = format!("in.{format}");
        let clean = run(&sandbox, &name, text.as_bytes(), &name).unwrap().rows;
        for damage in Damage::all(text.len()) {
            let context = format!("{name}, {damage:?}");
            let bytes = damage.apply(text.clone().into());
            let Some(Ran { rows, rejects }) = run(&sandbox, &name, &bytes, &context) else { continue };
            let header_lines = text.lines().count() - ROWS;
            let whole =
                bytes.iter().filter(|&&byte| byte == b'\n').count().saturating_sub(header_lines).min(ROWS);
            let is_in_header = matches!(damage, Damage::Flip { at, .. } if header_lines > 0 && at < 8);
            let kept =
                if is_in_header { rows.len() } else { rows.iter().filter(|row| clean.contains(row)).count() };
            assert!(kept + 1 >= whole || rejects > 0, "{context}");
            assert!(is_in_header || rows.len() - kept <= 2, "{context}");
        }
    }
}

/// These have no checksum unless their writer adds one, so only cuts and additions must be noticed.
#[test]
fn damage_to_columnar_files_is_a_plain_failure() {
    for name in ["in.parquet", "in.arrow"] {
        let job =
            format!("[[input]]\npath = 'in.csv'\ntypes = {{ id = 'integer' }}\n[[output]]\npath = '{name}'");
        let sandbox = Sandbox::with(&[("job.toml", &job), ("in.csv", &texts()[3].1)]);
        sandbox.run(&[]).succeeds();
        sandbox.write("job.toml", JOB);
        let whole = std::fs::read(sandbox.path(name)).unwrap();
        let clean = run(&sandbox, name, &whole, name).unwrap().rows;
        for damage in Damage::all(whole.len()) {
            let context = format!("{name}, {damage:?}");
            if let Some(Ran { rows, rejects }) = run(&sandbox, name, &damage.apply(whole.clone()), &context) {
                assert_eq!(rows.len() + rejects, ROWS, "{context}");
                assert!(rows == clean || matches!(damage, Damage::Flip { .. }), "{context}");
            }
        }
    }
}

#[test]
fn zeros_pad_a_whole_member_and_no_other() {
    let sandbox = Sandbox::with(&[("job.toml", JOB)]);
    for (name, member) in [("in.jsonl.gz", gzip("1\n")), ("in.jsonl.zst", zstd("1\n"))] {
        let padded = [&member[..], &member, &[0; 99]].concat();
        assert_eq!(run(&sandbox, name, &padded, name).unwrap().rows.len(), 2);
        for kept in 0..member.len() - 4 {
            assert!(run(&sandbox, name, &member[..kept], name).is_none(), "{name}, {kept}");
            let zeroed = [&member[..kept], &[0; 99]].concat();
            assert!(run(&sandbox, name, &zeroed, name).is_none(), "{name}, {kept} and zeros");
        }
    }
}

#[test]
fn an_arrow_stream_is_read_to_its_end_marker_and_nothing_follows_that() {
    const MARKER_BYTES: usize = 8;
    let job = "[[input]]\npath = 'in.csv'\n[[output]]\npath = 'in.arrows'";
    let sandbox = Sandbox::with(&[("job.toml", job), ("in.csv", "n\n1\n")]);
    sandbox.run(&[]).succeeds();
    sandbox.write("job.toml", JOB);
    let whole = std::fs::read(sandbox.path("in.arrows")).unwrap();
    assert_eq!(run(&sandbox, "in.arrows", &whole, "whole").unwrap().rows.len(), 1);
    assert!(run(&sandbox, "in.arrows", &whole[..whole.len() - MARKER_BYTES], "cut").is_none());
    assert!(run(&sandbox, "in.arrows", &whole.repeat(2), "joined").is_none());
}

fn write_columnar(sandbox: &Sandbox, name: &str, table: &str) -> Vec<u8> {
    sandbox.write("in.csv", table);
    sandbox.write("write.toml", format!("[[input]]\npath = 'in.csv'\n[[output]]\npath = '{name}'"));
    sandbox.jsonmill(&["run", "write.toml"]).succeeds();
    std::fs::read(sandbox.path(name)).unwrap()
}

#[test]
fn joined_columnar_files_are_refused() {
    let sandbox = Sandbox::with(&[("job.toml", JOB)]);
    for name in ["in.parquet", "in.arrow"] {
        let files = ["id,name\n", "id,name\n1,PAR1PAR1\n", &texts()[3].1]
            .map(|table| write_columnar(&sandbox, name, table));
        for first in &files {
            assert!(run(&sandbox, name, first, name).is_some());
            for second in &files {
                for kept in [first.len(), first.len() / 2] {
                    sandbox.write(name, [&first[..kept], second].concat());
                    sandbox.run(&[name]).fails(1, "several files joined");
                }
            }
        }
    }
}

#[test]
fn a_columnar_file_of_no_bytes_fails() {
    for name in ["in.parquet", "in.arrow", "in.arrows"] {
        Sandbox::with(&[("job.toml", JOB), (name, "")]).run(&[name]).fails(1, "it has no bytes");
    }
}

#[test]
fn no_changed_byte_of_a_parquet_footer_panics() {
    let sandbox = Sandbox::with(&[("job.toml", JOB)]);
    let whole = write_columnar(&sandbox, "in.parquet", "n\n1\n");
    // The lowest bit of a number is its sign. The columns' offsets come early in the footer.
    let footer_length = u32::from_le_bytes(whole[whole.len() - 8..][..4].try_into().unwrap()) as usize;
    for at in (whole.len() - 8 - footer_length..whole.len()).take(100) {
        let damage = Damage::Flip { at, bit: 0 };
        run(&sandbox, "in.parquet", &damage.apply(whole.clone()), &format!("{damage:?}"));
    }
}

#[test]
fn a_failed_write_leaves_every_old_output() {
    let formats = ["csv", "jsonl.gz", "json.zst", "parquet", "arrow", "sqlite", "xlsx"];
    for name in formats.into_iter().flat_map(|format| [format!("all.{format}"), format!("{{odd}}.{format}")])
    {
        let job = format!(
            "[[input]]\npath = 'in.csv'\n[[output]]\npath = 'out/first.csv'\ncolumns = ['odd']\n[[output]]\npath = 'out/{name}'"
        );
        let table = |rows: u64| {
            (0..rows).fold("odd,n\n".to_owned(), |text, n| {
                text + &format!("{},{:x}\n", n % 2, (n * 7919).wrapping_pow(5))
            })
        };
        let sandbox = Sandbox::with(&[("job.toml", &job), ("in.csv", &table(2))]);
        let snapshot = || {
            Vec::from_iter(
                sandbox
                    .list("out")
                    .into_iter()
                    .map(|file| (std::fs::read(sandbox.path("out").join(&file)).unwrap(), file)),
            )
        };
        sandbox.run(&[]).succeeds();
        let old = snapshot();
        sandbox.write("in.csv", table(3000));
        let assert_unchanged = |outcome: Outcome, stage: &str| {
            assert!(
                outcome.status == Some(1) && !outcome.stderr.contains("panicked"),
                "{name}, {stage}: {outcome:?}"
            );
            assert!(snapshot() == old, "{name}, {stage}: {:?}", sandbox.list("out"));
        };

        sandbox.write("blocked.toml", format!("{job}\n[[output]]\npath = 'in.csv/x.parquet'"));
        assert_unchanged(sandbox.jsonmill(&["run", "blocked.toml"]), "creating");
        sandbox.write("full.toml", format!("{job}\n[[output]]\npath = '/dev/full'\nformat = 'xlsx'"));
        assert_unchanged(sandbox.jsonmill(&["run", "full.toml"]), "completing");
        // The limit rises past the head, the rows and the tail, until the run succeeds.
        for kibibytes in std::iter::successors(Some(0), |size| Some(size + size / 3 + 1)) {
            let outcome = sandbox.shell(&format!("ulimit -f {kibibytes}; $JSONMILL run job.toml"));
            if outcome.status == Some(0) {
                break;
            }
            assert_unchanged(outcome, &format!("{kibibytes} KiB"));
        }
        let limited = snapshot();
        sandbox.run(&[]).succeeds();
        assert!(limited != old && (limited == snapshot() || name.ends_with("sqlite")), "{name}");
    }
}
