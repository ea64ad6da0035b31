//! Puts an author's lake behind the boundary.

use std::sync::Mutex;

use abi_stable::std_types::ROption;
use jsonmill_abi::Message;

use super::connectors::{answer, unknown, with_peer};
use super::{EntryPoint, Registration};
use crate::batch::Array;
use crate::connector::calls::{Call, Connect, Kind, LakeCall, LakeLayout, RejectedRow};
use crate::connector::{FoundRows, Lake, LakeRows, LakeTransaction};
use crate::driver::keep_folder;
use crate::{Example, Result, lock, read_options};

impl Registration {
    /// Not for direct use.
    pub const fn lake<L: Lake>(
        name: &'static str,
        version: &'static str,
        examples: fn() -> Vec<Example>,
    ) -> Self {
        Self::connector::<L::Options>(name, version, examples, EntryPoint::Connector(Kind::Lake, lake::<L>))
    }
}

fn lake<L: Lake>(request: Connect) -> Result<Message> {
    let lake = L::plan(read_options(request.options)?, &request.settings)?;
    let layout =
        LakeLayout { forbidden_in_names: L::FORBIDDEN_IN_NAMES.to_owned(), ignores_case: L::IGNORES_CASE };
    with_peer(layout, move |call, message| match call {
        Call::CheckNames { table, columns } => lake.check_names(&table, &columns).map(answer),
        Call::Lake(LakeCall::Begin { mode }) => transaction(lake.begin(keep_folder(message)?, mode)?),
        _ => Err(unknown()),
    })
}

fn transaction(transaction: impl LakeTransaction) -> Result<Message> {
    let transaction = Mutex::new(transaction);
    with_peer((), move |call, message| {
        let Call::Lake(call) = call else { return Err(unknown()) };
        let transaction = &mut *lock(&transaction);
        match call {
            LakeCall::Books => transaction.books().map(answer),
            LakeCall::Columns { table } => transaction.columns(&table).map(answer),
            LakeCall::PartitionBy { table } => transaction.partition_by(&table).map(answer),
            LakeCall::Reshape { table, shape } => transaction.reshape(&table, &shape).map(answer),
            LakeCall::DropTable { table } => transaction.drop_table(&table).map(answer),
            LakeCall::Preview { table, names } => {
                let mut rejected = Vec::new();
                for (row, error) in transaction.preview(&table, &rows_of(message, names)?)? {
                    rejected.push(RejectedRow { position: row as u64, failure: *error.0 });
                }
                Ok(answer(rejected))
            }
            LakeCall::Find { table, names, columns } => {
                let keys = names.map(|names| rows_of(message, names)).transpose()?;
                transaction.find(&table, keys.as_ref(), &columns).map(answer)
            }
            LakeCall::NextRows { types } => {
                let mut found = FoundRows::new(&types);
                let has_more = transaction.next_rows(&mut found)?;
                let batch = found.finish();
                let columns = batch.columns.into_iter().map(|column| column.0).collect();
                let rows = jsonmill_abi::Batch { origins: batch.origins, columns };
                Ok(Message { rows: ROption::RSome(rows), ..answer(has_more) })
            }
            LakeCall::Delete { table, names } => {
                transaction.delete(&table, &rows_of(message, names)?).map(answer)
            }
            LakeCall::Insert { table, names } => {
                transaction.insert(&table, &rows_of(message, names)?).map(answer)
            }
            LakeCall::Prepare => {
                transaction.prepare()?;
                Ok(answer(transaction.warnings()))
            }
            LakeCall::Commit { books } => transaction.commit(&books).map(answer),
            LakeCall::Begin { .. } => Err(unknown()),
        }
    })
}

fn rows_of(message: &Message, names: Vec<String>) -> Result<LakeRows> {
    let batch = message.rows.as_ref().into_option().ok_or_else(unknown)?;
    let values = Vec::from_iter(batch.columns.iter().cloned().map(Array));
    Ok(LakeRows { names, count: batch.origins.len(), values })
}
