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

#[derive(Default)]
pub struct Statement {
    pub sql: String,
    pub values: Vec<String>,
    pub is_plain_selection: bool,
    /// For each column, whether it is taken for one of numbers only because its first values are.
    #[cfg(feature = "sqlite")]
    pub guessed_numbers: std::sync::OnceLock<Vec<bool>>,
}

impl Statement {
    pub fn new(
        text: &str,
        engine: Engine,
        value: impl Fn(&str) -> Result<String, ConfigError>,
    ) -> Result<Statement, ConfigError> {
        let mut statement = Statement::default();
        // This is the SQL without its comments, and with a plain word for each quoted text or name.
        let mut code = String::new();
        for token in lexer(engine).captures_iter(text) {
            let (sql, outline) = if let Some(name) = token.name("parameter") {
                let after = &text[name.end() + 1..];
                let placeholder = statement.add_value(value(name.as_str().trim())?, &code, after, engine);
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

    /// Returns the placeholder for a value that stands between `code` and `after`.
    fn add_value(&mut self, value: String, code: &str, after: &str, engine: Engine) -> String {
        let placeholder = match engine {
            Engine::Postgres => format!("${}", self.values.len() + 1),
            // SQLite converts a value to the type of a column that it is compared with, but an expression has no type.
            // The cast makes both sides numbers, whether the expression gives `2024` or `'2024'`.
            Engine::Sqlite if is_number(&value) && COMPARED_WITH_EXPRESSION.is_match(code) => {
                "CAST(? AS NUMERIC)".to_owned()
            }
            // MySQL would reckon with text as a float.
            Engine::Mysql
                if is_operand(code, after)
                    && let Some(number) = Decimal::parse(value.as_bytes()) =>
            {
                match number.to_int().filter(|_| number.scale() == 0) {
                    Some(_) => "CAST(? AS SIGNED)".to_owned(),
                    None => format!("CAST(? AS DECIMAL(65, {}))", number.scale()),
                }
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

/// Whether what stands between `code` and `after` is next to a sign of arithmetic.
fn is_operand(code: &str, after: &str) -> bool {
    const SIGNS: [char; 5] = ['+', '-', '*', '/', '%'];
    let after = after.trim_start();
    let is_comment = after.starts_with("--") || after.starts_with("/*");
    code.trim_end().ends_with(SIGNS) || (after.starts_with(SIGNS) && !is_comment)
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
        Engine::Postgres => {
            (r"--[^\n]*", r#"[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|\$\$(?:[^{].*?)??\$\$|\$\w+\$.*?\$\w+\$"#)
        }
    };
    let parameter = r"\$\{(?<parameter>[^}]*)\}";
    Regex::new(&format!(r"(?s)(?<comment>/\*.*?\*/|{comment})|(?<quoted>{quoted})|{parameter}|\$?\$\{{|\w+|."))
        .expect("the pattern is valid")
}
