//! What the end of a file's name says of its content.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

const COMPRESSED_ENDINGS: [(&str, Compression); 3] =
    [(".gz", Compression::Gzip), (".zst", Compression::Zstd), (".zstd", Compression::Zstd)];

impl Compression {
    pub fn of_path(path: &str) -> Option<Compression> {
        let lower = path.to_lowercase();
        let found = COMPRESSED_ENDINGS.iter().find(|(ending, _)| lower.ends_with(ending));
        found.map(|&(_, compression)| compression)
    }
}

/// A path's extension before any `.gz` or `.zst`, in lower case. It is empty if there is none.
pub fn extension(path: &str) -> String {
    let lower = path.to_lowercase();
    let uncompressed = COMPRESSED_ENDINGS.iter().find_map(|(ending, _)| lower.strip_suffix(ending));
    match uncompressed.unwrap_or(&lower).rsplit_once('.') {
        Some((_, extension)) => extension.to_owned(),
        None => String::new(),
    }
}
