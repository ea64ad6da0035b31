//! Rows that a destination refuses after their sink has taken them.
//!
//! A sink plugin may learn of a bad row from its server's answer, and a database only when the commit loads its
//! table. Both report it with [`Writing::refuse`](super::Writing::refuse), from `Recipient::write`, from
//! `Recipient::prepare` or while the commit loads its tables, and then leave the row out. The engine does the rest. It
//! counts the row as rejected and not as written, and has it in the rejects and replay files before anything
//! commits. If a transaction is lost and made again, the refusals of its tables are forgotten first, so a loader
//! simply reports what each attempt finds.
//!
//! `refuse` gives an error once the job must fail: it has no `[rejects]`, `max` is passed, or too many records in
//! a row were refused. Pass that error on as it is, and the engine puts the right message in its place.

use std::collections::BTreeMap;

use jsonmill_abi::Origin;
use jsonmill_runtime::protocol::{Failure, WireOrigin};
use serde::{Deserialize, Serialize};

use super::OutputId;
use crate::spool::Entries;
use crate::{Error, Result};

/// So many refused records with no accepted row between them point to a wrong setting rather than to bad data.
pub const MOST_IN_A_ROW: u64 = 100;

/// Refusals come nearly in order, so a streak that lies this many behind has ended.
const OPEN_STREAKS: usize = 4096;

/// Which of an output's rows this is.
#[derive(Clone, Copy, Default)]
pub struct RowPlace {
    /// How many rows the output has taken before it in this commit. Rows that are not refused count as accepted,
    /// so a gap between two refusals' numbers ends a streak.
    pub number: u64,
    /// The input record that it comes from.
    pub origin: Origin,
}

/// One refused row. Report each row that is left out, also those that only go with another of their record.
#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub output: OutputId,
    number: u64,
    origin: WireOrigin,
    /// The code, and the destination's reason without secrets.
    pub failure: Failure,
    /// The row as a JSON object.
    pub data: String,
    /// See [`Refusal::held_back`].
    pub is_held_back: bool,
}

impl Refusal {
    /// `error` comes from `jsonmill_sdk::Error::reject`. For a spooled row, `SpooledTable::show` gives the `data`.
    pub fn new(output: OutputId, place: RowPlace, error: jsonmill_sdk::Error, data: String) -> Refusal {
        Refusal {
            output,
            number: place.number,
            origin: place.origin.into(),
            failure: jsonmill_runtime::driver::failure(error),
            data,
            is_held_back: false,
        }
    }

    /// In a replay: the row is left out, since a merge may have something newer. Its record stays in the replay
    /// file with a note, and doesn't count as rejected.
    pub fn held_back(output: OutputId, place: RowPlace) -> Refusal {
        let error = jsonmill_sdk::Error::fail("it is held back");
        Refusal { is_held_back: true, ..Refusal::new(output, place, error, String::new()) }
    }

    pub fn origin(&self) -> Origin {
        self.origin.into()
    }
}

/// What the job allows.
#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    /// How many more rows may be rejected.
    pub room: u64,
    /// Whether [`MOST_IN_A_ROW`] applies.
    pub limits_streaks: bool,
    /// Whether a file takes the rows' data.
    pub keeps_data: bool,
}

/// Why refusals fail the job, with the one that did.
#[derive(Clone)]
pub enum Excess {
    TooMany(Refusal),
    Streak(Refusal),
}

/// Refused rows whose numbers follow each other.
#[derive(Clone, Copy)]
struct Streak {
    /// The number after its last.
    end: u64,
    records: u64,
    first: Origin,
    last: Origin,
}

impl Streak {
    /// The rows of one record count once, or a single large record could stop a stream for good.
    fn followed_by(self, next: Streak) -> Streak {
        let shares_record = self.last == next.first && self.last.record > 0;
        let records = self.records + next.records - u64::from(shares_record);
        Streak { end: next.end, records, first: self.first, last: next.last }
    }
}

/// By output and first number. These numbers go on from commit to commit, as a streak does.
type Streaks = BTreeMap<(OutputId, u64), Streak>;

/// The refusals that the engine hasn't counted yet.
#[derive(Default)]
pub struct Refusals {
    pub tolerance: Tolerance,
    waiting: Entries<Refusal>,
    excess: Option<Excess>,
    streaks: Streaks,
    /// The streaks without what is waiting, if anything is.
    streaks_before: Option<Streaks>,
    /// The rows of earlier commits.
    rows_before: BTreeMap<OutputId, u64>,
}

impl Refusals {
    pub fn room(&self) -> u64 {
        self.tolerance.room.saturating_sub(self.waiting.count())
    }

    pub fn waiting(&self) -> &Entries<Refusal> {
        &self.waiting
    }

    pub(super) fn add(&mut self, refusal: Refusal) -> Result<()> {
        if self.excess.is_some() {
            return Err(Error::halted());
        }
        if self.streaks_before.is_none() {
            self.streaks_before = Some(self.streaks.clone());
        }
        let has_room = self.room() > 0;
        self.waiting.push(&refusal)?;
        if !has_room {
            self.excess = Some(Excess::TooMany(refusal));
        } else if self.tolerance.limits_streaks && self.extend_streak(&refusal) >= MOST_IN_A_ROW {
            self.excess = Some(Excess::Streak(refusal));
        }
        if self.excess.is_some() { Err(Error::halted()) } else { Ok(()) }
    }

    /// Gives how many records the streak has that this refusal is now part of.
    fn extend_streak(&mut self, refusal: &Refusal) -> u64 {
        let output = refusal.output;
        let mut start = self.rows_before.get(&output).copied().unwrap_or(0) + refusal.number;
        let mut streak =
            Streak { end: start + 1, records: 1, first: refusal.origin(), last: refusal.origin() };
        if let Some(next) = self.streaks.remove(&(output, streak.end)) {
            streak = streak.followed_by(next);
        }
        if let Some((&(_, earlier_start), earlier)) =
            self.streaks.range((output, 0)..(output, start)).next_back()
            && earlier.end == start
        {
            streak = earlier.followed_by(streak);
            start = earlier_start;
        }
        if self.streaks.len() >= OPEN_STREAKS
            && let Some((&oldest, _)) = self.streaks.range((output, 0)..(output, start)).next()
        {
            self.streaks.remove(&oldest);
        }
        self.streaks.insert((output, start), streak);
        streak.records
    }

    /// Takes back the waiting refusals of these outputs, whose rows will be offered again.
    pub(super) fn forget(&mut self, outputs: &[OutputId]) -> Result<()> {
        let Some(streaks) = self.streaks_before.take() else { return Ok(()) };
        self.streaks = streaks;
        self.excess = None;
        for refusal in std::mem::take(&mut self.waiting).iter() {
            let refusal = refusal?;
            if !outputs.contains(&refusal.output) {
                self.add(refusal)?;
            }
        }
        Ok(())
    }

    /// Hands over what is waiting, to be counted for good.
    pub fn take(&mut self) -> (Entries<Refusal>, Option<Excess>) {
        self.streaks_before = None;
        self.tolerance.room = self.room();
        (std::mem::take(&mut self.waiting), self.excess.take())
    }

    /// Notes that an output has committed after taking this many rows, the refused ones among them.
    pub fn end_commit(&mut self, output: OutputId, rows: u64) {
        let total = self.rows_before.entry(output).or_default();
        *total += rows;
        self.streaks.retain(|&(own, _), streak| own != output || streak.end == *total);
    }
}

#[cfg(test)]
mod tests {
    use jsonmill_sdk::Code;

    use super::*;

    fn tolerant() -> Refusals {
        let tolerance = Tolerance { room: u64::MAX, limits_streaks: true, keeps_data: false };
        Refusals { tolerance, ..Refusals::default() }
    }

    fn refusal(number: u64, record: u64) -> Refusal {
        let place = RowPlace { number, origin: Origin { record, ..Origin::default() } };
        Refusal::new(
            OutputId::default(),
            place,
            jsonmill_sdk::Error::reject(Code::BAD_VALUE, "no"),
            String::new(),
        )
    }

    #[test]
    fn a_streak_is_found_in_any_order() {
        let mut refusals = tolerant();
        for number in (0..MOST_IN_A_ROW).rev().filter(|&number| number != 40) {
            refusals.add(refusal(number, number + 1)).unwrap();
        }
        assert!(refusals.add(refusal(40, 41)).is_err());
        assert!(matches!(refusals.take().1, Some(Excess::Streak(_))));
    }

    #[test]
    fn a_streak_goes_on_in_the_next_commit_unless_a_row_was_accepted() {
        for (rows, fails) in [(60, true), (61, false)] {
            let mut refusals = tolerant();
            (0..60).for_each(|number| refusals.add(refusal(number, number + 1)).unwrap());
            refusals.take();
            refusals.end_commit(OutputId::default(), rows);
            let second = (0..60).try_for_each(|number| refusals.add(refusal(number, number + 100)));
            assert_eq!(second.is_err(), fails);
        }
    }

    #[test]
    fn the_rows_of_one_record_count_once() {
        let mut refusals = tolerant();
        (0..500).for_each(|number| refusals.add(refusal(number, 7)).unwrap());
    }

    #[test]
    fn a_lost_transaction_gives_back_its_room_and_its_streak() {
        let mut refusals = tolerant();
        refusals.tolerance.room = 70;
        for _attempt in 0..3 {
            refusals.forget(&[OutputId::default()]).unwrap();
            (0..60).for_each(|number| refusals.add(refusal(number, number + 1)).unwrap());
            assert_eq!(refusals.room(), 10);
        }
        refusals.forget(&[]).unwrap();
        assert_eq!(refusals.take().0.count(), 60);
    }
}
