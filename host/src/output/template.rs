//! An output's path, with `{port}` filled in and a place for each `{column}`.

use indexmap::IndexSet;
use jsonmill_runtime::batch::Array;
use jsonmill_sdk::{Code, Error, TemplatePart, Value, parse_template};

use super::file_names::{is_banned_on_windows, is_misread_on_windows};
use crate::store::scheme;

/// The longest file name that common file systems take.
const NAME_BYTES: usize = 255;

/// Stands for `{commit}` until the number is known. No path can hold it otherwise.
const COMMIT: char = '\0';
const COMMIT_DIGITS: usize = 6;

pub fn with_commit(path: &str, number: u64) -> String {
    path.replace(COMMIT, &format!("{number:0COMMIT_DIGITS$}"))
}

#[derive(Clone, Default)]
pub struct Template {
    /// One more than there are columns.
    texts: Vec<String>,
    pub columns: Vec<String>,
    /// For each: whether it is a `{column:path}`, whose values may name folders too.
    are_paths: Vec<bool>,
}

/// Which file each row of a batch goes to.
#[derive(Default)]
pub struct Files {
    /// By first appearance. There are none if the path is fixed.
    names: IndexSet<String, foldhash::fast::RandomState>,
    by_row: Vec<u32>,
}

impl Files {
    pub fn count(&self) -> usize {
        self.names.len().max(1)
    }

    /// The number of a row's file.
    #[inline]
    pub fn of(&self, row: usize) -> usize {
        self.by_row.get(row).map_or(0, |&file| file as usize)
    }

    pub fn name(&self, file: usize, path: &Template) -> String {
        path.fixed().unwrap_or_else(|| &self.names[file]).to_owned()
    }

    pub fn take(self, rows: &[u32]) -> Files {
        let mut taken = Files::default();
        for &file in rows.iter().filter_map(|&row| self.by_row.get(row as usize)) {
            taken.push(&self.names[file as usize]);
        }
        taken
    }

    fn push(&mut self, name: &str) {
        let file = self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.to_owned()).0);
        self.by_row.push(file as u32);
    }
}

impl Template {
    pub fn parse(path: &str, port: &str, has_state: bool) -> Result<Template, &'static str> {
        if path.contains(COMMIT) || port.contains(COMMIT) && path.contains("{port}") {
            return Err("a path can't hold U+0000");
        }
        let mut template = Template::default();
        let mut text = String::new();
        for part in
            parse_template(path).map_err(|_| "a brace in the path has no partner; write a plain one twice")?
        {
            match part {
                TemplatePart::Text(plain) => text += plain,
                TemplatePart::Name("port") => text += port,
                TemplatePart::Name("commit") if has_state => text.push(COMMIT),
                TemplatePart::Name(column) => {
                    template.texts.push(std::mem::take(&mut text));
                    template.columns.push(column.strip_suffix(":path").unwrap_or(column).to_owned());
                    template.are_paths.push(column.ends_with(":path"));
                }
            }
        }
        template.texts.push(text);
        Ok(template)
    }

    /// `columns` has the values of the columns in the path.
    pub fn fill_all(&self, columns: &[Array], mut refuse: impl FnMut(usize, Error)) -> Files {
        let mut files = Files::default();
        let mut path = String::new();
        for row in 0..columns.first().map_or(0, |column| column.0.rows) {
            if let Err(error) = self.fill(columns.iter().map(|column| column.get(row)), &mut path) {
                refuse(row, error);
            }
            files.push(&path);
        }
        files
    }

    /// The path, if no column is in it.
    pub fn fixed(&self) -> Option<&str> {
        if self.columns.is_empty() { self.texts.first().map(String::as_str) } else { None }
    }

    pub fn has_commit(&self) -> bool {
        self.texts.iter().any(|text| text.contains(COMMIT))
    }

    /// The path as messages show it.
    pub fn spelled(&self) -> String {
        self.with(|column| format!("{{{column}}}"), str::to_owned).replace(COMMIT, "{commit}")
    }

    /// As [`spelled`](Self::spelled), but that of the first commit.
    pub fn example(&self) -> String {
        with_commit(&self.with(|column| format!("{{{column}}}"), str::to_owned), 1)
    }

    /// The path, with `filler` for each column.
    fn with(&self, filler: impl Fn(&str) -> String, text: impl Fn(&str) -> String) -> String {
        let fillers = self.columns.iter().map(|column| filler(column)).chain([String::new()]);
        self.texts.iter().zip(fillers).map(|(own, filler)| text(own) + &filler).collect()
    }

    pub fn to_glob(&self) -> String {
        match self.fixed() {
            Some(path) if !self.has_commit() => path.to_owned(),
            _ => self.with(|_| "*".to_owned(), glob::Pattern::escape).replace(COMMIT, "*").replace("**", "*"),
        }
    }

    /// A glob for the files of all commits, if the path has `{commit}`.
    pub fn to_commit_glob(&self) -> Option<String> {
        if !self.has_commit() {
            return None;
        }
        let number = "[0-9]".repeat(COMMIT_DIGITS) + "*";
        Some(self.with(|_| "*".to_owned(), glob::Pattern::escape).replace(COMMIT, &number).replace("**", "*"))
    }

    /// A glob that finds all files that this path can name, and a pattern that narrows those down to them.
    pub fn to_search(&self) -> Option<(String, glob::Pattern)> {
        let glob = self.to_glob();
        let pattern = glob::Pattern::new(&glob).ok()?;
        if !self.are_paths.contains(&true) {
            return Some((glob, pattern));
        }
        let folder = self.texts[0].rfind(std::path::is_separator).map_or("", |at| &self.texts[0][..=at]);
        Some((format!("{}**/*", glob::Pattern::escape(folder)), pattern))
    }

    fn is_on_windows_disk(&self) -> bool {
        cfg!(windows) && scheme(&self.texts[0]).is_none()
    }

    /// Writes the path for one row. A value can never lead out of its folder.
    fn fill<'a>(&self, values: impl Iterator<Item = Value<'a>>, path: &mut String) -> Result<(), Error> {
        path.clear();
        for (((text, column), &is_path), value) in
            self.texts.iter().zip(&self.columns).zip(&self.are_paths).zip(values)
        {
            let value = value.text().unwrap_or_default();
            let problem = match &*value {
                "" => "it is null or empty".to_owned(),
                "." | ".." => format!("it is `{value}`"),
                _ if value.contains('/') && !is_path => {
                    format!(
                        "{} holds a path separator; `{{{column}:path}}` allows folders",
                        Error::excerpt(&value)
                    )
                }
                _ if value.split('/').any(|name| matches!(name, "" | "." | "..")) => {
                    format!(
                        "{} starts at the root, or has a part that is empty, `.` or `..`",
                        Error::excerpt(&value)
                    )
                }
                _ if value.contains(['\\', '\0']) => {
                    format!("{} holds a path separator", Error::excerpt(&value))
                }
                _ if self.is_on_windows_disk() && value.contains(is_banned_on_windows) => {
                    format!("{} holds a character that Windows allows in none", Error::excerpt(&value))
                }
                _ => {
                    path.extend([text, &*value]);
                    continue;
                }
            };
            return Err(Error::reject(
                Code::BAD_VALUE,
                format!("`{column}` can't be part of a file name: {problem}"),
            ));
        }
        path.push_str(self.texts.last().map_or("", String::as_str));
        if self.is_on_windows_disk()
            && let Some(name) = path.split(['/', '\\']).find(|name| is_misread_on_windows(name))
        {
            let problem = format!("Windows can't have a file or folder named {}", Error::excerpt(name));
            return Err(Error::reject(Code::BAD_VALUE, problem));
        }
        match path.split(['/', '\\']).find(|name| name.len() > NAME_BYTES) {
            Some(name) => Err(Error::reject(
                Code::BAD_VALUE,
                format!("the file name {} is over {NAME_BYTES} bytes", Error::excerpt(name)),
            )),
            None => Ok(()),
        }
    }
}
