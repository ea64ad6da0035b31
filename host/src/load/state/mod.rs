//! What a job remembers from one run to the next: the number of its last commit, and where its inputs stand.
//!
//! It lies in `_jsonmill_state`, in the outputs' database or in a SQLite file of its own. Each position is a
//! row, so that a commit writes only what has moved. A head row counts and sums them, which shows damage.
//! Version 2 has added the [`facts`] and more in a file's position, so it reads version 1 as it is.

pub mod facts;
mod moving;
pub mod steps;

use std::collections::BTreeMap;

use facts::{Begun, Fact};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::load::database::{DatabaseClient, HeldLock, SqlSession};
use crate::{Error, Result};

const TABLE: &str = "_jsonmill_state";
const VERSION: u64 = 2;
const CHANGED: &str = "another program has changed it during this run";
/// No input has the empty name, so the head and the facts can have it.
const FACTS: &str = "";
const HEAD: &str = "input = '' AND part = ''";

/// Where one input stands in each of its parts, such as files or partitions. Only it knows what the texts mean.
pub type Positions = BTreeMap<String, String>;

/// By the input's name.
pub type Progress = BTreeMap<String, Positions>;

/// Changes that no row brings about, by input and part. `None` removes a position.
pub type Amendments = BTreeMap<(String, String), Option<String>>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    version: u64,
    commit: u64,
    /// The next commit may have published some of its files.
    is_begun: bool,
    /// Counts all changes, so that no two heads are alike.
    revision: u64,
    positions: u64,
    checksum: u32,
}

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
    head: Head,
    /// The head as it was read or last written.
    stored: Option<String>,
    progress: Progress,
    /// They are written with the next move, and don't show until then.
    amendments: Amendments,
    _lock: Option<HeldLock>,
}

fn checksum(input: &str, part: &str, position: &str) -> u32 {
    let mut sum = flate2::Crc::new();
    [input, "\0", part, "\0", position].iter().for_each(|text| sum.update(text.as_bytes()));
    sum.sum()
}

impl Home {
    pub fn label(&self) -> String {
        format!("the state `{}` in {}", self.name, self.database.name())
    }

    fn lock(&self) -> Result<HeldLock> {
        let taken = || Error::run(format!("another run is using {}; wait until it has ended", self.label()));
        self.database.try_lock(&self.name)?.ok_or_else(taken)
    }
}

impl State {
    /// Reads it, and keeps other runs off it.
    pub fn claim(home: Home) -> Result<State> {
        let lock = home.lock()?;
        Ok(State { _lock: Some(lock), ..State::read(home)? })
    }

    pub fn read(home: Home) -> Result<State> {
        let mut state = State::default();
        if let Some(mut session) = home.database.read()? {
            let loaded = state.load(&home, &mut session).and_then(|()| state.verify());
            loaded.map_err(|error| Error::reading(home.label(), error))?;
        }
        Ok(State { home: Some(home), ..state })
    }

    /// Forgets the positions, damaged ones too, and keeps the number of the last commit.
    pub fn reset(home: Home) -> Result<()> {
        let _lock = home.lock()?;
        let mut state = State::default();
        let Some(mut session) = home.database.read()? else { return Ok(()) };
        state.load(&home, &mut session).map_err(|error| Error::reading(home.label(), error))?;
        drop(session);
        if state.stored.is_none() && state.progress.is_empty() {
            return Ok(());
        }
        let kept = state.progress.remove(FACTS).unwrap_or_default();
        let mut session = home.database.begin()?;
        let delete = format!("DELETE FROM {} WHERE name = $1 AND NOT ({HEAD})", session.table(TABLE));
        session.execute(&delete, &[&home.name]).map_err(|error| Error::writing(home.label(), error))?;
        state.progress.clear();
        state.head.positions = 0;
        state.head.checksum = 0;
        state.home = Some(home);
        for (part, fact) in kept.into_iter().filter(|(part, _)| facts::OUTLAST_A_RESET.contains(&&**part)) {
            state.amend(FACTS, &part, Some(fact));
        }
        // The files of a commit that was cut short must not make way for other rows.
        state.advance(Some(&mut session), Progress::new(), state.head.is_begun)?;
        session.prepare().and_then(|()| session.commit())
    }

    fn load(&mut self, home: &Home, session: &mut SqlSession) -> Result<()> {
        if !session.has_table(TABLE)? {
            return if home.is_shared { Ok(()) } else { Err(Error::run("it is damaged, or no state file")) };
        }
        let query = format!("SELECT input, part, position FROM {} WHERE name = $1", session.table(TABLE));
        session.query(&query, &[&home.name], &mut |row| {
            match *row {
                [Some(""), Some(""), Some(head)] => self.stored = Some(head.to_owned()),
                [Some(input), Some(part), Some(position)] => {
                    self.progress
                        .entry(input.to_owned())
                        .or_default()
                        .insert(part.to_owned(), position.to_owned());
                }
                _ => return Err(Error::run("it is damaged")),
            }
            Ok(())
        })?;
        let Some(stored) = &self.stored else { return Ok(()) };
        let head = stored.parse::<Json>().unwrap_or_default();
        if let Some(version) = head["version"].as_u64().filter(|&version| version > VERSION) {
            return Err(Error::run(format!("it has version {version}, which needs a newer jsonmill")));
        }
        self.head = serde_json::from_value(head).map_err(|_| Error::run("it is damaged"))?;
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        let mut count = 0;
        let mut sum = 0;
        for (input, positions) in &self.progress {
            count += positions.len() as u64;
            positions.iter().for_each(|(part, position)| sum ^= checksum(input, part, position));
        }
        if (count, sum) == (self.head.positions, self.head.checksum) {
            return Ok(());
        }
        Err(Error::run("it is damaged; restore it, or have all be read again with `jsonmill state reset`"))
    }

    /// The same for as long as it doesn't move.
    pub fn revision(&self) -> u64 {
        self.head.revision
    }

    /// Takes back a move whose transaction was lost.
    pub fn return_to(&mut self, revision: u64) -> Result<()> {
        let Some(home) = self.home.clone().filter(|home| home.is_shared) else { return Ok(()) };
        let stored = State::read(home.clone())?;
        if stored.revision() != revision {
            return Err(Error::writing(home.label(), CHANGED));
        }
        *self =
            State { _lock: self._lock.take(), amendments: std::mem::take(&mut self.amendments), ..stored };
        Ok(())
    }

    pub fn positions(&self, input: &str) -> Option<&Positions> {
        self.progress.get(input)
    }

    /// Those that have positions.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, &Positions)> {
        self.progress
            .iter()
            .map(|(input, positions)| (&**input, positions))
            .filter(|(input, _)| *input != FACTS)
    }

    pub fn has_positions(&self) -> bool {
        self.inputs().next().is_some()
    }

    /// Whether it has never been written.
    pub fn is_new(&self) -> bool {
        self.stored.is_none()
    }

    pub fn fact<F: Fact>(&self) -> Option<F> {
        serde_json::from_str(self.progress.get(FACTS)?.get(F::PART)?).ok()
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
        self.head.commit
    }

    /// Whether a run was stopped while it published the next commit.
    pub fn is_begun(&self) -> bool {
        self.head.is_begun
    }

    /// Notes that the next commit's files are about to appear.
    pub fn begin(&mut self, session: &mut SqlSession, begun: &Begun) -> Result<()> {
        self.head.is_begun = true;
        let row = ((FACTS.to_owned(), Begun::PART.to_owned()), serde_json::to_string(begun).ok());
        self.write(session, Amendments::from([row]))
    }

    /// Moves it on, if it still is as it was read. After an error, or unless the session commits, it is of no use.
    pub fn advance(
        &mut self,
        session: Option<&mut SqlSession>,
        moved: Progress,
        takes_number: bool,
    ) -> Result<()> {
        if takes_number {
            self.pass_over_number();
        }
        let Some(session) = session else { return Ok(()) };
        let mut changes = self.amendments.clone();
        for (input, positions) in moved {
            changes.extend(
                positions.into_iter().map(|(part, position)| ((input.clone(), part), Some(position))),
            );
        }
        self.write(session, changes)
    }

    /// Leaves the next number to whatever has been published under it.
    pub fn pass_over_number(&mut self) {
        self.head.commit = self.head.commit.saturating_add(1);
        self.head.is_begun = false;
        if self.fact::<Begun>().is_some() {
            self.amend(FACTS, Begun::PART, None);
        }
    }

    fn write(&mut self, session: &mut SqlSession, changes: Amendments) -> Result<()> {
        let Some(home) = self.home.clone() else { return Ok(()) };
        self.write_in(&home.name, session, changes).map_err(|error| Error::writing(home.label(), error))
    }

    /// Keeps the head's count and sum in step with a row that has been written or deleted.
    fn note_row(&mut self, input: String, part: String, position: Option<String>) {
        let known = self.progress.entry(input.clone()).or_default();
        if let Some(old) = known.remove(&part) {
            self.head.checksum ^= checksum(&input, &part, &old);
            self.head.positions -= 1;
        }
        if let Some(position) = position {
            self.head.checksum ^= checksum(&input, &part, &position);
            self.head.positions += 1;
            known.insert(part, position);
        } else if known.is_empty() {
            self.progress.remove(&input);
        }
    }

    fn write_in(&mut self, name: &str, session: &mut SqlSession, changes: Amendments) -> Result<()> {
        let table = session.table(TABLE);
        if self.stored.is_none() {
            let columns =
                "name TEXT, input TEXT, part TEXT, position TEXT NOT NULL, PRIMARY KEY (name, input, part)";
            session.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"), &[])?;
        }
        let insert =
            format!("INSERT INTO {table} VALUES ($1, $2, $3, $4) ON CONFLICT (name, input, part) DO");
        let upsert = format!("{insert} UPDATE SET position = excluded.position");
        let delete = format!("DELETE FROM {table} WHERE name = $1 AND input = $2 AND part = $3");
        for ((input, part), position) in changes {
            match &position {
                Some(position) => session.execute(&upsert, &[name, &input, &part, position])?,
                None => session.execute(&delete, &[name, &input, &part])?,
            };
            self.note_row(input, part, position);
        }
        (self.head.version, self.head.revision) = (VERSION, self.head.revision.wrapping_add(1));
        let head = serde_json::to_string(&self.head).map_err(Error::run)?;
        let changed = match &self.stored {
            Some(old) => {
                let update =
                    format!("UPDATE {table} SET position = $1 WHERE name = $2 AND {HEAD} AND position = $3");
                session.execute(&update, &[&head, name, old])?
            }
            None => session.execute(&format!("{insert} NOTHING"), &[name, "", "", &head])?,
        };
        self.stored = Some(head);
        if changed == 1 { Ok(()) } else { Err(Error::run(CHANGED)) }
    }

    /// For `state show`.
    fn to_json(&self) -> Json {
        let shown = |(part, position): (&String, &String)| {
            (
                part.clone(),
                position.parse().ok().filter(Json::is_object).unwrap_or_else(|| position.as_str().into()),
            )
        };
        let inputs = self.inputs().map(|(input, all)| (input, Json::from_iter(all.iter().map(shown))));
        json!({
            "name": self.home.as_ref().map(|home| &home.name),
            "kept_in": self.home.as_ref().map(|home| home.database.name()),
            "version": VERSION,
            "commit": self.head.commit,
            "next_commit_begun": self.head.is_begun,
            "tables": self.fact::<facts::Tables>(),
            "moved_to": self.moved_to(),
            "inputs": Json::from_iter(inputs),
        })
    }
}
