//! The examples that a plugin declares.

use serde::{Deserialize, Serialize};

/// Options, input rows and the rows that they must give: documentation that is also a test.
///
/// Rows are JSON objects, one after another. A column is `string`, `integer` or `boolean` if all its
/// values are, and otherwise `json`, unless [`column_type`](Self::column_type) says more.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Example {
    pub(crate) title: String,
    pub(crate) options: String,
    pub(crate) input: String,
    pub(crate) side_inputs: Vec<(String, String)>,
    pub(crate) ports: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) types: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) files: Vec<(String, String)>,
    /// In hex, since it need not be text.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
}

impl Example {
    /// An example that shows what `title` says, with options in TOML as in a job file.
    pub fn new(title: &str, options: &str) -> Example {
        Example { title: title.to_owned(), options: trim_lines(options), ..Example::default() }
    }

    /// What it shows.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Adds input rows.
    pub fn input(mut self, rows: &str) -> Example {
        self.input = trim_lines(&format!("{}\n{rows}", self.input));
        self
    }

    /// Gives the rows of the side input that `option` names.
    pub fn side_input(mut self, option: &str, rows: &str) -> Example {
        self.side_inputs.push((option.to_owned(), trim_lines(rows)));
        self
    }

    /// Gives the input columns of this name a type, spelled as in a job, such as `date` or `decimal(12,2)`.
    pub fn column_type(mut self, column: &str, type_name: &str) -> Example {
        self.types.push((column.to_owned(), type_name.to_owned()));
        self
    }

    /// Gives the text of a file that an option names, for [`Plan::read_file`](crate::Plan::read_file) and
    /// [`Settings::locate`](crate::Settings::locate).
    pub fn file(mut self, path: &str, text: &str) -> Example {
        self.files.push((path.to_owned(), text.to_owned()));
        self
    }

    /// For a [format](crate::format): gives the file to read. Its records are the rows of the port `output`.
    ///
    /// A format's example that has [`input`](Self::input) rows instead is written, and then read back if it can be.
    pub fn file_content(mut self, bytes: impl AsRef<[u8]>) -> Example {
        const DIGITS: &[u8; 16] = b"0123456789abcdef";
        let mut hex = String::new();
        for &byte in bytes.as_ref() {
            hex.push(DIGITS[usize::from(byte >> 4)].into());
            hex.push(DIGITS[usize::from(byte & 15)].into());
        }
        self.content = Some(hex);
        self
    }

    /// What [`file_content`](Self::file_content) was given.
    pub(crate) fn content(&self) -> Option<Vec<u8>> {
        let hex = self.content.as_ref()?;
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
    }

    /// Gives all rows that must leave by `port`. Other ports are not compared, except that no row
    /// may leave by `rejected` unless it is given.
    pub fn output(mut self, port: &str, rows: &str) -> Example {
        self.ports.push((port.to_owned(), trim_lines(rows)));
        self
    }
}

/// Takes off the indentation of Rust source.
fn trim_lines(text: &str) -> String {
    text.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n")
}
