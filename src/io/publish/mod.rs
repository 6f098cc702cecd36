//! A run's output files: written beside their targets, and put in place together or not at all.

mod adopt;
mod appends;
mod claimed;
mod commit;
mod inputs;
mod names;
mod older_outputs;
mod parts;
mod paths;
mod publisher;
mod roles;
mod uploads;

pub use commit::UnfinishedCommit;
pub use inputs::{Inputs, Watched, matches_as_written};
pub use names::{
    AUDIT_SUFFIX, REASONS_SUFFIX, SIDE_SUFFIXES, STATE_SUFFIX, is_replay_output, parts_pattern, reject_file_of,
    replay_path, whole_of, with_suffix,
};
pub use parts::Parts;
pub use paths::{identity, is_stream};
pub use publisher::{Claim, Publisher};
pub use roles::{OutputRole, PublishMode, Published};
