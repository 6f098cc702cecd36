//! Files as bytes: paths, compression, archives, encryption, encodings, and putting outputs in place all or nothing.

mod access;
mod archive;
mod atomic;
mod byte_stream;
pub mod charset;
pub mod checkpoint;
pub mod compression;
mod control_numbers;
mod digest;
mod draft;
pub mod ebcdic;
mod encoding;
mod gzip;
mod held_streams;
mod journal;
pub mod layers;
mod output_writer;
mod outputs;
mod participant;
pub mod partition;
pub mod pattern;
#[cfg_attr(not(feature = "pgp"), path = "pgp_disabled.rs")]
pub mod pgp;
mod publish;
mod random_access;
pub mod raw;
mod read_ahead;
pub mod remote;
mod resumable_hash;
mod stream_copy;
mod sync_batch;
pub mod template;
pub mod unpacking;
#[cfg_attr(not(feature = "zip"), path = "zip_disabled.rs")]
mod zip;

pub use access::share_folder;
pub use archive::{ARCHIVE_FOLDER, ArchivedName, is_superseded};
pub use atomic::{stage_beside, stage_with_peers, stream_with_peers, write_atomically, write_with_peers};
pub use byte_stream::{ByteStream, Meter};
pub use control_numbers::{ControlNumbers, Numbering};
pub use digest::{ContentHash, Digest, Hasher};
pub use draft::{Draft, Part};
pub use encoding::Encoding;
pub use held_streams::HeldStreams;
pub use journal::{awaits_publishing, can_extend_in_place, require_fully_published, require_no_unappended_rows};
pub use output_writer::Out;
pub use outputs::{MIN_IN_PLACE_BYTES, OutputId, Outputs};
pub use participant::{Loaded, Participant, Participants};
pub use publish::{
    AUDIT_SUFFIX, Claim, Inputs, OutputRole, Parts, PublishMode, Published, Publisher, REASONS_SUFFIX, SIDE_SUFFIXES,
    STATE_SUFFIX, UnfinishedCommit, Watched, identity, is_replay_output, is_stream, matches_as_written, parts_pattern,
    reject_file_of, replay_path, whole_of, with_suffix,
};
pub use random_access::RandomAccess;
pub use resumable_hash::ResumableHasher;
pub use stream_copy::StreamCopy;

/// The path that stands for standard input or output.
pub const STANDARD_STREAM: &str = "-";
