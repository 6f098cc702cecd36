//! Sends rows down links by condition.
//!
//! ```text
//! qty                                       .big   .other
//! 19     { name = "big",             →      19     4
//! 4        when = "qty > 10" }
//! ```

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::Batch;
use crate::diagnostic::{Result, Spanned};
use crate::expr::{Formula, Scope, Sql};
use crate::operator::{Binder, BoundStage, Emitter, IfUnread, Port, StageConfig, Steps};
use crate::window::Work;

const OTHER: &str = "other";

/// Gives a link `STAGE.NAME` for each route, with the rows for which its condition is true, and `STAGE.other` with the
/// rest. Each must be read or discarded.
///
/// ```toml
/// [[stage]]
/// name = "size"
/// type = "route"
/// routes = [{ name = "big", when = "qty >= 100" }, { name = "small", when = "qty < 10" }]
/// discard = ["other"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// The routes, in the order in which they are tried.
    routes: Spanned<Vec<Branch>>,
    /// Whether a row takes only the first route whose condition is true. Otherwise it takes every such route.
    #[serde(default)]
    first_match: bool,
    /// The routes whose rows are not needed. The list may include `other`.
    #[serde(default)]
    discard: Vec<Spanned<String>>,
}

/// One of the routes of `route`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "branch")]
struct Branch {
    /// The name of the route, which gives the link `STAGE.NAME`.
    name: Spanned<String>,
    /// The condition that a row must meet to take the route.
    when: Spanned<Sql>,
}

impl StageConfig for Route {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        let first_match = self.first_match;
        binder.require_some(&self.routes, "routes");
        let names: Vec<&Spanned<String>> = self.routes.iter().map(|branch| &branch.name).collect();
        Port::check_names(&names, "route", binder.diagnostics);
        for name in names.iter().filter(|name| name.value == OTHER) {
            binder.error(name.error("`other` is the link for rows that take no route"));
        }
        let mut scope = Scope::new(&input.schema, binder.params).with_windows(binder.group_names());
        let conditions: Vec<Formula> =
            self.routes.iter().filter_map(|branch| binder.keep(scope.condition(&branch.when))).collect();

        let has_state = conditions.iter().any(Formula::has_state);
        let may_fail = conditions.iter().any(|condition| condition.may_fail);
        let router = Router { conditions, first_match, width: input.schema.fields.len() };
        let mut steps = Steps::default();
        steps.compute(scope.take_windows(), Vec::new());
        steps.then(move |work, out| router.route(work, out));
        let mut bound = steps.into_stage(has_state, binder);
        let ports: Vec<&str> = names.iter().map(|name| name.as_str()).chain([OTHER]).collect();
        for (name, discarded) in ports.iter().zip(binder.discarded(&self.discard, &ports, "route")) {
            bound = bound.port(name, input.clone(), if discarded { IfUnread::Drop } else { IfUnread::Error });
        }
        Some(bound.rejecting(input).rejecting_only_if(may_fail).repeating(!first_match && names.len() > 1))
    }
}

struct Router {
    conditions: Vec<Formula>,
    first_match: bool,
    /// The number of the input's columns.
    width: usize,
}

impl Router {
    fn route(&self, work: &mut Work, out: &mut dyn Emitter) -> Result {
        let mut other = work.batch.clone();
        let mut routed = Vec::new();
        for condition in &self.conditions {
            let rows = condition.filter(if self.first_match { &other } else { &work.batch }, &mut work.rejects)?;
            other.rows = Batch::rows_except(&other.rows, &rows);
            routed.push(rows);
        }
        routed.push(other.rows);
        // A row for which any condition failed takes no route at all.
        routed.iter().enumerate().try_for_each(|(port, rows)| out.send(port, work.survivors(rows, self.width)))
    }
}
