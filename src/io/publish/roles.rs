//! What a run publishes, and what each of its files is for.

use serde::Serialize;

use crate::io::Digest;

/// Where a run's results go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PublishMode {
    InPlace,
    /// Results go to a new name beside each output, as a replay's do. Reject files are still replaced.
    Beside,
    Nothing,
}

/// What an output file is for, which decides when it is published and what happens to an older file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputRole {
    Data,
    /// A file that is published with the data, to record that the data was. It is not listed among the outputs.
    Receipt,
    /// A file of rejects, which is published even when the run has too many of them.
    Rejects,
    /// A reject file whose older version moves to `archive/` if it still has open records.
    ArchivedRejects,
    /// A file whose older version came from the very input that has now been run again. The older one's name in
    /// `archive/` says so.
    Superseded,
    /// A table of rejected rows, which is published as reject files are, and is never replaced by a replay.
    RejectedRows,
    /// A reject file's state, which lacks its ending until the run is committed.
    State,
}

/// A file that a run put in place.
#[derive(Debug, Clone, Serialize)]
pub struct Published {
    pub path: String,
    pub rows: u64,
    /// The digest of the whole file, including any older rows that it was appended to.
    #[serde(flatten)]
    pub digest: Option<Digest>,
    /// Where the older file went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archived: Option<String>,
    /// The URL to which a copy went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uploaded_to: Option<String>,
    #[serde(skip)]
    pub is_data: bool,
    /// Whether an older file stood at its path, or its output had older parts or an older whole file.
    #[serde(skip)]
    pub has_replaced: bool,
}
