//! What a job remembers from one run to the next: the number of its last commit, and where its inputs stand.
//!
//! It lies in `_jsonmill_state`, in the outputs' database or in a SQLite file of its own. Each position is a
//! row, so that a commit writes only what has moved. A head row counts and sums them, which shows damage.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::database::{Database, Session};
use crate::{Error, Result};

const TABLE: &str = "_jsonmill_state";
const VERSION: u64 = 1;
const CHANGED: &str = "another program has changed it during this run";
/// No input has the empty name.
const HEAD: &str = "input = '' AND part = ''";

/// Where one input stands in each of its parts, such as files or partitions. Only it knows what the texts mean.
pub type Positions = BTreeMap<String, String>;

/// By the input's name.
pub type Progress = BTreeMap<String, Positions>;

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
    pub database: Arc<dyn Database>,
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
    _lock: Option<Box<dyn Send + Sync>>,
}

fn checksum(input: &str, part: &str, position: &str) -> u32 {
    let mut sum = flate2::Crc::new();
    [input, "\0", part, "\0", position].iter().for_each(|text| sum.update(text.as_bytes()));
    sum.sum()
}

impl Home {
    fn label(&self) -> String {
        format!("the state `{}` in {}", self.name, self.database.name())
    }

    fn lock(&self) -> Result<Box<dyn Send + Sync>> {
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
            let loaded = state.load(&home, &mut *session).and_then(|()| state.verify());
            loaded.map_err(|error| Error::reading(home.label(), error))?;
        }
        Ok(State { home: Some(home), ..state })
    }

    /// Forgets the positions, damaged ones too, and keeps the number of the last commit.
    pub fn reset(home: Home) -> Result<()> {
        let (_lock, mut state) = (home.lock()?, State::default());
        let Some(mut session) = home.database.read()? else { return Ok(()) };
        state.load(&home, &mut *session).map_err(|error| Error::reading(home.label(), error))?;
        drop(session);
        if state.stored.is_none() && state.progress.is_empty() {
            return Ok(());
        }
        let mut session = home.database.begin()?;
        let delete = format!("DELETE FROM {} WHERE name = $1 AND input <> ''", session.table(TABLE));
        session.execute(&delete, &[&home.name]).map_err(|error| Error::writing(home.label(), error))?;
        (state.head.positions, state.head.checksum, state.home) = (0, 0, Some(home));
        // The files of a commit that was cut short must not make way for other rows.
        state.advance(Some(&mut *session), Progress::new(), state.head.is_begun)?;
        session.prepare().and_then(|()| session.commit())
    }

    fn load(&mut self, home: &Home, session: &mut dyn Session) -> Result<()> {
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
        let (mut count, mut sum) = (0, 0);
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
        *self = State { _lock: self._lock.take(), ..stored };
        Ok(())
    }

    pub fn positions(&self, input: &str) -> Option<&Positions> {
        self.progress.get(input)
    }

    pub fn has_positions(&self) -> bool {
        !self.progress.is_empty()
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
    pub fn begin(&mut self, session: Option<&mut dyn Session>) -> Result<()> {
        self.head.is_begun = true;
        self.write(session, Progress::new())
    }

    /// Moves it on, if it still is as it was read. After an error, or unless the session commits, it is of no use.
    pub fn advance(
        &mut self,
        session: Option<&mut dyn Session>,
        moved: Progress,
        takes_number: bool,
    ) -> Result<()> {
        if takes_number {
            self.pass_over_number();
        }
        self.write(session, moved)
    }

    /// Leaves the next number to whatever has been published under it.
    pub fn pass_over_number(&mut self) {
        (self.head.commit, self.head.is_begun) = (self.head.commit.saturating_add(1), false);
    }

    fn write(&mut self, session: Option<&mut dyn Session>, moved: Progress) -> Result<()> {
        let (Some(home), Some(session)) = (self.home.clone(), session) else { return Ok(()) };
        self.write_in(&home.name, session, moved).map_err(|error| Error::writing(home.label(), error))
    }

    fn write_in(&mut self, name: &str, session: &mut dyn Session, moved: Progress) -> Result<()> {
        let table = session.table(TABLE);
        if self.stored.is_none() {
            let columns =
                "name TEXT, input TEXT, part TEXT, position TEXT NOT NULL, PRIMARY KEY (name, input, part)";
            session.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"), &[])?;
        }
        let insert =
            format!("INSERT INTO {table} VALUES ($1, $2, $3, $4) ON CONFLICT (name, input, part) DO");
        let upsert = format!("{insert} UPDATE SET position = excluded.position");
        for (input, positions) in moved {
            let known = self.progress.entry(input.clone()).or_default();
            for (part, position) in positions {
                session.execute(&upsert, &[name, &input, &part, &position])?;
                self.head.checksum ^= checksum(&input, &part, &position);
                match known.insert(part.clone(), position) {
                    Some(old) => self.head.checksum ^= checksum(&input, &part, &old),
                    None => self.head.positions += 1,
                }
            }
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
    pub fn to_json(&self) -> Json {
        let shown = |(part, position): (&String, &String)| {
            (
                part.clone(),
                position.parse().ok().filter(Json::is_object).unwrap_or_else(|| position.as_str().into()),
            )
        };
        let inputs =
            self.progress.iter().map(|(input, all)| (input.clone(), Json::from_iter(all.iter().map(shown))));
        json!({
            "name": self.home.as_ref().map(|home| &home.name),
            "kept_in": self.home.as_ref().map(|home| home.database.name()),
            "version": VERSION,
            "commit": self.head.commit,
            "next_commit_begun": self.head.is_begun,
            "inputs": Json::from_iter(inputs),
        })
    }
}
