//! Opens a stage's files one after another, and cuts each into chunks. With workers, this has a thread of its own.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::discover::OpenPipe;
use super::file::{ChunkSplit, FileInProgress};
use crate::diagnostic::{Result, RunError, quoted, without_values};
use crate::format::reader::Reader;
use crate::io::compression::is_compressed;
use crate::io::layers::is_wrapped;
use crate::io::{ByteStream, remote};
use crate::operator::StageContext;
use crate::workers::Workers;

/// How far a plain file is read ahead. A smaller file is not worth a thread.
const READ_AHEAD_BYTES: usize = 1 << 20;
/// The compressed files that are unpacked side by side may together fill the budget divided by this.
const BUDGET_DIVISOR: usize = 4;

pub struct FileSplitter {
    context: StageContext,
    workers: Workers,
    /// The files that have not been opened.
    unopened: Range<usize>,
    pipes: Vec<OpenPipe>,
    /// The next files, which are being unpacked already.
    unpacking: VecDeque<(usize, Result<ByteStream>)>,
    /// The file that is being split.
    reading: Option<(Arc<FileInProgress>, Reader)>,
}

impl FileSplitter {
    pub fn new(context: StageContext, files: Range<usize>, pipes: Vec<OpenPipe>) -> FileSplitter {
        let workers = context.workers.for_streaming();
        FileSplitter { context, workers, unopened: files, pipes, unpacking: VecDeque::new(), reading: None }
    }

    /// Whether this process is to read any of a file.
    fn is_wanted(&self, index: usize) -> bool {
        let is_unread = self.context.admissions.get().is_some_and(|decided| decided.unread.contains(&index));
        self.context.share.as_ref().is_none_or(|share| share.pieces.contains_key(&index)) && !is_unread
    }

    /// How far a thread is to read a file ahead, if one is to.
    fn read_ahead_bytes(&self, index: usize) -> Option<usize> {
        let file = &self.context.files[index];
        let is_piece = self.context.share.as_ref().is_some_and(|share| share.pieces[&index].is_some());
        let is_plain_read = !is_piece && !is_wrapped(&file.path) && !remote::is_remote(&file.path);
        let stamp = file.stamp.filter(|_| is_plain_read && self.context.workers.count() > 1)?;
        if is_compressed(&file.path) {
            return Some(self.context.store.budget / BUDGET_DIVISOR / self.context.workers.count());
        }
        (self.workers.count() > 1 && stamp.bytes > READ_AHEAD_BYTES as u64).then_some(READ_AHEAD_BYTES)
    }

    fn open_bytes(&mut self, index: usize) -> Result<ByteStream> {
        if let Some(position) = self.pipes.iter().position(|(pipe, _)| *pipe == index) {
            return Ok(self.pipes.swap_remove(position).1);
        }
        let StageContext { files, sources, bytes_read, .. } = &self.context;
        let bytes = sources[files[index].source].bytes(files, index, bytes_read.clone())?;
        match self.read_ahead_bytes(index) {
            Some(ahead) => bytes.read_ahead(ahead),
            None => Ok(bytes),
        }
    }

    /// Returns the next file with its bytes, and starts to unpack the compressed files that follow it.
    fn next_file(&mut self) -> Option<(usize, Result<ByteStream>)> {
        while let Some(index) = self.unopened.clone().next() {
            if self.is_wanted(index) {
                let is_unpacked_ahead =
                    is_compressed(&self.context.files[index].path) && self.read_ahead_bytes(index).is_some();
                if !self.unpacking.is_empty()
                    && (!is_unpacked_ahead || self.unpacking.len() >= self.context.workers.count())
                {
                    break;
                }
                let bytes = self.open_bytes(index);
                self.unpacking.push_back((index, bytes));
            }
            self.unopened.next();
        }
        self.unpacking.pop_front()
    }

    fn open(&self, index: usize, bytes: ByteStream) -> Result<(Arc<FileInProgress>, Reader)> {
        let context = &self.context;
        let piece = context.share.as_deref().and_then(|share| share.pieces[&index].clone());
        let file = &context.files[index];
        let source = &context.sources[file.source];
        let mut input = source.open_bytes(&context.files, index, bytes)?;
        if !context.usage.originals && file.excerpt.is_none() {
            input.framer.omit_records();
        }
        let profile = input.profile.clone();
        let mut lines_skipped_at_top = 0;
        if piece.as_ref().is_none_or(|piece| piece.start.is_none()) {
            let delimiter = quoted(&profile.splitting.delimiter);
            tracing::debug!("reading {} as {} with the delimiter {delimiter}", file.label, profile.encoding.name());
            for warning in &input.warnings {
                tracing::warn!("{}{}", file.label, without_values(warning));
            }
            lines_skipped_at_top = input.skipped_lines;
        }
        let chunk_bytes = context.store.batch_bytes;
        let reader = match &piece {
            None => source.reader(&context.files, index, input, chunk_bytes),
            Some(piece) => {
                let not_divisible = |why| RunError::new(format!("{} cannot be read in pieces: {why}", file.label));
                let format = profile.codec.clone().divisible().map_err(not_divisible)?;
                let groups = source.group_builder(&profile);
                piece.reader(&context.files, format, chunk_bytes, groups, context.bytes_read.clone())?
            }
        };
        let file = FileInProgress { context: context.clone(), index, profile, piece, lines_skipped_at_top };
        Ok((Arc::new(file), reader))
    }

    fn next_split(&mut self) -> Result<Option<ChunkSplit>> {
        if self.reading.is_none()
            && let Some((index, bytes)) = self.next_file()
        {
            self.reading = Some(self.open(index, bytes?)?);
        }
        let Some((file, reader)) = &mut self.reading else { return Ok(None) };
        let split = ChunkSplit { file: file.clone(), chunk: reader.next_chunk(&self.workers)? };
        if split.chunk.is_last {
            self.reading = None;
        }
        Ok(Some(split))
    }

    /// Returns all splits, of which none follows an error.
    pub fn into_splits(self) -> impl Iterator<Item = Result<ChunkSplit>> + Send + 'static {
        let mut splitter = Some(self);
        std::iter::from_fn(move || {
            let split = splitter.as_mut()?.next_split().transpose()?;
            splitter.take_if(|_| split.is_err());
            Some(split)
        })
    }
}
