//! Paging by number starts at 1 unless the job says otherwise, which would lose the first page of an API that starts
//! at 0. So that guess is tested, by asking for page 0.
//!
//! If it is wrong, the job fails. Delivering page 0 unasked would double records wherever the test errs.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use jsonmill_sdk::{Error, Result, Settings};
use ureq::http::StatusCode;

use super::items::Items;
use crate::client::{Answer, Client};
use crate::request::{Request, Scalar, Target};

/// What a job must do where the first number is in doubt.
pub fn advice(target: &Target) -> String {
    let place = match target {
        Target::Parameter(name) => format!("with `{name}=0` or `{name}=1` in `url`"),
        Target::Body { spelled, .. } => format!("with 0 or 1 at `{spelled}` in the body"),
    };
    format!("say where the API's pages start, {place}")
}

pub enum Verdict {
    StartsAtOne,
    /// The list is empty, and so says nothing.
    NoRecords,
    /// The request for page 0 has got no answer.
    Unanswered,
}

/// The guess that an API's pages start at 1.
pub struct Guess {
    /// The job's request, which has no number.
    pub unnumbered: Request,
    pub target: Target,
    pub items: Items,
}

impl Guess {
    /// Fails if there are records before page 1. After a transient error it should be called again.
    pub fn test(&self, page_one: &Answer, client: &Client, settings: &Settings) -> Result<Verdict> {
        let mut request = self.unnumbered.clone();
        self.target.set(&mut request, &Scalar::number(0))?;
        let Ok(mut page_zero) = client.send_logged_in(&request) else { return Ok(Verdict::Unanswered) };
        // Many servers make a negative offset of page 0, and fail on that with status 500.
        if page_zero.may_pass() && page_zero.status != StatusCode::INTERNAL_SERVER_ERROR {
            return Err(page_zero.passing_fault().context("asking whether there is a page 0"));
        }

        let hasher = RandomState::new();
        let first = self.records_of(page_one, &hasher)?;
        let before = self.records_if_good(&mut page_zero, settings, &hasher)?.unwrap_or_default();
        if before.is_empty() {
            return Ok(if first.is_empty() { Verdict::NoRecords } else { Verdict::StartsAtOne });
        }
        // Others take 0 for 1, or for all records at once.
        if are_alike(&first, &before) {
            return Ok(Verdict::StartsAtOne);
        }
        // A few count it from the end. Without a number they give their true first page.
        if let Ok(mut default_page) = client.send_logged_in(&self.unnumbered)
            && let Some(records) = self.records_if_good(&mut default_page, settings, &hasher)?
            && are_alike(&first, &records)
            && !are_alike(&before, &records)
        {
            return Ok(Verdict::StartsAtOne);
        }
        Err(Error::fail(format!("the API also has a page 0, with other records; {}", advice(&self.target))))
    }

    fn records_if_good(
        &self,
        answer: &mut Answer,
        settings: &Settings,
        hasher: &RandomState,
    ) -> Result<Option<HashSet<u64>>> {
        if !answer.status.is_success() || answer.parse(settings).is_err() {
            return Ok(None);
        }
        self.records_of(answer, hasher).map(Some)
    }

    fn records_of(&self, answer: &Answer, hasher: &RandomState) -> Result<HashSet<u64>> {
        let mut hashes = HashSet::new();
        if let Some(root) = answer.root() {
            self.items.for_each(root, |record| {
                hashes.insert(hasher.hash_one(record.source()));
                Ok(())
            })?;
        }
        Ok(hashes)
    }
}

/// Whether `other` has most records of `page`. It need not have all, since the list may change between two requests.
fn are_alike(page: &HashSet<u64>, other: &HashSet<u64>) -> bool {
    2 * page.intersection(other).count() > page.len()
}
