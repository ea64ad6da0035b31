//! Tells whether two paths are one file.

use std::fs::{File, Metadata};
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// One spelling for all paths of a file, which need not exist yet. Links are followed, dangling ones too.
pub fn identity(path: &Path) -> PathBuf {
    let mut links_left = MOST_LINKS;
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let followed = follow(PathBuf::new(), &absolute, &mut links_left);
    if descriptor_number(&followed).is_some() {
        return followed;
    }
    let settled = settle(followed);
    // Users and other programs don't know the form `\\?\C:\`, in which Windows answers.
    #[cfg(windows)]
    let settled = dunce::simplified(&settled).to_owned();
    settled
}

/// Has the system spell as much of the path as exists. That settles letter case, where the file system ignores it.
fn settle(path: PathBuf) -> PathBuf {
    for existing in path.ancestors() {
        if let Ok(mut settled) = existing.canonicalize() {
            settled.extend(path.components().skip(existing.components().count()));
            return settled;
        }
    }
    path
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
    known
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
    /// Of the file at `path`, whose `metadata` the caller has just got.
    #[cfg(unix)]
    pub fn at(_path: &Path, metadata: &Metadata) -> Option<Inode> {
        Inode::in_metadata(metadata)
    }

    #[cfg(unix)]
    pub fn of_open(file: &File) -> Option<Inode> {
        Inode::in_metadata(&file.metadata().ok()?)
    }

    #[cfg(unix)]
    fn in_metadata(metadata: &Metadata) -> Option<Inode> {
        use std::os::unix::fs::MetadataExt;
        if !metadata.is_file() {
            return None;
        }
        Some(Inode { device: metadata.dev(), number: metadata.ino() })
    }

    /// Windows tells it only of an open file.
    #[cfg(windows)]
    pub fn at(path: &Path, metadata: &Metadata) -> Option<Inode> {
        if !metadata.is_file() {
            return None;
        }
        Inode::of_open(&File::open(path).ok()?)
    }

    #[cfg(windows)]
    pub fn of_open(file: &File) -> Option<Inode> {
        let information = winapi_util::file::information(file).ok()?;
        match information.file_index() {
            // A file system that has no number of 64 bits gives one of these for all its files.
            0 | u64::MAX => None,
            number => Some(Inode { device: information.volume_serial_number(), number }),
        }
    }

    /// Its number on its device.
    pub fn number(self) -> u64 {
        self.number
    }

    /// Of the file that writing to `path` would change. No path is standard output.
    pub fn written_by(path: Option<&Path>) -> Option<Inode> {
        let path = match path {
            Some(path) if descriptor(path) != Some(1) => path,
            _ => match crate::console::moved_stdout() {
                Some(stdout) => return Inode::of_open(stdout),
                None => Path::new("/dev/stdout"),
            },
        };
        Inode::at(path, &path.metadata().ok()?)
    }
}
