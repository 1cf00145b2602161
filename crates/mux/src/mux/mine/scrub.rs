//! Takes the cookies out of network events.

use crate::wire::{message::Message, object::Object};

/// A quick test that spares most events from being parsed.
pub(crate) fn may_hold_cookies(event: &Message) -> bool {
    let (domain, _) = event.method().split_once('.').unwrap_or_default();
    matches!(domain, "Network" | "Fetch" | "Audits")
        && (event.mentions("ookie") || event.mentions("OOKIE"))
}

/// The depth of the recursion is that of the protocol's own types, since what a page chooses is in strings.
pub(crate) fn without_cookies(mut object: Object) -> Object {
    for key in object.keys() {
        let first_byte = object
            .raw(&key)
            .and_then(|value| value.get().bytes().next());
        if is_cookie_header(&key) || key.ends_with("eadersText") || key == "rawCookieLine" {
            object.remove(&key);
        } else if key.ends_with("Cookies") {
            object.set(&key, &Vec::<Object>::new());
        } else if first_byte == Some(b'{') {
            // One that cannot be read is emptied, since it might hold a cookie.
            let inner = object.get(&key).unwrap_or_default();
            object.set(&key, &without_cookies(inner));
        } else if first_byte == Some(b'[')
            && let Some(mut items) = object.get::<Vec<Object>>(&key)
        {
            items.retain(|item| !names_cookie(item));
            let items: Vec<_> = items.into_iter().map(without_cookies).collect();
            object.set(&key, &items);
        }
    }
    object
}

/// Whether a `HeaderEntry` is a cookie's.
pub(super) fn names_cookie(entry: &Object) -> bool {
    entry
        .get::<String>("name")
        .is_some_and(|name| is_cookie_header(&name))
}

fn is_cookie_header(name: &str) -> bool {
    let name = name.trim();
    name.eq_ignore_ascii_case("cookie") || name.eq_ignore_ascii_case("set-cookie")
}
