//! One test for each folder of examples/, and one for each page of the docs that quotes a file.

use std::path::Path;

use jsonmill::{JobOptions, RunOptions, scenario};
use jsonmill_tests::{built, files, project};
use libtest_mimic::{Arguments, Failed, Trial};

fn run_everywhere(folder: &Path, options: &JobOptions) -> Result<(), Failed> {
    for (threads, batch_rows, document_bytes) in [(1, 8192, 1 << 20), (1, 1, 1 << 20), (4, 1, 64), (3, 2, 4)]
    {
        let work = RunOptions { threads, batch_rows, document_bytes, ..RunOptions::default() };
        scenario::run(folder, options, &work, false).map_err(|error| format!("with {work:?}:\n{error}"))?;
    }
    Ok(())
}

/// A fenced block after `<!-- file: PATH -->` must be a part of that file, which other tests run.
fn check_quotes(page: &Path) -> Result<(), Failed> {
    for quote in std::fs::read_to_string(page)?.split("<!-- file: ").skip(1) {
        let (file, rest) = quote.split_once(" -->").ok_or("a comment is not closed")?;
        let block = rest
            .split("```")
            .nth(1)
            .and_then(|block| block.split_once('\n'))
            .ok_or("no block follows a comment")?
            .1;
        if !std::fs::read_to_string(project().join(file))?.contains(block.trim_end()) {
            return Err(format!("{file} doesn't hold:\n{block}").into());
        }
    }
    Ok(())
}

fn main() {
    let mut trials = Vec::new();
    for folder in scenario::find(&project().join("examples")).unwrap() {
        let name = folder.file_name().unwrap().display().to_string();
        let own = folder.clone();
        let given = JobOptions { only_given_plugins: true, ..JobOptions::default() };
        let loaded = JobOptions { no_builtin_plugins: true, ..given.clone() };
        trials.push(Trial::test(format!("{name}::built_in"), move || run_everywhere(&own, &given)));
        trials.push(Trial::test(format!("{name}::libraries"), move || {
            run_everywhere(&folder, &JobOptions { plugins: vec![built().to_owned()], ..loaded })
        }));
    }
    for page in ["", "docs", "docs/steps"].iter().flat_map(|folder| files(folder, "md")) {
        trials.push(Trial::test(page.strip_prefix(project()).unwrap().display().to_string(), move || {
            check_quotes(&page)
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
