//! Draws a job as Mermaid or DOT. Links that carry rejects are dashed.

use super::args::GraphFormat;
use crate::job::{Included, Input, InputRole, Plan, PlannedStage};

/// Draws each of the `folded` includes as one box.
pub fn draw(plan: &Plan, folded: &[Included], format: GraphFormat) -> String {
    let include_of = |stage: &PlannedStage| folded.iter().find(|include| include.stages.contains(&stage.position));
    let id_of = |stage: &PlannedStage| include_of(stage).map_or(stage.position, |include| include.stages.start);
    let mut lines = Vec::new();
    for stage in plan.stages.iter().filter(|stage| id_of(stage) == stage.position) {
        let id = stage.position;
        let include = include_of(stage);
        let name = escape(include.map_or(&stage.name, |include| &include.name), format);
        let kind = stage.kind;
        lines.push(match (format, include) {
            (GraphFormat::Mermaid, None) => format!("s{id}[\"{name}<br>{kind}\"]"),
            (GraphFormat::Mermaid, Some(_)) => format!("s{id}[[\"{name}<br>include\"]]"),
            (GraphFormat::Dot, None) => format!("s{id} [label=\"{name}\\n{kind}\"];"),
            (GraphFormat::Dot, Some(_)) => format!("s{id} [label=\"{name}\\ninclude\", peripheries=2];"),
        });
    }
    for (stage, input) in plan.stages.iter().flat_map(|stage| stated_inputs(stage).map(move |input| (stage, input))) {
        let upstream = &plan.stages[input.stage];
        let from = id_of(upstream);
        let to = id_of(stage);
        let label = escape(&label(upstream, input, include_of(upstream)), format);
        let is_rejected = upstream.bound.ports[input.port].link.schema.rejected;
        let (arrow, style) = if is_rejected { ("-.->", "dashed") } else { ("-->", "solid") };
        let line = match format {
            GraphFormat::Mermaid if label.is_empty() => format!("s{from} {arrow} s{to}"),
            GraphFormat::Mermaid => format!("s{from} {arrow}|\"{label}\"| s{to}"),
            GraphFormat::Dot => format!("s{from} -> s{to} [label=\"{label}\", style={style}];"),
        };
        // A link inside a box is hidden, and one that several stages of a box read is drawn once.
        let is_folded_away = include_of(stage).is_some() && (from == to || lines.contains(&line));
        if !is_folded_away {
            lines.push(line);
        }
    }
    let body = lines.join("\n    ");
    match format {
        GraphFormat::Mermaid => format!("flowchart LR\n    {body}\n"),
        GraphFormat::Dot => format!("digraph job {{\n    rankdir=LR;\n    node [shape=box];\n    {body}\n}}\n"),
    }
}

/// Names a link by its port. One that leaves a folded include also names its stage, unless it is the include's output.
fn label(upstream: &PlannedStage, input: &Input, include: Option<&Included>) -> String {
    let is_output =
        |include: &Included| upstream.position + 1 == include.stages.end && upstream.reject_port() != Some(input.port);
    match include {
        _ if input.role == InputRole::Reference => "reference".to_owned(),
        Some(include) if !is_output(include) => upstream.link_name(input.port).split_off(include.name.len() + 1),
        _ => upstream.bound.ports[input.port].name.clone(),
    }
}

/// Escapes a name, so that no character of it is taken as the diagram's syntax.
fn escape(text: &str, format: GraphFormat) -> String {
    let escape = |character: char| match format {
        _ if character.is_alphanumeric() || " _-.".contains(character) => character.to_string(),
        GraphFormat::Mermaid => format!("#{};", u32::from(character)),
        GraphFormat::Dot if "\"\\".contains(character) => format!("\\{character}"),
        GraphFormat::Dot => format!("&#{};", u32::from(character)),
    };
    text.chars().map(escape).collect()
}

fn stated_inputs(stage: &PlannedStage) -> impl Iterator<Item = &Input> {
    stage.inputs.iter().filter(|input| input.role.is_stated())
}
