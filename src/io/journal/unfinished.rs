//! Tells a reader whether a committed run has yet to finish publishing a file. It takes no lock and changes nothing.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::claim::{claim_path, owner_of, staged_path};
use super::recovery::follow_move;
use super::{JournalLine, Step};
use crate::batch::FileStamp;
use crate::diagnostic::{Result, RunError};
use crate::io::{identity, whole_of};

/// Fails if the file at `path` ends in a part of a run's rows, since its last record may be cut short. It also fails for
/// a part file whose fellows may come from two runs.
pub fn require_fully_published(path: &Path) -> Result {
    let problem = if has_partial_append(&identity(path)) {
        "has only a part of the rows that another run was appending to it"
    } else if has_unfinished_parts(path) {
        "is one of the parts that another run has not finished replacing"
    } else {
        return Ok(());
    };
    Err(RunError::new(format!("{} {problem}; run that job again, which finishes it", path.display())))
}

/// Whether a committed run has yet to change the file at `path`, or the parts that it is one of.
pub fn awaits_publishing(path: &Path) -> bool {
    let target = identity(path);
    unfinished_steps(&target).any(|step| step.target() == target) || has_unfinished_parts(path)
}

fn has_partial_append(target: &Path) -> bool {
    let length = |path: &Path| FileStamp::of(path).map_or(0, |stamp| stamp.bytes);
    unfinished_steps(target).any(|step| match step {
        Step::Append { target: appended, older } if appended == target => {
            (1..length(&staged_path(target))).contains(&length(target).saturating_sub(older.stamp.bytes))
        }
        _ => false,
    })
}

/// Every run that publishes or removes parts has claimed their whole file.
fn has_unfinished_parts(path: &Path) -> bool {
    let part = if path.is_symlink() { identity(path) } else { path.to_owned() };
    whole_of(&part).map(|whole| identity(&whole)).is_some_and(|whole| {
        unfinished_steps(&whole)
            .any(|step| step.target() == whole || whole_of(step.target()).is_some_and(|other| other == whole))
    })
}

/// Lists the steps that are still to be done, if the run that has claimed `target` is committed.
fn unfinished_steps(target: &Path) -> impl Iterator<Item = Step> {
    committed_steps(target).into_iter().flatten().filter(|step| match step {
        Step::Remove { target } => target.exists(),
        step => staged_path(step.target()).exists(),
    })
}

/// A claim names its journal by an absolute path, but its folder may have been moved or copied since. The journal is
/// therefore looked for under each end of that path, in each folder above the target.
fn committed_steps(target: &Path) -> Option<Vec<Step>> {
    let name = owner_of(&claim_path(target))?.journal;
    let ends: Vec<&Path> = name.ancestors().skip(1).filter_map(|folder| name.strip_prefix(folder).ok()).collect();
    let mut places = target.ancestors().skip(1).flat_map(|folder| ends.iter().map(move |end| folder.join(end)));
    places.find_map(|journal| steps_in(&journal, &name, target))
}

/// Returns `None` unless the file at `journal` is the committed journal that was written at `name`, and lists `target`.
fn steps_in(journal: &Path, name: &Path, target: &Path) -> Option<Vec<Step>> {
    owner_of(journal).filter(|owner| owner.journal == name)?;
    let mut targets: Vec<PathBuf> = Vec::new();
    let mut steps = None;
    for line in BufReader::new(File::open(journal).ok()?).split(b'\n').map_while(io::Result::ok) {
        match serde_json::from_slice(&line) {
            Ok(JournalLine::Target(target)) => targets.push(target),
            Ok(JournalLine::Commit(committed)) => steps = Some(committed.into_owned()),
            _ => {}
        }
    }
    let mut steps = steps?;
    follow_move(name, journal, targets.iter_mut().chain(steps.iter_mut().flat_map(Step::paths_mut)));
    targets.iter().any(|listed| listed == target).then_some(steps)
}
