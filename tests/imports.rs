//! Checks the direction of imports between the modules of `src/`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each top-level module may import only from those before it.
const LAYERS: &[&str] = &[
    "simd",
    "workers",
    "diagnostic",
    "interrupt",
    "config",
    "batch",
    "expr",
    "store",
    "window",
    "io",
    "receipts",
    "hierarchy",
    "draft",
    "format",
    "database",
    "operator",
    "rejects",
    "stages",
    "job",
    "runtime",
    "shard",
    "peek",
    "history",
    "replay",
    "review",
    "notify",
    "init",
    "csv2table",
    "watch",
    "cli",
    "api",
    "fuzz",
];

/// The folders of `src/format` that other modules may name. The rest are reached only through the registry.
const PUBLIC_FORMAT_FOLDERS: [&str; 2] = ["delimited", "text"];

/// Matches a comment, a string, a character, a word, `::` or any other sign, so that no path is read out of a text.
const TOKEN: &str =
    r###"(?s)//[^\n]*|b?r##".*?"##|b?r#".*?"#|b?r"[^"]*"|b?"(?:[^"\\]|\\.)*"|b?'(?:[^'\\]|\\.)'|\w+|::|\S"###;

/// A path that some module names. Both are given from the crate's root.
struct Import {
    importer: Vec<String>,
    target: Vec<String>,
}

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Returns the name and path of each module in a folder, whether that is a file or a folder.
fn modules_in(folder: &Path) -> Vec<(String, PathBuf)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.is_dir() || path.extension().is_some_and(|extension| extension == "rs"))
        .map(|path| (path.file_stem().unwrap().to_string_lossy().into_owned(), path))
        .collect()
}

fn top_level_modules() -> Vec<(String, PathBuf)> {
    modules_in(&source_folder()).into_iter().filter(|(name, _)| name != "lib" && name != "main").collect()
}

fn all_imports() -> Vec<Import> {
    let lexer = Regex::new(TOKEN).unwrap();
    top_level_modules().into_iter().flat_map(|(name, path)| imports_below(&path, &[name], &lexer)).collect()
}

fn imports_below(path: &Path, module: &[String], lexer: &Regex) -> Vec<Import> {
    if path.is_file() {
        return imports_in(&fs::read_to_string(path).unwrap(), module, lexer);
    }
    let mut imports = Vec::new();
    for (name, path) in modules_in(path) {
        let child = if name == "mod" { module.to_vec() } else { [module, &[name]].concat() };
        imports.extend(imports_below(&path, &child, lexer));
    }
    imports
}

/// Finds every path that starts with `crate` or `super`, in a `use` or anywhere else.
fn imports_in(source: &str, file_module: &[String], lexer: &Regex) -> Vec<Import> {
    let tokens: Vec<&str> = lexer.find_iter(source).map(|token| token.as_str()).collect();
    let mut imports = Vec::new();
    // Each brace that is open has an entry here, which is a name if the brace opens an inline module.
    let mut open_braces: Vec<Option<String>> = Vec::new();
    let mut rest = &tokens[..];
    loop {
        rest = match rest {
            [] => return imports,
            ["crate" | "super", "::", ..] => {
                let importer: Vec<String> = file_module.iter().chain(open_braces.iter().flatten()).cloned().collect();
                let mut targets = Vec::new();
                let after = read_paths(rest, importer.clone(), &mut targets);
                imports.extend(targets.into_iter().map(|target| Import { importer: importer.clone(), target }));
                after
            }
            ["mod", name, "{", after @ ..] => {
                open_braces.push(Some(name.to_string()));
                after
            }
            ["{", after @ ..] => {
                open_braces.push(None);
                after
            }
            ["}", after @ ..] => {
                open_braces.pop();
                after
            }
            [_, after @ ..] => after,
        };
    }
}

/// Adds each path of a tree such as `a::{b, c::d}` to `paths`, and returns the tokens that follow the tree.
fn read_paths<'a>(tokens: &'a [&'a str], mut prefix: Vec<String>, paths: &mut Vec<Vec<String>>) -> &'a [&'a str] {
    let mut rest = &tokens[1..];
    match tokens[0] {
        "{" => {
            while rest[0] != "}" {
                rest = match rest {
                    [",", after @ ..] | ["as", _, after @ ..] => after,
                    _ => read_paths(rest, prefix.clone(), paths),
                };
            }
            return &rest[1..];
        }
        "crate" => prefix.clear(),
        "super" => _ = prefix.pop(),
        "self" => {}
        name => prefix.push(name.to_owned()),
    }
    if let ["::", after @ ..] = rest {
        return read_paths(after, prefix, paths);
    }
    paths.push(prefix);
    rest
}

fn assert_no_import(is_forbidden: impl Fn(&[String], &[String]) -> bool) {
    let forbidden: Vec<String> = all_imports()
        .iter()
        .filter(|import| is_forbidden(&import.importer, &import.target))
        .map(|import| format!("{} imports {}", import.importer.join("::"), import.target.join("::")))
        .collect();
    assert!(forbidden.is_empty(), "\n{}", forbidden.join("\n"));
}

fn layer(path: &[String]) -> Option<usize> {
    LAYERS.iter().position(|name| path.first().is_some_and(|first| first == name))
}

#[test]
fn every_top_level_module_has_a_layer() {
    for (name, _) in top_level_modules() {
        assert!(LAYERS.contains(&name.as_str()), "add `{name}` to LAYERS");
    }
}

#[test]
fn a_module_imports_only_from_the_layers_before_it() {
    assert_no_import(|importer, target| layer(target) > layer(importer));
}

#[test]
fn stages_do_not_import_each_other() {
    let stages = modules_in(&source_folder().join("stages"));
    let stage_of = |path: &[String]| match path {
        [top, name, ..] if top == "stages" => stages.iter().position(|(stage, _)| stage == name),
        _ => None,
    };
    assert_no_import(|importer, target| stage_of(importer).zip(stage_of(target)).is_some_and(|(from, to)| from != to));
}

#[test]
fn no_module_outside_format_names_the_folder_of_a_format() {
    let is_private_folder =
        |name: &str| !PUBLIC_FORMAT_FOLDERS.contains(&name) && source_folder().join("format").join(name).is_dir();
    assert_no_import(|importer, target| {
        importer[0] != "format" && matches!(target, [top, name, ..] if top == "format" && is_private_folder(name))
    });
}

#[test]
fn imports_are_found_in_trees_expressions_and_inline_modules_but_not_in_text() {
    let source = r#"
        use crate::{a::{self, B as C}, d};
        // crate::comment
        pub(crate) fn f() { super::e::g("crate::text {", '{') }
        mod inner { use super::super::H; }
        use super::I;
    "#;
    let imports = imports_in(source, &["top".to_owned(), "file".to_owned()], &Regex::new(TOKEN).unwrap());
    let targets: Vec<String> = imports.iter().map(|import| import.target.join("::")).collect();
    assert_eq!(targets, ["a", "a::B", "d", "top::e::g", "top::H", "top::I"]);
}
