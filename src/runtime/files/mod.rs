//! What a run checks and reports about the files around it, before its stages start and once they have ended.

mod left_over;
mod peers;

pub use self::left_over::LeftOver;
pub use self::peers::Peers;
use crate::batch::SourceFile;
use crate::diagnostic::{Result, RunError};
use crate::io::{PublishMode, awaits_publishing, raw, require_fully_published};
use crate::job::Plan;
use crate::operator::Target;

/// Finishes or undoes the killed runs that wrote where this one does, and fails if an input is not fully published.
pub fn recover(plan: &Plan) -> Result {
    let mut awaited: Vec<&SourceFile> = plan.files.iter().filter(|file| awaits_publishing(&file.path)).collect();
    if plan.publish_mode != PublishMode::Nothing {
        Target::recover(&plan.targets, &plan.participants)?;
    }
    awaited.iter().try_for_each(|file| require_fully_published(&file.path))?;
    // The plan was made from the files as they were, and may even lack some parts.
    awaited.retain(|file| !awaits_publishing(&file.path));
    awaited.first().map_or(Ok(()), |file| {
        Err(RunError::new(format!(
            "another run had not finished publishing {} when this job started; that is now done, so run this job again",
            file.path.display()
        )))
    })
}

/// Fails if an input has changed since the run began, or is not fully published. One that was only moved away has
/// been read whole.
pub fn check_unchanged(inputs: &[SourceFile]) -> Result {
    for file in inputs {
        if file.stamp.zip(raw::stamp(&file.path)?).is_some_and(|(then, now)| then != now) {
            return Err(RunError::new(format!(
                "{} changed while the job was running; run it again once the file is complete",
                file.path.display()
            )));
        }
        require_fully_published(&file.path)?;
    }
    Ok(())
}

fn inputs_of<'a>(target: &'a Target, inputs: &'a [SourceFile]) -> impl Iterator<Item = &'a SourceFile> {
    inputs.iter().filter(|file| target.sources.contains(&file.source))
}
