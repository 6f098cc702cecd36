//! A whole expression, ready to be run over batches.

use std::sync::{Arc, Mutex, PoisonError};

use super::frame::Frame;
use super::operand::Operand;
use super::tree::{Coercion, Expr};
use super::window::Window;
use crate::batch::{Batch, Column, ColumnRef, Rejects, Type, Value, code};
use crate::diagnostic::{Result, RunError, masked, quoted};

/// The most values that a message lists.
const SHOWN_VALUES: usize = 4;

/// An input of a formula other than a constant.
pub enum Source {
    /// A column, with the name that messages give it.
    Column(ColumnRef, String),
    /// A window function. It sees every row, whichever branch it stands in.
    Window(Mutex<Window>),
}

pub struct Formula {
    root: Expr,
    sources: Vec<Source>,
    /// The expression as it is written.
    pub text: String,
    pub may_fail: bool,
}

/// Why a row has no result.
pub struct RowError {
    pub row: u32,
    /// The first value that went into the computation.
    pub value: Vec<u8>,
    pub message: String,
}

impl Formula {
    pub(super) fn new(root: Expr, sources: Vec<Source>, text: String, may_fail: bool) -> Formula {
        Formula { root, sources, text, may_fail }
    }

    pub fn kind(&self) -> Type {
        self.root.kind
    }

    pub(super) fn constant(&self) -> Option<Value<'_>> {
        self.root.value()
    }

    pub(super) fn into_constant(self) -> Option<Expr> {
        self.root.value().is_some().then_some(self.root)
    }

    pub(super) fn is_untyped(&self) -> bool {
        *self.root.coercion() == Coercion::Null
    }

    /// Whether it is a constant that takes its type from where it is used.
    pub(super) fn is_coercible(&self) -> bool {
        *self.root.coercion() != Coercion::Typed
    }

    /// Whether a row's result depends on the rows before it.
    pub fn has_state(&self) -> bool {
        self.sources.iter().any(|source| matches!(source, Source::Window(_)))
    }

    /// Returns the columns that the formula reads, each with its name.
    pub fn columns(&self) -> impl Iterator<Item = (ColumnRef, &str)> {
        self.sources.iter().filter_map(Source::column)
    }

    /// Whether the formula reads any of the columns at `positions`.
    pub fn reads_any(&self, positions: &[usize]) -> bool {
        self.columns().any(|(column, _)| matches!(column, ColumnRef::Data(position) if positions.contains(&position)))
    }

    /// Computes the result for the batch's rows. A row that fails is rejected for `field`, unless it has a reason
    /// already.
    pub fn column(&self, batch: &Batch, field: &str, rejects: &mut Rejects) -> Result<Arc<Column>> {
        let (result, errors) =
            self.evaluate(&|column| Operand::of(batch.column(column)), &batch.rows, batch.positions())?;
        for error in &errors {
            error.reject(error.row, field, rejects);
        }
        Ok(result.into_column(batch.positions()))
    }

    /// Returns the batch's rows for which a condition is true, and which have not been rejected.
    pub fn filter(&self, batch: &Batch, rejects: &mut Rejects) -> Result<Vec<u32>> {
        let truths = self.column(batch, "", rejects)?;
        Ok(Batch::rows_where(&batch.rows, |row| truths.is_true(row as usize) & !rejects.has(row)))
    }

    pub(super) fn evaluate(
        &self,
        fetch: &dyn Fn(ColumnRef) -> Operand,
        rows: &[u32],
        positions: usize,
    ) -> Result<(Operand, Vec<RowError>)> {
        let mut operands = Vec::with_capacity(self.sources.len());
        let mut errors = Vec::new();
        let mut overflowed = false;
        for source in &self.sources {
            let mut frame = Frame { operands: &operands, positions, errors, overflowed };
            let operand = match source {
                Source::Column(column, _) => fetch(*column),
                Source::Window(window) => Operand::of(Arc::new(
                    window.lock().unwrap_or_else(PoisonError::into_inner).advance(rows, &mut frame),
                )),
            };
            errors = frame.errors;
            overflowed = frame.overflowed;
            operands.push(operand);
        }
        let mut frame = Frame { operands: &operands, positions, errors, overflowed };
        let result = self.root.evaluate(rows, &mut frame);
        self.require_room(!frame.overflowed)?;
        frame.errors.sort_by_key(|&(row, _)| row);
        frame.errors.dedup_by_key(|&mut (row, _)| row);
        let to_row_error = |(row, error): (u32, String)| {
            let named = self
                .sources
                .iter()
                .zip(&operands)
                .filter_map(|(source, operand)| Some((source.column()?.1, operand.clone())));
            let inputs = Inputs(named.collect());
            RowError {
                row,
                value: inputs.first(row),
                message: format!("cannot compute {}{}", masked(&error), inputs.listed(row)),
            }
        };
        Ok((result, frame.errors.into_iter().map(to_row_error).collect()))
    }

    pub(super) fn require_room(&self, has_room: bool) -> Result {
        if has_room {
            return Ok(());
        }
        Err(RunError::new(format!("`{}` makes more than 1 GiB of text from one batch of rows", self.text)))
    }

    /// Returns the name of the first column that the formula reads.
    pub fn subject(&self) -> &str {
        self.columns().next().map_or("", |(_, name)| name)
    }

    pub fn inputs(&self, batch: &Batch) -> Inputs<'_> {
        Inputs(self.columns().map(|(column, name)| (name, Operand::of(batch.column(column)))).collect())
    }
}

/// The columns that a formula reads, for messages.
pub struct Inputs<'a>(Vec<(&'a str, Operand)>);

impl Inputs<'_> {
    pub fn first(&self, row: u32) -> Vec<u8> {
        self.0.first().map(|(_, operand)| masked_value(operand, row)).unwrap_or_default()
    }

    /// Lists a row's values, as in ` (qty is "0", price is null)`.
    pub fn listed(&self, row: u32) -> String {
        let mut text = String::new();
        for (name, operand) in self.0.iter().take(SHOWN_VALUES) {
            let value = if operand.is_null(row) { "null".to_owned() } else { quoted(&masked_value(operand, row)) };
            text.extend([if text.is_empty() { " (" } else { ", " }, name, " is ", &value]);
        }
        if text.is_empty() { text } else { text + ")" }
    }
}

fn masked_value(operand: &Operand, row: u32) -> Vec<u8> {
    masked(&String::from_utf8_lossy(&operand.plain(row))).into_owned().into()
}

impl Source {
    fn column(&self) -> Option<(ColumnRef, &str)> {
        if let Source::Column(column, name) = self { Some((*column, name)) } else { None }
    }
}

impl RowError {
    pub(super) fn reject(&self, row: u32, field: &str, rejects: &mut Rejects) {
        if !rejects.has(row) {
            rejects.add(row, code::EXPRESSION_ERROR, field, &self.value, &self.message);
        }
    }
}
