//! Outputs that are members of zip archives. Their bytes wait in the spool, and each archive is written at the end.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Output, Outputs};
use crate::diagnostic::{IoContext, Result};
use crate::interrupt;
use crate::io::compression::Compressor;
use crate::io::layers::{self, FileWriter};
use crate::io::sync_batch::SyncBatch;
use crate::io::zip::ArchiveWriter;
use crate::io::{Claim, OutputRole};
use crate::store::Block;

/// The claim on each archive.
pub type Archives = BTreeMap<PathBuf, Claim>;

impl Outputs {
    pub(super) fn claim_archive_of(&mut self, path: &Path, role: OutputRole) -> Result {
        let archive = layers::stored_path(path);
        if !self.archives.contains_key(archive) {
            self.archives.insert(archive.to_owned(), self.publisher.claim(archive, role)?);
        }
        Ok(())
    }

    pub(super) fn finish_archives(&mut self) -> Result {
        let mut members: BTreeMap<PathBuf, Vec<Output>> = BTreeMap::new();
        for output in self.outputs.drain(..).filter(|output| !output.is_withdrawn) {
            members.entry(layers::stored_path(&output.path).to_owned()).or_default().push(output);
        }
        let mut synced = SyncBatch::default();
        for (path, claim) in std::mem::take(&mut self.archives) {
            let Some(mut members) = members.remove(&path) else { continue };
            members.sort_by(|a, b| a.path.cmp(&b.path));
            let rows = members.iter().map(|member| member.rows).sum();
            let file = self.publisher.create_writer(claim)?.encrypted(self.packing.encryption.as_ref(), &path);
            let mut archive = file.and_then(ArchiveWriter::new).cannot("write", &path)?;
            for member in members {
                self.write_member(member, &mut archive)?;
            }
            if let Some(file) = archive.finish().and_then(FileWriter::finish).cannot("write", &path)? {
                synced.add(file, &path)?;
            }
            self.publisher.complete(claim, rows)?;
        }
        synced.finish()
    }

    fn write_member(&mut self, member: Output, archive: &mut ArchiveWriter<FileWriter>) -> Result {
        let Output { path, spooled, buffer, .. } = member;
        let name = member_name(&path);
        let bytes = spooled.iter().map(Block::size).sum::<usize>() + buffer.len();
        let out = archive.start_member(&name, bytes as u64);
        let mut out = out
            .and_then(|out| Compressor::new(Path::new(&name), out, &self.spool.store().workers))
            .cannot("write", &path)?;
        for block in spooled {
            interrupt::check()?;
            out.write_all(&self.spool.take(block)?).cannot("write", &path)?;
        }
        out.write_all(&buffer).and_then(|()| out.finish()).map(drop).cannot("write", &path)
    }
}

/// A path that names no member, such as `orders.csv.zip`, stands for one that is named after the archive.
fn member_name(path: &Path) -> String {
    match layers::split_member(path) {
        Some((_, name)) => name.to_owned(),
        None => layers::without_pgp_extension(path).file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    }
}
