//! A batch of rows.

use std::sync::Arc;

use super::{Chunk, Column, ColumnRef, Extent, Files, Meta, Reason, Record, SourceFile, Text, Type, reasons_in};

/// Columns, origins and reasons all have one length, and `rows` selects the positions in them that count. A filter
/// therefore copies nothing, and positions outside the selection hold no meaningful value.
#[derive(Debug, Clone)]
pub struct Batch {
    pub columns: Vec<Arc<Column>>,
    /// The selected positions, in ascending order.
    pub rows: Vec<u32>,
    pub chunk: Arc<Chunk>,
    /// The index of each position's record in `chunk`.
    pub origins: Arc<Vec<u32>>,
    pub reasons: Option<Arc<Text>>,
    /// Between a funnel that mixes its links and a sort, this is the link that the batch came by. Elsewhere it is 0.
    pub lane: u32,
}

impl Batch {
    /// Makes a batch in which every position is selected.
    pub fn new(columns: Vec<Arc<Column>>, chunk: Arc<Chunk>, origins: Vec<u32>) -> Batch {
        Batch {
            columns,
            rows: (0..origins.len() as u32).collect(),
            chunk,
            origins: Arc::new(origins),
            reasons: None,
            lane: 0,
        }
    }

    /// Makes a batch of rows that come from no record, and that have no columns yet.
    pub fn computed(files: &Files, rows: usize) -> Batch {
        let chunk = Chunk { files: files.clone(), bytes: Arc::default(), records: vec![Record::NONE], one_file: true };
        Batch::new(Vec::new(), Arc::new(chunk), vec![0; rows])
    }

    /// Sets a column. Any columns that are missing before it are filled with the same one, as placeholders.
    pub fn put_column(&mut self, position: usize, column: Arc<Column>) {
        self.columns.resize(self.columns.len().max(position + 1), column.clone());
        self.columns[position] = column;
    }

    /// Returns the length of the columns, which counts unselected positions too.
    pub fn positions(&self) -> usize {
        self.origins.len()
    }

    /// Returns those of `rows` that pass `test`. The loop has no branch on the result, so none can be mispredicted.
    #[inline]
    pub fn rows_where(rows: &[u32], mut test: impl FnMut(u32) -> bool) -> Vec<u32> {
        let mut kept = vec![0; rows.len()];
        let mut count = 0;
        for &row in rows {
            kept[count] = row;
            count += usize::from(test(row));
        }
        kept.truncate(count);
        kept
    }

    /// Returns those of `rows` that are not among `others`. Both must be in ascending order.
    pub fn rows_except(rows: &[u32], mut others: &[u32]) -> Vec<u32> {
        Batch::rows_where(rows, |row| !Batch::skip_to(&mut others, row))
    }

    /// Drops the rows before `row` from a selection, and returns whether the selection has `row` itself.
    #[inline]
    pub fn skip_to(rows: &mut &[u32], row: u32) -> bool {
        *rows = &rows[rows.iter().take_while(|&&selected| selected < row).count()..];
        rows.first() == Some(&row)
    }

    /// Returns the same columns with another selection.
    pub fn select(&self, rows: Vec<u32>) -> Batch {
        let chunk = self.chunk.clone();
        let origins = self.origins.clone();
        Batch { columns: self.columns.clone(), rows, chunk, origins, reasons: self.reasons.clone(), lane: self.lane }
    }

    /// Copies just `rows`, which may repeat, into a new batch.
    pub fn take(&self, rows: &[u32]) -> Batch {
        let columns = self.columns.iter().map(|column| Arc::new(column.take(rows))).collect();
        let origins = rows.iter().map(|&row| self.origins[row as usize]).collect();
        let reasons = self.reasons.as_ref().map(|reasons| Arc::new(reasons.take(rows)));
        Batch { reasons, lane: self.lane, ..Batch::new(columns, self.chunk.clone(), origins) }
    }

    #[inline]
    pub fn record(&self, row: usize) -> &Record {
        self.chunk.record(self.origins[row])
    }

    #[inline]
    pub fn file(&self, row: usize) -> Option<&SourceFile> {
        self.chunk.file_of(self.record(row))
    }

    /// Describes where a row came from, as in `orders.txt line 3`, for messages.
    pub fn describe_origin(&self, row: usize) -> String {
        match self.file(row) {
            Some(file) => format!("{} line {}", file.label, file.source_line(self.record(row).line)),
            None => "a computed row".to_owned(),
        }
    }

    #[inline]
    pub fn reasons_of(&self, row: usize) -> &[u8] {
        self.reasons.as_ref().map_or(&[], |reasons| reasons.get(row))
    }

    pub fn column(&self, column: ColumnRef) -> Arc<Column> {
        let meta = match column {
            ColumnRef::Data(position) => return self.columns[position].clone(),
            ColumnRef::Meta(meta) => meta,
        };
        Arc::new(match meta {
            Meta::File => self.file_column(|file| &file.label),
            Meta::Name => self.file_column(|file| &file.name),
            Meta::Line => Column::from_ints(
                Type::Int,
                (0..self.positions()).map(|row| self.chunk.source_line(self.record(row)) as i64).collect(),
            ),
            Meta::Stage => self.first_reason_column(|reason| reason.stage),
            Meta::Code => self.first_reason_column(|reason| reason.code),
            Meta::Field => self.first_reason_column(|reason| reason.field),
            Meta::Value => self.first_reason_column(|reason| reason.value),
            Meta::Message => self.reason_column(|row, out| self.write_messages(row, out)),
        })
    }

    /// Appends the messages of all of a row's reasons.
    pub fn write_messages(&self, row: usize, out: &mut Vec<u8>) {
        for (count, reason) in reasons_in(self.reasons_of(row)).enumerate() {
            if count > 0 {
                out.extend_from_slice(b"; ");
            }
            out.extend_from_slice(reason.message);
        }
    }

    fn file_column(&self, part: fn(&SourceFile) -> &String) -> Column {
        let mut data = Vec::new();
        let mut extents = vec![Extent::default(); self.positions()];
        let mut last_rank = u32::MAX;
        let mut last_extent = Extent::default();
        for row in self.rows.iter().map(|&row| row as usize) {
            let Some(file) = self.file(row) else { continue };
            if last_rank != file.rank {
                last_rank = file.rank;
                last_extent = Extent::new(data.len(), data.len() + part(file).len());
                data.extend_from_slice(part(file).as_bytes());
            }
            extents[row] = last_extent;
        }
        Column::from_text(Text::new(Arc::new(data), extents))
    }

    /// A row that has no reason, as after a funnel of accepted and rejected rows, gets null.
    fn reason_column(&self, write: impl Fn(usize, &mut Vec<u8>)) -> Column {
        let mut column = Column::from_text(Text::build(self.positions(), &self.rows, write));
        for row in self.rows.iter().map(|&row| row as usize).filter(|&row| self.reasons_of(row).is_empty()) {
            column.set_null(row);
        }
        column
    }

    fn first_reason_column(&self, part: fn(Reason<'_>) -> &[u8]) -> Column {
        self.reason_column(|row, out| out.extend_from_slice(reasons_in(self.reasons_of(row)).next().map_or(&[], part)))
    }
}
