//! Counts rejected rows, puts them into their files, and says when they are too many.

use super::commit::Committer;
use super::rejects::{Reject, Rejecter};
use crate::output::{Excess, MOST_IN_A_ROW, Refusal, Tolerance, Writing};
use crate::parallel::lock;
use crate::plan::Plan;
use crate::spool::Entries;
use crate::{Error, Result};

pub const REJECTS_ADVICE: &str = "to set such rows aside and go on, add a [rejects] section to the job";

impl Committer {
    /// How many more rows may be rejected.
    pub fn room(&self, plan: &Plan) -> u64 {
        let most = plan.rejects.as_ref().map_or(0, |rejects| rejects.max.unwrap_or(u64::MAX));
        most.saturating_sub(self.rejected.values().sum())
    }

    /// Tells the outputs what they may still refuse.
    pub fn share_tolerance(&self, plan: &Plan, writing: &Writing) {
        lock(&writing.refusals).tolerance = Tolerance {
            room: self.room(plan),
            limits_streaks: plan.rejects.as_ref().is_some_and(|rejects| rejects.max.is_none()),
            keeps_data: plan.shows_rejected_rows(),
        };
    }

    /// Takes the rows that were rejected on their way to the outputs.
    pub fn set_aside(&mut self, rejects: &[Reject], plan: &Plan) -> Result<()> {
        for reject in rejects {
            self.count(reject, plan);
            self.keep_record_of(reject, plan)?;
        }
        match &mut self.rejects_file {
            Some(file) if !rejects.is_empty() => file.write(rejects, plan),
            _ => Ok(()),
        }
    }

    fn count(&mut self, reject: &Reject, plan: &Plan) {
        self.watch.rejected(reject.by, &reject.code, plan);
        *self.rejected.entry(reject.by).or_default() += 1;
    }

    fn keep_record_of(&mut self, reject: &Reject, plan: &Plan) -> Result<()> {
        plan.replay.as_ref().map_or(Ok(()), |replay| self.keeper.note_reject(reject, replay, plan))
    }

    /// Puts the waiting refusals into the rejects file, in place of those that an earlier attempt at this commit
    /// has put there.
    pub fn write_refusals(&mut self, refusals: &Entries<Refusal>, plan: &Plan) -> Result<()> {
        const AT_ONCE: usize = 256;
        let Some(file) = &mut self.rejects_file else { return Ok(()) };
        file.start_over()?;
        let is_held_back =
            |refusal: &Result<Refusal>| refusal.as_ref().is_ok_and(|refusal| refusal.is_held_back);
        let mut refusals = refusals.iter().filter(|refusal| !is_held_back(refusal)).peekable();
        while refusals.peek().is_some() {
            let some = refusals.by_ref().take(AT_ONCE).map(|refusal| Reject::of_refusal(plan, refusal?));
            file.write(&some.collect::<Result<Vec<_>>>()?, plan)?;
        }
        Ok(())
    }

    /// Writes and counts the waiting refusals. If they have made a sink give up, this gives the reason.
    pub fn take_refusals(&mut self, plan: &Plan, writing: &Writing) -> Result<()> {
        let refusals = lock(&writing.refusals);
        if refusals.waiting().count() > 0 {
            self.write_refusals(refusals.waiting(), plan)?;
        }
        for refusal in refusals.waiting().iter() {
            self.keep_record_of(&Reject::of_refusal(plan, refusal?)?, plan)?;
        }
        drop(refusals);
        self.count_refusals(plan, writing)
    }

    /// As [`take_refusals`](Self::take_refusals), for those that are in their files already.
    pub fn count_refusals(&mut self, plan: &Plan, writing: &Writing) -> Result<()> {
        let (refusals, excess) = lock(&writing.refusals).take();
        if let Some(file) = &mut self.rejects_file {
            file.keep();
        }
        for refusal in refusals.iter() {
            let refusal = refusal?;
            let is_held_back = refusal.is_held_back;
            let reject = Reject::of_refusal(plan, refusal)?;
            if !is_held_back {
                self.count(&reject, plan);
            }
            if let Rejecter::Node(node) = reject.by {
                self.accounts[node].refused += 1;
            }
        }
        match excess {
            None => Ok(()),
            Some(Excess::TooMany(refusal)) => Err(too_many(&Reject::of_refusal(plan, refusal)?, plan)),
            Some(Excess::Streak(refusal)) => {
                Err(too_many_in_a_row(&Reject::of_refusal(plan, refusal)?, plan))
            }
        }
    }
}

/// Where the row comes from, and why it was rejected.
fn circumstances(reject: &Reject, plan: &Plan) -> String {
    let place = plan.place(reject.origin).map(|place| format!(" from {place}")).unwrap_or_default();
    let value = reject.value_line().map(|line| format!(" (the value is on line {line})")).unwrap_or_default();
    format!("{place}{value}: {} [{}]", reject.shown_message(plan), reject.code)
}

pub fn too_many(reject: &Reject, plan: &Plan) -> Error {
    let advice = match plan.rejects.as_ref().and_then(|rejects| rejects.max) {
        Some(max) => format!("\n  that passes `max = {max}` under [rejects]"),
        // Every line would be set aside.
        None if reject.message.ends_with(jsonmill_sdk::driver::SEVERAL_LINES) => String::new(),
        None => format!("\n  {REJECTS_ADVICE}"),
    };
    Error::run(format!("{} rejected a row{}{advice}", reject.by.label(plan), circumstances(reject, plan)))
}

fn too_many_in_a_row(reject: &Reject, plan: &Plan) -> Error {
    Error::run(format!(
        "{} refused {MOST_IN_A_ROW} records in a row, such as this one{}\n  \
         that points to a wrong setting; if the records are at fault, set `max` under [rejects] to go on",
        reject.by.label(plan),
        circumstances(reject, plan)
    ))
}
