//! The member names that are wanted of one object.

use foldhash::HashMap;

use crate::Node;
use crate::tape::TapeEntry;

const WORD: usize = size_of::<u64>();
/// The longest name that its [`Ends`] hold all of.
const SHORT: usize = 2 * WORD;

/// A short name's first and last eight bytes, which overlap or are filled up with zeros, and its length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Ends {
    head: u64,
    tail: u64,
    length: usize,
}

impl Ends {
    /// Of so many bytes of `text`. It reads past a name of under eight bytes and masks that, which is faster than a
    /// copy, so it is `None` too near the end.
    #[inline(always)]
    fn of(text: &[u8], start: usize, length: usize) -> Option<Ends> {
        static KEPT: [u64; SHORT + 1] = {
            let mut masks = [u64::MAX; SHORT + 1];
            let mut length = 0;
            while length < WORD {
                masks[length] = (1 << (8 * length)) - 1;
                length += 1;
            }
            masks
        };
        let kept = *KEPT.get(length)?;
        let bytes = text.get(start..start + length.max(WORD))?;
        let head = u64::from_le_bytes(*bytes.first_chunk()?) & kept;
        let tail = u64::from_le_bytes(*bytes.last_chunk()?) & kept;
        Some(Ends { head, tail, length })
    }

    /// One multiplication mixes both words. The constants are digits of pi and of the golden ratio, and any would do
    /// that keep a word of zeros from making the product zero.
    #[inline(always)]
    fn hash(self) -> usize {
        let product =
            u128::from(self.head ^ 0x243F_6A88_85A3_08D3) * u128::from(self.tail ^ 0x9E37_79B9_7F4A_7C15);
        ((product >> 64) as u64 ^ product as u64) as usize >> 8
    }
}

/// A short name with its slot. Slot 0 marks a free place.
#[derive(Clone, Copy, Debug, Default)]
struct ShortName {
    ends: Ends,
    slot: usize,
}

/// Each name with its slot, which is never 0.
#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    all: HashMap<Box<[u8]>, usize>,
    /// The short ones again. A power of two of places, at most a quarter taken. A name has the first free one from
    /// that of its hash on.
    short: Vec<ShortName>,
    /// For each length, its first short name, which is found sooner than a hash is computed.
    first_by_length: [ShortName; SHORT + 1],
    /// A bit for the length of each name, counted modulo 64.
    lengths: u64,
    /// The same for the lengths that several names have.
    shared_lengths: u64,
}

#[inline(always)]
fn has_length(lengths: u64, length: usize) -> bool {
    lengths >> (length % 64) & 1 != 0
}

impl Names {
    pub fn add(&mut self, name: &[u8], slot: usize) {
        self.all.insert(name.into(), slot);
        let bit = 1 << (name.len() % 64);
        self.shared_lengths |= self.lengths & bit;
        self.lengths |= bit;
        if self.short.len() < 4 * self.all.len() {
            let more = vec![ShortName::default(); (4 * self.short.len()).max(32)];
            for known in std::mem::replace(&mut self.short, more) {
                self.place(known);
            }
        }
        let padded = [name, &[0; WORD]].concat();
        if let Some(ends) = Ends::of(&padded, 0, name.len()) {
            self.place(ShortName { ends, slot });
            if self.first_by_length[name.len()].slot == 0 {
                self.first_by_length[name.len()] = ShortName { ends, slot };
            }
        }
    }

    fn place(&mut self, name: ShortName) {
        // A table that grows need not take its free places along.
        if name.slot == 0 {
            return;
        }
        let mut at = name.ends.hash();
        let mask = self.short.len() - 1;
        while self.short[at & mask].slot != 0 {
            at += 1;
        }
        self.short[at & mask] = name;
    }

    pub fn find(&self, name: &[u8]) -> Option<usize> {
        self.all.get(name).copied()
    }

    /// Notes the index of each wanted member in its slot of `found`. Of a repeated key, the last stays. Slot 0 may
    /// get that of any other member, which spares a branch.
    #[inline(never)]
    pub fn find_members(&self, object: Node<'_>, found: &mut [u32]) {
        let text = object.0.text().as_bytes();
        let first = object.index() as usize;
        let entries = &object.0.entries()[..first + object.0.entry().size as usize];
        let mut index = first + 1;
        while let Some(entry) = entries.get(index) {
            let length = entry.key_length as usize;
            if entry.key_flags & TapeEntry::KEY_ESCAPED != 0 {
                found[self.slot_of_any(object.moved_to(index as u32))] = index as u32;
            } else if has_length(self.lengths, length) {
                let slot = match Ends::of(text, entry.key as usize, length) {
                    Some(ends) => self.slot_of_short(ends),
                    None => self.slot_of_any(object.moved_to(index as u32)),
                };
                found[slot] = index as u32;
            }
            index += entry.size as usize;
        }
    }

    /// It is marked cold so that the loop above has the registers to itself.
    #[cold]
    #[inline(never)]
    fn slot_of_any(&self, member: Node<'_>) -> usize {
        self.find(&member.name_bytes()).unwrap_or(0)
    }

    #[inline(always)]
    fn slot_of_short(&self, ends: Ends) -> usize {
        let first = &self.first_by_length[ends.length];
        if first.ends.head == ends.head && first.ends.tail == ends.tail {
            return first.slot;
        } else if !has_length(self.shared_lengths, ends.length) {
            return 0;
        }
        let mut at = ends.hash();
        loop {
            let known = &self.short[at & (self.short.len() - 1)];
            if known.slot == 0 || known.ends == ends {
                return known.slot;
            }
            at += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Names;
    use crate::{Scanned, text};

    /// The slot of a key, which must be the same at the start of a text and at its end.
    fn slot_of(names: &Names, key: &str) -> Option<usize> {
        let key = text::quote(key);
        let [first, last] =
            [format!("{{{key}:\"a value of some length\"}}"), format!("{{{key}:0}}")].map(|object| {
                let mut found = [0; 300];
                names.find_members(Scanned::parse(&object).unwrap().root(), &mut found);
                (1..found.len()).find(|&slot| found[slot] != 0)
            });
        assert_eq!(first, last, "{key}");
        first
    }

    #[test]
    fn a_name_is_told_from_its_beginnings_and_from_itself_with_a_zero() {
        let letters = "a".repeat(70);
        let mut names = Names::default();
        names.add(b"a\0", 99);
        let lengths = [2, 4, 7, 8, 10, 16, 18, 64, 67];
        for length in lengths {
            names.add(&letters.as_bytes()[..length], length + 1);
        }
        for length in 0..70 {
            assert_eq!(slot_of(&names, &letters[..length]), lengths.contains(&length).then_some(length + 1));
        }
        assert_eq!(slot_of(&names, "a\0"), Some(99));
    }

    #[test]
    fn many_names_of_one_length_are_all_found() {
        let mut names = Names::default();
        for slot in (101..300).step_by(2) {
            names.add(format!("field_{slot}").as_bytes(), slot);
        }
        for number in 100..300 {
            assert_eq!(slot_of(&names, &format!("field_{number}")), (number % 2 == 1).then_some(number));
        }
    }
}
