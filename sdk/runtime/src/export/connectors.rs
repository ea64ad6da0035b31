//! Puts an author's connector behind the boundary's one trait for them.

use std::sync::Mutex;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{ROption, RResult, RString};
use jsonmill_abi::{self as abi, Message, PeerBox};
use schemars::JsonSchema;
use serde::Serialize;

use super::counted_sink::CountedSink;
use super::{EntryPoint, Registration, across, guard};
use crate::batch::Array;
use crate::connector::calls::{Call, Connect, DatabaseLayout, Insert, Kind, SinkLayout, StoreLayout};
use crate::connector::{
    Database, Records, Sink, SinkPlan, Source, SourcePlan, Store, TableRows, Transaction, Upload,
};
use crate::protocol::{Description, decode, encode};
use crate::{Error, Example, Result, lock, read_options};

type Examples = fn() -> Vec<Example>;

impl Registration {
    pub(super) const fn connector<Options: JsonSchema>(
        name: &'static str,
        version: &'static str,
        examples: Examples,
        entry: EntryPoint,
    ) -> Self {
        Registration { name, version, examples, describe: describe::<Options>, entry }
    }

    /// Not for direct use.
    pub const fn source<S: Source>(name: &'static str, version: &'static str, examples: Examples) -> Self {
        Self::connector::<S::Options>(
            name,
            version,
            examples,
            EntryPoint::Connector(Kind::Source, source::<S>),
        )
    }

    /// Not for direct use.
    pub const fn sink<S: Sink>(name: &'static str, version: &'static str, examples: Examples) -> Self {
        Self::connector::<S::Options>(name, version, examples, EntryPoint::Connector(Kind::Sink, sink::<S>))
    }

    /// Not for direct use.
    pub const fn database<D: Database>(
        name: &'static str,
        version: &'static str,
        examples: Examples,
    ) -> Self {
        Self::connector::<D::Options>(
            name,
            version,
            examples,
            EntryPoint::Connector(Kind::Database, database::<D>),
        )
    }

    /// Not for direct use.
    pub const fn store<S: Store>(name: &'static str, version: &'static str, examples: Examples) -> Self {
        Self::connector::<S::Options>(name, version, examples, EntryPoint::Connector(Kind::Store, store::<S>))
    }
}

fn describe<Options: JsonSchema>() -> Description {
    Description { options: schemars::schema_for!(Options).to_value(), ..Description::default() }
}

/// It is `None` only while it is dropped.
struct Answerer<F>(Option<F>);

impl<F: Fn(Call, &Message) -> Result<Message> + Send + Sync> abi::Peer for Answerer<F> {
    fn call(&self, message: &Message) -> RResult<Message, RString> {
        across(|| self.0.as_ref().ok_or_else(unknown)?(decode(&message.json)?, message))
    }
}

impl<F> Drop for Answerer<F> {
    fn drop(&mut self) {
        // The outcome of the run is settled by now, so a panic here has no one to tell.
        let _ = guard(|| {
            self.0 = None;
            Ok(())
        });
    }
}

pub(crate) fn unknown() -> Error {
    Error::fail("the plugin doesn't know this call; build it with a newer SDK")
}

pub(crate) fn answer(json: impl Serialize) -> Message {
    Message { json: encode(&json), ..Message::default() }
}

/// Says whether a file was found, beside its bytes.
pub(crate) fn answer_with_bytes(found: Option<Vec<u8>>) -> Message {
    let is_found = found.is_some();
    Message { bytes: found.unwrap_or_default().into(), ..answer(is_found) }
}

pub(crate) fn with_peer(
    json: impl Serialize,
    answerer: impl Fn(Call, &Message) -> Result<Message> + Send + Sync + 'static,
) -> Result<Message> {
    Ok(Message {
        peer: ROption::RSome(PeerBox::from_value(Answerer(Some(answerer)), TD_Opaque)),
        ..answer(json)
    })
}

fn source<S: Source>(request: Connect) -> Result<Message> {
    source_with(request, |options, plan| S::plan(read_options(options)?, plan))
}

pub(crate) fn source_with<S: Source>(
    mut request: Connect,
    make: impl FnOnce(serde_json::Value, &mut SourcePlan) -> Result<S>,
) -> Result<Message> {
    let options = request.options.take();
    let mut plan = SourcePlan::new(request);
    let source = make(options, &mut plan)?;
    let (layout, records) = plan.finish()?;
    let state: Mutex<(S, Records)> = Mutex::new((source, records));
    with_peer(layout, move |call, _| {
        let (source, records) = &mut *lock(&state);
        match call {
            Call::Read { rows } => {
                records.most_rows = rows;
                let has_more = source.read(records)?;
                let (read, rows) = records.take(has_more);
                Ok(Message { rows: ROption::RSome(rows), ..answer(read) })
            }
            Call::Committed { positions } => source.committed(&positions).map(answer),
            _ => Err(unknown()),
        }
    })
}

fn sink<S: Sink>(request: Connect) -> Result<Message> {
    sink_with(request, |options, plan| S::plan(read_options(options)?, plan))
}

pub(crate) fn sink_with<S: Sink>(
    mut request: Connect,
    make: impl FnOnce(serde_json::Value, &SinkPlan) -> Result<S>,
) -> Result<Message> {
    let sink = make(request.options.take(), &SinkPlan(request))?;
    let counted = Mutex::new(CountedSink::new(sink));
    with_peer(SinkLayout { rejects_late: S::REJECTS_LATE }, move |call, message| {
        let counted = &mut *lock(&counted);
        match call {
            Call::Write => {
                counted.keep(message.rows.as_ref().into_option().ok_or_else(unknown)?);
                Ok(answer(()))
            }
            Call::TakeRows => counted.take_rows().map(answer),
            Call::Prepare => counted.prepare().map(answer),
            Call::Finish => counted.sink.finish().map(answer),
            Call::Commit => counted.commit().map(answer),
            Call::Count => counted.sink.count().map(answer),
            _ => Err(unknown()),
        }
    })
}

fn store<S: Store>(request: Connect) -> Result<Message> {
    let store = S::open(read_options(request.options)?)?;
    with_peer(StoreLayout { commits_new: S::COMMITS_NEW }, move |call, _| match call {
        Call::ListInOrder { prefix, after, page } => {
            store.list_in_order(&prefix, after.as_deref(), page.as_deref()).map(answer)
        }
        Call::FetchLatest { name, bytes } => store.read_latest(&name, bytes).map(answer_with_bytes),
        Call::List { prefix, page } => store.list(&prefix, page.as_deref()).map(answer),
        Call::Find { name } => store.find(&name).map(answer),
        Call::Remove { name } => store.remove(&name).map(answer),
        Call::Fetch { object, bytes } => {
            Ok(Message { bytes: store.read(&object, bytes)?.into(), ..answer(()) })
        }
        Call::Create { name, is_small } => {
            let upload = if is_small { store.create_small(&name)? } else { store.create(&name)? };
            let upload = Mutex::new(upload);
            with_peer((), move |call, message| match call {
                Call::Write => lock(&upload).write(&message.bytes).map(answer),
                Call::Commit => lock(&upload).commit().map(answer),
                Call::CommitNew => lock(&upload).commit_new().map(answer),
                _ => Err(unknown()),
            })
        }
        _ => Err(unknown()),
    })
}

fn database<D: Database>(request: Connect) -> Result<Message> {
    let database = D::plan(read_options(request.options)?)?;
    let layout = DatabaseLayout {
        dialect: database.dialect(),
        abilities: database.abilities(),
        login: database.login(),
        file: database.file(),
    };
    with_peer(layout, move |call, _| match call {
        Call::CheckNames { table, columns } => database.check_names(&table, &columns).map(answer),
        Call::Begin => transaction(database.begin()?),
        Call::BeginInFile { file } => transaction(database.begin_in_file(&file)?),
        _ => Err(unknown()),
    })
}

fn transaction(transaction: impl Transaction) -> Result<Message> {
    let transaction = Mutex::new(transaction);
    with_peer((), move |call, message| {
        let transaction = &mut *lock(&transaction);
        match call {
            Call::Execute { sql, parameters } => transaction.execute(&sql, &parameters).map(answer),
            Call::Query { sql, parameters } => transaction.query(&sql, &parameters).map(answer),
            Call::NextRows => transaction.next_rows().map(answer),
            Call::Columns { table } => transaction.columns(&table).map(answer),
            Call::CreateSchema { name } => transaction.create_schema(&name).map(answer),
            Call::Insert(Insert { table, columns, fields, key }) => {
                let batch = message.rows.as_ref().into_option().ok_or_else(unknown)?;
                let values = Vec::from_iter(batch.columns.iter().cloned().map(Array));
                let rows = TableRows { count: batch.origins.len(), values, fields, key };
                transaction.insert(&table, &columns, &rows).map(answer)
            }
            Call::Lock { name } => transaction.try_lock(&name).map(answer),
            Call::TakeTurn { name } => transaction.take_turn(&name).map(answer),
            Call::TryTurn { name } => transaction.try_turn(&name).map(answer),
            Call::MayFill { table } => transaction.may_fill(&table).map(answer),
            Call::Inspect { table } => transaction.inspect(&table).map(answer),
            Call::Retype { table, retyping } => transaction.retype(&table, &retyping).map(answer),
            Call::UnlistedChildren { table } => transaction.unlisted_children(&table).map(answer),
            Call::ReactWith { reactions } => transaction.react_with(reactions).map(answer),
            Call::WatchDeferred { tables } => transaction.watch_deferred(&tables).map(answer),
            Call::CheckDeferred => transaction.check_deferred().map(answer),
            Call::TakeNotes => Ok(answer(transaction.take_notes())),
            Call::Prepare => transaction.prepare().map(answer),
            Call::Commit => transaction.commit().map(answer),
            _ => Err(unknown()),
        }
    })
}
