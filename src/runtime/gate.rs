//! Stands in front of an output stage, and keeps out the rows that must not be delivered: those that an earlier run
//! has delivered, and those of broken units. A stage that mixes units has a gate too, for the latter.

use std::sync::Arc;

use crate::batch::{Batch, RecordId};
use crate::diagnostic::Result;
use crate::job::{InputRole, PlannedStage, UnitMixing};
use crate::operator::{StageContext, Units};
use crate::store::{RecordSet, RowCodec};

pub struct Gate {
    stage: usize,
    /// The inputs that bring the stage's rows.
    pub ports: Vec<usize>,
    /// Whether the run adds to an earlier one, so that only some of its rows are new.
    takes_only_new: bool,
    units: Option<Arc<Units>>,
    /// The broken units whose rows enter all the same.
    exempt: RecordSet,
    /// Whether the stage's earlier refusals are repeated as their rows come. A stage that mixes units may hold rows, so
    /// its outlet does that.
    repeats_refusals: bool,
    /// The codec for the rows of the stage's reject link.
    codec: RowCodec,
    /// Whether the stage passes on the rows that it has delivered, as `load` does.
    passes_on: bool,
    /// The records whose refused rows have been rejected again.
    repeated: RecordSet,
}

/// A part of a batch, and what is to become of it.
pub enum GatedRows {
    Admitted(Batch),
    /// The stage refused these rows in an earlier pass.
    Refused(Batch),
    /// This row skips the stage, so that the later stage which rejects it can do so again.
    Bypassed(Batch),
    /// These rows go no further, and count as dropped.
    Stopped(Batch),
}

impl Gate {
    /// Returns `None` for a stage that all rows may enter.
    pub fn new(index: usize, stage: &PlannedStage, context: &StageContext) -> Option<Gate> {
        let takes_only_new = context.adds_to_earlier_run() && stage.bound.delivers;
        let units = context.units.clone().filter(|_| stage.needs_whole_units());
        let is_gated = |role: InputRole| match stage.unit_mixing {
            Some(UnitMixing::SecondLink) => role.is_reference(),
            _ => role.passes_on(),
        };
        let source_of = |(file, _): RecordId| context.files[file as usize].source;
        let exempt = match (&units, stage.unit_mixing) {
            (Some(units), Some(UnitMixing::Window)) => units.counted_by_windows(index, source_of),
            _ => RecordSet::default(),
        };
        (takes_only_new || units.is_some()).then(|| Gate {
            stage: index,
            ports: (0..stage.inputs.len()).filter(|&port| is_gated(stage.inputs[port].role)).collect(),
            takes_only_new,
            units,
            exempt,
            repeats_refusals: stage.is_output(),
            codec: reject_codec(stage, context),
            passes_on: stage.bound.delivers && stage.bound.main.is_some(),
            repeated: RecordSet::default(),
        })
    }

    /// Divides a batch into parts by what is to become of them, keeping the order of the rows.
    pub fn divide(&mut self, mut batch: Batch) -> Result<Vec<GatedRows>> {
        let mut parts = Vec::new();
        if self.takes_only_new {
            let new_rows = Batch::rows_where(&batch.rows, |row| is_new(&batch, row as usize));
            parts.push(GatedRows::Stopped(batch.select(Batch::rows_except(&batch.rows, &new_rows))));
            batch.rows = new_rows;
        }
        let Some(units) = self.units.clone() else {
            if !batch.rows.is_empty() {
                parts.push(GatedRows::Admitted(batch));
            }
            return Ok(parts);
        };
        let is_broken = |row: &u32| units.is_broken(&batch.chunk, batch.origins[*row as usize]);
        // Each row of a broken unit is a part by itself.
        for rows in batch.rows.chunk_by(|a, b| !is_broken(a) && !is_broken(b)) {
            let part = batch.select(rows.to_vec());
            if units.is_in_any(&batch.chunk, batch.origins[rows[0] as usize], &self.exempt) {
                parts.push(GatedRows::Admitted(part));
            } else if is_broken(&rows[0]) {
                parts.push(self.stop(&units, batch.record(rows[0] as usize).id(), part)?);
            } else {
                units.note_output(&part);
                parts.push(GatedRows::Admitted(part));
            }
        }
        Ok(parts)
    }

    fn stop(&mut self, units: &Units, record: RecordId, row: Batch) -> Result<GatedRows> {
        units.note_stopped(record);
        if !self.repeats_refusals {
            return Ok(GatedRows::Stopped(row));
        }
        Ok(match units.refused(self.stage, record, &self.codec)? {
            Some(refused) if self.repeated.insert(record) => GatedRows::Refused(refused),
            None if self.passes_on => GatedRows::Bypassed(row),
            _ => GatedRows::Stopped(row),
        })
    }
}

/// Returns the codec for the rows of a stage's reject link.
pub fn reject_codec(stage: &PlannedStage, context: &StageContext) -> RowCodec {
    context.codec(stage.reject_port().map_or(Vec::new(), |port| stage.bound.ports[port].link.schema.types()))
}

/// Whether a row has not been delivered yet. The rows of context records, and of files that are read whole again, went
/// out with the earlier run.
fn is_new(batch: &Batch, row: usize) -> bool {
    let line = batch.record(row).line;
    batch.file(row).is_none_or(|file| file.excerpt.as_ref().is_some_and(|excerpt| !excerpt.mark(line).is_context))
}
