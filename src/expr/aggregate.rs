//! Aggregate functions: what each takes from a row, and how it accumulates those values.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::kernel::{EvalError, check_length};
use super::syntax::Call;
use super::{Formula, cast};
use crate::batch::{Batch, Column, Decimal, OwnedValue, Rejects, Type, Value, Values};
use crate::diagnostic::{ConfigError, Result};
use crate::simd::prefetch;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AggregateFunction {
    Count,
    Sum,
    Avg,
    Median,
    Min,
    Max,
    First,
    Last,
    StringAgg,
}

impl AggregateFunction {
    pub fn named(name: &str) -> Option<AggregateFunction> {
        Some(match name {
            "count" => AggregateFunction::Count,
            "sum" => AggregateFunction::Sum,
            "avg" => AggregateFunction::Avg,
            "median" => AggregateFunction::Median,
            "min" => AggregateFunction::Min,
            "max" => AggregateFunction::Max,
            "first" => AggregateFunction::First,
            "last" => AggregateFunction::Last,
            "string_agg" => AggregateFunction::StringAgg,
            _ => return None,
        })
    }
}

/// A bound call of an aggregate function. It holds no state: each group has an [`Accumulator`].
pub struct Aggregate {
    /// The position, among the scope's tables, of the one that it is taken over.
    pub table: usize,
    pub kind: Type,
    /// Whether the caller must leave out values that a group has had already.
    pub distinct: bool,
    /// Whether the caller must add only the values that are in the middle of a group's.
    pub is_median: bool,
    function: AggregateFunction,
    value: Option<Formula>,
    filter: Option<Formula>,
    separator: Vec<u8>,
}

/// The values that the rows of a batch contribute to an aggregate.
pub struct Contribution {
    pub values: Arc<Column>,
    /// The rows that pass the FILTER.
    pub rows: Vec<u32>,
}

/// One group's total so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Accumulator {
    count: u64,
    held: OwnedValue,
    overflowed: bool,
}

impl Aggregate {
    /// Checks the types of a call whose parts have been compiled.
    pub(super) fn new(
        function: AggregateFunction,
        table: usize,
        call: &Call,
        value: Option<Formula>,
        filter: Option<Formula>,
        separator: Option<Formula>,
    ) -> Result<Aggregate, ConfigError> {
        let separator = match separator.as_ref().map(Formula::constant) {
            None => b",".to_vec(),
            Some(Some(Value::Text(text))) => text.to_vec(),
            Some(_) => return Err(ConfigError::new("the separator must be a constant text")),
        };
        let kind = match (function, value.as_ref().map_or(Type::Int, Formula::kind)) {
            (AggregateFunction::Count, _) => Type::Int,
            (AggregateFunction::Sum | AggregateFunction::Avg | AggregateFunction::Median, kind)
                if !kind.is_number() =>
            {
                return Err(cast::type_mismatch(format!("`{}` takes a number, and has {kind}", call.name)));
            }
            (AggregateFunction::Median, _) if call.distinct => {
                return Err(ConfigError::new("`median` takes no DISTINCT"));
            }
            (AggregateFunction::Avg | AggregateFunction::Median, Type::Int | Type::Decimal(_)) => Type::Decimal(None),
            (_, kind) => kind,
        };
        let distinct = call.distinct
            && !matches!(
                function,
                AggregateFunction::Min | AggregateFunction::Max | AggregateFunction::First | AggregateFunction::Last
            );
        // A median is the average of the one or two values in the middle.
        let is_median = function == AggregateFunction::Median;
        let function = if is_median { AggregateFunction::Avg } else { function };
        Ok(Aggregate { table, kind, distinct, is_median, function, value, filter, separator })
    }

    /// Returns the type of the value that it takes from each row.
    pub fn input_kind(&self) -> Type {
        self.value.as_ref().map_or(Type::Int, Formula::kind)
    }

    /// Returns the formulas that it computes for each row.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.value.iter().chain(&self.filter)
    }

    pub fn is_sum(&self) -> bool {
        self.function == AggregateFunction::Sum
    }

    pub fn is_count(&self) -> bool {
        self.function == AggregateFunction::Count
    }

    /// Whether it adds up ints or decimals, so that all that it holds is a decimal.
    pub fn adds_exactly(&self) -> bool {
        matches!(self.function, AggregateFunction::Sum | AggregateFunction::Avg) && self.input_kind() != Type::Float
    }

    /// Whether a group's state grows with its rows.
    pub fn grows(&self) -> bool {
        self.needs_sorted_values() || self.joins_texts()
    }

    /// Whether it is `string_agg`, whose result grows with its rows.
    pub fn joins_texts(&self) -> bool {
        self.function == AggregateFunction::StringAgg
    }

    pub fn needs_sorted_values(&self) -> bool {
        self.distinct || self.is_median
    }

    pub fn contribution(&self, batch: &Batch, rejects: &mut Rejects) -> Result<Contribution> {
        let rows = self.filter.as_ref().map_or(Ok(batch.rows.clone()), |filter| filter.filter(batch, rejects))?;
        let batch = batch.select(rows);
        let values = match &self.value {
            Some(value) => value.column(&batch, "", rejects)?,
            None => Arc::new(Column::blank(Type::Int, batch.positions())),
        };
        Ok(Contribution { values, rows: batch.rows })
    }

    /// Adds a value to a total. Nulls are left out, except by `first` and `last`.
    #[inline]
    pub fn add(&self, total: &mut Accumulator, value: Value<'_>) {
        let Accumulator { count, held, overflowed } = total;
        match (self.function, &mut *held, value) {
            (AggregateFunction::First, ..) if *count > 0 => {}
            (AggregateFunction::First | AggregateFunction::Last, ..) => held.set(value),
            (_, _, Value::Null) => return,
            (AggregateFunction::Count, ..) => {}
            // A sum of ints may pass 64 bits on its way.
            (AggregateFunction::Sum | AggregateFunction::Avg, OwnedValue::Null, Value::Int(int)) => {
                *held = OwnedValue::Decimal(int.into())
            }
            (_, OwnedValue::Null, _) => held.set(value),
            (AggregateFunction::Sum | AggregateFunction::Avg, OwnedValue::Float(sum), Value::Float(float)) => {
                *sum += float
            }
            (AggregateFunction::Sum | AggregateFunction::Avg, OwnedValue::Decimal(sum), _) => {
                match value.to_decimal().and_then(|more| sum.add(more)) {
                    Some(greater) => *sum = greater,
                    None => *overflowed = true,
                }
            }
            (AggregateFunction::Min, least, _) if value.compare(least.get()).is_lt() => least.set(value),
            (AggregateFunction::Max, most, _) if value.compare(most.get()).is_gt() => most.set(value),
            (AggregateFunction::StringAgg, OwnedValue::Text(text), Value::Text(more))
                if check_length(text.len()).is_ok() =>
            {
                text.extend_from_slice(&self.separator);
                text.extend_from_slice(more);
            }
            _ => {}
        }
        *count += 1;
    }

    /// Adds the values of some rows to one total.
    #[inline]
    pub fn add_rows(&self, total: &mut Accumulator, values: &Column, rows: &[u32]) {
        match &values.values {
            _ if self.is_count() && values.nulls.is_empty() => total.count += rows.len() as u64,
            // No number of ints that a batch can have adds up to 38 digits.
            Values::Int(ints) if self.adds_exactly() && values.nulls.is_empty() => {
                let sum = Decimal::new(rows.iter().map(|&row| i128::from(ints[row as usize])).sum(), 0);
                self.add_many(total, Value::Decimal(sum.unwrap_or_default()), rows.len() as u64);
            }
            _ => rows.iter().for_each(|&row| self.add(total, values.get(row as usize))),
        }
    }

    /// Whether merging partial totals gives exactly the total over all rows. For floats it does not, since their sum
    /// depends on the order of additions.
    pub fn is_mergeable(&self) -> bool {
        !self.grows() && self.input_kind() != Type::Float
    }

    /// Whether a null counts as one of its values.
    pub fn takes_nulls(&self) -> bool {
        matches!(self.function, AggregateFunction::First | AggregateFunction::Last)
    }

    /// Adds a value that stands for `count` values. For more than one, it must be their [partial](Self::partial) total.
    #[inline]
    pub fn add_many(&self, total: &mut Accumulator, value: Value<'_>, count: u64) {
        if count > 0 {
            let count = total.count + count;
            self.add(total, value);
            total.count = count;
        }
    }

    /// Merges into `total` the partial total of the rows that follow.
    pub fn join(&self, total: &mut Accumulator, later: &Accumulator) {
        self.add_many(total, later.held.get(), later.count);
        total.overflowed |= later.overflowed;
    }

    /// Returns the number of values so far, and one of the [partial kind](Self::partial_kind) that stands for them all.
    pub fn partial<'a>(&self, total: &'a Accumulator) -> Result<(u64, Value<'a>), EvalError> {
        if total.overflowed { Err(self.too_large()) } else { Ok((total.count, total.held.get())) }
    }

    pub fn partial_kind(&self) -> Type {
        if self.adds_exactly() { Type::Decimal(None) } else { self.input_kind() }
    }

    fn too_large(&self) -> EvalError {
        EvalError::from(format!("the total is too large for {}", self.kind))
    }

    /// Returns a total's final value. Over no values, a count is 0 and any other total is null.
    pub fn result<'a>(&self, total: &'a Accumulator) -> Result<Value<'a>, EvalError> {
        let too_large = || self.too_large();
        match (self.function, total.held.get()) {
            (AggregateFunction::Count, _) => Ok(Value::Int(total.count as i64)),
            (_, Value::Float(float)) if !float.is_finite() => Err(too_large()),
            _ if total.overflowed => Err(too_large()),
            (AggregateFunction::Sum, Value::Decimal(sum)) if self.kind == Type::Int => {
                sum.to_int().map(Value::Int).ok_or_else(too_large)
            }
            (AggregateFunction::Avg, Value::Float(sum)) => Ok(Value::Float(sum / total.count as f64)),
            (AggregateFunction::Avg, Value::Decimal(sum)) => {
                sum.divide((total.count as i64).into()).map(Value::Decimal).ok_or_else(too_large)
            }
            (_, Value::Text(text)) => check_length(text.len()).map(|()| Value::Text(text)),
            (_, value) => Ok(value),
        }
    }
}

impl Accumulator {
    /// Makes the total of so many values that are only counted.
    pub fn counted(count: u64) -> Accumulator {
        Accumulator { count, ..Accumulator::default() }
    }

    /// Makes the total of so many values that are [added exactly](Aggregate::adds_exactly). Their `sum` is `None` if it
    /// has overflowed.
    pub fn summed(count: u64, sum: Option<Decimal>) -> Accumulator {
        let held = sum.filter(|_| count > 0).map_or(OwnedValue::Null, OwnedValue::Decimal);
        Accumulator { count, held, overflowed: sum.is_none() }
    }

    /// Starts loading it into the cache.
    pub fn prefetch(&self) {
        prefetch(&self.count);
        prefetch(&self.overflowed);
    }

    /// Returns the bytes that it holds besides its own size.
    pub fn heap_bytes(&self) -> usize {
        if let OwnedValue::Text(text) = &self.held { text.capacity() } else { 0 }
    }
}
