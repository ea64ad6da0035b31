//! The levels of a record at which tables have their rows, and the branches between them.
//!
//! A level is the record, or the match of a segment that can match several times, such as `[*]`.

use jsonmill_sdk::Slot;
use jsonmill_sdk::json::Ending;
use jsonmill_sdk::prelude::*;

use crate::driver::{self, Hop};
use crate::watch::Watch;

pub struct Level {
    /// Finds all that the level's tables, fields and branches need, in one visit of its match.
    pub extractor: Extractor,
    /// The tables whose driver ends here, each with the names and indexes that end it.
    pub tables: Vec<(usize, Slot)>,
    pub branches: Vec<Branch>,
    /// The containers that fields look into with `[@~]`.
    pub parallels: Vec<Slot>,
}

/// The way from one level to another below it.
pub struct Branch {
    /// Names and indexes, then the one segment that may match several times.
    hops: Vec<Hop>,
    /// A `[*]` that meets both arrays and objects most likely needs `one_or_many`. The first has the note.
    pub met_array: Watch,
    pub met_object: Watch,
    /// Where the names and indexes lead.
    pub container: Slot,
    pub level: Level,
}

/// How far some hops lead down the levels.
pub struct Descent<'l> {
    /// The last that they pass.
    pub level: &'l mut Level,
    pub depth: usize,
    /// How many of the hops lead there. The rest are names and indexes.
    pub used: usize,
}

impl Branch {
    /// The hop that may match several times.
    #[inline]
    pub fn last(&self) -> &Hop {
        &self.hops[self.hops.len() - 1]
    }
}

impl Level {
    pub fn new(plan: &Plan) -> Level {
        Level {
            extractor: Extractor::new(plan),
            tables: Vec::new(),
            branches: Vec::new(),
            parallels: Vec::new(),
        }
    }

    /// Notes each `[*]`, here or below, that has met both arrays and objects.
    pub fn note_mixed_branches(&self, out: &mut Output) {
        for branch in &self.branches {
            if branch.met_array.is_seen()
                && branch.met_object.is_seen()
                && branch.last().segment.is_wildcard()
            {
                out.note(&branch.met_array.label);
            }
            branch.level.note_mixed_branches(out);
        }
    }

    /// Puts each table after its parent. `generations` has the length of each table's lineage.
    pub fn sort(&mut self, generations: &[usize]) {
        self.tables.sort_by_key(|&(table, _)| generations[table]);
        for branch in &mut self.branches {
            branch.level.sort(generations);
        }
    }

    /// Follows `hops`, and makes the levels that are missing. `each` is their driver's text, for a note.
    pub fn descend(&mut self, hops: &[Hop], each: &str, plan: &Plan) -> Descent<'_> {
        let Some(last) = hops.iter().position(|hop| !hop.segment.is_singular()) else {
            return Descent { level: self, depth: 0, used: 0 };
        };
        let (own, rest) = hops.split_at(last + 1);
        let index = match self.branches.iter().position(|branch| branch.hops == own) {
            Some(known) => known,
            None => self.add_branch(own, each, plan),
        };
        let below = self.branches[index].level.descend(rest, each, plan);
        Descent { level: below.level, depth: below.depth + 1, used: below.used + own.len() }
    }

    /// Gives its index.
    fn add_branch(&mut self, hops: &[Hop], each: &str, plan: &Plan) -> usize {
        let to_container = driver::segments(&hops[..hops.len() - 1]);
        let note = format!(
            "a `[*]` of `{each}` met both arrays and objects, and took each member of an object for a row; \
            if an object is one row, set `one_or_many = true`"
        );
        self.branches.push(Branch {
            hops: hops.to_vec(),
            met_array: Watch::new(note),
            met_object: Watch::new(String::new()),
            container: self.extractor.add(Path::new(to_container, Ending::Value)),
            level: Level::new(plan),
        });
        self.branches.len() - 1
    }
}
