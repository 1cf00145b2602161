//! Whether Chrome is sure to take all of a login, so that the result can be told before it has.
//!
//! These rules are narrower than Chrome's own. A login that fails one is set first, and the result tells what Chrome said.

use tabmux_logins::{Cookie, Site};

use crate::{login_data::LoginData, sources::Source, storage::OriginStorage};

/// Past 180 for one domain, Chrome throws cookies out.
const MOST_COOKIES: usize = 150;
const LONGEST_COOKIE: usize = 4000;
const LONGEST_PATH: usize = 1000;
const MOST_LOCAL_STORAGE_BYTES: usize = 5_000_000;

pub fn is_sure_to_be_taken(data: &LoginData, source: &Source) -> bool {
    let is_from_chrome = !matches!(source, Source::File(_) | Source::Firefox(_));
    let is_sure = |storage: &OriginStorage| {
        storage.local_storage_bytes() <= MOST_LOCAL_STORAGE_BYTES
            && (is_from_chrome || storage.indexed_db.is_empty())
    };
    let cookies = &data.cookies.cookies;
    cookies.len() <= MOST_COOKIES
        && cookies.iter().all(is_ordinary)
        && data.storage.iter().all(is_sure)
}

fn is_ordinary(cookie: &Cookie) -> bool {
    let is_plain = |text: &str| {
        text.bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b';')
    };
    let has_plain_text = is_plain(&cookie.name)
        && is_plain(&cookie.value)
        && !cookie.name.is_empty()
        && !cookie.name.contains('=')
        && cookie.name.len() + cookie.value.len() <= LONGEST_COOKIE;
    // Chrome would tidy a path that has any other character.
    let is_in_path = |c: char| c.is_ascii_alphanumeric() || "/-_".contains(c);
    let has_plain_path = cookie.path.starts_with('/')
        && cookie.path.len() <= LONGEST_PATH
        && cookie.path.chars().all(is_in_path);
    let has_fitting_scheme = if cookie.secure {
        cookie.source_scheme != "NonSecure"
    } else {
        cookie.same_site.as_deref() != Some("None")
    };
    has_plain_text
        && has_plain_path
        && has_fitting_scheme
        && cookie.partition_key.is_none()
        && has_plain_domain(cookie)
        && keeps_its_prefix(cookie)
}

fn has_plain_domain(cookie: &Cookie) -> bool {
    let shared_with = cookie.domain.strip_prefix('.');
    let host = shared_with.unwrap_or(&cookie.domain);
    let Ok(site) = host.parse::<Site>() else {
        return false;
    };
    site.as_str() == host && (shared_with.is_none() || site.covers(&format!("any.{host}")))
}

fn keeps_its_prefix(cookie: &Cookie) -> bool {
    let name = cookie.name.to_ascii_lowercase();
    if name.starts_with("__http-") || name.starts_with("__host-http-") {
        return false;
    }
    if name.starts_with("__host-") {
        return cookie.secure && cookie.path == "/" && !cookie.domain.starts_with('.');
    }
    cookie.secure || !name.starts_with("__secure-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_that_chrome_might_refuse_is_not_ordinary() {
        for (domain, path, name, value, expected) in [
            (".a.test", "/app", "id", "x=1", true),
            ("localhost", "/", "id", "", true),
            (".localhost", "/", "id", "x", false),
            (".co.uk", "/", "id", "x", false),
            ("a.test", "app", "id", "x", false),
            ("a.test", "/", "", "x", false),
            ("a.test", "/", "id", "x;y", false),
            ("a.test", "/", "__Host-id", "x", false),
            ("a.test", "/", "__secure-id", "x", false),
        ] {
            let cookie = Cookie::plain(domain, path, name, value);
            assert_eq!(
                is_ordinary(&cookie),
                expected,
                "{domain} {path} {name} {value}"
            );
        }
    }
}
