//! Rows in, files out.

mod append;
mod run;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::run::{Plan, Writing};
use super::on;
use crate::batch::spelling::Spelling;
use crate::batch::{ColumnRef, Field, Schema};
use crate::diagnostic::{At, Fault};
use crate::format::declaration::{self, ShortOrLong};
use crate::format::encoding::Charset;
use crate::format::table::{Syntax, Table};
use crate::stage::{Binder, Bound, Config, Reach, split_alias};
use crate::store::Role;

/// Writes CSV or JSON Lines, and makes the folders that it needs. It rejects a row that the file cannot hold exactly.
/// [Writing](writing.md) has the rules.
///
/// ```toml
/// [[stage]]
/// name = "output"
/// type = "write"
/// path = "out/{cust_no}.csv"
/// delimiter = ";"
/// columns = ["part_no AS part", { name = "qty", format = "#.##0" }]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    /// The file, or `-` for standard output. `{column}` gives a file for each value. `.gz` and `.zst` are packed.
    path: At<String>,
    /// Each is a name, `"a AS b"`, `"*"` or a table. Unless given it is `"*"`: all but captures and `@` columns.
    columns: Option<At<Vec<At<ShortOrLong<WrittenColumn>>>>>,
    /// The file's syntax.
    #[serde(default)]
    format: Format,
    /// A comma unless given.
    delimiter: Option<At<String>>,
    /// `"` unless given, and used only where needed. `""` turns quoting off.
    quote: Option<At<String>>,
    /// Whether the first row names the columns.
    #[serde(default = "on")]
    header: bool,
    /// UTF-8 unless given.
    encoding: Option<At<String>>,
    /// `lf`, `crlf` or `cr`. Unless given it is `lf`, or that of the file appended to.
    line_end: Option<At<String>>,
    /// `append` keeps an older file's rows and column order.
    #[serde(default)]
    mode: Mode,
}

/// A column of `write`, in its long form.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "written column")]
struct WrittenColumn {
    /// Its name in the file.
    name: At<String>,
    /// The input's column, if that has another name.
    from: Option<At<String>>,
    /// How to spell its dates or numbers.
    format: Option<At<String>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Format {
    #[default]
    Csv,
    Jsonl,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Mode {
    #[default]
    Replace,
    Append,
}

impl Config for Write {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<Bound> {
        let input = binder.input();
        let (sources, columns) = self.columns(binder).into_iter().unzip();
        let charset = self.encoding.as_ref().and_then(|name| binder.keep(name.parse(|name| Charset::named(name))));
        let line_end = self.line_end.as_ref().and_then(|name| binder.keep(name.parse(|name| line_end(name))));
        let table = Table {
            syntax: self.syntax(binder),
            charset: charset.unwrap_or_default(),
            line_end: line_end.unwrap_or("\n"),
            columns,
        };
        let names =
            Schema::new(table.columns.iter().map(|(name, spelling)| Field::new(name, spelling.kind())).collect());
        if let Some(name) = names.repeated_name() {
            binder.fault(
                Fault::new(format!("two columns are named `{name}`"))
                    .at(self.columns.as_ref().map_or(binder.span, |list| list.span)),
            );
        }
        binder.keep(table.top(self.header).map_err(Fault::new));

        let template = binder.target(&self.path, input, false, self.mode == Mode::Replace)?;
        let placeholders: Vec<At<String>> =
            template.placeholders.iter().map(|name| self.path.with(name.clone())).collect();
        let plan = Plan {
            placeholders: binder.columns(&placeholders),
            template,
            sources,
            table,
            header: self.header,
            append: self.mode == Mode::Append,
            line_end_stated: line_end.is_some(),
            role: if input.schema.rejected { Role::Rejects } else { Role::Data },
        };
        Some(Bound::new(Reach::Row, |setup| Writing::start(plan, setup)).rejecting(input))
    }
}

type Written = (ColumnRef, (String, Spelling));

impl Write {
    fn columns(&self, binder: &mut Binder<'_>) -> Vec<Written> {
        let schema = &binder.input().schema;
        let plain = |column: ColumnRef, name: Option<&str>| -> Written {
            let field = schema.field(column);
            (column, (name.map_or(field.name, str::to_owned), Spelling::plain(field.kind)))
        };
        let all = || schema.visible().map(|position| plain(ColumnRef::Data(position), None));
        let Some(listed) = &self.columns else { return all().collect() };
        binder.require_some(listed, "columns");
        let mut written = Vec::new();
        for item in &listed.value {
            match &item.value {
                ShortOrLong::Short(text) if text.trim() == "*" => written.extend(all()),
                ShortOrLong::Short(text) => {
                    let (name, alias) = split_alias(text, schema);
                    written.extend(
                        binder
                            .column(&item.with(name.to_owned()))
                            .map(|column| plain(column, Some(alias.unwrap_or(name)))),
                    );
                }
                ShortOrLong::Long(WrittenColumn { name, from, format }) => {
                    let Some(column) = binder.column(from.as_ref().unwrap_or(name)) else { continue };
                    let kind = schema.field(column).kind;
                    let spelling = format
                        .as_ref()
                        .and_then(|format| binder.keep(format.parse(|picture| Spelling::new(kind, picture))));
                    written.push((column, (name.value.clone(), spelling.unwrap_or(Spelling::plain(kind)))));
                }
            }
        }
        written
    }

    fn syntax(&self, binder: &mut Binder<'_>) -> Syntax {
        if self.format == Format::Jsonl {
            self.delimiter
                .iter()
                .chain(&self.quote)
                .for_each(|key| binder.fault(key.fault("JSON Lines has no such setting")));
            return Syntax::JsonLines;
        }
        let delimiter =
            self.delimiter.as_ref().and_then(|text| binder.keep(text.parse(|text| declaration::delimiter(text))));
        let delimiter = delimiter.unwrap_or(b",".to_vec());
        Syntax::Delimited {
            quote: binder.keep(declaration::quote_for(self.quote.as_ref(), &delimiter)).flatten(),
            delimiter,
        }
    }
}

fn line_end(name: &str) -> Result<&'static str, Fault> {
    match name.to_lowercase().as_str() {
        "lf" | "\n" => Ok("\n"),
        "crlf" | "\r\n" => Ok("\r\n"),
        "cr" | "\r" => Ok("\r"),
        _ => Err(Fault::unknown("line end", name, ["lf", "crlf", "cr"])),
    }
}
