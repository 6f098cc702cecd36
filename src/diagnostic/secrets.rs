//! Values that no message may repeat. Each is noted where it is read, and masked where messages leave the process.

use std::borrow::Cow;
use std::sync::{PoisonError, RwLock};

use regex::Regex;

/// Masking a shorter value would garble messages and hide nothing.
const MIN_LENGTH: usize = 4;
const TELLTALES: [&str; 10] =
    ["PASSW", "PASSPHRASE", "_PASS_", "_PWD_", "SECRET", "TOKEN", "_SALT_", "CREDENTIAL", "API_KEY", "ACCESS_KEY"];

static SECRETS: RwLock<Vec<(String, String)>> = RwLock::new(Vec::new());

pub fn keep_secret(value: &str, shown_as: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if value.len() >= MIN_LENGTH && secrets.iter().all(|(known, _)| known != value) {
        secrets.push((value.to_owned(), shown_as.to_owned()));
    }
}

fn sounds_secret(name: &str) -> bool {
    let words = format!("_{}_", name.trim_start_matches("env:").to_ascii_uppercase());
    TELLTALES.iter().any(|word| words.contains(word)) && words != "_PWD_"
}

/// Notes a variable or parameter whose name says that it is a secret, and the password in any URL.
pub fn keep_if_secret(name: &str, value: &str) {
    if sounds_secret(name) {
        keep_secret(value, &format!("${{{name}}}"));
    }
    url_password(value).into_iter().for_each(|password| keep_secret(password, "***"));
}

fn url_password(text: &str) -> Option<&str> {
    let (credentials, _) = text.split_once("://")?.1.rsplit_once('@')?;
    credentials.split_once(':').map(|(_, password)| password)
}

/// Whether a parameter must not be stored.
pub fn is_secret(name: &str, value: &str) -> bool {
    sounds_secret(name) || url_password(value).is_some() || masked(value) != value
}

/// A file's text with stars over what looks like a secret, for showing its lines. Every offset stays as it is.
pub fn blanked(text: &str) -> String {
    let mut shown = text.to_owned();
    for pattern in
        [r#"([\w-]+)["']?\s*[=:]\s*(?:"((?:[^"\\\n]|\\.)*)|'([^'\n]*)|([^\s{\[,]+))"#, r"(:)//[^:/\s]*:(\S*)@"]
    {
        for found in Regex::new(pattern).iter().flat_map(|own| own.captures_iter(text)) {
            let value = found.iter().skip(2).flatten().next().filter(|own| !own.as_str().starts_with("${"));
            if let Some(value) = value.filter(|_| &found[1] == ":" || sounds_secret(&found[1])) {
                shown.replace_range(value.range(), &"*".repeat(value.len()));
            }
        }
    }
    shown
}

pub fn masked(text: &str) -> Cow<'_, str> {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().fold(
        text.into(),
        |text, (value, shown_as)| if text.contains(value) { text.replace(value, shown_as).into() } else { text },
    )
}
