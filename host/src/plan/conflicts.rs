//! Refuses a job that would write a file twice, write one that it reads, or read on the next run what it writes.
//!
//! Each file gets one *role*, such as "an input". Files are compared by what they are, since one file has many
//! spellings. A path with `{column}` is known only when its rows come, so the roles stay in the plan for that time.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Plan;
use crate::job::Location;
use crate::job::extension::Compression;
use crate::output::{Output, Reserved};
use crate::parallel::lock;
use crate::store::{self, Address, Glob, Identity, Inode, descriptor, identity};
use crate::{Job, Result};

/// The same for all spellings of one file.
fn key_of(address: &Address) -> PathBuf {
    match &address.path {
        Some(path) => identity(path),
        None => PathBuf::from(&address.name),
    }
}

impl Plan {
    pub(crate) fn address(&self, spelled: &str) -> Address {
        Address::new(store::of(spelled), spelled, self.settings.job_folder())
    }

    /// Keeps the outputs off a further file. `true` if the job uses that file already.
    pub(crate) fn reserve(&mut self, path: PathBuf, role: &'static str) -> bool {
        let mut fixed_paths = self.outputs().filter_map(|(_, output)| output.destination.path.fixed());
        let is_output = fixed_paths.any(|spelled| key_of(&self.address(spelled)) == path);
        drop(fixed_paths);
        let had_role = self.reserved.paths.insert(path, role).is_some();
        is_output || had_role
    }

    pub(super) fn check_conflicts(&mut self, job: &Job) -> Result<()> {
        let root = job.source.root();
        self.reserved = self.files_that_are_read();
        self.reserve_state_file(&root.at("state").at("path"))?;
        self.reserve_rejects_file(job, &root.at("rejects").at("path"))?;
        self.reserve_replay_file(&root.at("rejects").at("replay"))?;

        let mut writers = HashMap::new();
        for (_, output) in self.outputs() {
            // A tap writes nothing.
            let Some((section, format)) = &output.declared else { continue };
            let is_plugin = format.is_empty();
            let checked = if is_plugin {
                self.check_plugin_output(output)
            } else {
                self.check_file_output(output, &mut writers)
            };
            checked.map_err(|problem| root.at("output").at(*section).at("path").error(problem))?;
        }
        Ok(())
    }

    fn files_that_are_read(&self) -> Reserved {
        let mut reserved = Reserved::default();
        for input in self.inputs.values() {
            reserved.globs.extend(input.globs.iter().cloned());
            for file in &input.files {
                // A pipe can't be written over.
                let Some(stamp) = file.stamp else { continue };
                // Standard input and standard output are spelled alike.
                if file.address.name != "-" {
                    reserved.paths.insert(key_of(&file.address), "an input");
                }
                reserved.inodes.extend(stamp.inode.map(|inode| (inode, "an input")));
            }
        }
        for file in self.steps().flat_map(|step| &step.layout().files) {
            let path = key_of(&self.address(file));
            reserved.inodes.extend(Inode::written_by(Some(&path)).map(|inode| (inode, "read by a step")));
            reserved.paths.insert(path, "read by a step");
        }
        reserved
    }

    fn reserve_state_file(&mut self, place: &Location) -> Result<()> {
        // A shared home is the outputs' own database.
        if let Some(home) = &lock(&self.state).home
            && !home.is_shared
            && let Identity::Local(path) = home.database.place()
            && let Some(role) = self.reserved.paths.insert(path, "the state")
        {
            return Err(place.error(format!("the state is also {role}")));
        }
        Ok(())
    }

    fn reserve_rejects_file(&mut self, job: &Job, place: &Location) -> Result<()> {
        let Some(name) = self.rejects_path() else { return Ok(()) };
        if store::scheme(name).is_some() {
            return Err(place.error("the rejects file must be on this machine"));
        }
        let address = self.address(name);
        let key = key_of(&address);
        self.check_is_free(name, address.path.as_deref(), &key).map_err(|problem| place.error(problem))?;
        let format = job.formats.outputs.by_extension(name);
        let is_other_format = format.is_some_and(|format| format.name != "jsonl" && format.name != "json");
        if is_other_format || Compression::of_path(name).is_some() {
            return Err(place.error(
                "the rejects file is plain JSON Lines; for another format, send a step's `rejected` port to an [[output]]",
            ));
        }
        self.reserved.paths.insert(key, "the rejects file");
        Ok(())
    }

    fn reserve_replay_file(&mut self, place: &Location) -> Result<()> {
        let Some(replay) = &self.replay else { return Ok(()) };
        let path = replay.file.path();
        self.check_is_free(replay.file.name(), Some(path), path).map_err(|problem| place.error(problem))?;
        self.reserved.paths.insert(path.to_owned(), "the replay file");
        Ok(())
    }

    /// For a file that is written in place.
    fn check_is_free(&self, name: &str, path: Option<&Path>, key: &Path) -> Result<(), String> {
        if let Some(role) = self.reserved.role(path, true) {
            return Err(format!("{name} is also {role}"));
        }
        match self.reserved.would_be_read(key) {
            Some(problem) => Err(format!("{name} {problem}")),
            None => Ok(()),
        }
    }

    /// Two outputs may send rows to one topic or URL, but not load one table.
    fn check_plugin_output(&self, output: &Output) -> Result<(), String> {
        let label = output.label();
        let namesakes = self.outputs().filter(|(_, other)| other.label() == label);
        if output.destination.table.is_some() && namesakes.count() > 1 {
            return Err(format!("two outputs write {label}; give each its own `table`"));
        }
        Ok(())
    }

    /// `writers` has the earlier outputs by their files.
    fn check_file_output<'p>(
        &self,
        output: &'p Output,
        writers: &mut HashMap<PathBuf, Vec<&'p Output>>,
    ) -> Result<(), String> {
        let destination = &output.destination;
        let label = output.label();
        let address = self.address(&destination.path.spelled());
        let key = key_of(&address);

        // Any other output replaces its file by a rename, which leaves the file's other names as they are.
        let is_in_place =
            destination.path.fixed().is_some() && (destination.is_live || descriptor(&key).is_some());
        let role = self.reserved.paths.get(&key).copied();
        if let Some(role) = role.or_else(|| self.reserved.role(address.path.as_deref(), is_in_place)) {
            return Err(format!("the output {label} is also {role}"));
        }
        let example = key_of(&self.address(&destination.path.example()));
        if let Some(problem) = self.reserved.would_be_read(&example) {
            return Err(format!("the output {label} {problem}"));
        }
        if let Some(name) = self.input_from_a_commit(output) {
            return Err(format!(
                "the input {name} is a file of the output {label}, which the job can't read"
            ));
        }
        if address.path.is_some() && key.is_dir() {
            return Err(format!("the output {label} is a folder"));
        }
        // Any number of outputs may be thrown away.
        if key == Path::new("/dev/null") {
            return Ok(());
        }

        let others = writers.entry(key).or_default();
        if let Some(other) = others.iter().find(|other| !can_share_a_file(other, output)) {
            return Err(format!("two outputs write {label}{}", advice_to_part(other, output)));
        }
        others.push(output);
        Ok(())
    }

    /// A shell may have expanded the glob that leads to an earlier commit's file.
    fn input_from_a_commit(&self, output: &Output) -> Option<&str> {
        let commits = Glob::of(&output.destination.path.to_commit_glob()?, self.settings.job_folder())?;
        let mut files = self.inputs.values().flat_map(|input| &input.files);
        let file = files.find(|file| commits.takes(&key_of(&file.address)))?;
        Some(&file.address.name)
    }
}

/// Outputs of one format may share a file if each has its own table there.
fn can_share_a_file(left: &Output, right: &Output) -> bool {
    let Some(left_table) = &left.destination.table else { return false };
    let Some(right_table) = &right.destination.table else { return false };
    format_of(left) == format_of(right) && left_table.to_lowercase() != right_table.to_lowercase()
}

fn format_of(output: &Output) -> Option<&str> {
    output.declared.as_ref().map(|(_, format)| &**format)
}

fn advice_to_part(earlier: &Output, output: &Output) -> &'static str {
    let has_table = output.destination.table.is_some();
    if earlier.destination.id.section != output.destination.id.section {
        return if has_table { "; give each its own `table`" } else { "" };
    }
    // They are ports of one step, which `from = "step.*"` has sent to one place.
    if has_table {
        "; put `{port}` in `table`"
    } else {
        "; put `{port}` in the path to give each port its own file"
    }
}
