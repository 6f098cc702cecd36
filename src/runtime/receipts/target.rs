//! Decides, for one append target, what becomes of each input that leads to it.

use ahash::AHashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::inputs::RunFacts;
use crate::diagnostic::{Result, RunError, grouped};
use crate::interrupt;
use crate::io::{ContentHash, Digest};
use crate::operator::{Link, StageContext};
use crate::receipts::{Admission, Delivered, Head, Ledger, OnResend, Repeat, Screen};

/// An input that a target has had, and did not get again.
#[derive(Debug, Clone, Serialize)]
pub struct PassedOver {
    pub path: String,
    pub target: String,
    /// The input whose bytes it repeats, which for a retry is itself.
    pub delivered_as: String,
    /// The run that delivered them.
    pub delivered_by: String,
    /// For a retry, when that run began.
    #[serde(skip)]
    pub retry_of: Option<Timestamp>,
}

/// An append target whose ledger is open. Inputs are given by their positions among the run's files.
pub struct AppendTarget {
    /// The name of its stage.
    pub stage: String,
    pub ledger: Box<dyn Ledger>,
    link: Link,
    /// The sources whose rows it takes if and only if it takes totals.
    counterparts: Vec<usize>,
    /// The inputs that get a receipt if the run delivers, each with its key.
    arriving: Vec<(usize, ContentHash)>,
    screen: Screen,
    twins: Twins,
    pub passed_over: Vec<PassedOver>,
    /// The inputs that are passed over because the target has had them under other names.
    pub copies: Vec<usize>,
}

/// What the decisions about all targets rest on.
pub struct Arrivals<'a> {
    pub context: &'a StageContext,
    pub facts: &'a RunFacts,
    /// Whether the same command, with `--again`, has delivered its inputs and has not ended.
    pub has_marker: bool,
}

impl AppendTarget {
    pub fn new(stage: &str, link: &Link, counterparts: &[usize], ledger: Box<dyn Ledger>) -> AppendTarget {
        AppendTarget {
            stage: stage.to_owned(),
            ledger,
            link: link.clone(),
            counterparts: counterparts.to_vec(),
            arriving: Vec::new(),
            screen: Screen::default(),
            twins: Twins::default(),
            passed_over: Vec::new(),
            copies: Vec::new(),
        }
    }

    /// Decides about those of some inputs that lead to the target.
    pub fn admit_batch(&mut self, heads: &[(usize, Head)], arrivals: &Arrivals<'_>) -> Result {
        let leads_here = |index: usize| self.link.sources.contains(&arrivals.context.files[index].source);
        let inputs: Vec<&(usize, Head)> = heads.iter().filter(|(index, _)| leads_here(*index)).collect();
        let mut keys: Vec<ContentHash> = inputs.iter().flat_map(|(_, head)| &head.keys).copied().collect();
        keys.sort_unstable();
        keys.dedup();
        let receipts = if keys.is_empty() { Vec::new() } else { self.ledger.find(&keys)? };
        let delivered = Delivered::new(&receipts);
        for (index, head) in inputs {
            interrupt::check()?;
            let admission = match arrivals.facts.again && !arrivals.has_marker {
                true => Admission::All,
                false => self.admit(*index, head, &delivered, arrivals)?,
            };
            if !matches!(admission, Admission::Nothing) {
                self.arriving.push((*index, head.key()));
            }
            if !matches!(admission, Admission::All) {
                self.screen.inputs.insert(*index, admission);
            }
        }
        Ok(())
    }

    /// Returns which rows the target takes, once all inputs have been decided about.
    pub fn take_screen(&mut self, context: &StageContext) -> Result<Screen> {
        if self.link.computed {
            self.screen.computed = self.admit_totals(context)?;
        }
        if !matches!(self.screen.computed, Admission::All) {
            let files = self.counterparts.iter().flat_map(|&source| context.sources[source].files.clone());
            self.screen.inputs.extend(files.map(|index| (index, self.screen.computed.clone())));
        }
        self.twins = Twins::default();
        Ok(std::mem::take(&mut self.screen))
    }

    fn admit(
        &mut self,
        index: usize,
        head: &Head,
        delivered: &Delivered<'_>,
        Arrivals { context, facts, .. }: &Arrivals<'_>,
    ) -> Result<Admission> {
        let file = &context.files[index];
        let source = &context.sources[file.source];
        let target = self.ledger.name();
        let repeat = delivered.compare(&file.path, head, |digest| {
            source.note_digest(index, digest);
            facts.receipt(context, index, head.key(), digest)
        })?;
        // A snapshot that has grown is a new snapshot, and the target gets only what has changed in it.
        let is_snapshot = self.link.compared.contains(&file.source);
        let repeat = repeat.filter(|repeat| !(is_snapshot && matches!(repeat, Repeat::Grown(_))));
        let retry_of = match &repeat {
            Some(Repeat::Retry(receipts)) => receipts.last().and_then(|receipt| receipt.time.parse().ok()),
            _ => None,
        };
        let (admission, delivered_as, delivered_by) = match (repeat, source.on_resend) {
            (Some(Repeat::Retry(receipts)), _) => {
                let run = receipts.last().map(|receipt| receipt.run()).unwrap_or_default();
                (Admission::of_retry(&receipts), file.label.clone(), run)
            }
            _ if facts.again => return Ok(Admission::All),
            (Some(Repeat::Grown(earlier)), _) => {
                return Err(RunError::new(format!(
                    "{} has grown: its first {} bytes are those of {}, which {} already delivered to {target}; \
                     put the new records in a file of their own, or give --again to deliver all of it",
                    file.label,
                    grouped(earlier.input.bytes),
                    earlier.path,
                    earlier.run()
                )));
            }
            (_, OnResend::Deliver) => return Ok(Admission::All),
            (Some(Repeat::Resend(earlier)), OnResend::Skip) => {
                (Admission::Nothing, earlier.path.clone(), earlier.run())
            }
            (Some(Repeat::Resend(earlier)), OnResend::Fail) => {
                let difference = facts.receipt(context, index, head.key(), earlier.input).difference(earlier);
                return Err(RunError::new(format!(
                    "{} has the same bytes as {}, which {} already delivered to {target}, but {}; {}",
                    file.label,
                    earlier.path,
                    earlier.run(),
                    difference.unwrap_or_default(),
                    OnResend::advice(&source.name)
                )));
            }
            (None, on_resend) => match self.twins.earlier(index, head.key(), context)? {
                None => return Ok(Admission::All),
                Some(twin) if on_resend == OnResend::Skip => (Admission::Nothing, twin, "this run".to_owned()),
                Some(twin) => {
                    let advice = OnResend::advice(&source.name);
                    return Err(RunError::new(format!(
                        "{} has the same bytes as {twin}, and {target} would get both; {advice}",
                        file.label
                    )));
                }
            },
        };
        if delivered_as != file.label {
            self.copies.push(index);
        }
        self.passed_over.push(PassedOver { path: file.label.clone(), target, delivered_as, delivered_by, retry_of });
        Ok(admission)
    }

    /// A total cannot be taken apart, so its inputs must be all new or all old.
    fn admit_totals(&self, context: &StageContext) -> Result<Admission> {
        let Some(old) = self.passed_over.first() else { return Ok(Admission::All) };
        let held_back = &self.screen.inputs;
        let files = || self.link.sources.iter().flat_map(|&source| context.sources[source].files.clone());
        let pipes = files().filter(|&index| context.files[index].stamp.is_none());
        match self.arriving.iter().map(|(index, _)| *index).chain(pipes).find(|index| !held_back.contains_key(index)) {
            None => Ok(files().find_map(|index| held_back.get(&index)).cloned().unwrap_or_default()),
            Some(new) => Err(RunError::new(format!(
                "{} has already had {} from {}, and {} is new, but its rows are totals of both, which cannot be told \
                 apart; run the job on the new files alone, or give --again to append the totals of all",
                old.target, old.delivered_as, old.delivered_by, context.files[new].label
            ))),
        }
    }

    pub fn record(&self, context: &StageContext, facts: &RunFacts) -> Result {
        let digests = self.arriving.iter().map(|&(index, _)| digest(context, index)).collect::<Result<Vec<_>>>()?;
        let inputs = self.arriving.iter().zip(digests);
        self.ledger.record(&mut inputs.map(|(&(index, key), digest)| facts.receipt(context, index, key, digest)))
    }
}

fn digest(context: &StageContext, index: usize) -> Result<Digest> {
    context.sources[context.files[index].source].digest(&context.files, index)
}

/// Finds the new inputs of one run that have the same bytes.
#[derive(Default)]
struct Twins {
    /// The first input with each key. One that stays alone with its key need not be read.
    by_key: AHashMap<ContentHash, usize>,
    /// The first input of each source with each content. One file that two sources read is not its own twin.
    by_content: AHashMap<(usize, Digest), usize>,
}

impl Twins {
    /// Returns the path of an earlier input with the same bytes.
    fn earlier(&mut self, index: usize, key: ContentHash, context: &StageContext) -> Result<Option<String>> {
        let first_with_key = *self.by_key.entry(key).or_insert(index);
        if first_with_key == index {
            return Ok(None);
        }
        let files = &context.files;
        let content = |index: usize| digest(context, index).map(|digest| (files[index].source, digest));
        self.by_content.entry(content(first_with_key)?).or_insert(first_with_key);
        let first = &files[*self.by_content.entry(content(index)?).or_insert(index)];
        Ok((first.label != files[index].label).then(|| first.label.clone()))
    }
}
