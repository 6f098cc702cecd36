//! One job on many machines: each shard reads a share of the input, and the merge publishes as a single run would.
//!
//! Both are ordinary runs of the same plan, in which the stages of the other side are replaced by stand-ins. In a
//! shard, the stand-ins record the rows that reach them in the shard's file. In the merge, they play the files back in
//! shard order, which is source order.

mod audit;
mod cut;
mod file;
mod identity;
mod merge;
mod part;
mod part_files;
mod placement;
mod share;

use std::fmt;
use std::str::FromStr;

pub use self::merge::merge;
pub use self::part::run;
pub use self::part_files::OutputLayout;
pub use self::placement::{Side, sides};

const MAX_SHARDS: u64 = 100_000;

/// One of several shards, written as `number/of`. Numbers begin at 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    number: u64,
    of: u64,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let shard = text
            .split_once('/')
            .and_then(|(number, of)| Some(Shard { number: number.trim().parse().ok()?, of: of.trim().parse().ok()? }));
        shard
            .filter(|shard| (1..=shard.of).contains(&shard.number) && shard.of <= MAX_SHARDS)
            .ok_or_else(|| format!("write it as K/N, with K from 1 to N and N at most {MAX_SHARDS}, such as 1/8"))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.of)
    }
}
