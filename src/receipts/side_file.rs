//! The hidden file `.NAME.receipts`, in JSON Lines.
//!
//! ```text
//! {"version":1}
//! {"key":"…","input":{"bytes":11,"hash":"…"},"path":"in.txt",…}    a receipt for each input of a run
//! {"files":[{"before":null,"after":{"bytes":21,"hash":"…"}}]}      what that run did to each file
//! {"checksum":"…"}                                                 the hash of all that stands above
//! ```
//!
//! A run writes its lines over the checksum and adds a new one, so the work of a commit does not grow with the file.
//! Reading checks every byte, but parses only the lines that are wanted.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Receipt;
use super::lineage::Append;
use crate::diagnostic::{IoContext, Result, RunError};
use crate::io::{Claim, ContentHash, Hasher, OutputRole, PublishMode, Publisher, can_extend_in_place};

const VERSION: u32 = 1;
const BLOCK_BYTES: u64 = 128 << 10;
const RECEIPT_START: &[u8] = br#"{"key":""#;

#[derive(Serialize, Deserialize)]
struct VersionLine {
    version: u32,
}

#[derive(Serialize, Deserialize)]
pub struct FilesLine {
    pub files: Vec<Append>,
}

/// A line that has not been parsed.
pub enum Line<'a> {
    Receipt {
        key: &'a [u8; ContentHash::DIGITS],
        json: &'a [u8],
    },
    /// A [`FilesLine`], which ends the lines of a run.
    Files(&'a [u8]),
}

/// A side file that this run has claimed, so that no other run reads or changes it.
pub struct SideFile {
    path: PathBuf,
    /// A dry run only reads the file, and claims nothing.
    claim: Option<Claim>,
}

fn checksum_line(hasher: &Hasher) -> String {
    format!("{{\"checksum\":\"{}\"}}\n", hasher.digest().hash)
}

fn write_line(line: &impl Serialize, hasher: &mut Hasher, out: &mut impl Write) -> io::Result<()> {
    let mut bytes = serde_json::to_vec(line)?;
    bytes.push(b'\n');
    hasher.update(&bytes);
    out.write_all(&bytes)
}

impl SideFile {
    /// A new side file is no more readable than `peer`.
    pub fn claim(path: PathBuf, peer: Option<&Path>, publisher: &Publisher) -> Result<SideFile> {
        if publisher.publish_mode == PublishMode::Nothing {
            return Ok(SideFile { path, claim: None });
        }
        let claim = publisher.claim(&path, OutputRole::Receipt)?;
        publisher.keep_unless_completed(claim, peer)?;
        Ok(SideFile { path, claim: Some(claim) })
    }

    /// Shows each line to `visit`, and returns the state of the checksum. That has no bytes if there is no file.
    pub fn read(&self, mut visit: impl FnMut(Line<'_>) -> serde_json::Result<()>) -> Result<Hasher> {
        let mut hasher = Hasher::default();
        let mut file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(hasher),
            file => file.cannot("read", &self.path)?,
        };
        let length = file.metadata().cannot("read", &self.path)?.len();
        let mut body = (&mut file).take(length.saturating_sub(checksum_line(&hasher).len() as u64));
        let mut block = Vec::new();
        let mut has_version = false;
        while let count @ 1.. = (&mut body).take(BLOCK_BYTES).read_to_end(&mut block).cannot("read", &self.path)? {
            let new = block.len() - count;
            hasher.update(&block[new..]);
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', &block[new..]).map(|end| new + end) {
                let line = &block[start..end];
                if has_version {
                    visit(Line::of(line)).map_err(|_| self.damaged())?;
                } else {
                    self.check_version(line)?;
                    has_version = true;
                }
                start = end + 1;
            }
            block.drain(..start);
        }
        file.read_to_end(&mut block).cannot("read", &self.path)?;
        if has_version && block == checksum_line(&hasher).as_bytes() { Ok(hasher) } else { Err(self.damaged()) }
    }

    fn check_version(&self, line: &[u8]) -> Result {
        match serde_json::from_slice(line) {
            Ok(VersionLine { version: ..=VERSION }) => Ok(()),
            Ok(_) => {
                Err(RunError::new(format!("{} is from a later version of stagerun; use that", self.path.display())))
            }
            Err(_) => Err(self.damaged()),
        }
    }

    fn damaged(&self) -> RunError {
        RunError::new(format!(
            "{} is damaged, so it is not known which inputs have been delivered; \
             put it back from a copy, or remove it if no earlier input will come again",
            self.path.display()
        ))
    }

    /// Stages the lines of this run. `hasher` is what [`read`](Self::read) returned.
    pub fn add(
        &self,
        mut hasher: Hasher,
        receipts: impl Iterator<Item = Receipt>,
        files: Vec<Append>,
        publisher: &Publisher,
    ) -> Result {
        let Some(claim) = self.claim else { return Ok(()) };
        let kept_bytes = hasher.digest().bytes;
        let is_extended = kept_bytes > 0 && can_extend_in_place(&self.path);
        let mut staged = BufWriter::new(publisher.create(claim)?);
        let write = || {
            if kept_bytes == 0 {
                write_line(&VersionLine { version: VERSION }, &mut hasher, &mut staged)?;
            } else if !is_extended {
                io::copy(&mut File::open(&self.path)?.take(kept_bytes), &mut staged)?;
            }
            for receipt in receipts {
                write_line(&receipt, &mut hasher, &mut staged)?;
            }
            write_line(&FilesLine { files }, &mut hasher, &mut staged)?;
            staged.write_all(checksum_line(&hasher).as_bytes())?;
            staged.flush()?;
            staged.get_ref().sync_all()
        };
        write().cannot("write", &self.path)?;
        if is_extended {
            publisher.extend_from(claim, kept_bytes)?;
        }
        publisher.complete(claim, 0)
    }
}

impl Line<'_> {
    fn of(json: &[u8]) -> Line<'_> {
        match json.strip_prefix(RECEIPT_START).and_then(<[u8]>::first_chunk) {
            Some(key) => Line::Receipt { key, json },
            None => Line::Files(json),
        }
    }
}
