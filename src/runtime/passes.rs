//! Runs a job in as many passes as it takes. Only the last is published.
//!
//! One pass is the rule. Another follows if a unit was broken, as [`Units`] explains, or if a [`Speculation`] has failed.
//!
//! [`Speculation`]: crate::operator::Speculation

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::{Execution, Observer, Options, Report, threads};
use crate::diagnostic::{Result, RunError};
use crate::io::is_stream;
use crate::job::{Plan, Rerun, hazards};
use crate::operator::{SourceSpec, Target, Units};

const MAX_PASSES: u32 = 20;

/// How one pass differs from another.
#[derive(Default)]
pub(super) struct Pass {
    /// What earlier passes found of the units. It is `None` if there was none, or if it failed.
    pub units: Option<Units>,
    pub is_speculative: bool,
}

/// Runs a job to its end.
pub fn run(plan: Plan, options: &Options, observer: &mut dyn Observer) -> Report {
    run_adapted(plan, &|_| {}, options, observer)
}

/// Works like [`run`], and lets `adapt` replace stages in the plan of each pass.
pub fn run_adapted(
    mut plan: Plan,
    adapt: &dyn Fn(&mut Plan),
    options: &Options,
    observer: &mut dyn Observer,
) -> Report {
    adapt(&mut plan);
    let is_speculative = may_speculate(&plan);
    // This copies the list of inputs, so only a job that may need it has one.
    let rerun = (is_speculative || hazards::may_break_units(&plan.stages, &plan.sources)).then(|| Rerun::of(&plan));
    let audit = plan.audit.take();
    let mut execution = Execution::of_pass(&mut plan, options, Pass { units: None, is_speculative });
    let mut result = execution.drive(plan, observer);
    let mut passes = 1;
    while let Some(rerun) = &rerun
        && let Some(pass) = execution.pass_after(&result)
    {
        let mut plan = match execution.make_way(&result, passes, observer).and_then(|()| rerun.plan()) {
            Ok(plan) => plan,
            Err(error) => return execution.conclude(Err(error)),
        };
        passes = if pass.units.is_some() { passes + 1 } else { 1 };
        adapt(&mut plan);
        execution = Execution { started: execution.started, ..Execution::of_pass(&mut plan, options, pass) };
        result = execution.drive(plan, observer);
    }
    let result = result.and_then(|()| audit.map_or(Ok(()), |audit| audit.write(&execution.shared)));
    execution.conclude(result)
}

/// Whether a job has groups to wait for, and a failed pass of it leaves no trace. A pipe cannot be read again or taken
/// back, and a database may keep something of a load that is rolled back, such as the numbers of a sequence.
fn may_speculate(plan: &Plan) -> bool {
    let has_group_rules =
        |source: &SourceSpec| source.record_types().is_some_and(|types| types.hierarchy.has_group_rules());
    let is_file = |target: &Target| !is_stream(Path::new(&target.template.as_pattern()));
    plan.sources.iter().any(has_group_rules)
        && plan.trial.is_none()
        && plan.participants.is_empty()
        && plan.files.iter().all(|file| file.stamp.is_some() && file.excerpt.is_none())
        && plan.targets.iter().all(is_file)
}

impl Execution {
    /// Returns the pass that must follow this one, if any must.
    fn pass_after(&self, result: &Result) -> Option<Pass> {
        let speculation = self.shared.speculation.as_ref();
        match result {
            Ok(()) => Some(Pass { units: Some(self.next_pass()?), is_speculative: speculation.is_some() }),
            Err(_) => speculation.is_some_and(|speculation| speculation.is_used()).then(Pass::default),
        }
    }

    /// Discards this pass, which is the last of so many `passes`, and waits until all its stages have ended.
    fn make_way(&self, result: &Result, passes: u32, observer: &mut dyn Observer) -> Result {
        self.discard()?;
        if let Some(results) = &self.results {
            threads::outwait(results, || observer.progress(self.shared.bytes_read.load(Relaxed), self.input_bytes))?;
        }
        if let Err(cause) = result {
            tracing::info!("The job runs again, and holds back each group's rows until its end. The cause: {cause}");
        } else if passes < MAX_PASSES {
            tracing::info!("A part of a unit was rejected, so the job runs again without the rest of such units.");
        } else {
            return Err(RunError::new(format!(
                "each time that rejected units are left out, further units are rejected, \
                 and the limit is {MAX_PASSES} passes; mend the records that they depend on"
            )));
        }
        Ok(())
    }
}
