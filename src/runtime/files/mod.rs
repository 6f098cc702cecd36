//! What a run checks and reports about the files around it, once its stages have ended.

mod left_over;
mod peers;

pub use self::left_over::LeftOver;
pub use self::peers::Peers;
use crate::batch::SourceFile;
use crate::diagnostic::{Result, RunError};
use crate::io::pattern::Pattern;
use crate::io::{Publisher, matches_as_written, raw, require_no_partial_append};
use crate::operator::Target;

/// Fails if an input has changed since the run began, or is in the middle of an append. One that was only moved away has
/// been read whole.
pub fn check_unchanged(inputs: &[SourceFile]) -> Result {
    for file in inputs {
        if file.stamp.zip(raw::stamp(&file.path)?).is_some_and(|(then, now)| then != now) {
            return Err(RunError::new(format!(
                "{} changed while the job was running; run it again once the file is complete",
                file.path.display()
            )));
        }
        require_no_partial_append(&file.path)?;
    }
    Ok(())
}

/// Has the publisher remove the older parts of the outputs that the run replaces. An append keeps all older rows.
pub fn remove_older_parts(targets: &[Target], publisher: &Publisher) -> Result {
    let appending = targets.iter().filter(|target| target.appends);
    let appended: Vec<Pattern> =
        appending.filter_map(|target| Pattern::new(&target.template.as_pattern()).ok()).collect();
    publisher.remove_older_parts(|whole| !appended.iter().any(|pattern| matches_as_written(pattern, whole)))
}

fn inputs_of<'a>(target: &'a Target, inputs: &'a [SourceFile]) -> impl Iterator<Item = &'a SourceFile> {
    inputs.iter().filter(|file| target.sources.contains(&file.source))
}
