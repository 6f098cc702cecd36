//! Runs a `carry_forward`. Any thread can join the details of a batch to the headers in that batch. Only those that stand
//! before its first header are joined in order, since their header is in an earlier batch.

use std::sync::Arc;

use crate::batch::{Batch, Column, NO_PARENT, Placement, RecordId, RecordTypeId, Rejects, Text, Watermark, code};
use crate::diagnostic::{Result, quoted};
use crate::format::delimited::CellSplitter;
use crate::hierarchy::tree::{SKIPPED, UNKNOWN};
use crate::operator::{Count, Emitter, Fate, Operator, StageContext};
use crate::simd::{positions_of, prefetch};
use crate::workers::Pipeline;

/// A sound header, and its fields.
type Header = (RecordId, Vec<Column>);

pub struct CarryForwardOperator {
    carrier: Arc<Carrier>,
    pending: Pipeline<Pending>,
    /// The last header of the batches that have been sent, if it was sound.
    open: Option<Header>,
}

enum Pending {
    Rows(Box<Result<Carried>>),
    Watermark(Watermark),
}

/// A batch, with all that can be known of it by itself.
struct Carried {
    /// Only the rows before its first header are selected.
    batch: Batch,
    headers: Vec<u32>,
    /// Its last header, if that is sound.
    last_header: Option<Header>,
    details: Batch,
    rejects: Rejects,
}

pub struct Carrier {
    pub context: StageContext,
    pub source: usize,
    pub header: RecordTypeId,
    pub details: Vec<RecordTypeId>,
    pub tag: usize,
    pub column: usize,
    pub insert_at: usize,
    pub splitter: CellSplitter,
}

impl CarryForwardOperator {
    pub fn new(carrier: Carrier) -> CarryForwardOperator {
        let pending = Pipeline::new(&carrier.context.workers.for_streaming());
        CarryForwardOperator { carrier: Arc::new(carrier), pending, open: None }
    }

    fn send_pending(&mut self, pop: fn(&mut Pipeline<Pending>) -> Option<Pending>, out: &mut dyn Emitter) -> Result {
        while let Some(pending) = pop(&mut self.pending) {
            match pending {
                Pending::Rows(carried) => self.send((*carried)?, out)?,
                Pending::Watermark(watermark) => out.send_watermark(watermark)?,
            }
        }
        Ok(())
    }

    fn send(&mut self, carried: Carried, out: &mut dyn Emitter) -> Result {
        let Carried { batch, headers, last_header, details, mut rejects } = carried;
        let open_id = self.open.as_ref().map(|(id, _)| *id);
        let continued =
            Batch::rows_where(&batch.rows, |row| self.carrier.is_detail_of(open_id, &batch, row, &mut rejects));
        let sound_headers = rejects.survivors(&headers);
        out.count(Count::Headers, sound_headers.len() as u64);
        out.settle(Fate::Framing, &batch, &sound_headers)?;
        out.reject_from(&batch, rejects)?;
        if let Some((_, fields)) = &self.open {
            out.send(0, self.carrier.joined(&batch, &continued, fields, &vec![0; continued.len()]))?;
        }
        if !headers.is_empty() {
            self.open = last_header;
        }
        out.send(0, details)
    }
}

impl Operator for CarryForwardOperator {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        let carrier = self.carrier.clone();
        self.pending.submit(move || Pending::Rows(Box::new(carrier.carry(batch))));
        self.send_pending(Pipeline::pop_ready, out)
    }

    fn advance_watermark(&mut self, _: usize, watermark: Watermark, out: &mut dyn Emitter) -> Result {
        if watermark != Watermark::END {
            self.pending.push_done(Pending::Watermark(watermark));
        }
        self.send_pending(Pipeline::pop_ready, out)
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        self.send_pending(Pipeline::pop, out)
    }
}

impl Carrier {
    fn carry(&self, mut batch: Batch) -> Result<Carried> {
        let no_text = Text::default();
        let text = batch.columns[self.column].text().unwrap_or(&no_text);
        let mut rejects = Rejects::new(&self.context.name);
        let (mut headers, mut details) = self.find_headers_and_details(&batch);
        // If all rows are usual, those between the first header and a detail are earlier details or further headers.
        let after_first = headers.first().map_or(0, |first| first + 1);
        let mut positions: Vec<u32> = (0..).zip(&details).map(|(earlier, at)| at - after_first - earlier).collect();
        if batch.rows.len() < batch.positions() {
            for at in headers.iter_mut().chain(&mut details) {
                *at = batch.rows[*at as usize];
            }
        }
        let carried = self.splitter.split(&batch, text, &headers, |file| self.context.profile(file), &mut rejects)?;
        let last_header = headers.last().filter(|&&row| !rejects.has(row)).map(|&row| {
            let fields = carried.iter().map(|column| column.take(&[headers.len() as u32 - 1]));
            (batch.record(row as usize).id(), fields.collect())
        });

        let leading = batch.rows.partition_point(|row| headers.first().is_none_or(|first| row < first));
        let all_are_usual = rejects.is_empty() && leading + headers.len() + details.len() == batch.rows.len();
        if !all_are_usual {
            let mut seen = 0;
            let mut header = None;
            details.clear();
            positions.clear();
            for &row in &batch.rows[leading..] {
                if headers.get(seen) == Some(&row) {
                    seen += 1;
                    header = Some(batch.record(row as usize).id()).filter(|_| !rejects.has(row));
                } else if self.is_detail_of(header, &batch, row, &mut rejects) {
                    details.push(row);
                    positions.push(seen as u32 - 1);
                }
            }
        }
        let details = self.joined(&batch, &details, &carried, &positions);
        batch.rows.truncate(leading);
        Ok(Carried { batch, headers, last_header, details, rejects })
    }

    /// Finds the positions, among the selected rows, of the sound headers and of the usual details. A usual detail is
    /// of the first type listed and stands directly under its header. The loop does not branch on what a row is.
    fn find_headers_and_details(&self, batch: &Batch) -> (Vec<u32>, Vec<u32>) {
        const HEADER: u8 = 1;
        const DETAIL: u8 = 2;
        /// Another core wrote the records, so each is prefetched this many rows before its turn.
        const PREFETCH_DISTANCE: usize = 64;
        let records = &batch.chunk.records[..];
        let origins = &batch.origins[..];
        let header_kind = self.header;
        let usual_kind = self.details.first().copied().unwrap_or(UNKNOWN);
        // Until a header is seen, this is an index that no record has as its parent.
        let mut header = NO_PARENT - 1;
        let role = move |&row: &u32| {
            let index = origins[row as usize];
            if let Some(ahead) = records.get(index as usize + PREFETCH_DISTANCE) {
                prefetch(ahead);
            }
            let record = &records[index as usize];
            let kind = if record.place == Placement::Sound { record.kind } else { SKIPPED };
            header = std::hint::select_unpredictable(kind == header_kind, index, header);
            HEADER * u8::from(kind == header_kind) + DETAIL * u8::from((kind == usual_kind) & (record.parent == header))
        };
        let roles: Vec<u8> = batch.rows.iter().map(role).collect();

        (positions_of(&roles, HEADER), positions_of(&roles, DETAIL))
    }

    /// Whether a row is a detail of `header`, which is the latest header if that was sound. Any other row is rejected.
    #[inline]
    fn is_detail_of(&self, header: Option<RecordId>, batch: &Batch, row: u32, rejects: &mut Rejects) -> bool {
        let chunk = &batch.chunk;
        let index = batch.origins[row as usize];
        let record = batch.record(row as usize);
        let is_expected = self.details.contains(&record.kind);
        if is_expected
            && record.place == Placement::Sound
            && header.is_some()
            && chunk.enclosing(index, self.header).map(|ancestor| chunk.record(ancestor).id()) == header
        {
            return true;
        }
        let tag = batch.columns[self.tag].text().map_or(&[][..], |tags| tags.get(row as usize));
        match &self.context.sources[self.source].hierarchy {
            Some(hierarchy) if is_expected || record.kind == UNKNOWN || record.kind == self.header => {
                let advice =
                    self.context.profile(record.file).map(|profile| profile.advice.clone()).unwrap_or_default();
                hierarchy.reject_misplaced((chunk, index), tag, &advice, row, rejects)
            }
            _ => rejects.add(
                row,
                code::UNKNOWN_RECORD,
                "",
                tag,
                &format!("the tag {} is not expected here", quoted(tag)),
            ),
        }
        false
    }

    fn joined(&self, batch: &Batch, details: &[u32], carried: &[Column], positions: &[u32]) -> Batch {
        let mut joined = batch.take(details);
        joined
            .columns
            .splice(self.insert_at..self.insert_at, carried.iter().map(|column| Arc::new(column.take(positions))));
        joined
    }
}
