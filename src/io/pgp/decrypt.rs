//! Opens a message.
//!
//! A message's integrity check and its signatures stand at its end. It is therefore decrypted whole into a sealed
//! temporary file, so that nothing is read from a message that turns out to be altered.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pgp::composed::{DecryptionOptions, Edata, Esk, Message, TheRing};
use pgp::errors::Error;
use pgp::line_writer::LineBreak;
use pgp::normalize_lines::NormalizedReader;
use pgp::packet::DataMode;
use pgp::types::Seipdv1ReadMode;

use super::certificate::shown_id;
use super::{ARMOR_START, BYTE_ORDER_MARK, Protection, SecretKey};
use crate::io::byte_stream::Metered;
use crate::io::unpacking::Limited;
use crate::io::{Meter, RandomAccess};
use crate::store::TempFile;

const BUFFER_BYTES: usize = 128 << 10;
/// Real messages are at most encrypted, compressed, signed and compressed again.
const MAX_LAYERS: usize = 8;

/// Returns the content of a message, which may be binary or armoured, and encrypted or only signed.
pub fn decrypt(stored: Box<dyn Read + Send>) -> io::Result<(RandomAccess, Protection)> {
    let packed_bytes = Meter::default();
    let stored = Stored::new(Metered(stored, packed_bytes.clone()));
    // The parser takes a file that cannot be fetched for one that is damaged.
    unwrap_layers(&stored, packed_bytes).map_err(|error| stored.state().failure.take().unwrap_or(error))
}

fn unwrap_layers(stored: &Stored, packed_bytes: Meter) -> io::Result<(RandomAccess, Protection)> {
    let (mut message, is_armored) = parse(BufReader::with_capacity(BUFFER_BYTES, stored.clone()))?;
    let mut is_encrypted = false;
    for _ in 0..MAX_LAYERS {
        message = match innermost(&message)? {
            Message::Compressed { .. } => message.decompress().map_err(damaged)?,
            Message::Encrypted { esk, edata, .. } => {
                if matches!(edata, Edata::SymEncryptedData { .. }) {
                    return Err(io::Error::other(
                        "it has no integrity check; ask its sender to encrypt it with one (MDC)",
                    ));
                }
                is_encrypted = true;
                let missing_key = missing_key(esk);
                open(message, missing_key)?
            }
            _ => {
                let content = copy_content(&mut message, packed_bytes)?;
                if is_armored {
                    stored.clone().require_one_message()?;
                }
                return Ok((content, Protection::of(&message, is_encrypted)?));
            }
        };
    }
    Err(io::Error::other(format!("it has more than the limit of {MAX_LAYERS} layers")))
}

/// A sender in text mode has turned each line end into CRLF, even inside a value. That is undone, as GnuPG undoes it.
fn copy_content(message: &mut Message<'static>, packed_bytes: Meter) -> io::Result<RandomAccess> {
    let header = message.literal_data_header().map_err(damaged)?;
    let is_text = header.is_some_and(|header| matches!(header.mode(), DataMode::Text | DataMode::Utf8));
    let content = Limited::new(Content(message), packed_bytes);
    if is_text {
        RandomAccess::copy_of(NormalizedReader::new(content, LineBreak::Lf))
    } else {
        RandomAccess::copy_of(content)
    }
}

/// Also returns whether the message is armoured.
fn parse(mut stored: BufReader<Stored>) -> io::Result<(Message<'static>, bool)> {
    if stored.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        stored.consume(BYTE_ORDER_MARK.len());
    }
    if stored.fill_buf()?.trim_ascii_start().starts_with(b"-----BEGIN PGP SIGNED MESSAGE") {
        return Err(io::Error::other(
            "it is signed as clear text, which alters line ends; ask for `gpg --sign` instead",
        ));
    }
    let parsed = Message::from_reader(stored).map(|(message, armor_headers)| (message, armor_headers.is_some()));
    parsed.map_err(|_| io::Error::other("it is not an OpenPGP message, or is cut short"))
}

/// Looks below the signatures.
fn innermost<'a>(mut message: &'a Message<'static>) -> io::Result<&'a Message<'static>> {
    while let Message::Signed { reader, .. } = message {
        message = reader.get_ref()?;
    }
    Ok(message)
}

fn open(message: Message<'static>, missing_key: io::Error) -> io::Result<Message<'static>> {
    TempFile::seal_all();
    let keys = SecretKey::all_unlocked();
    let ring = TheRing {
        secret_keys: keys.iter().map(|secret| &secret.key).collect(),
        decrypt_options: DecryptionOptions::new().enable_gnupg_aead().set_seipdv1_read_mode(Seipdv1ReadMode::Streaming),
        ..TheRing::default()
    };
    match message.decrypt_the_ring(ring, true) {
        Ok((message, _)) => Ok(message),
        Err(Error::MissingKey) => Err(missing_key),
        Err(error) => Err(damaged(error)),
    }
}

fn missing_key(session_keys: &[Esk]) -> io::Error {
    let recipient = |session_key: &Esk| match session_key {
        Esk::PublicKeyEncryptedSessionKey(packet) => match packet.fingerprint() {
            Ok(Some(fingerprint)) => Some(shown_id(fingerprint.as_bytes())),
            _ => packet.id().ok().map(|id| shown_id(id.as_ref())),
        },
        Esk::SymKeyEncryptedSessionKey(_) => None,
    };
    let ids: Vec<String> = session_keys.iter().filter_map(recipient).collect();
    if ids.is_empty() {
        return io::Error::other("it is encrypted with a passphrase alone; ask its sender to encrypt it to your key");
    }
    io::Error::other(format!(
        "it is encrypted to the key {}, and no key in `decrypt_with` opens it; \
         name that secret key under `pgp` on the `read` stage",
        ids.join(" and the key ")
    ))
}

fn damaged(cause: impl fmt::Display) -> io::Error {
    let mut cause = cause.to_string();
    if cause.contains("unexpected trailing packet") {
        cause = "more follows its end, as when several OpenPGP messages are joined".to_owned();
    }
    io::Error::other(format!("it is cut short, damaged or altered ({cause}); have it sent again"))
}

/// The bytes of the file. The parser stops at the end of the first armour, so this looks for any other message.
#[derive(Clone)]
struct Stored(Arc<Mutex<StoredState>>);

struct StoredState {
    reader: Metered<Box<dyn Read + Send>>,
    /// The last bytes that were read, in which the start of an armour may have begun.
    recent: Vec<u8>,
    armors: usize,
    /// Whether there are bytes that no text has, and with which every binary message states its versions.
    has_binary: bool,
    /// Why the file could not be read.
    failure: Option<io::Error>,
}

impl Stored {
    fn new(reader: Metered<Box<dyn Read + Send>>) -> Stored {
        Stored(Arc::new(Mutex::new(StoredState {
            reader,
            recent: Vec::new(),
            armors: 0,
            has_binary: false,
            failure: None,
        })))
    }

    fn state(&self) -> MutexGuard<'_, StoredState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn require_one_message(mut self) -> io::Result<()> {
        io::copy(&mut self, &mut io::sink())?;
        let state = self.state();
        if state.armors > 1 || state.has_binary {
            return Err(io::Error::other("it holds several OpenPGP messages; have each sent in a file of its own"));
        }
        Ok(())
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stored")
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let StoredState { reader, recent, armors, has_binary, failure } = &mut *self.state();
        let count = reader.read(buffer).inspect_err(|error| {
            *failure = Some(io::Error::new(error.kind(), error.to_string()));
        })?;
        *has_binary = *has_binary || buffer[..count].iter().any(|byte| (1..=6).contains(byte));
        recent.extend_from_slice(&buffer[..count]);
        *armors += memchr::memmem::find_iter(recent, ARMOR_START).count();
        recent.drain(..recent.len().saturating_sub(ARMOR_START.len() - 1));
        Ok(count)
    }
}

/// Rewords the errors of reading a message.
struct Content<'a>(&'a mut Message<'static>);

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(damaged)
    }
}
