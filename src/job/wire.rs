//! Connects stages by the names of their links, and binds each after the stages that it reads.
//!
//! If a stage cannot be bound, the stages that read it are skipped without a message, since their errors would be
//! guesswork.

use super::losses;
use super::names::{NamedLink, Names};
use super::outline::Outline;
use super::parse::{DeclaredStage, OnReject};
use super::plan::{Input, InputRole, PlannedStage, RejectFate};
use super::reject_links::implied_fate;
use crate::diagnostic::{ConfigError, Diagnostics, RunError, Spanned, listed};
use crate::operator::{Binder, Catalog, IfUnread, Link, REJECT, StageConfig, Wiring};

pub struct WiredJob {
    /// Each stage comes after those that it reads.
    pub stages: Vec<PlannedStage>,
    pub catalog: Catalog,
    pub run_error: Option<RunError>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum BindState {
    Waiting,
    Binding,
    Bound(usize),
    Failed,
}

struct JobBinder<'a> {
    declared: Vec<DeclaredStage>,
    states: Vec<BindState>,
    /// The stages whose readers do not show whether their rejects are still rejects.
    ambiguous_rejects: Vec<usize>,
    wired: WiredJob,
    names: Names<'a>,
    diagnostics: &'a mut Diagnostics,
}

pub fn bind(
    declared: Vec<DeclaredStage>,
    catalog: Catalog,
    outline: &Outline,
    diagnostics: &mut Diagnostics,
) -> WiredJob {
    let wired = WiredJob { stages: Vec::new(), catalog, run_error: None };
    let mut binder = JobBinder {
        states: vec![BindState::Waiting; declared.len()],
        ambiguous_rejects: Vec::new(),
        declared,
        wired,
        names: Names::new(outline),
        diagnostics,
    };
    // Which reject links `rejects_of` takes is known only when all other stages are bound.
    let has_rejects_of = |stage: &DeclaredStage| {
        matches!(stage.config.as_ref().map(|config| config.wiring()), Some(Wiring::RejectsOf(_) | Wiring::LossesOf(_)))
    };
    let (with_rejects_of, others): (Vec<usize>, Vec<usize>) =
        (0..binder.declared.len()).partition(|&position| has_rejects_of(&binder.declared[position]));
    for position in others {
        binder.visit(position);
    }
    binder.infer_reject_fates();
    for position in with_rejects_of {
        binder.visit(position);
    }
    binder.mark_reject_takers();
    losses::connect(&mut binder.wired.stages);
    if !binder.states.contains(&BindState::Failed) {
        binder.names.untaken_inputs().for_each(|error| binder.diagnostics.add(error));
        if !binder.wired.catalog.allows_unread {
            binder.check_unread();
        }
    }
    binder.wired
}

impl JobBinder<'_> {
    /// Binds a declared stage unless that has been done, and returns its index in the plan.
    fn visit(&mut self, position: usize) -> Option<usize> {
        if self.states[position] == BindState::Waiting {
            self.states[position] = BindState::Binding;
            self.states[position] = self.bind_stage(position).map_or(BindState::Failed, BindState::Bound);
        }
        if let BindState::Bound(index) = self.states[position] { Some(index) } else { None }
    }

    fn bind_stage(&mut self, position: usize) -> Option<usize> {
        let config = self.declared[position].config.take()?;
        let inputs = self.find_inputs(position, &*config)?;
        let named_source = match config.wiring() {
            Wiring::RejectsOf(source) | Wiring::LossesOf(source) => self.find_source(source),
            _ => None,
        };
        let WiredJob { stages, catalog, run_error } = &mut self.wired;
        let links: Vec<Link> =
            inputs.iter().map(|input| stages[input.stage].bound.ports[input.port].link.clone()).collect();
        let DeclaredStage { name, kind, on_reject, params, .. } = &self.declared[position];
        let errors_before = self.diagnostics.errors();
        let diagnostics = &mut *self.diagnostics;
        let mut bound = config.bind(&mut Binder {
            name,
            span: name.span,
            inputs: &links,
            named_source,
            params,
            catalog,
            diagnostics,
            run_error,
        })?;

        let repeated = bound.ports.iter().find_map(|port| port.link.schema.repeated_name());
        if let Some(column) = repeated {
            if self.diagnostics.errors() == errors_before {
                self.diagnostics.add(
                    name.error(format!("`{name}` would give two columns named `{column}`")).help("rename one of them"),
                );
            }
            return None;
        }
        if let Some(on_reject) = on_reject.as_ref().filter(|_| !bound.ports.iter().any(|port| port.name == REJECT)) {
            self.diagnostics.add(on_reject.error(format!("a {kind} stage rejects nothing")));
        }
        let reject_fate = match on_reject.as_deref() {
            Some(OnReject::Drop) => RejectFate::Dropped,
            Some(OnReject::Handled) => RejectFate::Handled,
            Some(OnReject::Listed | OnReject::Fail) | None => RejectFate::Kept,
        };
        if reject_fate == RejectFate::Handled {
            for port in bound.ports.iter_mut().filter(|port| port.name == REJECT) {
                port.link.holds_rejects = links.last().is_some_and(|input| input.holds_rejects);
                port.if_unread = IfUnread::Error;
            }
        }
        if bound.mixes_values {
            bound.ports.iter_mut().for_each(|port| port.link.references.extend_from_slice(&port.link.sources));
        }
        let name = name.value.clone();
        let mut stage = PlannedStage {
            name,
            kind,
            position,
            inputs,
            bound,
            reject_fate,
            takes_rejects: false,
            unit_mixing: None,
            may_miss_broken_units: false,
        };
        // A stage that chooses among the changes, or merges them, is taken to deal with the deletes.
        let sees_changes = links.last().is_some_and(|link| link.schema.fields.iter().any(|field| field.is_change));
        if sees_changes && !stage.bound.compares_snapshots && (stage.chooses_rows() || stage.bound.merges) {
            stage.bound.ports.iter_mut().for_each(|port| port.link.has_deletes = false);
        }
        stages.push(stage);
        Some(stages.len() - 1)
    }

    /// Gives each stage whose `on_reject` does not decide it the fate that its readers imply.
    fn infer_reject_fates(&mut self) {
        for index in 0..self.wired.stages.len() {
            let stated = self.declared[self.wired.stages[index].position].on_reject.as_deref();
            if matches!(stated, None | Some(OnReject::Fail)) {
                match implied_fate(&self.wired.stages, index) {
                    Some(fate) => self.wired.stages[index].reject_fate = fate,
                    None => self.ambiguous_rejects.push(index),
                }
            }
        }
    }

    /// Marks the stages that take only rejects.
    fn mark_reject_takers(&mut self) {
        let stages = &mut self.wired.stages;
        for index in 0..stages.len() {
            let brings_rejects =
                |input: &Input| stages[input.stage].takes_rejects || stages[input.stage].loses_by(input.port);
            let mut inputs = stages[index].inputs.iter().filter(|input| input.role.passes_on()).peekable();
            stages[index].takes_rejects = inputs.peek().is_some() && inputs.all(brings_rejects);
        }
    }

    fn find_inputs(&mut self, position: usize, config: &dyn StageConfig) -> Option<Vec<Input>> {
        let DeclaredStage { name, kind, from, .. } = &self.declared[position];
        let name = name.clone();
        let kind = *kind;
        let wiring = config.wiring();
        let takes_from = !matches!(wiring, Wiring::Source | Wiring::RejectsOf(_) | Wiring::LossesOf(_));
        let from = from.clone().or_else(|| takes_from.then(|| self.names.inherited_from(position))?);
        let mut inputs: Vec<Option<Input>> = match (wiring, &from) {
            (Wiring::Source, None) => Vec::new(),
            (Wiring::RejectsOf(source), None) => return self.find_rejects_of(source),
            (Wiring::LossesOf(source), None) => return self.find_losses_of(source),
            (Wiring::LossesOf(_), Some(from)) => {
                return self
                    .fail(from.error(format!("`{name}` sees all that befalls its source, and takes no `from`")));
            }
            (Wiring::Source, Some(from)) => {
                return self.fail(from.error(format!("a {kind} stage reads files, and takes no `from`")));
            }
            (Wiring::RejectsOf(_), Some(from)) => {
                return self.fail(from.error("give `rejects_of` or `from`, not both"));
            }
            (Wiring::Two, Some(from)) if from.len() == 2 => {
                let [first, second] = [self.find_link(&from[0]), self.find_link(&from[1])];
                vec![second.map(|input| Input { role: InputRole::Counterpart, ..input }), first]
            }
            (Wiring::Two, from) => {
                let error = ConfigError::new(format!("a {kind} stage reads two links"));
                let span = from.as_ref().map_or(name.span, |from| from.span);
                return self.fail(error.at(span).help("write from = [\"first\", \"second\"]"));
            }
            (_, None) if position == 0 => {
                return self.fail(name.error("there is no stage above this one to read").help("name a link in `from`"));
            }
            (_, None) => vec![self.find_port(position - 1, None, &name)],
            (_, Some(from)) if from.is_empty() => return self.fail(from.error("`from` is empty")),
            (Wiring::Many, Some(from)) => from.iter().map(|link| self.find_link(link)).collect(),
            (_, Some(from)) if from.len() > 1 => {
                return self
                    .fail(from.error(format!("a {kind} stage reads one link")).help("join them with a funnel first"));
            }
            (_, Some(from)) => vec![self.find_link(&from[0])],
        };
        if let Wiring::Reference(link) = wiring {
            let reference = self.find_link(link);
            if reference.is_some() && reference == inputs[0] {
                let error = link.error(format!("`{name}` would look up the rows of `{link}` in themselves"));
                return self.fail(error.help("name the rows to look up in `from`"));
            }
            inputs.insert(0, reference.map(|input| Input { role: InputRole::Reference, ..input }));
        }
        if let Wiring::Snapshots { before } = wiring {
            let earlier = self.find_link(before);
            if earlier.is_some() && earlier == inputs[0] {
                let error = before.error(format!("`{name}` would compare the rows of `{before}` with themselves"));
                return self.fail(error.help("name the new snapshot in `from`"));
            }
            inputs.insert(0, earlier.map(|input| Input { role: InputRole::Counterpart, ..input }));
        }
        let mut inputs: Vec<Input> = inputs.into_iter().collect::<Option<_>>()?;
        if let Wiring::WithLosses = wiring {
            inputs.splice(..0, self.losses_above(inputs[0]));
        }
        if let Wiring::InTurn = wiring {
            let mut earlier = self.wired.stages.iter().enumerate().filter(|(_, planned)| planned.bound.takes_turns);
            let turn = earlier.next_back().and_then(|(stage, planned)| {
                Some(Input { stage, port: planned.reject_port()?, role: InputRole::Turn })
            });
            inputs.splice(..0, turn);
        }
        Some(inputs)
    }

    /// Returns the reject links by which rows leave on their way to `end`. A reject link that leads back there loses
    /// nothing, and is left out.
    fn losses_above(&self, end: Input) -> Vec<Input> {
        let stages = &self.wired.stages;
        let mut upstream = vec![end];
        let mut losses = Vec::new();
        for (stage, planned) in stages.iter().enumerate().rev() {
            if upstream.iter().any(|input| input.stage == stage) {
                let leaves = |port: &usize| !upstream.iter().any(|input| (input.stage, input.port) == (stage, *port));
                if let Some(port) = planned.reject_port()
                    && leaves(&port)
                    && planned.loses_by(port)
                {
                    losses.push(Input { stage, port, role: InputRole::Losses });
                }
                upstream.extend(planned.inputs.iter().filter(|input| input.role.passes_on()));
            }
        }
        losses
    }

    fn fail<T>(&mut self, error: ConfigError) -> Option<T> {
        self.diagnostics.add(error);
        None
    }

    /// The link that `stage` or `stage.port` names.
    fn find_link(&mut self, written: &Spanned<String>) -> Option<Input> {
        let NamedLink { position, port } = self.diagnostics.keep(self.names.link(written))?;
        self.find_port(position, port.as_deref(), written)
    }

    /// Finds a port of the declared stage at `position`, which is bound first if need be. `None` asks for its main
    /// port.
    fn find_port(&mut self, position: usize, port: Option<&str>, written: &Spanned<String>) -> Option<Input> {
        if self.states[position] == BindState::Binding {
            return self.fail(
                written
                    .error(format!("`{}` would read its own rows", self.declared[position].name))
                    .help("links cannot form a loop"),
            );
        }
        let stage = self.visit(position)?;
        let PlannedStage { name, bound, reject_fate, .. } = &self.wired.stages[stage];
        let links: Vec<String> = (0..bound.ports.len()).map(|port| self.wired.stages[stage].link_name(port)).collect();
        let error =
            match port.map_or(bound.main, |port| bound.ports.iter().position(|candidate| candidate.name == port)) {
                Some(_) if port == Some(REJECT) && *reject_fate == RejectFate::Dropped => {
                    written.error(format!("`{name}` drops its rejects")).help("remove its `on_reject`")
                }
                Some(port) => return Some(Input { stage, port, role: InputRole::Rows }),
                None if port.is_some() => {
                    let known = links.iter().map(String::as_str).chain(self.names.included_with(position));
                    ConfigError::unknown("link", written, known).at(written.span)
                }
                None if bound.ports.iter().all(|port| port.name == REJECT) => {
                    written.error(format!("`{name}` passes no rows on")).help("name the link to read in `from`")
                }
                None => written
                    .error(format!("`{name}` has several links"))
                    .help(format!("set `from` to one of {}", listed(&links))),
            };
        self.fail(error)
    }

    /// Binds the `read` stage that is `written`, and gives its number among the sources. An include stands for the only
    /// source in it.
    fn find_source(&mut self, written: &Spanned<String>) -> Option<usize> {
        let positions = self.diagnostics.keep(self.names.stages(written))?;
        for position in positions.clone() {
            self.visit(position);
        }
        if self.states[positions.clone()].contains(&BindState::Failed) {
            return None;
        }
        let sources = &self.wired.catalog.sources;
        let source_of = |stage: &DeclaredStage| sources.iter().position(|source| source.name == stage.name.value);
        let found: Vec<usize> = self.declared[positions].iter().filter_map(source_of).collect();
        let error = match found[..] {
            [source] => return Some(source),
            [] => written.error(format!("`{written}` is no read stage")).help("name the stage that reads the records"),
            _ => {
                let names: Vec<&str> = found.iter().map(|&source| sources[source].name.as_str()).collect();
                written
                    .error(format!("`{written}` has several sources"))
                    .help(format!("name one of {}", listed(&names)))
            }
        };
        self.fail(error)
    }

    /// Finds the reject links by which the source that is `written` loses rows. Its own is always among them, so that
    /// their reader outlasts it.
    fn find_losses_of(&mut self, written: &Spanned<String>) -> Option<Vec<Input>> {
        let source = self.find_source(written)?;
        let name = &self.wired.catalog.sources[source].name;
        let loss = |(index, stage): (usize, &PlannedStage)| {
            let port = stage.reject_port().filter(|&port| stage.loses_by(port) || stage.name == *name)?;
            let input = Input { stage: index, port, role: InputRole::Losses };
            stage.bound.ports[port].link.sources.contains(&source).then_some(input)
        };
        Some(self.wired.stages.iter().enumerate().filter_map(loss).collect())
    }

    /// Finds the reject links that `rejects_of` takes for the source that is `written`.
    fn find_rejects_of(&mut self, written: &Spanned<String>) -> Option<Vec<Input>> {
        let source = self.find_source(written)?;
        let mut links = Vec::new();
        for (index, stage) in self.wired.stages.iter().enumerate() {
            let has_source = |port: &usize| stage.bound.ports[*port].link.sources.contains(&source);
            let Some(port) = stage.reject_port().filter(has_source) else { continue };
            if self.ambiguous_rejects.contains(&index) && !self.states.contains(&BindState::Failed) {
                let name = &self.declared[stage.position].name;
                let error = name.error(format!(
                    "stages read `{name}.reject`, and it is not clear whether its records belong in the reject file too"
                ));
                self.diagnostics.add(error.help(
                    "set on_reject = \"listed\" if they do, or on_reject = \"handled\" if those stages deal with them",
                ));
            }
            if stage.reject_fate == RejectFate::Kept {
                links.push(Input { stage: index, port, role: InputRole::RejectsOf(source) });
            }
        }
        Some(links)
    }

    fn check_unread(&mut self) {
        let stages = &self.wired.stages;
        for (index, stage) in stages.iter().enumerate() {
            let is_unread = |&port: &usize| !PlannedStage::readers(stages, index, port).any(InputRole::is_stated);
            let unread = (0..stage.bound.ports.len()).filter(is_unread);
            for port in unread {
                let link = stage.link_name(port);
                let port = &stage.bound.ports[port];
                let error = self.declared[stage.position]
                    .name
                    .error(format!("nothing reads `{link}`, so its rows would be lost"));
                match port.if_unread {
                    IfUnread::Error if port.name == REJECT => self
                        .diagnostics
                        .add(error.help(format!("read it with from = \"{link}\", or remove `on_reject`"))),
                    IfUnread::Error => self.diagnostics.add(
                        error.help(format!("read it with from = \"{link}\", or set discard = [\"{}\"]", port.name)),
                    ),
                    IfUnread::Warn => self.diagnostics.add(error.help("they are counted as dropped").warning()),
                    IfUnread::Drop | IfUnread::Ignore => {}
                }
            }
        }
    }
}
