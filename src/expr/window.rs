//! The window functions that need only the earlier rows, in the order in which those came. `over` has the others.

use std::collections::VecDeque;

use super::frame::Frame;
use super::tree::Expr;
use crate::batch::{Column, OwnedValue, Type, Value};

pub enum Window {
    RowNumber {
        rows: i64,
    },
    /// `earlier` holds the values of as many rows as the function looks back, oldest first. At the start they are all
    /// the default.
    Lag {
        value: Expr,
        earlier: VecDeque<OwnedValue>,
    },
}

impl Window {
    pub fn advance(&mut self, rows: &[u32], frame: &mut Frame<'_>) -> Column {
        match self {
            Window::RowNumber { rows: count } => {
                let mut numbers = Column::blank(Type::Int, frame.positions);
                for &row in rows {
                    *count += 1;
                    numbers.set(row as usize, Value::Int(*count));
                }
                numbers
            }
            Window::Lag { value, earlier } => {
                let values = value.evaluate(rows, frame);
                let mut lagged = Column::blank(value.kind, frame.positions);
                for &row in rows {
                    let Some(mut oldest) = earlier.pop_front().filter(|_| !lagged.is_full()) else {
                        frame.overflowed = true;
                        break;
                    };
                    lagged.set(row as usize, oldest.get());
                    oldest.set(values.get(row));
                    earlier.push_back(oldest);
                }
                lagged
            }
        }
    }
}
