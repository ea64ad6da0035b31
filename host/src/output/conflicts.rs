//! No output may replace an input, or another output.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::job::Source;
use crate::job::file::{OutputFormat, extension};
use crate::plan::Plan;

use crate::store::{Inode, descriptor, identity};

/// Also notes in the plan the files that paths with `{column}` must keep clear of.
pub fn check_conflicts(plan: &mut Plan, source: &Source) -> Result<()> {
    let folder = plan.settings.job_folder().to_owned();
    let locate = |path: &str| if path == "-" { PathBuf::from(path) } else { identity(&folder.join(path)) };
    let inputs =
        plan.inputs.iter().flat_map(|(input, _)| &input.files).filter_map(|file| file.path.as_deref());
    let mut reserved: HashMap<_, _> =
        inputs.filter(|path| path.is_file()).map(|path| (identity(path), "an input")).collect();
    reserved.extend(
        plan.steps().flat_map(|step| &step.plan.layout.files).map(|file| (locate(file), "read by a step")),
    );
    // A file that is written in place changes under all of its names, and for a stream that reads it.
    let files = plan.inputs.iter().flat_map(|(input, _)| &input.files);
    let mut in_use: HashMap<_, _> = files.filter_map(|file| Some((file.found?.inode?, "an input"))).collect();
    in_use.extend(reserved.iter().filter_map(|(path, what)| Some((Inode::written_by(Some(path))?, *what))));
    let inode = |path: &str| Inode::written_by((path != "-").then(|| folder.join(path)).as_deref());
    if let Some(path) = plan.rejects.as_ref().and_then(|rejects| rejects.path.as_ref())
        && let Some(what) =
            reserved.insert(locate(path), "the rejects file").or_else(|| in_use.get(&inode(path)?).copied())
    {
        return Err(source.root().at("rejects").at("path").error(format!("{path} is also {what}")));
    }
    if let Some(path) = plan.rejects.as_ref().and_then(|rejects| rejects.path.as_ref())
        && (extension(path).1.is_some()
            || !matches!(super::format_of(path), None | Some(OutputFormat::Jsonl | OutputFormat::Json)))
    {
        let problem = "the rejects file is plain JSON Lines; for another format, send a step's `rejected` port to an [[output]]";
        return Err(source.root().at("rejects").at("path").error(problem));
    }
    let mut written: HashMap<PathBuf, Vec<&super::Output>> = HashMap::new();
    for output in plan.outputs().filter(|output| !matches!(output.format, super::Format::Tap(_))) {
        let path = locate(&output.path.with(|column| format!("{{{column}}}"), str::to_owned));
        let refuse =
            |problem: String| Err(source.root().at("output").at(output.number).at("path").error(problem));
        let is_in_place = output.is_live || descriptor(&path).is_some();
        let shared = output.path.fixed().filter(|_| is_in_place).and_then(|path| in_use.get(&inode(path)?));
        if let Some(what) = reserved.get(&path).or(shared) {
            return refuse(format!("the output {} is also {what}", output.label));
        } else if !output.is_stdout() && path.is_dir() {
            return refuse(format!("the output {} is a folder", output.label));
        } else if path == Path::new("/dev/null") {
            continue;
        }
        let others = written.entry(path).or_default();
        let clashes = |other: &&&super::Output| match (other.table(), output.table()) {
            (Some(left), Some(right)) => {
                left.to_lowercase() == right.to_lowercase()
                    || std::mem::discriminant(&other.format) != std::mem::discriminant(&output.format)
            }
            _ => true,
        };
        if let Some(other) = others.iter().find(clashes) {
            let advice = match (other.number == output.number, output.table()) {
                (true, None) => "; put `{port}` in the path to give each port its own file",
                (true, Some(_)) => "; put `{port}` in `table`",
                (false, Some(_)) => "; give each its own `table`",
                (false, None) => "",
            };
            return refuse(format!("two outputs write {}{advice}", output.label));
        }
        others.push(output);
    }
    (plan.reserved, plan.in_use) = (reserved, in_use);
    Ok(())
}

impl Plan {
    /// Keeps the outputs off a further file. `true` if the job uses that file already.
    pub(crate) fn reserve(&mut self, path: PathBuf, what: &'static str) -> bool {
        let is_output = self
            .outputs()
            .filter_map(|output| output.locate(output.path.fixed()?, self))
            .any(|own| identity(&own) == path);
        self.reserved.insert(path, what).is_some() || is_output
    }
}
