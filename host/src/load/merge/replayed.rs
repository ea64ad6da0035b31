//! Keeps a replay from putting an old record over a newer one, in a merge where no `version` tells them apart.

use std::cell::RefCell;
use std::cmp::Ordering;

use super::super::rows::Span;
use super::super::sift;
use super::super::site::Family;
use super::election::find_by_version;
use super::key::Key;
use super::records::Records;
use super::stage::{RECORD, RecordLayout, Stage};
use crate::load::database::SqlSession;
use crate::output::{Refusal, Writing};
use crate::{Error, Result};

/// In a replay, leaves out the records whose key is stored, or may have been deleted since they were rejected. With a
/// `version`, it leaves out those that tie with what is stored or deleted. They stay in the replay file.
pub fn hold_back_doubtful(family: &mut Family, session: &mut SqlSession, writing: &Writing) -> Result<()> {
    let root = &family.tables[0];
    let Some(replaying) = &writing.replaying else { return Ok(()) };
    if replaying.is_forced {
        return Ok(());
    }
    let mut all: Option<Records> = None;
    root.rows.each(&Span::All, &mut |row| {
        all.get_or_insert_with(|| Records::starting_at(row.record)).insert(row.record);
        Ok(())
    })?;
    let Some(mut left_out) = all else { return Ok(()) };

    // A deletion leaves no trace without a version, so any key that is missing may have had one.
    let mut doubtful = left_out.clone();
    if root.target.version.is_some() || !replaying.deleting.contains(&root.load.output.section) {
        let Lookup { contested, free } = look_up_keys(family, left_out.emptied(), session, writing)?;
        free.iter().for_each(|record| left_out.remove(record));
        doubtful = contested;
    }
    for table in &mut family.tables {
        let output = table.load.output;
        table.rows.each(&Span::All, &mut |row| {
            if doubtful.contains(row.record) {
                writing.refuse(Refusal::held_back(output, row.place))
            } else {
                Ok(())
            }
        })?;
        table.rows.left_out = left_out.clone();
    }
    Ok(())
}

/// The records by what the table has of their keys. One whose very key the database refuses is in neither set, and
/// has been rejected.
struct Lookup {
    /// What the table has may be newer.
    contested: Records,
    /// The merge can be left to judge these.
    free: Records,
}

fn look_up_keys(
    family: &mut Family,
    empty: Records,
    session: &mut SqlSession,
    writing: &Writing,
) -> Result<Lookup> {
    let load = family.tables[0].load;
    let stage = Stage::for_contenders(&family.tables[0], session).map_err(|error| load.failure(error))?;
    let lookup = RefCell::new(Lookup { contested: empty.clone(), free: empty });
    sift::fill(family, session, writing, &|family, span, session| {
        look_up_some(family, span, &stage, session, writing, &mut lookup.borrow_mut())
            .map_err(|error| load.failure(error))?;
        Ok(Vec::new())
    })?;
    stage.remove(session).map_err(|error| load.failure(error))?;
    Ok(lookup.into_inner())
}

fn look_up_some(
    family: &Family,
    span: &Span,
    stage: &Stage,
    session: &mut SqlSession,
    writing: &Writing,
    lookup: &mut Lookup,
) -> Result<()> {
    let root = &family.tables[0];
    let layout = RecordLayout::of(root);
    stage.fill(session, &mut |take| {
        root.rows.each(span, &mut |row| layout.give_key(row.record, row.cells(), take))
    })?;
    if root.target.version.is_some() {
        let ties = find_by_version(root, stage, Ordering::Equal, lookup.free.emptied(), session)?;
        return root.rows.each(span, &mut |row| {
            let origin = row.place.origin;
            // A record of which a part has landed ties with itself.
            let has_given_rows = writing
                .replaying
                .as_ref()
                .is_some_and(|replaying| replaying.have_given_rows.contains(&(origin.input, origin.record)));
            if ties.contains(row.record) && !has_given_rows {
                lookup.contested.insert(row.record);
            } else {
                lookup.free.insert(row.record);
            }
            Ok(())
        });
    }
    let key = Key::of(root, session);
    let query = format!(
        "SELECT {RECORD}, CASE WHEN {} THEN 0 ELSE 1 END FROM {} AS staged LEFT JOIN {} AS stored ON {}",
        key.is_missing("stored"),
        stage.name,
        root.sql,
        key.joins("stored", "staged")
    );
    session.query(&query, &[], &mut |row| {
        let record = row[0].unwrap_or_default().parse().map_err(Error::run)?;
        if row[1] == Some("1") {
            lookup.contested.insert(record)
        } else {
            lookup.free.insert(record)
        }
        Ok(())
    })
}
