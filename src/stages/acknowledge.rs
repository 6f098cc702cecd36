//! Tells an EDI partner what was accepted and what was rejected.
//!
//! ```text
//! ST*850*0002~            AK2*850*0002~
//! BEG*00*SA*A2~        →  AK3*PO1*3**8~
//! PO1*1*x*EA~             AK4*2**6*x~
//! SE*4*0002~              AK5*R*5~
//! ```
//!
//! The stage observes every reject link of its source, and sorts their faults by record. When those links have ended,
//! it merges the faults with the reader's log of companions, which has all envelopes and all that is in a transaction.

use std::path::PathBuf;

use ahash::AHashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::{Batch, Chunk, Reason, Record, RecordId, RecordTypeId, Schema, code, reasons_in};
use crate::diagnostic::{Result, RunError, Spanned};
use crate::format::{Acknowledger, Fault, Miscount};
use crate::hierarchy::companion::Companion;
use crate::hierarchy::record_types::RecordTypes;
use crate::hierarchy::tree::Hierarchy;
use crate::io::template::Template;
use crate::io::{Draft, Numbering, OutputId, OutputRole};
use crate::operator::{
    Binder, BoundStage, Emitter, Granularity, Link, NextInput, Operator, StageConfig, StageContext, TargetKeys, Wiring,
    WritePgp,
};
use crate::store::{Cursor, Sorted, Sorter};

/// The most faults of one record that are kept. A record has more only if many of its rows are rejected.
const MAX_FAULTS: usize = 1000;

/// Writes the 997, 999 or CONTRL for each interchange of an X12 or EDIFACT source. A transaction counts as rejected if
/// any stage has rejected a part of it. The stage takes no rejects, so the job still needs its reject file. See
/// [EDI](edi.md#acknowledgements).
///
/// ```toml
/// [[stage]]
/// name = "answer"
/// type = "acknowledge"
/// of = "input"
/// path = "out/{@name}.ack"
/// control_numbers = "state/control_numbers.jsonl"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acknowledge {
    /// The name of the `read` stage.
    of: Spanned<String>,
    /// The file to write. With `{@name}` or the source's captures, each input file gets an answer of its own.
    path: Spanned<String>,
    /// For X12: `"997"` or `"999"`. Unless it is given, a group gets a 999 if its version names an implementation guide
    /// of 5010 or later, and otherwise a 997.
    kind: Option<Spanned<String>>,
    /// The file that remembers the control numbers that have been used. It is made if it is missing.
    control_numbers: Spanned<String>,
    /// The lowest control number to use, for going on from another system's.
    first_control_number: Option<Spanned<u64>>,
    /// The keys that [encrypt and sign](encryption.md) the file.
    pgp: Option<Spanned<WritePgp>>,
}

impl StageConfig for Acknowledge {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::LossesOf(&self.of)
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let source = binder.named_source?;
        let spec = &mut binder.catalog.sources[source];
        spec.is_acknowledged = true;
        let acknowledger = spec.settings.format.acknowledger(self.kind.as_deref().map(String::as_str));
        let acknowledger =
            binder.keep(acknowledger.map_err(|error| error.at(self.kind.as_ref().unwrap_or(&self.of).span)));
        let numbering = binder.keep(Numbering::bind(&self.control_numbers, self.first_control_number.as_ref()));
        let keys = TargetKeys { path: &self.path, pgp: self.pgp.as_ref() };
        let template = binder.target_by_file(keys, &Link { sources: vec![source], ..Link::default() }, false)?;
        let acknowledger = acknowledger?;
        let numbering = numbering?;
        let start = move |context: StageContext| {
            let faults = Sorter::new(&context.store);
            Ok(AcknowledgeOperator { context, source, acknowledger, template, numbering, faults })
        };
        Some(BoundStage::operator(Granularity::Everything, start).looking_at(&[]))
    }
}

struct AcknowledgeOperator {
    context: StageContext,
    source: usize,
    acknowledger: Box<dyn Acknowledger>,
    template: Template,
    numbering: Numbering,
    /// Each fault as JSON, by the record that it is to come with.
    faults: Sorter,
}

fn sort_key((file, line): RecordId) -> [u8; 16] {
    (u128::from(file) << 64 | u128::from(line)).to_be_bytes()
}

/// The fault that a reason of the record at `origin` stands for, and the record that it is to come with.
fn fault_of(types: &RecordTypes, chunk: &Chunk, origin: u32, reason: Reason<'_>) -> Option<(RecordId, Fault)> {
    let hierarchy = &types.hierarchy;
    let field_name = String::from_utf8_lossy(reason.field);
    let field_of = |record: &Record| {
        let shape = &types.types.get(usize::from(record.kind))?.shape;
        let field = shape.specs.iter().position(|spec| Schema::same_name(&spec.name, &field_name))?;
        Some((shape.positions[field], shape.specs[field].value_format.kind().is_time()))
    };
    // A later stage may blame a column that the row has from a header. The envelopes are not at fault for that.
    let headers = chunk.lineage(origin).skip(1).take_while(|&index| !hierarchy.is_envelope(chunk.record(index).kind));
    let mut records = [origin].into_iter().chain(headers).map(|index| chunk.record(index));
    let record = records.find(|record| field_of(record).is_some()).unwrap_or(chunk.record(origin));
    let (position, is_time) = field_of(record).unwrap_or_default();
    let record_type = hierarchy.types.get(usize::from(record.kind))?;
    let closes_envelope =
        record_type.is_trailer && record_type.parent.is_some_and(|header| hierarchy.is_envelope(header));
    let is_in_trailer = closes_envelope && !record.place.is_orphan();
    let [code, value] = [reason.code, reason.value].map(|text| String::from_utf8_lossy(text).into_owned());
    let line = if is_in_trailer { chunk.parent_line(record) } else { record.line };
    let miscount = miscount_of(hierarchy, record.kind, &code, &value);
    Some(((record.file, line), Fault { code, position, is_time, value, is_in_trailer, miscount }))
}

/// The records that a header's group lacks or has too many of. A wrong count's `value` is a number and a type's name.
fn miscount_of(hierarchy: &Hierarchy, header: RecordTypeId, code: &str, value: &str) -> Option<Miscount> {
    let mut children = hierarchy.kinds().filter(|&kind| hierarchy.get(kind).parent == Some(header));
    let missing = |kind| Miscount::Missing { tag: hierarchy.get(kind).tag.clone() };
    match code {
        code::MISSING_TRAILER if !hierarchy.is_envelope(header) => {
            children.find(|&kind| hierarchy.get(kind).is_trailer).map(missing)
        }
        code::WRONG_COUNT => {
            let (count, name) = value.split_once(' ')?;
            let count: u64 = count.parse().ok()?;
            let kind = children.find(|&kind| hierarchy.get(kind).name == name)?;
            let exceeded = hierarchy.get(kind).max_count.filter(|&allowed| count > allowed);
            let is_loop = hierarchy.get(kind).has_children;
            Some(exceeded.map_or_else(|| missing(kind), |allowed| Miscount::Surplus { kind, allowed, is_loop }))
        }
        _ => None,
    }
}

impl Operator for AcknowledgeOperator {
    fn next_input(&self, _: usize) -> NextInput {
        NextInput::Any
    }

    fn push(&mut self, _: usize, batch: Batch, _: &mut dyn Emitter) -> Result {
        let source = &self.context.sources[self.source];
        let Some(types) = source.record_types() else { return Ok(()) };
        let is_own = |&row: &usize| batch.file(row).is_some_and(|file| file.source == self.source);
        for row in batch.rows.iter().map(|&row| row as usize).filter(is_own) {
            let origin = batch.origins[row];
            let lineage = batch.chunk.lineage(origin).map(|index| batch.chunk.record(index));
            let unit = lineage.filter(|record| types.hierarchy.get(record.kind).is_whole).last();
            let is_fault = |reason: &Reason<'_>| {
                let is_consequence =
                    [code::GROUP_REJECTED, code::PARENT_REJECTED].map(str::as_bytes).contains(&reason.code);
                // A later stage that rejects the row of an outer envelope does not keep its transactions back.
                !is_consequence && (reason.stage == source.name.as_bytes() || unit.is_some())
            };
            for reason in reasons_in(batch.reasons_of(row)).filter(is_fault) {
                // The header of the unit learns of it too, since a job may make a unit of several transactions.
                let of_unit =
                    unit.map(|header| (header.id(), Fault { code: code::GROUP_REJECTED.into(), ..Fault::default() }));
                for (record, fault) in fault_of(types, &batch.chunk, origin, reason).into_iter().chain(of_unit) {
                    let fault = serde_json::to_vec(&fault).unwrap_or_default();
                    // The links end in any order, so the fault is part of the key.
                    self.faults.push(&[&sort_key(record)[..], &fault].concat(), b"")?;
                }
            }
        }
        Ok(())
    }

    /// A replay writes nothing, because the partner has had the answer to its interchange.
    fn finish(&mut self, _: &mut dyn Emitter) -> Result {
        if self.context.adds_to_earlier_run() {
            return Ok(());
        }
        let mut faults = self.faults.finish()?;
        let mut log = self.context.companions[self.source].cursor();
        let mut numbers = self.context.control_numbers(&self.numbering)?;
        let mut outputs = self.context.outputs();
        let mut opened: AHashMap<PathBuf, OutputId> = AHashMap::new();
        for index in self.context.sources[self.source].files.clone() {
            let mut draft = self.answer(index as u32, &mut log, &mut faults)?;
            let file = &self.context.files[index];
            // A file that a retry passes over has had its answer, which knew of all its rejects.
            let is_due = draft.numbers() > 0 && !self.context.keeps_rejects_of(index);
            let Some(path) = self.template.for_file(file).filter(|_| is_due) else { continue };
            let path = path.map_err(|bad| RunError::new(format!("{}: {}", file.label, bad.message)))?;
            let output = match opened.get(&path) {
                Some(&output) => output,
                None => *opened.entry(path.clone()).or_insert(outputs.open(&path, OutputRole::Data)?),
            };
            outputs.put_rows(output, b"", draft.numbers())?;
            let issue = numbers.issue(&mut draft, "", self.context.provenance.now)?;
            draft.fill(&issue, |bytes| outputs.put(output, bytes))?;
        }
        outputs.finish()
    }
}

impl AcknowledgeOperator {
    /// Drafts the answer to one file, whose records are the next in `log`.
    fn answer(&mut self, file: u32, log: &mut Cursor, faults: &mut Sorted) -> Result<Draft> {
        let mut draft = Draft::new(&self.context.store);
        loop {
            let block = log.peek()?;
            let mut rest = block;
            let next = (!block.is_empty()).then(|| Companion::take(&mut rest));
            let Some(Companion { record, bytes, .. }) = next.filter(|next| next.record.file == file) else { break };
            self.acknowledger.add(&record, bytes, take_faults(faults, record.id())?, &mut draft);
            draft.spill()?;
            let length = block.len() - rest.len();
            log.advance(length);
        }
        self.acknowledger.finish(&mut draft);
        Ok(draft)
    }
}

/// Takes the distinct faults of a record. Those before it are of records that stand outside any transaction.
fn take_faults(faults: &mut Sorted, record: RecordId) -> Result<Vec<Fault>> {
    let wanted = sort_key(record);
    let mut found = Vec::new();
    let mut previous = Vec::new();
    while let Some((key, fault)) =
        faults.peek().and_then(|(key, _)| key.split_first_chunk()).filter(|(key, _)| **key <= wanted)
    {
        if *key == wanted && fault != previous && found.len() < MAX_FAULTS {
            fault.clone_into(&mut previous);
            found.extend(serde_json::from_slice::<Fault>(fault).ok());
        }
        faults.advance()?;
    }
    Ok(found)
}
