//! Reads sorted sequences as one.
//!
//! They stand in a knockout tree, whose nodes each keep the loser of their match. A new item then plays one match on
//! each level, nearly always decided by one number and without a branch.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::io;

/// The prefix of a sequence that has no more items.
pub const ENDED: u128 = u128::MAX;

/// Items in rising order, of which one at a time is current.
pub trait SortedItems {
    /// Moves on to the next item, which the first call makes the first. Gives its prefix, a number that is never
    /// less than that of a lesser item, or [`ENDED`].
    fn advance(&mut self) -> io::Result<u128>;

    /// Compares two current items of equal prefixes. An ended sequence comes after any item.
    fn break_tie(&self, other: &Self) -> Ordering;
}

pub struct Merge<S> {
    sequences: Vec<S>,
    /// The winner, then the root, and below node `n` the nodes `2n` and `2n + 1`. The sequences count on from there.
    tree: Vec<Player>,
}

#[derive(Clone, Copy)]
struct Player {
    prefix: u128,
    sequence: usize,
}

impl<S: SortedItems> Merge<S> {
    /// There must be at least one sequence.
    pub fn new(sequences: Vec<S>) -> io::Result<Merge<S>> {
        let count = sequences.len();
        let nobody = Player { prefix: 0, sequence: 0 };
        let mut merge = Merge { sequences, tree: vec![nobody; count] };
        let mut winners = vec![nobody; 2 * count];
        for sequence in 0..count {
            winners[count + sequence] = Player { prefix: merge.sequences[sequence].advance()?, sequence };
        }
        for node in (1..count).rev() {
            let left = winners[2 * node];
            let right = winners[2 * node + 1];
            let left_wins = merge.beats(left, right);
            winners[node] = Player::either(left_wins, left, right);
            merge.tree[node] = Player::either(left_wins, right, left);
        }
        merge.tree[0] = winners[1];
        Ok(merge)
    }

    /// The sequence with the least item. Of equal items, the earlier sequence's comes first.
    #[inline]
    pub fn least(&self) -> &S {
        &self.sequences[self.tree[0].sequence]
    }

    #[inline]
    pub fn least_prefix(&self) -> u128 {
        self.tree[0].prefix
    }

    /// Moves past the least item.
    #[inline]
    pub fn advance(&mut self) -> io::Result<()> {
        let sequence = self.tree[0].sequence;
        let mut winner = Player { prefix: self.sequences[sequence].advance()?, sequence };
        let mut node = (self.sequences.len() + sequence) / 2;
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
        if one.prefix != other.prefix {
            return one.prefix < other.prefix;
        }
        let order = self.sequences[one.sequence].break_tie(&self.sequences[other.sequence]);
        order.then(one.sequence.cmp(&other.sequence)).is_lt()
    }
}

impl Player {
    /// Which one wins is a coin toss, so no branch asks.
    #[inline(always)]
    fn either(takes_first: bool, first: Player, second: Player) -> Player {
        Player {
            prefix: select_unpredictable(takes_first, first.prefix, second.prefix),
            sequence: select_unpredictable(takes_first, first.sequence, second.sequence),
        }
    }
}
