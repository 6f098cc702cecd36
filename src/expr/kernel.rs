//! The loops that apply a function of single values to whole columns.

use std::borrow::Cow;
use std::sync::Arc;

use super::tree::Frame;
use crate::batch::{Column, Decimal, Text, Value, Values};

/// A column, or one of its values standing for every row.
#[derive(Debug, Clone)]
pub struct Operand {
    column: Arc<Column>,
    only: Option<u32>,
}

impl Operand {
    pub fn of(column: Arc<Column>) -> Operand {
        Operand { column, only: None }
    }

    pub fn repeating(column: Arc<Column>, row: u32) -> Operand {
        Operand { column, only: Some(row) }
    }

    #[inline]
    fn position(&self, row: u32) -> usize {
        self.only.unwrap_or(row) as usize
    }

    #[inline]
    pub fn get(&self, row: u32) -> Value<'_> {
        self.column.get(self.position(row))
    }

    #[inline]
    pub fn is_null(&self, row: u32) -> bool {
        self.column.is_null(self.position(row))
    }

    pub fn has_nulls(&self) -> bool {
        !self.column.nulls.is_empty()
    }

    pub fn plain(&self, row: u32) -> Vec<u8> {
        self.column.plain(self.position(row))
    }

    pub fn into_column(self, positions: usize) -> Arc<Column> {
        match self.only {
            Some(row) => Arc::new(self.column.gather(std::iter::repeat_n(row, positions))),
            None => self.column,
        }
    }
}

/// Why a row has no result, as in "division by zero".
pub type Error = Cow<'static, str>;

/// Fills the result, which is blank, at the task's rows.
pub type Kernel = Box<dyn Fn(Task<'_, '_>) + Send + Sync>;

pub struct Task<'a, 'f> {
    pub arguments: &'a [Operand],
    pub rows: &'a [u32],
    pub result: &'a mut Column,
    pub source: &'a str,
    pub frame: &'a mut Frame<'f>,
}

impl Task<'_, '_> {
    #[cold]
    fn fail(&mut self, row: u32, error: &str) {
        self.result.set_null(row as usize);
        self.frame.errors.push((row, format!("{}: {error}", self.source)));
    }
}

/// One row's arguments. Binding has given each its type.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    operands: &'a [Operand],
    row: u32,
}

impl<'a> Arguments<'a> {
    pub fn count(self) -> usize {
        self.operands.len()
    }

    /// One that was not given is null.
    #[inline]
    pub fn get(self, position: usize) -> Value<'a> {
        self.operands.get(position).map_or(Value::Null, |operand| operand.get(self.row))
    }

    pub fn all(self) -> impl Iterator<Item = Value<'a>> {
        self.operands.iter().map(move |operand| operand.get(self.row))
    }

    #[inline]
    pub fn bytes(self, position: usize) -> &'a [u8] {
        if let Value::Text(text) = self.get(position) { text } else { &[] }
    }

    #[inline]
    pub fn text(self, position: usize) -> &'a str {
        str::from_utf8(self.bytes(position)).unwrap_or_default()
    }

    #[inline]
    pub fn int_or(self, position: usize, default: i64) -> i64 {
        if let Value::Int(int) = self.get(position) { int } else { default }
    }

    #[inline]
    pub fn int(self, position: usize) -> i64 {
        self.int_or(position, 0)
    }
}

/// A function that gives one of its arguments, a part of one, or a value that is not text.
pub fn by_row(function: impl for<'a> Fn(Arguments<'a>) -> Result<Value<'a>, Error> + Send + Sync + 'static) -> Kernel {
    Box::new(move |mut task| {
        for &row in task.rows {
            match function(Arguments { operands: task.arguments, row }) {
                Ok(Value::Text(_)) if task.result.is_full() => return task.frame.overflowed = true,
                Ok(value) => task.result.set(row as usize, value),
                Err(error) => task.fail(row, &error),
            }
        }
    })
}

/// Refuses to make a text longer than any record may be.
pub fn check_length(bytes: usize) -> Result<(), Error> {
    if bytes > Text::MAX_BYTES {
        Err(format!("the text would pass the limit of {} MiB", Text::MAX_BYTES >> 20).into())
    } else {
        Ok(())
    }
}

/// A function that writes new text.
pub fn writing(function: impl Fn(Arguments<'_>, &mut Vec<u8>) -> Result<(), Error> + Send + Sync + 'static) -> Kernel {
    Box::new(move |mut task| {
        let mut text = Vec::new();
        for &row in task.rows {
            text.clear();
            match function(Arguments { operands: task.arguments, row }, &mut text)
                .and_then(|()| check_length(text.len()))
            {
                Ok(()) if task.result.is_full() => return task.frame.overflowed = true,
                Ok(()) => task.result.set(row as usize, Value::Text(&text)),
                Err(error) => task.fail(row, &error),
            }
        }
    })
}

/// What a column of numbers is a vector of.
pub trait Native: Copy + 'static {
    fn slice(values: &Values) -> &[Self];
    fn slice_mut(values: &mut Values) -> &mut [Self];
}

macro_rules! native {
    ($native:ty, $variant:ident) => {
        impl Native for $native {
            #[inline]
            fn slice(values: &Values) -> &[Self] {
                if let Values::$variant(values) = values { values } else { &[] }
            }

            #[inline]
            fn slice_mut(values: &mut Values) -> &mut [Self] {
                if let Values::$variant(values) = values { values } else { &mut [] }
            }
        }
    };
}

native!(i64, Int);
native!(f64, Float);
native!(Decimal, Decimal);

/// A strict function of two numbers, in a loop that knows their types.
pub fn binary<A: Native, B: Native, R: Native>(
    function: impl Fn(A, B) -> Result<R, &'static str> + Send + Sync + 'static,
) -> Kernel {
    Box::new(move |mut task| {
        let (Some(first), Some(second)) = (task.arguments.first(), task.arguments.last()) else { return };
        let (a, b) = (A::slice(&first.column.values), B::slice(&second.column.values));
        let (results, mut errors) = (R::slice_mut(&mut task.result.values), Vec::new());
        for &row in task.rows {
            match function(a[first.position(row)], b[second.position(row)]) {
                Ok(result) => results[row as usize] = result,
                Err(error) => errors.push((row, error)),
            }
        }
        errors.into_iter().for_each(|(row, error)| task.fail(row, error));
    })
}

/// The same for one number.
pub fn unary<A: Native, R: Native>(function: impl Fn(A) -> R + Send + Sync + 'static) -> Kernel {
    binary(move |only: A, _: A| Ok(function(only)))
}
