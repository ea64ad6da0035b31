//! Tries a source or a sink on its examples, with a crash before and after a commit. The test kit and
//! `plugin check` share this.

use super::sample::{Sample, write_rows};
use super::{Peer, Plugin, format_checks};
use crate::connector::Positions;
use crate::connector::calls::{Call, Connect, Kind, Read, RejectedRow, SinkLayout, SourceLayout, TakenRows};
use crate::{Error, Example, Result, Settings};

pub type Check = fn(&Plugin, &Sample) -> Result<()>;

/// With their titles.
pub fn for_kind(kind: Kind) -> &'static [(&'static str, Check)] {
    match kind {
        Kind::Source => &[
            ("gives its rows", gives_its_rows),
            ("gives them again after a crash before the commit", gives_them_again),
            ("gives the rest after a crash after a commit", gives_the_rest),
        ],
        Kind::Sink => &[
            ("shows no row after a crash before the commit", shows_nothing_early),
            ("has each row after a crash after the commit", keeps_what_is_committed),
        ],
        Kind::Format => &[
            ("gives its records, also from small pieces", format_checks::gives_its_records),
            ("gives no record from an empty file", format_checks::invents_nothing_when_empty),
            ("takes no cut file for a whole one", format_checks::notices_a_cut),
        ],
        _ => &[],
    }
}

fn ensure(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::fail(problem())) }
}

/// No destructor runs in a crash.
fn crash(peer: Peer) {
    std::mem::forget(peer);
}

/// What a source has given.
#[derive(Default)]
pub struct Reading {
    pub rows: Vec<String>,
    /// Each place to go on from, after so many rows.
    stops: Vec<(usize, Positions)>,
}

/// Reads a source that has options and no example.
pub fn read(plugin: &Plugin, options: &serde_json::Value, positions: Positions) -> Result<Reading> {
    let mut sample = Sample::new(&Example::default())?;
    sample.options = options.clone();
    read_sample(plugin, &sample, positions)
}

/// An endless source is read until it has been idle for some calls.
fn read_sample(plugin: &Plugin, sample: &Sample, mut positions: Positions) -> Result<Reading> {
    const IDLE_CALLS: usize = 10;
    let request = Connect {
        options: sample.options.clone(),
        settings: Settings { shipped: sample.files.clone(), ..Settings::default() },
        positions: Some(positions.clone()),
        ..Connect::default()
    };
    let answer = plugin.connect(&request)?;
    let layout: SourceLayout = answer.json()?;
    let peer = answer.into_peer()?;
    let mut reading = Reading::default();
    let mut idle = 0;
    while idle < IDLE_CALLS || !layout.is_endless {
        let answer = peer.call(&Call::Read { rows: 2 }, None, &[])?;
        let read: Read = answer.json()?;
        let mut batch = answer.into_rows(&layout.schema)?;
        for mark in read.marks {
            positions.insert(mark.part, mark.position);
            let before = batch.origins.partition_point(|origin| origin.record < mark.records as u64);
            let rows = reading.rows.len() + before;
            reading.stops.pop_if(|(earlier, _)| *earlier == rows);
            reading.stops.push((rows, positions.clone()));
        }
        let checked = batch.columns.into_iter().map(|column| column.checked(&request.settings, |_, _| ()));
        batch.columns = checked.collect();
        reading.rows.extend(write_rows(&layout.schema, &batch));
        idle = if batch.rows() == 0 { idle + 1 } else { 0 };
        if !read.has_more {
            break;
        }
    }
    crash(peer);
    Ok(reading)
}

fn gives_its_rows(plugin: &Plugin, sample: &Sample) -> Result<()> {
    let rows = read_sample(plugin, sample, Positions::new())?.rows;
    sample.compare(&[("output".to_owned(), rows)])
}

fn gives_them_again(plugin: &Plugin, sample: &Sample) -> Result<()> {
    let rows = || read_sample(plugin, sample, Positions::new()).map(|reading| reading.rows);
    ensure(rows()? == rows()?, || {
        "the second run got other rows; a source may let go of them only in `committed`".into()
    })
}

fn gives_the_rest(plugin: &Plugin, sample: &Sample) -> Result<()> {
    let whole = read_sample(plugin, sample, Positions::new())?;
    for (before, positions) in whole.stops {
        let rest = read_sample(plugin, sample, positions.clone())?.rows;
        let wanted = &whole.rows[before..];
        ensure(rest == wanted, || format!("from {positions:?} it gave {rest:?}, and not {wanted:?}"))?;
    }
    Ok(())
}

/// What a sink has left behind.
struct Traces {
    /// By how many rows the destination has grown, if the sink can tell.
    grown: Option<i64>,
    /// The rows that it hasn't rejected.
    accepted: i64,
}

fn write_and_crash(plugin: &Plugin, sample: &Sample, commits: bool) -> Result<Traces> {
    let (_, schema, rows) = &sample.inputs[0];
    let folder = tempfile::tempdir()?;
    let settings =
        Settings { folder: folder.path().to_owned(), shipped: sample.files.clone(), ..Settings::default() };
    let request =
        Connect { options: sample.options.clone(), schema: schema.clone(), settings, ..Connect::default() };
    let count = || plugin.connect(&request)?.into_peer()?.ask::<Option<i64>>(&Call::Count);
    let before = count()?;
    let answer = plugin.connect(&request)?;
    let layout: Option<SinkLayout> = answer.json()?;
    let peer = answer.into_peer()?;
    let mut accepted = rows.rows() as i64;
    peer.call(&Call::Write, Some(rows), &[])?;
    // A sink of release 1.1 has no layout, and has taken the rows already.
    let mut has_more = layout.is_some();
    while has_more {
        let taken: TakenRows = peer.ask(&Call::TakeRows)?;
        accepted -= taken.rejected.len() as i64;
        has_more = taken.has_more;
    }
    let rejected: Option<Vec<RejectedRow>> = peer.ask(&Call::Prepare)?;
    accepted -= rejected.map_or(0, |rows| rows.len() as i64);
    if commits {
        peer.ask::<()>(&Call::Commit)?;
    }
    crash(peer);
    Ok(Traces { grown: count()?.zip(before).map(|(after, before)| after - before), accepted })
}

fn shows_nothing_early(plugin: &Plugin, sample: &Sample) -> Result<()> {
    let grown = write_and_crash(plugin, sample, false)?.grown.unwrap_or(0);
    ensure(grown == 0, || format!("{grown} rows show before `commit`"))
}

fn keeps_what_is_committed(plugin: &Plugin, sample: &Sample) -> Result<()> {
    let Traces { grown, accepted } = write_and_crash(plugin, sample, true)?;
    let grown = grown.unwrap_or(accepted);
    ensure(grown == accepted, || format!("`commit` has returned with {grown} of {accepted} rows there"))
}
