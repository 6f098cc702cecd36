//! Files in, rows out.

mod formats;
mod layouts;
mod run;

use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::Deserialize;

use self::formats::{Formats, FormatsKey};
use self::layouts::RecordLayout;
use self::run::Reading;
use super::on;
use crate::batch::{Dialect, Field, Schema, SourceFile, Stamp, Type};
use crate::diagnostic::{At, Fault};
use crate::format::declaration::{self, Declaration};
use crate::format::encoding::Charset;
use crate::format::hierarchy::{Hierarchy, Unknown};
use crate::format::pattern::{Match, Pattern};
use crate::format::settings::{Content, Extra, Settings};
use crate::stage::{Binder, Bound, Config, IfUnread, Link, Reach, Source, Wiring};
use crate::store::SortKey;

/// Reads delimited files. With `columns` it gives one link. With `record` it gives a link for each record type,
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
pub struct Read {
    /// The file, or `-` for standard input. It may hold `*`, `**` and `{captures}`. `.gz` and `.zst` are unpacked.
    path: At<String>,
    /// The columns of a file with one kind of record.
    columns: Option<At<Vec<Declaration>>>,
    /// The record types of a file whose first field is a tag.
    record: Option<At<Vec<RecordLayout>>>,
    /// Gives each file the dialect and column mapping of its sender.
    formats: Option<FormatsKey>,
    /// UTF-8 unless given. A byte order mark wins.
    encoding: Option<At<String>>,
    /// Unless given, whichever of `,` `;` tab and `|` fits the first records.
    delimiter: Option<At<String>>,
    /// `"` unless given. `""` makes quotes plain characters.
    quote: Option<At<String>>,
    /// Whether a header row names the columns. On unless there is `record`.
    header: Option<At<bool>>,
    /// Lines to pass over at the top of each file.
    #[serde(default)]
    skip_lines: u64,
    /// Whether unquoted values lose the spaces around them.
    #[serde(default = "on")]
    trim: bool,
    /// Whether a quoted value may span lines. On where there is a header row.
    multiline: Option<bool>,
    /// What to do with a record that has values past its last column.
    #[serde(default)]
    extra_fields: Extra,
    /// A file with fewer records fails the run.
    #[serde(default)]
    min_records: u64,
    /// What to do with a record whose tag is unknown. It may be a damaged header, so by default the rest of its group
    /// is rejected too.
    #[serde(default)]
    unknown: Unknown,
    /// Record types whose rows are not needed.
    #[serde(default)]
    discard: Vec<At<String>>,
}

impl Config for Read {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::Source
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<Bound> {
        let mut settings = self.settings(binder);
        let hierarchy = self.declare_content(&mut settings, binder);
        let pattern = binder.keep(self.path.parse(|path| Pattern::new(path)))?;
        let source = self.register(&pattern, hierarchy.as_ref().ok()?.clone(), binder);
        let formats = self.formats.as_ref().and_then(|key| Formats::bind(key, &pattern, &settings, binder));
        let mut reading = Reading::new(source, settings, formats, self.min_records);
        if self.columns.is_none() && self.record.is_none() {
            let found = reading.find_columns(binder.catalog);
            binder.attempt(found)?;
        }

        let captures = pattern.captures.iter().map(|name| Field { hidden: true, ..Field::new(name, Type::Text) });
        let link = |mut fields: Vec<Field>| {
            fields.extend(captures.clone());
            Link {
                schema: Schema::new(fields),
                sources: vec![source],
                computed: false,
                order: SortKey::SOURCE_ORDER.to_vec(),
            }
        };
        let content = reading.settings.content.clone();
        let mut bound =
            Bound::new(if self.record.is_some() { Reach::Group } else { Reach::Row }, |setup| reading.start(setup));
        Some(match (content, hierarchy.ok()?) {
            (Content::Records(types), Some(hierarchy)) => {
                let names: Vec<&str> = hierarchy.types.iter().map(|each| each.name.as_str()).collect();
                for (kind, discarded) in hierarchy.kinds().zip(binder.discarded(&self.discard, &names, "record type")) {
                    let lineage: Vec<usize> = hierarchy.lineage(kind).map(usize::from).collect();
                    let fields = lineage.iter().rev().flat_map(|&kind| &types[kind]).map(|spec| spec.field());
                    let if_unread = match (discarded, hierarchy.get(kind).has_children) {
                        (true, _) => IfUnread::Drop,
                        (false, true) => IfUnread::Ignore,
                        (false, false) => IfUnread::Fault,
                    };
                    bound = bound.port(&hierarchy.get(kind).name, link(fields.collect()), if_unread);
                }
                let needed: Vec<usize> =
                    (0..bound.ports.len()).filter(|&port| bound.ports[port].if_unread == IfUnread::Fault).collect();
                bound.main = if let [only] = needed[..] { Some(only) } else { None };
                bound.rejecting(&link(Vec::new()))
            }
            (Content::Columns(specs) | Content::Found(specs), _) => {
                binder.discarded(&self.discard, &[], "record type");
                let link = link(
                    specs.iter().enumerate().map(|(at, spec)| Field { as_read: Some(at), ..spec.field() }).collect(),
                );
                bound.output(link.clone()).rejecting(&link)
            }
            (Content::Records(_), None) => return None,
        })
    }
}

impl Read {
    fn settings(&self, binder: &mut Binder<'_>) -> Settings {
        let header = self.header.as_ref().map_or(self.record.is_none(), |header| header.value);
        let delimiter =
            self.delimiter.as_ref().and_then(|text| binder.keep(text.parse(|text| declaration::delimiter(text))));
        let quote = declaration::quote_for(self.quote.as_ref(), delimiter.as_deref().unwrap_or_default());
        let charset = self.encoding.as_ref().and_then(|name| binder.keep(name.parse(|name| Charset::named(name))));
        Settings {
            encoding: charset.unwrap_or_default().encoding,
            delimiter_stated: delimiter.is_some(),
            dialect: Dialect {
                delimiter: delimiter.unwrap_or(Dialect::default().delimiter),
                quote: binder.keep(quote).flatten(),
                trim: self.trim,
                multiline: self.multiline.unwrap_or(header),
            },
            header,
            skip_lines: self.skip_lines,
            extra: self.extra_fields,
            unknown: self.unknown,
            content: Content::Found(Vec::new()),
        }
    }

    /// Sets what the records hold. The error is for record types that are too faulty to go on with.
    fn declare_content(&self, settings: &mut Settings, binder: &mut Binder<'_>) -> Result<Option<Hierarchy>, ()> {
        match (&self.columns, &self.record) {
            (Some(columns), Some(_)) => {
                binder.fault(columns.fault("a source has `columns` or `record`, not both"));
                Err(())
            }
            (Some(columns), None) => {
                binder.require_some(columns, "columns");
                let declare = if settings.header { declaration::field_specs } else { declaration::positional_specs };
                settings.content = Content::Columns(declare(columns, binder.faults));
                Ok(None)
            }
            (None, Some(record)) => {
                binder.require_some(record, "record");
                if let Some(header) = self.header.as_ref().filter(|header| header.value) {
                    binder.fault(
                        header
                            .fault("a file with record types has no header row")
                            .help("pass over a top line with `skip_lines = 1`"),
                    );
                }
                let (hierarchy, fields) = layouts::bind(record, binder).ok_or(())?;
                settings.content = Content::Records(fields);
                Ok(Some(hierarchy))
            }
            (None, None) => Ok(None),
        }
    }

    /// Adds the source and its files to the catalog, and gives its number.
    fn register(&self, pattern: &Pattern, hierarchy: Option<Hierarchy>, binder: &mut Binder<'_>) -> usize {
        let stamped = |found: Match| (Stamp::of(&found.path).filter(|_| !pattern.is_standard_input()), found);
        let matches = match binder.catalog.substitutes.iter().find(|substitute| substitute.source == binder.name) {
            Some(substitute) => substitute.files.clone(),
            None => binder.attempt(pattern.matches()).unwrap_or_default().into_iter().map(stamped).collect(),
        };
        let catalog = &mut *binder.catalog;
        if pattern.is_standard_input() && catalog.sources.iter().any(|other| other.pattern.is_standard_input()) {
            binder.faults.add(Fault::new("only one stage can read standard input").at(self.path.span));
        }
        let (source, first) = (catalog.sources.len(), catalog.files.len());
        catalog.files.extend(matches.into_iter().map(|(stamp, found)| SourceFile {
            stamp,
            source,
            label: found.path.display().to_string(),
            name: found.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            path: found.path,
            rank: 0,
            captures: pattern.captures.iter().cloned().zip(found.captures).collect(),
            layout: OnceLock::new(),
        }));
        let (name, pattern) = (binder.name.to_owned(), self.path.with(pattern.clone()));
        let groups =
            hierarchy.iter().flat_map(|own| own.types.iter().map(|each| each.name.clone()).zip(own.kinds())).collect();
        catalog.sources.push(Source {
            groups,
            name,
            pattern,
            files: first..catalog.files.len(),
            hierarchy,
            unknown: self.unknown,
        });
        source
    }
}
