//! The recipient that hands rows to a caller.

use std::sync::Mutex;

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::Batch;

use super::recipient::{Receiver, Rows, Written};
use super::{Commit, Encoded, Piece, Recipient, Writing};
use crate::Result;
use crate::parallel::lock;

/// Takes the rows in order, with their JSON checked. `false` ends the run, as a success.
pub type Receive = Box<dyn FnMut(Batch) -> bool + Send>;

pub struct TapOutput(pub Mutex<Receive>);

impl Recipient for TapOutput {
    fn encode(&self, rows: &Rows, receive: Receiver) -> Result<()> {
        // A batch keeps its input's buffer alive.
        receive(Encoded::Piece(Piece::new(512 << 10, rows.batch.clone())))
    }

    fn write(&self, piece: Piece, until: Option<Origin>, _writing: &Writing) -> Result<Written> {
        let mut batch: Batch = piece.open()?;
        if let Some(until) = until {
            let rows = batch.origins.iter().take_while(|&&origin| origin < until).count();
            batch = batch.take(&Vec::from_iter(0..rows as u32));
        }
        let rows = batch.rows() as u64;
        Ok(Written { rows, is_closed: rows > 0 && !lock(&self.0)(batch) })
    }

    fn prepare(&self, _commit: &mut Commit, _writing: &Writing) -> Result<()> {
        Ok(())
    }
}
