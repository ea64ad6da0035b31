//! What a table has stored under some keys.

use std::ops::ControlFlow;

use jsonmill_sdk::Value;
use jsonmill_sdk::connector::LakeColumn;
use jsonmill_sdk::spill::{Budget, Table, TableBuilder};

use super::keys::KeyList;
use crate::load::database::LakeSession;
use crate::{Error, Result};

pub struct StoredRows {
    /// Those that were asked for.
    pub columns: Vec<LakeColumn>,
    /// Their packed values, by the bytes of the key.
    by_key: Table,
    found: Vec<u8>,
}

impl StoredRows {
    pub fn look_up(
        table: &str,
        keys: &KeyList,
        columns: Vec<LakeColumn>,
        session: &mut LakeSession,
        budget: Budget,
    ) -> Result<StoredRows> {
        // A column that is in the key too is asked for once.
        let mut asked = keys.columns.clone();
        let mut places = Vec::new();
        for column in &columns {
            let place = asked.iter().position(|known| known.name == column.name).unwrap_or(asked.len());
            if place == asked.len() {
                asked.push(column.clone());
            }
            places.push(place);
        }

        let mut by_key = TableBuilder::new(budget);
        let mut key = Vec::new();
        let mut packed = Vec::new();
        keys.each_portion(|portion| {
            session.find(table, Some(portion), &asked, &mut |found| {
                for row in 0..found.rows() {
                    key.clear();
                    packed.clear();
                    for column in &found.columns[..keys.columns.len()] {
                        column.get(row).write_key(&mut key);
                    }
                    for &place in &places {
                        found.columns[place].get(row).pack(&mut packed);
                    }
                    by_key.insert(&key, 0, &packed).map_err(Error::run)?;
                }
                Ok(())
            })
        })?;
        Ok(StoredRows { columns, by_key: by_key.freeze().map_err(Error::run)?, found: Vec::new() })
    }

    /// The values of a row with this key. Only an append can have left several, and then it is any of them.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<impl Iterator<Item = Value<'_>> + use<'_>>> {
        let mut is_stored = false;
        let searched = self.by_key.find(key, |packed| {
            is_stored = true;
            packed.clone_into(&mut self.found);
            Ok(ControlFlow::Break(()))
        });
        searched.map_err(Error::run)?;
        Ok(if is_stored { Some(Value::unpack_all(&self.found)) } else { None })
    }
}
