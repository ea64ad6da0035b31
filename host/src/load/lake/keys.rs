//! Keys by which to find stored rows: sorted, distinct, and in portions that a plugin can hold in memory.

use jsonmill_sdk::connector::LakeColumn;
use jsonmill_sdk::spill::Sorter;
use jsonmill_sdk::{Settings, Value};

use super::batcher::RowBatcher;
use super::fit::ColumnFit;
use crate::load::database::{LakeSession, NamedRows};
use crate::load::prepared::PreparedTable;
use crate::load::rows::RowVisitor;
use crate::load::sorting::{drain, new_sorter};
use crate::spool::{Block, Spool};
use crate::{Error, Result};

/// Each portion may cost the plugin a look at the keys of the whole table, so they are as large as memory allows.
const PORTION_BYTES: usize = 32 << 20;
/// About what a key takes beside its own bytes, in a batch and in the plugin's hash table.
const KEY_OVERHEAD_BYTES: usize = 48;

/// Gives some of a table's rows.
pub type RowPicker<'p> = &'p dyn Fn(RowVisitor) -> Result<()>;

pub struct KeyGatherer {
    fits: Vec<ColumnFit>,
    /// Of equal keys it gives the first one first. An entry is the packed values, or empty for a key to leave out.
    sorter: Sorter,
    /// Buffers to reuse.
    sorted_by: Vec<u8>,
    packed: Vec<u8>,
}

pub struct KeyList {
    pub columns: Vec<LakeColumn>,
    spool: Spool,
    portions: Vec<Block>,
}

impl KeyGatherer {
    pub fn new(fits: Vec<ColumnFit>, settings: &Settings) -> KeyGatherer {
        KeyGatherer { fits, sorter: new_sorter(settings), sorted_by: Vec::new(), packed: Vec::new() }
    }

    /// Fills the buffers. `false` if no stored row can have this key.
    fn encode<'v>(&mut self, key: impl Iterator<Item = Value<'v>>) -> bool {
        self.sorted_by.clear();
        self.packed.clear();
        for (fit, value) in self.fits.iter_mut().zip(key) {
            match fit.apply(value) {
                Ok(Value::Null) | Err(_) => return false,
                Ok(fitted) => {
                    fitted.write_key(&mut self.sorted_by);
                    fitted.pack(&mut self.packed);
                }
            }
        }
        true
    }

    pub fn add<'v>(&mut self, key: impl Iterator<Item = Value<'v>>) -> Result<()> {
        if self.encode(key) {
            self.sorter.push(&self.sorted_by, &self.packed).map_err(Error::run)
        } else {
            Ok(())
        }
    }

    /// Keeps a key out of the list, if it is added only after this.
    pub fn leave_out(&mut self, key: &[Value]) -> Result<()> {
        if self.encode(key.iter().copied()) {
            self.sorter.push(&self.sorted_by, &[]).map_err(Error::run)
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> Result<KeyList> {
        let columns = self.fits.into_iter().map(|fit| fit.column).collect();
        let mut list = KeyList { columns, spool: Spool::default(), portions: Vec::new() };
        let mut last_key = Vec::new();
        let mut portion = Vec::new();
        let mut count = 0;
        drain(&mut self.sorter, |key, packed| {
            if key == last_key {
                return Ok(());
            }
            key.clone_into(&mut last_key);
            portion.extend_from_slice(packed);
            count += 1;
            if portion.len() + count * KEY_OVERHEAD_BYTES < PORTION_BYTES {
                return Ok(());
            }
            count = 0;
            list.add_portion(&mut portion)
        })?;
        list.add_portion(&mut portion)?;
        Ok(list)
    }
}

impl KeyList {
    /// The keys of some of a table's rows.
    pub fn of_rows(
        table: &PreparedTable,
        rows: RowPicker,
        session: &mut LakeSession,
        settings: &Settings,
    ) -> Result<KeyList> {
        let places = table.rows.key_places();
        let mut keys = KeyGatherer::new(ColumnFit::of_places(table, &places, session)?, settings);
        rows(&mut |row| keys.add(places.iter().map(|&place| row.cells()[place])))?;
        keys.finish()
    }

    /// Leaves `packed` empty.
    fn add_portion(&mut self, packed: &mut Vec<u8>) -> Result<()> {
        if !packed.is_empty() {
            let offset = self.spool.append(&[packed])?;
            self.portions.push(Block { offset, length: packed.len() });
            packed.clear();
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.portions.is_empty()
    }

    pub fn each_portion(&self, mut each: impl FnMut(&NamedRows) -> Result<()>) -> Result<()> {
        let mut batcher = RowBatcher::new(&self.columns)?;
        let width = self.columns.len();
        for &portion in &self.portions {
            for (number, value) in Value::unpack_all(&self.spool.read(portion)?).enumerate() {
                batcher.push(number % width, value);
                if number % width == width - 1 {
                    batcher.end_row();
                }
            }
            each(&batcher.take())?;
        }
        Ok(())
    }

    /// Deletes the stored rows of a table that have these keys, and gives how many they were.
    pub fn delete_from(&self, table: &str, session: &mut LakeSession) -> Result<u64> {
        let mut count = 0;
        self.each_portion(|keys| {
            count += session.delete(table, keys)?;
            Ok(())
        })?;
        Ok(count)
    }
}
