//! The files that a job uses other than through its outputs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::store::{Glob, Inode, identity};

/// Each with what it is, in words for a message.
#[derive(Clone, Default)]
pub struct Reserved {
    /// By [`identity`].
    pub paths: HashMap<PathBuf, &'static str>,
    /// Those that it reads. A file that is written in place changes under all of its names.
    pub inodes: HashMap<Inode, &'static str>,
    /// Those of its inputs. A later run would read whatever is written there.
    pub globs: Vec<Glob>,
}

impl Reserved {
    /// Why the job can't write this file, if an input would take it. A local path goes by [`identity`].
    pub fn would_be_read(&self, path: &Path) -> Option<String> {
        let Glob { spelled, .. } = self.globs.iter().find(|glob| glob.takes(path))?;
        Some(format!(
            "matches the input's `{spelled}`, so the job would read what it writes; write it elsewhere, or narrow the glob"
        ))
    }

    /// What else this file is. No path is standard output.
    pub fn role(&self, path: Option<&Path>, is_in_place: bool) -> Option<&'static str> {
        let by_name = path.and_then(|path| self.paths.get(&identity(path)));
        if by_name.is_some() || !is_in_place {
            return by_name.copied();
        }
        self.inodes.get(&Inode::written_by(path)?).copied()
    }
}
