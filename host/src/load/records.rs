//! A set of records' numbers, at a bit for each.

const WORD_BITS: u64 = u64::BITS as u64;

#[derive(Clone, Default)]
pub struct RecordSet {
    /// The lowest number that it can hold. Numbers go on from commit to commit.
    first: u64,
    words: Vec<u64>,
}

impl RecordSet {
    pub fn starting_at(first: u64) -> RecordSet {
        RecordSet { first, words: Vec::new() }
    }

    /// An empty set for the same numbers.
    pub fn emptied(&self) -> RecordSet {
        RecordSet::starting_at(self.first)
    }

    /// Its word, and its bit in that. A number below the first wraps round to a word that no set has.
    fn place(&self, record: u64) -> (usize, u64) {
        let bit = record.wrapping_sub(self.first);
        ((bit / WORD_BITS) as usize, 1 << (bit % WORD_BITS))
    }

    pub fn contains(&self, record: u64) -> bool {
        let (word, bit) = self.place(record);
        self.words.get(word).is_some_and(|word| word & bit != 0)
    }

    pub fn insert(&mut self, record: u64) {
        let (word, bit) = self.place(record);
        if word >= self.words.len() {
            self.words.resize(word + 1, 0);
        }
        self.words[word] |= bit;
    }

    pub fn remove(&mut self, record: u64) {
        let (word, bit) = self.place(record);
        if let Some(word) = self.words.get_mut(word) {
            *word &= !bit;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        let end = self.first + WORD_BITS * self.words.len() as u64;
        (self.first..end).filter(|&record| self.contains(record))
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }
}
