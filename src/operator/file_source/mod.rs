//! The source that reads a stage's files, one after another. Each chunk of a file is a split.

mod discover;
mod file;
mod waiting;

use std::io;
use std::ops::Range;
use std::sync::Arc;

pub use self::discover::discover_columns;
use self::discover::{OpenPipe, require_files};
use self::file::{ChunkSplit, DecodedSplit, FileEmitter, FileInProgress};
use crate::diagnostic::{IoContext, Result, RunError, quoted, without_values};
use crate::format::reader::Reader;
use crate::operator::{Emitter, Source, StageContext};

pub struct FileSource {
    context: StageContext,
    /// The files that have not been opened.
    unopened: Range<usize>,
    pipes: Vec<OpenPipe>,
    /// The file that is being split.
    reading: Option<(Arc<FileInProgress>, Reader)>,
    /// The file whose rows are being sent, which may be an earlier one.
    emitting: Option<FileEmitter>,
}

impl FileSource {
    /// Fails at once if any file is missing.
    pub fn start(context: StageContext, source: usize, pipes: Vec<OpenPipe>) -> Result<FileSource> {
        let source = &context.sources[source];
        require_files(source)?;
        for file in &context.files[source.files.clone()] {
            if file.stamp.is_none() && !source.pattern.is_standard_input() && source.query_of(file).is_none() {
                let found = if source.pattern.is_remote() && file.excerpt.is_none() {
                    Err(io::Error::other("the server has no such file"))
                } else {
                    file.path.metadata()
                };
                found.cannot("read", &file.path)?;
            }
            source.settings_for(file)?;
        }
        Ok(FileSource { unopened: source.files.clone(), context, pipes, reading: None, emitting: None })
    }

    /// Opens the next file that this process is to read any of.
    fn open_next(&mut self) -> Result<Option<(Arc<FileInProgress>, Reader)>> {
        let context = &self.context;
        let share = context.share.as_deref();
        let is_unread = |index: &usize| context.admissions.get().is_some_and(|decided| decided.unread.contains(index));
        let is_wanted = |index: &usize| share.is_none_or(|share| share.pieces.contains_key(index)) && !is_unread(index);
        let Some(index) = self.unopened.find(is_wanted) else {
            return Ok(None);
        };
        let piece = share.and_then(|share| share.pieces[&index].clone());
        let file = &context.files[index];
        let source = &context.sources[file.source];
        let bytes = match self.pipes.iter().position(|(pipe, _)| *pipe == index) {
            Some(position) => self.pipes.swap_remove(position).1,
            None => source.bytes(&context.files, index, context.bytes_read.clone())?,
        };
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
        Ok(Some((Arc::new(file), reader)))
    }
}

impl Source for FileSource {
    type Split = ChunkSplit;

    fn next_split(&mut self) -> Result<Option<ChunkSplit>> {
        if self.reading.is_none() {
            self.reading = self.open_next()?;
        }
        let Some((file, reader)) = &mut self.reading else { return Ok(None) };
        let split = ChunkSplit { file: file.clone(), chunk: reader.next_chunk(&self.context.workers)? };
        if split.chunk.is_last {
            self.reading = None;
        }
        Ok(Some(split))
    }

    fn emit(&mut self, decoded: DecodedSplit, out: &mut dyn Emitter) -> Result {
        let is_last = decoded.split.chunk.is_last;
        self.emitting.get_or_insert_with(|| FileEmitter::new(decoded.split.file.clone(), out)).emit(decoded, out)?;
        self.emitting.take_if(|_| is_last).map_or(Ok(()), FileEmitter::finish)
    }
}
