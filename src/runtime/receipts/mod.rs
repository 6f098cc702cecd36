//! A run's dealings with the receipts of its append targets. Before any row moves, it asks what each target has had, and
//! decides which rows that still takes. Before the commit, it adds the new receipts.

mod earlier_runs;
mod inputs;
mod target;

use ahash::AHashMap;

use self::earlier_runs::EarlierRuns;
use self::inputs::{RunFacts, read_heads};
pub use self::target::PassedOver;
use self::target::{AppendTarget, Arrivals};
use crate::diagnostic::{Result, RunError, counted};
use crate::io::PublishMode;
use crate::job::{DataRecords, Plan, hazards};
use crate::operator::{Link, OpenLedger, StageContext, Target, merged_records};
use crate::receipts::{Admission, Admissions, Ledger, Marker, Screen};

/// How many inputs are looked up at once. Their keys and receipts take some kilobytes each.
const INPUTS_PER_BATCH: usize = 1024;

/// A stage whose rows leave the job.
struct Output {
    name: String,
    /// What is known of the rows that come to it.
    link: Link,
    /// The sources of the rows that come to it for lack of a match. They have no receipts, and are not in `link`.
    counterparts: Vec<usize>,
    /// The sources in `link` that are the second link of a join.
    paired: Vec<usize>,
    /// This is taken when the ledger is opened.
    ledger: Option<OpenLedger>,
    appends: bool,
    upserts: bool,
    /// A list of rejects has no receipts of its own, since a run that delivers nothing publishes it too.
    lists_rejects: bool,
}

pub struct Receipts {
    pub facts: RunFacts,
    outputs: Vec<Output>,
    /// The sources that lead to an append target.
    sources: Vec<(usize, DataRecords)>,
    /// For each source, whether the rows of one file can depend on those of another.
    mixes_files: Vec<bool>,
    targets: Vec<AppendTarget>,
    /// The marker of the run's command, which this run or an earlier one has left.
    pub marker: Option<Marker>,
    /// Whether every target has had every input, so that the run has nothing to do.
    pub is_idle: bool,
}

impl Receipts {
    /// Takes the ledgers from a plan. Only a run that publishes in place, or a dry run of one, has any use for them.
    pub fn of(plan: &mut Plan) -> Receipts {
        let heeds_receipts = plan.publish_mode == PublishMode::InPlace || plan.is_dry_run;
        let is_replay = plan.files.iter().any(|file| file.excerpt.is_some());
        let mut outputs = Vec::new();
        for index in 0..plan.stages.len() {
            let ledger = plan.stages[index].bound.ledger.take().filter(|_| heeds_receipts);
            let stage = &plan.stages[index];
            let inputs = stage.inputs.iter().filter(|input| input.role.passes_on());
            let links: Vec<Link> =
                inputs.map(|input| plan.stages[input.stage].bound.ports[input.port].link.clone()).collect();
            if stage.bound.delivers {
                let mut link = Link::union(&links);
                let appends = ledger.is_some() && !stage.bound.upserts;
                // A replay reads a second link again on purpose, and takes only the rows of its reject files.
                let paired =
                    if appends && !is_replay { hazards::paired_sources(&plan.stages, index) } else { Vec::new() };
                let leading = hazards::leading_sources(&plan.stages, index);
                let has_no_receipts = |source: &mut usize| !leading.contains(source) && !paired.contains(source);
                let counterparts: Vec<usize> = link.sources.extract_if(.., has_no_receipts).collect();
                link.sources.extend(&paired);
                link.sources.sort_unstable();
                link.sources.dedup();
                // Like totals, these rows come from the inputs together.
                link.computed |= !counterparts.is_empty()
                    || !paired.is_empty()
                    || links.iter().any(|link| merged_records::position(&link.schema).is_some());
                outputs.push(Output {
                    name: stage.name.clone(),
                    link,
                    counterparts,
                    paired,
                    appends,
                    upserts: stage.bound.upserts,
                    ledger: ledger.filter(|_| !stage.takes_rejects),
                    lists_rejects: stage.takes_rejects,
                });
            }
        }
        let is_appended = |source: &usize| {
            outputs.iter().any(|output| output.appends && !output.lists_rejects && output.link.sources.contains(source))
        };
        let sources: Vec<usize> = (0..plan.sources.len()).filter(is_appended).collect();
        // An input that is only upserted may be run again at will. One that a retry passes over must not be upserted
        // either, or its values would undo those of later runs and replays.
        for output in outputs.iter_mut().filter(|output| output.upserts) {
            output.ledger.take_if(|_| !output.link.sources.iter().all(|source| sources.contains(source)));
        }
        Receipts {
            facts: RunFacts::of(plan, outputs.iter().any(|output| output.ledger.is_some())),
            sources: sources
                .into_iter()
                .map(|source| (source, DataRecords::of(&plan.stages, &plan.sources[source])))
                .collect(),
            mixes_files: (0..plan.sources.len()).map(|source| hazards::mixes_files(&plan.stages, source)).collect(),
            outputs,
            targets: Vec::new(),
            marker: None,
            is_idle: false,
        }
    }

    /// Opens the ledgers, and decides what becomes of each input.
    pub fn admit(&mut self, context: &StageContext, targets: &[Target]) -> Result<Admissions> {
        for output in &mut self.outputs {
            if let Some(open) = output.ledger.take() {
                self.targets.push(AppendTarget::new(&output.name, &output.link, &output.counterparts, open(context)?));
            }
        }
        if self.facts.again {
            self.marker = self.find_marker()?;
            self.admit_inputs(context)?;
        } else {
            // In MySQL the first read fixes what later ones see, so it must be the one that waits for rival runs.
            self.admit_inputs(context)?;
            self.marker = self.find_marker()?;
        }
        let mut admissions = Admissions::default();
        for target in &mut self.targets {
            let output = self.outputs.iter().find(|output| output.name == target.stage);
            let screen = target.take_screen(context).map_err(|of_totals| {
                output.and_then(|output| output.partly_new_join(&target.passed_over, context)).unwrap_or(of_totals)
            })?;
            if !screen.inputs.is_empty() {
                admissions.keep_rejects.extend(screen.inputs.keys().copied());
                admissions.screens.insert(target.stage.clone(), screen);
            }
        }
        if !admissions.screens.is_empty() {
            self.screen_copies(&mut admissions, context, targets);
            self.spare_work(&mut admissions, context);
            self.check_replays(&admissions, context, targets)?;
        }
        Ok(admissions)
    }

    fn admit_inputs(&mut self, context: &StageContext) -> Result {
        let arrivals = Arrivals { context, facts: &self.facts, has_marker: self.marker.is_some() };
        let mut files = Vec::new();
        for (source, data_records) in &self.sources {
            files.extend(context.sources[*source].files.clone().map(|index| (index, data_records)));
        }
        for batch in files.chunks(INPUTS_PER_BATCH) {
            let heads = read_heads(context, batch)?;
            self.targets.iter_mut().try_for_each(|target| target.admit_batch(&heads, &arrivals))?;
        }
        Ok(())
    }

    /// The ledger that keeps the run's marker. A watch needs none, since it has receipts of its own.
    fn marker_keeper(&self) -> Option<&dyn Ledger> {
        let keeper = self.targets.iter().max_by_key(|target| target.ledger.commits_last())?;
        (!self.facts.is_watched).then_some(&*keeper.ledger)
    }

    fn find_marker(&self) -> Result<Option<Marker>> {
        self.marker_keeper().map_or(Ok(None), |ledger| ledger.find_marker(self.facts.command))
    }

    /// Keeps a skipped resend from the stages that write a file for each input. Under its new name it would not replace
    /// the first delivery, but stand beside it.
    fn screen_copies(&self, admissions: &mut Admissions, context: &StageContext, targets: &[Target]) {
        for &index in self.targets.iter().flat_map(|target| &target.copies) {
            let source = context.files[index].source;
            for target in targets.iter().filter(|target| !target.appends && !target.with_reasons) {
                if target.sources.contains(&source) && target.is_named_after(&context.sources[source].pattern) {
                    let screen = admissions.screens.entry(target.stage.clone()).or_default();
                    screen.inputs.insert(index, Admission::Nothing);
                }
            }
        }
    }

    /// Finds the inputs that need not be read, and whether the run has anything to do.
    fn spare_work(&mut self, admissions: &mut Admissions, context: &StageContext) {
        let passed_over = &admissions.keep_rejects;
        for list in self.outputs.iter().filter(|output| output.lists_rejects && output.appends) {
            let inputs = passed_over.iter().map(|&index| (index, Admission::Nothing)).collect();
            admissions.screens.insert(list.name.clone(), Screen { inputs, computed: Admission::All });
        }
        let takes_nothing = |output: &Output, index: usize| !output.takes_any_of(index, admissions, context);
        let is_needless = |index: &usize| {
            !self.mixes_files[context.files[*index].source]
                && self.outputs.iter().all(|output| takes_nothing(output, *index))
        };
        let unread = passed_over.iter().copied().filter(is_needless).collect();
        let mut results = self.outputs.iter().filter(|output| !output.lists_rejects);
        self.is_idle = results.all(|output| output.files(context).all(|index| takes_nothing(output, index)));
        admissions.unread = unread;
    }

    /// Fails if an input that one target passes over goes to another, and has had replays.
    fn check_replays(&self, admissions: &Admissions, context: &StageContext, targets: &[Target]) -> Result {
        let mut inputs = AHashMap::new();
        for output in self.outputs.iter().filter(|output| !output.lists_rejects) {
            let passed_over = admissions.keep_rejects.iter().copied();
            let taken = passed_over.filter(|&index| output.takes_any_of(index, admissions, context));
            inputs.extend(taken.map(|index| (index, output.name.as_str())));
        }
        if inputs.is_empty() {
            Ok(())
        } else {
            EarlierRuns::new(context, targets, &self.facts).require_unreplayed(&inputs)
        }
    }

    /// Adds this run's receipts to what it is about to commit, and supersedes the earlier runs of its inputs.
    pub fn record(&mut self, context: &StageContext, targets: &[Target]) -> Result {
        if context.publisher.publish_mode == PublishMode::Nothing {
            return Ok(());
        }
        self.targets.iter().try_for_each(|target| target.record(context, &self.facts))?;
        if let Some(ledger) = self.marker_keeper().filter(|_| self.facts.again && self.marker.is_none()) {
            self.marker = ledger.add_marker(self.facts.command)?;
        }
        if context.publisher.publish_mode != PublishMode::InPlace {
            return Ok(());
        }
        EarlierRuns::new(context, targets, &self.facts).supersede()
    }

    /// Warns of the inputs that each target has had already, and lists them.
    pub fn passed_over(self) -> Vec<PassedOver> {
        for target in &self.targets {
            let Some((first, others)) = target.passed_over.split_first() else { continue };
            let PassedOver { path, target, delivered_as, delivered_by, .. } = first;
            let alias = if path == delivered_as { String::new() } else { format!(" as {delivered_as}") };
            let others = match others.len() {
                0 => String::new(),
                count => format!(" with {}", counted(count as u64, "other file")),
            };
            tracing::warn!(
                "{path} was already delivered to {target}{alias} by {delivered_by}, so it is passed over{others}; \
                 give --again to deliver once more"
            );
        }
        self.targets.into_iter().flat_map(|target| target.passed_over).collect()
    }
}

impl Output {
    /// Returns the error for a run that has some old inputs and some new ones, if the stage's rows come from a join.
    fn partly_new_join(&self, passed_over: &[PassedOver], context: &StageContext) -> Option<RunError> {
        let second = &context.sources[*self.paired.first()?].name;
        let PassedOver { target, delivered_as, delivered_by, .. } = passed_over.first()?;
        let is_new = |label: &&String| passed_over.iter().all(|old| old.path != **label);
        let new = self.files(context).map(|index| &context.files[index].label).find(is_new)?;
        Some(RunError::new(format!(
            "{target} has already had {delivered_as} from {delivered_by}, and {new} is new, but its rows come from a \
             join with `{second}`, so the new ones cannot be told from the old; if one link is a standing reference, \
             read it with a lookup stage; otherwise run the job on new files alone, or give --again to append all rows"
        )))
    }

    /// Whether the stage takes any rows of the file at a position among the run's files.
    fn takes_any_of(&self, index: usize, admissions: &Admissions, context: &StageContext) -> bool {
        let admission = admissions.screens.get(&self.name).and_then(|screen| screen.inputs.get(&index));
        self.link.sources.contains(&context.files[index].source) && !matches!(admission, Some(Admission::Nothing))
    }

    /// The positions among the run's files of those that lead to this stage.
    fn files(&self, context: &StageContext) -> impl Iterator<Item = usize> {
        self.link.sources.iter().flat_map(|&source| context.sources[source].files.clone())
    }
}
