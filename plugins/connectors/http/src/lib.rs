//! HTTP APIs for jsonmill.
//!
//! | Module | Knows |
//! |---|---|
//! | `client` | One request: redirects, proxies, and which failures may pass. It knows nothing of pages or rows. |
//! | `pages` | A walk through an API's pages, and whether each of them is whole |
//! | `cursor` | What one run tells the next |
//! | `input` | The `[[input]]`, which puts these together |

mod client;
mod cursor;
mod input;
mod pages;
mod query;

jsonmill_sdk::register!(source "http", input::Api);
