//! The checksums of a Parquet file. They lie between its last column and its footer, where other readers do not look.
//!
//! Each column of each row group has its own, so a reader checks only what it fetches. One more covers those and the
//! footer, and is also in the file's commit record.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use lagline_core::{Error, Result};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

const MAGIC: [u8; 8] = *b"LAGLSUMS";
/// A section's end and its checksum.
const ENTRY_BYTES: u64 = 16;
pub(crate) const MAX_FOOTER_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: u64 = 256 << 10;

/// What the bytes of a file have to be.
#[derive(Debug)]
pub(crate) struct Checksums {
    /// They follow each other from the start of the file.
    sections: Vec<(Range<u64>, u64)>,
    of_file: String,
}

impl Checksums {
    /// What ends them: the number of sections, and a magic number.
    pub(crate) const TRAILER_BYTES: u64 = 16;

    /// Adds them to a complete Parquet file whose column chunks begin at `starts`. Returns that of the whole file.
    pub(crate) fn add(mut file: &File, starts: impl IntoIterator<Item = u64>) -> io::Result<String> {
        let size = file.metadata()?.len();
        let footer = footer(&mut file, size)?.ok_or_else(|| io::Error::other("it has no Parquet footer"))?;
        let mut ends: Vec<u64> = starts.into_iter().chain([footer.start]).collect();
        ends.sort_unstable();
        let (mut tail, mut start) = (Vec::new(), 0);
        for &end in &ends {
            tail.extend([end, hash(&mut file, start..end)?].map(u64::to_le_bytes).concat());
            start = end;
        }
        tail.extend([(ends.len() as u64).to_le_bytes(), MAGIC].concat());
        tail.extend(bytes(&mut file, footer.start..size)?);
        let of_file = xxh3_64(&tail);
        file.seek(SeekFrom::Start(footer.start))?;
        file.write_all(&[&of_file.to_le_bytes()[..], &tail].concat())?;
        Ok(text(of_file))
    }

    /// Where they begin, if the file has any. This reads no more than the footer and the trailer before it.
    pub(crate) fn start(file: &mut (impl Read + Seek), size: u64) -> io::Result<Option<u64>> {
        Ok(entries(file, size)?.map(|entries| entries.start - 8))
    }

    /// Reads them, if the file has any, and checks them and the footer.
    pub(crate) fn read(path: &Path, file: &mut (impl Read + Seek), size: u64) -> Result<Option<Self>> {
        let failure = |cause| Error::io(path, cause);
        let Some(entries) = entries(file, size).map_err(failure)? else { return Ok(None) };
        let tail = bytes(file, entries.start - 8..size).map_err(failure)?;
        let mut numbers = tail.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let of_file = xxh3_64(&tail[8..]);
        if numbers.next() != Some(of_file) {
            return Err(damaged(path, "its footer does not match its checksum"));
        }
        let (mut sections, mut start) = (Vec::new(), 0);
        for (end, sum) in entries.step_by(ENTRY_BYTES as usize).map_while(|_| numbers.next().zip(numbers.next())) {
            sections.push((std::mem::replace(&mut start, end)..end, sum));
        }
        Ok(Some(Self { sections, of_file: text(of_file) }))
    }

    /// The checksum that stands for the whole file.
    pub(crate) fn of_file(&self) -> &str {
        &self.of_file
    }

    /// Checks the sections that `range` touches.
    pub(crate) fn check(&self, path: &Path, file: &mut (impl Read + Seek), range: Range<u64>) -> Result<()> {
        let first = self.sections.partition_point(|(section, _)| section.end <= range.start);
        for (section, sum) in self.sections[first..].iter().take_while(|(section, _)| section.start < range.end) {
            if hash(file, section.clone()).map_err(|cause| Error::io(path, cause))? != *sum {
                let Range { start, end } = section;
                return Err(damaged(path, &format!("bytes {start} to {end} do not match their checksum")));
            }
        }
        Ok(())
    }
}

/// Checks all of a file, and returns its checksum if it has one.
pub(crate) fn check_whole(path: &Path, mut file: &File) -> Result<Option<String>> {
    let size = file.metadata().map_err(|cause| Error::io(path, cause))?.len();
    let Some(checksums) = Checksums::read(path, &mut file, size)? else { return Ok(None) };
    checksums.check(path, &mut file, 0..size).map(|()| Some(checksums.of_file))
}

/// Refuses a file whose own checksum is not the one that it was `committed` with.
pub(crate) fn check_checksum(path: &Path, committed: Option<&str>, own: Option<&str>) -> Result<()> {
    match committed {
        Some(_) if own != committed => Err(damaged(path, "it lacks the checksum that it was committed with")),
        _ => Ok(()),
    }
}

pub(crate) fn text(checksum: u64) -> String {
    format!("{checksum:016x}")
}

pub(crate) fn damaged(path: &Path, cause: &str) -> Error {
    Error::input(path, format!("damaged file: {cause}"))
}

fn footer(file: &mut (impl Read + Seek), size: u64) -> io::Result<Option<Range<u64>>> {
    let end = size.saturating_sub(8);
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = bytes(file, end..size)?[..] else { return Ok(None) };
    let length = u64::from(u32::from_le_bytes([a, b, c, d]));
    Ok((length <= end.min(MAX_FOOTER_BYTES)).then(|| end - length..end))
}

fn entries(file: &mut (impl Read + Seek), size: u64) -> io::Result<Option<Range<u64>>> {
    let Some(footer) = footer(file, size)? else { return Ok(None) };
    let end = footer.start.saturating_sub(Checksums::TRAILER_BYTES);
    let trailer = bytes(file, end..footer.start)?;
    let [count, MAGIC] = *trailer.as_chunks().0 else { return Ok(None) };
    let length = u64::from_le_bytes(count).saturating_mul(ENTRY_BYTES);
    // The footer says more about each column chunk than an entry does.
    Ok((length <= footer.end - footer.start && length + 8 <= end).then(|| end - length..end))
}

fn bytes(file: &mut (impl Read + Seek), range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

fn hash(file: &mut (impl Read + Seek), range: Range<u64>) -> io::Result<u64> {
    let mut hasher = Xxh3Default::new();
    for start in range.clone().step_by(BUFFER_BYTES as usize) {
        match bytes(file, start..range.end.min(start.saturating_add(BUFFER_BYTES))) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
            block => hasher.update(&block?),
        }
    }
    Ok(hasher.digest())
}
