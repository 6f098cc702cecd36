//! Lets a source send the rows of a long group before it has seen the group's trailer.
//!
//! A trailer may reject its whole group, so the group's chunks wait for it. If that is the trailer of a large file, all
//! of the file would go to disk and be decoded twice, and no other stage could work meanwhile. Since such a group is
//! nearly always sound, a *speculative* pass presumes that it is. If it is not, or if the pass fails for any other
//! reason, the pass is discarded and the job runs again without speculation. The results are therefore the same.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::diagnostic::{Result, RunError};
use crate::hierarchy::verdicts::Verdicts;

/// Is shared by the sources of a pass that can be discarded without a trace.
#[derive(Debug, Default)]
pub struct Speculation {
    is_used: AtomicBool,
}

impl Speculation {
    /// Whether any group has been presumed sound.
    pub fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }
}

/// The open groups of one file that are presumed sound, by the lines of their headers.
#[derive(Default)]
pub struct PresumedGroups(Vec<u64>);

impl PresumedGroups {
    pub fn add(&mut self, group: u64, speculation: &Speculation) {
        speculation.is_used.store(true, Relaxed);
        self.0.push(group);
    }

    pub fn contains(&self, group: u64) -> bool {
        self.0.contains(&group)
    }

    /// Ends the pass if one of the groups has been rejected.
    pub fn confirm(&self, verdicts: &Verdicts) -> Result {
        if self.0.iter().any(|group| verdicts.contains_key(group)) {
            return Err(RunError::new("a group was rejected after some of its rows had been sent on"));
        }
        Ok(())
    }

    /// Forgets the groups that have ended.
    pub fn retain(&mut self, open: &[u64]) {
        self.0.retain(|group| open.contains(group));
    }
}
