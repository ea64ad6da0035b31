//! Tells whether two paths are one file.

use std::fs::Metadata;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// One spelling for all paths of a file, which need not exist yet. Links are followed, dangling ones too.
pub fn identity(path: &Path) -> PathBuf {
    let mut links_left = MOST_LINKS;
    follow(PathBuf::new(), &std::path::absolute(path).unwrap_or_else(|_| path.to_owned()), &mut links_left)
}

fn follow(mut known: PathBuf, rest: &Path, links_left: &mut usize) -> PathBuf {
    for component in rest.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = known.pop(),
            _ => known.push(component),
        }
        // A descriptor is a link too, but the file behind it is not the same thing to write to.
        if *links_left > 0
            && descriptor_number(&known).is_none()
            && let Ok(target) = known.read_link()
        {
            *links_left -= 1;
            known.pop();
            known = follow(known, &target, links_left);
        }
    }
    if descriptor_number(&known).is_some() {
        return known;
    }
    // This settles letter case, where the file system ignores it.
    known.canonicalize().unwrap_or(known)
}

fn descriptor_number(identity: &Path) -> Option<u32> {
    let number = identity.file_name()?.to_str()?.parse().ok()?;
    let folder = identity.parent()?.to_str()?;
    (folder == "/dev/fd" || folder == format!("/proc/{}/fd", std::process::id())).then_some(number)
}

/// The open stream of this process that a path such as `/dev/stdout` names.
pub fn descriptor(path: &Path) -> Option<u32> {
    descriptor_number(&identity(path))
}

/// The same for all hard links to a regular file, and for a stream that is redirected to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inode {
    device: u64,
    number: u64,
}

impl Inode {
    #[cfg(unix)]
    pub fn of(file: &Metadata) -> Option<Inode> {
        use std::os::unix::fs::MetadataExt;
        if !file.is_file() {
            return None;
        }
        Some(Inode { device: file.dev(), number: file.ino() })
    }

    #[cfg(not(unix))]
    pub fn of(_file: &Metadata) -> Option<Inode> {
        None
    }

    /// Its number on its device.
    pub fn number(self) -> u64 {
        self.number
    }

    /// Of the file that writing to `path` would change. No path is standard output.
    pub fn written_by(path: Option<&Path>) -> Option<Inode> {
        let metadata = match path {
            Some(path) if descriptor(path) != Some(1) => path.metadata(),
            _ => match crate::console::moved_stdout() {
                Some(stdout) => stdout.metadata(),
                None => Path::new("/dev/stdout").metadata(),
            },
        };
        Inode::of(&metadata.ok()?)
    }
}
