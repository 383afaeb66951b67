use mlua::{BString, Lua, Table, Value};

use super::options::Options;
use super::{Module, url};
use crate::failure::{Raise, error};
use crate::platform::http::{self, Exchange, Request, Response};
use crate::values::{self, Format};

const REQUEST: &str = "http.request";
const REQUEST_ALL: &str = "http.request_all";
const OPTIONS: [&str; 9] = [
    "method",
    "url",
    "query",
    "headers",
    "body",
    "json",
    "timeout",
    "redirects",
    "save",
];

pub fn install(module: &Module) -> mlua::Result<()> {
    module.function("request", request)?;
    module.function("request_all", request_all)
}

fn request(lua: &Lua, options: Value) -> mlua::Result<Table> {
    let Value::Table(options) = options else {
        return Err(error(
            "http.request: bad argument #1: give a table, such as { url = 'https://example.com' }",
        ));
    };
    let exchange = read_exchange(lua, REQUEST, &options)?;
    let response = match exchange.follow_redirects && exchange.save_to.is_none() {
        true => http::send(&exchange.request),
        false => http::send_all(&[exchange]).and_then(|mut all| all.remove(0)),
    };
    describe(lua, response.or_raise(REQUEST)?)
}

/// One request's failure is an entry of the result, so that the others' answers are not lost.
fn request_all(lua: &Lua, requests: Value) -> mlua::Result<Table> {
    let not_a_list =
        || error("http.request_all: give a list of requests, such as { { url = … }, { url = … } }");
    let requests = requests
        .as_table()
        .filter(|list| list.pairs::<Value, Value>().count() == list.raw_len())
        .ok_or_else(not_a_list)?;
    let mut exchanges = Vec::new();
    for position in 1..=requests.raw_len() {
        let options = requests.raw_get(position).map_err(|_| not_a_list())?;
        exchanges.push(read_exchange(lua, REQUEST_ALL, &options)?);
    }
    let responses = values::new_array(lua)?;
    for response in http::send_all(&exchanges).or_raise(REQUEST_ALL)? {
        responses.raw_push(match response.or_raise(REQUEST) {
            Ok(response) => describe(lua, response)?,
            Err(cause) => lua.create_table_from([("error", Value::Error(cause.into()))])?,
        })?;
    }
    Ok(responses)
}

fn read_exchange(lua: &Lua, operation: &'static str, options: &Table) -> mlua::Result<Exchange> {
    let options = Options::new(operation, options, &OPTIONS)?;
    let method = options.text("method")?;
    let mut address = options
        .text("url")?
        .ok_or_else(|| error(format!("{operation}: `url` is required")))?;
    if let Some(fields) = options.get("query", "a table by name")? {
        add_query(&mut address, &url::encode_query(lua, fields)?.to_str()?);
    }
    let (mut headers, mut body) = (options.text_by_name("headers")?, options.bytes("body")?);
    let json = options.get::<Value>("json", "")?;
    if let Some(value) = &json {
        if body.is_some() {
            return Err(error(format!(
                "{operation}: give `body` or `json`, not both"
            )));
        }
        body = Some(values::to_bytes(lua, value, Format::StrictJson)?);
        if !(headers.iter()).any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
            headers.push(("content-type".into(), "application/json".into()));
        }
    }
    let usual_method = if json.is_some() { "POST" } else { "GET" };
    Ok(Exchange {
        request: Request {
            method: method.unwrap_or_else(|| usual_method.into()),
            url: address,
            headers,
            body,
            timeout_ms: options.timeout_ms()?,
        },
        follow_redirects: options.flag("redirects")?.unwrap_or(true),
        save_to: options.text("save")?,
    })
}

fn add_query(address: &mut String, query: &str) {
    // A fragment is never sent, and would hide what came after it.
    address.truncate(address.find('#').unwrap_or(address.len()));
    if !query.is_empty() && !address.ends_with(['?', '&']) {
        address.push(if address.contains('?') { '&' } else { '?' });
    }
    address.push_str(query);
}

fn describe(lua: &Lua, response: Response) -> mlua::Result<Table> {
    let (joined, lists) = (lua.create_table()?, lua.create_table()?);
    for same_name in response.headers.chunk_by(|(a, _), (b, _)| a == b) {
        let name = same_name[0].0.as_str();
        let values = Vec::from_iter(same_name.iter().map(|(_, value)| &value[..]));
        joined.raw_set(name, lua.create_string(values.join(&b", "[..]))?)?;
        lists.raw_set(
            name,
            lua.create_sequence_from(values.into_iter().map(BString::from))?,
        )?;
    }
    let result = lua.create_table_from([("status", response.status)])?;
    result.raw_set("headers", joined)?;
    result.raw_set("header_lists", lists)?;
    result.raw_set("body", lua.create_string(response.body)?)?;
    result.raw_set("saved", response.saved)?;
    Ok(result)
}
