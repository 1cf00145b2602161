//! Takes the cookies out of network events.

use serde_json::value::{RawValue, to_raw_value};

use crate::wire::{message::Message, object::Object};

fn is_cookie_header(name: &str) -> bool {
    ["cookie", "set-cookie"]
        .iter()
        .any(|header| name.trim().eq_ignore_ascii_case(header))
}

/// Whether a `HeaderEntry` is a cookie's.
pub(super) fn names_cookie(entry: &Object) -> bool {
    entry
        .get::<String>("name")
        .is_some_and(|name| is_cookie_header(&name))
}

/// The event's params without cookies, if it may have any.
pub(crate) fn scrubbed(event: &Message) -> Option<Object> {
    let of_network = ["Network.", "Fetch.", "Audits."]
        .iter()
        .any(|domain| event.method().starts_with(domain));
    (of_network && (event.mentions("ookie") || event.mentions("OOKIE")))
        .then(|| scrub(event.params()))
}

fn scrub(mut object: Object) -> Object {
    for key in object.keys() {
        if is_cookie_header(&key) || key.ends_with("eadersText") || key == "rawCookieLine" {
            object.remove(&key);
        } else if key.ends_with("Cookies") {
            object.set(&key, &[(); 0]);
        } else if let Some(inner) = object.raw(&key).and_then(scrub_inside) {
            object.set(&key, &inner);
        }
    }
    object
}

fn scrub_inside(value: &RawValue) -> Option<Box<RawValue>> {
    match value.get().as_bytes().first()? {
        b'{' => to_raw_value(&scrub(
            serde_json::from_str(value.get()).unwrap_or_default(),
        ))
        .ok(),
        b'[' => {
            let items = serde_json::from_str::<Vec<Object>>(value.get()).ok()?;
            to_raw_value(
                &items
                    .into_iter()
                    .filter(|item| !names_cookie(item))
                    .map(scrub)
                    .collect::<Vec<_>>(),
            )
            .ok()
        }
        _ => None,
    }
}
