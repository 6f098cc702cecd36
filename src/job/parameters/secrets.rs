//! Finds the parameters that are secrets by where their values go, whatever they are called. A value is followed through
//! the parameters of includes.

use std::collections::BTreeSet;
use std::ops::Range;

use super::scope::{Definition, Scope};
use crate::config::{Item, Node, Params};
use crate::diagnostic::{is_secret, keep_secret, password_ranges};
use crate::job::servers;

/// The secrets of a job.
pub struct Secrets<'a> {
    scopes: &'a [Scope],
    secret: BTreeSet<Parameter>,
    /// What the stages refer to, other than as a `password` or a `passphrase`.
    used: BTreeSet<Parameter>,
}

/// A parameter of one scope, or `env:NAME`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Parameter {
    scope: usize,
    name: String,
}

impl Parameter {
    fn of_job(name: &str) -> Parameter {
        Parameter { scope: Scope::JOB, name: name.to_owned() }
    }
}

/// All of a value, as a range of its bytes.
const WHOLE: Range<usize> = 0..usize::MAX;

impl<'a> Secrets<'a> {
    /// Finds the secrets, and has each one masked in all later messages.
    pub fn find(job: &Node, notify: Option<&Node>, scopes: &'a [Scope]) -> Secrets<'a> {
        let mut secrets = Secrets { scopes, secret: BTreeSet::new(), used: BTreeSet::new() };
        if let Some(node) = notify {
            secrets.visit("notify", node, Scope::JOB);
        }
        if let Some(Item::List(servers)) = job.get(servers::KEY).map(|node| &node.value) {
            for node in
                servers.iter().flat_map(|server| ["password", "passphrase"].map(|key| server.get(key))).flatten()
            {
                secrets.visit("password", node, Scope::JOB);
            }
        }
        secrets.used.clear();
        for (index, scope) in scopes.iter().enumerate() {
            scope.tables.iter().for_each(|table| secrets.visit("stage", table, index));
            // What an include gives to a parameter with the name of a secret is a secret too.
            let given = scope.definitions.iter().filter(|definition| definition.scope != index);
            for definition in given.filter(|definition| is_secret(&definition.name, "")) {
                secrets.mark(&definition.text, definition.scope, 0, &WHOLE, &mut BTreeSet::new());
            }
        }
        secrets
    }

    /// Whether a parameter of the job is a secret, or is made from one.
    pub fn contains(&self, name: &str) -> bool {
        let mut parts = BTreeSet::new();
        self.add_with_parts(Parameter::of_job(name), &mut parts);
        parts.iter().any(|part| self.secret.contains(part) || is_secret(&part.name, &self.value(part)))
    }

    /// Whether a parameter of the job can change what a run delivers, or where to.
    pub fn is_used(&self, name: &str) -> bool {
        self.used.contains(&Parameter::of_job(name))
    }

    fn visit(&mut self, key: &str, node: &Node, scope: usize) {
        match &node.value {
            Item::Table(entries) => entries.iter().for_each(|(key, node)| self.visit(key, node, scope)),
            Item::List(nodes) => nodes.iter().for_each(|node| self.visit(key, node, scope)),
            Item::Text(text) if key == "password" || key == "passphrase" => {
                self.mark(text, scope, 0, &WHOLE, &mut BTreeSet::new());
            }
            Item::Text(text) => {
                if key == "url" {
                    self.visit_url(text, scope);
                }
                let mut used = std::mem::take(&mut self.used);
                for (parameter, _) in self.references(text, scope) {
                    self.add_with_parts(parameter, &mut used);
                }
                self.used = used;
            }
            Item::Int(_) | Item::Bool(_) => {}
        }
    }

    /// Marks what fills the password of a URL, or the whole URL. A host, a database's name and a SQLite file are in
    /// every report, so what fills only those is no secret.
    fn visit_url(&mut self, text: &str, scope: usize) {
        let params = &self.scopes[scope].params;
        let url = Params::fill_with(text, |name| Ok(params.value(name).unwrap_or_default())).unwrap_or_default();
        if url.trim_start().to_lowercase().starts_with("sqlite") {
            return;
        }
        for password in password_ranges(&url) {
            keep_secret(&url[password.clone()], "***");
            self.mark(text, scope, 0, &password, &mut BTreeSet::new());
        }
        self.mark_whole_url(text, scope);
    }

    /// Marks the parameter that a URL starts with if it holds more than a name, and likewise what an include gives it.
    fn mark_whole_url(&mut self, text: &str, scope: usize) {
        for (parameter, range) in self.references(text, scope) {
            if range.start == 0 && self.value(&parameter).contains([':', '=']) {
                if let Some(given) = self.definition(&parameter).filter(|definition| definition.scope != scope) {
                    self.mark_whole_url(&given.text, given.scope);
                }
                self.secret.insert(parameter);
            }
        }
    }

    /// Marks as secret each reference in `text` that overlaps the byte range `secret` of the whole value. `text` begins
    /// at `offset` in that value.
    fn mark(
        &mut self,
        text: &str,
        scope: usize,
        offset: usize,
        secret: &Range<usize>,
        resolving: &mut BTreeSet<Parameter>,
    ) {
        for (parameter, range) in self.references(text, scope) {
            let start = offset + range.start;
            let end = offset + range.end;
            if end <= secret.start || secret.end <= start || resolving.contains(&parameter) {
                continue;
            }
            keep_secret(&self.value(&parameter), &format!("${{{}}}", parameter.name));
            self.secret.insert(parameter.clone());
            if let Some(definition) = self.definition(&parameter) {
                resolving.insert(parameter.clone());
                self.mark(&definition.text, definition.scope, start, secret, resolving);
                resolving.remove(&parameter);
            }
        }
    }

    fn add_with_parts(&self, parameter: Parameter, parameters: &mut BTreeSet<Parameter>) {
        let definition = self.definition(&parameter);
        if parameters.insert(parameter)
            && let Some(definition) = definition
        {
            for (part, _) in self.references(&definition.text, definition.scope) {
                self.add_with_parts(part, parameters);
            }
        }
    }

    fn references(&self, text: &str, scope: usize) -> Vec<(Parameter, Range<usize>)> {
        let references = Params::references(text, |name| self.scopes[scope].params.value(name).unwrap_or_default());
        references.into_iter().map(|(name, range)| (Parameter { scope, name }, range)).collect()
    }

    fn definition(&self, parameter: &Parameter) -> Option<&'a Definition> {
        self.scopes[parameter.scope].definitions.iter().find(|definition| definition.name == parameter.name)
    }

    /// Returns an empty value for an unknown name, which is reported when the job is bound.
    fn value(&self, parameter: &Parameter) -> String {
        self.scopes[parameter.scope].params.value(&parameter.name).unwrap_or_default()
    }
}
