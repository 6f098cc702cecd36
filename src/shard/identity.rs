//! What shards and their merge must have in common.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::batch::FileStamp;
use crate::diagnostic::{IoContext, Result, RunError, hex, quoted};
use crate::job::Plan;

/// The job, parameters and inputs of a run. Nothing in it differs between machines that share a file system.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    job: String,
    params: BTreeMap<String, String>,
    /// The current time, if the job uses it.
    now: Option<i64>,
    /// A digest of all values that expressions are given, secrets included. Its 12 bits are enough to catch a mistake,
    /// and too few to test a guess at a secret.
    values: String,
    /// Each input's size, and when it was changed.
    files: BTreeMap<String, (u64, (i64, i64))>,
}

impl Identity {
    pub fn of(plan: &Plan) -> Result<Identity> {
        if let Some(source) = plan.sources.iter().find(|source| source.keys.decrypts()) {
            return Err(RunError::new(format!(
                "`{}` reads encrypted files, and shards would leave their rows unencrypted in --work-dir; \
                 run the job without --shard",
                source.name
            )));
        }
        if let Some(source) = plan.sources.iter().find(|source| source.query.is_some()) {
            return Err(RunError::new(format!(
                "`{}` is a query, whose rows could differ from shard to shard; \
                 write them to a file in a job of their own, or run this job without --shard",
                source.name
            )));
        }
        let stamped = |path: &Path, stamp: Option<FileStamp>| match stamp {
            Some(stamp) => Ok((path.display().to_string(), (stamp.bytes, stamp.modified))),
            None if crate::io::is_stream(path) => Err(RunError::new(format!(
                "{} can be read only once, so shards cannot share it; save it as a file",
                path.display()
            ))),
            None => path.metadata().and(Err(std::io::ErrorKind::IsADirectory.into())).cannot("read", path),
        };
        let sources = plan.files.iter().map(|file| stamped(&file.path, file.stamp));
        let others = plan.other_inputs.iter().map(|path| stamped(path, FileStamp::of(path)));
        Ok(Identity {
            job: plan.provenance.digest.clone(),
            params: plan.provenance.params.clone(),
            now: plan.asked.clock.then_some(plan.provenance.now),
            values: digest(&plan.asked.values)[..3].to_owned(),
            files: sources.chain(others).collect::<Result<_>>()?,
        })
    }

    pub fn digest(&self) -> String {
        digest(self)
    }

    /// Says how a shard that was made with `other` differs, if it does.
    pub fn difference(&self, other: &Identity) -> Option<String> {
        Some(if self.job != other.job {
            "from another job, or before the job was changed".to_owned()
        } else if let Some(name) = first_differing_key(&self.params, &other.params) {
            let value = |identity: &Identity| quoted(identity.params.get(name).map_or(&[], |value| value.as_bytes()));
            format!("with other parameters: `{name}` was {}, and is {}", value(other), value(self))
        } else if self.values != other.values {
            "with another value of a secret or variable that an expression uses".to_owned()
        } else if self.now != other.now {
            "with another --now".to_owned()
        } else {
            match first_differing_key(&self.files, &other.files)? {
                path if !self.files.contains_key(path) => format!("from another input: {path} is gone"),
                path if !other.files.contains_key(path) => format!("from another input: {path} is new"),
                path => format!("from another input: {path} has changed"),
            }
        })
    }
}

fn digest(value: &impl Serialize) -> String {
    hex(&Sha256::digest(serde_json::to_vec(value).unwrap_or_default())[..16])
}

fn first_differing_key<'a, T: PartialEq>(a: &'a BTreeMap<String, T>, b: &'a BTreeMap<String, T>) -> Option<&'a String> {
    a.keys().chain(b.keys()).find(|key| a.get(*key) != b.get(*key))
}
