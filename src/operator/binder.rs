//! Binding checks a stage's settings against the columns of its inputs. Errors are collected, and binding goes on as
//! far as it can, so that the user sees them all at once.

use std::path::Path;
use std::sync::Arc;

use super::pgp_keys::Written;
use super::{BoundStage, Catalog, Link, Target, WritePgp};
use crate::batch::{ColumnRef, Field, Schema, Type};
use crate::config::{Params, ShortOrLong};
use crate::diagnostic::{ConfigError, Diagnostics, Result, RunError, Span, Spanned};
use crate::io::layers::{self, Packing, PgpName};
use crate::io::template::Template;
use crate::io::{is_stream, remote};

/// A stage's keys in the job file, other than those that all stages have. The doc comments of an implementer become the
/// stage reference.
///
/// The job calls [`wiring`](Self::wiring), perhaps several times, to learn which links the stage reads. Once the stages
/// that give those links are bound, it calls [`bind`](Self::bind) once. An implementer may assume that
/// [`Binder::inputs`] holds the links that `wiring` asked for. It must write nothing while it binds, since a job may be
/// bound only to be checked.
pub trait StageConfig {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::One
    }

    /// Reports every error to the binder. Returns `None` only after an error that leaves the stage's output links
    /// unknown.
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage>;
}

/// Which links a stage reads, in the order of its ports.
#[derive(Debug, Clone, Copy)]
pub enum Wiring<'a> {
    /// The stage reads no link.
    Source,
    /// The stage reads the one link in its `from`.
    One,
    /// The stage reads every link in its `from`.
    Many,
    /// The stage reads this link, and then its `from`.
    Reference(&'a Spanned<String>),
    /// The stage reads the second of the two links in its `from`, and then the first.
    Two,
    /// The stage reads `before`, and then its `from`.
    Snapshots { before: &'a Spanned<String> },
    /// The stage observes the reject links of the stages above it, without taking their rows, and then reads its
    /// `from`.
    WithLosses,
    /// The stage waits for the previous stage of this kind to end, by observing its reject link, and then reads its
    /// `from`.
    InTurn,
    /// The stage reads every reject link whose rows of this source stay rejects and go to no other reject file.
    RejectsOf(&'a Spanned<String>),
    /// The stage observes every reject link by which rows of this source are lost, without taking them.
    LossesOf(&'a Spanned<String>),
}

/// What a stage is bound against, and where it reports errors.
pub struct Binder<'a> {
    pub name: &'a str,
    /// The place of the stage's name, for errors that have no better place.
    pub span: Span,
    pub inputs: &'a [Link],
    /// The number of the source that [`Wiring::RejectsOf`] or [`Wiring::LossesOf`] names.
    pub named_source: Option<usize>,
    pub params: &'a Params,
    pub catalog: &'a mut Catalog,
    pub diagnostics: &'a mut Diagnostics,
    /// The first error from a file that binding needs and cannot read. The job itself may be valid.
    pub run_error: &'a mut Option<RunError>,
}

impl<'a> Binder<'a> {
    /// The link that `from` names.
    pub fn input(&self) -> &'a Link {
        &self.inputs[self.inputs.len() - 1]
    }

    pub fn error(&mut self, error: ConfigError) {
        self.diagnostics.add(error.at(self.span));
    }

    /// Returns the value, or reports the error.
    pub fn keep<T>(&mut self, result: Result<T, ConfigError>) -> Option<T> {
        self.diagnostics.keep(result.map_err(|error| error.at(self.span)))
    }

    /// Returns the value, or records the error as the [`run_error`](Self::run_error).
    pub fn keep_run_result<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.run_error.get_or_insert(error)).ok()
    }

    pub fn column(&mut self, name: &Spanned<String>) -> Option<ColumnRef> {
        self.keep(name.parse(|name| self.input().schema.find(name.trim())))
    }

    /// Finds the named columns in the input, and reports those that it lacks.
    pub fn columns(&mut self, names: &[Spanned<String>]) -> Vec<ColumnRef> {
        names.iter().filter_map(|name| self.column(name)).collect()
    }

    /// The position of a data column that holds text.
    pub fn text_column(&mut self, name: &Spanned<String>) -> Option<usize> {
        let schema = &self.input().schema;
        let position = self.keep(name.parse(|name| schema.find_data(name.trim())))?;
        let kind = schema.fields[position].kind;
        if !kind.is_text() {
            self.error(name.error(format!("`{name}` is {kind}, and only text can be split")));
        }
        Some(position)
    }

    /// Checks the name of a column that the stage adds.
    pub fn new_column(&mut self, name: &Spanned<String>, kind: Type) -> Field {
        self.keep(name.parse(|name| Field::check_name(name.trim())));
        Field::new(name.trim(), kind)
    }

    pub fn require_some<T>(&mut self, list: &Spanned<Vec<T>>, key: &str) {
        if list.is_empty() {
            self.error(list.error(format!("`{key}` is empty")));
        }
    }

    /// Says for each of a stage's `ports` whether its `discard` key lists it.
    pub fn discarded(&mut self, discard: &[Spanned<String>], ports: &[&str], kind: &str) -> Vec<bool> {
        for name in discard.iter().filter(|name| !ports.contains(&name.as_str())) {
            self.error(ConfigError::unknown(kind, name, ports.iter().copied()).at(name.span));
        }
        ports.iter().map(|port| discard.iter().any(|name| name.value == *port)).collect()
    }

    /// Notes a path to which the rows of `link` are written.
    pub fn target(
        &mut self,
        TargetKeys { path, pgp }: TargetKeys<'_>,
        link: &Link,
        with_reasons: bool,
        appends: bool,
    ) -> Option<Template> {
        self.keep(path.parse(|path| Template::new(path)))?;
        let path = &self.as_published(path, with_reasons, appends)?;
        let encryption = WritePgp::bind(pgp, Written { link, is_read_again: with_reasons || appends }, self);
        let stored = layers::stored_path(Path::new(&path.value));
        let (stored_text, member) = path.split_at_checked(stored.as_os_str().len())?;
        let is_zipped = layers::is_archive(stored);
        if is_zipped && (with_reasons || appends) {
            let error = path.error("neither a reject file nor a file that is appended to can be in a zip archive");
            self.error(error.help("end the path in .gz to compress it"));
        }
        if PgpName::of(Path::new(member)) == Some(PgpName::Binary) {
            let error = path.error("a member of an archive cannot be encrypted by itself");
            self.error(error.help("encrypt the archive, as in day.zip.pgp/orders.csv"));
        }
        if encryption.is_none() && PgpName::of(stored) == Some(PgpName::Binary) {
            let error = path.error("the path names an OpenPGP file, and the stage neither encrypts nor signs");
            self.error(error.help("add pgp = { encrypt_to = \"FILE\" }, or change the path's ending"));
        }
        let lacks_ending = encryption.is_some() && !layers::has_pgp_extension(stored) && !is_stream(stored);
        let stored_text = format!("{stored_text}{}", if lacks_ending { ".pgp" } else { "" });
        let [stored, template] = [Template::new(&stored_text), Template::new(&(stored_text + member))]
            .map(|template| self.keep(template.map_err(|error| error.at(path.span))));
        self.catalog.targets.push(Target {
            stage: self.name.to_owned(),
            template: path.with(stored?),
            packing: Packing { encryption: encryption.map(Arc::new), is_zipped },
            sources: link.sources.clone(),
            with_reasons,
            appends,
        });
        template
    }

    /// Checks a path that may be remote. A reject file is mended and replayed on this machine, so its path becomes that
    /// of its stand-in, and only a copy goes to the server.
    fn as_published(&mut self, path: &Spanned<String>, with_reasons: bool, appends: bool) -> Option<Spanned<String>> {
        self.keep(path.parse(|path| remote::check_path(path)))?;
        let written = Path::new(&path.value);
        if appends && remote::is_remote(written) {
            let error = path.error("a remote file cannot be appended to");
            self.error(error.help("give each input a file of its own, with {@name} or a capture in the path"));
        }
        Some(if with_reasons { path.with(remote::local_path(written).display().to_string()) } else { path.clone() })
    }

    /// Notes a path that is filled in for each input file of `link`, and so has only parts of that file's path.
    pub fn target_by_file(&mut self, keys: TargetKeys<'_>, link: &Link, with_reasons: bool) -> Option<Template> {
        let template = self.target(keys, link, with_reasons, false)?;
        for source in link.sources.iter().map(|&source| &self.catalog.sources[source]) {
            let known = || source.pattern.captures.iter().map(String::as_str).chain(["@name"]);
            for name in template.placeholders.iter().filter(|name| !known().any(|part| part.eq_ignore_ascii_case(name)))
            {
                self.diagnostics
                    .add(ConfigError::unknown("part of the input file's path", name, known()).at(keys.path.span));
            }
        }
        Some(template)
    }

    /// Reports an error if some rows of `link` have no source record.
    pub fn require_records(&mut self, link: &Link) {
        if link.computed {
            let error = ConfigError::new(format!(
                "`{}` needs source records, and some of its rows are totals, which have none",
                self.name
            ));
            self.error(error.help("send those rows to a `write` stage"));
        }
    }
}

/// The keys by which a stage says where it writes.
#[derive(Clone, Copy)]
pub struct TargetKeys<'a> {
    pub path: &'a Spanned<String>,
    pub pgp: Option<&'a Spanned<WritePgp>>,
}

/// Splits `a AS b` into a column of `schema` and its new name. If a column has the whole text as its name, nothing is
/// split.
pub fn split_alias<'a>(text: &'a str, schema: &Schema) -> (&'a str, Option<&'a str>) {
    match text.to_ascii_lowercase().rfind(" as ") {
        Some(at) if schema.position(text.trim()).is_none() => (text[..at].trim(), Some(text[at + 4..].trim())),
        _ => (text.trim(), None),
    }
}

/// Expands a stage's `columns` key, so that every column is in its long form. `long_form` builds one from the output's
/// name and the input's.
pub fn chosen_columns<T: Clone>(
    listed: Option<&Spanned<Vec<Spanned<ShortOrLong<T>>>>>,
    binder: &mut Binder<'_>,
    long_form: impl Fn(Spanned<String>, Spanned<String>) -> T,
) -> Vec<T> {
    let schema = &binder.input().schema;
    let everything = [Spanned { value: ShortOrLong::Short("*".to_owned()), span: binder.span }];
    if let Some(listed) = listed {
        binder.require_some(listed, "columns");
    }
    let mut columns = Vec::new();
    for item in listed.map_or(&everything[..], |listed| listed) {
        let column = |name: &str, from: &str| long_form(item.with(name.to_owned()), item.with(from.to_owned()));
        match &item.value {
            ShortOrLong::Short(text) if text.trim() == "*" => {
                let names = schema.visible().map(|position| &schema.fields[position].name);
                columns.extend(names.map(|name| column(name, name)));
            }
            ShortOrLong::Short(text) => {
                let (from, alias) = split_alias(text, schema);
                columns.push(column(alias.unwrap_or(from), from));
            }
            ShortOrLong::Long(column) => columns.push(column.clone()),
        }
    }
    columns
}
