//! Compares the results of a run with what its case expects.

use similar::TextDiff;

use super::case::{Case, CaseFile};
use super::case_run::CaseRun;
use crate::diagnostic::{Result, listed};
use crate::io::charset::Charset;

const SHOWN_LINES: usize = 60;

pub fn mismatches(case: &Case, run: &CaseRun, file: &CaseFile) -> Result<Vec<String>> {
    let expected_exit = case.exit.unwrap_or(0);
    let stderr = run.stderr();
    if run.exit_code() != expected_exit {
        return Ok(vec![format!("the exit code is {}, not {expected_exit}:\n{}", run.exit_code(), stderr.trim_end())]);
    }
    if case.expects_nothing() {
        return Ok(vec!["the case expects nothing; --update takes its results as they are".to_owned()]);
    }
    let mut mismatches = Vec::new();
    for words in case.says.iter().filter(|words| !stderr.contains(*words)) {
        mismatches.push(format!("the messages lack \"{words}\":\n{}", stderr.trim_end()));
    }
    for path in case.absent.iter().flat_map(|name| run.find(name)) {
        mismatches.push(format!("{} should not exist", path.display()));
    }
    for (name, content) in &case.expect {
        match (run.content(name), file.bytes(content).ok()) {
            (None, _) => mismatches.push(missing(name, run)),
            (Some(found), Some(expected)) if found == expected => {}
            (Some(found), expected) => {
                let charset = file.charset(content)?;
                let expected = visible(&expected.unwrap_or_default(), charset);
                mismatches.push(difference(name, &expected, &visible(&found, charset)));
            }
        }
    }
    for (name, expected) in &case.reasons {
        let Some(reasons) = run.reasons(name) else {
            mismatches.push(format!("{name} has no reasons file"));
            continue;
        };
        let found = format_reasons(&reasons, expected);
        if found != *expected {
            let lines = |reasons: &[String]| reasons.iter().map(|reason| format!("{reason}\n")).collect::<String>();
            mismatches.push(difference(&format!("the list of reasons for {name}"), &lines(expected), &lines(&found)));
        }
    }
    check_report("", &case.report, &run.report(), &mut mismatches);
    Ok(mismatches)
}

/// Writes each reason as `3 not_found`. Its message follows after a colon if the expected reason has a message too.
pub fn format_reasons(found: &[(String, String)], expected: &[String]) -> Vec<String> {
    let format_reason = |(position, (brief, message)): (usize, &(String, String))| match expected.get(position) {
        Some(expected) if expected.contains(": ") => format!("{brief}: {message}"),
        _ => brief.clone(),
    };
    found.iter().enumerate().map(format_reason).collect()
}

fn missing(name: &str, run: &CaseRun) -> String {
    let present: Vec<String> = run.find("**").iter().map(|path| path.display().to_string()).collect();
    format!("there is no single file {name}; the folder has {}", listed(&present))
}

/// Decodes a file so that carriage returns, other control characters and a byte order mark can be seen.
fn visible(bytes: &[u8], charset: Charset) -> String {
    let text = charset.text_of(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned());
    let show = |character: char| match character {
        '\u{feff}' => "<BOM>".to_owned(),
        '\n' | '\t' => character.to_string(),
        _ if character.is_control() => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(show).collect()
}

fn difference(what: &str, expected: &str, found: &str) -> String {
    let diff = TextDiff::from_lines(expected, found).unified_diff().context_radius(2).to_string();
    let mut lines: Vec<&str> = diff.lines().take(SHOWN_LINES + 1).collect();
    if let Some(line) = lines.get_mut(SHOWN_LINES) {
        *line = "…";
    }
    format!("{what} differs (- expected, + found):\n{}", lines.join("\n"))
}

fn check_report(prefix: &str, expected: &toml::Table, report: &serde_json::Value, mismatches: &mut Vec<String>) {
    for (key, expected) in expected {
        let path = format!("{prefix}{key}");
        let found = field_at(report, &path).unwrap_or(&serde_json::Value::Null);
        match expected {
            toml::Value::Table(inner) => check_report(&format!("{path}."), inner, report, mismatches),
            _ if serde_json::to_value(expected).is_ok_and(|expected| expected == *found) => {}
            _ => mismatches.push(format!("the report's {path} is {found}, not {expected}")),
        }
    }
}

/// Follows keys that are joined by dots. A key may hold dots itself, as the name of an included stage does.
fn field_at<'a>(value: &'a serde_json::Value, path: &str) -> Option<&'a serde_json::Value> {
    let field = |key: &str| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?));
    field(path)
        .or_else(|| path.match_indices('.').find_map(|(dot, _)| field_at(field(&path[..dot])?, &path[dot + 1..])))
}
