//! Temporary files for what a command has to read twice, or pass on by name.

use std::io::Write;
use std::path::Path;

use crate::store::Staged;
use crate::{Error, Result};

/// A named temporary file that a signal removes too.
pub fn temporary(mut content: impl std::io::Read) -> Result<(Staged, String)> {
    let (staged, mut file) = Staged::create(
        "a temporary file",
        &std::env::temp_dir().join(format!("jsonmill-{}", std::process::id())),
    )?;
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600)).map_err(Error::spooling)?;
    std::io::copy(&mut content, &mut file).and_then(|_| file.flush()).map_err(Error::spooling)?;
    let path = staged.temporary.display().to_string();
    Ok((staged, path))
}

pub fn is_pipe(file: &str) -> bool {
    file == "-" || Path::new(file).metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}
