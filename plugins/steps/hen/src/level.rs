//! The levels of a record at which tables have their rows, and the branches between them.
//!
//! A level is the record, or the match of a segment that can match several times, such as `[*]`.

use jsonmill_sdk::Slot;
use jsonmill_sdk::json::Ending;
use jsonmill_sdk::prelude::*;

use crate::driver::{self, Hop};
use crate::watch::Watch;

pub struct Level {
    pub extractor: Extractor,
    /// The tables whose driver ends here, each with the names and indexes that end it.
    pub tables: Vec<(usize, Slot)>,
    pub branches: Vec<Branch>,
    /// The containers that fields look into with `[@~]`.
    pub parallels: Vec<Slot>,
}

pub struct Branch {
    /// Names and indexes, then the one segment that may match several times.
    hops: Vec<Hop>,
    /// Whether a `[*]` has met an array, and an object.
    pub met: [Watch; 2],
    /// Where the names and indexes lead.
    pub container: Slot,
    pub level: Level,
}

impl Branch {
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

    pub fn note_mixed_branches(&self, out: &mut Output) {
        for branch in &self.branches {
            if branch.met.iter().all(Watch::is_seen) && branch.last().segment.is_wildcard() {
                out.note(&branch.met[0].label);
            }
            branch.level.note_mixed_branches(out);
        }
    }

    /// Puts each table after its parent. `generations` has the length of each table's lineage.
    pub fn sort(&mut self, generations: &[usize]) {
        self.tables.sort_by_key(|&(table, _)| generations[table]);
        self.branches.iter_mut().for_each(|branch| branch.level.sort(generations));
    }

    /// The level that `hops` pass last, its depth, and how many of them lead there. `each` is their driver's text.
    pub fn descend(&mut self, hops: &[Hop], each: &str, plan: &Plan) -> (&mut Level, usize, usize) {
        let Some(last) = hops.iter().position(|hop| !hop.segment.is_singular()) else {
            return (self, 0, 0);
        };
        let (own, rest) = hops.split_at(last + 1);
        let index = self.branches.iter().position(|branch| branch.hops == own).unwrap_or_else(|| {
    let container = self.extractor.add(Path::new(driver::segments(&own[..last]), Ending::Value));
    let note = format!("a `[*]` of `{each}` met both arrays and objects, and took each member of an object for a row; if an object is one row, set `one_or_many = true`");
    let met = [note, String::new()].map(Watch::new);
    self.branches.push(Branch { hops: own.to_vec(), met, container, level: Level::new(plan) });
    self.branches.len() - 1
});
        let (level, depth, used) = self.branches[index].level.descend(rest, each, plan);
        (level, depth + 1, used + own.len())
    }
}
