//! A typed expression, and its evaluation.

use std::sync::Arc;

use super::kernel::{Kernel, Operand, Task};
use crate::batch::{Batch, Column, Type, Value};

pub struct Expr {
    pub kind: Type,
    pub op: Op,
}

pub enum Op {
    Constant(Arc<Column>, Looseness),
    /// A column or a window function, by its position among the formula's operands.
    Operand(usize),
    Apply(Application),
    /// AND, which is settled by false, or OR, which is settled by true.
    Logic {
        settled_by: bool,
        sides: Box<[Expr; 2]>,
    },
    Case {
        subject: Option<Box<Expr>>,
        branches: Vec<[Expr; 2]>,
        otherwise: Box<Expr>,
    },
    Coalesce(Vec<Expr>),
    Try(Box<Expr>),
}

/// A constant may take its type from where it is used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Looseness {
    Typed,
    Null,
    /// Text in quotes, which may spell a date.
    Quoted,
    /// Text that may spell anything, and is null in any other type when empty.
    Parameter(String),
}

pub struct Application {
    pub arguments: Vec<Expr>,
    /// Whether a null argument gives null, without the kernel's help.
    pub strict: bool,
    pub kernel: Kernel,
    /// As it is written, for messages.
    pub source: String,
}

/// One evaluation.
pub struct Frame<'a> {
    pub operands: &'a [Operand],
    /// The length of the columns to make.
    pub positions: usize,
    /// A row may have several, of which the first counts.
    pub errors: Vec<(u32, String)>,
    /// Whether some column had more text than it can hold.
    pub overflowed: bool,
}

impl Expr {
    pub fn constant(kind: Type, value: Value<'_>, looseness: Looseness) -> Expr {
        let mut column = Column::blank(kind, 0);
        column.push(value);
        Expr { kind, op: Op::Constant(Arc::new(column), looseness) }
    }

    pub fn value(&self) -> Option<Value<'_>> {
        if let Op::Constant(column, _) = &self.op { Some(column.get(0)) } else { None }
    }

    pub fn looseness(&self) -> &Looseness {
        if let Op::Constant(_, looseness) = &self.op { looseness } else { &Looseness::Typed }
    }

    /// A call with constant arguments is made at once, unless it fails: perhaps no row will come to it.
    pub fn apply(kind: Type, application: Application) -> Expr {
        let is_constant = application.arguments.iter().all(|argument| argument.value().is_some());
        let expr = Expr { kind, op: Op::Apply(application) };
        let mut frame = Frame::new(&[], 1);
        match is_constant.then(|| expr.evaluate(&[0], &mut frame)) {
            Some(result) if frame.errors.is_empty() => Expr::constant(kind, result.get(0), Looseness::Typed),
            _ => expr,
        }
    }

    /// The result has a meaning only at `rows`.
    pub fn evaluate(&self, rows: &[u32], frame: &mut Frame<'_>) -> Operand {
        let column = match &self.op {
            Op::Constant(column, _) => return Operand::repeating(column.clone(), 0),
            Op::Operand(position) => return frame.operands[*position].clone(),
            Op::Apply(application) => application.evaluate(self.kind, rows, frame),
            Op::Logic { settled_by, sides } => logic(*settled_by, sides, rows, frame),
            Op::Case { subject, branches, otherwise } => case(subject.as_deref(), branches, otherwise, rows, frame),
            Op::Coalesce(choices) => coalesce(self.kind, choices, rows, frame),
            Op::Try(inner) => {
                let before = frame.errors.len();
                let mut result = Arc::unwrap_or_clone(inner.evaluate(rows, frame).into_column(frame.positions));
                frame.errors.drain(before..).for_each(|(row, _)| result.set_null(row as usize));
                result
            }
        };
        Operand::of(Arc::new(column))
    }
}

impl Application {
    fn evaluate(&self, kind: Type, rows: &[u32], frame: &mut Frame<'_>) -> Column {
        let arguments: Vec<Operand> = self.arguments.iter().map(|argument| argument.evaluate(rows, frame)).collect();
        let mut result = Column::blank(kind, frame.positions);
        let mut without_nulls = None;
        if self.strict && arguments.iter().any(Operand::has_nulls) {
            result.nulls = vec![false; frame.positions];
            without_nulls = Some(Batch::rows_where(rows, |row| {
                result.nulls[row as usize] = arguments.iter().any(|argument| argument.is_null(row));
                !result.nulls[row as usize]
            }));
        }
        let rows = without_nulls.as_deref().unwrap_or(rows);
        (self.kernel)(Task { arguments: &arguments, rows, result: &mut result, source: &self.source, frame });
        result
    }
}

fn logic(settled_by: bool, [first, second]: &[Expr; 2], rows: &[u32], frame: &mut Frame<'_>) -> Column {
    let (settling, first) = (Value::Int(settled_by.into()), first.evaluate(rows, frame));
    let open = Batch::rows_where(rows, |row| first.get(row) != settling);
    let (second, mut result) =
        (second.evaluate(&open, frame), Column::from_ints(Type::Bool, vec![settled_by.into(); frame.positions]));
    for row in open {
        let value = second.get(row);
        result.set(row as usize, if value != settling && first.is_null(row) { Value::Null } else { value });
    }
    result
}

fn case(
    subject: Option<&Expr>,
    branches: &[[Expr; 2]],
    otherwise: &Expr,
    rows: &[u32],
    frame: &mut Frame<'_>,
) -> Column {
    let subject = subject.map(|subject| subject.evaluate(rows, frame));
    let (mut result, mut left, mut taken) = (Column::blank(otherwise.kind, frame.positions), rows.to_vec(), Vec::new());
    for [when, then] in branches {
        let when = when.evaluate(&left, frame);
        taken.clear();
        taken.extend(left.extract_if(.., |&mut row| match (&subject, when.get(row)) {
            (_, Value::Null) => false,
            (Some(subject), value) => subject.get(row) == value,
            (None, truth) => truth == Value::Int(1),
        }));
        if !taken.is_empty() {
            let values = then.evaluate(&taken, frame);
            frame.copy(&values, &taken, &mut result);
        }
    }
    let values = otherwise.evaluate(&left, frame);
    frame.copy(&values, &left, &mut result);
    result
}

fn coalesce(kind: Type, choices: &[Expr], rows: &[u32], frame: &mut Frame<'_>) -> Column {
    let (mut result, mut left) = (Column::blank(kind, frame.positions), rows.to_vec());
    for choice in choices {
        let values = choice.evaluate(&left, frame);
        let taken: Vec<u32> = left.extract_if(.., |&mut row| !values.is_null(row)).collect();
        frame.copy(&values, &taken, &mut result);
    }
    left.iter().for_each(|&row| result.set_null(row as usize));
    result
}

impl<'a> Frame<'a> {
    pub fn new(operands: &'a [Operand], positions: usize) -> Frame<'a> {
        Frame { operands, positions, errors: Vec::new(), overflowed: false }
    }

    pub fn copy(&mut self, from: &Operand, rows: &[u32], to: &mut Column) {
        for &row in rows {
            if to.is_full() {
                return self.overflowed = true;
            }
            to.set(row as usize, from.get(row));
        }
    }
}
