//! Finishes a killed run that was publishing one of a job's inputs, before the job's plan is made from that input.

use super::{Request, bind};
use crate::batch::SourceFile;
use crate::diagnostic::{Diagnostics, Result};
use crate::format::Content;
use crate::io::{awaits_publishing, is_stream};
use crate::operator::{Catalog, Target};

/// If an input awaits publishing, finishes the killed runs that wrote where the job does, as its run would in any case.
/// Returns whether the job must then be bound again.
pub fn finish_inputs(request: &Request, catalog: &Catalog) -> Result<bool> {
    let is_awaited = |file: &SourceFile| !catalog.sources[file.source].is_substituted && awaits_publishing(&file.path);
    if !request.may_recover || !catalog.files.iter().any(is_awaited) {
        return Ok(false);
    }
    // Binding has taken the top of such a pipe, and could not read it again.
    let is_opened_pipe = |file: &SourceFile| {
        is_stream(&file.path) && matches!(catalog.sources[file.source].settings.content, Content::Discovered(_))
    };
    if catalog.files.iter().any(is_opened_pipe) {
        return Ok(false);
    }
    // A survey finds the targets even if the unfinished input cannot be opened.
    let Some((_, surveyed, _)) = bind(request, true, &mut None, &mut Diagnostics::default()) else { return Ok(false) };
    Target::recover(&surveyed.catalog.targets, &surveyed.catalog.participants()).map(|()| true)
}
