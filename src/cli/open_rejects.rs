//! Reminds the operator of the rejects of earlier nights that nobody has dealt with.

use super::console::Console;
use crate::batch::RunStamp;
use crate::diagnostic::{counted, grouped};
use crate::job::{Plan, hazards};
use crate::operator::{Provenance, Target};
use crate::rejects::{OpenRejects, open_rejects};

const SHOWN_FILES: usize = 5;
const HOUR: i64 = 3_600_000_000;

/// What is needed to look for open rejects once a run has used up its plan.
pub struct EarlierNights {
    targets: Vec<Target>,
    provenance: Provenance,
    /// The sources whose rejects can be replayed.
    sources: Vec<String>,
}

impl EarlierNights {
    pub fn of(plan: &Plan) -> EarlierNights {
        let names = plan.sources.iter().map(|source| source.name.clone());
        let sources = names.filter(|name| hazards::is_replayable(&plan.stages, name)).collect();
        EarlierNights { targets: plan.targets.clone(), provenance: plan.provenance.clone(), sources }
    }

    pub fn show(&self, console: &Console) {
        let mut open = open_rejects(&self.targets, &self.provenance);
        open.retain(|file| file.night != self.provenance.run && self.sources.contains(&file.source));
        show(&open, console);
    }
}

/// Lists the files, which come oldest first.
pub fn show(open: &[OpenRejects], console: &Console) {
    if console.json {
        for file in open {
            let path = file.path.display().to_string();
            let since = file.night.timestamp().to_string();
            tracing::info!(path, records = file.count, edited = file.edited, since, "open_rejects");
        }
    } else if !open.is_empty() {
        tracing::info!("{}", text(open, RunStamp::now().time));
    }
}

fn text(open: &[OpenRejects], now: i64) -> String {
    let total = counted(open.iter().map(|file| file.count).sum(), "record");
    let mut lines = vec![format!("\nOpen rejects of earlier runs ({total}):")];
    for OpenRejects { path, count, edited, night, .. } in open.iter().take(SHOWN_FILES) {
        let age = age(now.saturating_sub(night.time));
        lines.push(format!("  {}  {}, {age} old{}", path.display(), counted(*count, "record"), mended(*edited)));
    }
    if let Some(more) = open.get(SHOWN_FILES..).filter(|more| !more.is_empty()) {
        let edited = more.iter().map(|file| file.edited).sum();
        lines.push(format!("  and {}{}", counted(more.len() as u64, "more file"), mended(edited)));
    }
    if open.iter().any(|file| file.is_archived) {
        lines.push("`stagerun review` shows them all. To replay an archived file, name it with --rejects.".to_owned());
    }
    lines.join("\n")
}

fn mended(edited: u64) -> String {
    if edited == 0 { String::new() } else { format!("; {} mended and not yet replayed", grouped(edited)) }
}

fn age(microseconds: i64) -> String {
    match (microseconds / HOUR).max(0) as u64 {
        0 => "less than an hour".to_owned(),
        hours @ ..48 => counted(hours, "hour"),
        hours => counted(hours / 24, "day"),
    }
}
