//! The parameters of one file of a job. An included file has its own, and sees none of the job's.

use super::{Setting, resolve, settings};
use crate::config::{Node, Params};
use crate::diagnostic::{ConfigError, Diagnostics, keep_if_secret};
use crate::job::parse::WrittenStage;
use crate::stages::Include;

/// Includes that each repeat a value would otherwise make it grow without bound.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The job file, or one use of an included file.
pub struct Scope {
    /// What stands before the names of its stages.
    pub prefix: String,
    pub params: Params,
    /// The parameters whose values were written in a file, and so may refer to others.
    pub definitions: Vec<Definition>,
    /// The tables of its stages, into which the parameters are filled.
    pub tables: Vec<Node>,
}

/// A parameter's value as it was written.
pub struct Definition {
    pub name: String,
    pub text: String,
    /// The index of the scope whose parameters the text refers to.
    pub scope: usize,
}

impl Scope {
    /// The index of the job's own scope.
    pub const JOB: usize = 0;

    pub(super) fn of_job(params: Params, declared: &[Setting]) -> Scope {
        Scope { prefix: String::new(), params, definitions: definitions(declared, Scope::JOB), tables: Vec::new() }
    }

    /// Gives the parameters that an included file declares the values that `stage` has for them. The new scope is to
    /// have the index `inner`, and `stage` is in the scope `outer`.
    pub fn of_include(
        stage: &WrittenStage,
        include: &Include,
        file: &Node,
        outer: usize,
        inner: usize,
        diagnostics: &mut Diagnostics,
    ) -> Option<Scope> {
        let errors_before = diagnostics.errors();
        let mut declared = settings(file, None, true, diagnostics);
        for (name, argument) in &include.params {
            let value = argument.to_string();
            keep_if_secret(name, &value);
            match declared.iter_mut().find(|setting| setting.name == *name) {
                Some(_) if value.len() > MAX_VALUE_BYTES => {
                    diagnostics.add(argument.error(format!("the value of `{name}` is longer than 1 MiB")));
                }
                Some(setting) => *setting = Setting::literal(name, &value),
                None => {
                    let known = declared.iter().map(|setting| setting.name.as_str());
                    diagnostics.add(ConfigError::unknown("parameter", name, known).at(argument.span));
                }
            }
        }
        let mut values = Vec::new();
        for setting @ Setting { name, .. } in &declared {
            let value = if setting.value.is_some() {
                resolve(setting, &declared, &mut Vec::new())
            } else {
                let error = ConfigError::new(format!("`{}` gives no value for the parameter `{name}`", stage.name));
                Err(setting.locate_error(error.help(format!("add `{name}` to the include's `params`"))))
            };
            if let Some(value) = diagnostics.keep(value) {
                keep_if_secret(name, &value);
                values.push((name.clone(), value));
            }
        }

        let mut definitions = definitions(&declared, inner);
        for (name, argument) in stage.keys.get("params").map_or(&[][..], |table| table.entries()) {
            definitions.extend(argument.scalar().map(|text| Definition {
                name: name.value.clone(),
                text,
                scope: outer,
            }));
        }
        let params = Params { values, now: stage.params.now, ..Params::default() };
        let scope = Scope { prefix: format!("{}.", stage.name), params, definitions, tables: Vec::new() };
        (diagnostics.errors() == errors_before).then_some(scope)
    }
}

fn definitions(declared: &[Setting], scope: usize) -> Vec<Definition> {
    let in_files = declared.iter().filter(|setting| setting.span.is_some());
    in_files
        .filter_map(|setting| Some(Definition { name: setting.name.clone(), text: setting.value.clone()?, scope }))
        .collect()
}
