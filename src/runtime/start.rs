//! Starts a pass: recovers killed runs, connects the links, asks for receipts, and starts the stages.

use std::sync::Arc;

use super::driver::Driver;
use super::earlier_rejects::EarlierRejects;
use super::fusion::FusedStage;
use super::gate::{Gate, reject_codec};
use super::inlet::Inlet;
use super::outlet::Outlet;
use super::{Counters, Execution, files, queries};
use crate::diagnostic::{IoContext, Result};
use crate::io::OutputRole;
use crate::job::{Plan, PlannedStage};
use crate::operator::StageContext;

impl Execution {
    /// Starts every stage before any has its thread, so that a missing input or a busy output shows at once.
    pub(super) fn start(&mut self, plan: Plan) -> Result<Vec<Driver>> {
        files::recover(&plan)?;
        queries::fetch_ahead_of_loads(&self.shared)?;
        let copy_folder = self.shared.units.as_ref().map(|_| self.shared.store.temp_dir.as_path());
        for copy in
            plan.sources.iter().flat_map(|source| &*source.file_states).filter_map(|state| state.stream_copy.as_ref())
        {
            copy.keep_in(copy_folder).cannot("spill to", &self.shared.store.temp_dir)?;
        }
        let mut receipts = self.shared.outputs();
        for (path, content) in &plan.receipts {
            receipts.open(path, OutputRole::Receipt).and_then(|output| receipts.put(output, content))?;
        }
        receipts.finish()?;
        let (contexts, mut outlets): (Vec<StageContext>, Vec<Outlet>) = self.stages.drain(..).unzip();
        let mut inlets = Vec::new();
        for (index, stage) in plan.stages.iter().enumerate() {
            let receivers =
                stage.inputs.iter().map(|input| outlets[input.stage].connect(input.port, self.channel_capacity));
            inlets.push(Inlet::new(&plan, index, receivers.collect(), &contexts[index]));
        }
        let fused = FusedStage::for_each_stage(&plan);
        let blank_counters = Counters::new(&plan);
        let stages = plan.stages.into_iter().zip(contexts).zip(inlets).zip(outlets).enumerate();
        let wired = stages.map(|(index, (((stage, context), inlet), outlet))| WiredStage {
            index,
            stage,
            context,
            inlet,
            outlet,
            fused: fused[index].clone(),
        });
        // A database must know its tables before it is asked for receipts. The other stages need the answer.
        let (loads, others): (Vec<_>, Vec<_>) = wired.partition(|wired| wired.stage.bound.takes_turns);
        let mut drivers = loads.into_iter().map(WiredStage::start).collect::<Result<Vec<Driver>>>()?;
        let admissions = self.receipts.admit(&self.shared, &self.outline.targets)?;
        self.shared.admissions.get_or_init(|| admissions);
        if self.receipts.is_idle {
            // A merge has taken over the counts of its shards, and a retry has none.
            self.counters = Arc::new(blank_counters);
            return Ok(Vec::new());
        }
        for stage in others {
            drivers.push(stage.start()?);
        }
        Ok(drivers)
    }
}

/// A stage whose links are connected.
struct WiredStage {
    index: usize,
    stage: PlannedStage,
    context: StageContext,
    inlet: Inlet,
    outlet: Outlet,
    fused: Arc<FusedStage>,
}

impl WiredStage {
    fn start(self) -> Result<Driver> {
        let WiredStage { index, stage, context, inlet, mut outlet, fused } = self;
        let gate = Gate::new(index, &stage, &context);
        if let Some(units) = context.units.as_ref().filter(|_| stage.is_output() || stage.may_miss_broken_units) {
            let codec = reject_codec(&stage, &context);
            outlet.earlier_rejects = EarlierRejects::new(index, &stage, units, &codec);
            outlet.refusal_codec = Some(codec);
        }
        Ok(Driver::new((stage.bound.start)(context.clone())?, inlet, outlet, context, gate, fused))
    }
}
