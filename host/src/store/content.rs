//! The bytes of a file that is open for reading.

use std::io::{self, Read};
use std::sync::Arc;

use super::Ranges;

/// The variants say what a reader may do, which decides how many threads can share the work.
pub enum Content {
    Ranges(Arc<dyn Ranges>),
    /// It can be read once, and may pause for any time.
    Pipe(Box<dyn Read + Send>),
    /// It can only be read forwards, and an error at its end may say that all of it was damaged.
    Packed(Box<dyn Read + Send>),
    /// The reader chooses how it is fetched.
    Remote(Box<dyn RemoteFile>),
}

/// A file on a server.
pub trait RemoteFile: Send {
    /// Fetches it forwards, in large blocks, and keeps nothing.
    fn into_stream(self: Box<Self>) -> Box<dyn Read + Send>;

    /// Fetches only the parts that are read, and keeps those in a temporary file.
    fn into_ranges(self: Box<Self>) -> io::Result<Arc<dyn Ranges>>;
}

impl Content {
    /// A stream is copied to a temporary file first.
    pub fn into_ranges(self) -> io::Result<Arc<dyn Ranges>> {
        match self {
            Content::Ranges(ranges) => Ok(ranges),
            Content::Remote(file) => file.into_ranges(),
            Content::Pipe(mut stream) | Content::Packed(mut stream) => {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut stream, &mut copy)?;
                Ok(Arc::new(copy))
            }
        }
    }
}
