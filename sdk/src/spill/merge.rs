//! Reads sorted runs as one.
//!
//! They stand in a knockout tree, whose nodes each keep the loser of their match. A new record then plays one
//! match on each level, nearly always decided by one number and without a branch.

use std::hint::select_unpredictable;
use std::io::{self, BufRead, BufReader, Read};

use super::run::{HEADER, Run, lengths, prefix_of};

pub struct Merge {
    readers: Vec<Reader>,
    /// The winner, then the root, and below node `n` the nodes `2n` and `2n + 1`. The readers count on from there.
    tree: Vec<Player>,
}

#[derive(Clone, Copy)]
struct Player {
    /// Of its reader's key, or [`u128::MAX`] once that has ended.
    prefix: u128,
    reader: usize,
}

struct Reader {
    run: BufReader<Run>,
    /// The key and the value.
    record: Vec<u8>,
    /// `None` at the end.
    key_length: Option<usize>,
}

impl Reader {
    fn key(&self) -> Option<&[u8]> {
        self.key_length.map(|length| &self.record[..length])
    }

    /// Gives the new record's prefix.
    #[inline]
    fn advance(&mut self) -> io::Result<u128> {
        if self.run.fill_buf()?.is_empty() {
            self.key_length = None;
            return Ok(u128::MAX);
        }
        let mut header = [0; HEADER];
        self.run.read_exact(&mut header)?;
        let [key_length, value_length] = lengths(&header);
        self.record.resize(key_length + value_length, 0);
        self.run.read_exact(&mut self.record)?;
        self.key_length = Some(key_length);
        Ok(prefix_of(&self.record[..key_length]))
    }
}

impl Merge {
    /// Each run, of which there must be one, gets a buffer of at most so many bytes.
    pub fn new(runs: Vec<Run>, buffer_bytes: usize) -> io::Result<Merge> {
        let reader = |run: Run| {
            let run = BufReader::with_capacity(run.length().min(buffer_bytes as u64) as usize, run);
            Reader { run, record: Vec::new(), key_length: None }
        };
        let count = runs.len();
        let nobody = Player { prefix: 0, reader: 0 };
        let mut merge = Merge { readers: runs.into_iter().map(reader).collect(), tree: vec![nobody; count] };
        let mut winners = vec![nobody; 2 * count];
        for reader in 0..count {
            winners[count + reader] = Player { prefix: merge.readers[reader].advance()?, reader };
        }
        for node in (1..count).rev() {
            let left = winners[2 * node];
            let right = winners[2 * node + 1];
            (winners[node], merge.tree[node]) =
                if merge.beats(left, right) { (left, right) } else { (right, left) };
        }
        merge.tree[0] = winners[1];
        Ok(merge)
    }

    /// The least key and its value. Of equal keys, the earlier run's comes first.
    #[inline]
    pub fn least(&self) -> Option<(&[u8], &[u8])> {
        let reader = &self.readers[self.tree[0].reader];
        Some(reader.record.split_at(reader.key_length?))
    }

    pub fn advance(&mut self) -> io::Result<()> {
        let reader = self.tree[0].reader;
        let mut winner = Player { prefix: self.readers[reader].advance()?, reader };
        let mut node = (self.readers.len() + reader) / 2;
        while node > 0 {
            let waiting = self.tree[node];
            let is_upset = self.beats(waiting, winner);
            self.tree[node] = Player::either(is_upset, winner, waiting);
            winner = Player::either(is_upset, waiting, winner);
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }

    #[inline(always)]
    fn beats(&self, one: Player, other: Player) -> bool {
        let rank = |Player { reader, .. }| {
            let key = self.readers[reader].key();
            (key.is_none(), key, reader)
        };
        if one.prefix == other.prefix { rank(one) < rank(other) } else { one.prefix < other.prefix }
    }
}

impl Player {
    #[inline(always)]
    fn either(takes_first: bool, first: Player, second: Player) -> Player {
        Player {
            prefix: select_unpredictable(takes_first, first.prefix, second.prefix),
            reader: select_unpredictable(takes_first, first.reader, second.reader),
        }
    }
}
