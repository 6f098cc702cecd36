//! Stages that write rows to files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::StageContext;
use crate::batch::Batch;
use crate::diagnostic::Result;

/// A stage that turns rows into bytes and writes them, such as `write`.
///
/// For each batch of its one input, the runtime calls [`prepare`](Self::prepare), has the batch
/// [encoded](BatchEncoder::encode), and then calls [`append`](Self::append) for each block. When the input has ended it
/// calls [`finish`](Self::finish) once. After an error it calls nothing more.
///
/// Its methods run on the stage's own thread, in the order of the input. Later batches may have been prepared by the
/// time that a block is appended.
pub trait Sink: Send {
    /// Does what must happen in order before a batch can be encoded, such as reading the header row of a file that is
    /// appended to, and returns what is to encode it.
    fn prepare(&mut self, batch: &Batch) -> Result<Arc<dyn BatchEncoder>>;

    /// Whether [`prepare`](Self::prepare) does nothing but return the same encoder each time, so that it need be called
    /// only once.
    fn has_fixed_encoder(&self) -> bool {
        false
    }

    /// Writes a block that the encoder gave.
    fn append(&mut self, block: &[u8]) -> Result;

    /// Writes what ends each file, such as a trailer or filler, and waits until the disk has it.
    fn finish(&mut self) -> Result;
}

/// The part of a [`Sink`] that runs for several batches at once on the workers, or in a shard on another machine.
pub trait BatchEncoder: Send + Sync {
    fn encode(&self, batch: &Batch) -> Result<Encoded>;
}

/// Starts a sink that writes one part of each of its files. It may be called any number of times, and each sink makes
/// files that are valid by themselves.
pub type StartPart = Arc<dyn Fn(StageContext, PartPath) -> Result<Box<dyn Sink>> + Send + Sync>;

/// Gives the path at which a sink writes its part of the file that the job names. The sink asks once for each file.
pub type PartPath = Box<dyn Fn(&Path) -> Result<PathBuf> + Send + Sync>;

/// What a sink makes of one batch.
pub struct Encoded {
    /// The blocks mean something only to the sink that made them, and refer to no memory outside themselves.
    pub blocks: Vec<Vec<u8>>,
    /// The rows that their file has had in an earlier run.
    pub passed_over: Vec<u32>,
    /// Those of the batch's rows that the blocks hold.
    pub rows: Vec<u32>,
    /// The rows that could not be encoded, with their reasons.
    pub rejected: Option<Batch>,
}
