//! A state follows its job from the outputs' database to a file of its own, and back.

use super::facts::{Fact, MovedTo};
use super::{FACTS, Home, State};
use crate::{Error, Result};

impl State {
    /// Where it has gone, if it is no longer kept here.
    pub fn moved_to(&self) -> Option<String> {
        self.fact().map(|MovedTo(name)| name)
    }

    /// Whether no run has left anything here that still holds.
    pub fn is_vacant(&self) -> bool {
        self.is_new() || self.moved_to().is_some()
    }

    /// Whether there is something to take over. A move that was cut short has left its positions behind.
    pub fn is_worth_moving(&self) -> bool {
        !self.is_vacant() || self.has_positions()
    }

    /// Takes all that is kept at `old`, and leaves word there of where it has gone.
    ///
    /// No transaction spans both places. Leaving word comes first, so that after a crash nobody goes on from the
    /// old copy, and emptying it comes last, so that the move can be made again.
    pub fn take_over(&mut self, old: Home) -> Result<()> {
        let Some(home) = self.home.clone() else { return Ok(()) };
        let mut old = State::claim(old)?;
        old.set_fact(&MovedTo(home.database.name().to_owned()));
        old.save()?;

        self.amend_away_all();
        for (input, positions) in &old.contents.progress {
            for (part, position) in positions {
                self.amend(input, part, Some(position.clone()));
            }
        }
        self.amend(FACTS, MovedTo::PART, None);
        self.contents.head.commit = self.contents.head.commit.max(old.contents.head.commit);
        self.contents.head.is_begun = old.contents.head.is_begun;
        self.save()?;

        old.amend_away_all();
        old.amendments.remove(&(FACTS.to_owned(), MovedTo::PART.to_owned()));
        old.save()
    }

    /// Going on without the positions would load everything again.
    pub fn check_not_moved(&self) -> Result<()> {
        let Some(home) = &self.home else { return Ok(()) };
        let Some(place) = self.moved_to() else { return Ok(()) };
        Err(Error::run(format!(
            "{} has moved to {place}, and isn't found there; restore it, or have all be read again with `jsonmill state reset`",
            home.label()
        )))
    }

    fn amend_away_all(&mut self) {
        for (input, positions) in &self.contents.progress {
            self.amendments.extend(positions.keys().map(|part| ((input.clone(), part.clone()), None)));
        }
    }
}
