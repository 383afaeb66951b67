//! WASI's variables, and the script's overlay on them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::Failure;

type Variables = BTreeMap<String, String>;

thread_local! {
    static GIVEN: Variables =
        wasip2::cli::environment::get_environment().into_iter().collect();
    static OVERLAID: RefCell<Variables> = RefCell::new(GIVEN.with(Variables::clone));
}

pub fn get(name: &str, overlaid: bool) -> Result<Option<String>, Failure> {
    Ok(match overlaid {
        true => OVERLAID.with_borrow(|variables| variables.get(name).cloned()),
        false => GIVEN.with(|variables| variables.get(name).cloned()),
    })
}

pub fn all() -> Result<Vec<(String, String)>, Failure> {
    Ok(OVERLAID.with_borrow(|variables| variables.clone().into_iter().collect()))
}

pub fn set(name: &str, value: Option<&str>) -> Result<(), Failure> {
    if name.is_empty() || name.contains(['=', '\0']) {
        let reason = "a variable's name cannot be empty or hold `=` or a NUL byte";
        return Err(Failure::Invalid(reason.into()));
    }
    if value.is_some_and(|value| value.contains('\0')) {
        let reason = "a variable's value cannot hold a NUL byte";
        return Err(Failure::Invalid(reason.into()));
    }
    OVERLAID.with_borrow_mut(|variables| match value {
        Some(value) => variables.insert(name.into(), value.into()),
        None => variables.remove(name),
    });
    Ok(())
}
