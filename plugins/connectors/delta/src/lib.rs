//! Delta Lake tables, in a folder or a store.

mod decimals;
mod layout;
mod log;
mod parallel;
mod parquet;
mod values;
