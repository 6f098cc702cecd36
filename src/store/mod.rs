//! Holds rows within a memory budget: hash tables, queues and a sorter, which spill to temporary files.

mod budget;
mod codec;
mod hash_set;
mod item;
mod key;
mod key_table;
mod line_page;
mod log;
mod paged;
mod partitions;
mod record_set;
mod seal;
mod shuffle;
mod sorter;
mod spool;
mod temp_file;

pub use budget::{Reservation, Store};
pub use codec::{BatchBuilder, RowCodec, RowUsage, decode_columns, put_comparable, put_value, put_values, take_value};
pub use hash_set::PagedHashSet;
pub use item::Item;
pub use key::{SortKey, identity_keys, put_ordered, put_source_key, rows_by_partition, sort_keys};
pub use key_table::{ABSENT, KeyTable};
pub use line_page::LinePage;
pub use log::{Cursor, Log};
pub use paged::{Heap, PagedVec, Pager};
pub use partitions::Partitions;
pub use record_set::{PageId, RecordSet};
pub use shuffle::{Entries, Shuffle};
pub use sorter::{EntryBlock, Sorted, SortedBlock, Sorter};
pub use spool::{Block, RowQueue, Spool};
pub use temp_file::TempFile;
