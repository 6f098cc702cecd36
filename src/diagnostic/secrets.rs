//! Values that no message may repeat. Each is noted where it is read, and masked where messages leave the process.

use std::borrow::Cow;
use std::sync::{PoisonError, RwLock};

/// Masking a shorter value would garble messages and hide nothing.
const MIN_LENGTH: usize = 4;
const TELLTALES: [&str; 9] = ["PASS", "SECRET", "TOKEN", "KEY", "SALT", "CREDENTIAL", "AUTH", "URL", "DSN"];

static SECRETS: RwLock<Vec<(String, String)>> = RwLock::new(Vec::new());

pub fn keep_secret(value: &str, shown_as: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if value.len() >= MIN_LENGTH && secrets.iter().all(|(known, _)| known != value) {
        secrets.push((value.to_owned(), shown_as.to_owned()));
    }
}

/// Whether the name of a variable or parameter says that its value is a secret.
pub fn sounds_secret(name: &str) -> bool {
    TELLTALES.iter().any(|word| name.to_ascii_uppercase().contains(word))
}

pub fn masked(text: &str) -> Cow<'_, str> {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().fold(
        text.into(),
        |text, (value, shown_as)| if text.contains(value) { text.replace(value, shown_as).into() } else { text },
    )
}
