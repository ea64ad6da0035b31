//! A scenario is a folder with `job.toml`, its inputs, and in `expected/` what the job must write to
//! `out/`. `jsonmill test` and the project's own tests both run them from here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{Effects, Error, Job, JobOptions, Result, RunOptions, Wiring};

const DIFF_LINES: usize = 40;

/// The folder itself if it is a scenario, or else the scenarios directly in it.
pub fn find(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join("job.toml").is_file() {
        return Ok(vec![folder.to_owned()]);
    } else if folder.is_file() {
        return Err(Error::job(format!(
            "{} is a file; name a folder with job.toml and expected/",
            folder.display()
        )));
    }
    let entries = fs::read_dir(folder)
        .map_err(|error| Error::job(format!("can't list {}: {error}", folder.display())))?;
    let found: BTreeSet<_> =
        entries.flatten().map(|entry| entry.path()).filter(|path| path.join("job.toml").is_file()).collect();
    if found.is_empty() {
        Err(Error::job(format!("{} holds no job.toml", folder.display())))
    } else {
        Ok(found.into_iter().collect())
    }
}

/// Runs the job in a scratch copy of its folder. The error says how its files differ; with `update`,
/// they replace the expected ones instead. Gives the outputs that it has left out.
pub fn run(
    folder: &Path,
    job_options: &JobOptions,
    run_options: &RunOptions,
    update: bool,
    effects: Effects,
) -> Result<Vec<String>> {
    let failed = |error: io::Error| Error::run(format!("{}: {error}", folder.display()));
    let scratch = tempfile::tempdir().map_err(Error::spooling)?;
    copy(folder, scratch.path(), &["out", "expected", "target", ".git"]).map_err(failed)?;
    let job = folder.join("job.toml");
    let options = JobOptions { plugin_folder: Some(folder.to_owned()), ..job_options.clone() };
    let job = Job::parse(
        &job.display().to_string(),
        &fs::read_to_string(&job).map_err(failed)?,
        scratch.path(),
        &options,
    )?;
    let plan = job.plan(Wiring { thorough: true, is_rehearsal: true, effects, ..Wiring::default() })?;
    let left_out = plan.left_out.clone();
    if let Some(error) = crate::run(plan, run_options).error {
        return Err(error);
    }
    compare_or_update(folder, &scratch.path().join("out"), update)?;
    Ok(left_out)
}

fn compare_or_update(folder: &Path, out: &Path, update: bool) -> Result<()> {
    let failed = |error: io::Error| Error::run(format!("{}: {error}", folder.display()));
    let expected = folder.join("expected");
    if update {
        fs::create_dir_all(out)
            .and(fs::create_dir_all(&expected))
            .and_then(|()| fs::remove_dir_all(&expected))
            .map_err(failed)?;
        return copy(out, &expected, &[]).map_err(failed);
    } else if !expected.is_dir() {
        return Err(Error::run("there is no expected/ folder to compare with; --update writes it"));
    }
    let got = files(out, out).map_err(failed)?;
    let wanted = files(&expected, &expected).map_err(failed)?;
    let names: BTreeSet<_> = got.keys().chain(wanted.keys()).collect();
    let differences = names
        .into_iter()
        .map(|name| difference(&name.display().to_string(), wanted.get(name), got.get(name)));
    let differences = differences.collect::<io::Result<String>>().map_err(failed)?;
    if differences.is_empty() { Ok(()) } else { Err(Error::run(differences.trim_end())) }
}

fn copy(from: &Path, to: &Path, except: &[&str]) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        match from.join(&name) {
            _ if except.iter().any(|except| name == *except) => {}
            folder if folder.is_dir() => copy(&folder, &to.join(name), &[])?,
            file => _ = fs::copy(file, to.join(name))?,
        }
    }
    Ok(())
}

/// By their paths from `root`. Version control needs `.gitkeep` to hold an empty folder.
fn files(folder: &Path, root: &Path) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
    let mut found = BTreeMap::new();
    for entry in folder.is_dir().then(|| fs::read_dir(folder)).transpose()?.into_iter().flatten() {
        match entry?.path() {
            path if path.is_dir() => found.extend(files(&path, root)?),
            path if path.ends_with(".gitkeep") => {}
            path => _ = found.insert(path.strip_prefix(root).unwrap_or(&path).to_owned(), path),
        }
    }
    Ok(found)
}

fn difference(name: &str, wanted: Option<&PathBuf>, got: Option<&PathBuf>) -> io::Result<String> {
    let Some(wanted) = wanted else {
        return Ok(format!("out/{name} was written, but is not in expected/\n"));
    };
    let Some(got) = got else { return Ok(format!("out/{name} was not written\n")) };
    let wanted = fs::read(wanted)?;
    let got = fs::read(got)?;
    Ok(match (std::str::from_utf8(&wanted), std::str::from_utf8(&got)) {
        _ if wanted == got => String::new(),
        (Ok(wanted), Ok(got)) if wanted.lines().eq(got.lines()) => {
            format!("out/{name} differs only in its line ends\n")
        }
        (Ok(wanted), Ok(got)) => {
            let diff = similar::TextDiff::configure()
                .timeout(std::time::Duration::from_secs(2))
                .diff_lines(wanted, got);
            let diff = diff
                .unified_diff()
                .context_radius(2)
                .header(&format!("expected/{name}"), &format!("out/{name}"))
                .to_string();
            let more = diff
                .lines()
                .count()
                .checked_sub(DIFF_LINES + 1)
                .map(|more| format!("... and {} more lines\n", more + 1));
            diff.split_inclusive('\n').take(DIFF_LINES).map(str::to_owned).chain(more).collect()
        }
        _ => format!(
            "out/{name} differs: it has {} bytes, and expected/{name} has {}\n",
            got.len(),
            wanted.len()
        ),
    })
}
