//! Nulls, errors, and the rows before this one.

use super::invocation::{ArgType, Function, Invocation};
use crate::batch::{OwnedValue, Type, Value};
use crate::diagnostic::ConfigError;
use crate::expr::cast::{condition, unify, wider};
use crate::expr::formula::Source;
use crate::expr::kernel::by_row;
use crate::expr::over::MAX_DISTANCE;
use crate::expr::tree::{Expr, Op};
use crate::expr::window::Window;

const MAX_LAG: i64 = MAX_DISTANCE as i64;

pub const FUNCTIONS: &[Function] = &[
    Function {
        names: &["coalesce", "ifnull", "nvl"],
        usage: "coalesce(a, ...)",
        about: "the first that is not null. Those after it are not computed",
        example: ["coalesce(NULL, 0, 2.50)", "0.00"],
        bind: |call| {
            let call = call.expect_count(1..=usize::MAX)?.unify_for_result()?;
            Ok(Expr { kind: call.kind(0), op: Op::Coalesce(call.arguments) })
        },
    },
    Function {
        names: &["nullif"],
        usage: "nullif(a, b)",
        about: "null if they are equal, and otherwise `a`",
        example: ["nullif('', '')", "null"],
        bind: |call| {
            let call = call.expect_count(2..=2)?.unify_for_result()?;
            let kind = call.kind(0);
            call.non_strict(kind, by_row(|args| Ok(if args.get(0) == args.get(1) { Value::Null } else { args.get(0) })))
        },
    },
    Function {
        names: &["if", "iif"],
        usage: "if(condition, a, b)",
        about: "`CASE WHEN condition THEN a ELSE b END`",
        example: ["if(1 > 2, 'yes', 'no')", "no"],
        bind: |call| {
            let mut call = call.expect_count(3..=3)?;
            let when = condition(call.arguments.remove(0), &call.source)?;
            let (kind, mut results) = unify(call.arguments, wider, &call.source)?;
            let then = results.remove(0);
            let otherwise = Box::new(results.remove(0));
            Ok(Expr { kind, op: Op::Case { subject: None, branches: vec![[when, then]], otherwise } })
        },
    },
    Function {
        names: &["try"],
        usage: "try(a)",
        about: "null where `a` would reject the row",
        example: ["try(to_date('31.02.2024', 'dd.MM.yyyy'))", "null"],
        bind: |call| {
            let inner = call.expect_count(1..=1)?.arguments.remove(0);
            Ok(Expr { kind: inner.kind, op: Op::Try(Box::new(inner)) })
        },
    },
    Function {
        names: &["row_number"],
        usage: "row_number()",
        about: "counts rows from 1: in `select` those that passed `where`, and elsewhere all",
        example: ["row_number()", "1"],
        bind: |call| window(call.expect_count(0..=0)?, Type::Int, Window::RowNumber { rows: 0 }),
    },
    Function {
        names: &["lag"],
        usage: "lag(a[, n[, default]])",
        about: "what `a` was `n` such rows before, 1 unless given; null or `default` where there was none",
        example: ["lag(5, 1, 0)", "0"],
        bind: lag,
    },
];

fn window(call: Invocation<'_>, kind: Type, window: Window) -> Result<Expr, ConfigError> {
    call.sources.push(Source::Window(window.into()));
    Ok(Expr { kind, op: Op::Operand(call.sources.len() - 1) })
}

fn lag(call: Invocation<'_>) -> Result<Expr, ConfigError> {
    let mut call = call.expect_count(1..=3)?;
    let distance = if call.arguments.len() > 1 {
        let distance = call.arguments.remove(1);
        Some(call.convert(distance, ArgType::Int)?)
    } else {
        None
    };
    let Some(Value::Int(distance @ 1..=MAX_LAG)) = distance.as_ref().map_or(Some(Value::Int(1)), Expr::value) else {
        return Err(call.usage_error(&format!("needs a constant from 1 to {MAX_LAG} as its distance")));
    };
    let mut call = call.unify_for_result()?;
    let mut default = OwnedValue::Null;
    let constant = call.arguments.get(1).map_or(Some(Value::Null), Expr::value);
    default.set(constant.ok_or_else(|| call.usage_error("needs a constant default; use coalesce for another"))?);
    let value = call.arguments.remove(0);
    window(call, value.kind, Window::Lag { value, earlier: vec![default; distance as usize].into() })
}
