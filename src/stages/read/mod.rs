//! The `read` stage, which turns files into rows.

mod by_extension;
mod formats;
mod found;

use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use self::by_extension::ByFormat;
use self::formats::{Formats, FormatsKey};
use self::found::FoundFiles;
use super::load_with_format;
use crate::batch::{Field, Schema, SourceFile, Type};
use crate::config::{Node, Params};
use crate::diagnostic::{ConfigError, Diagnostics, Spanned};
use crate::format::{Content, Direction, ExtraFields, Format, FormatKeys};
use crate::hierarchy::declaration::{self, ColumnContext, Declaration};
use crate::hierarchy::record_config::{RecordConfig, TypeContext};
use crate::hierarchy::record_types::{OnMismatch, RecordTypes};
use crate::hierarchy::supplier::declared_types;
use crate::hierarchy::tree::OnUnknown;
use crate::io::pattern::Pattern;
use crate::operator::{
    Binder, BoundStage, FileSource, FileState, Granularity, IfUnread, InputFile, Link, Port, ReadPgp, ReadSettings,
    SourceSpec, StageConfig, Wiring, discover_columns,
};
use crate::receipts::OnResend;
use crate::store::SortKey;

/// Reads files. With `columns` it gives one link. With `record` it gives a link for each record type,
/// `STAGE.TYPE`, whose rows have their ancestors' fields and then their own. With neither, the files name their own
/// columns, and all are text. [Reading](reading.md) has the rules.
///
/// ```toml
/// [[stage]]
/// name = "input"
/// type = "read"
/// path = "in/orders_*.txt"
/// record = [
///   { name = "order", tag = "H", fields = ["cust_no: text"] },
///   { name = "item", tag = "L", parent = "order", fields = ["part_no: text", "qty: int"] },
/// ]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// The file, a [URL](remote.md), or `-` for standard input. It may hold `*`, `**` and `{captures}`. `.gz`, `.zst` and [`.zip`](archives.md) are unpacked.
    path: Spanned<String>,
    /// The format of the files. Unless given, the key `fixed` or `copybook` chooses it, or else each file's
    /// [extension](reading.md#formats) does.
    format: Option<Spanned<String>>,
    /// The keys that [decrypt the files and verify their signatures](encryption.md).
    pgp: Option<Spanned<ReadPgp>>,
    /// The columns of a file with one kind of record, or a [shared layout](sharing.md#layouts) that has them.
    columns: Option<Spanned<Vec<Declaration>>>,
    /// The record types of a file with several, or a [shared layout](sharing.md#layouts) that has them.
    record: Option<Spanned<Vec<RecordConfig>>>,
    /// Gives each file the dialect and column mapping of its sender.
    formats: Option<FormatsKey>,
    /// What to do with a record that has values past its last column.
    #[serde(default)]
    extra_fields: ExtraFields,
    /// A file with fewer records fails the run. Unless it is given, an empty file fails the run if it would empty an
    /// output, and so does an empty reference that would leave a lookup no rows. `0` allows both.
    min_records: Option<u64>,
    /// What to do with a file whose bytes an append target has had under another name, time, date, job or parameters.
    /// [Nights](nights.md) has the rules.
    #[serde(default)]
    on_resend: OnResend,
    /// What to do with a record whose tag is unknown. It may be a damaged header, so by default the rest of its group
    /// is rejected too.
    #[serde(default)]
    unknown: OnUnknown,
    /// What to do with a group whose trailer is missing or does not add up. `warn` accepts it.
    #[serde(default)]
    on_mismatch: OnMismatch,
    /// Record types whose rows are not needed.
    #[serde(default)]
    discard: Vec<Spanned<String>>,
}

/// The stage's keys, and those that it leaves to its format.
struct ReadConfig {
    keys: Read,
    format_keys: Node,
}

pub fn load(node: &Node, params: &Params, diagnostics: &mut Diagnostics) -> Option<Box<dyn StageConfig>> {
    let (keys, format_keys) = load_with_format(node, &Direction::READ.key_names(), params, diagnostics)?;
    Some(Box::new(ReadConfig { keys, format_keys }))
}

pub fn schema(generator: &mut SchemaGenerator) -> schemars::Schema {
    Direction::READ.extend_schema(Read::json_schema(generator), generator)
}

impl StageConfig for ReadConfig {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::Source
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let pattern = binder.keep(self.keys.path.parse(|path| Pattern::new(path)))?;
        let is_declared = self.keys.columns.is_some() || self.keys.record.is_some();
        let files = FoundFiles::of(pattern, self.keys.pgp.as_ref(), is_declared, binder);
        let mut format_keys = FormatKeys {
            node: &self.format_keys,
            params: binder.params,
            diagnostics: binder.diagnostics,
            other_inputs: &mut binder.catalog.other_inputs,
            span: binder.span,
            has_columns: self.keys.columns.is_some(),
            has_record_types: self.keys.record.is_some(),
        };
        let formats = by_extension::bind(self.keys.format.as_ref(), &self.keys.path, &files.names(), &mut format_keys)?;
        self.keys.bind(files, &formats, binder)
    }
}

impl Read {
    fn bind(
        &self,
        files: FoundFiles,
        formats: &ByFormat<Arc<dyn Format>>,
        binder: &mut Binder<'_>,
    ) -> Option<BoundStage> {
        let pattern = files.pattern.clone();
        let settings = formats.try_map(|format| {
            let errors = binder.diagnostics.errors();
            let content = self.content(&**format, binder)?;
            // Each other format would find the same errors again.
            let may_go_on = formats.others().next().is_none() || binder.diagnostics.errors() == errors;
            may_go_on.then(|| ReadSettings { format: format.clone(), content, extra_fields: self.extra_fields })
        })?;
        let senders = self.formats.as_ref().and_then(|key| Formats::bind(key, &pattern, &settings, binder));
        let must_discover = matches!(settings.main.content, Content::Discovered(_));
        let source = self.register(files, settings, senders, binder);
        let mut pipes = Vec::new();
        if must_discover {
            let found = discover_columns(binder.catalog, source);
            match binder.keep_run_result(found) {
                Some(opened) => pipes = opened,
                None if binder.catalog.is_survey => {}
                None => return None,
            }
        }

        let captures = pattern.captures.iter().map(|name| Field { hidden: true, ..Field::new(name, Type::Text) });
        let link = |mut fields: Vec<Field>| {
            fields.extend(captures.clone());
            Link {
                schema: Schema::new(fields),
                sources: vec![source],
                order: SortKey::SOURCE_ORDER.to_vec(),
                ..Link::default()
            }
        };
        let start = move |context| FileSource::start(context, source, pipes);
        Some(match binder.catalog.sources[source].settings.content.clone() {
            Content::Records(types) => {
                let bound = BoundStage::source(Granularity::Group, start);
                self.with_type_ports(bound, &types, link, binder).rejecting(&link(Vec::new()))
            }
            Content::Columns(specs) | Content::Discovered(specs) => {
                binder.discarded(&self.discard, &[], "record type");
                let link = link(
                    specs.iter().enumerate().map(|(at, spec)| Field { as_read: Some(at), ..spec.field() }).collect(),
                );
                BoundStage::source(Granularity::Row, start).output(link.clone()).rejecting(&link)
            }
        })
    }

    /// Adds a port for each record type. If only one type must be read, the stage's bare name stands for that port.
    fn with_type_ports(
        &self,
        mut bound: BoundStage,
        types: &RecordTypes,
        link: impl Fn(Vec<Field>) -> Link,
        binder: &mut Binder<'_>,
    ) -> BoundStage {
        let record_types = &types.hierarchy.types;
        let names: Vec<&str> = record_types.iter().map(|record_type| record_type.name.as_str()).collect();
        for (kind, discarded) in types.hierarchy.kinds().zip(binder.discarded(&self.discard, &names, "record type")) {
            let record_type = types.hierarchy.get(kind);
            let has_details = record_types.iter().any(|other| other.parent == Some(kind) && !other.is_trailer);
            // A header's fields go out with its details, except for repeated values.
            let is_covered = has_details && types.get(kind).repeat.is_none();
            let if_unread = if discarded {
                IfUnread::Drop
            } else if types.hierarchy.get(types.hierarchy.host(kind)).is_trailer
                || record_type.may_go_unread
                || is_covered
            {
                IfUnread::Ignore
            } else {
                IfUnread::Error
            };
            bound = bound.port(&record_type.name, link(types.get(kind).schema.fields.clone()), if_unread);
        }
        let needed: Vec<usize> =
            (0..record_types.len()).filter(|&port| bound.ports[port].if_unread == IfUnread::Error).collect();
        bound.main = if let [only] = needed[..] { Some(only) } else { None };
        bound.repeating(types.hierarchy.kinds().any(|kind| types.has_several_rows(kind)))
    }

    /// Binds the `columns` or `record` key. Returns `None` if it has errors that prevent further checks.
    fn content(&self, format: &dyn Format, binder: &mut Binder<'_>) -> Option<Content> {
        let addressing = format.addressing();
        match (&self.columns, &self.record) {
            (columns, record) if let Some(supplier) = format.type_supplier() => {
                let declared = binder.keep(declared_types(supplier, record.as_ref(), columns.as_ref(), binder.span))?;
                let record =
                    binder.keep(supplier.complete(&declared, None).map_err(|error| error.at(declared.span)))?;
                return self.record_types(&record, format, binder);
            }
            (Some(columns), Some(_)) => binder.error(columns.error("a source has `columns` or `record`, not both")),
            (None, None) => return Some(Content::Discovered(Vec::new())),
            (Some(columns), None) => {
                binder.require_some(columns, "columns");
                let context =
                    ColumnContext { has_header_row: format.names_fields(), is_record_type: false, addressing };
                return Some(Content::Columns(declaration::field_specs(columns, context, binder.diagnostics)));
            }
            (None, Some(record)) if !format.has_tags() => binder.error(record.error("this format has no record types")),
            (None, Some(record)) => {
                binder.require_some(record, "record");
                return self.record_types(record, format, binder);
            }
        }
        None
    }

    fn record_types(&self, record: &[RecordConfig], format: &dyn Format, binder: &mut Binder<'_>) -> Option<Content> {
        let names: Vec<_> = record.iter().map(|config| &config.name).collect();
        Port::check_names(&names, "record type", binder.diagnostics);
        for by in record.iter().filter_map(|config| config.by.first()) {
            binder.error(by.error("`by` is for writing"));
        }
        let context = TypeContext {
            addressing: format.addressing(),
            is_supplied: format.type_supplier().is_some(),
            names_fields: format.type_supplier().is_some() && format.names_fields(),
            ignore_extra: self.extra_fields == ExtraFields::Ignore,
            on_mismatch: self.on_mismatch,
            params: binder.params,
        };
        Some(Content::Records(Arc::new(RecordTypes::bind(record, context, binder.diagnostics)?)))
    }

    /// Adds the source and its files to the catalog, and gives its number.
    fn register(
        &self,
        FoundFiles { pattern, keys, files, is_substituted }: FoundFiles,
        by_format: ByFormat<ReadSettings>,
        senders: Option<Formats>,
        binder: &mut Binder<'_>,
    ) -> usize {
        let settings = by_format.main.clone();
        let catalog = &mut *binder.catalog;
        if pattern.is_standard_input() && catalog.sources.iter().any(|other| other.pattern.is_standard_input()) {
            binder.diagnostics.add(ConfigError::new("only one stage can read standard input").at(self.path.span));
        }
        let source = catalog.sources.len();
        let first = catalog.files.len();
        let file_states = files.iter().map(|file| FileState::new(file.stream_copy.clone())).collect();
        catalog.files.extend(files.into_iter().map(|InputFile { at, label, name, stamp, excerpt, .. }| {
            let captures = pattern
                .captures
                .iter()
                .cloned()
                .zip(at.captures.into_iter().chain(std::iter::repeat(String::new())))
                .collect();
            SourceFile { source, path: at.path, label, name, rank: 0, captures, excerpt, stamp }
        }));
        let hierarchy = settings.content.record_types().map(|types| (*types.hierarchy).clone());
        catalog.sources.push(SourceSpec {
            name: binder.name.to_owned(),
            pattern: self.path.with(pattern),
            query: None,
            files: first..catalog.files.len(),
            file_states,
            is_substituted,
            keys,
            settings,
            settings_by_file: Arc::new(move |file: &SourceFile| {
                let by_format = senders.as_ref().map_or(Ok(&by_format), |senders| senders.settings_for(file))?;
                Ok(by_format.for_file(&file.name).clone())
            }),
            groups: hierarchy
                .iter()
                .flat_map(|hierarchy| {
                    hierarchy.types.iter().map(|record_type| record_type.name.clone()).zip(hierarchy.kinds())
                })
                .collect(),
            hierarchy,
            unknown: self.unknown,
            indivisible: Vec::new(),
            whole_groups: Vec::new(),
            min_records: self.min_records,
            on_resend: self.on_resend,
            is_acknowledged: false,
            has_windows: false,
        });
        source
    }
}
