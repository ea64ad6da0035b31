//! Counts rejected rows, puts them into their files, and says when they are too many.
//!
//! They come in two ways. A *reject* is found while its wave is under way, and comes in the payload. A *refusal* is
//! found by a destination, as late as the commit, and waits in [`Writing::refusals`]. A commit that is tried again
//! finds its refusals again, so those are written in a way that can be taken back, and counted only when they are
//! final.

use super::commit::Committer;
use super::rejects::{Reject, Rejecter};
use crate::Result;
use crate::output::{Excess, Refusal, Tolerance, Writing};
use crate::parallel::lock;
use crate::plan::Plan;
use crate::spool::Entries;

/// Refusals may be too many for memory, and writing each alone would be slow.
const REFUSALS_IN_ONE_WRITE: usize = 256;

impl Committer {
    /// How many more rows may be rejected.
    pub fn room_for_rejects(&self, plan: &Plan) -> u64 {
        let most = match &plan.rejects {
            Some(rejects) => rejects.max.unwrap_or(u64::MAX),
            None => 0,
        };
        most.saturating_sub(self.rejected.values().sum())
    }

    /// Tells the outputs what they may still refuse.
    pub fn share_tolerance(&self, plan: &Plan, writing: &Writing) {
        lock(&writing.refusals).tolerance = Tolerance {
            room: self.room_for_rejects(plan),
            limits_streaks: plan.rejects.as_ref().is_some_and(|rejects| rejects.max.is_none()),
            keeps_data: plan.shows_rejected_rows(),
        };
    }

    /// Counts and writes the rejects of a payload.
    pub fn set_aside(&mut self, rejects: &[Reject], plan: &Plan) -> Result<()> {
        for reject in rejects {
            self.count_reject(reject, plan);
            self.keep_record_for_replay(reject, plan)?;
        }
        match &mut self.rejects_file {
            Some(file) if !rejects.is_empty() => file.write(rejects, plan),
            _ => Ok(()),
        }
    }

    fn count_reject(&mut self, reject: &Reject, plan: &Plan) {
        self.watch.rejected(reject.by, &reject.code, plan);
        *self.rejected.entry(reject.by).or_default() += 1;
    }

    fn keep_record_for_replay(&mut self, reject: &Reject, plan: &Plan) -> Result<()> {
        match &plan.replay {
            Some(replay) => self.keeper.note_reject(reject, replay, plan),
            None => Ok(()),
        }
    }

    /// Puts the waiting refusals into the rejects file, in place of those that an earlier attempt at this commit
    /// has put there.
    pub fn write_refusals(&mut self, refusals: &Entries<Refusal>, plan: &Plan) -> Result<()> {
        let Some(file) = &mut self.rejects_file else { return Ok(()) };
        file.start_over()?;
        let mut rejects = Vec::new();
        for refusal in refusals.iter() {
            let refusal = refusal?;
            // Nothing is wrong with a record that a replay holds back. It only stays in the replay file.
            if !refusal.is_held_back {
                rejects.push(Reject::of_refusal(plan, refusal)?);
            }
            if rejects.len() == REFUSALS_IN_ONE_WRITE {
                file.write(&rejects, plan)?;
                rejects.clear();
            }
        }
        if !rejects.is_empty() {
            file.write(&rejects, plan)?;
        }
        Ok(())
    }

    /// Writes and counts the waiting refusals. If they have made an output give up, this fails with the reason.
    pub fn take_refusals(&mut self, plan: &Plan, writing: &Writing) -> Result<()> {
        let refusals = lock(&writing.refusals);
        if refusals.waiting().count() > 0 {
            self.write_refusals(refusals.waiting(), plan)?;
        }
        for refusal in refusals.waiting().iter() {
            self.keep_record_for_replay(&Reject::of_refusal(plan, refusal?)?, plan)?;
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
                self.count_reject(&reject, plan);
            }
            if let Rejecter::Node(node) = reject.by {
                self.accounts[node].refused += 1;
            }
        }
        match excess {
            None => Ok(()),
            Some(Excess::TooMany(refusal)) => Err(Reject::of_refusal(plan, refusal)?.as_one_too_many(plan)),
            Some(Excess::Streak(refusal)) => Err(Reject::of_refusal(plan, refusal)?.as_one_of_a_streak(plan)),
        }
    }
}
