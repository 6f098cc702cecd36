//! Stages that bring rows into a job.

use super::Emitter;
use crate::batch::Batch;
use crate::diagnostic::Result;
use crate::format::FileProfile;
use crate::hierarchy::chunk::RecordChunk;
use crate::workers::{Pipeline, Workers};

/// A stage with no input, such as `read`. What it reads need not be a file.
///
/// The runtime calls [`next_split`](Self::next_split) until that gives `None`. It [decodes](Split::decode) several
/// splits at once on the workers, and passes each result to [`emit`](Self::emit) in the order of the splits. After an
/// error it calls nothing more.
///
/// `next_split` and `emit` run on the stage's own thread, so they should do only what must be done in order. An
/// implementer may not assume that one split has been emitted before the next is asked for.
pub trait Source: Send {
    type Split: Split;

    fn next_split(&mut self) -> Result<Option<Self::Split>>;

    /// Joins a decoded split to those before it, and sends the rows that are now settled.
    fn emit(&mut self, decoded: <Self::Split as Split>::Decoded, out: &mut dyn Emitter) -> Result;
}

/// A part of a source's input that can be decoded without any other part.
pub trait Split: Send + 'static {
    type Decoded: Send + 'static;

    fn decode(self) -> Result<Self::Decoded>;
}

/// Looks at the records that a source reads from files, as `peek` does. The source calls it from its own thread.
pub trait Preview {
    /// Is asked whether records may be held back until their group ends, when the source has come to `offset` in its
    /// file. If not, they are shown with what is known of them so far.
    fn may_wait(&mut self, offset: u64) -> bool;

    /// Is given each chunk in order, with a row for each of its rejected records. An error stops the source.
    fn show(&mut self, records: &RecordChunk, profile: &FileProfile, rejected: Option<&Batch>) -> Result;
}

/// A [`Source`] whose type of split is hidden, which is how the runtime holds one.
pub trait AnySource: Send {
    fn run(&mut self, workers: &Workers, out: &mut dyn Emitter) -> Result;
}

impl<S: Source> AnySource for S {
    fn run(&mut self, workers: &Workers, out: &mut dyn Emitter) -> Result {
        let mut decoding = Pipeline::new(workers);
        // An error waits for the splits before it, so that the first error is the same with any number of workers.
        let ending = loop {
            match self.next_split() {
                Ok(Some(split)) => decoding.submit(|| split.decode()),
                Ok(None) => break Ok(()),
                Err(error) => break Err(error),
            }
            while let Some(decoded) = decoding.pop_ready() {
                self.emit(decoded?, out)?;
            }
        };
        while let Some(decoded) = decoding.pop() {
            self.emit(decoded?, out)?;
        }
        ending
    }
}
