use mlua::{BorrowedBytes, Lua, Table};

use super::{Module, reject_unknown_options, string_map, timeout_ms};
use crate::failure::{Raise, error};
use crate::platform::http::{self, Request};

const REQUEST: &str = "http.request";

pub fn install(module: &Module) -> mlua::Result<()> {
    module.function("request", request)
}

fn request(lua: &Lua, options: Table) -> mlua::Result<Table> {
    reject_unknown_options(
        REQUEST,
        &options,
        &["method", "url", "headers", "body", "timeout"],
    )?;
    let request = Request {
        method: options
            .get::<Option<String>>("method")?
            .unwrap_or_else(|| "GET".into()),
        url: options
            .get::<Option<String>>("url")?
            .ok_or_else(|| error("http.request: `url` is required"))?,
        headers: string_map(&options, "headers")?,
        body: options
            .get::<Option<BorrowedBytes>>("body")?
            .map(|bytes| bytes.to_vec()),
        timeout_ms: timeout_ms(REQUEST, &options)?,
    };
    let response = http::send(&request).or_raise(REQUEST)?;
    let headers = response
        .headers
        .into_iter()
        .map(|(name, value)| (name, mlua::BString::from(value)));
    let result = lua.create_table_from([("status", response.status)])?;
    result.raw_set("headers", lua.create_table_from(headers)?)?;
    result.raw_set("body", lua.create_string(response.body)?)?;
    Ok(result)
}
