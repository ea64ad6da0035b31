//! The rows of a source plugin.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use jsonmill_abi::Origin;
use jsonmill_runtime::batch::Batch;
use jsonmill_runtime::connector::calls::{Call, Connect, Read, SourceLayout};
use jsonmill_runtime::driver::{Answer, Peer, error};
use jsonmill_sdk::Settings;

use super::supply::{Cut, CutRecords, Reader, RowSupply, Share};
use super::{Context, Decoded, Mark, Memory, Refusal};
use crate::connector::{Connector, Seal};
use crate::job::Location;
use crate::load::state::Positions;
use crate::parallel::lock;
use crate::{Error, Result};

/// Where in its source a record stands, such as a partition and an offset.
pub struct Spot {
    pub part: String,
    pub unit: String,
    pub number: u64,
}

/// What the plugin has told of its records.
#[derive(Default)]
pub struct Spots {
    unit: String,
    parts: Mutex<IndexSet<String>>,
    warnings: Mutex<IndexSet<String>>,
    lag: Mutex<Option<u64>>,
}

/// A source that makes up a part for each record must not fill the memory with their names.
const MOST_PARTS: usize = 1 << 16;

impl Spots {
    pub fn of(&self, origin: Origin) -> Option<Spot> {
        let number = origin.line.checked_sub(1)?;
        let part = lock(&self.parts).get_index(origin.file as usize)?.clone();
        Some(Spot { part, unit: self.unit.clone(), number })
    }

    /// All so far, each once, in the order in which they first came.
    pub fn warnings(&self) -> Vec<String> {
        lock(&self.warnings).iter().cloned().collect()
    }

    /// How many records the source has yet to give, as it last said. Any thread may ask, and never waits for a read.
    pub fn lag(&self) -> Option<u64> {
        *lock(&self.lag)
    }

    /// What stands for a part in an origin. `None` for a new one, once there are too many.
    fn place_of_part(&self, part: String) -> Option<u32> {
        let mut parts = lock(&self.parts);
        if parts.len() >= MOST_PARTS && !parts.contains(&part) {
            return None;
        }
        let (place, _) = parts.insert_full(part);
        Some(place as u32)
    }
}

#[derive(Clone)]
pub struct PluginSource(Arc<SourceLink>);

struct SourceLink {
    /// The input's.
    name: String,
    connector: Connector,
    seal: Seal,
    peer: Mutex<Peer>,
    /// Held while waiting for the peer, so that a reader that never pauses can't keep a commit out.
    queue: Mutex<()>,
    layout: SourceLayout,
    spots: Arc<Spots>,
}

impl PluginSource {
    pub fn plan(
        connector: Connector,
        name: &str,
        is_rehearsal: bool,
        settings: &Settings,
        memory: Option<Memory>,
        place: &Location,
    ) -> Result<PluginSource> {
        let stored = memory.map(|memory| memory.positions);
        let seal = Seal::new(&connector, stored.unwrap_or(&Positions::new()));
        let positions = stored.map(|stored| seal.unseal(stored)).transpose()?;
        let is_reset = memory.is_some_and(|memory| memory.is_reset);
        let request =
            Connect { settings: settings.clone(), positions, is_reset, is_rehearsal, ..Connect::default() };
        let answer = connector.connect(request, |failure| place.refuse_failure(failure))?;
        let layout: SourceLayout = answer.json().map_err(Error::run)?;
        let unit = if layout.unit.is_empty() { "number".to_owned() } else { layout.unit.clone() };
        let peer = answer.into_peer().map_err(Error::run)?.into();
        let spots = Arc::new(Spots { unit, ..Spots::default() });
        Ok(PluginSource(Arc::new(SourceLink {
            name: name.to_owned(),
            connector,
            seal,
            peer,
            queue: Mutex::default(),
            layout,
            spots,
        })))
    }

    pub fn layout(&self) -> &SourceLayout {
        &self.0.layout
    }

    pub fn spots(&self) -> Arc<Spots> {
        self.0.spots.clone()
    }
}

impl SourceLink {
    fn call(&self, call: &Call) -> jsonmill_sdk::Result<Answer> {
        let place_in_queue = lock(&self.queue);
        let peer = lock(&self.peer);
        drop(place_in_queue);
        peer.call(call, None, &[])
    }

    fn named(&self, error: Error) -> Error {
        Error { message: format!("input `{}` ({}): {error}", self.name, self.connector.name()), ..error }
    }

    /// Makes known at once what the source has said beside its records.
    fn note(&self, read: &Read) {
        let hidden = read.warnings.iter().map(|warning| self.connector.secrets.hide(warning));
        lock(&self.spots.warnings).extend(hidden);
        if read.lag.is_some() {
            *lock(&self.spots.lag) = read.lag;
        }
    }
}

impl RowSupply for PluginSource {
    fn open(&self, part: usize, _context: &Context) -> Result<Option<Box<dyn Reader>>> {
        // The plugin's own parts come mixed, so to the host they are all one.
        if part > 0 {
            return Ok(None);
        }
        Ok(Some(Box::new(SourceReader { link: self.0.clone(), has_more: true, has_records: false })))
    }

    fn committed(&self, positions: &Positions) -> Result<()> {
        let link = &self.0;
        let call = Call::Committed { positions: link.seal.unseal(positions)? };
        link.connector.retrying(|| link.call(&call)).map(drop).map_err(|error| link.named(error))
    }
}

/// A stream may have no record for days. Once it has been idle so long without a fault, the next counts as the first.
const RECOVERY: Duration = Duration::from_secs(60);

struct SourceReader {
    link: Arc<SourceLink>,
    has_more: bool,
    has_records: bool,
}

impl SourceReader {
    /// Reads until the source has something to give. All of that is one attempt: were a read that has only waited a
    /// success, a source that waits before each fault would be tried again for ever.
    fn wait_for_records(&self, context: &Context) -> jsonmill_sdk::Result<SourceRecords> {
        let started = Instant::now();
        loop {
            let answer = self.link.call(&Call::Read { rows: context.batch_rows })?;
            let read: Read = answer.json()?;
            let rows = answer.into_rows(&self.link.layout.schema)?;
            self.link.note(&read);
            let given = SourceRecords { link: self.link.clone(), read, rows, is_start: false };
            let is_stopping = context.control.is_draining() || context.control.check().is_err();
            let has_recovered = self.link.layout.is_endless && started.elapsed() >= RECOVERY;
            if !given.is_empty() || !given.read.has_more || is_stopping || has_recovered {
                return Ok(given);
            }
        }
    }
}

impl Reader for SourceReader {
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>> {
        while self.has_more {
            context.control.check()?;
            let given = self.link.connector.retrying_until_drained(|| self.wait_for_records(context));
            let Some(mut given) = given.map_err(|error| self.link.named(error))? else { break };
            self.has_more = given.read.has_more;
            self.has_records |= given.count() > 0;
            given.is_start = !self.has_records;
            if !given.is_empty() {
                return Ok(Some(Box::new(Cut(Box::new(given)))));
            }
        }
        Ok(None)
    }
}

struct SourceRecords {
    link: Arc<SourceLink>,
    read: Read,
    rows: Batch,
    is_start: bool,
}

impl SourceRecords {
    fn is_empty(&self) -> bool {
        self.count() == 0 && self.read.marks.is_empty()
    }
}

impl CutRecords for SourceRecords {
    fn count(&self) -> usize {
        self.rows.rows() + self.read.refusals.len()
    }

    fn decode(self: Box<Self>, first: Origin) -> Decoded {
        let SourceRecords { link, read, rows, is_start } = *self;
        let secrets = &link.connector.secrets;
        let parts =
            Vec::from_iter(read.parts.iter().map(|part| link.spots.place_of_part(secrets.hide(part))));
        let placed = |given: Origin| {
            let record = first.record + given.record;
            match parts.get(given.file as usize) {
                Some(&Some(file)) => Origin { record, file, line: given.line, ..first },
                _ => Origin { record, line: 0, ..first },
            }
        };
        let refusals = read.refusals.into_iter().map(|refusal| Refusal {
            origin: placed(refusal.origin.into()),
            error: error(link.connector.without_secrets(error(refusal.failure))),
            row: refusal.row,
        });
        let seal = link.seal.sealer();
        let marks = read.marks.into_iter().map(|mark| {
            let (part, position) = seal(mark.part, mark.position);
            Mark { records: mark.records, part, position }
        });
        let origins = rows.origins.iter().copied().map(placed).collect();
        Decoded {
            marks: marks.collect(),
            is_start,
            ..Decoded::new(origins, rows.columns, refusals.collect())
        }
    }
}
