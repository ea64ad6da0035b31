//! Plugins that read or write a file format.
//!
//! A format sees one file at a time, as plain bytes. The host does the rest: globs, compression, archives, stores,
//! `incremental`, rejects and replay, paths with `{column}`, and the commit.
//!
//! | Implement | To |
//! |---|---|
//! | [`Format`] | name the extensions, the reader and the writer |
//! | [`FormatReader`] | turn a file into JSON documents, or into rows of typed columns |
//! | [`FormatWriter`] | turn tables into a file |
//!
//! If each record is a line, [`LineReader`] does most of a reader's work.

#[doc(hidden)]
pub mod calls;
mod file;
mod layout;
mod lines;
mod reader;
mod records;
mod table;
mod writer;

pub use file::{InputFile, OutputFile};
pub use layout::FileLayout;
pub use lines::LineReader;
pub use reader::{FormatReader, NoReader};
pub use records::FileRecords;
pub use table::OutputTable;
pub use writer::{FormatWriter, NoWriter};

pub(crate) use file::HostFile;
pub(crate) use records::Block;

/// A file format, registered as `register!(format "xml", Xml)`. A job names it in `format`, or by an extension.
pub trait Format: 'static {
    /// In lower case, without the dot.
    const EXTENSIONS: &'static [&'static str];
    /// [`NoReader`] if the format is only written.
    type Reader: FormatReader;
    /// [`NoWriter`] if the format is only read.
    type Writer: FormatWriter;
}
