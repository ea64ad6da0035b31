//! One test for each page of the docs. It runs the page's commands and jobs beside a copy of
//! examples/, compares its quotes with their files, and follows its links.

use std::fs::read_to_string;
use std::path::Path;

use jsonmill_tests::{Outcome, Sandbox, binary, files, project};
use libtest_mimic::{Arguments, Trial};

struct Block<'a> {
    language: &'a str,
    text: &'a str,
    /// The file that `<!-- file: PATH -->` above it names.
    quoted: Option<&'a str>,
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let pieces = Vec::from_iter(page.split("```"));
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
    sandbox.shell(&format!("set -e; export PATH={path}:$PATH DATA=.; exec 2>&1; {script}"))
}

fn without_times(text: &str) -> String {
    let shown = text
        .lines()
        .map(|line| line.strip_prefix("done in ").map_or(line, |rest| &rest[rest.find(';').unwrap()..]));
    Vec::from_iter(shown).join("\n")
}

/// Gives how many things it has checked.
fn check_block(block: &Block, sandbox: &Sandbox) -> usize {
    if let Some(file) = block.quoted {
        let holds = read_to_string(project().join(file)).unwrap().contains(block.text.trim_end());
        assert!(holds, "{file} doesn't hold:\n{}", block.text);
        return 1;
    }
    let mut checked = 0;
    match block.language {
        "console" => {
            for (command, wanted) in
                format!("\n{}", block.text).split("\n$ ").skip(1).map(|run| run.split_once('\n').unwrap())
            {
                let program = command.split(' ').next().unwrap();
                if shell(sandbox, &format!("command -v {program}")).status == Some(0) {
                    assert_eq!(
                        without_times(&shell(sandbox, command).stdout),
                        without_times(wanted),
                        "{command}"
                    );
                    checked += 1;
                }
            }
        }
        // A walk through a new crate is tried in suite/plugins.rs.
        "sh" if !block.text.contains("plugin new") => {
            for line in block.text.replace("cargo run --release --", "jsonmill").lines() {
                if line.starts_with("jsonmill ") || line.starts_with("source ") {
                    shell(sandbox, line).succeeds();
                    checked += 1;
                }
            }
        }
        "toml" => {
            let job: toml::Table = toml::from_str(block.text).unwrap();
            let is_whole = job.contains_key("input") && job.contains_key("output");
            let input = if job.contains_key("input") { "" } else { "[[input]]\npath = '-'\n" };
            sandbox.write("page.toml", format!("{}\n{input}", block.text));
            let mut command = sandbox.command(&[if is_whole { "run" } else { "check" }, "page.toml"]);
            Outcome::of(command.env("DATA", "data")).succeeds();
            checked += 1;
        }
        _ => {}
    }
    checked
}

fn anchors(page: &str) -> Vec<String> {
    let headings =
        page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !"_- ".contains(c), "")
    };
    headings.map(|heading| anchor(heading).replace(' ', "-")).collect()
}

fn check_links(page: &Path, text: &str) -> usize {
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
    links.len()
}

fn check_page(page: &Path) {
    let (text, sandbox) = (read_to_string(page).unwrap(), Sandbox::with(&[]));
    sandbox
        .shell(&format!(
            "tar -C '{}' -c --exclude=target --exclude=out examples | tar -x",
            project().display()
        ))
        .succeeds();
    let checked: usize = blocks(&text).iter().map(|block| check_block(block, &sandbox)).sum();
    assert!(checked + check_links(page, &text) > 0, "nothing on this page can be checked");
}

fn main() {
    let pages = ["", "docs", "docs/connectors", "docs/steps"].iter().flat_map(|folder| files(folder, "md"));
    let trials = pages.map(|page| {
        Trial::test(page.strip_prefix(project()).unwrap().display().to_string(), move || {
            check_page(&page);
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
