//! The `write` stage, which turns rows into files.

mod append;
mod containers;
mod encode;
mod enveloped;
mod record_plan;
mod records;
mod run;
mod supplied;
mod tables;

use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use self::run::{FileSink, SinkPlan};
use super::load_with_format;
use crate::batch::value_format::ValueFormat;
use crate::batch::{ColumnRef, Schema, Type};
use crate::config::{Node, Params, ShortOrLong};
use crate::diagnostic::{ConfigError, Diagnostics, Spanned};
use crate::format::{Direction, Encoder, FormatKeys, WriteFormat, extension};
use crate::hierarchy::declaration::{self, Addressing};
use crate::hierarchy::fields::FieldSpec;
use crate::hierarchy::record_config::RecordConfig;
use crate::io::template::Template;
use crate::io::{OutputRole, is_stream};
use crate::operator::{Binder, BoundStage, Granularity, StageConfig, TargetKeys, WritePgp, chosen_columns};
use crate::receipts::{AppendedFiles, FileLedger};

/// Writes a file in any [format](reading.md#formats), flat or as headers and details, and makes the folders that it
/// needs. It rejects a row that the file cannot hold exactly. [Writing](writing.md) has the rules.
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
struct Write {
    /// The file, a [URL](remote.md), or `-` for standard output. `{column}` gives a file for each value. `.gz`, `.zst` and [`.zip`](archives.md) are packed.
    path: Spanned<String>,
    /// The columns to write. Each is a name, `"a AS b"`, `"*"` or a table. The default is `"*"`, which stands for all
    /// columns but captures and `@` columns. The key may also name a [shared layout](sharing.md#layouts).
    columns: Option<Spanned<Vec<Spanned<ShortOrLong<WrittenColumn>>>>>,
    /// In place of `columns`: [record types](layouts.md#writing-a-hierarchy), whose fields are the input's columns,
    /// or a [shared layout](sharing.md#layouts) that has them.
    record: Option<Spanned<Vec<RecordConfig>>>,
    /// The format of the file. Unless given, the key `fixed` or `copybook` chooses it, or else the path's
    /// [extension](reading.md#formats) does.
    format: Option<Spanned<String>>,
    /// `append` keeps an older file's rows and column order, and takes each input [only once](nights.md).
    #[serde(default)]
    mode: Mode,
    /// The keys that [encrypt and sign](encryption.md) the file.
    pgp: Option<Spanned<WritePgp>>,
}

/// A column of `write`, in its long form.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "written column")]
struct WrittenColumn {
    /// The column's name in the file.
    name: Spanned<String>,
    /// The input's column, if that has another name.
    from: Option<Spanned<String>>,
    /// The type that a reader of the file expects. The job is refused if the input's column does not fit it.
    #[serde(rename = "type")]
    kind: Option<Spanned<String>>,
    /// The format of the column's dates or numbers.
    format: Option<Spanned<String>>,
    /// The column's first and last position at fixed width, counted from 1, as in `"30-39"`.
    at: Option<Spanned<String>>,
    /// Whether the value is a decimal that is written without its point.
    #[serde(default)]
    implied: bool,
    /// `overpunch` to give the sign in the last digit, as in COBOL's `0012J` for -121.
    sign: Option<declaration::Sign>,
    /// At fixed width: the character that pads the value on the left.
    fill: Option<Spanned<String>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Mode {
    #[default]
    Replace,
    Append,
}

/// The stage's keys, and those that it leaves to its format.
struct WriteConfig {
    keys: Write,
    format_keys: Node,
}

pub fn load(node: &Node, params: &Params, diagnostics: &mut Diagnostics) -> Option<Box<dyn StageConfig>> {
    let (keys, format_keys) = load_with_format(node, &Direction::WRITE.key_names(), params, diagnostics)?;
    Some(Box::new(WriteConfig { keys, format_keys }))
}

pub fn schema(generator: &mut SchemaGenerator) -> schemars::Schema {
    Direction::WRITE.extend_schema(Write::json_schema(generator), generator)
}

impl StageConfig for WriteConfig {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let WriteConfig { keys, format_keys } = *self;
        let mut format_keys = FormatKeys {
            node: &format_keys,
            params: binder.params,
            diagnostics: binder.diagnostics,
            other_inputs: &mut binder.catalog.other_inputs,
            span: binder.span,
            has_columns: keys.columns.is_some(),
            has_record_types: keys.record.is_some(),
        };
        if keys.format.is_none() && !Direction::WRITE.is_implied(&format_keys) {
            format_keys.keep(keys.path.parse(|path| extension::check_writable(path)))?;
        }
        let format = Direction::WRITE.bind(keys.format.as_ref(), &keys.path, &mut format_keys)?;
        let target = TargetKeys { path: &keys.path, pgp: keys.pgp.as_ref() };
        let template = binder.target(target, binder.input(), false, keys.mode == Mode::Append);
        let template = template.map(|template| template.with_partitions(format.is_partitioned()));
        if let Some(supplier) = format.type_supplier() {
            return keys.bind_supplied(supplier, &*format, template, binder);
        }
        match &keys.record {
            Some(record) => keys.bind_records(record, &*format, template, binder),
            None => keys.bind_rows(&*format, template, binder),
        }
    }
}

impl Write {
    fn bind_records(
        &self,
        record: &Spanned<Vec<RecordConfig>>,
        format: &dyn WriteFormat,
        template: Option<Template>,
        binder: &mut Binder<'_>,
    ) -> Option<BoundStage> {
        let is_append = self.mode == Mode::Append;
        if let Some(columns) = self.columns.as_ref().filter(|_| self.record.is_some()) {
            binder.error(columns.error("give `columns` or `record`, not both"));
        } else if template.as_ref().is_some_and(|template| template.fixed().is_none()) {
            binder.error(record.error("a file with record types cannot have placeholders in its path"));
        } else if is_append && !format.appends_records() {
            binder.error(record.error("in this format, a file with record types cannot be appended to"));
        }
        let plan = record_plan::RecordPlan::bind(record, format, binder)?;
        let template = template?;
        let path = template.fixed()?;
        let keeps_receipts = is_append && !is_stream(&path);
        let appended = AppendedFiles::new(template, &plan.encoder.start());
        let target = records::Target { path, is_append, appended: appended.clone() };
        let start = move |context| records::RecordsOperator::start(plan, target, context);
        let mut bound = BoundStage::operator(Granularity::Everything, start);
        if keeps_receipts {
            bound = bound.appending(|context| Ok(Box::new(FileLedger::open(appended, &context.publisher)?)));
        }
        Some(bound.rejecting(binder.input()).delivering(true))
    }

    fn bind_rows(
        &self,
        format: &dyn WriteFormat,
        template: Option<Template>,
        binder: &mut Binder<'_>,
    ) -> Option<BoundStage> {
        let mut columns = self.columns(format.addressing(), binder);
        let is_in_path =
            |(_, spec): &(_, FieldSpec)| template.as_ref().is_some_and(|path| path.is_partitioned_by(&spec.name));
        if self.columns.is_none() && !columns.iter().all(is_in_path) {
            columns.retain(|column| !is_in_path(column));
        }
        let (sources, specs): (Vec<ColumnRef>, Vec<FieldSpec>) = columns.into_iter().unzip();
        let span = self.columns.as_ref().map_or(binder.span, |list| list.span);
        if let Some(name) = Schema::new(specs.iter().map(FieldSpec::field).collect()).repeated_name() {
            binder.error(ConfigError::new(format!("two columns are named `{name}`")).at(span));
        }
        let encoder = binder.keep(format.encoder(specs).map_err(|error| error.at(span)))?;
        self.bind_sink(sources, encoder, template, binder)
    }

    /// `sources` are the input's columns that the encoder takes.
    fn bind_sink(
        &self,
        sources: Vec<ColumnRef>,
        encoder: Arc<dyn Encoder>,
        template: Option<Template>,
        binder: &mut Binder<'_>,
    ) -> Option<BoundStage> {
        let input = binder.input();
        let template = template?;
        if self.mode == Mode::Append && (encoder.container().is_some() || !encoder.separator().is_empty()) {
            let error = self.path.error("a file in this format cannot be appended to");
            binder.error(error.help("give each input a file of its own in one folder, with `{@name}` in the path"));
        }
        let placeholders: Vec<Spanned<String>> =
            template.placeholders.iter().map(|name| self.path.with(name.clone())).collect();
        let appended = AppendedFiles::new(template.clone(), &encoder.start());
        let keeps_receipts = self.mode == Mode::Append && !template.fixed().is_some_and(|path| is_stream(&path));
        let plan = SinkPlan {
            appended: appended.clone(),
            placeholders: binder.columns(&placeholders),
            template,
            sources,
            encoder,
            append: self.mode == Mode::Append,
            role: if input.holds_rejects { OutputRole::RejectedRows } else { OutputRole::Data },
        };
        let may_be_bad_file_name =
            |column: &ColumnRef| matches!(*column, ColumnRef::Data(at) if !input.schema.fields[at].hidden);
        let may_reject = plan.encoder.may_refuse() || plan.placeholders.iter().any(may_be_bad_file_name);
        // How rows are appended depends on the older file, which only whoever publishes may look at.
        let is_two_phase = !plan.append;
        let granularity = if is_two_phase { Granularity::Row } else { Granularity::Everything };
        let start_part = (!plan.append && plan.role == OutputRole::Data).then(|| FileSink::in_parts(plan.clone()));
        let mut bound = BoundStage::sink(granularity, |context| FileSink::start(plan, context, None));
        bound.start_part = start_part;
        if keeps_receipts {
            bound = bound.appending(|context| Ok(Box::new(FileLedger::open(appended, &context.publisher)?)));
        }
        Some(bound.rejecting(input).in_two_phases(is_two_phase).rejecting_only_if(may_reject))
    }

    /// The `columns` key, with each in its long form.
    fn chosen(&self, binder: &mut Binder<'_>) -> Vec<WrittenColumn> {
        let short = |name, from| WrittenColumn {
            name,
            from: Some(from),
            kind: None,
            format: None,
            at: None,
            implied: false,
            sign: None,
            fill: None,
        };
        chosen_columns(self.columns.as_ref(), binder, short)
    }

    /// The file's columns from left to right, each with the input's column that fills it.
    fn columns(&self, addressing: &dyn Addressing, binder: &mut Binder<'_>) -> Vec<(ColumnRef, FieldSpec)> {
        let schema = &binder.input().schema;
        let mut columns = Vec::new();
        for column in self.chosen(binder) {
            columns.extend(binder.keep(column.bind(schema, addressing).map_err(|error| error.at(column.name.span))));
        }
        columns.sort_by_key(|(_, spec)| spec.at.as_ref().map(|at| at.start));
        columns
    }
}

impl WrittenColumn {
    fn bind(&self, schema: &Schema, addressing: &dyn Addressing) -> Result<(ColumnRef, FieldSpec), ConfigError> {
        let source = self.from.as_ref().unwrap_or(&self.name).parse(|name| schema.find(name.trim()))?;
        self.check_type(schema.field(source).kind)?;
        let value_format =
            declaration::value_format(schema.field(source).kind, self.format.as_ref(), self.implied, ValueFormat::new)?;
        let value_format = declaration::with_sign(value_format, self.sign)?;
        let (at, fill) = declaration::place(&self.name, self.at.as_ref(), self.fill.as_ref(), addressing)?;
        Ok((source, FieldSpec { value_format, at, fill, ..FieldSpec::text(&self.name) }))
    }

    /// Checks that values of the type `found` would read back as the stated type.
    fn check_type(&self, found: Type) -> Result<(), ConfigError> {
        let Some(written) = &self.kind else { return Ok(()) };
        let stated = written.parse(|name| Type::parse(name.trim().trim_end_matches('?')))?;
        // Without a point, other decimal places would be read as another number.
        let is_wider =
            matches!((stated, found), (Type::Decimal(_), Type::Int) | (Type::Decimal(None), Type::Decimal(_)));
        if stated == found || stated.is_text() || (is_wider && !self.implied) {
            return Ok(());
        }
        let name = self.from.as_ref().unwrap_or(&self.name);
        let error = written.error(format!("`{name}` is {found}, and is to be written as {stated}"));
        Err(error.help(format!("convert it in a transform, with CAST({name} AS {stated})")))
    }
}
