//! A database plugin, behind the traits that the merge and the state know.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_abi::Origin;
use jsonmill_sdk::Type;
use jsonmill_sdk::batch::{Batch, Builder};
use jsonmill_sdk::connector::calls::{Call, Connect, DatabaseLayout};
use jsonmill_sdk::connector::{Abilities, Dialect, Retyping, TableColumn, TableFacts};
use jsonmill_sdk::driver::Peer;
use jsonmill_sdk::protocol::Failure;
use serde::de::DeserializeOwned;

use super::{
    Column, Database, Insertion, RowGiver, Session, Stored, StoredColumn, TypeChange, quoted, stored_type,
};
use crate::connector::Connector;
use crate::store::{Identity, Transaction};
use crate::{Error, Result};

/// How much of a table goes to the plugin at once.
const INSERT_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub struct Remote(Arc<Link>);

struct Link {
    connector: Connector,
    peer: Peer,
    dialect: Dialect,
    abilities: Abilities,
    /// Each login has a transaction of its own, and so counts as a place of its own.
    login: String,
    /// Without secrets.
    name: String,
    /// A transaction has been lost to a fault that may pass.
    is_interrupted: AtomicBool,
}

impl Remote {
    pub fn plan(connector: Connector, refuse: impl FnOnce(Failure) -> Error) -> Result<Remote> {
        let answer = connector.connect(Connect::default(), refuse)?;
        let DatabaseLayout { dialect, abilities, login } = answer.json().map_err(Error::run)?;
        let name = connector.secrets.hide(&dialect.name);
        let peer = answer.into_peer().map_err(Error::run)?;
        Ok(Remote(Arc::new(Link {
            connector,
            peer,
            dialect,
            abilities,
            login,
            name,
            is_interrupted: AtomicBool::new(false),
        })))
    }

    pub fn refuses_nul(&self) -> bool {
        self.0.dialect.refuses_nul
    }

    fn session(&self) -> Result<RemoteSession> {
        let Remote(link) = self;
        let begun = link.connector.retrying(|| link.peer.call(&Call::Begin, None, &[])?.into_peer());
        let peer = begun.map_err(|error| Error::run(format!("can't connect to {}: {error}", link.name)))?;
        Ok(RemoteSession { link: link.clone(), peer, schema: link.dialect.schema.clone() })
    }
}

impl Database for Remote {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn place(&self) -> Identity {
        Identity::Named(format!("{}\0{}", self.0.dialect.name, self.0.login))
    }

    fn abilities(&self) -> &Abilities {
        &self.0.abilities
    }

    fn read(&self) -> Result<Option<Box<dyn Session>>> {
        self.begin().map(Some)
    }

    fn begin(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(self.session()?))
    }

    fn try_lock(&self, name: &str) -> Result<Option<Box<dyn Send + Sync>>> {
        let session = self.session()?;
        let is_taken: bool = session.ask(&Call::Lock { name: session.table(name) })?;
        Ok(is_taken.then(|| Box::new(session) as _))
    }

    fn schema(&self) -> Option<&str> {
        self.0.dialect.schema.as_deref()
    }

    fn take_retries(&self) -> u32 {
        if self.0.is_interrupted.swap(false, Ordering::Relaxed) { self.0.connector.retries } else { 0 }
    }
}

struct RemoteSession {
    link: Arc<Link>,
    peer: Peer,
    schema: Option<String>,
}

fn owned(parameters: &[&str]) -> Vec<String> {
    parameters.iter().map(|text| text.to_string()).collect()
}

impl RemoteSession {
    fn failed(&self, error: jsonmill_sdk::Error) -> Error {
        let failure = self.link.connector.without_secrets(error);
        self.link.is_interrupted.store(failure.retry_after.is_some(), Ordering::Relaxed);
        if failure.code.is_some() { Error::refused(failure.message) } else { Error::run(failure.message) }
    }

    /// For what only a database with a ledger can answer.
    fn ask_ledger<T: DeserializeOwned>(&self, call: &Call, otherwise: T) -> Result<T> {
        if self.link.abilities.keeps_ledger { self.ask(call) } else { Ok(otherwise) }
    }

    fn ask<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        self.peer.ask(call).map_err(|error| self.failed(error))
    }

    /// A name that the database can't take keeps its start, and gets a hash of the whole.
    fn fitted(&self, name: &str) -> String {
        let most = self.link.dialect.name_bytes.unwrap_or(usize::MAX);
        if (1..=most).contains(&name.len()) && !name.contains('\0') {
            return name.to_owned();
        }
        let hash = format!("_{:012x}", crate::digits::hash(name) >> 16);
        name[..name.floor_char_boundary(most.saturating_sub(hash.len()))].replace('\0', "_") + &hash
    }
}

impl Session for RemoteSession {
    fn abilities(&self) -> &Abilities {
        &self.link.abilities
    }

    fn folded(&self, name: &str) -> String {
        self.fitted(name)
    }

    fn identifier(&self, name: &str) -> String {
        quoted(&self.fitted(name))
    }

    fn table(&self, name: &str) -> String {
        let parts = self.schema.as_deref().into_iter().chain([name]);
        Vec::from_iter(parts.map(|part| self.identifier(part))).join(".")
    }

    fn declared(&self, column: &Column, _is_key: bool) -> String {
        let name = |of: Type| self.link.dialect.types.get(of.name()).cloned().unwrap_or_default();
        match column.0.digits() {
            Some(digits) => format!("{}({},{})", name(Type::BigNumber), digits.precision, digits.scale),
            None => name(stored_type(column)),
        }
    }

    /// A server would check them row by row, which costs more than the load.
    fn wants_foreign_keys(&self) -> bool {
        false
    }

    fn columns(&mut self, table: &str, names: &[&str]) -> Result<Option<Stored>> {
        let Some(all): Option<Vec<TableColumn>> = self.ask(&Call::Columns { table: self.table(table) })?
        else {
            return Ok(None);
        };
        let find = |name: &&str| {
            let name = self.fitted(name);
            let column = all.iter().find(|column| column.name == name)?;
            Some(StoredColumn { name, declared: column.declared.clone() })
        };
        let found = names.iter().map(find).collect();
        Ok(Some(Stored { found, all_names: all.into_iter().map(|column| column.name).collect() }))
    }

    fn execute(&mut self, sql: &str, parameters: &[&str]) -> Result<u64> {
        self.ask(&Call::Execute { sql: sql.to_owned(), parameters: owned(parameters) })
    }

    fn query(
        &mut self,
        sql: &str,
        parameters: &[&str],
        each: &mut dyn FnMut(&[Option<&str>]) -> Result<()>,
    ) -> Result<()> {
        self.ask::<()>(&Call::Query { sql: sql.to_owned(), parameters: owned(parameters) })?;
        loop {
            let rows: Vec<Vec<Option<String>>> = self.ask(&Call::NextRows)?;
            if rows.is_empty() {
                return Ok(());
            }
            rows.iter().try_for_each(|row| each(&Vec::from_iter(row.iter().map(Option::as_deref))))?;
        }
    }

    fn insert(&mut self, into: &Insertion, rows: RowGiver) -> Result<()> {
        let column = |target: &StoredColumn| TableColumn {
            name: quoted(&target.name),
            declared: target.declared.clone(),
        };
        let call =
            Call::Insert { table: into.table.to_owned(), columns: into.targets.iter().map(column).collect() };
        let send = |builders: &mut [Builder], rows: usize| {
            let columns = builders.iter_mut().map(Builder::finish).collect();
            let batch = Batch { origins: vec![Origin::default(); rows].into(), columns };
            self.link.connector.control.check()?;
            self.peer.call(&call, Some(&batch), &[]).map(drop).map_err(|error| self.failed(error))
        };
        let mut builders =
            Vec::from_iter(into.columns.iter().map(|(field, _)| Builder::new(field.column_type())));
        let mut count = 0;
        let mut bytes = 0;
        rows(&mut |row| {
            for (builder, &value) in builders.iter_mut().zip(row) {
                bytes += size_of::<jsonmill_abi::View>() + builder.push(value);
            }
            count += 1;
            if bytes >= INSERT_BYTES {
                send(&mut builders, count)?;
                (count, bytes) = (0, 0);
            }
            Ok(())
        })?;
        if count > 0 { send(&mut builders, count) } else { Ok(()) }
    }

    fn measure(&mut self, table: &str, columns: &str) -> Result<()> {
        self.execute(&format!("ANALYZE {table} ({columns})"), &[]).map(drop)
    }

    fn clear(&mut self, table: &str) -> Result<()> {
        self.execute(&format!("TRUNCATE {table}"), &[]).map(drop)
    }

    fn take_turn(&mut self, name: &str) -> Result<()> {
        self.ask_ledger(&Call::TakeTurn { name: self.table(name) }, ())
    }

    fn try_turn(&mut self, name: &str) -> Result<bool> {
        self.ask_ledger(&Call::TryTurn { name: self.table(name) }, true)
    }

    fn may_fill(&mut self, table: &str) -> Result<bool> {
        self.ask_ledger(&Call::MayFill { table: self.table(table) }, true)
    }

    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        self.ask_ledger(&Call::Inspect { table: self.table(table) }, TableFacts::default())
    }

    fn retype(&mut self, table: &str, change: &TypeChange) -> Result<()> {
        if !self.link.abilities.keeps_ledger {
            return Err(Error::run("this database's plugin can't change a column's type"));
        }
        let declared = self.declared(change.to, change.is_key);
        let column = TableColumn { name: quoted(&change.stored.name), declared };
        let retyping = Retyping::new(column, change.from, stored_type(change.to));
        self.ask(&Call::Retype { table: self.table(table), retyping })
    }

    fn check_deferred(&mut self) -> Result<()> {
        self.ask(&Call::CheckDeferred)
    }

    fn enter(&mut self, schema: Option<&str>) -> Result<()> {
        self.schema = schema.map(str::to_owned);
        schema.map_or(Ok(()), |name| self.ask(&Call::CreateSchema { name: self.fitted(name) }))
    }
}

impl Transaction for RemoteSession {
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let committed = self.link.connector.retrying(|| self.peer.ask::<bool>(&Call::Commit));
        if committed.map_err(|error| Error::writing(&self.link.name, error))? {
            return Ok(());
        }
        self.link.is_interrupted.store(true, Ordering::Relaxed);
        Err(Error::writing(&self.link.name, "the connection was lost before the commit"))
    }
}
