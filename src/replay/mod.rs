//! Feeding reject files back: finding them, reading and changing their records, and planning a run that reads them in
//! place of their sources.

mod change;
mod find;
mod marks;
mod reject_file;
mod round;
mod runs;
mod scan;
mod shapes;
mod spreadsheet;

pub use self::change::{Change, Edit, FieldEdit};
pub use self::find::{Nights, find};
pub use self::reject_file::{Reject, RejectFile};
pub use self::round::{Options, Pending, Round};
pub use self::runs::Replay;
pub use self::shapes::Shapes;
