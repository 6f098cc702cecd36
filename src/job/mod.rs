//! Turns files and flags into a [`Plan`]: parameters are resolved, stages parsed, links wired, and every stage bound.

mod clashes;
mod data_records;
mod files;
pub mod hazards;
mod layout;
mod limit;
mod losses;
mod names;
mod outline;
mod parameters;
mod parse;
mod plan;
mod recovery;
mod reject_links;
mod rerun;
mod schema;
mod servers;
mod unit_mixing;
mod wire;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use data_records::DataRecords;
pub use limit::{RejectLimit, SourceCounts};
pub use outline::Included;
pub use plan::{Input, InputRole, Plan, PlannedStage, RejectFate};
pub use rerun::Rerun;
pub use schema::schema;
pub use unit_mixing::UnitMixing;

use self::clashes::Clashes;
use self::parameters::Job;
use self::wire::WiredJob;
use crate::config::Section;
use crate::diagnostic::{Diagnostics, Document, RunError};
use crate::io::{Inputs, PublishMode};
use crate::operator::{Catalog, Provenance, Substitute};

/// What the user typed.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub job: Option<PathBuf>,
    /// A job that is in no file.
    pub job_text: Option<Arc<Document>>,
    pub parameter_files: Vec<PathBuf>,
    pub assignments: Vec<(String, String)>,
    pub max_rejects: Option<RejectLimit>,
    /// Whether inputs are delivered even to append targets that have had them.
    pub again: bool,
    /// Whether the run is to do all but publish.
    pub is_dry_run: bool,
    /// Whether the plan is for a run that publishes, which may first finish a killed run that wrote one of its inputs.
    pub may_recover: bool,
    /// A timestamp to use as the current time.
    pub now: Option<i64>,
    /// The path of the report, which may not replace a file of the job.
    pub report: Option<PathBuf>,
    /// The path of the history, which may not be a file of the job either.
    pub history: Option<PathBuf>,
    pub substitutes: Vec<Substitute>,
    /// The parameters of an earlier run, which win over all but `assignments`.
    pub remembered: BTreeMap<String, String>,
    /// Whether a link may have no reader, since the job will only be looked into.
    pub allows_unread: bool,
}

/// Why there is no plan.
#[derive(Debug)]
pub enum PlanError {
    /// The job has errors, which are in the diagnostics.
    Invalid,
    /// The job has errors, and one of them is that the report or the history would replace a file of the job.
    ReportClashes,
    /// A file that binding needs cannot be read.
    Failed(RunError),
}

impl PlanError {
    /// Turns this into one error, for a caller that cannot show diagnostics.
    pub fn failure(self, diagnostics: &Diagnostics) -> RunError {
        match self {
            PlanError::Failed(error) => error,
            PlanError::Invalid | PlanError::ReportClashes => RunError::new(diagnostics.summary()),
        }
    }
}

/// What can be said of a job whose files may not be there.
pub struct Survey {
    pub job: PathBuf,
    pub provenance: Provenance,
    pub catalog: Catalog,
    pub stages: Vec<PlannedStage>,
    /// Whether every source's columns are known. If not, the stages that use the unknown ones are missing.
    pub is_complete: bool,
}

impl Survey {
    /// Whether some stage has rows of a source as its reference.
    pub fn is_reference(&self, source: &str) -> bool {
        let references = self.stages.iter().flat_map(|stage| &stage.inputs).filter(|input| input.role.is_reference());
        references
            .flat_map(|input| &self.stages[input.stage].bound.ports[input.port].link.sources)
            .any(|&index| self.catalog.sources[index].name == source)
    }
}

/// Makes a plan, and reports as many errors as it can find in one pass. Warnings do not prevent a plan.
pub fn prepare(request: &Request, diagnostics: &mut Diagnostics) -> Result<Plan, PlanError> {
    prepare_with_notify(request, &mut None, diagnostics)
}

/// Works like [`prepare`], and also sets `notify` to the `[notify]` table of the parameter files, even if there is no
/// plan.
pub fn prepare_with_notify(
    request: &Request,
    notify: &mut Option<Section>,
    diagnostics: &mut Diagnostics,
) -> Result<Plan, PlanError> {
    let mut first_diagnostics = Diagnostics::default();
    let mut bound = bind(request, false, notify, &mut first_diagnostics);
    match bound.as_ref().map(|(_, wired, _)| recovery::finish_inputs(request, &wired.catalog)) {
        Some(Ok(true)) => bound = bind(request, false, notify, diagnostics),
        Some(Err(error)) => return Err(PlanError::Failed(error)),
        Some(Ok(false)) | None => first_diagnostics.iter().for_each(|found| diagnostics.add(found.clone())),
    }
    let (job, wired, clashes) = bound.ok_or(PlanError::Invalid)?;
    if clashes.report {
        return Err(PlanError::ReportClashes);
    }
    if diagnostics.errors() > 0 {
        return Err(PlanError::Invalid);
    }
    if let Some(error) = wired.run_error {
        return Err(PlanError::Failed(error));
    }
    let inputs = Inputs { files: clashes.inputs, watched: None };
    Ok(Plan {
        notify: notify.clone(),
        again: request.again,
        is_dry_run: request.is_dry_run,
        publish_mode: if request.is_dry_run { PublishMode::Nothing } else { PublishMode::InPlace },
        ..Plan::new(Arc::new(job), wired.stages, wired.catalog, inputs)
    })
}

/// Binds as much of a job as it can. Returns `None` after an error, unless the error may be due to a source whose
/// columns are unknown.
pub fn survey(request: &Request, diagnostics: &mut Diagnostics) -> Option<Survey> {
    let mut job_diagnostics = Diagnostics::default();
    let bound = bind(request, true, &mut None, &mut job_diagnostics);
    let is_complete = bound.as_ref().is_none_or(|(_, wired, _)| wired.run_error.is_none());
    if is_complete {
        for error in job_diagnostics.iter() {
            diagnostics.add(error.clone());
        }
    }
    let (job, WiredJob { stages, catalog, .. }, _) = bound.filter(|_| diagnostics.errors() == 0)?;
    Some(Survey { job: job.document.name.clone().into(), provenance: job.provenance(), catalog, stages, is_complete })
}

/// Binds a job only in order to open the files that the request substitutes. Its other sources get no files, and faults
/// in its other stages, such as a missing password, do not matter.
pub fn bind_sources(request: &Request) -> Option<(Catalog, Provenance)> {
    let ignored = &mut Diagnostics::default();
    let job = parameters::load_job(request, &mut None, ignored)?;
    let declared = job.outline.declare(ignored);
    let idle = declared.iter().map(|stage| Substitute { source: stage.name.value.clone(), files: Vec::new() });
    let substitutes = request.substitutes.iter().cloned().chain(idle).collect();
    let catalog = Catalog { substitutes, is_survey: true, ..Catalog::default() };
    Some((wire::bind(declared, catalog, &job.outline, ignored).catalog, job.provenance()))
}

/// Applies only a job's `[[server]]` tables, so that its remote files can be read. Returns whether it could.
pub fn configure_servers(request: &Request) -> bool {
    let diagnostics = &mut Diagnostics::default();
    parameters::load_job(request, &mut None, diagnostics)
        .and_then(|job| servers::configure(&job, diagnostics))
        .is_some()
}

fn bind(
    request: &Request,
    is_survey: bool,
    notify: &mut Option<Section>,
    diagnostics: &mut Diagnostics,
) -> Option<(Job, WiredJob, Clashes)> {
    let job = parameters::load_job(request, notify, diagnostics)?;
    servers::configure(&job, diagnostics)?;
    let mut job_diagnostics = Diagnostics::default();
    let declared = job.outline.declare(&mut job_diagnostics);
    let catalog = Catalog {
        substitutes: request.substitutes.clone(),
        is_survey,
        allows_unread: request.allows_unread,
        ..Catalog::default()
    };
    let wired = wire::bind(declared, catalog, &job.outline, &mut job_diagnostics);
    let clashes = clashes::check(&wired.catalog, &job.files, request, &mut job_diagnostics);
    job.outline.files.source_map.report(&job_diagnostics, diagnostics);
    Some((job, wired, clashes))
}
