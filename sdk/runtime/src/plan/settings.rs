//! The limits and folders of a job.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What the host tells every step about the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    #[doc(hidden)]
    pub folder: PathBuf,
    /// Copies that stand in for files, as on a cluster, by their paths as the job spells them.
    #[doc(hidden)]
    pub shipped: Vec<(String, PathBuf)>,
    /// Where to spill.
    pub temporary_folder: PathBuf,
    /// The job's variables, as a JSON object.
    pub variables: String,
    /// The most levels that JSON may nest.
    pub depth: usize,
    /// The most columns that a port may have.
    pub columns: usize,
    /// The most bytes of one value that may be held whole.
    pub record_bytes: usize,
    /// The bytes that a step may hold before it should spill to disk.
    pub memory_bytes: usize,
    /// When the run began, in microseconds since 1970. A host of release 1.0 doesn't say.
    pub started: Option<i64>,
    /// Whether an input of the job has `repair = true`, which asks for null in place of NaN and the infinities.
    pub repairs: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            folder: PathBuf::new(),
            shipped: Vec::new(),
            temporary_folder: std::env::temp_dir(),
            variables: "{}".to_owned(),
            depth: jsonmill_json::DEFAULT_DEPTH,
            columns: 10_000,
            record_bytes: 1 << 30,
            memory_bytes: 48 << 20,
            started: None,
            repairs: false,
        }
    }
}

impl Settings {
    /// Where the job's relative paths start.
    pub fn job_folder(&self) -> &Path {
        &self.folder
    }

    /// The file that the job means by `path`. On a cluster that is the shipped copy.
    pub fn locate(&self, path: &str) -> PathBuf {
        self.shipped
            .iter()
            .find(|file| file.0 == path)
            .map_or_else(|| self.folder.join(path), |file| file.1.clone())
    }

    /// Rejects a value of this many bytes if it is too large to hold whole.
    #[inline]
    pub fn check_size(&self, bytes: u64) -> crate::Result<()> {
        if bytes <= self.record_bytes as u64 { Ok(()) } else { Err(self.too_large()) }
    }

    #[doc(hidden)]
    #[cold]
    pub fn too_large(&self) -> crate::Error {
        let limit = self.record_bytes;
        let message = format!(
            "more than {limit} bytes would have to be held whole; raise `record_bytes` under [limits]"
        );
        crate::Error::reject(crate::Code::LIMIT, message)
    }

    #[doc(hidden)]
    #[cold]
    pub fn too_wide(&self) -> crate::Error {
        let message = format!("more than {} columns; raise `columns` under [limits]", self.columns);
        crate::Error::reject(crate::Code::LIMIT, message)
    }
}
