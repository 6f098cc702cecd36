//! A parser for SQL's expression syntax, by precedence climbing.
//!
//! A general SQL parser would reserve `date`, `order` and `value`, which are everyday column names, and could not say
//! where each part stands. This one reserves only its operators, and never backtracks.

mod over;

use std::ops::Range;

use super::Sql;
use super::lexer::{Token, tokens};
use super::syntax::{Call, SelectItem, Syntax, SyntaxKind};
use crate::diagnostic::{ConfigError, Spanned};

/// The most operators, calls and brackets that may stand one inside another.
const MAX_DEPTH: usize = 256;
const RESERVED: [&str; 12] = ["and", "or", "not", "is", "in", "like", "between", "when", "then", "else", "as", "from"];

/// How tightly an operator binds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Any,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Concatenation,
    Sum,
    Product,
    Sign,
    Cast,
}

pub fn expression(sql: &Spanned<Sql>) -> Result<Syntax, ConfigError> {
    let mut parser = Parser::new(sql)?;
    let value = parser.expression_above(Precedence::Any)?;
    parser.finish(value)
}

/// Parses an entry of a `select` list.
pub fn item(sql: &Spanned<Sql>) -> Result<SelectItem, ConfigError> {
    let mut parser = Parser::new(sql)?;
    let item = if parser.take("*") {
        SelectItem::All {
            except: if parser.take("except") || parser.take("exclude") { parser.list()? } else { Vec::new() },
        }
    } else {
        let value = parser.expression_above(Precedence::Any)?;
        let alias = if parser.take("as") { Some(parser.name()?) } else { None };
        SelectItem::One { value, alias }
    };
    parser.finish(item)
}

struct Parser<'a> {
    sql: &'a Spanned<Sql>,
    tokens: Vec<(Token, Range<usize>)>,
    next: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(sql: &'a Spanned<Sql>) -> Result<Parser<'a>, ConfigError> {
        Ok(Parser { sql, tokens: tokens(sql)?, next: 0, depth: 0 })
    }

    fn finish<T>(&self, parsed: T) -> Result<T, ConfigError> {
        if *self.peek() == Token::End { Ok(parsed) } else { Err(self.expected("an operator or the end")) }
    }

    fn peek(&self) -> &Token {
        &self.tokens[self.next].0
    }

    fn start(&self) -> usize {
        self.tokens[self.next].1.start
    }

    /// Returns the next token in lower case if it is a word or a symbol, and otherwise empty text.
    fn peek_word(&self) -> String {
        match self.peek() {
            Token::Word(word) => word.to_lowercase(),
            Token::Symbol(symbol) => (*symbol).to_owned(),
            _ => String::new(),
        }
    }

    /// Consumes the next token if it is the word or symbol `wanted`, and returns whether it was.
    fn take(&mut self, wanted: &str) -> bool {
        let found = self.peek_word() == wanted;
        self.next += usize::from(found);
        found
    }

    fn require(&mut self, wanted: &str) -> Result<(), ConfigError> {
        if self.take(wanted) { Ok(()) } else { Err(self.expected(&format!("`{}`", wanted.to_uppercase()))) }
    }

    fn expected(&self, what: &str) -> ConfigError {
        let (token, part) = &self.tokens[self.next];
        let found = if *token == Token::End { "the end".to_owned() } else { format!("`{}`", self.sql.excerpt(part)) };
        self.sql.locate(ConfigError::new(format!("expected {what}, found {found}")), part)
    }

    fn too_deep(&self) -> ConfigError {
        let error = self.sql.error(format!("the expression nests deeper than the limit of {MAX_DEPTH} levels"));
        error.help("give a part of it a name of its own; write a long OR as IN, and a long || as concat")
    }

    /// Makes a node that runs from `start` to the last token taken.
    fn node(&self, start: usize, form: SyntaxKind) -> Result<Syntax, ConfigError> {
        let depth = 1 + form.children().iter().map(|child| child.depth).max().unwrap_or(0);
        let part = start..self.tokens[self.next - 1].1.end;
        if depth > MAX_DEPTH { Err(self.too_deep()) } else { Ok(Syntax { form, part, depth }) }
    }

    fn call_node(&self, start: usize, name: &str, arguments: Vec<Syntax>) -> Result<Syntax, ConfigError> {
        self.node(start, SyntaxKind::Call(Call { name: name.to_owned(), arguments, ..Call::default() }))
    }

    /// Parses an expression whose operators all bind more tightly than `floor`.
    fn expression_above(&mut self, floor: Precedence) -> Result<Syntax, ConfigError> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        let start = self.start();
        let mut left = self.operand()?;
        loop {
            let operator = self.peek_word();
            let precedence = match operator.as_str() {
                "or" => Precedence::Or,
                "and" => Precedence::And,
                "is" => Precedence::Is,
                "=" | "==" | "<>" | "!=" | "<" | "<=" | ">" | ">=" => Precedence::Comparison,
                "not" | "in" | "between" | "like" | "ilike" => Precedence::Comparison,
                "||" => Precedence::Concatenation,
                "+" | "-" => Precedence::Sum,
                "*" | "/" | "%" => Precedence::Product,
                "::" => Precedence::Cast,
                _ => Precedence::Any,
            };
            if precedence <= floor {
                self.depth -= 1;
                return Ok(left);
            }
            self.next += 1;
            left = self.operation(start, left, &operator, precedence)?;
        }
    }

    fn operation(
        &mut self,
        start: usize,
        left: Syntax,
        operator: &str,
        precedence: Precedence,
    ) -> Result<Syntax, ConfigError> {
        let mut arguments = vec![left];
        match operator {
            "is" => return self.is_predicate(start, arguments),
            "not" => {
                let negated = self.peek_word();
                if !["in", "between", "like", "ilike"].iter().any(|word| self.take(word)) {
                    return Err(self.expected("IN, BETWEEN or LIKE"));
                }
                let inner = self.operation(start, arguments.remove(0), &negated, precedence)?;
                return self.call_node(start, "not", vec![inner]);
            }
            "::" => {
                let target = self.type_name()?;
                return self
                    .node(start, SyntaxKind::Cast { value: Box::new(arguments.remove(0)), target, lenient: false });
            }
            "in" => arguments.extend(self.list()?),
            _ => arguments.push(self.expression_above(precedence)?),
        }
        if operator == "between" {
            self.require("and")?;
            arguments.push(self.expression_above(precedence)?);
        } else if operator.ends_with("like") && self.take("escape") {
            arguments.push(self.expression_above(precedence)?);
        }
        let name = match operator {
            "==" => "=",
            "!=" => "<>",
            other => other,
        };
        self.call_node(start, name, arguments)
    }

    /// Parses what follows `IS`.
    fn is_predicate(&mut self, start: usize, mut arguments: Vec<Syntax>) -> Result<Syntax, ConfigError> {
        let mut negated = self.take("not");
        if self.take("distinct") {
            self.require("from")?;
            negated = !negated;
            arguments.push(self.expression_above(Precedence::Comparison)?);
        } else if !["null", "true", "false"].contains(&self.peek_word().as_str()) {
            return Err(self.expected("NULL, TRUE, FALSE or DISTINCT FROM"));
        } else {
            arguments.push(self.operand()?);
        }
        let test = self.call_node(start, "is", arguments)?;
        if negated { self.call_node(start, "not", vec![test]) } else { Ok(test) }
    }

    fn operand(&mut self) -> Result<Syntax, ConfigError> {
        let start = self.start();
        let token = self.peek().clone();
        let word = self.peek_word();
        let is_operand = match token {
            Token::Symbol(symbol) => ["(", "-", "+"].contains(&symbol),
            _ => token != Token::End && (word == "not" || !RESERVED.contains(&word.as_str())),
        };
        if !is_operand {
            return Err(self.expected("a value"));
        }
        self.next += 1;
        let form = match (token, word.as_str(), self.peek().clone()) {
            (Token::Number(digits), ..) => SyntaxKind::Number(digits),
            (Token::Text(text), ..) => SyntaxKind::Text(text),
            (Token::Parameter(name), ..) => SyntaxKind::Parameter(name),
            (_, "(", _) => {
                let inner = self.expression_above(Precedence::Any)?;
                self.require(")")?;
                inner.form
            }
            (_, "not" | "-" | "+", _) => {
                let inner = self.expression_above(if word == "not" { Precedence::Not } else { Precedence::Sign })?;
                return self.call_node(start, &word, vec![inner]);
            }
            (_, "null", _) => SyntaxKind::Null,
            (_, "true" | "false", _) => SyntaxKind::Bool(word == "true"),
            (_, "case", _) => self.case()?,
            (_, "date" | "timestamp", Token::Text(_)) => {
                SyntaxKind::Cast { value: Box::new(self.operand()?), target: word, lenient: false }
            }
            (_, "interval", Token::Text(_) | Token::Number(_)) => {
                let error = ConfigError::new("there are no intervals").help("use add_days, add_months or add_seconds");
                return Err(self.sql.locate(error, &(start..start + word.len())));
            }
            (Token::Word(_), _, Token::Symbol("(")) => self.call(word)?,
            (_, "current_date" | "current_timestamp", _) => SyntaxKind::Call(Call { name: word, ..Call::default() }),
            _ => {
                self.next -= 1;
                let mut name = self.name()?;
                while self.take(".") {
                    name = format!("{name}.{}", self.name()?);
                }
                SyntaxKind::Name(name)
            }
        };
        self.node(start, form)
    }

    fn name(&mut self) -> Result<String, ConfigError> {
        let (Token::Word(name) | Token::Quoted(name)) = self.peek().clone() else {
            return Err(self.expected("a name"));
        };
        self.next += 1;
        Ok(name)
    }

    /// Parses a list in brackets, such as `(a, b)`.
    fn list(&mut self) -> Result<Vec<Syntax>, ConfigError> {
        self.require("(")?;
        let items = self.separated(Precedence::Any, &[","])?;
        self.require(")").map(|()| items)
    }

    fn separated(&mut self, floor: Precedence, separators: &[&str]) -> Result<Vec<Syntax>, ConfigError> {
        let mut items = vec![self.expression_above(floor)?];
        while separators.iter().any(|separator| self.take(separator)) {
            items.push(self.expression_above(floor)?);
        }
        Ok(items)
    }

    fn case(&mut self) -> Result<SyntaxKind, ConfigError> {
        let has_subject = self.peek_word() != "when";
        let mut parts = Vec::new();
        if has_subject {
            parts.push(self.expression_above(Precedence::Any)?);
        }
        self.require("when")?;
        loop {
            parts.push(self.expression_above(Precedence::Any)?);
            self.require("then")?;
            parts.push(self.expression_above(Precedence::Any)?);
            if !self.take("when") {
                break;
            }
        }
        parts.push(if self.take("else") {
            self.expression_above(Precedence::Any)?
        } else {
            self.node(parts[0].part.start, SyntaxKind::Null)?
        });
        self.require("end").map(|()| SyntaxKind::Case { has_subject, parts })
    }

    /// Parses a type such as `decimal(10, 2)` or `double precision`, and returns it in lower case and without spaces.
    fn type_name(&mut self) -> Result<String, ConfigError> {
        let mut name = self.name()?.to_lowercase();
        if name == "double" {
            self.take("precision");
        }
        if self.peek_word() == "(" {
            let sizes: Vec<String> = self.list()?.iter().map(|size| self.sql.excerpt(&size.part)).collect();
            name = format!("{name}({})", sizes.join(","));
        }
        Ok(name)
    }

    /// Parses a call, from the bracket after the function's name. The standard's forms with keywords become plain
    /// arguments.
    fn call(&mut self, name: String) -> Result<SyntaxKind, ConfigError> {
        self.require("(")?;
        let mut call = Call { distinct: self.take("distinct"), ..Call::default() };
        match name.as_str() {
            "cast" | "try_cast" => {
                let value = Box::new(self.expression_above(Precedence::Any)?);
                self.require("as")?;
                let target = self.type_name()?;
                return self.require(")").map(|()| SyntaxKind::Cast { value, target, lenient: name == "try_cast" });
            }
            "extract" => {
                let start = self.start();
                let part = self.name()?;
                call.arguments.push(self.node(start, SyntaxKind::Text(part))?);
                self.require("from")?;
                call.arguments.push(self.expression_above(Precedence::Any)?);
            }
            "trim" => self.trim(&mut call)?,
            "position" => call.arguments = self.separated(Precedence::Comparison, &["in", ","])?,
            "substring" => call.arguments = self.substring()?,
            _ if (name == "count" && self.take("*")) || self.peek_word() == ")" => {}
            _ => call.arguments = self.separated(Precedence::Any, &[","])?,
        }
        self.require(")")?;
        if self.take("filter") {
            self.require("(").and_then(|()| self.require("where"))?;
            call.filter = Some(Box::new(self.expression_above(Precedence::Any)?));
            self.require(")")?;
        }
        if self.take("over") {
            call.over = Some(Box::new(self.over()?));
        }
        Ok(SyntaxKind::Call(Call { name: if call.name.is_empty() { name } else { call.name }, ..call }))
    }

    /// Parses the arguments of `substring`, so that `x FROM 2 FOR 3` becomes `x, 2, 3`. The two parts may come in
    /// either order, and without FROM the start is 1.
    fn substring(&mut self) -> Result<Vec<Syntax>, ConfigError> {
        let start = self.start();
        let mut arguments = self.separated(Precedence::Any, &["from", ","])?;
        if self.take("for") {
            let count = self.expression_above(Precedence::Any)?;
            if self.take("from") {
                arguments.push(self.expression_above(Precedence::Any)?);
            } else if arguments.len() == 1 {
                arguments.push(self.node(start, SyntaxKind::Number("1".to_owned()))?);
            }
            arguments.push(count);
        }
        Ok(arguments)
    }

    /// Parses the arguments of `trim`, so that `LEADING '0' FROM x` becomes `ltrim(x, '0')`.
    fn trim(&mut self, call: &mut Call) -> Result<(), ConfigError> {
        let sides = [("leading", "ltrim"), ("trailing", "rtrim"), ("both", "trim")];
        call.name = sides.into_iter().find(|(side, _)| self.take(side)).unwrap_or_default().1.to_owned();
        if !self.take("from") {
            call.arguments = self.separated(Precedence::Any, &[","])?;
            if !self.take("from") {
                return Ok(());
            }
        }
        call.arguments.insert(0, self.expression_above(Precedence::Any)?);
        Ok(())
    }
}
