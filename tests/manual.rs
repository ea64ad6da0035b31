//! One test for each page of the docs. It runs the page's commands and jobs beside a copy of
//! examples/, compares its quotes with their files, and follows its links.

use std::fs::read_to_string;
use std::path::Path;

use jsonmill_tests::{Outcome, Sandbox, binary, files, project};
use libtest_mimic::{Arguments, Trial};

/// The pages with no example that this test can run or compare, and why. Any other page needs one.
const WITHOUT_EXAMPLES: [(&str, &str); 8] = [
    ("CHANGELOG.md", "it lists changes"),
    ("docs/benchmark.md", "its commands take hours"),
    ("docs/coming-from.md", "it is a glossary"),
    ("docs/connectors.md", "it is an index"),
    ("docs/design.md", "it is about the source"),
    ("docs/functions.md", "suite/expressions.rs writes it, and evaluates its examples"),
    ("docs/python.md", "host/python/tests runs its examples"),
    ("docs/spark.md", "host/python/tests runs its example"),
];

/// The lines of a `sh` block that start so build or install the project, or run its other tests.
const OTHER_TOOLS: [&str; 4] = ["cargo ", "pip ", "python3 .ci/", "tests/"];

/// Stands in for `sqlite3 [-header] FILE QUERY`, so that the tests don't need that program.
const SQLITE3: &str = r#"sqlite3() { python3 -c '
import sqlite3, sys
*flags, file, query = sys.argv[1:]
assert flags in ([], ["-header"]), flags
database = sqlite3.connect(file, isolation_level=None)
rows = database.execute(query)
if flags:
    print("|".join(column[0] for column in rows.description))
for row in rows:
    print("|".join(database.execute("SELECT CAST(? AS TEXT)", [cell]).fetchone()[0] or "" for cell in row))
' "$@"; }"#;

struct Block<'a> {
    language: &'a str,
    text: &'a str,
    /// The file that `<!-- file: PATH -->` above it names.
    quoted: Option<&'a str>,
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let pieces = Vec::from_iter(page.split("```"));
    assert!(pieces.len() % 2 == 1, "a block is never closed");
    let blocks = pieces.chunks_exact(2).map(|pair| {
        let (language, text) = pair[1].split_once('\n').unwrap();
        let quoted = pair[0].trim_end().strip_suffix(" -->").and_then(|rest| rest.rsplit_once("<!-- file: "));
        Block { language, text, quoted: quoted.map(|(_, file)| file) }
    });
    blocks.collect()
}

/// Standard error comes with standard output, as on a terminal.
fn shell(sandbox: &Sandbox, script: &str) -> Outcome {
    let path = binary().parent().unwrap().display().to_string();
    sandbox.shell(&format!("{SQLITE3}; set -e; export PATH={path}:$PATH DATA=.; exec 2>&1; {script}"))
}

fn without_times(text: &str) -> String {
    let shown = text
        .lines()
        .map(|line| line.strip_prefix("done in ").map_or(line, |rest| &rest[rest.find(';').unwrap()..]));
    Vec::from_iter(shown).join("\n")
}

/// Each command must print what stands below it. One whose program is missing fails.
fn check_console(text: &str, sandbox: &Sandbox) {
    assert!(text.starts_with("$ "), "a console block must start with a command:\n{text}");
    for run in format!("\n{}", text.trim_end()).split("\n$ ").skip(1) {
        let (command, wanted) = run.split_once('\n').unwrap_or((run, ""));
        let outcome = shell(sandbox, command);
        assert_eq!(without_times(&outcome.stdout), without_times(wanted), "{command}");
        let shows_failure = wanted.lines().any(|line| line.starts_with("error"));
        assert_eq!(outcome.status != Some(0), shows_failure, "the status of {command}");
    }
}

/// Says whether there was a command to run.
fn check_script(text: &str, sandbox: &Sandbox) -> bool {
    // A walk through a new crate is tried in suite/plugins.rs.
    if text.contains("plugin new") && text.contains("cargo build") {
        return false;
    }
    let text = text.replace("cargo run --", "jsonmill");
    let is_ours = |line: &&str| !OTHER_TOOLS.iter().any(|tool| line.starts_with(tool));
    let lines = Vec::from_iter(text.lines().filter(is_ours));
    shell(sandbox, &lines.join("\n")).succeeds();
    !lines.is_empty()
}

/// A whole job is run, and a part of one is checked.
fn check_job(text: &str, sandbox: &Sandbox) {
    let job: toml::Table = toml::from_str(text).unwrap();
    let is_whole = job.contains_key("input") && job.contains_key("output");
    let input = if job.contains_key("input") { "" } else { "[[input]]\npath = '-'\n" };
    sandbox.write("page.toml", format!("{text}\n{input}"));
    let mut command = sandbox.command(&[if is_whole { "run" } else { "check" }, "page.toml"]);
    Outcome::of(command.env("DATA", "data")).succeeds();
}

/// Says whether there was anything to check.
fn check_block(block: &Block, sandbox: &Sandbox) -> bool {
    if let Some(file) = block.quoted {
        let holds = read_to_string(project().join(file)).unwrap().contains(block.text.trim_end());
        assert!(holds, "{file} doesn't hold:\n{}", block.text);
        return true;
    }
    match block.language {
        "console" => check_console(block.text, sandbox),
        "sh" => return check_script(block.text, sandbox),
        "toml" => check_job(block.text, sandbox),
        "text" | "json" | "mermaid" | "python" | "rust" | "sql" => return false,
        other => panic!("a block in the language `{other}` would go unchecked:\n{}", block.text),
    }
    true
}

fn anchors(page: &str) -> Vec<String> {
    let headings =
        page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !"_- ".contains(c), "")
    };
    headings.map(|heading| anchor(heading).replace(' ', "-")).collect()
}

fn check_links(page: &Path, text: &str) {
    let prose: String = text.split("```").step_by(2).collect();
    let links = Vec::from_iter(prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()));
    for link in links.iter().filter(|link| !link.contains("://")) {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
        assert!(target.exists(), "{link} leads nowhere");
        assert!(
            anchor.is_empty() || anchors(&read_to_string(target).unwrap()).contains(&anchor.to_owned()),
            "{link} has no heading"
        );
    }
}

fn check_page(page: &Path) {
    let text = read_to_string(page).unwrap();
    let sandbox = Sandbox::with(&[]);
    sandbox
        .shell(&format!(
            "tar -C '{}' -c --exclude=target --exclude=out examples | tar -x",
            project().display()
        ))
        .succeeds();
    check_links(page, &text);
    let mut has_example = false;
    for block in blocks(&text) {
        has_example |= check_block(&block, &sandbox);
    }
    let is_excused = WITHOUT_EXAMPLES.iter().any(|(name, _reason)| project().join(name) == page);
    assert!(has_example || is_excused, "the page needs a command, a job or a quote from a file");
}

fn main() {
    let pages = ["", "docs", "docs/connectors", "docs/formats", "docs/steps"]
        .iter()
        .flat_map(|folder| files(folder, "md"));
    let trials = pages.map(|page| {
        Trial::test(page.strip_prefix(project()).unwrap().display().to_string(), move || {
            check_page(&page);
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
