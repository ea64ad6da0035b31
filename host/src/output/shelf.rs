//! The files of one output that wait in the run's spool, so that there may be more of them than can be open.

use std::sync::PoisonError;

use indexmap::IndexMap;

use super::{Destination, Writing};
use crate::Result;
use crate::spool::Block;

/// A link is the offset and the length of a block.
const LINK_BYTES: usize = 16;

#[derive(Default)]
pub struct Shelf {
    files: IndexMap<String, Shelved>,
}

/// Each block starts with the place of the one before it, so a file needs to know only its last.
#[derive(Default)]
pub struct Shelved {
    pub rows: u64,
    last: Block,
}

impl Shelf {
    pub fn file(
        &mut self,
        name: String,
        destination: &Destination,
        writing: &Writing,
    ) -> Result<&mut Shelved> {
        if !self.files.contains_key(&name) {
            destination.check_free(&name, writing)?;
        }
        Ok(self.files.entry(name).or_default())
    }

    /// A fixed path is written even if it has got no rows.
    pub fn into_files(mut self, destination: &Destination) -> IndexMap<String, Shelved> {
        if let Some(name) = destination.path.fixed() {
            self.files.entry(name.to_owned()).or_default();
        }
        self.files
    }
}

impl Shelved {
    pub fn append(&mut self, rows: u64, head: &[u8], body: &[u8], writing: &Writing) -> Result<()> {
        let link = [self.last.offset, self.last.length as u64].map(u64::to_le_bytes);
        let mut spool = writing.spool.write().unwrap_or_else(PoisonError::into_inner);
        let offset = spool.append(&[link.as_flattened(), head, body])?;
        self.rows += rows;
        self.last = Block { offset, length: head.len() + body.len() };
        Ok(())
    }

    pub fn blocks<'w>(&self, writing: &'w Writing) -> Result<Blocks<'w>> {
        let mut blocks = Blocks { writing, places: Vec::new() };
        let mut place = self.last;
        while place.length > 0 {
            blocks.places.push(Block { offset: place.offset + LINK_BYTES as u64, ..place });
            let link = blocks.read(Block { length: LINK_BYTES, ..place })?;
            let [offset, length] = std::array::from_fn(|half| u64::from_le_bytes(link.as_chunks().0[half]));
            place = Block { offset, length: length as usize };
        }
        blocks.places.reverse();
        Ok(blocks)
    }
}

/// All that was appended to one file.
pub struct Blocks<'w> {
    writing: &'w Writing,
    pub places: Vec<Block>,
}

impl<'w> Blocks<'w> {
    pub fn at(places: Vec<Block>, writing: &'w Writing) -> Self {
        Blocks { writing, places }
    }

    pub fn read(&self, place: Block) -> Result<Vec<u8>> {
        self.writing.check()?;
        self.writing.spool.read().unwrap_or_else(PoisonError::into_inner).read(place)
    }

    pub fn all(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.places.iter().map(|&place| self.read(place))
    }
}
