//! Finds the job file and resolves its parameters. A parameter file overrides the default and earlier files, and `-p`
//! overrides them all.

mod scope;
mod secrets;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

pub use self::scope::Scope;
use self::secrets::Secrets;
use super::files::{JobFiles, beside};
use super::outline::Outline;
use super::{RejectLimit, Request};
use crate::batch::{RunStamp, calendar};
use crate::config::{self, Item, Node, ParamUsage, Params, Section, parse_document, read_document, read_text};
use crate::diagnostic::{ConfigError, Diagnostics, Document, Span, Spanned, is_secret, keep_if_secret};
use crate::io::identity;
use crate::operator::Provenance;

pub struct Job {
    run: RunStamp,
    pub document: Arc<Document>,
    pub root: Node,
    pub params: Params,
    pub outline: Outline,
    pub max_rejects: Option<RejectLimit>,
    /// The parameter files, and those that the job is written in.
    pub files: Vec<PathBuf>,
    /// The parameters that are secrets, or are made from one.
    secrets: Vec<String>,
    /// For each secret that the stages use and that is not the job's default, where it came from.
    secret_origins: BTreeMap<String, String>,
}

/// Among stored parameters, this prefix followed by a secret's name is the key that says where the secret came from.
const SECRET_ORIGIN: &str = "origin of secret:";
const FROM_FLAG: &str = "-p";
const FROM_FILE: &str = "--params";

impl Provenance {
    /// Finds a secret that the earlier `run` was given and this run was not, so that it may now have another value.
    /// Returns its name and the flag that gave it.
    pub fn missing_secret<'a>(&self, run: &'a Provenance) -> Option<(&'a str, &'a str)> {
        run.params.iter().find_map(|(key, earlier_origin)| {
            let name = key.strip_prefix(SECRET_ORIGIN)?;
            let is_given = self.params.get(key).is_some_and(|origin| origin == earlier_origin || origin == FROM_FLAG);
            (!is_given).then_some((name, earlier_origin.as_str()))
        })
    }
}

impl Job {
    pub fn provenance(&self) -> Provenance {
        let is_stored = |(name, value): &&(String, String)| !self.secrets.contains(name) && !is_secret(name, value);
        let params = self.params.values.iter().filter(is_stored).cloned().chain(self.secret_origins.clone()).collect();
        let job = identity(Path::new(&self.document.name));
        let digest = self.outline.files.digest();
        Provenance { job, digest, params, now: self.params.now, run: self.run.clone() }
    }

    /// What the expressions in all of the job's files have asked for while they were bound.
    pub fn asked(&self) -> ParamUsage {
        let mut usage = ParamUsage::default();
        for Scope { prefix, params, .. } in &self.outline.scopes {
            let asked = params.asked();
            usage.clock |= asked.clock;
            usage.values.extend(asked.values.iter().map(|(name, value)| (format!("{prefix}{name}"), value.clone())));
        }
        usage
    }
}

/// A parameter file, apart from its tables.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ParameterFile {
    job: Option<String>,
    max_rejects: Option<Spanned<String>>,
}

/// What all parameter files say together. A later file overrides an earlier one.
#[derive(Default)]
struct ParameterFiles {
    paths: Vec<PathBuf>,
    settings: Vec<Setting>,
    job_path: Option<PathBuf>,
    max_rejects: Option<RejectLimit>,
}

impl ParameterFiles {
    fn read(names: &[PathBuf], notify: &mut Option<Section>, diagnostics: &mut Diagnostics) -> ParameterFiles {
        let mut files = ParameterFiles::default();
        for path in names.iter().map(|name| locate(name)) {
            let Some((document, root)) = read_document(&path, "parameter file", diagnostics) else { continue };
            let mut file_diagnostics = Diagnostics::default();
            let others = root.with(root.filtered(|key| key != "params" && key != "notify"));
            let file: ParameterFile =
                config::load(&others, &Params::default(), &["params", "notify"], &mut file_diagnostics)
                    .unwrap_or_default();
            if let Some(job) = file.job {
                files.job_path = Some(beside(&path, &job));
            }
            if let Some(limit) = file.max_rejects {
                let parsed = limit.parse(|text| text.parse().map_err(ConfigError::new));
                files.max_rejects = file_diagnostics.keep(parsed).or(files.max_rejects);
            }
            if let Some(node) = root.get("notify") {
                *notify = Some(Section { document: document.clone(), node: node.clone(), params: Params::default() });
            }
            files.settings.extend(settings(&root, Some(&document), false, &mut file_diagnostics));
            diagnostics.adopt(file_diagnostics, &document);
            files.paths.push(path);
        }
        files
    }
}

impl Request {
    /// Returns the job's file, which a parameter file may name.
    pub fn job_path(&self) -> Option<PathBuf> {
        let named = || ParameterFiles::read(&self.parameter_files, &mut None, &mut Diagnostics::default()).job_path;
        self.job.clone().or_else(named)
    }

    /// Returns the `[notify]` table of the parameter files, even if the job has errors.
    pub fn notify_table(&self) -> Option<Section> {
        let mut notify = None;
        load_job(self, &mut notify, &mut Diagnostics::default());
        notify
    }
}

/// A value for a parameter, and where it was written.
#[derive(Debug, Clone)]
struct Setting {
    name: String,
    value: Option<String>,
    span: Option<Span>,
    /// A default in an included file has no document, since the source map finds that from the span.
    document: Option<Arc<Document>>,
}

impl Setting {
    /// A value into which nothing is filled, such as one from the command line. It has no place.
    fn literal(name: &str, value: &str) -> Setting {
        Setting { name: name.to_owned(), value: Some(value.to_owned()), span: None, document: None }
    }

    fn locate_error(&self, error: ConfigError) -> ConfigError {
        match (self.span, &self.document) {
            (Some(span), Some(document)) => error.at(span).within(document),
            (Some(span), None) => error.at(span),
            (None, _) => error,
        }
    }
}

/// Reads the job and resolves its parameters. `notify` is set to the last `[notify]` table of the parameter files, even
/// if the job cannot be read.
pub fn load_job(request: &Request, notify: &mut Option<Section>, diagnostics: &mut Diagnostics) -> Option<Job> {
    let ParameterFiles { paths: mut files, settings: mut given, job_path, max_rejects } =
        ParameterFiles::read(&request.parameter_files, notify, diagnostics);
    let Some(path) =
        request.job_text.as_ref().map(|text| text.name.clone().into()).or(request.job.clone()).or(job_path)
    else {
        if diagnostics.errors() == 0 {
            diagnostics.add(
                ConfigError::new("no job is named")
                    .help("give a job file, or a parameter file that has `job = \"...\"`"),
            );
        }
        return None;
    };

    let text = request.job_text.clone().or_else(|| read_text(&path, "job file", diagnostics))?;
    let (document, root) = parse_document(text, diagnostics)?;
    let mut job_diagnostics = Diagnostics::default();
    let mut declared = settings(&root, Some(&document), true, &mut job_diagnostics);
    diagnostics.adopt(job_diagnostics, &document);
    let is_declared = |(name, _): &(&String, &String)| declared.iter().any(|known| known.name == **name);
    given.extend(request.remembered.iter().filter(is_declared).map(|(name, value)| Setting::literal(name, value)));
    given.extend(request.assignments.iter().map(|(name, value)| Setting::literal(name, value)));
    for setting in given {
        match declared.iter().position(|known| known.name == setting.name) {
            Some(position) => declared[position] = setting,
            None => diagnostics.add(setting.locate_error(ConfigError::unknown(
                "parameter",
                &setting.name,
                declared.iter().map(|known| known.name.as_str()),
            ))),
        }
    }
    // A parameter that has no value stands for itself, so that checking goes on.
    let value = |setting: &Setting| {
        diagnostics.keep(resolve(setting, &declared, &mut Vec::new())).unwrap_or(setting.name.clone())
    };
    let values: Vec<(String, String)> =
        declared.iter().map(|setting| setting.name.clone()).zip(declared.iter().map(value)).collect();
    for (name, value) in &values {
        keep_if_secret(name, value);
    }
    let params = Params { values, now: request.now.unwrap_or_else(calendar::now), ..Params::default() };
    let outline = Outline::new(&root, Scope::of_job(params.clone(), &declared), JobFiles::new(path, &document));
    files.extend_from_slice(outline.files.paths());
    if let Some(section) = notify {
        section.params = params.clone();
    }

    let found_secrets = Secrets::find(&root, notify.as_ref().map(|section| &section.node), &outline.scopes);
    let mut secrets = Vec::new();
    let mut secret_origins = BTreeMap::new();
    for Setting { name, document: file, .. } in declared.iter().filter(|setting| found_secrets.contains(&setting.name))
    {
        secrets.push(name.clone());
        let origin = match file {
            Some(file) if Arc::ptr_eq(file, &document) => continue,
            Some(_) => FROM_FILE,
            None => FROM_FLAG,
        };
        if found_secrets.is_used(name) {
            secret_origins.insert(format!("{SECRET_ORIGIN}{name}"), origin.to_owned());
        }
    }
    Some(Job {
        run: RunStamp::now(),
        document,
        root,
        params,
        outline,
        max_rejects: request.max_rejects.or(max_rejects),
        files,
        secrets,
        secret_origins,
    })
}

/// Looks for a parameter file in `params/` if it is not found under its own name.
fn locate(name: &Path) -> PathBuf {
    let under_params = Path::new("params").join(name);
    if !name.exists() && under_params.exists() { under_params } else { name.to_owned() }
}

/// The entries of a document's `[params]` table. A parameter file cannot declare one as required.
fn settings(
    root: &Node,
    document: Option<&Arc<Document>>,
    declaring: bool,
    diagnostics: &mut Diagnostics,
) -> Vec<Setting> {
    let Some(table) = root.get("params") else { return Vec::new() };
    if !matches!(table.value, Item::Table(_)) {
        diagnostics.add(table.error("`params` must be a table"));
    }
    let setting = |(name, value): &(Spanned<String>, Node)| {
        let required = declaring
            && matches!(value.entries(), [(key, Spanned { value: Item::Bool(true), .. })] if key.value == "required");
        if value.scalar().is_none() && !required {
            let error = value.error("a parameter is a string, a number, a date, true or false");
            diagnostics.add(if declaring {
                error.help("one that has no default is `{ required = true }`")
            } else {
                error
            });
        }
        let value = if required { None } else { Some(value.scalar().unwrap_or_default()) };
        Setting { name: name.value.clone(), value, span: Some(name.span), document: document.cloned() }
    };
    table.entries().iter().map(setting).collect()
}

/// A setting's value with the parameters and environment variables in it filled in.
fn resolve<'a>(setting: &'a Setting, all: &'a [Setting], resolving: &mut Vec<&'a str>) -> Result<String, ConfigError> {
    const MAX_DEPTH: usize = 8;
    let name = &setting.name;
    let resolved = match &setting.value {
        None if !resolving.is_empty() => Ok(name.clone()),
        None => Err(ConfigError::new(format!("the parameter `{name}` needs a value"))
            .help(format!("give -p {name}=VALUE, or set it in a parameter file"))),
        Some(value) if setting.span.is_none() => Ok(value.clone()),
        Some(_) if resolving.contains(&name.as_str()) => {
            Err(ConfigError::new(format!("the parameter `{name}` is defined by way of itself")))
        }
        Some(_) if resolving.len() == MAX_DEPTH => {
            Err(ConfigError::new(format!("parameters refer to each other more than {MAX_DEPTH} deep")))
        }
        Some(value) => {
            resolving.push(name);
            let filled = Params::fill_with(value, |other| match all.iter().find(|known| known.name == other) {
                Some(other) => resolve(other, all, resolving),
                None if other.starts_with("env:") => Params::default().value(other),
                None => Err(ConfigError::unknown("parameter", other, all.iter().map(|known| known.name.as_str()))),
            });
            resolving.pop();
            filled
        }
    };
    resolved.map_err(|error| setting.locate_error(error))
}
