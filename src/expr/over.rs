//! Binds the calls of window functions that have an `OVER` clause.
//!
//! Such a call needs rows that have not come yet, so a formula cannot compute it. The call gets a hidden column
//! instead, which the stage must fill before it evaluates the formula.

use std::sync::Arc;

use super::aggregate::{Aggregate, AggregateFunction, Contribution};
use super::cast::{adapt, unify, wider};
use super::compile::{Compiler, compile_aggregate};
use super::syntax::{Call, Over, Syntax, WindowFrame};
use super::tree::{Coercion, Expr};
use super::{Formula, Scope, Sql};
use crate::batch::{Batch, Column, ColumnRef, Field, OwnedValue, Rejects, Schema, Type, Value};
use crate::diagnostic::{ConfigError, Result, Spanned};

/// How many rows a function may look back or ahead by number, since it holds those in memory.
pub const MAX_DISTANCE: usize = 1000;

const FUNCTION_NAMES: &str = "row_number, rank, dense_rank, lag, lead, first_value, last_value, or a total such as sum";

pub struct WindowCall {
    /// The position of the column for its results.
    pub position: usize,
    pub kind: Type,
    /// The call as it is written.
    pub text: String,
    pub function: WindowFunction,
    pub window: WindowSpec,
}

pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    Lag(Shift),
    Lead(Shift),
    Total(Aggregate, WindowFrame),
}

/// The arguments of `lag` or `lead`.
pub struct Shift {
    value: Formula,
    pub distance: usize,
    pub default: OwnedValue,
}

/// How a window divides the rows into partitions, and orders them there.
pub struct WindowSpec {
    /// The record type or `carry_forward` stage whose groups divide the rows.
    pub group: Option<String>,
    pub partition_by: Vec<Formula>,
    pub order_by: Vec<WindowOrder>,
}

pub struct WindowOrder {
    pub value: Formula,
    pub descending: bool,
    pub nulls_last: bool,
}

impl WindowSpec {
    /// Returns the formulas of `PARTITION BY`, and then those of `ORDER BY`.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.partition_by.iter().chain(self.order_by.iter().map(|order| &order.value))
    }

    pub fn is_same(&self, other: &WindowSpec) -> bool {
        let directions =
            |spec: &WindowSpec| Vec::from_iter(spec.order_by.iter().map(|order| (order.descending, order.nulls_last)));
        let is_same = |(a, b): (&Formula, &Formula)| a.text == b.text && a.columns().eq(b.columns());
        self.group == other.group
            && self.partition_by.len() == other.partition_by.len()
            && directions(self) == directions(other)
            && self.formulas().zip(other.formulas()).all(is_same)
    }
}

impl WindowCall {
    fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let arguments: Vec<&Formula> = match &self.function {
            WindowFunction::Lag(shift) | WindowFunction::Lead(shift) => vec![&shift.value],
            WindowFunction::Total(aggregate, _) => aggregate.formulas().collect(),
            WindowFunction::RowNumber | WindowFunction::Rank | WindowFunction::DenseRank => Vec::new(),
        };
        self.window.formulas().chain(arguments)
    }

    /// Whether it reads any of the columns at `positions`.
    pub fn reads_any(&self, positions: &[usize]) -> bool {
        self.formulas().any(|formula| formula.reads_any(positions))
    }

    /// Whether any of its values depends on earlier rows, which may be outside the partition.
    pub fn has_state(&self) -> bool {
        self.formulas().any(Formula::has_state)
    }

    /// Whether a row's result can be as long as the values of its whole partition.
    pub fn has_long_results(&self) -> bool {
        matches!(&self.function, WindowFunction::Total(total, _) if total.joins_texts())
    }

    /// Computes the value that each row gives to the function.
    pub fn contribution(&self, batch: &Batch, rejects: &mut Rejects) -> Result<Contribution> {
        Ok(match &self.function {
            WindowFunction::Total(aggregate, _) => aggregate.contribution(batch, rejects)?,
            WindowFunction::Lag(shift) | WindowFunction::Lead(shift) => {
                Contribution { values: shift.value.column(batch, "", rejects)?, rows: batch.rows.clone() }
            }
            WindowFunction::RowNumber | WindowFunction::Rank | WindowFunction::DenseRank => {
                Contribution { values: Arc::new(Column::blank(Type::Int, 0)), rows: Vec::new() }
            }
        })
    }

    /// Returns the type of the values in its [contribution](Self::contribution).
    pub fn input_kind(&self) -> Type {
        if let WindowFunction::Total(aggregate, _) = &self.function { aggregate.input_kind() } else { self.kind }
    }
}

impl Call {
    /// Whether it is a call of a window function that a formula cannot compute from the earlier rows.
    pub(super) fn needs_window(&self) -> bool {
        match self.name.as_str() {
            "lag" | "row_number" => self.over.as_ref().is_some_and(|over| !over.is_empty()),
            "lead" | "rank" | "dense_rank" | "first_value" | "last_value" => true,
            _ => self.over.is_some(),
        }
    }
}

impl Scope<'_> {
    /// Registers the call of a window function, and returns the hidden column that will hold its results.
    pub(super) fn add_window(&mut self, call: &Call, sql: &Spanned<Sql>, text: &str) -> Result<ColumnRef, ConfigError> {
        if self.group_names.is_none() {
            let error = ConfigError::new(format!("`{}` needs other rows, which cannot be had here", call.name));
            return Err(error.help("use it in the `where` or `select` of a transform stage, or in validate or route"));
        }
        let all_rows = Over::default();
        let over = match &call.over {
            Some(over) => over,
            None if call.name == "lead" => &all_rows,
            None => {
                let error = ConfigError::new(format!("`{}` needs a window", call.name));
                return Err(error.help(format!("write {text} OVER (PARTITION BY … ORDER BY …)")));
            }
        };
        let (kind, function) = self.window_function(call, over, sql)?;
        let window = self.window_spec(over, sql)?;
        let position = self.define(Field { hidden: true, ..Field::new("", kind) });
        self.windows.push(WindowCall { position, kind, text: text.to_owned(), function, window });
        Ok(ColumnRef::Data(position))
    }

    fn window_spec(&mut self, over: &Over, sql: &Spanned<Sql>) -> Result<WindowSpec, ConfigError> {
        let find_group = |name: &String| {
            let known = self.group_names.iter().flatten();
            known.clone().find(|known| Schema::same_name(known, name)).cloned().ok_or_else(|| {
                ConfigError::unknown("record type or carry_forward stage", name, known.map(String::as_str))
            })
        };
        let group = over.group.as_ref().map(find_group).transpose()?;
        let partition_by = over.partition_by.iter().map(|value| self.compile(sql, value)).collect::<Result<_, _>>()?;
        let mut order_by = Vec::new();
        for term in &over.order_by {
            let value = self.compile(sql, &term.value)?;
            order_by.push(WindowOrder { value, descending: term.descending, nulls_last: term.nulls_last });
        }
        Ok(WindowSpec { group, partition_by, order_by })
    }

    fn window_function(
        &mut self,
        call: &Call,
        over: &Over,
        sql: &Spanned<Sql>,
    ) -> Result<(Type, WindowFunction), ConfigError> {
        let name = call.name.as_str();
        let total = match name {
            "first_value" => Some(AggregateFunction::First),
            "last_value" => Some(AggregateFunction::Last),
            _ => AggregateFunction::named(name),
        };
        if let Some(function) = total {
            let aggregate = compile_aggregate(function, 0, &call.arguments, call, sql, self)?;
            let frame = match over.frame.unwrap_or(WindowFrame::ThroughPeers) {
                WindowFrame::ThroughPeers if over.order_by.is_empty() => WindowFrame::Whole,
                frame => frame,
            };
            if aggregate.needs_sorted_values() && frame != WindowFrame::Whole {
                let error = ConfigError::new("a median or a DISTINCT total can be taken only over a whole partition");
                return Err(error.help("leave out ORDER BY and the frame"));
            }
            return Ok((aggregate.kind, WindowFunction::Total(aggregate, frame)));
        }
        let numbering = match name {
            _ if call.distinct || call.filter.is_some() => {
                return Err(ConfigError::new("DISTINCT and FILTER are for totals such as count and sum"));
            }
            "lag" => return self.shift(call, sql).map(|shift| (shift.value.kind(), WindowFunction::Lag(shift))),
            "lead" => return self.shift(call, sql).map(|shift| (shift.value.kind(), WindowFunction::Lead(shift))),
            "row_number" => WindowFunction::RowNumber,
            "rank" => WindowFunction::Rank,
            "dense_rank" => WindowFunction::DenseRank,
            _ => {
                let error = ConfigError::new(format!("`{name}` is no window function"));
                return Err(error.help(format!("OVER may follow {FUNCTION_NAMES}")));
            }
        };
        if call.arguments.is_empty() {
            Ok((Type::Int, numbering))
        } else {
            Err(ConfigError::new(format!("`{name}` takes no value")))
        }
    }

    /// Binds the arguments of `lag` or `lead`: a value, and perhaps a distance and a default.
    fn shift(&mut self, call: &Call, sql: &Spanned<Sql>) -> Result<Shift, ConfigError> {
        let name = &call.name;
        let ([value] | [value, _] | [value, _, _]) = &call.arguments[..] else {
            return Err(ConfigError::new(format!("`{name}` takes a value, and perhaps a distance and a default")));
        };
        let distance = match call.arguments.get(1) {
            Some(distance) => adapt(self.constant(sql, distance, "distance")?, Type::Int)?,
            None => Expr::constant(Type::Int, Value::Int(1), Coercion::Typed),
        };
        let distance = match distance.value() {
            Some(Value::Int(distance)) if (1..=MAX_DISTANCE as i64).contains(&distance) => distance as usize,
            _ => return Err(ConfigError::new(format!("`{name}` needs a distance from 1 to {MAX_DISTANCE}"))),
        };
        let stated_default = call.arguments.get(2).map(|default| self.constant(sql, default, "default")).transpose()?;
        let mut default = OwnedValue::Null;
        let value = Compiler::formula(self, sql, value, |value, source| {
            let (_, mut unified) = unify([value].into_iter().chain(stated_default).collect(), wider, source)?;
            default.set(unified.get(1).and_then(Expr::value).unwrap_or(Value::Null));
            Ok(unified.swap_remove(0))
        })?;
        Ok(Shift { value, distance, default })
    }

    fn constant(&mut self, sql: &Spanned<Sql>, syntax: &Syntax, what: &str) -> Result<Expr, ConfigError> {
        let constant = self.compile(sql, syntax)?.into_constant();
        constant.ok_or_else(|| sql.locate(ConfigError::new(format!("the {what} must be a constant")), &syntax.part))
    }
}
