//! What a job remembers from one run to the next: the number of its last commit, and where its inputs stand.
//!
//! Its *home* is the outputs' database, or a SQLite file of its own. It *moves* with each commit, by the positions that
//! the inputs have reached. What no row brings about, such as a renamed input, is an *amendment*, and waits for the next
//! move. So do the [`facts`], which are what it knows of the job itself.

mod contents;
pub mod facts;
mod in_table;
mod moving;
pub mod steps;
mod stored;
#[cfg(test)]
mod tests;

pub use contents::{Amendments, Positions, Progress};
use contents::{StateContents, VERSION};
use facts::{Begun, Fact};
use serde_json::{Value as Json, json};

use crate::load::database::{DatabaseClient, HeldLock, TableSession};
use crate::{Error, Result};

/// No input has the empty name, so the facts can have it.
const FACTS: &str = "";

/// Where a state is kept.
#[derive(Clone)]
pub struct Home {
    pub name: String,
    pub database: DatabaseClient,
    /// The outputs' rows go there too.
    pub is_shared: bool,
}

/// The default one is blank, and is kept nowhere.
#[derive(Default)]
pub struct State {
    pub home: Option<Home>,
    contents: StateContents,
    /// They are written with the next move, and don't show until then.
    amendments: Amendments,
    _lock: Option<HeldLock>,
}

impl Home {
    pub fn label(&self) -> String {
        format!("the state `{}` in {}", self.name, self.database.name())
    }

    fn lock(&self) -> Result<HeldLock> {
        let taken = || Error::run(format!("another run is using {}; wait until it has ended", self.label()));
        self.database.try_lock(&self.name)?.ok_or_else(taken)
    }

    /// They are blank if nothing is stored yet.
    fn read_unverified(&self) -> Result<StateContents> {
        let Some(mut session) = self.database.read()? else { return Ok(StateContents::default()) };
        match stored::read(&self.name, &mut session) {
            Ok(Some(contents)) => Ok(contents),
            Ok(None) if self.is_shared => Ok(StateContents::default()),
            // A file of its own is made with its table, so this one has been emptied.
            Ok(None) => Err(Error::reading(self.label(), "it is damaged, or no state file")),
            Err(error) => Err(Error::reading(self.label(), error)),
        }
    }
}

impl State {
    /// Reads it, and keeps other runs off it.
    pub fn claim(home: Home) -> Result<State> {
        let lock = home.lock()?;
        Ok(State { _lock: Some(lock), ..State::read(home)? })
    }

    pub fn read(home: Home) -> Result<State> {
        let contents = home.read_unverified()?;
        contents.verify().map_err(|error| Error::reading(home.label(), error))?;
        Ok(State { home: Some(home), contents, ..State::default() })
    }

    /// Forgets the positions, damaged ones too, and keeps the number of the last commit.
    pub fn reset(home: Home) -> Result<()> {
        let _lock = home.lock()?;
        let contents = home.read_unverified()?;
        if contents.stored_head.is_none() && contents.progress.is_empty() {
            return Ok(());
        }
        let mut session = home.database.begin()?;
        State { home: Some(home), contents, ..State::default() }.reset_within(&mut session)?;
        session.prepare()?;
        session.commit()
    }

    /// As `reset`, in a transaction of the state's database that the caller commits.
    pub fn reset_within(&mut self, session: &mut TableSession) -> Result<()> {
        let Some(home) = &self.home else { return Ok(()) };
        stored::delete_positions(&home.name, session).map_err(|error| Error::writing(home.label(), error))?;
        let old_facts = self.contents.take_progress().remove(FACTS).unwrap_or_default();
        for (part, fact) in old_facts {
            if facts::OUTLAST_A_RESET.contains(&part.as_str()) {
                self.amend(FACTS, &part, Some(fact));
            }
        }
        // The files of a commit that was cut short must not make way for other rows.
        let takes_number = self.is_begun();
        self.advance(Some(session), Progress::new(), takes_number)
    }

    /// The same for as long as it doesn't move.
    pub fn revision(&self) -> u64 {
        self.contents.head.revision
    }

    /// Takes back a move whose transaction was lost.
    pub fn return_to(&mut self, revision: u64) -> Result<()> {
        // A state of its own moves only once the outputs have committed.
        let Some(home) = self.home.clone().filter(|home| home.is_shared) else { return Ok(()) };
        let stored = State::read(home.clone())?;
        if stored.revision() != revision {
            return Err(Error::writing(home.label(), stored::CHANGED));
        }
        self.contents = stored.contents;
        Ok(())
    }

    pub fn positions(&self, input: &str) -> Option<&Positions> {
        self.contents.progress.get(input)
    }

    /// Those that have positions.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, &Positions)> {
        let all = self.contents.progress.iter().map(|(input, positions)| (input.as_str(), positions));
        all.filter(|(input, _)| *input != FACTS)
    }

    pub fn has_positions(&self) -> bool {
        self.inputs().next().is_some()
    }

    /// Whether it has never been written.
    pub fn is_new(&self) -> bool {
        self.contents.stored_head.is_none()
    }

    pub fn fact<F: Fact>(&self) -> Option<F> {
        serde_json::from_str(self.contents.progress.get(FACTS)?.get(F::PART)?).ok()
    }

    /// Has the next move store it, unless it is stored already.
    pub fn set_fact<F: Fact>(&mut self, fact: &F) {
        if self.fact::<F>().as_ref() != Some(fact) {
            self.amend(FACTS, F::PART, serde_json::to_string(fact).ok());
        }
    }

    pub fn amend(&mut self, input: &str, part: &str, position: Option<String>) {
        self.amendments.insert((input.to_owned(), part.to_owned()), position);
    }

    pub fn amend_all(&mut self, amendments: Amendments) {
        self.amendments.extend(amendments);
    }

    /// Has the next move put an input's positions under another name.
    pub fn rename_input(&mut self, old: &str, new: &str) {
        for (part, position) in self.positions(old).cloned().unwrap_or_default() {
            self.amend(old, &part, None);
            self.amend(new, &part, Some(position));
        }
    }

    /// Whether it should be written even if no input moves. A job that has nothing to remember yet leaves no trace.
    pub fn is_amended(&self) -> bool {
        !self.amendments.is_empty() && !self.is_new()
    }

    /// Says that the last move has committed.
    pub fn settle(&mut self) {
        self.amendments.clear();
    }

    /// Writes the amendments, in a transaction of their own.
    pub fn save(&mut self) -> Result<()> {
        let Some(home) = &self.home else { return Ok(()) };
        let mut session = home.database.begin()?;
        self.advance(Some(&mut session), Progress::new(), false)?;
        session.prepare()?;
        session.sync()?;
        session.commit()?;
        self.settle();
        Ok(())
    }

    /// The number of the last commit, or 0.
    pub fn commits(&self) -> u64 {
        self.contents.head.commit
    }

    /// Whether a run was stopped while it published the next commit.
    pub fn is_begun(&self) -> bool {
        self.contents.head.is_begun
    }

    /// Notes that the next commit's files are about to appear.
    pub fn begin(&mut self, session: &mut TableSession, begun: &Begun) -> Result<()> {
        self.contents.head.is_begun = true;
        let mut changes = Amendments::new();
        changes.insert((FACTS.to_owned(), Begun::PART.to_owned()), serde_json::to_string(begun).ok());
        self.write(session, changes)
    }

    /// Moves it on, if it still is as it was read. After an error, or unless the session commits, it is of no use.
    ///
    /// With `takes_number` this counts as a commit. Without a session only that count moves, and nothing is stored.
    pub fn advance(
        &mut self,
        session: Option<&mut TableSession>,
        moved: Progress,
        takes_number: bool,
    ) -> Result<()> {
        if takes_number {
            self.pass_over_number();
        }
        let Some(session) = session else { return Ok(()) };
        let mut changes = self.amendments.clone();
        for (input, positions) in moved {
            for (part, position) in positions {
                changes.insert((input.clone(), part), Some(position));
            }
        }
        self.write(session, changes)
    }

    /// Leaves the next number to whatever has been published under it.
    pub fn pass_over_number(&mut self) {
        self.contents.head.commit = self.contents.head.commit.saturating_add(1);
        self.contents.head.is_begun = false;
        if self.fact::<Begun>().is_some() {
            self.amend(FACTS, Begun::PART, None);
        }
    }

    fn write(&mut self, session: &mut TableSession, changes: Amendments) -> Result<()> {
        let Some(home) = &self.home else { return Ok(()) };
        let written = stored::write(&home.name, &mut self.contents, &changes, session);
        written.map_err(|error| Error::writing(home.label(), error))
    }

    /// For `state show`.
    fn to_json(&self) -> Json {
        let mut inputs = json!({});
        for (input, positions) in self.inputs() {
            for (part, position) in positions {
                // A file's position is an object, which reads better without a second layer of quotes.
                let object = position.parse().ok().filter(Json::is_object);
                inputs[input][part] = object.unwrap_or_else(|| position.as_str().into());
            }
        }
        json!({
            "name": self.home.as_ref().map(|home| &home.name),
            "kept_in": self.home.as_ref().map(|home| home.database.name()),
            "version": VERSION,
            "commit": self.contents.head.commit,
            "next_commit_begun": self.contents.head.is_begun,
            "tables": self.fact::<facts::Tables>(),
            "moved_to": self.moved_to(),
            "inputs": inputs,
        })
    }
}
