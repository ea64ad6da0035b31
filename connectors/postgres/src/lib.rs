//! PostgreSQL as an output that merges, and as an input that streams a query.

mod cell;
mod cursor;
mod load;
mod query;
mod server;
mod tls;

use jsonmill_sdk::register;

register!(database "postgres", load::Postgres);
register!(source "postgres", query::Query);
