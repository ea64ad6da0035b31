//! What goes to standard error: lines for people, or with `--log-format json` an object on each line.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::parallel::lock;
use crate::{clock, secrets};

/// A longer line of a plugin's becomes several.
const MOST_LINE_BYTES: u64 = 64 << 10;
/// Sent through the pipe, to learn that all before it has been passed on.
const MARKER: &[u8] = b"\0\n";

/// Set once lines are JSON.
static JSON_LOG: OnceLock<JsonLog> = OnceLock::new();

struct JsonLog {
    /// The real standard error. Its descriptor leads to a pipe now.
    stream: Mutex<Box<dyn Write + Send>>,
    markers: Mutex<Receiver<()>>,
}

#[derive(Clone, Copy)]
pub enum Level {
    Info,
    Warning,
    Error,
}

impl Level {
    fn name(self) -> &'static str {
        match self {
            Level::Info => "info",
            Level::Warning => "warning",
            Level::Error => "error",
        }
    }
}

pub fn is_json() -> bool {
    JSON_LOG.get().is_some()
}

/// From now on each line is JSON, and goes to `stream`. `printed` has what plugins print, which is wrapped too.
pub fn switch_to_json(stream: Box<dyn Write + Send>, printed: PipeReader) -> io::Result<()> {
    let (passed, markers) = channel();
    let _ = JSON_LOG.set(JsonLog { stream: Mutex::new(stream), markers: Mutex::new(markers) });
    let relay = move || {
        let mut printed = BufReader::new(printed);
        let mut line = Vec::new();
        while printed.by_ref().take(MOST_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
            let text = line.strip_suffix(MARKER).unwrap_or(&line).trim_ascii_end();
            if !text.is_empty() {
                event(Level::Info, "print", &String::from_utf8_lossy(text), json!({}));
            }
            if line.ends_with(MARKER) {
                let _ = passed.send(());
            }
            line.clear();
        }
    };
    std::thread::Builder::new().spawn(relay).map(drop)
}

/// Waits until what plugins have printed so far is in the log.
pub fn flush() {
    if let Some(log) = JSON_LOG.get()
        && io::stderr().write_all(MARKER).is_ok()
    {
        let _ = lock(&log.markers).recv_timeout(Duration::from_secs(1));
    }
}

/// Writes one event. `details` is an object, whose members only JSON shows. Unlike `eprint!`, it shows no secret,
/// and doesn't panic when standard error is closed.
pub fn event(level: Level, name: &str, message: &str, details: Json) {
    let Some(log) = JSON_LOG.get() else {
        let _ = io::stderr().write_all(secrets::hide(&format!("{message}\n")).as_bytes());
        return;
    };
    let mut object =
        json!({ "time": clock::now(), "level": level.name(), "event": name, "message": message });
    if let Json::Object(details) = details
        && let Some(object) = object.as_object_mut()
    {
        object.extend(details);
    }
    let line = secrets::hide_in_json(&format!("{object}\n")).into_owned();
    let _ = lock(&log.stream).write_all(line.as_bytes());
}

/// An event that people see after its name.
fn labelled(level: Level, name: &str, message: &str) {
    let shown = if is_json() { message.to_owned() } else { format!("{name}: {message}") };
    event(level, name, &shown, json!({}));
}

pub fn note(message: &str) {
    labelled(Level::Info, "note", message);
}

pub fn warning(message: &str) {
    labelled(Level::Warning, "warning", message);
}

pub fn error(message: &str) {
    labelled(Level::Error, "error", message);
}
