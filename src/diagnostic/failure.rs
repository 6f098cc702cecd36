//! Errors that end a run.

use std::fmt;
use std::io;
use std::path::Path;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug, Clone)]
pub enum Failure {
    /// What went wrong and what to do about it, in words for the operator.
    Cause(String),
    /// The same, where the job says that a row like this one ends the run.
    Row(String),
    /// Another stage failed first and has the cause.
    Aborted,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Failure::Cause(super::masked(&message.into()).into_owned())
    }

    pub fn of_row(message: String) -> Self {
        Failure::Row(super::masked(&message).into_owned())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Failure::Cause(message) | Failure::Row(message) => message,
            Failure::Aborted => "the run was stopped",
        })
    }
}

/// Gives an I/O error the path that it lacks: `cannot read in.csv: No such file or directory`.
pub trait IoContext<T> {
    fn cannot(self, verb: &str, path: &Path) -> Outcome<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> Outcome<T> {
        self.map_err(|error| Failure::new(format!("cannot {verb} {}: {error}", path.display())))
    }
}
