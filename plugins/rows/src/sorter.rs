//! A stable external merge sort of byte strings by their keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use jsonmill_sdk::{Error, Result};

/// The lengths of the key and of the value.
const HEADER: usize = 16;

#[derive(Clone)]
pub struct Sorter {
    budget: usize,
    folder: PathBuf,
    /// Each record: its header, its key, its value.
    records: Vec<u8>,
    /// The start of each key, which settles most comparisons without a cache miss; and its record.
    index: Vec<([u64; 2], usize)>,
    /// One file holds all runs, so their number is not bound by the limit on open files.
    spill: Option<Arc<File>>,
    runs: Vec<Range<u64>>,
}

fn lengths(header: &[u8]) -> [usize; 2] {
    std::array::from_fn(|half| u64::from_le_bytes(header.as_chunks().0[half]) as usize)
}

fn key(records: &[u8], start: usize) -> &[u8] {
    &records[start + HEADER..][..lengths(&records[start..])[0]]
}

fn record(records: &[u8], start: usize) -> &[u8] {
    &records[start..][..HEADER + lengths(&records[start..]).iter().sum::<usize>()]
}

impl Sorter {
    pub fn new(budget: usize, folder: PathBuf) -> Sorter {
        Sorter { budget, folder, records: Vec::new(), index: Vec::new(), spill: None, runs: Vec::new() }
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let mut start = [0; 16];
        start.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
        self.index.push((
            std::array::from_fn(|half| u64::from_be_bytes(start.as_chunks().0[half])),
            self.records.len(),
        ));
        [key, value].iter().for_each(|part| self.records.extend((part.len() as u64).to_le_bytes()));
        [key, value].iter().for_each(|part| self.records.extend_from_slice(part));
        if self.records.len() + size_of_val(&self.index[..]) > self.budget {
            self.write_run().map_err(|error| self.failure(error))?;
        }
        Ok(())
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::fail(format!("can't sort in the temporary folder {}: {error}", self.folder.display()))
    }

    fn sort(&mut self) {
        let records = &self.records;
        self.index.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| (key(records, a.1), a.1).cmp(&(key(records, b.1), b.1)))
        });
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.sort();
        let file = self.spill.take().map_or_else(|| tempfile::tempfile_in(&self.folder).map(Arc::new), Ok)?;
        let mut writer = BufWriter::with_capacity(1 << 18, &**self.spill.insert(file));
        self.index.drain(..).try_for_each(|(_, start)| writer.write_all(record(&self.records, start)))?;
        writer.flush()?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + self.records.len() as u64);
        self.records.clear();
        Ok(())
    }

    /// Gives every value, in the order of the keys.
    pub fn drain(&mut self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Some(file) = self.spill.clone() else {
            self.sort();
            let (records, index) = (std::mem::take(&mut self.records), std::mem::take(&mut self.index));
            return index.iter().try_for_each(|&(_, start)| {
                each(&record(&records, start)[HEADER + key(&records, start).len()..])
            });
        };
        self.write_run().map_err(|error| self.failure(error))?;
        (self.records, self.index, self.spill) = Default::default();
        let buffer = (self.budget / 4 / self.runs.len()).clamp(1 << 12, 1 << 18);
        let mut runs: Vec<_> =
            self.runs.drain(..).map(|bytes| BufReader::with_capacity(buffer, Run(&file, bytes))).collect();
        let (mut heads, count) = (BinaryHeap::new(), runs.len());
        let mut advance = |mut head: Head, heads: &mut BinaryHeap<_>| {
            let run = &mut runs[head.run];
            let more = head.read(run).map_err(|error| self.failure(error))?;
            heads.extend(more.then_some(Reverse(head)));
            Ok::<_, Error>(())
        };
        (0..count).try_for_each(|run| advance(Head { run, ..Head::default() }, &mut heads))?;
        while let Some(Reverse(head)) = heads.pop() {
            each(&head.value)?;
            advance(head, &mut heads)?;
        }
        Ok(())
    }
}

/// The next record of a run. Of equal keys, the earlier run's comes first.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    key: Vec<u8>,
    run: usize,
    value: Vec<u8>,
}

impl Head {
    fn read(&mut self, run: &mut impl BufRead) -> io::Result<bool> {
        if run.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let mut header = [0; HEADER];
        run.read_exact(&mut header)?;
        for (part, length) in [&mut self.key, &mut self.value].into_iter().zip(lengths(&header)) {
            part.resize(length, 0);
            run.read_exact(part)?;
        }
        Ok(true)
    }
}

struct Run<'a>(&'a File, Range<u64>);

impl Read for Run<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.seek(SeekFrom::Start(self.1.start))?;
        let read = self.0.take(self.1.end - self.1.start).read(buffer)?;
        self.1.start += read as u64;
        Ok(read)
    }
}

#[test]
fn spilled_runs_merge_stably() {
    let pairs: Vec<_> =
        (0..5000u32).map(|number| (vec![7; 20], number.wrapping_mul(2_654_435_761) % 50, number)).collect();
    let mut sorter = Sorter::new(10_000, std::env::temp_dir());
    for (stem, key, value) in &pairs {
        sorter.push(&[stem, &key.to_be_bytes()[..]].concat(), &value.to_le_bytes()).unwrap();
    }
    assert!(sorter.runs.len() > 10);
    let (mut sorted, mut wanted) = (Vec::new(), pairs);
    sorter.drain(|value| Ok(sorted.write_all(value)?)).unwrap();
    wanted.sort_by_key(|pair| pair.1);
    assert_eq!(sorted, wanted.iter().flat_map(|pair| pair.2.to_le_bytes()).collect::<Vec<_>>());
}
