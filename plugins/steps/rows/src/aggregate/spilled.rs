//! Groups that have outgrown memory, and the operands of `distinct` functions.

use foldhash::HashSet;
use jsonmill_expr::{Tally, Total};
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{Budget, Sorter};
use jsonmill_sorting::damaged_file;

use super::groups::{Sighting, take};

/// When the recent operands take this much, they are forgotten. Repeats are then spilled, and dropped later.
const RECENT_BYTES: usize = 1 << 20;

/// What the sorter holds. Its keys are a group's key and a tag, so that a group's records come out together.
#[derive(Clone)]
pub struct Spilled {
    sorter: Sorter,
    /// The operands that were spilled lately, which later rows of this clone needn't repeat.
    recent: HashSet<Box<[u8]>>,
    recent_bytes: usize,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// A sighting and its tallies.
const TALLIES: u8 = 0;
/// One operand of a `distinct` function: the total's number, the position and the value.
const OPERAND: u8 = 1;

impl Spilled {
    pub fn new(budget: Budget) -> Spilled {
        Spilled {
            sorter: Sorter::new(budget),
            recent: HashSet::default(),
            recent_bytes: 0,
            key: Vec::new(),
            value: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sorter.is_empty()
    }

    pub fn absorb(&mut self, other: Spilled) -> Result<()> {
        self.sorter.absorb(other.sorter)
    }

    fn start(&mut self, group_key: &[u8], tag: u8) {
        self.key.clear();
        self.key.extend_from_slice(group_key);
        self.key.push(tag);
        self.value.clear();
        self.value.push(tag);
    }

    pub fn push_group(&mut self, seen: Sighting<'_>, tallies: &[Tally]) -> Result<()> {
        self.start(seen.key, TALLIES);
        // The key is in the record's own key already.
        Sighting { key: &[], ..seen }.pack(&mut self.value);
        tallies.iter().for_each(|tally| tally.pack(&mut self.value));
        self.sorter.push(&self.key, &self.value)
    }

    pub fn push_operand(&mut self, seen: Sighting<'_>, total: usize, operand: Value<'_>) -> Result<()> {
        // About what the set and the allocator take for an entry, beside its key.
        const ENTRY_BYTES: usize = 48;
        self.start(seen.key, OPERAND);
        self.key.extend_from_slice(&(total as u32).to_be_bytes());
        operand.write_key(&mut self.key);
        if self.recent.contains(&self.key[..]) {
            return Ok(());
        }
        if self.recent_bytes > RECENT_BYTES {
            self.recent.clear();
            self.recent_bytes = 0;
        }
        self.recent_bytes += self.key.len() + ENTRY_BYTES;
        self.recent.insert(self.key[..].into());
        self.key.extend_from_slice(&seen.position.to_be_bytes());
        self.value.extend_from_slice(&(total as u32).to_le_bytes());
        operand.pack(&mut self.value);
        self.sorter.push(&self.key, &self.value)
    }

    /// Gives each group whole, in no useful order.
    pub fn drain(
        mut self,
        totals: &[Total],
        mut each: impl FnMut(Sighting<'_>, &[Tally]) -> Result<()>,
    ) -> Result<()> {
        let mut group =
            MergedGroup { tallies: vec![Tally::default(); totals.len()], ..MergedGroup::default() };
        self.sorter.drain(|key, mut value| {
            if take(&mut value) == Some([OPERAND]) {
                return group.add_operand(key, value, totals).ok_or_else(damaged_file);
            }
            // Without its tag.
            let key = &key[..key.len() - 1];
            if key != group.key {
                group.hand_over(&mut each)?;
                key.clone_into(&mut group.key);
            }
            group.add_tallies(value, totals).ok_or_else(damaged_file)
        })?;
        group.hand_over(&mut each)
    }
}

/// The group whose records are coming out of the sorter.
#[derive(Default)]
struct MergedGroup {
    key: Vec<u8>,
    spelling: Vec<u8>,
    /// The position and origin of its earliest row. `None` between groups.
    first: Option<(u64, Origin)>,
    tallies: Vec<Tally>,
    latest_operand: Vec<u8>,
}

impl MergedGroup {
    fn add_tallies(&mut self, mut record: &[u8], totals: &[Total]) -> Option<()> {
        let seen = Sighting::unpack(&mut record)?;
        if self.first.is_none_or(|(position, _)| seen.position < position) {
            self.first = Some((seen.position, seen.origin));
            seen.spelling.clone_into(&mut self.spelling);
        }
        for (total, tally) in totals.iter().zip(&mut self.tallies) {
            total.merge(tally, Tally::unpack(&mut record)?);
        }
        Some(())
    }

    /// Equal operands come together, the earliest first.
    fn add_operand(&mut self, key: &[u8], mut record: &[u8], totals: &[Total]) -> Option<()> {
        let (operand, position) = key.split_last_chunk()?;
        if operand != self.latest_operand {
            operand.clone_into(&mut self.latest_operand);
            let index = u32::from_le_bytes(take(&mut record)?) as usize;
            totals.get(index)?.add(
                &mut self.tallies[index],
                u64::from_be_bytes(*position),
                Value::unpack(&mut record)?,
            );
        }
        Some(())
    }

    fn hand_over(&mut self, each: &mut impl FnMut(Sighting<'_>, &[Tally]) -> Result<()>) -> Result<()> {
        let Some((position, origin)) = self.first.take() else { return Ok(()) };
        each(Sighting { key: &self.key, spelling: &self.spelling, position, origin }, &self.tallies)?;
        self.tallies.fill(Tally::default());
        Ok(())
    }
}
