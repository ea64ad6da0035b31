//! Keeps a replay from putting an old record over a newer one, in a merge where no `version` tells them apart.

use super::family::Family;
use super::records::RecordSet;
use super::rows::{RecordSpan, SpooledRows};
use crate::Result;
use crate::job::Replaying;
use crate::output::{Refusal, Writing};

/// In a replay, leaves out the records whose key is stored, or may have been deleted since they were rejected. With a
/// `version`, it leaves out those that tie with what is stored or deleted. They stay in the replay file.
///
/// `look_up` notes what the table has of the records' keys.
pub fn hold_back_doubtful(
    family: &mut Family,
    writing: &Writing,
    look_up: impl FnOnce(&mut Family, &mut KeyVerdicts) -> Result<()>,
) -> Result<()> {
    let Some(replaying) = &writing.replaying else { return Ok(()) };
    if replaying.is_forced {
        return Ok(());
    }
    let root = family.root();
    let mut all: Option<RecordSet> = None;
    root.rows.each(&RecordSpan::All, &mut |row| {
        all.get_or_insert_with(|| RecordSet::starting_at(row.record)).insert(row.record);
        Ok(())
    })?;
    let Some(mut left_out) = all else { return Ok(()) };

    // A deletion leaves no trace without a version, so any key that is missing may have had one.
    let are_all_doubtful =
        root.target.version.is_none() && replaying.deleting.contains(&root.load.output.section);
    let mut doubtful = left_out.clone();
    if !are_all_doubtful {
        let mut verdicts = KeyVerdicts { replaying, contested: left_out.emptied(), free: left_out.emptied() };
        look_up(family, &mut verdicts)?;
        for record in verdicts.free.iter() {
            left_out.remove(record);
        }
        doubtful = verdicts.contested;
    }
    for table in &mut family.tables {
        table.rows.each(&RecordSpan::All, &mut |row| {
            if doubtful.contains(row.record) {
                writing.refuse(Refusal::held_back(table.load.output, row.place))?;
            }
            Ok(())
        })?;
        table.rows.left_out = left_out.clone();
    }
    Ok(())
}

/// The records by what the table has of their keys. One whose very key the database refuses is in neither set, and
/// has been rejected.
pub struct KeyVerdicts<'r> {
    replaying: &'r Replaying,
    /// What the table has may be newer.
    contested: RecordSet,
    /// The merge can be left to judge these.
    free: RecordSet,
}

impl KeyVerdicts<'_> {
    /// An empty set for the numbers of these records.
    pub fn no_records(&self) -> RecordSet {
        self.free.emptied()
    }

    /// Without a `version`, a record is contested if its key is stored.
    pub fn note(&mut self, record: u64, is_contested: bool) {
        if is_contested {
            self.contested.insert(record);
        } else {
            self.free.insert(record);
        }
    }

    /// With one, `ties` are those of these records whose version is the stored one, or that of a deletion.
    pub fn note_ties(&mut self, records: &SpooledRows, span: &RecordSpan, ties: &RecordSet) -> Result<()> {
        records.each(span, &mut |row| {
            let origin = row.place.origin;
            // A record of which a part has landed ties with itself.
            let has_given_rows = self.replaying.have_given_rows.contains(&(origin.input, origin.record));
            self.note(row.record, ties.contains(row.record) && !has_given_rows);
            Ok(())
        })
    }
}
