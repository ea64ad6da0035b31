//! Tells the records that an earlier run has delivered from the new ones, and remembers this run's for the next.

use jsonmill_sdk::connector::{Records, SourcePlan};
use jsonmill_sdk::json::Node;
use jsonmill_sdk::{Error, Result};

use super::delivered::{Delivered, fingerprint};
use super::value::{CursorValue, ValueKind};

/// Fewer recent records are not worth a pass to drop those that the cursor has left behind.
const LEAST_PRUNED_RECORDS: usize = 1024;

/// What becomes of a record that an earlier run has delivered.
#[derive(Clone, Copy, PartialEq)]
pub enum OnRepeat {
    /// Each record is a row of its own, so it can be left out.
    LeftOut,
    /// It comes again with its page, and replaces itself.
    Merged,
    /// It would come again with its page, and stand twice in a table.
    Refused,
    /// It comes again with its page, in this run's own file or messages.
    Passed,
}

impl OnRepeat {
    pub fn in_job(has_items: bool, plan: &SourcePlan) -> OnRepeat {
        if has_items {
            OnRepeat::LeftOut
        } else if plan.all_outputs_merge() {
            OnRepeat::Merged
        } else if plan.appends_to_table() {
            OnRepeat::Refused
        } else {
            OnRepeat::Passed
        }
    }

    /// Whether the job may ask for records again on purpose.
    pub fn is_harmless(self) -> bool {
        matches!(self, OnRepeat::LeftOut | OnRepeat::Merged)
    }
}

/// What becomes of a record from before the value that was asked from. The state doesn't know such records, so
/// each may be a repeat or a late one, and none can be left out.
#[derive(Clone, Copy)]
pub enum OnOlder {
    Merged,
    Refused,
    Warned,
}

impl OnOlder {
    pub fn in_job(plan: &SourcePlan) -> OnOlder {
        if plan.all_outputs_merge() {
            OnOlder::Merged
        } else if plan.appends_to_table() {
            OnOlder::Refused
        } else {
            OnOlder::Warned
        }
    }
}

pub struct Repeats {
    pub on_repeat: OnRepeat,
    on_older: OnOlder,
    has_warned_of_older: bool,
    /// What this run asks from, if an earlier one has stored a cursor.
    resumed_from: Option<CursorValue>,
    /// What the next run would ask from, if this one ended now.
    next_from: Option<CursorValue>,
    /// The last run's delivered records, less those that have come again so far. Release 1.1 stored none.
    awaited: Option<Delivered>,
    /// The fingerprints of this run's records that the next may get again. Some may lie before `next_from` by now.
    recent: Vec<(CursorValue, u64)>,
    /// They are pruned at this count, which doubles what is left, so that pruning takes linear time in all.
    prune_at: usize,
    /// The fingerprints of a held run's items that have no value of their own.
    undated: Vec<u64>,
}

impl Repeats {
    pub fn new(
        on_repeat: OnRepeat,
        on_older: OnOlder,
        resumed_from: Option<CursorValue>,
        awaited: Option<Delivered>,
    ) -> Repeats {
        Repeats {
            on_repeat,
            on_older,
            has_warned_of_older: false,
            next_from: resumed_from.clone(),
            resumed_from,
            awaited,
            recent: Vec::new(),
            prune_at: LEAST_PRUNED_RECORDS,
            undated: Vec::new(),
        }
    }

    /// Whether a record that comes again unnoticed is added to a table a second time.
    pub fn would_be_appended(&self) -> bool {
        matches!(self.on_older, OnOlder::Refused)
    }

    pub fn next_from(&self) -> Option<&CursorValue> {
        self.next_from.as_ref()
    }

    /// Says what the next run would now ask from.
    pub fn move_to(&mut self, next_from: Option<CursorValue>) {
        self.next_from = next_from;
        if self.recent.len() >= self.prune_at {
            self.recent.retain(|(value, _)| value.is_reached_from(self.next_from.as_ref()));
            self.prune_at = LEAST_PRUNED_RECORDS.max(2 * self.recent.len());
        }
    }

    fn awaits_any(&self) -> bool {
        self.awaited.as_ref().is_some_and(|awaited| !awaited.is_empty())
    }

    fn strike(&mut self, fingerprint: u64) -> bool {
        self.awaited.as_mut().is_some_and(|awaited| awaited.strike(fingerprint))
    }

    /// An API that ignores the cursor, or orders its values otherwise, gives the same old records on every run.
    fn check_age(&mut self, value: &CursorValue, out: &mut Records) -> Result<()> {
        let Some(from) = &self.resumed_from else { return Ok(()) };
        if self.has_warned_of_older || value.is_reached_from(Some(from)) {
            return Ok(());
        }
        let problem = || {
            let suspect = if value.kind == ValueKind::Text {
                "they compare as text, so if they are times, set `cursor.format` and run `jsonmill state reset`"
            } else {
                "see whether it takes the cursor as the job sends it"
            };
            format!(
                "asked from {}, the API gives a record of {}, which may come on every run; \
                 {suspect}, or have the outputs merge",
                Error::excerpt(from.text()),
                Error::excerpt(value.text())
            )
        };
        match self.on_older {
            OnOlder::Merged => {}
            OnOlder::Refused => return Err(Error::fail(problem())),
            OnOlder::Warned => {
                out.warn(problem());
                self.has_warned_of_older = true;
            }
        }
        Ok(())
    }

    /// Takes note of a record with its value, and says whether to leave it out.
    pub fn is_left_out(&mut self, record: Node, value: CursorValue, out: &mut Records) -> Result<bool> {
        self.check_age(&value, out)?;
        let is_at_cursor = self.resumed_from.as_ref().is_some_and(|from| value.compare(from).is_eq());
        let may_be_known = self.awaits_any() && value.is_reached_from(self.resumed_from.as_ref());
        // A merge needs no list to be right, but the job may get `items` or `append` before its next run.
        let may_come_again = value.is_reached_from(self.next_from.as_ref());
        let mut is_known = false;
        if may_be_known || may_come_again {
            let fingerprint = fingerprint(record);
            is_known = may_be_known && self.strike(fingerprint);
            if may_come_again {
                self.recent.push((value.clone(), fingerprint));
            }
        }
        match self.on_repeat {
            OnRepeat::Refused if is_known || is_at_cursor => Err(Error::fail(format!(
                "the API gives the records at `{}` again, and `append` would add them on every run; \
                 set `items`, so that they are left out, or have the outputs merge",
                value.text()
            ))),
            OnRepeat::LeftOut if is_at_cursor && self.awaited.is_none() => {
                out.warn(format!(
                    "the state doesn't say which records at `{}` were delivered, so they are delivered once more",
                    value.text()
                ));
                Ok(false)
            }
            OnRepeat::LeftOut => Ok(is_known),
            _ => Ok(false),
        }
    }

    /// The same for an item without a value, as where the cursor is a token of the page as a whole. Such items come
    /// again only after a run that has held the cursor.
    pub fn is_undated_left_out(&mut self, item: Node, is_held: bool) -> bool {
        if !is_held && !self.awaits_any() {
            return false;
        }
        let fingerprint = fingerprint(item);
        if is_held {
            self.undated.push(fingerprint);
        }
        self.strike(fingerprint)
    }

    /// The records that the next run may get again. `None` if nothing is known of them, as after release 1.1.
    pub fn delivered(&self, has_moved: bool) -> Option<Delivered> {
        // A record that this run has missed can still come, as long as the same value is asked for.
        let mut delivered = if has_moved { Some(Delivered::default()) } else { self.awaited.clone() };
        for (value, fingerprint) in &self.recent {
            if value.is_reached_from(self.next_from.as_ref()) {
                delivered.get_or_insert_default().add(*fingerprint);
            }
        }
        for &fingerprint in &self.undated {
            delivered.get_or_insert_default().add(fingerprint);
        }
        delivered
    }
}
