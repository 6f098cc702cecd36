//! From files and flags to a [`Plan`]: parameters are settled, stages parsed, links wired, and every stage bound.

mod clashes;
mod limit;
mod parameters;
mod parse;
mod plan;
mod wire;

use std::path::PathBuf;

pub use limit::RejectLimit;
pub use plan::{Input, Plan, Planned, Reading};

use self::clashes::Clashes;
use self::parameters::Job;
use self::wire::Wired;
use crate::diagnostic::{Failure, Faults};
use crate::stage::{Catalog, Substitute};

/// What the user typed.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub job: Option<PathBuf>,
    pub parameter_files: Vec<PathBuf>,
    pub assignments: Vec<(String, String)>,
    pub max_rejects: Option<RejectLimit>,
    /// A timestamp to take for the present.
    pub now: Option<i64>,
    /// A file that the command writes besides the job's own.
    pub report: Option<PathBuf>,
    pub substitutes: Vec<Substitute>,
}

/// Why there is no plan.
#[derive(Debug)]
pub enum Refusal {
    /// The faults say.
    Faulty,
    /// The same, and among them is that the report would replace a file of the job.
    ReportClashes,
    /// A file that binding needs cannot be read.
    Failed(Failure),
}

/// What can be said of a job whose files may not be there yet.
pub struct Survey {
    pub job: PathBuf,
    pub catalog: Catalog,
}

/// Finds every fault that it can in one pass. Warnings do not stand in the way of a plan.
pub fn prepare(request: &Request, faults: &mut Faults) -> Result<Plan, Refusal> {
    let (job, wired, clashes) = bind(request, faults).ok_or(Refusal::Faulty)?;
    match wired.failure {
        _ if clashes.report => Err(Refusal::ReportClashes),
        _ if faults.errors() > 0 => Err(Refusal::Faulty),
        Some(failure) => Err(Refusal::Failed(failure)),
        None => Ok(Plan::new(job.document.name.clone(), wired.stages, wired.catalog, clashes.inputs, job.max_rejects)),
    }
}

/// `None` after a fault.
pub fn survey(request: &Request, faults: &mut Faults) -> Option<Survey> {
    let (job, wired, _) = bind(request, faults).filter(|_| faults.errors() == 0)?;
    Some(Survey { job: job.document.name.clone().into(), catalog: wired.catalog })
}

fn bind(request: &Request, faults: &mut Faults) -> Option<(Job, Wired, Clashes)> {
    let (job, mut found) = (parameters::settle(request, faults)?, Faults::default());
    let declared = parse::stages(&job.root, &job.params, &mut found);
    let catalog = Catalog { substitutes: request.substitutes.clone(), ..Catalog::default() };
    let wired = wire::bind(declared, catalog, &job.params, &mut found);
    let clashes = clashes::check(&wired.catalog, &job.files, request.report.as_deref(), &mut found);
    faults.adopt(found, &job.document);
    Some((job, wired, clashes))
}
