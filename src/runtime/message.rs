//! What travels through the channel of a link.

use super::fusion::Outcome;
use crate::batch::{Batch, Watermark};

pub enum Message {
    Rows(Batch),
    /// Rows on which a worker has done the reader's work already.
    Outcome(Box<Outcome>),
    Watermark(Watermark),
    /// The link has ended. A channel that closes without this means that its stage has failed.
    End,
}
