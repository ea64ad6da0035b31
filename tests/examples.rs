//! One test for each folder of examples/, with built-in plugins and with libraries.

use std::path::Path;

use jsonmill::{Effects, JobOptions, RunOptions, scenario};
use jsonmill_tests::{built, project};
use libtest_mimic::{Arguments, Failed, Trial};

fn run_everywhere(folder: &Path, options: &JobOptions) -> Result<(), Failed> {
    for (threads, batch_rows, document_bytes) in [(1, 8192, 1 << 20), (1, 1, 1 << 20), (4, 1, 64), (3, 2, 4)]
    {
        let work = RunOptions { threads, batch_rows, document_bytes, ..RunOptions::default() };
        scenario::run(folder, options, &work, false, Effects::Refused)
            .map_err(|error| format!("with {work:?}:\n{error}"))?;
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
    assert!(!trials.is_empty(), "no example was found");
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
