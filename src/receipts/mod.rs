//! What an append target has had, so that no input is appended to it twice.
//!
//! A target's [`Ledger`] holds a [`Receipt`] for each input. Before a run, the first bytes of each input give a few
//! [keys](Head), by which the ledger finds the receipts that could be of this input or of its start. Only if there are
//! any is the input read beforehand, and [compared](Delivered::compare) with them.

mod admission;
mod cut_copy;
mod delivered;
mod file_ledger;
mod head;
mod ledger;
mod lineage;
mod marker;
mod receipt;
mod side_file;

pub use admission::{Admission, Admissions, Screen};
pub use delivered::{Delivered, OnResend, Repeat};
pub use file_ledger::{AppendedFiles, FileLedger};
pub use head::Head;
pub use ledger::Ledger;
pub use marker::Marker;
pub use receipt::Receipt;
