//! OpenPGP messages: decrypting, verifying, encrypting and signing. This module knows nothing of paths or jobs.
//!
//! The secret keys that a job names join one key ring for the process. A reject file and its side files can therefore be
//! opened by their paths alone, wherever they are needed.

mod certificate;
mod decrypt;
mod encrypt;
mod secret_key;
mod verify;

use std::path::Path;

use pgp::composed::PublicOrSecret;

pub use self::certificate::Certificate;
pub use self::decrypt::decrypt;
pub use self::encrypt::Encryption;
pub use self::secret_key::SecretKey;
pub use self::verify::Protection;
use super::layers::ARMOR_START;
use crate::config;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

fn read_key_file(path: &Path) -> Result<Vec<u8>, String> {
    config::read_bytes(path).map_err(|error| format!("cannot read the key file {}: {error}", path.display()))
}

/// Parses the keys of a file, which is binary or has any number of armoured blocks.
fn parse_keys(bytes: &[u8], path: &Path) -> Result<Vec<PublicOrSecret>, String> {
    // The parser's own message may quote a secret key.
    let no_key = || format!("{} is not an OpenPGP key file, as `gpg --export` writes one", path.display());
    let mut starts: Vec<usize> = memchr::memmem::find_iter(bytes, ARMOR_START).collect();
    if starts.is_empty() {
        starts.push(0);
    }
    let mut keys = Vec::new();
    for (position, &start) in starts.iter().enumerate() {
        let block = &bytes[start..starts.get(position + 1).copied().unwrap_or(bytes.len())];
        for key in PublicOrSecret::from_reader_many(block).map_err(|_| no_key())?.0 {
            keys.push(key.map_err(|_| no_key())?);
        }
    }
    if keys.is_empty() { Err(no_key()) } else { Ok(keys) }
}
