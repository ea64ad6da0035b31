//! What steps have saved. Each has a row under no input's name, so it moves, is checked and is reset with the rest.
//!
//! The row's `part` is `step NAME`, and its value is `{"version":1,"plugin":..,"options":..,"state":..}`. The state
//! stays the JSON text that the step gave, so that its numbers keep their digits.

use std::collections::BTreeMap;

use jsonmill_json::text::quote;
use jsonmill_runtime::driver::with_scanner;

use super::{FACTS, Progress, State};
use crate::secrets::stand_in::seal_json;
use crate::{Error, Result};

const VERSION: u64 = 1;
const PART_PREFIX: &str = "step ";

/// By this a step is known again under another name.
#[derive(Clone, PartialEq)]
pub struct StepIdentity {
    pub plugin: String,
    /// A hash.
    pub options: String,
}

pub struct SavedStep {
    pub identity: StepIdentity,
    /// Compact JSON, with a stand-in for each secret.
    pub state: String,
}

impl SavedStep {
    /// `state` is what the plugin has given, which need not be built with the SDK. `None` if it is no JSON.
    pub fn new(identity: StepIdentity, state: &str) -> Option<SavedStep> {
        let compact =
            with_scanner(usize::MAX, |scanner| Some(scanner.scan(state).ok()?.compact().into_owned()))?;
        Some(SavedStep { identity, state: seal_json(&compact).into_owned() })
    }

    fn parse(stored: &str) -> Result<SavedStep, String> {
        with_scanner(usize::MAX, |scanner| {
            let damaged = || "it is damaged".to_owned();
            let object = scanner.scan(stored).map_err(|_| damaged())?;
            let member = |name: &str| object.get(name).ok_or_else(damaged);
            let text = |name: &str| member(name)?.as_str().map(String::from).ok_or_else(damaged);
            let version: u64 = member("version")?.source().parse().map_err(|_| damaged())?;
            if version > VERSION {
                return Err(format!("it has version {version}, which needs a newer jsonmill"));
            }
            let identity = StepIdentity { plugin: text("plugin")?, options: text("options")? };
            Ok(SavedStep { identity, state: member("state")?.source().to_owned() })
        })
    }

    fn to_stored(&self) -> String {
        let plugin = quote(&self.identity.plugin);
        let options = quote(&self.identity.options);
        format!(r#"{{"version":{VERSION},"plugin":{plugin},"options":{options},"state":{}}}"#, self.state)
    }

    /// Puts it among the positions that the next commit stores.
    pub fn add_to(&self, moved: &mut Progress, step: &str) {
        moved.entry(FACTS.to_owned()).or_default().insert(part_of(step), self.to_stored());
    }
}

fn part_of(step: &str) -> String {
    format!("{PART_PREFIX}{step}")
}

impl State {
    /// By the step's name.
    pub fn saved_steps(&self) -> Result<BTreeMap<String, SavedStep>> {
        let mut steps = BTreeMap::new();
        for (part, stored) in self.positions(FACTS).into_iter().flatten() {
            let Some(name) = part.strip_prefix(PART_PREFIX) else { continue };
            let saved = SavedStep::parse(stored)
                .map_err(|problem| Error::reading(format!("what the step `{name}` has saved"), problem))?;
            steps.insert(name.to_owned(), saved);
        }
        Ok(steps)
    }

    /// Has the next move store this for the step, or with `None` remove what it has saved.
    pub fn amend_step(&mut self, step: &str, saved: Option<&SavedStep>) {
        self.amend(FACTS, &part_of(step), saved.map(SavedStep::to_stored));
    }

    /// What `state show` prints. The steps join the rest as text, since serde would round their long numbers.
    pub fn show(&self) -> Result<String> {
        let mut members = Vec::new();
        for (name, saved) in self.saved_steps()? {
            let name = quote(&name);
            let plugin = quote(&saved.identity.plugin);
            members.push(format!("\n    {name}: {{\"plugin\": {plugin}, \"state\": {}}}", saved.state));
        }
        let steps =
            if members.is_empty() { "{}".to_owned() } else { format!("{{{}\n  }}", members.join(",")) };
        let rest = format!("{:#}", self.to_json());
        let unclosed = rest.strip_suffix("\n}").unwrap_or(&rest);
        Ok(format!("{unclosed},\n  \"steps\": {steps}\n}}\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str =
        r#"{"version":1,"plugin":"sum","options":"0a1b2c3d","state":{"n":12345678901234567890123.50}}"#;

    #[test]
    fn version_1_is_read_and_written_with_all_its_digits() {
        let read = SavedStep::parse(STORED).unwrap();
        let saved = SavedStep::new(read.identity, r#"{ "n": 12345678901234567890123.50 }"#).unwrap();
        assert_eq!(saved.state, read.state);
        assert_eq!(saved.to_stored(), STORED);
    }

    #[test]
    fn a_later_version_is_refused() {
        let problem = SavedStep::parse(r#"{"version":2}"#).err().unwrap();
        assert!(problem.contains("needs a newer jsonmill"), "{problem}");
    }
}
