//! Starts the processes that run one file of plugins.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jsonmill_runtime::lock;
use jsonmill_runtime::protocol::Description;
use jsonmill_sdk::{Error, Result};
use serde_json::{Value as Json, json};

use super::process::{CancelCheck, Process, never_cancelled};
use super::protocol::{Declaration, Setup, ask};

/// A file of plugins.
pub struct Script {
    python: PathBuf,
    file: PathBuf,
    /// It is read once, so that all processes run the same code even if the file is edited meanwhile.
    source: Vec<u8>,
    /// The process that has described the plugins. The first of them to be planned gets it.
    loaded: Mutex<Option<Process>>,
    /// An interpreter that has been started ahead of need, and has yet to run the file.
    spawned: Mutex<Option<Process>>,
}

impl Script {
    /// Starts no process.
    pub fn read(python: PathBuf, file: &Path) -> Result<Script> {
        let source = std::fs::read(file)?;
        Ok(Script {
            python,
            file: file.to_owned(),
            source,
            loaded: Mutex::default(),
            spawned: Mutex::default(),
        })
    }

    pub fn source(&self) -> &[u8] {
        &self.source
    }

    /// Runs the file to learn its plugins. For a job on several threads a second interpreter starts meanwhile,
    /// since that takes as long as a small job.
    pub fn describe(&self, is_parallel: bool) -> Result<Vec<Description>> {
        let mut process = Process::spawn(&self.python, &self.file)?;
        if is_parallel {
            *lock(&self.spawned) = Some(Process::spawn(&self.python, &self.file)?);
        }
        let descriptions = ask(&mut process, &[&b"load"[..], &self.source], &never_cancelled)?.content()?;
        *lock(&self.loaded) = Some(process);
        Ok(descriptions)
    }

    /// A process that has run the file.
    fn take_process(&self, check: CancelCheck) -> Result<Process> {
        if let Some(loaded) = lock(&self.loaded).take() {
            return Ok(loaded);
        }
        let spawned = lock(&self.spawned).take();
        let mut process = match spawned {
            Some(process) => process,
            None => Process::spawn(&self.python, &self.file)?,
        };
        ask(&mut process, &[&b"load"[..], &self.source], check)?;
        Ok(process)
    }
}

/// One plugin with its options, as one step, input or output of a job uses it.
pub struct Launcher {
    pub declaration: Declaration,
    script: Arc<Script>,
    /// What a `choose` request says.
    choice: String,
    /// The process that has checked the options. It is the first to be started.
    chosen: Mutex<Option<Process>>,
}

impl Launcher {
    /// Checks the options. Of the plugin's code, only the top level of its file has run after this.
    pub fn new(
        script: Arc<Script>,
        kind: &str,
        name: &str,
        options: Json,
        job_folder: &Path,
    ) -> Result<Launcher> {
        let job_folder = job_folder.to_string_lossy();
        let choice =
            json!({ "kind": kind, "name": name, "options": options, "job_folder": job_folder }).to_string();
        let mut process = script.take_process(&never_cancelled)?;
        let declaration = ask(&mut process, &["choose", &choice], &never_cancelled)?.content()?;
        Ok(Launcher { declaration, script, choice, chosen: Mutex::new(Some(process)) })
    }

    /// A process in which the plugin is ready for its work.
    pub fn start(&self, setup: &Setup, check: CancelCheck) -> Result<Process> {
        let chosen = lock(&self.chosen).take();
        let mut process = match chosen {
            Some(process) => process,
            None => {
                let mut process = self.script.take_process(check)?;
                ask(&mut process, &["choose", &self.choice], check)?;
                process
            }
        };
        let setup = serde_json::to_string(setup).map_err(Error::fail)?;
        ask(&mut process, &["start", &setup], check)?;
        Ok(process)
    }
}
