//! HTTP APIs for jsonmill: an input, a step and an output on one client.
//!
//! | Module | Knows |
//! |---|---|
//! | `request` | What is sent, and how a token or a cursor is put into it |
//! | `client` | One request: logging in, the rate, redirects, proxies, and which failures may pass |
//! | `condition` | The option `ok` |
//! | `pages` | A walk through an API's pages, and whether each of them is whole |
//! | `cursor` | What one run tells the next |
//! | `template` | An address with a row's values in it |
//! | `spool` | Rows that wait, in any number |
//! | `input`, `step`, `output` | The three plugins, which put these together |
//!
//! Nothing here waits for a fault to pass. It returns a transient error, and keeps what it needs to go on from the
//! same request when the host calls again.

mod client;
mod condition;
mod cursor;
mod input;
mod output;
mod pages;
mod request;
mod spool;
mod step;
mod template;

jsonmill_sdk::register!(source "http", input::HttpInput);
jsonmill_sdk::register!("http", step::HttpStep, step::examples);
jsonmill_sdk::register!(sink "http", output::HttpOutput);
