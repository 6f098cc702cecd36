//! The source that reads a stage's files, one after another. Each chunk of a file is a split.

mod discover;
mod file;
mod splitter;
mod waiting;

use std::io;

pub use self::discover::discover_columns;
use self::discover::{OpenPipe, require_files};
use self::file::{ChunkSplit, DecodedSplit, FileEmitter};
use self::splitter::FileSplitter;
use crate::diagnostic::{IoContext, Result, RunError};
use crate::operator::{Emitter, Source, StageContext};
use crate::workers::run_ahead;

/// How many chunks the splitter's thread may cut before they are asked for.
const CHUNKS_AHEAD: usize = 2;

pub struct FileSource {
    /// This is taken when the first split is asked for, since no file is to be read before the run has started.
    splitter: Option<FileSplitter>,
    splits: Box<dyn Iterator<Item = Result<ChunkSplit>> + Send>,
    has_workers: bool,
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
        let has_workers = context.workers.for_streaming().count() > 1;
        let splitter = Some(FileSplitter::new(context.clone(), source.files.clone(), pipes));
        Ok(FileSource { splitter, splits: Box::new(std::iter::empty()), has_workers, emitting: None })
    }
}

impl Source for FileSource {
    type Split = ChunkSplit;

    fn next_split(&mut self) -> Result<Option<ChunkSplit>> {
        match self.splitter.take().map(FileSplitter::into_splits) {
            Some(splits) if self.has_workers => {
                let no_thread = |error| RunError::new(format!("cannot start a thread: {error}"));
                self.splits = Box::new(run_ahead("splitter", CHUNKS_AHEAD, splits).map_err(no_thread)?);
            }
            Some(splits) => self.splits = Box::new(splits),
            None => {}
        }
        self.splits.next().transpose()
    }

    fn emit(&mut self, decoded: DecodedSplit, out: &mut dyn Emitter) -> Result {
        let is_last = decoded.split.chunk.is_last;
        self.emitting.get_or_insert_with(|| FileEmitter::new(decoded.split.file.clone(), out)).emit(decoded, out)?;
        self.emitting.take_if(|_| is_last).map_or(Ok(()), |emitter| emitter.finish(out))
    }
}
