//! What has been worked out about one scanned text, so that asking again is not quadratic.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

/// Tells a query apart from all others in the process. It is no part of the query's meaning.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QueryId(u64);

impl QueryId {
    pub fn fresh() -> QueryId {
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        QueryId(NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
    }
}

impl PartialEq for QueryId {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// How many matches a query has, and the entry of the last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matches {
    pub count: usize,
    pub last: u32,
}

#[derive(Debug, Default)]
struct Known {
    /// By query, and by the entry that stood for `$`.
    matches: HashMap<(u64, u32), Matches>,
    /// The latest offset whose line was asked for, and the line breaks before it.
    offset: usize,
    breaks: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Memo(Mutex<Option<Box<Known>>>);

impl Clone for Memo {
    fn clone(&self) -> Self {
        Memo::default()
    }
}

impl Memo {
    #[inline]
    pub fn clear(&mut self) {
        *self.0.get_mut().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn lock(&self) -> MutexGuard<'_, Option<Box<Known>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn matches(&self, query: QueryId, root: u32, find: impl FnOnce() -> Matches) -> Matches {
        let key = (query.0, root);
        if let Some(known) = self.lock().as_ref().and_then(|known| known.matches.get(&key)) {
            return *known;
        }
        // Not under the lock, since the query may hold others.
        let found = find();
        self.lock().get_or_insert_default().matches.insert(key, found);
        found
    }

    pub fn breaks_before(&self, text: &str, offset: usize) -> u64 {
        let mut known = self.lock();
        let known = known.get_or_insert_default();
        let between = &text.as_bytes()[known.offset.min(offset)..known.offset.max(offset)];
        let passed = memchr::memchr_iter(b'\n', between).count() as u64;
        known.breaks = if offset < known.offset { known.breaks - passed } else { known.breaks + passed };
        known.offset = offset;
        known.breaks
    }
}
