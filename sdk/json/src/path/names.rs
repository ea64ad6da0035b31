//! The member names that are wanted of one object.

use std::hint::cold_path;

use foldhash::HashMap;

/// The longest name that is compared as two words.
const SHORT: usize = 16;

type Words = [u64; 2];

/// Each name with its slot, which is never 0.
#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    all: HashMap<Box<[u8]>, usize>,
    /// The short ones again, filled up with zeros. A power of two of places, at most a quarter taken.
    /// A name has the first free one from that of its hash on.
    short: Vec<(Words, usize)>,
    /// For each length, its first short names. They are found sooner than a hash is computed.
    by_length: [[(Words, usize); 2]; SHORT + 1],
    /// A bit for the length of each, counted modulo 64.
    pub lengths: u64,
}

impl Names {
    pub fn add(&mut self, name: &[u8], slot: usize) {
        self.all.insert(name.into(), slot);
        self.lengths |= 1 << (name.len() % 64);
        if self.short.len() < 4 * self.all.len() {
            let more = vec![([0; 2], 0); (4 * self.short.len()).max(32)];
            for (words, slot) in std::mem::replace(&mut self.short, more) {
                self.place(words, slot);
            }
        }
        // A zero can only be written as an escape, and such a name is not looked for here.
        if name.len() <= SHORT && !name.contains(&0) {
            let words = words(name, 0, name.len());
            self.place(words, slot);
            if let Some(free) = self.by_length[name.len()].iter_mut().find(|(_, slot)| *slot == 0) {
                *free = (words, slot);
            }
        }
    }

    fn place(&mut self, words: Words, slot: usize) {
        // Slot 0 marks a free place, which a table that grows need not take along.
        if slot == 0 {
            return;
        }
        let mut at = hash(words);
        let mask = self.short.len() - 1;
        while self.short[at & mask].1 != 0 {
            at += 1;
        }
        self.short[at & mask] = (words, slot);
    }

    #[inline(never)]
    pub fn find(&self, name: &[u8]) -> Option<usize> {
        self.all.get(name).copied()
    }

    /// As `find`, for a name without an escape: so many bytes of `text`.
    #[inline(always)]
    pub fn find_plain(&self, text: &[u8], start: usize, length: usize) -> Option<usize> {
        if length > SHORT {
            return self.find(&text[start..][..length]);
        }
        let wanted @ [first, second] = words(text, start, length);
        for ([head, tail], slot) in self.by_length[length] {
            if slot == 0 {
                return None;
            } else if (head ^ first) | (tail ^ second) == 0 {
                return Some(slot);
            }
        }
        let mut at = hash(wanted);
        loop {
            match *self.short.get(at & self.short.len().wrapping_sub(1))? {
                (_, 0) => return None,
                ([head, tail], slot) if (head ^ first) | (tail ^ second) == 0 => return Some(slot),
                _ => at += 1,
            }
        }
    }
}

/// A short name, filled up with zeros. It reads past the name and masks that, which is faster than a copy.
#[inline(always)]
fn words(text: &[u8], start: usize, length: usize) -> Words {
    static KEPT: [u128; SHORT + 1] = {
        let mut masks = [0; SHORT + 1];
        let mut length = 1;
        while length <= SHORT {
            masks[length] = u128::MAX >> (8 * (SHORT - length));
            length += 1;
        }
        masks
    };
    let bytes = match text.get(start..start + SHORT).and_then(<[u8]>::first_chunk) {
        Some(bytes) => u128::from_le_bytes(*bytes),
        None => last_bytes(text, start),
    };
    let kept = bytes & KEPT[length];
    [kept as u64, (kept >> 64) as u64]
}

/// Fewer than [`SHORT`] of them.
#[inline(always)]
fn last_bytes(text: &[u8], start: usize) -> u128 {
    cold_path();
    match text.last_chunk() {
        Some(last) => u128::from_le_bytes(*last).unbounded_shr(8 * (start + SHORT - text.len()) as u32),
        None => text[start..].iter().rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte)),
    }
}

/// One multiplication mixes both words. The constants are digits of pi and of the golden ratio, and any would do
/// that keep a word of zeros from making the product zero.
#[inline(always)]
fn hash([first, second]: Words) -> usize {
    let product = u128::from(first ^ 0x243F_6A88_85A3_08D3) * u128::from(second ^ 0x9E37_79B9_7F4A_7C15);
    ((product >> 64) as u64 ^ product as u64) as usize >> 8
}

#[test]
fn a_name_is_told_from_its_beginnings_and_from_itself_with_a_zero() {
    let text = b"abcdefghijklmnopqrstuvwxyz";
    let mut names = Names::default();
    names.add(b"a\0", 99);
    for length in (0..20).step_by(2) {
        names.add(&text[..length], length + 1);
    }
    for length in 0..20 {
        let slot = (length % 2 == 0).then_some(length + 1);
        let at_the_end = [text, &text[..length]].concat();
        assert_eq!(names.find_plain(text, 0, length), slot);
        assert_eq!(names.find_plain(&text[..length], 0, length), slot);
        assert_eq!(names.find_plain(&at_the_end, text.len(), length), slot);
    }
    assert_eq!(names.find(b"a\0"), Some(99));
}

#[test]
fn many_names_of_one_length_are_all_found() {
    let mut names = Names::default();
    (101..300).step_by(2).for_each(|slot| names.add(format!("field{slot}").as_bytes(), slot));
    for number in 100..300 {
        let name = format!("field{number}");
        assert_eq!(names.find_plain(name.as_bytes(), 0, name.len()), (number % 2 == 1).then_some(number));
    }
}
