//! Gives the loads further down the keys of the snapshot that they have asked for.

use std::sync::Arc;

use super::plan::{CapturePlan, Side};
use crate::batch::{Batch, Field};
use crate::diagnostic::Result;
use crate::operator::{KeyGroup, KeyReader, SnapshotKeys, StageContext};

pub struct KeyRequest {
    keys: Arc<SnapshotKeys>,
    /// The positions of the wanted columns among those of the changes.
    positions: Vec<usize>,
    /// One for each reject link above the input.
    readers: Vec<KeyReader>,
    context: StageContext,
}

impl KeyRequest {
    pub fn all(plan: &CapturePlan, context: &StageContext) -> Vec<KeyRequest> {
        let request = |keys: Arc<SnapshotKeys>| {
            let positions = keys.positions();
            let fields: Vec<Field> = positions.iter().map(|&position| plan.fields[position].clone()).collect();
            KeyRequest {
                keys,
                positions,
                readers: KeyReader::for_each_loss(&fields, context),
                context: context.clone(),
            }
        };
        plan.snapshot.requests().into_iter().map(request).collect()
    }

    /// Notes the rejects of the loss at `position`.
    pub fn add_rejects(&self, position: usize, rejected: &Batch) -> Result {
        let keys = self.readers[position].read(rejected, &self.context);
        self.keys.add(KeyGroup::Changed, keys.read, true, &self.context)
    }

    /// Notes some rows of one of the two links.
    pub fn add(&self, group: KeyGroup, side: &Side, batch: Batch, has_deletes: bool) -> Result {
        let all = side.output.columns(&batch);
        let columns = self.positions.iter().map(|&position| all[position].clone()).collect();
        self.keys.add(group, Batch { columns, ..batch }, has_deletes, &self.context)
    }
}
