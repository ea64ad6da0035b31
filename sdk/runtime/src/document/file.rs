//! A large document that a plugin has fetched itself, such as the answer of a server.
//!
//! The host indexes the documents that it reads, but a plugin may have to look into one before it gives any row. So
//! this makes the same kind of index, on one thread: runs of small children, and the large children between them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RArc, ROption, RResult, RSliceMut, RStr, RString};
use jsonmill_abi::{self as abi, DocumentRef, Extent, Part, Text};
use jsonmill_json::{Boundary, Fault, Scanner, Vector, text};

use super::Document;
use super::large::Large;
use crate::{Code, Error, Result, Settings};

/// A run ends at the first comma after so many bytes, so that it and its spans fit a core's cache.
const RUN_BYTES: usize = 256 << 10;
/// So much is searched for the end of a run. A child that doesn't end within it is a large one.
const WINDOW_BYTES: usize = 2 * RUN_BYTES;

/// A JSON array or object in a file, which is never loaded whole.
pub struct DocumentFile(pub(crate) Large);

impl DocumentFile {
    /// Validates and indexes all of the file, which must not change afterwards. If the text is at fault, the error
    /// is a reject.
    pub fn open(file: File, settings: &Settings) -> Result<DocumentFile> {
        let index = Index { file: Mutex::new(file), containers: Vec::new() };
        let index = Indexer { index, open: Vec::new(), settings }.run()?;
        let handle = IndexedContainer { index: Arc::new(index), number: 0 }.into_handle();
        Large::open(&handle, &Arc::new(settings.clone())).map(DocumentFile)
    }

    /// The whole value.
    pub fn root(&self) -> Document<'_> {
        Document::from(&self.0)
    }
}

struct Index {
    file: Mutex<File>,
    /// The outermost comes first.
    containers: Vec<Container>,
}

struct Container {
    is_object: bool,
    bytes: Range<u64>,
    children: u64,
    /// Each with the number of children before it.
    parts: Vec<(u64, Children)>,
}

enum Children {
    /// Small ones, with the bracket or comma on each side of them.
    Run(Range<u64>),
    /// One that is a large container itself. In an object, `key` is its name in quotes.
    Nested { number: usize, key: String },
}

impl Container {
    fn opening(&self) -> u8 {
        if self.is_object { b'{' } else { b'[' }
    }

    fn closing(&self) -> u8 {
        if self.is_object { b'}' } else { b']' }
    }

    fn add(&mut self, count: u64, children: Children) {
        self.parts.push((self.children, children));
        self.children += count;
    }

    /// Makes a run a container of its own. A closing bracket stays, so that one of the wrong kind is noticed.
    fn enclose(&self, run: &mut [u8]) {
        if let [first, .., last] = run {
            *first = self.opening();
            if *last == b',' {
                *last = self.closing();
            }
        }
    }
}

impl Index {
    /// Gives fewer bytes only at the end of the file.
    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::with_capacity(length);
        file.by_ref().take(length as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

fn invalid(fault: Fault, offset: u64) -> Error {
    Error::syntax(fault, format_args!("byte {}", offset + 1))
}

fn as_text(bytes: &[u8], offset: u64) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|error| {
        let byte = offset + error.valid_up_to() as u64 + 1;
        Error::reject(Code::INVALID_JSON, format!("byte {byte} is not UTF-8"))
    })
}

/// Where the value of a container's first child starts in `bytes`, and where its name lies.
/// `None` unless that value is an array or object.
fn nested_start(bytes: &[u8], is_object: bool) -> Option<(usize, Range<usize>)> {
    let after_blanks = |at: usize| at + bytes[at..].iter().take_while(|byte| is_blank(byte)).count();
    let mut start = after_blanks(0);
    let mut key = start..start;
    if is_object {
        if bytes.get(start) != Some(&b'"') {
            return None;
        }
        key.end = text::string_end(bytes, start)?;
        let colon = after_blanks(key.end);
        if bytes.get(colon) != Some(&b':') {
            return None;
        }
        start = after_blanks(colon + 1);
    }
    matches!(bytes.get(start), Some(b'{' | b'[')).then_some((start, key))
}

fn is_blank(byte: &u8) -> bool {
    b" \t\r\n".contains(byte)
}

struct Indexer<'s> {
    index: Index,
    /// The numbers of the containers whose end is yet to come, the innermost last.
    open: Vec<usize>,
    settings: &'s Settings,
}

impl Indexer<'_> {
    fn run(mut self) -> Result<Index> {
        // The opening bracket or the comma that stands before the next children.
        let mut separator = match self.next_token(0)? {
            Some((offset, bracket @ (b'{' | b'['))) => self.enter(offset, bracket)?,
            _ => return Err(invalid(Fault::Expected("an array or object"), 0)),
        };
        while let Some(&number) = self.open.last() {
            separator = self.take_children(number, separator)?;
        }
        match self.next_token(self.index.containers[0].bytes.end)? {
            Some((offset, _)) => Err(invalid(Fault::Trailing, offset)),
            None => Ok(self.index),
        }
    }

    /// The first byte from `offset` on that is no white space, with its own offset.
    fn next_token(&self, mut offset: u64) -> Result<Option<(u64, u8)>> {
        const BLOCK_BYTES: usize = 4 << 10;
        loop {
            let block = self.index.read(offset, BLOCK_BYTES)?;
            match block.iter().position(|byte| !is_blank(byte)) {
                Some(at) => return Ok(Some((offset + at as u64, block[at]))),
                None if block.is_empty() => return Ok(None),
                None => offset += block.len() as u64,
            }
        }
    }

    /// Opens the container whose bracket is at `offset`, and gives that as the next separator.
    fn enter(&mut self, offset: u64, bracket: u8) -> Result<u64> {
        if self.open.len() >= self.settings.depth {
            return Err(invalid(Fault::Depth(self.settings.depth), offset));
        }
        self.open.push(self.index.containers.len());
        let is_object = bracket == b'{';
        self.index.containers.push(Container {
            is_object,
            bytes: offset..offset,
            children: 0,
            parts: Vec::new(),
        });
        Ok(offset)
    }

    /// Takes a run or enters a large child, and gives the next separator.
    fn take_children(&mut self, number: usize, separator: u64) -> Result<u64> {
        let mut wanted = WINDOW_BYTES;
        loop {
            let mut window = self.index.read(separator, wanted)?;
            let after = window.get(1..).unwrap_or_default();
            match Vector::best().boundary(after, 0..RUN_BYTES) {
                Some(Boundary::Comma(at)) => return self.add_run(number, separator, &mut window[..at + 2]),
                Some(Boundary::Close(at)) => {
                    let bracket = self.add_run(number, separator, &mut window[..at + 2])?;
                    return self.leave(bracket);
                }
                None => {}
            }
            if let Some((start, key)) = nested_start(after, self.index.containers[number].is_object) {
                let key = self.checked_key(&after[key.clone()], separator + 1 + key.start as u64)?;
                let nested = Children::Nested { number: self.index.containers.len(), key };
                self.index.containers[number].add(1, nested);
                return self.enter(separator + 1 + start as u64, after[start]);
            }
            if window.len() < wanted {
                return Err(invalid(Fault::Truncated, separator + window.len() as u64));
            }
            // What is left is a long string, which can only be held whole.
            self.settings.check_size(wanted as u64)?;
            wanted *= 2;
        }
    }

    /// An element of an array has an empty one.
    fn checked_key(&self, key: &[u8], offset: u64) -> Result<String> {
        let key = as_text(key, offset)?;
        if !key.is_empty() {
            Scanner::new()
                .validate(key)
                .map_err(|error| invalid(error.fault, offset + error.offset as u64))?;
        }
        Ok(key.to_owned())
    }

    /// Gives the offset of the run's last byte.
    fn add_run(&mut self, number: usize, offset: u64, run: &mut [u8]) -> Result<u64> {
        let end = offset + run.len() as u64;
        let has_siblings = run.starts_with(b",") || run.ends_with(b",");
        let container = &mut self.index.containers[number];
        container.enclose(run);
        // The run's own brackets stand for the innermost of the open containers.
        let mut scanner = Scanner::new().with_depth(self.settings.depth - self.open.len() + 1);
        let summary = scanner.validate(as_text(run, offset)?).map_err(|error| {
            let fault = if let Fault::Depth(_) = error.fault {
                Fault::Depth(self.settings.depth)
            } else {
                error.fault
            };
            invalid(fault, offset + error.offset as u64)
        })?;
        if summary.children == 0 && has_siblings {
            return Err(invalid(Fault::Expected("a value"), end - 1));
        }
        container.add(summary.children as u64, Children::Run(offset..end));
        Ok(end - 1)
    }

    /// Closes the innermost container at this bracket, and any that end with it. Gives the next separator.
    fn leave(&mut self, mut bracket: u64) -> Result<u64> {
        while let Some(number) = self.open.pop() {
            self.index.containers[number].bytes.end = bracket + 1;
            let Some(&parent) = self.open.last() else { break };
            match self.next_token(bracket + 1)? {
                Some((offset, b',')) => return Ok(offset),
                Some((offset, byte)) if byte == self.index.containers[parent].closing() => bracket = offset,
                Some((offset, _)) => {
                    return Err(invalid(Fault::Expected("a comma or a closing bracket"), offset));
                }
                None => return Err(invalid(Fault::Truncated, bracket + 1)),
            }
        }
        Ok(bracket)
    }
}

/// One container of an index, as the boundary knows large documents.
#[derive(Clone)]
struct IndexedContainer {
    index: Arc<Index>,
    number: usize,
}

impl IndexedContainer {
    fn into_handle(self) -> DocumentRef {
        DocumentRef::from_ptr(RArc::new(self), TD_Opaque)
    }

    fn container(&self) -> &Container {
        &self.index.containers[self.number]
    }

    fn read_run(&self, part: u64) -> io::Result<Text> {
        let Some((_, Children::Run(bytes))) = self.container().parts.get(part as usize) else {
            return Err(io::Error::other("there is no such run of children"));
        };
        let mut run = self.index.read(bytes.start, (bytes.end - bytes.start) as usize)?;
        self.container().enclose(&mut run);
        String::from_utf8(run).map(Text::new).map_err(io::Error::other)
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut file = self.index.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.container().bytes.start + offset))?;
        file.read_exact(buffer)
    }
}

fn unreadable(cause: io::Error) -> RString {
    format!("can't read a temporary file again: {cause}").into()
}

impl abi::Document for IndexedContainer {
    fn failure(&self) -> RStr<'_> {
        RStr::empty()
    }

    fn extent(&self) -> Extent {
        let container = self.container();
        Extent {
            is_object: container.is_object,
            bytes: container.bytes.end - container.bytes.start,
            children: container.children,
            parts: container.parts.len() as u64,
        }
    }

    fn part(&self, index: u64) -> Part {
        let mut part = Part { first: 0, nested: ROption::RNone, key: RString::new() };
        let Some((first, children)) = self.container().parts.get(index as usize) else { return part };
        part.first = *first;
        if let Children::Nested { number, key } = children {
            let nested = IndexedContainer { index: self.index.clone(), number: *number };
            part.nested = ROption::RSome(nested.into_handle());
            part.key = key.as_str().into();
        }
        part
    }

    fn read_part(&self, index: u64) -> RResult<Text, RString> {
        self.read_run(index).map_err(unreadable).into()
    }

    fn read_at(&self, offset: u64, mut buffer: RSliceMut<'_, u8>) -> RResult<(), RString> {
        self.fill(offset, &mut buffer).map_err(unreadable).into()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use jsonmill_json::Path;

    use super::*;

    fn open(text: &str) -> Result<DocumentFile> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        DocumentFile::open(file, &Settings::default())
    }

    /// `@` stands for enough elements to make a container large, and `#` for a string that is longer than a window.
    fn grown(outline: &str) -> String {
        let element = format!(r#"{{"n": [1], "text": "],\"{}"}}"#, "é".repeat(500));
        let elements = vec![element; 700].join(",\n");
        outline.replace('@', &elements).replace('#', &format!("\"{}\"", "x".repeat(WINDOW_BYTES + 9)))
    }

    #[test]
    fn paths_find_what_they_find_in_memory() {
        for outline in
            [r#" {"a": 1, "b\n" : {"c": [@] } , "d": #, "e": [[@], 2, [@]]} "#, "[@]", "[#, []]", "{}"]
        {
            let text = grown(outline);
            let file = open(&text).unwrap();
            let mut scanner = Scanner::new();
            let whole = scanner.scan(&text).unwrap();
            for path in ["$", "$.*", "$.*.*", "$['b\\n'].c[-1]", "$.e[2][*].n[0]"] {
                let path = Path::parse(path).unwrap();
                let found = file.root().fold(&path, Vec::new(), |mut found, document| {
                    found.push(document.location() + document.node()?.source());
                    Ok(found)
                });
                let wanted =
                    Vec::from_iter(path.matches(whole).iter().map(|node| node.location() + node.source()));
                assert!(found.unwrap() == wanted, "{path:?} in {outline}");
            }
        }
    }

    #[test]
    fn a_flaw_is_found_wherever_it_lies() {
        let outlines = [
            "",
            "1",
            "[@",
            "[@,",
            "[@,]",
            "[,@]",
            "[@}",
            "[@] 1",
            "[[@]",
            "[[@]}",
            "[[@],]",
            "[[@] 1]",
            "[@,tru,@]",
            "{[@]}",
            r#"{"a" [@]}"#,
            r#"{"\x": [@]}"#,
            r#"["a": [@]]"#,
            "[#",
            "[# #]",
        ];
        for outline in outlines {
            let code = open(&grown(outline)).err().and_then(|error| error.code());
            assert_eq!(code, Some(Code::INVALID_JSON), "{outline}");
        }
        let too_deep = open(&grown(&format!("[[@,{}{}]]", "[".repeat(999), "]".repeat(999))));
        assert_eq!(too_deep.err().and_then(|error| error.code()), Some(Code::LIMIT));
    }
}
