//! Playwright's storage state.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::error::Category;
use tabmux_logins::{Cookie, PartitionKey};
use url::Url;

use super::Fault;
use crate::{
    login_data::LoginData,
    storage::{Database, Item, OriginStorage, origin_of},
};

#[derive(Deserialize)]
struct State {
    cookies: Option<Vec<StateCookie>>,
    origins: Option<Vec<StateOrigin>>,
}

#[derive(Deserialize)]
#[serde(try_from = "Fields")]
struct StateCookie(Cookie);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    name: String,
    value: String,
    domain: Option<String>,
    /// A file that was written by hand may have this, in place of a domain.
    url: Option<String>,
    path: Option<String>,
    expires: Option<f64>,
    #[serde(default)]
    http_only: bool,
    #[serde(default)]
    secure: bool,
    same_site: Option<String>,
    partition_key: Option<String>,
    #[serde(rename = "_crHasCrossSiteAncestor")]
    has_cross_site_ancestor: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StateOrigin {
    origin: String,
    #[serde(default)]
    local_storage: Vec<Item>,
    #[serde(default, rename = "indexedDB")]
    indexed_db: Vec<Database>,
    #[serde(default)]
    opfs: Vec<IgnoredAny>,
}

pub(super) fn parse(text: &str) -> Result<LoginData, Fault> {
    let state: State = serde_json::from_str(text).map_err(|error| explain(&error))?;
    if state.cookies.is_none() && state.origins.is_none() {
        return Err(Fault {
            line: 1,
            why: "it has neither \"cookies\" nor \"origins\"".to_owned(),
        });
    }
    let mut storage = Vec::new();
    for given in state.origins.unwrap_or_default() {
        // Playwright also notes origins such as `file://`, which are no site's.
        let Some(origin) = origin_of(&given.origin) else {
            continue;
        };
        let mut left_out = Vec::new();
        if !given.opfs.is_empty() {
            left_out.push("the files of its private file system".to_owned());
        }
        storage.push(OriginStorage {
            origin,
            local_storage: given.local_storage,
            indexed_db: given.indexed_db,
            left_out,
        });
    }
    let cookies = state.cookies.unwrap_or_default().into_iter();
    Ok(LoginData::new(
        cookies.map(|cookie| cookie.0).collect(),
        storage,
    ))
}

impl TryFrom<Fields> for StateCookie {
    type Error = &'static str;

    fn try_from(fields: Fields) -> Result<Self, Self::Error> {
        let url = fields.url.and_then(|url| Url::parse(&url).ok());
        let host = url.as_ref().and_then(Url::host_str);
        let domain = fields
            .domain
            .as_deref()
            .or(host)
            .ok_or("missing field `domain`")?;
        let path = fields.path.as_deref().unwrap_or("/");
        // No cookie has spaces around these, and a value that was pasted may.
        let name = fields.name.trim();
        let value = fields.value.trim();
        let mut cookie = Cookie::plain(domain.trim(), path.trim(), name, value);
        if let Some(expires) = fields.expires
            && expires > 0.0
        {
            cookie.expires = expires;
        }
        cookie.http_only = fields.http_only;
        cookie.secure = fields.secure || url.is_some_and(|url| url.scheme() == "https");
        let same_site = fields.same_site.unwrap_or_default().to_ascii_lowercase();
        cookie.same_site = match same_site.as_str() {
            "strict" => Some("Strict".to_owned()),
            "lax" => Some("Lax".to_owned()),
            "none" if cookie.secure => Some("None".to_owned()),
            // From Firefox and WebKit, Playwright gives None for "not set". Chrome rejects that unless it is secure.
            "none" | "" => None,
            _ => return Err("a bad sameSite, expected Strict, Lax or None"),
        };
        if let Some(top_level_site) = fields.partition_key {
            cookie.partition_key = Some(PartitionKey {
                top_level_site,
                has_cross_site_ancestor: fields.has_cross_site_ancestor.unwrap_or(true),
            });
        }
        Ok(Self(cookie))
    }
}

/// serde's message quotes what it has found, which may be a cookie's value. Only what it had expected is kept.
fn explain(error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let message = message
        .rsplit_once(" at line ")
        .map_or("", |(before, _)| before);
    let why = match (error.classify(), message.rsplit_once(", expected ")) {
        (Category::Eof, _) => "the JSON ends too soon".to_owned(),
        (Category::Syntax, _) => format!("it is not valid JSON ({message})"),
        (_, Some((_, expected))) => format!("expected {}", in_plain_words(expected)),
        _ if message.starts_with("missing field") || message.starts_with("duplicate field") => {
            message.to_owned()
        }
        _ => "it is not a storage state".to_owned(),
    };
    Fault {
        line: error.line().max(1),
        why: format!("{why}, at column {}", error.column()),
    }
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "f64" | "u64" => "a number",
        "a sequence" => "a list",
        _ if expected.starts_with("struct") => "an object",
        _ => expected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_names_its_line_and_what_was_expected() {
        for (member, cause) in [
            (
                r#""cookies": [{"name": "a", "value": "b", "expires": "x, expected y"}]"#,
                "expected a number",
            ),
            (
                r#""cookies": [{"name": "a", "value": "b"}]"#,
                "missing field `domain`",
            ),
            (r#""cookies": ["a=b"]"#, "expected an object"),
            (
                r#""origins": [{"origin": "x", "localStorage": [{"name": "a", "value": 1}]}]"#,
                "expected a string",
            ),
            (r#""cookies": [,]"#, "not valid JSON"),
        ] {
            let fault = parse(&format!("{{\n{member}\n}}")).err().unwrap();
            assert!(fault.line == 2 && fault.why.contains(cause), "{fault:?}");
        }
    }
}
