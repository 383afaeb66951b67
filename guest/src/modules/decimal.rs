//! Exact decimal arithmetic, for money.

use mlua::{BorrowedStr, Lua, LuaString, Value};
use rust_decimal::{Decimal, RoundingStrategy};

use super::Module;
use crate::failure::{error, quoted};
use crate::values::{self, Amount};

const MAX_TEXT_BYTES: usize = 100;
const MODES: [(&str, RoundingStrategy); 7] = [
    ("half_up", RoundingStrategy::MidpointAwayFromZero),
    ("half_even", RoundingStrategy::MidpointNearestEven),
    ("half_down", RoundingStrategy::MidpointTowardZero),
    ("up", RoundingStrategy::AwayFromZero),
    ("down", RoundingStrategy::ToZero),
    ("ceiling", RoundingStrategy::ToPositiveInfinity),
    ("floor", RoundingStrategy::ToNegativeInfinity),
];

type Operator = fn(Decimal, Decimal) -> Option<Decimal>;

const OPERATORS: [(&str, Operator); 6] = [
    ("__add", |a, b| {
        with_places(a.checked_add(b)?, a.scale().max(b.scale()))
    }),
    ("__sub", |a, b| {
        with_places(a.checked_sub(b)?, a.scale().max(b.scale()))
    }),
    ("__mul", |a, b| {
        with_places(a.checked_mul(b)?, a.scale() + b.scale())
    }),
    ("__div", |a, b| Some(a.checked_div(b)?.normalize())),
    ("__mod", remainder),
    ("__idiv", |a, b| {
        Some(a.checked_sub(remainder(a, b)?)?.checked_div(b)?.round())
    }),
];

pub fn install(module: &Module) -> mlua::Result<()> {
    module.function("new", |lua, value: Value| {
        read(lua, "decimal.new", &value).map(Amount)
    })?;
    let metatable = Module::new(module.lua)?;
    install_operators(&metatable)?;
    metatable
        .table
        .raw_set("__index", methods(module.lua)?.table)?;
    metatable.table.raw_set("__name", "decimal")?;
    metatable.table.raw_set("__metatable", false)?;
    values::install_decimals(module.lua, metatable.table)
}

fn install_operators(metatable: &Module) -> mlua::Result<()> {
    for (name, operator) in OPERATORS {
        metatable.function(name, move |lua, pair| {
            let (a, b) = operands(lua, pair)?;
            operator(a, b).map(Amount).ok_or_else(|| match b.is_zero() {
                true => error("decimal: division by zero"),
                false => error("decimal: the result has more than 28 digits before the point"),
            })
        })?;
    }
    metatable.function("__unm", |lua, value: Value| {
        Ok(Amount(-read(lua, "decimal", &value)?))
    })?;
    metatable.function("__lt", |lua, pair| operands(lua, pair).map(|(a, b)| a < b))?;
    metatable.function("__le", |lua, pair| operands(lua, pair).map(|(a, b)| a <= b))?;
    metatable.function("__eq", |lua, (a, b): (Value, Value)| {
        Ok(Amount::held_by(lua, &a)? == Amount::held_by(lua, &b)?)
    })?;
    metatable.function("__tostring", |lua, value: Value| {
        lua.create_string(read(lua, "decimal", &value)?.array_string().as_ref())
    })?;
    metatable.function("__concat", |lua, (a, b): (Value, Value)| {
        let text = |value: Value| {
            let kind = value.type_name();
            as_text(lua, value)?
                .ok_or_else(|| error(format!("decimal: cannot be joined to a {kind} value")))
        };
        lua.create_string([&*text(a)?.as_bytes(), &*text(b)?.as_bytes()].concat())
    })
}

fn methods(lua: &Lua) -> mlua::Result<Module<'_>> {
    let methods = Module::new(lua)?;
    methods.function("round", round)?;
    methods.function("abs", |lua, value: Value| {
        Ok(Amount(read(lua, "decimal:abs", &value)?.abs()))
    })?;
    methods.function("tonumber", |lua, value: Value| {
        // Through text, so that the float is the nearest one, and a whole amount an integer.
        let text = read(lua, "decimal:tonumber", &value)?
            .normalize()
            .to_string();
        Ok(match text.parse() {
            Ok(integer) => Value::Integer(integer),
            Err(_) => Value::Number(text.parse().map_err(mlua::Error::external)?),
        })
    })?;
    Ok(methods)
}

/// A string, a number or a decimal, as `tostring` writes it.
pub fn as_text(lua: &Lua, value: Value) -> mlua::Result<Option<LuaString>> {
    match Amount::held_by(lua, &value)? {
        Some(decimal) => lua.create_string(decimal.array_string().as_ref()).map(Some),
        None => lua.coerce_string(value),
    }
}

/// As [`as_text`], but a float reads back as the same number, which Lua's 14 digits need not.
pub fn as_exact_text(lua: &Lua, value: Value) -> mlua::Result<Option<LuaString>> {
    match value {
        Value::Number(float) => lua.create_string(format!("{float:?}")).map(Some),
        other => as_text(lua, other),
    }
}

fn operands(lua: &Lua, (a, b): (Value, Value)) -> mlua::Result<(Decimal, Decimal)> {
    Ok((read(lua, "decimal", &a)?, read(lua, "decimal", &b)?))
}

fn read(lua: &Lua, operation: &str, value: &Value) -> mlua::Result<Decimal> {
    let text = match value {
        Value::Integer(integer) => return Ok((*integer).into()),
        // The shortest digits that give this float: 19.99 from JSON is 19.99.
        Value::Number(float) => format!("{float:e}"),
        Value::String(text) => text.to_string_lossy(),
        other => {
            return Amount::held_by(lua, other)?.ok_or_else(|| {
                error(format!(
                    "{operation}: a {} value is not a number",
                    other.type_name()
                ))
            });
        }
    };
    parse(text.trim()).ok_or_else(|| {
        error(format!(
            "{operation}: {} is not a decimal of up to 28 digits, such as -1234.50",
            quoted(&text)
        ))
    })
}

fn parse(text: &str) -> Option<Decimal> {
    if text.len() > MAX_TEXT_BYTES || text.contains('_') {
        return None;
    }
    match text.split_once(['e', 'E']) {
        None => Decimal::from_str_exact(text).ok(),
        // Digits that do not fit are refused here too, and not rounded away.
        Some((digits, _)) => Decimal::from_str_exact(digits)
            .and(Decimal::from_scientific(text))
            .ok(),
    }
}

/// The library drops trailing zeros when an operand is zero. As many as fit are put back.
fn with_places(mut result: Decimal, places: u32) -> Option<Decimal> {
    result.rescale(places.min(Decimal::MAX_SCALE));
    Some(result)
}

/// With the sign of the divisor, as Lua's `%`.
fn remainder(a: Decimal, b: Decimal) -> Option<Decimal> {
    match a.checked_rem(b)? {
        rest if rest.is_zero() || rest.is_sign_negative() == b.is_sign_negative() => Some(rest),
        rest => rest.checked_add(b),
    }
}

fn round(
    lua: &Lua,
    (value, places, mode): (Value, Option<i64>, Option<BorrowedStr>),
) -> mlua::Result<Amount> {
    let decimal = read(lua, "decimal:round", &value)?;
    let places = u32::try_from(places.unwrap_or(0))
        .ok()
        .filter(|&places| places <= Decimal::MAX_SCALE)
        .ok_or_else(|| error("decimal:round: the places must be from 0 to 28"))?;
    let mode = mode.as_deref().unwrap_or("half_up");
    let Some(&(_, strategy)) = MODES.iter().find(|(name, _)| *name == mode) else {
        return Err(error(format!(
            "decimal:round: {} is not a mode; the modes are {}",
            quoted(mode),
            MODES.map(|(name, _)| name).join(", ")
        )));
    };
    let mut rounded = decimal.round_dp_with_strategy(places, strategy);
    rounded.rescale(places);
    match rounded.scale() == places {
        true => Ok(Amount(rounded)),
        false => Err(error(format!(
            "decimal:round: with {places} places, it would have more than 28 digits"
        ))),
    }
}
