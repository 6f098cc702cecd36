//! Errors that end a run.

use std::fmt;
use std::io;
use std::path::Path;

pub type Result<T = (), E = RunError> = std::result::Result<T, E>;

/// An error that ends a run. Its constructors mask any secrets in the message, and any values of encrypted records.
#[derive(Debug, Clone)]
pub enum RunError {
    /// The message tells the person who runs the job what went wrong and what to do about it.
    Cause(String),
    /// A bad row ended the run, because the job says that such a row must, or because the file cannot be read past it.
    Row(String),
    /// Another stage failed first, and its error has the cause.
    Aborted,
}

impl RunError {
    pub fn new(message: impl Into<String>) -> Self {
        RunError::Cause(super::masked(&super::without_values(&message.into())).into_owned())
    }

    /// Makes this the cause of a failure to write the file at `path`.
    pub fn in_writing(self, path: &Path) -> Self {
        match self {
            RunError::Cause(cause) => RunError::new(format!("cannot write {}: {cause}", path.display())),
            other => other,
        }
    }

    pub fn of_row(message: String) -> Self {
        RunError::Row(super::masked(&super::without_values(&message)).into_owned())
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            RunError::Cause(message) | RunError::Row(message) => message,
            RunError::Aborted => "the run was stopped",
        })
    }
}

/// Gives an I/O error the path that it lacks: `cannot read in.csv: No such file or directory`.
pub trait IoContext<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| RunError::new(format!("cannot {verb} {}: {error}", path.display())))
    }
}
