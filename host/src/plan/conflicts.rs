//! No output may replace an input or another output, or become an input.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Plan;
use crate::Result;
use crate::job::Location;
use crate::job::extension::Compression;
use crate::output::{Output, OutputFormats, Reserved};
use crate::parallel::lock;
use crate::store::{self, Address, Glob, Identity, Inode, descriptor, identity};

fn key(address: &Address) -> PathBuf {
    address.path.as_deref().map_or_else(|| PathBuf::from(&address.name), identity)
}

/// Outputs of one format may share a file if each has its own table there.
fn can_share(left: &Output, right: &Output) -> bool {
    let [left_format, right_format] =
        [left, right].map(|output| output.declared.as_ref().map(|(_, format)| format));
    let tables = left.destination.table.as_ref().zip(right.destination.table.as_ref());
    left_format == right_format
        && tables.is_some_and(|(left, right)| left.to_lowercase() != right.to_lowercase())
}

impl Plan {
    pub(crate) fn address(&self, spelled: &str) -> Address {
        Address::new(store::of(spelled), spelled, self.settings.job_folder())
    }

    /// Also notes the files that paths with `{column}` must keep clear of.
    pub(super) fn check_conflicts(&mut self, root: &Location, formats: &OutputFormats) -> Result<()> {
        self.reserved = self.read_files();
        if let Some(home) = lock(&self.state).home.as_ref().filter(|home| !home.is_shared)
            && let Identity::Local(path) = home.database.place()
            && let Some(role) = self.reserved.paths.insert(path, "the state")
        {
            return Err(root.at("state").at("path").error(format!("the state is also {role}")));
        }
        if let Some(name) = self.rejects.as_ref().and_then(|rejects| rejects.path.as_ref()) {
            let address = self.address(name);
            let place = root.at("rejects").at("path");
            if store::scheme(name).is_some() {
                return Err(place.error("the rejects file must be on this machine"));
            } else if let Some(role) = self.reserved.role(address.path.as_deref(), true) {
                return Err(place.error(format!("{name} is also {role}")));
            } else if let Some(problem) = self.reserved.would_be_read(&key(&address)) {
                return Err(place.error(format!("{name} {problem}")));
            } else if Compression::of_path(name).is_some()
                || formats
                    .by_extension(name)
                    .is_some_and(|format| !["jsonl", "json"].contains(&format.name.as_str()))
            {
                return Err(place.error(
                    "the rejects file is plain JSON Lines; for another format, send a step's `rejected` port to an [[output]]",
                ));
            }
            self.reserved.paths.insert(key(&address), "the rejects file");
        }
        if let Some(file) = self.replay.as_ref().map(|replay| &replay.file) {
            let place = root.at("rejects").at("replay");
            if let Some(role) = self.reserved.role(Some(file.path()), true) {
                return Err(place.error(format!("{} is also {role}", file.name())));
            } else if let Some(problem) = self.reserved.would_be_read(file.path()) {
                return Err(place.error(format!("{} {problem}", file.name())));
            }
            self.reserved.paths.insert(file.path().to_owned(), "the replay file");
        }
        let mut written: HashMap<PathBuf, Vec<&Output>> = HashMap::new();
        for (_, output) in self.outputs() {
            let Some((number, ref format)) = output.declared else { continue };
            let destination = &output.destination;
            let label = output.label();
            let refuse = |problem: String| Err(root.at("output").at(number).at("path").error(problem));
            if format.is_empty() {
                let namesakes = self.outputs().filter(|(_, other)| other.label() == label);
                if destination.table.is_some() && namesakes.count() > 1 {
                    return refuse(format!("two outputs write {label}; give each its own `table`"));
                }
                continue;
            }
            let address = self.address(&destination.path.spelled());
            let path = key(&address);
            let is_in_place =
                destination.path.fixed().is_some() && (destination.is_live || descriptor(&path).is_some());
            let role = self.reserved.paths.get(&path).copied();
            if let Some(role) = role.or_else(|| self.reserved.role(address.path.as_deref(), is_in_place)) {
                return refuse(format!("the output {label} is also {role}"));
            } else if let Some(problem) =
                self.reserved.would_be_read(&key(&self.address(&destination.path.example())))
            {
                return refuse(format!("the output {label} {problem}"));
            } else if let Some(name) = self.input_from_a_commit(output) {
                return refuse(format!(
                    "the input {name} is a file of the output {label}, which the job can't read"
                ));
            } else if address.path.is_some() && path.is_dir() {
                return refuse(format!("the output {label} is a folder"));
            } else if path == Path::new("/dev/null") {
                continue;
            }
            let others = written.entry(path).or_default();
            if let Some(other) = others.iter().find(|other| !can_share(other, output)) {
                let advice = match (
                    other.declared.as_ref().is_some_and(|(other, _)| *other == number),
                    &destination.table,
                ) {
                    (true, None) => "; put `{port}` in the path to give each port its own file",
                    (true, Some(_)) => "; put `{port}` in `table`",
                    (false, Some(_)) => "; give each its own `table`",
                    (false, None) => "",
                };
                return refuse(format!("two outputs write {label}{advice}"));
            }
            others.push(output);
        }
        Ok(())
    }

    /// A shell may have expanded the glob that leads to an earlier commit's file.
    fn input_from_a_commit(&self, output: &Output) -> Option<&str> {
        let commits = Glob::of(&output.destination.path.to_commit_glob()?, self.settings.job_folder())?;
        let mut files = self.inputs.values().flat_map(|input| &input.files);
        files.find(|file| commits.takes(&key(&file.address))).map(|file| file.address.name.as_str())
    }

    fn read_files(&self) -> Reserved {
        let mut reserved = Reserved::default();
        reserved.globs.extend(self.inputs.values().flat_map(|input| input.globs.clone()));
        for file in self.inputs.values().flat_map(|input| &input.files).filter(|file| file.stamp.is_some()) {
            // Standard input and standard output are spelled alike.
            if file.address.name != "-" {
                reserved.paths.insert(key(&file.address), "an input");
            }
            reserved.inodes.extend(file.stamp.and_then(|found| found.inode).map(|inode| (inode, "an input")));
        }
        for file in self.steps().flat_map(|step| &step.layout().files) {
            let path = key(&self.address(file));
            reserved.inodes.extend(Inode::written_by(Some(&path)).map(|inode| (inode, "read by a step")));
            reserved.paths.insert(path, "read by a step");
        }
        reserved
    }

    /// Keeps the outputs off a further file. `true` if the job uses that file already.
    pub(crate) fn reserve(&mut self, path: PathBuf, role: &'static str) -> bool {
        let is_own = |output: &Output| {
            output.destination.path.fixed().is_some_and(|own| key(&self.address(own)) == path)
        };
        let is_output = self.outputs().any(|(_, output)| is_own(output));
        self.reserved.paths.insert(path, role).is_some() || is_output
    }
}
