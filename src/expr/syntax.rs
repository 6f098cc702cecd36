//! An expression as the job writes it, and as a syntax tree that knows nothing of columns or types.

use std::ops::Range;

use schemars::JsonSchema;
use serde::de::{self, Deserialize, Deserializer};

use crate::config::{Short, ShortOrLong};
use crate::diagnostic::{ConfigError, Span, Spanned};

/// The text of an expression. Its `${name}`s are not filled in, but become values when it is bound.
#[derive(Debug, Clone, JsonSchema)]
#[schemars(inline, extend("format" = "expression"), description = "")]
pub struct Sql(pub String);

impl From<String> for Sql {
    fn from(text: String) -> Sql {
        Sql(text)
    }
}

impl Short for Sql {
    const IS_VERBATIM: bool = true;
}

impl<'de> Deserialize<'de> for Sql {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Sql, D::Error> {
        match ShortOrLong::<de::IgnoredAny, Sql>::deserialize(deserializer)? {
            ShortOrLong::Short(sql) => Ok(sql),
            ShortOrLong::Long(_) => Err(de::Error::custom("expected an expression in a string, found a table")),
        }
    }
}

impl Spanned<Sql> {
    /// Gives an error the span of a part of the expression. If escapes in the job file have shifted the offsets, it
    /// gets the span of the whole expression.
    pub(super) fn locate(&self, error: ConfigError, part: &Range<usize>) -> ConfigError {
        let text = &self.value.0;
        let opening = match (self.span.end - self.span.start).checked_sub(text.len()) {
            Some(2) => 1,
            Some(quotes @ (6 | 7)) if text.contains('\n') => quotes - 3,
            _ => return error.at(self.span),
        };
        error.at(Span { start: self.span.start + opening + part.start, end: self.span.start + opening + part.end })
    }

    /// Returns a part of the text, on one line.
    pub(super) fn excerpt(&self, part: &Range<usize>) -> String {
        self.value.0[part.clone()].split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// A node of the syntax tree.
#[derive(Debug)]
pub struct Syntax {
    pub form: SyntaxKind,
    /// The node's range in the text of the expression.
    pub part: Range<usize>,
    pub depth: usize,
}

#[derive(Debug)]
pub enum SyntaxKind {
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    Parameter(String),
    Name(String),
    /// A call of a function, or of an operator under its symbol or keyword.
    Call(Call),
    /// The parts are the subject if there is one, each WHEN and its THEN, and the ELSE.
    Case {
        has_subject: bool,
        parts: Vec<Syntax>,
    },
    Cast {
        value: Box<Syntax>,
        target: String,
        lenient: bool,
    },
}

#[derive(Debug, Default)]
pub struct Call {
    /// The function's name, in lower case.
    pub name: String,
    /// The arguments, of which `count(*)` has none.
    pub arguments: Vec<Syntax>,
    pub distinct: bool,
    pub filter: Option<Box<Syntax>>,
    pub over: Option<Box<Over>>,
}

/// The `OVER` clause of a window function.
#[derive(Debug, Default)]
pub struct Over {
    /// The name of the record type whose groups divide the rows.
    pub group: Option<String>,
    pub partition_by: Vec<Syntax>,
    pub order_by: Vec<OrderTerm>,
    pub frame: Option<WindowFrame>,
}

#[derive(Debug)]
pub struct OrderTerm {
    pub value: Syntax,
    pub descending: bool,
    pub nulls_last: bool,
}

/// The rows of its partition over which a row's total is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowFrame {
    Whole,
    /// The rows up to the last that is equal to it in the window's order.
    ThroughPeers,
    /// So many rows before and after it. With no number, all that are before it.
    Rows {
        preceding: Option<usize>,
        following: usize,
    },
}

impl Over {
    fn children(&self) -> impl Iterator<Item = &Syntax> {
        self.partition_by.iter().chain(self.order_by.iter().map(|term| &term.value))
    }

    /// Whether the window is all rows, in the order in which they come.
    pub fn is_empty(&self) -> bool {
        self.group.is_none() && self.children().next().is_none()
    }
}

impl SyntaxKind {
    pub fn children(&self) -> Vec<&Syntax> {
        match self {
            SyntaxKind::Call(call) => {
                let in_window = call.over.iter().flat_map(|over| over.children());
                call.arguments.iter().chain(call.filter.as_deref()).chain(in_window).collect()
            }
            SyntaxKind::Case { parts, .. } => parts.iter().collect(),
            SyntaxKind::Cast { value, .. } => vec![value],
            _ => Vec::new(),
        }
    }
}

/// An entry of a `select` list.
#[derive(Debug)]
pub enum SelectItem {
    /// `*`, or `* EXCEPT (a, b)`.
    All {
        except: Vec<Syntax>,
    },
    One {
        value: Syntax,
        alias: Option<String>,
    },
}
