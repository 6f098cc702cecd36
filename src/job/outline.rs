//! A job's stages in one list, with each include replaced by the stages of its file.
//!
//! ```text
//! input                          input
//! checks (include: a, b)    →    checks.a
//! output                         checks.b
//!                                output
//! ```
//!
//! Nothing after binding knows of includes. It sees ordinary stages, some of which have dots in their names.

use std::ops::Range;

use super::files::JobFiles;
use super::layout;
use super::parameters::Scope;
use super::parse::{self, DeclaredStage, WrittenStage};
use crate::config::{self, Node};
use crate::diagnostic::{ConfigError, Diagnostics, Spanned};
use crate::io::identity;
use crate::stages::{COMMON_KEYS, Include};

/// The most includes that may stand inside one another.
const MAX_DEPTH: usize = 16;
/// Files that each include the next one twice would otherwise give more stages than any machine can run.
const MAX_STAGES: usize = 1000;

pub struct Outline {
    pub stages: Vec<WrittenStage>,
    /// An include comes before those inside it.
    pub includes: Vec<Included>,
    /// The job's own scope, and then one for each include.
    pub scopes: Vec<Scope>,
    pub files: JobFiles,
    /// These are reported together with the errors of binding, so that all come in the order of their lines.
    errors: Diagnostics,
    /// Whether a circle or a limit has been met. No more files are then included, since each could meet it again.
    has_run_away: bool,
}

/// An include whose stages have taken its place.
pub struct Included {
    /// The full name, with those of the includes around it.
    pub name: String,
    /// The positions of its stages in the job. There is at least one.
    pub stages: Range<usize>,
    pub(super) from: Option<Spanned<Vec<Spanned<String>>>>,
    /// The offsets of its file in the source map.
    pub(super) offsets: Range<usize>,
}

impl Outline {
    pub fn new(root: &Node, scope: Scope, files: JobFiles) -> Outline {
        let mut outline = Outline {
            stages: Vec::new(),
            includes: Vec::new(),
            scopes: vec![scope],
            files,
            errors: Diagnostics::default(),
            has_run_away: false,
        };
        let nodes = parse::stages_of_job(root, &mut outline.errors);
        outline.add_stages(nodes, "", Scope::JOB);
        outline
    }

    /// Loads the config of each stage. Binding uses the configs up, so each pass loads them again.
    pub fn declare(&self, diagnostics: &mut Diagnostics) -> Vec<DeclaredStage> {
        for error in self.errors.iter() {
            diagnostics.add(error.clone());
        }
        self.stages.iter().map(|stage| stage.declare(diagnostics)).collect()
    }

    /// Adds the stages of one file, with `prefix` before their names.
    fn add_stages(&mut self, nodes: &[Node], prefix: &str, scope: usize) {
        let mut names: Vec<String> = Vec::new();
        for node in nodes {
            let mut stage = WrittenStage::read(node, &self.scopes[scope].params, &mut self.errors);
            if !stage.name.is_empty() && names.contains(&stage.name) {
                self.errors.add(stage.name.error(format!("two stages are named `{}`", stage.name)));
            }
            names.push(stage.name.value.clone());
            stage.name.value.insert_str(0, prefix);
            if stage.is_include() {
                self.scopes[scope].tables.push(node.with(node.filtered(|key| key != "params")));
                // An include that fails stays as a stage that cannot be bound, so its readers add no errors.
                if self.add_included(&stage, scope).is_none() {
                    self.stages.push(stage);
                }
            } else {
                layout::fill_in(&mut stage, &mut self.files, &mut self.errors);
                self.scopes[scope].tables.extend([node.clone(), stage.keys.clone()]);
                self.stages.push(stage);
            }
        }
    }

    /// Adds the stages that an include stands for. Returns `None` if it adds none.
    fn add_included(&mut self, stage: &WrittenStage, outer_scope: usize) -> Option<()> {
        if let Some(on_reject) = &stage.on_reject {
            let error = on_reject.error("an include has no rejects of its own");
            self.errors.add(error.help("set `on_reject` on the stages in its file, where a parameter may give it"));
        }
        let errors_before = self.errors.errors();
        let include: Include = config::load(&stage.keys, &stage.params, &COMMON_KEYS, &mut self.errors)?;
        if !stage.is_valid || self.errors.errors() > errors_before || self.has_run_away {
            return None;
        }
        if let Err(error) = self.check_nesting(&include.path) {
            self.errors.add(error);
            self.has_run_away = true;
            return None;
        }
        let file = self.files.read(&include.path, "included file", &mut self.errors)?;
        let nodes = parse::stages_of_included_file(&file.root, &mut self.errors);
        let scope = self.scopes.len();
        let inner = Scope::of_include(stage, &include, &file.root, outer_scope, scope, &mut self.errors);
        self.scopes.push(inner.filter(|_| !nodes.is_empty())?);

        let index = self.includes.len();
        self.includes.push(Included {
            name: stage.name.value.clone(),
            stages: self.stages.len()..self.stages.len(),
            from: stage.from.clone(),
            offsets: file.offsets,
        });
        self.add_stages(nodes, &format!("{}.", stage.name), scope);
        self.includes[index].stages.end = self.stages.len();
        Some(())
    }

    /// Refuses to include a file that is being included already, or one too many.
    fn check_nesting(&self, written: &Spanned<String>) -> Result<(), ConfigError> {
        let path = self.files.resolve(written);
        let chain = self.files.chain_to(written.span);
        if let Some(start) = chain.iter().position(|file| identity(file) == identity(&path)) {
            let circle: Vec<String> =
                chain[start..].iter().chain([&&*path]).map(|file| file.display().to_string()).collect();
            Err(written.error(format!("the includes form a circle: {}", circle.join(" -> "))))
        } else if chain.len() > MAX_DEPTH {
            Err(written.error(format!("includes stand inside one another more than {MAX_DEPTH} deep")))
        } else if self.stages.len() >= MAX_STAGES {
            Err(written.error(format!("the includes make a job of more than {MAX_STAGES} stages")))
        } else {
            Ok(())
        }
    }
}
