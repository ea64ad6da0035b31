//! The one error type of all plugins, and the codes of rejected rows.

use std::borrow::Cow;
use std::fmt::{self, Display};

use jsonmill_json::{Fault, SyntaxError};

use crate::failure::Failure;

/// The result of everything that a plugin does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whether a line stops where an indented document would go on, as the first of a `json` file that is read as `jsonl`.
pub fn only_opens_a_document(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), b"{" | b"[" | [b'{' | b'[', .., b',' | b'{' | b'['])
}

/// Why a row was rejected: the value of its `error_code`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code(Cow<'static, str>);

impl Code {
    /// The text is not JSON.
    pub const INVALID_JSON: Code = Code::new("invalid_json");
    /// Null or blank stands where a document is needed.
    pub const MISSING_JSON: Code = Code::new("missing_json");
    /// A path taken from the row is malformed.
    pub const INVALID_PATH: Code = Code::new("invalid_path");
    /// A value doesn't convert or isn't allowed.
    pub const BAD_VALUE: Code = Code::new("bad_value");
    /// A required value is null.
    pub const MISSING_VALUE: Code = Code::new("missing_value");
    /// A key is null or empty.
    pub const BAD_KEY: Code = Code::new("bad_key");
    /// A pointer leads nowhere that a value can go.
    pub const BAD_TARGET: Code = Code::new("bad_target");
    /// A document is of the wrong kind or shape.
    pub const BAD_STRUCTURE: Code = Code::new("bad_structure");
    /// An input row is malformed.
    pub const BAD_ROW: Code = Code::new("bad_row");
    /// Two columns would get one name.
    pub const NAME_CLASH: Code = Code::new("name_clash");
    /// Nothing matched where something must.
    pub const NO_MATCH: Code = Code::new("no_match");
    /// A limit was passed.
    pub const LIMIT: Code = Code::new("limit");

    /// A code of the plugin's own, in lower case with underscores.
    pub const fn new(code: &'static str) -> Code {
        Code(Cow::Borrowed(code))
    }

    /// The code as it is written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A rejected row, a wrong option or a failed job.
#[derive(Clone, Debug)]
pub struct Error(pub(crate) Box<Failure>);

impl Error {
    /// Rejects the row at hand. The job goes on if it has a place for rejects.
    #[cold]
    pub fn reject(code: Code, message: impl Display) -> Error {
        let mut error = Error::fail(message);
        error.0.code = Some(code.as_str().to_owned());
        error
    }

    /// Fails the job.
    #[cold]
    pub fn fail(message: impl Display) -> Error {
        Error(Box::new(Failure { message: message.to_string(), ..Failure::default() }))
    }

    /// Refuses the job while planning, and points at this option in the job file.
    pub fn option(key: &str, message: impl Display) -> Error {
        let mut error = Error::fail(message);
        error.0.option = vec![key.to_owned()];
        error
    }

    /// Points at the option whose value or key is `text`, wherever in the step it stands.
    pub fn about(mut self, text: &str) -> Error {
        self.0.text = Some(text.to_owned());
        self
    }

    /// As [`about`](Self::about), with the caret under these bytes of the text.
    pub fn about_part(mut self, text: &str, part: std::ops::Range<usize>) -> Error {
        self.0.part = Some(part);
        self.about(text)
    }

    /// Puts `context: ` before the message.
    #[cold]
    pub fn context(mut self, context: impl Display) -> Error {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// The start of a value in backticks, short enough for a message.
    pub fn excerpt(text: &str) -> String {
        excerpt(text)
    }

    /// The code, if this rejects a row.
    pub fn code(&self) -> Option<Code> {
        self.0.code.clone().map(|code| Code(code.into()))
    }

    /// The option that it points at, as keys and positions from the outside in.
    pub fn option_path(&self) -> &[String] {
        &self.0.option
    }

    /// Rejects `text` for a syntax error, naming the line and column within it.
    #[cold]
    pub fn invalid_json(error: SyntaxError, text: &str) -> Error {
        let place = match error.position(text.as_bytes()) {
            (1, column) => format!("column {column}"),
            (line, column) => format!("line {line}, column {column} of the value"),
        };
        Error::syntax(error.fault, place).with_syntax_hint(text.as_bytes(), error.offset)
    }

    /// Names the likely cause of a syntax error at `offset`, if it is a common one.
    #[doc(hidden)]
    pub fn with_syntax_hint(mut self, text: &[u8], offset: usize) -> Error {
        let (before, rest) = text.split_at(offset.min(text.len()));
        let hint = match (before.trim_ascii(), rest) {
            _ if self.code() != Some(Code::INVALID_JSON) => "",
            _ if rest.starts_with(b"NaN")
                || rest.starts_with(b"Infinity")
                || matches!(rest, [b'-' | b'+', after @ ..] if after.starts_with(b"Infinity")) =>
            {
                " (JSON has no NaN or Infinity; `repair = true` on the input makes them null)"
            }
            (_, []) if only_opens_a_document(before) => {
                " (if the document goes on over several lines, set format = \"json\")"
            }
            ([.., b'}' | b']'], [b'{' | b'[', ..]) if before.ends_with(b"\r") => {
                " (lines that end in CR alone need the format json)"
            }
            (_, [b'/', b'/' | b'*', ..] | [b'\'', ..])
            | ([.., b','], [b'}' | b']', ..])
            | ([.., b'{'], [b'a'..=b'z', ..]) => {
                " (the format json5 allows comments, trailing commas, single quotes and bare keys)"
            }
            _ => "",
        };
        self.0.message += hint;
        self
    }

    #[doc(hidden)]
    pub fn syntax(fault: Fault, place: impl Display) -> Error {
        match fault {
            Fault::Depth(_) => {
                Error::reject(Code::LIMIT, format!("{fault} at {place}; raise `depth` under [limits]"))
            }
            _ if fault.is_limit() => Error::reject(Code::LIMIT, fault),
            Fault::Surrogate | Fault::Control => Error::reject(
                Code::INVALID_JSON,
                format!("invalid JSON at {place}: {fault} (`repair = true` on the input mends that)"),
            ),
            _ => Error::reject(Code::INVALID_JSON, format!("invalid JSON at {place}: {fault}")),
        }
    }

    /// The host wants no more rows. It knows why, so this is never shown.
    pub(crate) fn stopped() -> Error {
        Error(Box::new(Failure {
            message: "the job is ending".to_owned(),
            stopped: true,
            ..Failure::default()
        }))
    }

    /// A fault that may pass, such as a lost connection. The host waits, makes the same call again, and fails the
    /// job only once its `retries` are used up.
    ///
    /// From [`Step::row`](crate::Step::row), the host first discards what the step has written for that row. The
    /// step's own state must be as it was before the row.
    pub fn transient(message: impl Display) -> Error {
        Error::fail(message).retry_after(0)
    }

    /// Makes it [transient](Self::transient), and has the host wait at least this many seconds.
    pub fn retry_after(mut self, seconds: u64) -> Error {
        self.0.retry_after = Some(seconds);
        self
    }

    /// For a [transient](Self::transient) fault in long work that goes on where it stopped. It says that some of
    /// the work got done since the last fault, so that only faults in a row use up the retries.
    pub fn after_progress(mut self) -> Error {
        self.0.has_progressed = true;
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::fail(error)
    }
}

/// The start of a value, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const SHOWN_BYTES: usize = 60;
    let start = &text[..text.floor_char_boundary(SHOWN_BYTES)];
    let more = if start.len() < text.len() { "..." } else { "" };
    format!("`{}{more}`", start.replace(char::is_control, " "))
}
