//! PostgreSQL as an output that merges, and as an input that streams a query.

mod cancelled;
mod catalog;
mod cell;
mod commit;
mod company;
mod copy;
mod cursor;
mod endpoint;
mod errors;
mod load;
mod lock;
mod query;
mod server;
mod settings;
mod tls;

use jsonmill_sdk::register;

register!(database "postgres", load::Postgres);
register!(source "postgres", query::Query);
