//! Finds the files whose permissions a report or a shard's file must follow.

use std::path::{Path, PathBuf};

use super::inputs_of;
use crate::io::{Parts, Published, identity};
use crate::job::Plan;

/// The files of a job whose records its report or a shard's file may quote. That file is made no more readable than
/// they are.
#[derive(Debug, Clone, Default)]
pub struct Peers {
    rejects: Vec<PathBuf>,
    data: Vec<PathBuf>,
}

impl Peers {
    /// Lists the files whose paths do not depend on the rows.
    pub fn of(plan: &Plan) -> Peers {
        let mut peers = Peers::default();
        peers.rejects.extend(plan.files.iter().filter(|file| file.excerpt.is_some()).map(|file| file.path.clone()));
        for target in &plan.targets {
            let paths = if target.with_reasons { &mut peers.rejects } else { &mut peers.data };
            match target.template.fixed() {
                Some(path) => paths.push(path),
                None => {
                    paths.extend(inputs_of(target, &plan.files).filter_map(|file| target.template.for_file(file)?.ok()))
                }
            }
        }
        peers
    }

    /// Lists the peers of a shard's file, which holds records of the inputs on their way to any of the outputs.
    pub fn of_shard(plan: &Plan) -> Vec<PathBuf> {
        let Peers { rejects, data } = Peers::of(plan);
        let mut known = Parts::default();
        let parts: Vec<PathBuf> = data.iter().flat_map(|whole| known.peers_of(whole)).collect();
        data.into_iter().chain(parts).chain(rejects).chain(plan.files.iter().map(|file| file.path.clone())).collect()
    }

    /// Lists the peers of a report, which are the job's files in its folder. For a new report they include the reject
    /// files, wherever those are.
    pub fn of_report(&self, report: &Path, published: &[Published]) -> Vec<PathBuf> {
        let report = identity(report);
        let published = published.iter().filter(|output| output.is_data).map(|output| PathBuf::from(&output.path));
        let all = self.rejects.iter().chain(&self.data).cloned().chain(published);
        let mut peers: Vec<PathBuf> = all.filter(|path| identity(path).parent() == report.parent()).collect();
        if !report.exists() {
            peers.extend_from_slice(&self.rejects);
        }
        peers
    }
}
