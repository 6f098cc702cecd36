//! Logic and comparison. The parser has turned each operator into a call by its own name.

use std::cmp::Ordering;

use super::{Bound, Function, Invocation, Takes, numbers, truth};
use crate::batch::{Decimal, Type, Value};
use crate::expr::compile::condition;
use crate::expr::kernel::{binary, by_row, writing};
use crate::expr::tree::{Expr, Op};

pub const FUNCTIONS: &[Function] = &[
    Function {
        names: &["+", "-"],
        usage: "a + b, a - b, -a",
        about: "sum and difference. A date takes a number of days, and two dates differ by one",
        example: ["DATE '2024-03-01' - 1", "2024-02-29"],
        bind: numbers::sum,
    },
    Function {
        names: &["*"],
        usage: "a * b",
        about: "product, with the decimal places of both. One that has a rounded quotient in it is rounded likewise",
        example: ["3 * 0.10", "0.30"],
        bind: numbers::product,
    },
    Function {
        names: &["/"],
        usage: "a / b",
        about: "quotient, never truncated. One that does not end is rounded after 16 places, or 16 significant digits",
        example: ["7 / 2", "3.5"],
        bind: numbers::quotient,
    },
    Function {
        names: &["%", "mod"],
        usage: "a % b",
        about: "remainder, with the sign of `a`",
        example: ["-7 % 2", "-1"],
        bind: numbers::remainder,
    },
    Function {
        names: &["||"],
        usage: "a || b",
        about: "joins any two values as text",
        example: ["'Q' || 1", "Q1"],
        bind: |call| {
            let join = writing(|arguments, out| {
                (0..2).for_each(|position| out.extend_from_slice(arguments.bytes(position)));
                Ok(())
            });
            call.taking_all(Takes::Spelt, 2)?.strict(Type::Text, join)
        },
    },
    Function {
        names: &["=", "<>", "<", "<=", ">", ">="],
        usage: "a = b, a <> b, a < b, a <= b, a > b, a >= b",
        about: "compares numbers by value, and text by code point",
        example: ["1.50 = 1.5", "true"],
        bind: compare,
    },
    Function {
        names: &["is"],
        usage: "a IS [NOT] NULL, a IS [NOT] TRUE, a IS [NOT] DISTINCT FROM b",
        about: "compares with null as a value, and is never null itself",
        example: ["1 IS DISTINCT FROM NULL", "true"],
        bind: |call| {
            call.count(2..=2)?.comparing()?.lenient(Type::Bool, by_row(|both| Ok(truth(both.get(0) == both.get(1)))))
        },
    },
    Function {
        names: &["in"],
        usage: "a [NOT] IN (b, ...)",
        about: "whether `a` equals any of them; null if it does not and one is null",
        example: ["2 IN (1, 2, NULL)", "true"],
        bind: |call| {
            let among = by_row(|all| {
                Ok(match all.get(0) {
                    sought if sought != Value::Null && all.all().skip(1).any(|each| each == sought) => truth(true),
                    _ if all.all().any(|each| each == Value::Null) => Value::Null,
                    _ => truth(false),
                })
            });
            call.comparing()?.lenient(Type::Bool, among)
        },
    },
    Function {
        names: &["between"],
        usage: "a [NOT] BETWEEN low AND high",
        about: "both ends included",
        example: ["DATE '2024-12-31' BETWEEN '2024-01-01' AND '2024-12-31'", "true"],
        bind: |call| {
            let within = by_row(|all| {
                let [value, low, high] = [0, 1, 2].map(|position| all.get(position));
                let exceeds = |a: Value<'_>, b: Value<'_>| b != Value::Null && a.compare(b).is_gt();
                let is_outside = exceeds(low, value) || exceeds(value, high);
                Ok(if is_outside || ![value, low, high].contains(&Value::Null) {
                    truth(!is_outside)
                } else {
                    Value::Null
                })
            });
            call.comparing()?.lenient(Type::Bool, within)
        },
    },
    Function {
        names: &["and", "or", "not"],
        usage: "a AND b, a OR b, NOT a",
        about: "SQL's logic of three values. `b` is not computed where `a` settles the matter",
        example: ["false AND 1 / 0 > 1", "false"],
        bind: logic,
    },
];

fn logic(mut call: Invocation<'_>) -> Bound {
    let sides = std::mem::take(&mut call.arguments).into_iter().map(|side| condition(side, &call.source));
    match <[Expr; 2]>::try_from(sides.collect::<Result<Vec<_>, _>>()?) {
        Ok(sides) => {
            Ok(Expr { kind: Type::Bool, op: Op::Logic { settled_by: call.name == "or", sides: Box::new(sides) } })
        }
        Err(arguments) => {
            Invocation { arguments, ..call }.strict(Type::Bool, by_row(|only| Ok(truth(only.int(0) == 0))))
        }
    }
}

fn compare(call: Invocation<'_>) -> Bound {
    let (if_less, if_equal, if_greater) = (call.name.contains('<'), call.name.contains('='), call.name.contains('>'));
    let verdict = move |order: Ordering| {
        i64::from((if_less & order.is_lt()) | (if_equal & order.is_eq()) | (if_greater & order.is_gt()))
    };
    let call = call.comparing()?;
    let kernel = match call.kind(0) {
        Type::Int | Type::Bool | Type::Date | Type::Timestamp => binary(move |a: i64, b| Ok(verdict(a.cmp(&b)))),
        Type::Decimal(_) => binary(move |a: Decimal, b| Ok(verdict(a.cmp(&b)))),
        _ => by_row(move |both| Ok(Value::Int(verdict(both.get(0).compare(both.get(1)))))),
    };
    call.strict(Type::Bool, kernel)
}
