//! Plans the run that replays some reject files, and finds the reasons to refuse it.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use super::marks::MarkTable;
use super::reject_file::RejectFile;
use crate::batch::{FileStamp, RunStamp, code};
use crate::diagnostic::{Diagnostics, Result};
use crate::format::Content;
use crate::interrupt;
use crate::io::{PublishMode, is_superseded};
use crate::job::{self, Plan, PlanError, Request, Survey, hazards};
use crate::operator::{InputFile, SourceSpec, Substitute};
use crate::rejects::audit::{self, Action, AuditEntry};
use crate::rejects::{Archive, RejectState, ReplayAudit};
use crate::store::{Pager, Store};

/// A reject file that is to be replayed.
pub struct Pending {
    pub path: PathBuf,
    pub is_archived: bool,
    pub stamp: Option<FileStamp>,
}

/// Reject files that were made with the same parameters, and are replayed in one run.
pub struct Round {
    request: Request,
    pub pending: Vec<Pending>,
    /// The state of the first file.
    pub state: RejectState,
    /// The delivering sources that need not be read.
    idle: Vec<String>,
    /// Says so if the run that wrote one of the files delivered nothing.
    withheld: Option<String>,
    /// Says so if a later run has read the source of one of the files again.
    superseded: Option<String>,
    kept_units_whole: bool,
    /// The `--now` of the replay itself, which takes the place of each night's.
    given_now: Option<i64>,
    /// What the last plan found in the files.
    findings: RefCell<Findings>,
}

#[derive(Default)]
struct Findings {
    removals: Vec<String>,
    objection: Option<String>,
    /// Whether some record may have been rejected for want of a match that was rejected.
    may_lack_matches: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    pub accept_controls: bool,
    pub dry_run: bool,
    pub partial: bool,
    pub force: bool,
}

impl Round {
    pub(super) fn new(request: &Request, survey: &Survey, state: RejectState) -> Round {
        let given_now = request.now;
        let request = Request {
            remembered: state.made_by.params.clone(),
            now: given_now.or(Some(state.made_by.now)),
            max_rejects: None,
            ..request.clone()
        };
        let is_idle = |source: &&SourceSpec| {
            !matches!(source.settings.content, Content::Discovered(_))
                && hazards::is_delivered(&survey.stages, &source.name)
                && !survey.is_reference(&source.name)
        };
        Round {
            request,
            pending: Vec::new(),
            state,
            idle: survey.catalog.sources.iter().filter(is_idle).map(|source| source.name.clone()).collect(),
            withheld: None,
            superseded: None,
            kept_units_whole: true,
            given_now,
            findings: RefCell::default(),
        }
    }

    pub(super) fn add(&mut self, pending: Pending, state: &RejectState) {
        let path = pending.path.display();
        let source_file = &state.file.path;
        if !state.run.delivered {
            self.withheld.get_or_insert(format!(
                "the run that wrote {path} had too many rejects, and its good rows never went out; \
                 fix the cause and run the job again on {source_file}"
            ));
        }
        if is_superseded(&pending.path) {
            self.superseded.get_or_insert(format!(
                "{path}: a later run read {source_file} again, and has delivered or rejected these records; \
                 mend that run's reject file"
            ));
        }
        self.kept_units_whole &= state.kept_units_whole();
        self.pending.push(pending);
    }

    /// Binds the job to the reject files. The plan serves to [open](RejectFile::open) them, and cannot be run.
    pub fn bind(&self, options: Options, diagnostics: &mut Diagnostics) -> Result<Plan, PlanError> {
        let mut substitutes: Vec<Substitute> =
            self.idle.iter().map(|source| Substitute { source: source.clone(), files: Vec::new() }).collect();
        for pending in &self.pending {
            let (source, input) = pending.as_input(options, self.given_now).map_err(PlanError::Failed)?;
            match substitutes.iter_mut().find(|substitute| substitute.source == source) {
                Some(substitute) => substitute.files.push(input),
                None => substitutes.push(Substitute { source, files: vec![input] }),
            }
        }
        for substitute in &mut substitutes {
            substitute.files.sort_by(|a, b| a.label.cmp(&b.label));
        }
        let mut plan = job::prepare(&Request { substitutes, ..self.request.clone() }, diagnostics)?;
        plan.publish_mode = PublishMode::Nothing;
        plan.max_rejects = None;
        Ok(plan)
    }

    /// Plans the run. Each reject file is matched with its state, and then handed to `see`.
    pub fn plan(
        &self,
        options: Options,
        store: &Arc<Store>,
        diagnostics: &mut Diagnostics,
        see: &mut dyn FnMut(RejectFile) -> Result,
    ) -> Result<Plan, PlanError> {
        let mut plan = self.bind(options, diagnostics)?;
        let pager = Pager::new(store);
        let mut audit = (!options.dry_run).then(|| ReplayAudit::new(&pager));
        let findings = match_files(&plan, &pager, audit.as_mut(), see).map_err(PlanError::Failed)?;
        self.findings.replace(findings);
        if audit.is_some() {
            plan.publish_mode = PublishMode::Beside;
            plan.audit = audit;
        }
        Ok(plan)
    }

    /// Returns a sentence for each file from which rejected records were removed.
    pub fn removals(&self) -> Vec<String> {
        self.findings.borrow().removals.clone()
    }

    /// Why the run would deliver a row twice or leave one out, if it would.
    pub fn objection(&self, plan: &Plan, options: Options) -> Option<String> {
        if self.withheld.is_some() {
            return self.withheld.clone();
        }
        let doubt = self.superseded.clone().or_else(|| self.findings.borrow().objection.clone());
        if let Some(doubt) = doubt.filter(|_| !options.force) {
            return Some(format!("{doubt}, or give --force to replay it as it is"));
        }
        if let Some((name, flag)) = plan.provenance.missing_secret(&self.state.made_by).filter(|_| !options.force) {
            return Some(format!(
                "the run was given `{name}` with {flag}, and a secret is not stored; \
                 give it again, or give --force to replay with the value that it has now"
            ));
        }
        let mut sources: Vec<usize> =
            plan.files.iter().filter(|file| file.excerpt.is_some()).map(|file| file.source).collect();
        sources.dedup();
        let writers = |source: &usize| {
            plan.targets.iter().filter(|target| target.with_reasons && target.sources.contains(source)).count()
        };
        if let Some(&source) = sources.iter().find(|source| writers(source) != 1) {
            return Some(format!(
                "a replay needs one stage that writes all rejects of `{}`, and the job has {}",
                plan.sources[source].name,
                writers(&source)
            ));
        }
        let merging = sources.iter().find_map(|&source| hazards::find_merging_stage(&plan.stages, source));
        let with_units = if self.kept_units_whole { &plan.sources[..] } else { &[] };
        let mut splitting = hazards::splitting_stages(&plan.stages, with_units);
        splitting.retain(|stage| !stage.bound.rejects_only_for_losses || self.findings.borrow().may_lack_matches);
        let cause = match (merging, splitting.first()) {
            (Some(stage), _) => {
                format!("`{}` works on rows together, and would now see only the replayed ones", stage.name)
            }
            (_, Some(stage)) => format!(
                "`{}` can reject a record whose other rows were delivered, and those would come out again",
                stage.name
            ),
            _ => return None,
        };
        (!options.partial).then(|| {
            format!(
                "{cause}; mend the source and run the job again, name other reject files with --rejects, \
                 or give --partial to replay all the same"
            )
        })
    }
}

/// Gives each reject file of a plan its marks, one file at a time.
fn match_files(
    plan: &Plan,
    pager: &Pager,
    mut audit: Option<&mut ReplayAudit>,
    see: &mut dyn FnMut(RejectFile) -> Result,
) -> Result<Findings> {
    let marks = MarkTable::new(pager);
    let mut archive = Archive::default();
    let mut findings = Findings::default();
    let minds_lost_matches = plan.stages.iter().any(|stage| stage.bound.rejects_only_for_losses);
    for (index, input) in plan.files.iter().enumerate() {
        let Some(excerpt) = &input.excerpt else { continue };
        let path = input.path.display();
        let file = RejectFile::open(plan, index, &pager.store)?;
        let comparison = &file.comparison;
        excerpt.marks.get_or_init(|| marks.add_file((0..comparison.len()).map(|number| comparison.mark(number))));
        findings.removals.extend(comparison.removals().map(|removals| format!("{path} {removals}")));
        if findings.objection.is_none() {
            findings.objection = file.objection(&mut archive)?.map(|objection| format!("{path}: {objection}"));
        }
        findings.may_lack_matches |= minds_lost_matches && file.may_have_reason(code::MATCH_REJECTED);
        if let Some(audit) = &mut audit {
            prepare_audit(&file, &plan.provenance.run, audit)?;
        }
        file.check()?;
        see(file)?;
    }
    pager.check().map(|()| findings)
}

/// Makes an entry for each record that the replay takes or finds removed, and for each changed context record.
fn prepare_audit(file: &RejectFile, replay: &RunStamp, audit: &mut ReplayAudit) -> Result {
    let index = file.scanner.index as u32;
    let was_replayed = audit::has_replay(&file.file().path, file.state())?;
    let mut entry = AuditEntry { action: Action::Replay, ..AuditEntry::new(replay, file.state()) };
    file.for_each(&mut |reject| {
        if reject.mark.is_context && !reject.mark.is_changed {
            return Ok(());
        }
        entry.source_line = reject.mark.source_line;
        entry.old = reject.rejected_text().unwrap_or_default();
        entry.new = reject.chunk.text(reject.index);
        entry.headers = reject.chunk.headers(reject.index);
        entry.reasons = reject.reasons();
        audit.add((index, reject.mark.line), &entry, was_replayed && !reject.mark.is_changed)
    })?;
    let mut entry = AuditEntry { action: Action::Remove, ..AuditEntry::new(replay, file.state()) };
    let entries = &file.comparison.entries;
    file.comparison.removed().try_for_each(|position| {
        entry.source_line = entries.get(position).source_line;
        entry.old = entries.text(position);
        entry.reasons = file.reasons(position);
        audit.add((index, u64::MAX), &entry, false)
    })
}

impl Pending {
    /// The name of the file's source, and the file as that is to read it.
    fn as_input(&self, options: Options, given_now: Option<i64>) -> Result<(String, InputFile)> {
        interrupt::check()?;
        let state = RejectState::read(&self.path)?;
        let source = state.source.clone();
        let input = state.into_input(&self.path, self.stamp, |excerpt| {
            excerpt.accepts_controls = options.accept_controls;
            excerpt.is_forced = options.force;
            excerpt.now = given_now.unwrap_or(excerpt.now);
        })?;
        Ok((source, input))
    }
}
