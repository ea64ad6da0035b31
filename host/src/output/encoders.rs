//! Encodes the parts of a file on any threads, and gives them to the file's writer in order.

use std::sync::{Arc, Mutex};

use crate::parallel::{Line, Pool, lock};
use crate::{Error, Result};

pub struct Encoders<W, T> {
    shared: Arc<Shared<W, T>>,
    pool: Arc<Pool>,
}

struct Shared<W, T> {
    /// Until it is finished, or its owner has gone.
    writer: Mutex<Option<W>>,
    line: Line<T>,
    append: fn(&mut W, T) -> Result<()>,
}

impl<W: Send + 'static, T: Send + 'static> Encoders<W, T> {
    pub fn new(writer: W, pool: &Arc<Pool>, append: fn(&mut W, T) -> Result<()>) -> Self {
        let shared = Arc::new(Shared { writer: Mutex::new(Some(writer)), line: Line::default(), append });
        Encoders { shared, pool: pool.clone() }
    }

    /// `encode` holds about `bytes`.
    pub fn defer(&self, bytes: usize, encode: impl FnOnce() -> Result<T> + Send + 'static) {
        let shared = self.shared.clone();
        let pool = self.pool.clone();
        let ticket = self.shared.line.append();
        self.pool.defer(bytes, move || {
            shared.line.hand_in(ticket, encode()?, 0, |encoded| {
                if let Some(writer) = &mut *lock(&shared.writer)
                    && let Err(error) = pool.alone(|| (shared.append)(writer, encoded))
                {
                    pool.fail(error);
                }
            });
            Ok(())
        });
    }

    pub fn finish(self) -> Result<W> {
        self.pool.settle()?;
        lock(&self.shared.writer).take().ok_or_else(Error::halted)
    }
}
