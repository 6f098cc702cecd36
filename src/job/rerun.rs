//! Binds a job once more, for another pass over the same files with the same parameters.

use std::path::PathBuf;
use std::sync::Arc;

use super::parameters::Job;
use super::{Plan, RejectLimit, wire};
use crate::diagnostic::{Diagnostics, Result, RunError};
use crate::io::{Inputs, PublishMode};
use crate::operator::{Catalog, InputFile, SourceSpec, Substitute, Trial};

/// What is needed to make a plan again, since running uses it up.
pub struct Rerun {
    job: Arc<Job>,
    substitutes: Vec<Substitute>,
    inputs: Inputs,
    publish_mode: PublishMode,
    trial: Option<Arc<Trial>>,
    receipts: Vec<(PathBuf, Vec<u8>)>,
    again: bool,
    is_dry_run: bool,
    max_rejects: Option<RejectLimit>,
}

impl Rerun {
    pub fn of(plan: &Plan) -> Rerun {
        let substitute = |source: &SourceSpec| Substitute {
            source: source.name.clone(),
            files: plan.files[source.files.clone()]
                .iter()
                .zip(&*source.file_states)
                .map(|(file, state)| InputFile::again(file, state))
                .collect(),
        };
        Rerun {
            job: plan.job.clone(),
            substitutes: plan.sources.iter().map(substitute).collect(),
            inputs: plan.inputs.clone(),
            publish_mode: plan.publish_mode,
            trial: plan.trial.clone(),
            receipts: plan.receipts.clone(),
            again: plan.again,
            is_dry_run: plan.is_dry_run,
            max_rejects: plan.max_rejects,
        }
    }

    pub fn plan(&self) -> Result<Plan> {
        let mut diagnostics = Diagnostics::default();
        let declared = self.job.outline.declare(&mut diagnostics);
        let catalog = Catalog { substitutes: self.substitutes.clone(), ..Catalog::default() };
        let wired = wire::bind(declared, catalog, &self.job.outline, &mut diagnostics);
        if let Some(error) = wired.run_error {
            return Err(error);
        }
        if diagnostics.errors() > 0 {
            return Err(RunError::new(diagnostics.summary()));
        }
        Ok(Plan {
            publish_mode: self.publish_mode,
            trial: self.trial.clone(),
            receipts: self.receipts.clone(),
            again: self.again,
            is_dry_run: self.is_dry_run,
            max_rejects: self.max_rejects,
            ..Plan::new(self.job.clone(), wired.stages, wired.catalog, self.inputs.clone())
        })
    }
}
