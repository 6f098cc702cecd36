//! The values of a job's parameters, and filling `${name}` and `${env:NAME}` into text.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::diagnostic::{ConfigError, keep_if_secret};

#[derive(Debug, Clone, Default)]
pub struct Params {
    pub values: Vec<(String, String)>,
    /// The time at which the run began, as a timestamp. Expressions treat it as one more constant.
    pub now: i64,
    pub asked: Arc<Mutex<ParamUsage>>,
}

/// Records whether the job's expressions read the clock, and which parameters they read.
#[derive(Debug, Clone, Default)]
pub struct ParamUsage {
    pub clock: bool,
    pub values: BTreeMap<String, String>,
}

impl Params {
    pub fn asked(&self) -> MutexGuard<'_, ParamUsage> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read_clock(&self) -> i64 {
        self.asked().clock = true;
        self.now
    }

    /// Looks up the name that stands between `${` and `}`.
    pub fn value(&self, name: &str) -> Result<String, ConfigError> {
        if let Some(variable) = name.strip_prefix("env:") {
            let value = std::env::var(variable)
                .map_err(|_| ConfigError::new(format!("the environment variable `{variable}` is not set")))?;
            keep_if_secret(name, &value);
            return Ok(value);
        }
        match self.values.iter().find(|(declared, _)| declared == name) {
            Some((_, value)) => Ok(value.clone()),
            None if self.values.is_empty() => Err(ConfigError::new(format!("unknown parameter `{name}`"))
                .help("declare it under [params], in the file that has this stage")),
            None => {
                Err(ConfigError::unknown("parameter", name, self.values.iter().map(|(declared, _)| declared.as_str())))
            }
        }
    }

    /// Escapes text so that it stays as it is when parameters are filled in.
    pub fn escape(text: &str) -> String {
        text.replace("${", "$${")
    }

    pub fn fill(&self, text: &str) -> Result<String, ConfigError> {
        Params::fill_with(text, |name| self.value(name))
    }

    /// Replaces each `${name}` with what `value` returns for it. That value is not scanned again. `$${` stands for a
    /// plain `${`.
    pub fn fill_with(
        text: &str,
        mut value: impl FnMut(&str) -> Result<String, ConfigError>,
    ) -> Result<String, ConfigError> {
        Params::fill_at(text, |name, _| value(name))
    }

    /// Returns the names that `text` refers to, each with the range that its value takes in the filled text.
    pub fn references(text: &str, value: impl Fn(&str) -> String) -> Vec<(String, Range<usize>)> {
        let mut references = Vec::new();
        let filled = Params::fill_at(text, |name, start| {
            let value = value(name);
            references.push((name.to_owned(), start..start + value.len()));
            Ok(value)
        });
        filled.map(|_| references).unwrap_or_default()
    }

    /// Fills in `text`, calling `value` with each name and the length of the result so far.
    fn fill_at(
        mut text: &str,
        mut value: impl FnMut(&str, usize) -> Result<String, ConfigError>,
    ) -> Result<String, ConfigError> {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${") {
            filled.push_str(before);
            if before.ends_with('$') {
                filled.push('{');
                text = after;
            } else {
                let unclosed = || ConfigError::new("a `${` is never closed").help("write `$${` for a plain one");
                let (name, after) = after.split_once('}').ok_or_else(unclosed)?;
                filled.push_str(&value(name.trim(), filled.len())?);
                text = after;
            }
        }
        Ok(filled + text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_filled_in_once() {
        let params = Params { values: vec![("a".into(), "${b}".into())], ..Params::default() };
        assert_eq!(params.fill("$5 ${a}/$${a}").unwrap(), "$5 ${b}/${a}");
        assert!(params.fill("${a").is_err());
        assert!(params.fill("${b}").is_err());
    }
}
