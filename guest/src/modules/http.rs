use mlua::{Lua, Table, Value};

use super::Module;
use super::options::Options;
use crate::failure::{Raise, error};
use crate::platform::http::{self, Request};

const REQUEST: &str = "http.request";

pub fn install(module: &Module) -> mlua::Result<()> {
    module.function("request", request)
}

fn request(lua: &Lua, options: Value) -> mlua::Result<Table> {
    let Value::Table(options) = options else {
        return Err(error(
            "http.request: bad argument #1: give a table, such as { url = 'https://example.com' }",
        ));
    };
    let known = ["method", "url", "headers", "body", "timeout"];
    let options = Options::new(REQUEST, &options, &known)?;
    let request = Request {
        method: options.text("method")?.unwrap_or_else(|| "GET".into()),
        url: options
            .text("url")?
            .ok_or_else(|| error("http.request: `url` is required"))?,
        headers: options.text_by_name("headers")?,
        body: options.bytes("body")?,
        timeout_ms: options.timeout_ms()?,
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
