//! The SHA-256 of a plugin's file, by which a job can pin the very file that its author has reviewed.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

const HEX_DIGITS: usize = 64;

/// In lower-case hex, as `sha256sum` prints it.
pub fn sha256_of(file: &Path) -> io::Result<String> {
    let mut reader = BufReader::new(File::open(file)?);
    let mut hasher = Sha256::new();
    loop {
        let bytes = reader.fill_buf()?;
        if bytes.is_empty() {
            return Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect());
        }
        hasher.update(bytes);
        let count = bytes.len();
        reader.consume(count);
    }
}

/// Says why the file isn't the one that `pinned` stands for. It runs none of the file's code.
pub fn verify(file: &Path, pinned: &str) -> Result<(), String> {
    if pinned.len() != HEX_DIGITS || !pinned.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(format!(
            "`sha256` takes {HEX_DIGITS} hexadecimal digits, as `jsonmill plugin list` shows them"
        ));
    }
    let shown = file.display();
    if file.is_dir() {
        return Err(format!("`sha256` pins one file, and {shown} is a folder"));
    }
    let actual = sha256_of(file).map_err(|error| format!("can't load the plugin {shown}: {error}"))?;
    if !actual.eq_ignore_ascii_case(pinned) {
        return Err(format!(
            "{shown} is not the file that the job pins, and was not loaded; its SHA-256 is {actual}"
        ));
    }
    Ok(())
}
