//! A script's request: checking it, and changing it as redirects ask.

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RANGE};
use url::Url;

use crate::sandbox::Fault;
use crate::sandbox::gate::network::{Destination, Reachable};
use crate::sandbox::wit::http::Request;

const MAX_HEAD_BYTES: usize = 64 * 1024;
const MAX_URL_BYTES: usize = 16 * 1024;
const MAX_HEADERS: usize = 100;
/// The longest name that DNS allows, with its final dot.
const MAX_HOST_BYTES: usize = 254;
/// With these a request could reach a host that was not checked, or hide a second request.
const CLIENTS_OWN: [&str; 7] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "te",
    "trailer",
];
/// Any other header may be a credential, whatever its name.
const SAFE_FOR_OTHER_ORIGINS: [&str; 4] =
    ["accept", "accept-language", "content-type", "user-agent"];

pub(super) struct Outgoing {
    url: Url,
    method: Method,
    headers: HeaderMap,
    body: Option<Bytes>,
}

pub(super) fn head_length(request: &Request) -> usize {
    let headers = request
        .headers
        .iter()
        .map(|(name, value)| name.len() + value.len() + 1);
    request.method.len() + request.url.len() + headers.sum::<usize>()
}

fn parse_url(base: Option<&Url>, text: &str) -> Result<Url, String> {
    if text.len() > MAX_URL_BYTES {
        return Err(format!("it is longer than {MAX_URL_BYTES} bytes"));
    }
    let url = Url::options()
        .base_url(base)
        .parse(text)
        .map_err(|cause| cause.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("it must start with http:// or https://".into());
    }
    if url
        .host_str()
        .is_some_and(|host| host.len() > MAX_HOST_BYTES)
    {
        return Err("its host name is too long".into());
    }
    Ok(url)
}

fn parse_method(text: &str) -> Result<Method, Fault> {
    match Method::from_bytes(text.to_ascii_uppercase().as_bytes()) {
        // One opens a tunnel, and the other echoes the secret headers.
        Ok(method @ (Method::CONNECT | Method::TRACE)) => Err(Fault::invalid(format!(
            "the method {method} cannot be used"
        ))),
        Ok(method) => Ok(method),
        Err(_) => Err(Fault::invalid("`method` is not an HTTP method")),
    }
}

fn parse_header((name, value): &(String, String)) -> Result<(HeaderName, HeaderValue), Fault> {
    let invalid = |problem| Fault::invalid(format!("the header `{name:.200}` {problem}"));
    let name =
        HeaderName::try_from(name).map_err(|_| invalid("has a name that HTTP does not allow"))?;
    if CLIENTS_OWN.contains(&name.as_str()) {
        return Err(invalid("is set by the host"));
    }
    let value = HeaderValue::from_bytes(value.as_bytes())
        .map_err(|_| invalid("holds a control character"))?;
    Ok((name, value))
}

impl Outgoing {
    pub fn new(request: Request) -> Result<Self, Fault> {
        if request.headers.len() > MAX_HEADERS || head_length(&request) > MAX_HEAD_BYTES {
            return Err(Fault::invalid(format!(
                "a request may have {MAX_HEADERS} headers, and {MAX_HEAD_BYTES} bytes before its body"
            )));
        }
        let mut url = parse_url(None, &request.url)
            .map_err(|cause| Fault::invalid(format!("`url` is not valid: {cause}")))?;
        if url.authority().contains('@') {
            return Err(Fault::invalid(
                "`url` cannot hold a user or password; send an Authorization header",
            ));
        }
        url.set_fragment(None);
        Ok(Self {
            url,
            method: parse_method(&request.method)?,
            headers: request
                .headers
                .iter()
                .map(parse_header)
                .collect::<Result<_, _>>()?,
            body: request.body.map(Bytes::from),
        })
    }

    pub fn destination(&self) -> Result<Destination, Fault> {
        Destination::of(&self.method, &self.url, &self.headers)
    }

    pub fn asks_for_whole_body(&self) -> bool {
        self.method != Method::HEAD && !self.headers.contains_key(RANGE)
    }

    pub fn body_length(&self) -> usize {
        self.body.as_ref().map_or(0, Bytes::len)
    }

    pub fn to_request(&self, to: &Reachable) -> reqwest::Request {
        let mut request = reqwest::Request::new(self.method.clone(), to.url().clone());
        *request.headers_mut() = self.headers.clone();
        *request.body_mut() = self.body.clone().map(Into::into);
        // The client leaves it out, and many servers then answer 411.
        if self.body_length() == 0
            && matches!(self.method, Method::POST | Method::PUT | Method::PATCH)
        {
            request.headers_mut().insert(CONTENT_LENGTH, 0.into());
        }
        request
    }

    pub fn redirect(&mut self, status: u16, location: &str) -> Result<(), String> {
        let next = parse_url(Some(&self.url), location)
            .map_err(|cause| format!("the redirect's address is not valid: {cause}"))?;
        if next.origin() != self.url.origin() {
            let kept = self
                .headers
                .iter()
                .filter(|(name, _)| SAFE_FOR_OTHER_ORIGINS.contains(&name.as_str()));
            self.headers = kept
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
        }
        let becomes_get = match status {
            301 | 302 => self.method == Method::POST,
            303 => self.method != Method::HEAD,
            _ => false,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, None);
            self.headers.remove(CONTENT_TYPE);
        }
        self.url = next;
        Ok(())
    }
}
