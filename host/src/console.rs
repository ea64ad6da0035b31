//! Standard output, which carries data alone.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

/// The real standard output, once its descriptor leads to standard error.
static MOVED: OnceLock<File> = OnceLock::new();

pub fn move_stdout_to(file: File) {
    let _ = MOVED.set(file);
}

pub fn moved_stdout() -> Option<&'static File> {
    MOVED.get()
}

pub fn stdout() -> Box<dyn Write + Send> {
    match MOVED.get() {
        Some(file) => Box::new(file),
        None => Box::new(io::stdout()),
    }
}

pub fn stdout_is_terminal() -> bool {
    MOVED.get().map_or_else(|| io::stdout().is_terminal(), File::is_terminal)
}

/// Logs some whole lines that are no event of their own.
pub fn tell(text: &str) {
    if !text.is_empty() {
        let lines = text.strip_suffix('\n').unwrap_or(text);
        crate::log::event(crate::log::Level::Info, "message", lines, serde_json::json!({}));
    }
}
