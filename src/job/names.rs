//! Finds the stage that a name stands for, in a job that may have includes.
//!
//! A name is looked for in the file that it is written in, and then in each file around that one. Its span says which
//! file that is. An include's own name stands for its last stage.

use std::ops::Range;

use super::outline::{Included, Outline};
use crate::diagnostic::{ConfigError, Spanned, listed};
use crate::operator::REJECT;

/// In an included file, this names the link that the include reads.
const INCLUDE_INPUT: &str = "@input";

/// A link, as the position of its stage in the job and the name of its port. The main port has no name.
pub struct NamedLink {
    pub position: usize,
    pub port: Option<String>,
}

pub struct Names<'a> {
    outline: &'a Outline,
    /// The includes whose `from` some stage has taken.
    taken: Vec<&'a str>,
}

impl<'a> Names<'a> {
    pub fn new(outline: &'a Outline) -> Names<'a> {
        Names { outline, taken: Vec::new() }
    }

    /// Finds the link that is written in a key such as `from`.
    pub fn link(&mut self, written: &Spanned<String>) -> Result<NamedLink, ConfigError> {
        match self.include_around(written) {
            Some(include) if written.value == INCLUDE_INPUT => self.input_of(include, written),
            _ => self.link_by_full_name(&self.full_name(written)?).map_err(|error| error.at(written.span)),
        }
    }

    /// Finds a link by the name that it has in the job file.
    pub fn link_by_full_name(&self, name: &str) -> Result<NamedLink, ConfigError> {
        for (position, stage) in self.outline.stages.iter().enumerate() {
            if let Some(port) = rest_after(name, &stage.name) {
                return Ok(NamedLink { position, port: port.map(str::to_owned) });
            }
        }
        let mut innermost_first = self.outline.includes.iter().rev();
        let (include, port) = innermost_first
            .find_map(|include| Some((include, rest_after(name, &include.name)?)))
            .ok_or_else(|| ConfigError::unknown("link", name, self.all()))?;
        if port == Some(REJECT) && include.stages.len() > 1 {
            let error = ConfigError::new(format!("`{}` has several stages, each with its own rejects", include.name));
            let stages = listed(&self.stage_names(include.stages.clone()));
            return Err(error.help(format!("put one of {stages} before `.reject`, or take all with `rejects_of`")));
        }
        Ok(NamedLink { position: include.stages.end - 1, port: port.map(str::to_owned) })
    }

    /// Finds the position of the stage that is written, or those of all the stages of an include.
    pub fn stages(&self, written: &Spanned<String>) -> Result<Range<usize>, ConfigError> {
        let name = self.full_name(written)?;
        if let Some(position) = self.outline.stages.iter().position(|stage| stage.name.value == name) {
            return Ok(position..position + 1);
        }
        let include = self.outline.includes.iter().find(|include| include.name == name);
        let unread_include = || {
            self.outline.stages.iter().position(|stage| stage.is_include() && rest_after(&name, &stage.name).is_some())
        };
        include
            .map(|include| include.stages.clone())
            .or_else(|| unread_include().map(|position| position..position + 1))
            .ok_or_else(|| ConfigError::unknown("stage", &name, self.all()).at(written.span))
    }

    /// The `from` that a stage takes over, if it is the first of an include that has one.
    pub fn inherited_from(&mut self, position: usize) -> Option<Spanned<Vec<Spanned<String>>>> {
        self.take_from(position, self.outline.includes.len()).cloned()
    }

    /// The names of the stages that are in one include with the stage at `position`.
    pub fn included_with(&self, position: usize) -> Vec<&'a str> {
        let outermost = self.outline.includes.iter().find(|include| include.stages.contains(&position));
        outermost.map(|include| self.stage_names(include.stages.clone())).unwrap_or_default()
    }

    /// Returns an error for each `from` of an include that no stage has taken.
    pub fn untaken_inputs(&self) -> impl Iterator<Item = ConfigError> {
        let untaken = self.outline.includes.iter().filter(|include| !self.taken.contains(&include.name.as_str()));
        untaken.filter_map(|include| {
            let error = include.from.as_ref()?.error(format!("no stage of `{}` reads this", include.name));
            Some(error.help(format!("remove `from`, or read it in the included file with from = \"{INCLUDE_INPUT}\"")))
        })
    }

    /// Finds the link that `@input` stands for in the include at an index.
    fn input_of(&mut self, include: usize, written: &Spanned<String>) -> Result<NamedLink, ConfigError> {
        let Included { name, stages, .. } = &self.outline.includes[include];
        match self.take_from(stages.start, include + 1).map(|from| &from[..]) {
            Some([link]) => self.link(link),
            Some(_) => Err(written.error(format!("`{INCLUDE_INPUT}` is one link, and the `from` of `{name}` is not"))),
            None if stages.start == 0 => {
                Err(written.error(format!("there is no stage above `{name}` to read")).help("give it a `from`"))
            }
            None => Ok(NamedLink { position: stages.start - 1, port: None }),
        }
    }

    /// Among the first `count` includes, takes the `from` of the innermost that starts at `position` and has one.
    fn take_from(&mut self, position: usize, count: usize) -> Option<&'a Spanned<Vec<Spanned<String>>>> {
        let starts_here = |include: &&Included| include.stages.start == position && include.from.is_some();
        let include = self.outline.includes[..count].iter().rfind(starts_here)?;
        self.taken.push(&include.name);
        include.from.as_ref()
    }

    /// Puts the names of includes before a name, so that it is as the job file would write it.
    fn full_name(&self, written: &Spanned<String>) -> Result<String, ConfigError> {
        let first_part = written.split('.').next().unwrap_or_default();
        let prefixes = self.prefixes(written);
        let is_known = |prefix: &&String| self.all().any(|name| name.strip_prefix(*prefix) == Some(first_part));
        let found: Vec<String> = prefixes.iter().filter(is_known).map(|prefix| format!("{prefix}{written}")).collect();
        // Whoever sets a parameter need not know the names inside the file, and so may mean either stage.
        let is_from_parameter = self.outline.files.source_map.text_at(written.span).contains("${");
        match &found[..] {
            [inner, outer, ..] if is_from_parameter => Err(written
                .error(format!("a parameter names `{written}`, which could be `{inner}` or `{outer}`"))
                .help("rename one of those stages")),
            [nearest, ..] => Ok(nearest.clone()),
            [] => {
                let in_file = |prefix| self.all().filter_map(move |name| name.strip_prefix(String::as_str(prefix)));
                let visible = prefixes.iter().flat_map(in_file).filter(|name| !name.contains('.'));
                Err(ConfigError::unknown("stage", first_part, visible).at(written.span))
            }
        }
    }

    /// What stands before the names of the stages in the file of `written`, and in each file around it.
    fn prefixes(&self, written: &Spanned<String>) -> Vec<String> {
        let own_prefix = self.include_around(written).map(|index| format!("{}.", self.outline.includes[index].name));
        let own_prefix = own_prefix.unwrap_or_default();
        own_prefix.rmatch_indices('.').map(|(dot, _)| own_prefix[..=dot].to_owned()).chain([String::new()]).collect()
    }

    /// The index of the include in whose file a name is written.
    fn include_around(&self, written: &Spanned<String>) -> Option<usize> {
        self.outline.includes.iter().position(|include| include.offsets.contains(&written.span.start))
    }

    fn stage_names(&self, positions: Range<usize>) -> Vec<&'a str> {
        self.outline.stages[positions].iter().map(|stage| stage.name.as_str()).collect()
    }

    /// The full names of all stages and includes.
    fn all(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let stages = self.outline.stages.iter().map(|stage| stage.name.as_str());
        stages.chain(self.outline.includes.iter().map(|include| include.name.as_str()))
    }
}

/// If `name` is `stage` or starts with `stage` and a dot, returns what follows the dot, if anything.
fn rest_after<'n>(name: &'n str, stage: &str) -> Option<Option<&'n str>> {
    match name.strip_prefix(stage)? {
        "" => Some(None),
        rest => rest.strip_prefix('.').map(Some),
    }
}
