//! A job's stages as they are written, before anything is known of their links.

use serde::Deserialize;

use crate::config::{self, Item, Node, Params};
use crate::diagnostic::{ConfigError, Diagnostics, Spanned, closest};
use crate::operator::StageConfig;
use crate::stages::{COMMON_KEYS, Include, STAGE_TYPES, StageType};

/// A stage of which only the keys that all stages have are loaded.
pub struct WrittenStage {
    pub name: Spanned<String>,
    stage_type: Option<&'static StageType>,
    pub from: Option<Spanned<Vec<Spanned<String>>>>,
    pub on_reject: Option<Spanned<OnReject>>,
    /// The keys that belong to its type.
    pub keys: Node,
    /// The parameters of the file that it is written in.
    pub params: Params,
    /// Whether it has had no error so far.
    pub is_valid: bool,
}

/// A stage whose config is loaded.
pub struct DeclaredStage {
    pub name: Spanned<String>,
    pub kind: &'static str,
    pub from: Option<Spanned<Vec<Spanned<String>>>>,
    pub on_reject: Option<Spanned<OnReject>>,
    pub params: Params,
    /// This is `None` after an error, and once the stage has been bound.
    pub config: Option<Box<dyn StageConfig>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnReject {
    Fail,
    Drop,
    /// The stages that read the rejects only make a list of them.
    Listed,
    /// The stages that read the rejects deal with them, so that they are rejects no longer.
    Handled,
}

#[derive(Debug, Default, Deserialize)]
struct CommonKeys {
    name: Option<Spanned<String>>,
    #[serde(rename = "type")]
    kind: Option<Spanned<String>>,
    from: Option<Spanned<Vec<Spanned<String>>>>,
    on_reject: Option<Spanned<OnReject>>,
}

/// Checks the keys of a job file, and returns the tables of its stages.
pub fn stages_of_job<'a>(root: &'a Node, diagnostics: &mut Diagnostics) -> &'a [Node] {
    stage_tables(root, "job", &["params", super::servers::KEY, "stage"], diagnostics)
}

/// Checks the keys of an included file, and returns the tables of its stages.
pub fn stages_of_included_file<'a>(root: &'a Node, diagnostics: &mut Diagnostics) -> &'a [Node] {
    stage_tables(root, "included file", &["params", "stage"], diagnostics)
}

fn stage_tables<'a>(root: &'a Node, what: &str, keys: &[&str], diagnostics: &mut Diagnostics) -> &'a [Node] {
    let unknown: Vec<&Spanned<String>> =
        root.entries().iter().map(|(key, _)| key).filter(|key| !keys.contains(&key.as_str())).collect();
    for key in &unknown {
        let error = ConfigError::unknown("key", key, keys.iter().copied()).at(key.span);
        diagnostics.add(match key.as_str() {
            "job" => error.help("this looks like a parameter file; pass it with --params"),
            "columns" | "record" => error.help(format!("this looks like a layout; name it in the `{key}` of a stage")),
            super::servers::KEY => error.help("servers belong in the job file"),
            _ => error,
        });
    }
    match root.get("stage") {
        Some(Spanned { value: Item::List(nodes), .. }) if !nodes.is_empty() => nodes,
        None if !unknown.is_empty() => &[],
        other => {
            let error = other.unwrap_or(root).error(format!("the {what} has no list of stages"));
            diagnostics.add(error.help("start each stage with [[stage]]"));
            &[]
        }
    }
}

impl WrittenStage {
    pub fn read(node: &Node, params: &Params, diagnostics: &mut Diagnostics) -> WrittenStage {
        let errors_before = diagnostics.errors();
        let common: CommonKeys =
            config::load(&node.with(node.filtered(|key| COMMON_KEYS.contains(&key))), params, &[], diagnostics)
                .unwrap_or_default();
        for key in ["name", "type"].into_iter().filter(|key| node.get(key).is_none()) {
            let error = ConfigError::new(format!("the stage has no `{key}`"));
            let near = node.entries().iter().find(|(written, _)| closest(written, [key]).is_some());
            diagnostics.add(match near {
                Some((misspelt, _)) => error.at(misspelt.span).help(format!("did you mean `{key}`?")),
                None => error.at(node.span),
            });
        }
        let is_valid = diagnostics.errors() == errors_before;
        let name = common.name.unwrap_or(node.with(String::new()));
        if is_valid && (name.is_empty() || name.contains('.') || name.contains(char::is_control)) {
            diagnostics.add(name.error("a stage's name can neither be empty nor hold a dot"));
        }
        let stage_type = common.kind.and_then(|kind| {
            let found = STAGE_TYPES.iter().find(|known| known.name == kind.value);
            diagnostics.keep(found.ok_or_else(|| {
                ConfigError::unknown("stage type", &kind, STAGE_TYPES.iter().map(|known| known.name)).at(kind.span)
            }))
        });
        WrittenStage {
            name,
            stage_type,
            from: common.from,
            on_reject: common.on_reject,
            keys: node.with(node.filtered(|key| !COMMON_KEYS.contains(&key))),
            params: params.clone(),
            is_valid,
        }
    }

    /// The name of the stage's type, which is empty if that is unknown.
    pub fn kind(&self) -> &'static str {
        self.stage_type.map_or("", |known| known.name)
    }

    pub fn is_include(&self) -> bool {
        self.kind() == Include::TYPE
    }

    pub fn declare(&self, diagnostics: &mut Diagnostics) -> DeclaredStage {
        let config = self.stage_type.and_then(|known| (known.load)(&self.keys, &self.params, diagnostics));
        DeclaredStage {
            name: self.name.clone(),
            kind: self.kind(),
            from: self.from.clone(),
            on_reject: self.on_reject.clone(),
            params: self.params.clone(),
            config: config.filter(|_| self.is_valid),
        }
    }
}
