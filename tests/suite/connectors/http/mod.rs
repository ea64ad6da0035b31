//! The HTTP input, step and output, against servers that the tests start on loopback.

mod answers;
mod client;
mod cursor;
mod input;
mod large;
mod model;
mod output;
mod paging;
mod recipes;
mod server;
mod step;

use jsonmill_tests::{Outcome, Sandbox};
use serde_json::Value as Json;
pub use server::{Request, Server, serve, serve_bytes, serve_requests};

/// The value of the variables `TOKEN` and `SECRET`.
const SECRET: &str = "hush-4711";

fn ok(json: Json) -> String {
    format!("200 OK\n\n{json}")
}

/// An answer that promises more bytes than come.
fn cut(json: Json) -> String {
    let text = json.to_string();
    format!("200 OK\ncontent-length: {}\n\n{}", text.len(), &text[..text.len() / 2])
}

fn sandbox() -> Sandbox {
    Sandbox::with_connectors(&["http"])
}

/// Runs a job in which `ORIGIN` stands for the server's.
fn run_in(sandbox: &Sandbox, server: &Server, job: &str) -> Outcome {
    sandbox.write("job.toml", job.replace("ORIGIN", &server.origin));
    run_file(sandbox, server, "job.toml")
}

fn run_file(sandbox: &Sandbox, server: &Server, file: &str) -> Outcome {
    let variables = [("API", server.origin.as_str()), ("TOKEN", SECRET), ("SECRET", SECRET)];
    let outcome = Outcome::of(sandbox.command(&["run", file]).envs(variables));
    assert!(!outcome.stderr.contains(SECRET), "{}", outcome.stderr);
    outcome
}

/// Prints the elements of `$.data` that the input with these options reads from `/a`.
fn read(server: &Server, options: &str) -> Outcome {
    run_in(&sandbox(), server, &reading_job(options))
}

fn reading_job(options: &str) -> String {
    format!(
        "[[input]]\nuse = 'http'\nurl = 'ORIGIN/a'\nitems = '$.data'\n{options}\n[[output]]\npath = '-'\nvalue = 'json'"
    )
}
