//! Compiles a syntax tree to a typed [`Formula`], resolving its names in a [`Scope`].

use super::aggregate::{Aggregate, AggregateFunction};
use super::cast::{self, Target, adapt, condition, number_type, type_mismatch, unify, widen, wider};
use super::formula::{Formula, Source};
use super::functions::{self, Invocation};
use super::syntax::{Call, Syntax, SyntaxKind};
use super::tree::{Coercion, Expr, Op};
use super::{Scope, Sql, Table, parser};
use crate::batch::value_format::ValueFormat;
use crate::batch::{ColumnRef, Field, Schema, Type, Value};
use crate::config::Params;
use crate::diagnostic::{ConfigError, Spanned, keep_secret};

pub struct Compiler<'a, 'p> {
    scope: &'a mut Scope<'p>,
    sql: &'a Spanned<Sql>,
    sources: Vec<Source>,
}

impl<'a, 'p> Compiler<'a, 'p> {
    /// Compiles `syntax`. `finish` then gets the root and its text, and may check or convert it.
    pub fn formula(
        scope: &'a mut Scope<'p>,
        sql: &'a Spanned<Sql>,
        syntax: &Syntax,
        finish: impl FnOnce(Expr, &str) -> Result<Expr, ConfigError>,
    ) -> Result<Formula, ConfigError> {
        let mut compiler = Compiler { scope, sql, sources: Vec::new() };
        let root = compiler.compile(syntax)?;
        let text = sql.excerpt(&syntax.part);
        let root = finish(root, &text).map_err(|error| sql.locate(error, &syntax.part))?;
        Ok(Formula::new(root, compiler.sources, text, may_fail(syntax)))
    }

    fn compile(&mut self, syntax: &Syntax) -> Result<Expr, ConfigError> {
        let text = |text: String, coercion| Expr::constant(Type::Text, Value::Text(text.as_bytes()), coercion);
        let compiled = match &syntax.form {
            SyntaxKind::Null => Ok(null()),
            SyntaxKind::Bool(truth) => Ok(Expr::constant(Type::Bool, Value::Int((*truth).into()), Coercion::Typed)),
            SyntaxKind::Number(digits) => number(digits),
            SyntaxKind::Text(quoted) => Params::fill_with(quoted, |name| self.parameter(name)).map(|filled| {
                text(
                    filled,
                    if quoted.starts_with("${") { Coercion::Parameter(quoted.clone()) } else { Coercion::Quoted },
                )
            }),
            SyntaxKind::Parameter(name) => {
                self.parameter(name).map(|value| text(value, Coercion::Parameter(name.clone())))
            }
            SyntaxKind::Name(name) => self.scope.find(name).map(|column| self.column(column, name)),
            SyntaxKind::Call(call) => self.call(call, syntax),
            SyntaxKind::Case { has_subject, parts } => self.case(*has_subject, parts, syntax),
            SyntaxKind::Cast { value, target, lenient } => self
                .compile(value)
                .and_then(|value| cast::cast(value, Target::parse(target)?, *lenient, &self.sql.excerpt(&syntax.part))),
        };
        compiled.map_err(|error| self.sql.locate(error, &syntax.part))
    }

    /// Looks up a parameter. A value from the environment is registered as a secret, because it may be a salt or a key,
    /// and messages about rows repeat values.
    fn parameter(&self, name: &str) -> Result<String, ConfigError> {
        let value = self.scope.params.value(name)?;
        self.scope.params.asked().values.insert(name.to_owned(), value.clone());
        if name.starts_with("env:") {
            keep_secret(&value, &format!("${{{name}}}"));
        }
        Ok(value)
    }

    fn column(&mut self, column: ColumnRef, name: &str) -> Expr {
        if self.scope.is_untyped(column) {
            return null();
        }
        let known =
            self.sources.iter().position(|source| matches!(source, Source::Column(known, _) if *known == column));
        let position = known.unwrap_or_else(|| {
            self.sources.push(Source::Column(column, name.to_owned()));
            self.sources.len() - 1
        });
        let kind = self.scope.schema.field(column).kind;
        Expr { kind: if kind.is_text() { Type::Text } else { kind }, op: Op::Operand(position) }
    }

    fn call(&mut self, call: &Call, syntax: &Syntax) -> Result<Expr, ConfigError> {
        let source = self.sql.excerpt(&syntax.part);
        if call.needs_window() {
            let column = self.scope.add_window(call, self.sql, &source)?;
            return Ok(self.column(column, &source));
        } else if let Some(function) = AggregateFunction::named(&call.name) {
            let totals = self.scope.add_aggregate(function, call, self.sql, syntax)?;
            let mut sum = self.column(totals[0], &source);
            for &total in &totals[1..] {
                let arguments = vec![sum, self.column(total, &source)];
                sum = self.invoke("+", arguments, syntax)?;
            }
            return Ok(sum);
        } else if call.arguments.is_empty()
            && let Ok(column) = self.scope.find(&format!("{}()", call.name))
        {
            // A scope may offer a function of its own, such as `lines()`, as a column of that name.
            return Ok(self.column(column, &source));
        } else if call.distinct || call.filter.is_some() {
            return Err(ConfigError::new("DISTINCT and FILTER are for totals such as count and sum"));
        }
        // An unknown function is reported before any fault in its arguments.
        functions::find(&call.name)?;
        let arguments = call.arguments.iter().map(|argument| self.compile(argument)).collect::<Result<_, _>>()?;
        self.invoke(&call.name, arguments, syntax)
    }

    fn invoke(&mut self, name: &str, arguments: Vec<Expr>, syntax: &Syntax) -> Result<Expr, ConfigError> {
        let function = functions::find(name)?;
        let source = self.sql.excerpt(&syntax.part);
        let params = self.scope.params;
        let sources = &mut self.sources;
        (function.bind)(Invocation { function, name, arguments, source, params, sources })
    }

    fn case(&mut self, has_subject: bool, parts: &[Syntax], whole: &Syntax) -> Result<Expr, ConfigError> {
        let mut tests = Vec::new();
        let mut results = Vec::new();
        for (position, part) in parts.iter().enumerate() {
            let compiled = self.compile(part)?;
            let is_when = position % 2 == usize::from(has_subject) && position + 1 < parts.len();
            match (has_subject, is_when) {
                (false, true) => tests.push(
                    condition(compiled, &self.sql.excerpt(&part.part))
                        .map_err(|error| self.sql.locate(error, &part.part))?,
                ),
                (true, _) if is_when || position == 0 => tests.push(compiled),
                _ => results.push(compiled),
            }
        }
        let source = self.sql.excerpt(&whole.part);
        let mut tests = unify(tests, Type::common, &source)?.1.into_iter();
        let (kind, mut results) = unify(results, wider, &source)?;
        let subject = if has_subject { tests.next().map(Box::new) } else { None };
        let otherwise = Box::new(results.pop().unwrap_or_else(null));
        Ok(Expr { kind, op: Op::Case { subject, branches: tests.zip(results).map(Into::into).collect(), otherwise } })
    }
}

fn may_fail(syntax: &Syntax) -> bool {
    match &syntax.form {
        SyntaxKind::Call(call) if call.name == "try" => false,
        SyntaxKind::Call(call) if call.needs_window() => syntax.form.children().into_iter().any(may_fail),
        SyntaxKind::Call(call) if functions::may_fail(&call.name) => true,
        SyntaxKind::Cast { lenient: false, value, .. } if !matches!(value.form, SyntaxKind::Text(_)) => true,
        form => form.children().into_iter().any(may_fail),
    }
}

fn null() -> Expr {
    Expr::constant(Type::Text, Value::Null, Coercion::Null)
}

fn number(digits: &str) -> Result<Expr, ConfigError> {
    let kind = number_type(digits.as_bytes());
    let value = ValueFormat::plain(kind).read(digits.as_bytes()).ok_or_else(|| {
        ConfigError::new(format!("`{digits}` is not a number of up to 38 digits"))
            .help("put a column's name in \"double quotes\" if it starts with a digit")
    })?;
    Ok(Expr::constant(kind, value, Coercion::Typed))
}

impl Scope<'_> {
    /// Compiles an expression of any type.
    pub fn value(&mut self, sql: &Spanned<Sql>) -> Result<Formula, ConfigError> {
        self.compile(sql, &parser::expression(sql)?)
    }

    /// Compiles an expression that must be true or false.
    pub fn condition(&mut self, sql: &Spanned<Sql>) -> Result<Formula, ConfigError> {
        Compiler::formula(self, sql, &parser::expression(sql)?, condition)
    }

    /// Compiles an expression that must give a whole number.
    pub fn count(&mut self, sql: &Spanned<Sql>) -> Result<Formula, ConfigError> {
        Compiler::formula(self, sql, &parser::expression(sql)?, |value, source| match adapt(value, Type::Int)? {
            value if value.kind.is_number() => widen(value, Type::Int, source),
            value => Err(type_mismatch(format!("`{source}` is {}, and must be a number", value.kind))),
        })
    }

    /// Compiles a conversion of the column `name` to another type.
    pub fn converted(&mut self, name: &Spanned<String>, kind: Type) -> Result<Formula, ConfigError> {
        let sql = name.with(Sql(name.value.clone()));
        let syntax = Syntax { form: SyntaxKind::Name(name.value.clone()), part: 0..name.len(), depth: 1 };
        Compiler::formula(self, &sql, &syntax, |value, source| widen(value, kind, source))
    }

    pub(super) fn compile(&mut self, sql: &Spanned<Sql>, syntax: &Syntax) -> Result<Formula, ConfigError> {
        Compiler::formula(self, sql, syntax, |value, _| Ok(value))
    }

    /// Registers an aggregate call. Returns the hidden columns that will hold its result for each table that it covers.
    fn add_aggregate(
        &mut self,
        function: AggregateFunction,
        call: &Call,
        sql: &Spanned<Sql>,
        whole: &Syntax,
    ) -> Result<Vec<ColumnRef>, ConfigError> {
        let tables = self.tables;
        let (name, covered) = match (tables, tables_in(whole, tables)) {
            ([], _) => {
                let error =
                    ConfigError::new(format!("`{}` takes a total over rows, which cannot be done here", call.name));
                return Err(error
                    .help("add OVER, or use it in the `select` of an aggregate stage; to compare values, use least or greatest"));
            }
            (_, Some(found)) => found,
            ([_], None) => (None, vec![0]),
            (_, None) => {
                let error = ConfigError::new("a total must name the record type that it is taken over");
                return Err(error.help("write count(item), or sum(item.qty)"));
            }
        };
        if covered.len() > 1 && !matches!(function, AggregateFunction::Count | AggregateFunction::Sum) {
            let error = ConfigError::new(format!("`{}` cannot be taken over several views", call.name));
            return Err(error.help(format!("name one of them, such as `{}`", tables[covered[0]].name)));
        }
        let add = |table: usize| {
            let name = name.unwrap_or(&tables[table].name);
            let mut rows = Scope::new(&tables[table].schema_as(name), self.params);
            let is_table =
                |argument: &Syntax| matches!(&argument.form, SyntaxKind::Name(named) if Schema::same_name(named, name));
            let counts_rows = function == AggregateFunction::Count && call.arguments.iter().all(is_table);
            let arguments = if counts_rows { &[] } else { &call.arguments[..] };
            let aggregate = compile_aggregate(function, table, arguments, call, sql, &mut rows)?;
            let position = self.define(Field { hidden: true, ..Field::new("", aggregate.kind) });
            self.totals.push((position, aggregate));
            Ok(ColumnRef::Data(position))
        };
        covered.into_iter().map(add).collect()
    }
}

impl Table {
    /// Its columns, of which its own are qualified by `name`.
    fn schema_as(&self, name: &str) -> Schema {
        let mut schema = self.schema.clone();
        for field in schema.fields.iter_mut().filter(|field| field.record == self.name) {
            name.clone_into(&mut field.record);
        }
        schema
    }

    /// Whether a column is its own, rather than an ancestor's.
    fn owns(&self, column: &str) -> bool {
        self.schema.position(column).is_some_and(|at| self.schema.fields[at].record == self.name)
    }
}

/// Compiles the arguments and the FILTER of an aggregate call against `rows`, the scope of the rows that it is taken over.
pub(super) fn compile_aggregate(
    function: AggregateFunction,
    table: usize,
    arguments: &[Syntax],
    call: &Call,
    sql: &Spanned<Sql>,
    rows: &mut Scope<'_>,
) -> Result<Aggregate, ConfigError> {
    let (value, separator) = match (function, arguments) {
        (AggregateFunction::Count, []) if !call.distinct => (None, None),
        (AggregateFunction::StringAgg, [value, separator]) => (Some(value), Some(rows.compile(sql, separator)?)),
        (_, [value]) => (Some(value), None),
        _ => return Err(ConfigError::new(format!("`{}` takes one value", call.name))),
    };
    let finish = |value, source: &str| match function {
        AggregateFunction::StringAgg => widen(value, Type::Text, source),
        _ => Ok(value),
    };
    let value = value.map(|value| Compiler::formula(rows, sql, value, finish)).transpose()?;
    let filter = call.filter.as_ref().map(|filter| Compiler::formula(rows, sql, filter, condition)).transpose()?;
    Aggregate::new(function, table, call, value, filter, separator)
}

/// Finds the tables that the first name in `syntax` is or starts with, and their name if they are views that share it.
/// A bare column means the first table that has it, and the other views of that record which have it too.
fn tables_in<'a>(syntax: &Syntax, tables: &'a [Table]) -> Option<(Option<&'a str>, Vec<usize>)> {
    let SyntaxKind::Name(name) = &syntax.form else {
        return syntax.form.children().into_iter().find_map(|child| tables_in(child, tables));
    };
    let start = name.split_once('.').map_or(name.as_str(), |(table, _)| table);
    let all_where = |is_wanted: &dyn Fn(&Table) -> bool| -> Vec<usize> {
        (0..tables.len()).filter(|&table| is_wanted(&tables[table])).collect()
    };
    let mut records = tables.iter().filter_map(|table| table.view_of.as_deref());
    if let Some(record) = records.find(|record| Schema::same_name(record, start)) {
        let is_view = |table: &Table| table.view_of.as_deref() == Some(record);
        let with_column = all_where(&|table| is_view(table) && table.schema_as(record).position(name).is_some());
        let is_whole = start == name || with_column.is_empty();
        return Some((Some(record), if is_whole { all_where(&is_view) } else { with_column }));
    }
    if let Some(table) = tables.iter().position(|table| Schema::same_name(&table.name, start)) {
        return Some((None, vec![table]));
    }
    let first = tables.iter().position(|table| table.owns(name))?;
    match &tables[first].view_of {
        None => Some((None, vec![first])),
        record => Some((None, all_where(&|table| table.view_of == *record && table.owns(name)))),
    }
}
