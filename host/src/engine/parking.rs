//! The waves that wait at a concurrent step, first in and first out.
//!
//! They are bounded by their memory. A bound on their number would have to be low enough for full waves, and a stream
//! of small ones, many without any row for the step, would then fill it while callers are idle.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use jsonmill_runtime::batch::Array;

use super::wave::Wave;
use crate::parallel::lock;

/// The most that a wave counts for, and the room for each caller. So each can have a row of its own wave.
const FULL_WAVE_BYTES: usize = 512 << 10;
/// The least that a wave counts for, which bounds the length of the line.
const SMALL_WAVE_BYTES: usize = FULL_WAVE_BYTES / 16;
/// What a value takes in a batch beside its text.
const VALUE_BYTES: usize = 16;

pub struct Parking {
    state: Mutex<ParkedWaves>,
    most_bytes: usize,
    changed: Condvar,
}

#[derive(Default)]
struct ParkedWaves {
    /// Each with what it counts for.
    waves: VecDeque<(Wave, usize)>,
    bytes: usize,
    is_closed: bool,
}

impl Parking {
    pub fn new(callers: usize) -> Parking {
        Parking { state: Mutex::default(), most_bytes: callers * FULL_WAVE_BYTES, changed: Condvar::new() }
    }

    /// Waits for room, which always comes, as resumers go on after a failure too. It gives the wave back if they
    /// have been let go.
    pub fn park(&self, wave: Wave) -> Option<Wave> {
        let bytes = bytes_held_by(&wave).clamp(SMALL_WAVE_BYTES, FULL_WAVE_BYTES);
        let is_full = |parked: &mut ParkedWaves| parked.bytes >= self.most_bytes;
        let mut parked =
            self.changed.wait_while(lock(&self.state), is_full).unwrap_or_else(PoisonError::into_inner);
        if parked.is_closed {
            return Some(wave);
        }
        parked.waves.push_back((wave, bytes));
        parked.bytes += bytes;
        self.changed.notify_all();
        None
    }

    /// Waits for the next wave. `None` once it is closed and empty.
    pub fn next_wave(&self) -> Option<Wave> {
        let must_wait = |parked: &mut ParkedWaves| parked.waves.is_empty() && !parked.is_closed;
        let mut parked =
            self.changed.wait_while(lock(&self.state), must_wait).unwrap_or_else(PoisonError::into_inner);
        let (wave, bytes) = parked.waves.pop_front()?;
        parked.bytes -= bytes;
        self.changed.notify_all();
        Some(wave)
    }

    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_all();
    }
}

fn bytes_held_by(wave: &Wave) -> usize {
    let mut value_bytes = 0;
    let mut longest_text = 0;
    for batch in wave.batches.values().flatten() {
        value_bytes += batch.rows() * batch.columns.len() * VALUE_BYTES;
        // Most texts are the input's buffer, which the columns share.
        for text in batch.columns.iter().flat_map(Array::texts) {
            longest_text = longest_text.max(text.as_ref().len());
        }
    }
    value_bytes + longest_text
}
