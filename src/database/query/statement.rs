//! A query's SQL, with a placeholder for each `${name}`. The values travel apart from it, and are never parsed as SQL.

use std::sync::LazyLock;

use regex::Regex;

use crate::batch::Decimal;
use crate::config::Params;
use crate::database::Engine;
use crate::diagnostic::{ConfigError, counted};

/// Matches SQL that ends where a value is compared with the result of a function or of arithmetic.
static COMPARED_WITH_EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)(\)|[-+*/%|]\s*[\w.?]+)\s*([=<>]|[=!<>]=|<>|(not\s+)?between(\s+(\S+|CAST\(\? AS NUMERIC\))\s+and)?)\s*$",
    )
    .expect("the pattern is valid")
});

/// Matches SQL that may give rows even if one of its tables has none.
static NO_PLAIN_SELECTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is)\b(join|union)\b|\bselect\b.*\bselect\b|(\b(count|sum|total|avg|min|max)|_agg|_concat)\s*\(")
        .expect("the pattern is valid")
});

pub struct Statement {
    pub sql: String,
    pub values: Vec<String>,
    pub is_plain_selection: bool,
}

impl Statement {
    pub fn new(
        text: &str,
        engine: Engine,
        value: impl Fn(&str) -> Result<String, ConfigError>,
    ) -> Result<Statement, ConfigError> {
        let mut statement = Statement { sql: String::new(), values: Vec::new(), is_plain_selection: false };
        // This is the SQL without its comments, and with a plain word for each quoted text or name.
        let mut code = String::new();
        for token in lexer(engine).captures_iter(text) {
            let (sql, outline) = if let Some(name) = token.name("parameter") {
                let placeholder = statement.add_value(value(name.as_str().trim())?, &code, engine);
                (placeholder.clone(), placeholder)
            } else if token.name("comment").is_some() {
                (token[0].to_owned(), " ".to_owned())
            } else {
                let sql = Params::fill_with(&token[0], |_| {
                    Err(ConfigError::new("a parameter is a value, and cannot stand in quotes")
                        .help("take the quotes away, and join it to other text in SQL, as in concat(${name}, '%')"))
                })?;
                (sql.clone(), if token.name("quoted").is_some() { "_".to_owned() } else { sql })
            };
            statement.sql += &sql;
            code += &outline;
        }
        if code.trim().is_empty() {
            return Err(ConfigError::new("`sql` is empty"));
        }
        statement.is_plain_selection = !NO_PLAIN_SELECTION.is_match(&code);
        Ok(statement)
    }

    /// Returns the placeholder for a value that follows `code`.
    fn add_value(&mut self, value: String, code: &str, engine: Engine) -> String {
        let placeholder = match engine {
            Engine::Postgres => format!("${}", self.values.len() + 1),
            // SQLite converts a value to the type of a column that it is compared with, but an expression has no type.
            // The cast makes both sides numbers, whether the expression gives `2024` or `'2024'`.
            Engine::Sqlite if is_number(&value) && COMPARED_WITH_EXPRESSION.is_match(code) => {
                "CAST(? AS NUMERIC)".to_owned()
            }
            Engine::Sqlite | Engine::Mysql => "?".to_owned(),
        };
        self.values.push(value);
        placeholder
    }

    /// Fails unless the database has found just our placeholders.
    pub fn check_placeholders(&self, found: usize) -> Result<(), String> {
        if found == self.values.len() {
            return Ok(());
        }
        Err(format!(
            "`sql` has {} for {}; write each value as ${{name}}, outside quotes",
            counted(found as u64, "placeholder"),
            counted(self.values.len() as u64, "parameter")
        ))
    }
}

/// Whether a value is a number, rather than a code such as `007` or one that is too long for SQLite's numbers.
fn is_number(value: &str) -> bool {
    let has_leading_zero = matches!(value.as_bytes(), [b'0', b'0'..=b'9', ..]);
    !has_leading_zero && value.len() <= 18 && Decimal::parse(value.as_bytes()).is_some()
}

/// Splits SQL into comments, quoted texts and names, parameters, and the code between them.
fn lexer(engine: Engine) -> Regex {
    let (comment, quoted) = match engine {
        Engine::Sqlite => (r"--[^\n]*", r#"'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]"#),
        Engine::Mysql => (r"--\s[^\n]*|#[^\n]*", r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"#),
        Engine::Postgres => (r"--[^\n]*", r#"[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|\$\$(?:[^{].*?)??\$\$"#),
    };
    let parameter = r"\$\{(?<parameter>[^}]*)\}";
    Regex::new(&format!(r"(?s)(?<comment>/\*.*?\*/|{comment})|(?<quoted>{quoted})|{parameter}|\$?\$\{{|\w+|."))
        .expect("the pattern is valid")
}
