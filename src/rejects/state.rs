//! `PATH.state.json`: all that a replay needs to know of a reject file. It is written as the records are.
//!
//! The first line says how the file was made, and the last how the run ended. Between them stand the
//! [entries](super::entry), so everything else can be read without looking at those.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::matching::{loose_fingerprint, words_fingerprint};
use crate::batch::{FileStamp, RunStamp, Type, short_fingerprint};
use crate::diagnostic::{Result, RunError};
use crate::format::{Content, FileProfile};
use crate::io::charset::decode;
use crate::io::layers::open_decrypted;
use crate::io::{Digest, RandomAccess, STATE_SUFFIX, with_suffix};
use crate::operator::{Provenance, StageContext};

const VERSION: u32 = 2;

/// A state file without its entries. The fields that are not serialized are those of the last line.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RejectState {
    pub(super) version: u32,
    pub made_by: Provenance,
    /// The `read` stage.
    pub source: String,
    pub file: Origin,
    /// The run that read the source. Edits, replays and archiving leave it as it is.
    #[serde(default)]
    pub night: RunStamp,
    /// Whether the entries stem from version 1, which has no texts, and only the low half of each fingerprint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_version_1: bool,
    /// The sorted fingerprints of what replays were given in version 1, when they kept no audit log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<u32>,
    #[serde(default, skip_serializing)]
    pub footer: Option<FooterFingerprints>,
    /// That of the source, if the run read all of it in one process.
    #[serde(default, skip_serializing)]
    pub digest: Option<Digest>,
    /// How many records are neither context nor discarded.
    #[serde(default, skip_serializing)]
    pub open: u64,
    /// How many records stagerun has edited or added since the last run or replay, and how many it has discarded.
    #[serde(default, skip_serializing)]
    pub edited: u64,
    #[serde(default, skip_serializing)]
    pub discarded: u64,
    /// Whether any record was rejected for how it was framed.
    #[serde(default, skip_serializing)]
    pub has_misframed: bool,
    /// The replays that have delivered records of this night.
    #[serde(default, skip_serializing)]
    pub replays: Vec<Replayed>,
    #[serde(default, skip_serializing)]
    pub run: RunSummary,
}

/// The file that the records first came from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    pub path: String,
    pub name: String,
    pub captures: Vec<String>,
    pub delimiter: String,
    pub usual_width: usize,
    pub columns: Vec<String>,
    /// The type of each of those, unless all are text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub types: Vec<String>,
    /// The fingerprint of the lines above the first record.
    pub top: u32,
    pub stamp: Option<FileStamp>,
}

impl Origin {
    pub fn typed_columns(&self) -> Vec<(String, Type)> {
        let kind = |position: usize| self.types.get(position).and_then(|name| Type::parse(name).ok());
        let column = |(position, name): (usize, &String)| (name.clone(), kind(position).unwrap_or(Type::Text));
        self.columns.iter().enumerate().map(column).collect()
    }
}

/// Identifies the lines that `skip_footer` passes over.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct FooterFingerprints {
    pub values: u64,
    pub words: u64,
}

impl FooterFingerprints {
    pub fn has_words(&self) -> bool {
        self.words != words_fingerprint(b"")
    }
}

/// The start of the last line, which is known once the last record has been written. [`RejectState`] explains its fields.
#[derive(Debug, Default, Serialize)]
pub(super) struct Closing {
    pub footer: Option<FooterFingerprints>,
    pub digest: Option<Digest>,
    pub open: u64,
    pub edited: u64,
    pub discarded: u64,
    pub has_misframed: bool,
}

impl Closing {
    pub fn bytes(&self) -> Vec<u8> {
        [&b"],\n"[..], &members(self), b","].concat()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Replayed {
    pub run: RunStamp,
    /// The files to which it wrote rows of this night.
    pub outputs: Vec<String>,
}

impl Replayed {
    /// What follows the [`Closing`] in a file that has been replayed.
    pub(super) fn list(replays: &[Replayed]) -> Vec<u8> {
        format!("\"replays\":{},", serde_json::to_string(replays).unwrap_or_default()).into()
    }
}

/// How the run ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunSummary {
    /// Whether the good rows were published.
    pub delivered: bool,
    /// Rows, by `FROM>TO`.
    pub links: BTreeMap<String, u64>,
    /// The paths and the tables that the good rows were for.
    #[serde(default)]
    pub targets: Vec<String>,
}

impl RunSummary {
    /// The end of a state file, which is added when the run is committed.
    pub fn ending(&self) -> Vec<u8> {
        format!("\"run\":{}}}\n", serde_json::to_string(self).unwrap_or_default()).into()
    }
}

/// The JSON of an object without its braces, so that an object can be written in parts.
pub(super) fn members(object: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(object).unwrap_or_default();
    json.get(1..json.len().saturating_sub(1)).unwrap_or_default().to_vec()
}

impl RejectState {
    /// The state of the reject file that a run is starting for its input at `index`.
    pub(super) fn new(context: &StageContext, index: usize, profile: &FileProfile) -> Result<RejectState> {
        let file = &context.files[index];
        let source = &context.sources[file.source];
        let discovered = if let Content::Discovered(specs) = &source.settings.content { &specs[..] } else { &[] };
        let kinds = discovered.iter().map(|spec| spec.value_format.kind());
        let has_types = kinds.clone().any(|kind| !kind.is_text());
        let origin = Origin {
            path: file.label.clone(),
            name: file.name.clone(),
            captures: file.captures.iter().map(|(_, value)| value.clone()).collect(),
            delimiter: String::from_utf8_lossy(&profile.splitting.delimiter).into_owned(),
            usual_width: profile.usual_width,
            top: RejectState::top_of(profile),
            stamp: file.excerpt.as_ref().map_or(file.stamp, |excerpt| excerpt.stamp),
            columns: discovered.iter().map(|spec| spec.name.clone()).collect(),
            types: kinds.filter(|_| has_types).map(|kind| kind.to_string()).collect(),
        };
        let (night, digest, earlier) = match file.excerpt {
            Some(_) => RejectState::read(&file.path).map(|before| (before.night, before.digest, before.earlier))?,
            None => (context.provenance.run.clone(), None, Vec::new()),
        };
        Ok(RejectState {
            version: VERSION,
            made_by: Provenance { now: context.time_of(file), ..(*context.provenance).clone() },
            source: source.name.clone(),
            file: origin,
            night,
            is_from_version_1: false,
            earlier,
            footer: None,
            digest,
            open: 0,
            edited: 0,
            discarded: 0,
            has_misframed: false,
            replays: Vec::new(),
            run: RunSummary::default(),
        })
    }

    /// The start of the file, up to its first entry.
    pub(super) fn opening(&self) -> Vec<u8> {
        [&b"{"[..], &members(&RejectState { version: VERSION, ..self.clone() }), b",\n\"records\":["].concat()
    }

    /// Whether the run delivered nothing of a unit that it rejected a part of.
    pub fn kept_units_whole(&self) -> bool {
        !self.is_from_version_1
    }

    /// As much of a fingerprint as this file stores.
    pub fn as_stored(&self, fingerprint: u64) -> u64 {
        if self.is_from_version_1 { u64::from(fingerprint as u32) } else { fingerprint }
    }

    /// Identifies the footer of a file that has been read to its end, if it has one.
    pub fn footer_of(profile: &FileProfile) -> Option<FooterFingerprints> {
        let footer = profile.codec.footer().filter(|footer| !footer.is_empty())?;
        let mut text = Vec::new();
        decode(profile.encoding, footer, &mut text);
        Some(FooterFingerprints { values: loose_fingerprint(&text), words: words_fingerprint(&text) })
    }

    pub fn top_of(profile: &FileProfile) -> u32 {
        let mut text = Vec::new();
        decode(profile.encoding, &profile.preamble, &mut text);
        short_fingerprint(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))
    }

    pub fn path_for(rejects: &Path) -> PathBuf {
        with_suffix(rejects, STATE_SUFFIX)
    }

    /// Reads the state of the reject file at a path.
    pub fn read(rejects: &Path) -> Result<RejectState> {
        let path = RejectState::path_for(rejects);
        let mut state = parse(&path).map_err(|error| unusable(rejects, &error))?;
        if state.version > VERSION {
            return Err(RunError::new(format!("{} is from a later version of stagerun; use that", path.display())));
        }
        if state.version == 1 {
            let mut closing = Closing::default();
            state.read_entries(rejects, &mut |entry, _| closing.count(&entry))?;
            state.night.time = state.made_by.now;
            state.is_from_version_1 = true;
            state.open = closing.open;
            state.has_misframed = closing.has_misframed;
        }
        Ok(state)
    }
}

/// Parses the first and the last line. A file that someone has laid out anew is parsed whole.
fn parse(path: &Path) -> serde_json::Result<RejectState> {
    let file = open_decrypted(path).map_err(serde_json::Error::io)?;
    let outer_lines = first_and_last_line(&file).map_err(serde_json::Error::io)?;
    serde_json::from_slice(&outer_lines).or_else(|_| serde_json::from_reader(BufReader::new(file)))
}

fn first_and_last_line(file: &RandomAccess) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    BufReader::new(file.at(0)).read_until(b'\n', &mut lines)?;
    let length = file.len();
    let mut tail = Vec::new();
    while (tail.len() as u64) < length {
        tail.resize((2 * tail.len() as u64 + 1024).min(length) as usize, 0);
        let start = length - tail.len() as u64;
        file.read_exact_at(&mut tail, start)?;
        if let Some(line_end) = memchr::memrchr(b'\n', tail.trim_ascii_end()) {
            lines.extend_from_slice(&tail[line_end..]);
            break;
        }
    }
    Ok(lines)
}

pub(super) fn unusable(rejects: &Path, error: &serde_json::Error) -> RunError {
    RunError::new(format!(
        "{} {} ({error}), so it is not known how {} was made. Put it back as the run wrote it; \
         or else run the job with that file as its input and with other output paths",
        RejectState::path_for(rejects).display(),
        if error.is_io() { "cannot be read" } else { "is damaged" },
        rejects.display()
    ))
}
