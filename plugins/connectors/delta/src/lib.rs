//! Delta Lake tables, in a folder or a store.

mod decimals;
mod journal;
mod layout;
mod log;
mod parallel;
mod parquet;
mod spool;
mod table;
mod values;
