//! Tells the files that a committed run has read from the others.
//!
//! The state has a row for each file, under its path as it was last spelled. Most files are found there at once,
//! with the same size, times and inode, and nothing is read of them. For any other file the rows are searched by
//! where their paths lead, and then by inode, and its content decides.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::fingerprint::{FileEnd, Fingerprint};
use crate::job::Location;
use crate::load::state::{Amendments, Positions, State};
use crate::store::{Identity, Listed, identity, scheme};
use crate::{Control, Error, Result};

/// What the job's state knows of one input.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub positions: &'a Positions,
    /// Those of the inputs that the job no longer has, by name. One of them may be this one.
    pub former: &'a [(&'a str, &'a Positions)],
    /// All outputs merge, so that no row is doubled if it comes again.
    pub may_reread: bool,
    /// It has been written, and yet has no positions.
    pub is_reset: bool,
}

#[derive(Default)]
pub struct Sorted {
    pub new: Vec<Listed>,
    /// One for each of those.
    pub ends: Vec<Option<FileEnd>>,
    pub passed_over: Vec<Listed>,
    /// What the state should know of the files that were passed over.
    pub amendments: Amendments,
}

/// The files that an input's paths match.
pub struct Listing<'a> {
    pub input: &'a str,
    pub files: Vec<Listed>,
    pub job_folder: &'a Path,
    /// Their paths then start at the current folder.
    pub is_from_command_line: bool,
}

/// One of those files.
struct Candidate {
    entry: Listed,
    /// Its path from the job's folder, or its absolute one.
    part: String,
    now: Fingerprint,
    is_read: bool,
}

impl Candidate {
    fn has_content_of(&mut self, then: &Fingerprint, control: &Control) -> Result<bool> {
        if then.hash.is_none() {
            // Release 1.1 stored no more than this, and a plugin's store has a version in place of the time.
            return Ok(then.has_size_and_time_of(&self.now));
        } else if then.bytes != self.now.bytes {
            return Ok(false);
        } else if then.is_untouched(&self.now) {
            self.now.hash.clone_from(&then.hash);
        }
        self.add_hash(control)?;
        Ok(self.now.hash == then.hash)
    }

    fn add_hash(&mut self, control: &Control) -> Result<()> {
        if self.now.hash.is_none()
            && let Some(path) = &self.entry.address.path
        {
            let hash = self.now.hash_of(path, control);
            control.check()?;
            self.now.hash = Some(hash.map_err(|error| Error::reading(&self.entry.address.name, error))?);
        }
        Ok(())
    }
}

/// A file that the state knows.
struct Row<'a> {
    input: &'a str,
    part: &'a str,
    then: Fingerprint,
}

impl Row<'_> {
    fn key(&self) -> (String, String) {
        (self.input.to_owned(), self.part.to_owned())
    }
}

fn rows_of<'a>(input: &'a str, positions: &'a Positions) -> impl Iterator<Item = Row<'a>> {
    positions
        .iter()
        .filter_map(move |(part, text)| Some(Row { input, part, then: Fingerprint::parse(text)? }))
}

/// Finds where paths lead. It asks the system once for each folder.
struct Places<'a> {
    start: &'a Path,
    folders: HashMap<PathBuf, PathBuf>,
}

impl Places<'_> {
    fn starting_at(start: &Path) -> Places<'_> {
        Places { start, folders: HashMap::new() }
    }

    fn of(&mut self, spelled: &str) -> Identity {
        if scheme(spelled).is_some() {
            return Identity::Named(spelled.to_owned());
        }
        let path = self.start.join(spelled);
        let folder = path.parent().unwrap_or(Path::new(""));
        let resolved = self.folders.entry(folder.to_owned()).or_insert_with(|| identity(&folder.join(".")));
        Identity::Local(resolved.join(path.file_name().unwrap_or_default()))
    }
}

/// The relative path from a folder to the current one.
fn way_here_from(folder: &Path) -> PathBuf {
    let from = identity(&folder.join("."));
    let to = identity(Path::new("."));
    let shared = from.components().zip(to.components()).take_while(|(left, right)| left == right).count();
    let mut way = PathBuf::from_iter(from.components().skip(shared).map(|_| ".."));
    way.extend(to.components().skip(shared));
    way
}

impl Listing<'_> {
    /// Each file once, under the first of its names.
    fn look_at_each(&mut self, place: &Location) -> Result<Vec<Candidate>> {
        let way = if self.is_from_command_line { way_here_from(self.job_folder) } else { PathBuf::new() };
        let mut names = HashSet::new();
        let mut inodes = HashSet::new();
        let mut listed = Vec::new();
        for entry in std::mem::take(&mut self.files) {
            let name = &entry.address.name;
            let found = match entry.stamp {
                Some(found) if !entry.is_stream() => found,
                _ => {
                    let problem = format!("`incremental` needs files, and {name} is a stream");
                    return Err(place.at("incremental").error(problem));
                }
            };
            let is_first = match found.inode {
                Some(inode) => inodes.insert(inode),
                None => names.insert(name.clone()),
            };
            if is_first {
                let part =
                    if scheme(name).is_some() { name.clone() } else { way.join(name).display().to_string() };
                listed.push(Candidate { part, now: Fingerprint::of(found), entry, is_read: false });
            }
        }
        Ok(listed)
    }
}

/// The rows that no untouched file accounts for, and what becomes of them.
struct Search<'a> {
    input: &'a str,
    rows: Vec<Row<'a>>,
    places: Places<'a>,
    by_place: HashMap<Identity, Vec<usize>>,
    by_inode: HashMap<u64, Vec<usize>>,
    /// The rows of release 1.1, which took a path from the command line as it was spelled.
    by_spelling: HashMap<&'a str, usize>,
    amendments: Amendments,
}

impl<'a> Search<'a> {
    fn new(listing: &Listing<'a>, rows: Vec<Row<'a>>) -> Search<'a> {
        let mut search = Search {
            input: listing.input,
            rows: Vec::new(),
            places: Places::starting_at(listing.job_folder),
            by_place: HashMap::new(),
            by_inode: HashMap::new(),
            by_spelling: HashMap::new(),
            amendments: Amendments::new(),
        };
        for (index, row) in rows.iter().enumerate() {
            search.by_place.entry(search.places.of(row.part)).or_default().push(index);
            match row.then.inode {
                Some(inode) => search.by_inode.entry(inode).or_default().push(index),
                None => _ = search.by_spelling.insert(row.part, index),
            }
        }
        Search { rows, ..search }
    }

    fn rows_at_path(&mut self, file: &Candidate) -> Vec<usize> {
        let mut found = self.by_place.get(&self.places.of(&file.part)).cloned().unwrap_or_default();
        found.extend(self.by_spelling.get(&*file.entry.address.name));
        found
    }

    /// Whether a run has read this content under this path, or this very file under another.
    fn has_read(&mut self, file: &mut Candidate, control: &Control) -> Result<bool> {
        for index in self.rows_at_path(file) {
            if file.has_content_of(&self.rows[index].then, control)? {
                return Ok(true);
            }
        }
        let with_inode = file.now.inode.and_then(|inode| self.by_inode.get(&inode));
        for &index in with_inode.into_iter().flatten() {
            let row = &mut self.rows[index];
            if row.then.has_size_and_time_of(&file.now) && file.has_content_of(&row.then, control)? {
                // A link leaves the file where it was, and renaming leaves its path free for a new one.
                if !row.then.is_still_at(&self.places.start.join(row.part)) {
                    row.then.is_moved = true;
                    self.amendments.entry(row.key()).or_insert(Some(row.then.to_text()));
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Has the state keep one row for the file's path, under its present spelling.
    fn rewrite(&mut self, file: &Candidate) {
        let own = (self.input.to_owned(), file.part.clone());
        for index in self.rows_at_path(file) {
            if self.rows[index].key() != own {
                self.amendments.insert(self.rows[index].key(), None);
            }
        }
        if file.is_read {
            self.amendments.insert(own, Some(file.now.to_text()));
        }
    }
}

impl<'a> Memory<'a> {
    pub fn sort_out(self, mut listing: Listing<'a>, place: &Location, control: &Control) -> Result<Sorted> {
        let mut files = listing.look_at_each(place)?;
        for file in &mut files {
            let then = self.positions.get(&file.part).and_then(|text| Fingerprint::parse(text));
            file.is_read = then.is_some_and(|then| then.is_untouched(&file.now));
        }
        let mut sorted = Sorted::default();
        if files.iter().any(|file| !file.is_read) {
            sorted.amendments = self.judge_the_rest(&mut files, &listing, control)?;
        }
        for Candidate { entry, part, now, is_read } in files {
            if is_read {
                sorted.passed_over.push(entry);
            } else {
                sorted.ends.push(Some(FileEnd { part, path: entry.address.path.clone(), fingerprint: now }));
                sorted.new.push(entry);
            }
        }
        Ok(sorted)
    }

    fn judge_the_rest(
        self,
        files: &mut [Candidate],
        listing: &Listing<'a>,
        control: &Control,
    ) -> Result<Amendments> {
        let (untouched, mut rest): (Vec<_>, Vec<_>) = files.iter_mut().partition(|file| file.is_read);
        let accounted_for: HashSet<&str> = untouched.iter().map(|file| &*file.part).collect();
        let own = rows_of(listing.input, self.positions).filter(|row| !accounted_for.contains(row.part));
        let former = self.former.iter().flat_map(|&(input, positions)| rows_of(input, positions));
        let mut search = Search::new(listing, own.chain(former).collect());
        for file in &mut rest {
            file.is_read = search.has_read(file, control)?;
        }
        // Only now is it known which files have made way for others.
        for file in rest {
            let is_known_path = search.rows_at_path(file).iter().any(|&row| !search.rows[row].then.is_moved);
            if file.is_read {
                file.add_hash(control)?;
            } else if is_known_path && !self.may_reread {
                return Err(Error::run(format!(
                    "{} has changed since a run read it, and reading it again would repeat its rows\n  \
                     move it away, give its new rows a file of their own, or have all outputs merge; \
                     `jsonmill state forget` has it read all the same",
                    file.entry.address.name
                )));
            }
            search.rewrite(file);
        }
        Ok(search.amendments)
    }
}

/// Whether these are the positions of files, rather than a plugin's.
pub fn are_of_files(positions: &Positions) -> bool {
    positions.values().all(|text| Fingerprint::parse(text).is_some())
}

/// Files that a state is to forget.
pub struct Forgotten<'a> {
    pub amendments: Amendments,
    /// All places that the state has known them at, for those files that are still there to be read.
    readable: HashSet<Identity>,
    places: Places<'a>,
}

impl Forgotten<'_> {
    /// Whether the records that a run has read under this name will be read again.
    pub fn comes_again(&mut self, name: &str) -> bool {
        // The name of an archive's member starts with the archive's.
        let mut names = Path::new(name).ancestors().filter_map(Path::to_str);
        names.any(|name| self.readable.contains(&self.places.of(name)))
    }
}

/// What makes a state forget these files, under all names that it has for them. Their paths start at the current
/// folder, or are spelled as the state has them.
pub fn forgetting<'a>(names: &[String], state: &State, job_folder: &'a Path) -> Result<Forgotten<'a>> {
    let rows = Vec::from_iter(state.inputs().flat_map(|(input, positions)| rows_of(input, positions)));
    let listing = Listing { input: "", files: Vec::new(), job_folder, is_from_command_line: false };
    let mut search = Search::new(&listing, rows);
    let mut here = Places::starting_at(Path::new(""));
    let mut readable = HashSet::new();
    for name in names {
        let mut found = search.by_place.get(&here.of(name)).cloned().unwrap_or_default();
        let mut files = Vec::from_iter(Fingerprint::at(Path::new(name)));
        if found.is_empty() && files.is_empty() {
            found = search.by_place.get(&search.places.of(name)).cloned().unwrap_or_default();
        }
        // A row under an earlier or later name would pass it off as renamed.
        files.extend(found.iter().map(|&row| search.rows[row].then.clone()));
        for file in files {
            let with_inode = file.inode.and_then(|inode| search.by_inode.get(&inode)).into_iter().flatten();
            found.extend(with_inode.filter(|&&row| search.rows[row].then.has_size_and_time_of(&file)));
        }
        if found.is_empty() {
            let near = jsonmill_sdk::did_you_mean(name, search.rows.iter().map(|row| row.part));
            return Err(Error::run(format!("nothing is forgotten, as the state knows no file {name}{near}")));
        }
        let places = Vec::from_iter(found.iter().map(|&row| search.places.of(search.rows[row].part)));
        let is_gone = |place: &Identity| matches!(place, Identity::Local(path) if !path.exists());
        if Path::new(name).exists() || !places.iter().all(is_gone) {
            readable.extend(places);
        }
        search.amendments.extend(found.into_iter().map(|row| (search.rows[row].key(), None)));
    }
    Ok(Forgotten { amendments: search.amendments, readable, places: Places::starting_at(job_folder) })
}
