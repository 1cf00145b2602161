//! Picks out of a trace the part that concerns the page on which it was started.
//!
//! Chrome tells in the trace which renderers that page uses, and no other lease has a page in those. Of every other
//! process, only what Chrome wrote about this page is kept.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::wire::{
    CdpError, Outcome,
    object::{Object, object},
};

const TIMELINE: &str = "disabled-by-default-devtools.timeline";
const SCREENSHOTS: &str = "disabled-by-default-devtools.screenshot";
/// Chrome writes these only for the page that is being traced.
const ABOUT_FRAMES: [&str; 4] = [
    "TracingStartedInBrowser",
    "FrameCommittedInBrowser",
    "ProcessReadyInBrowser",
    "FrameDeletedInBrowser",
];
const START: &str = r#"{"traceEvents":["#;
/// What follows the events tells of the machine and of Chrome, and of no tab.
const METADATA: &str = r#"],"metadata""#;

/// Whether a trace with these params of `Tracing.start` is JSON, and says which renderers its page uses.
pub(super) fn can_filter(params: &Object) -> bool {
    let is_one_of = |key, wanted: &str| {
        params
            .get::<String>(key)
            .is_none_or(|value| value == wanted)
    };
    let config: Object = params.get("traceConfig").unwrap_or_default();
    let mut categories: Vec<String> = config.get("includedCategories").unwrap_or_default();
    let listed: String = params.get("categories").unwrap_or_default();
    categories.extend(listed.split(',').map(str::to_owned));
    is_one_of("streamFormat", "json")
        && is_one_of("streamCompression", "none")
        && params.raw("perfettoConfig").is_none()
        && categories.iter().any(|category| category == TIMELINE)
}

/// It must see the events in their order.
#[derive(Default)]
pub(super) struct EventFilter {
    renderers: BTreeSet<i64>,
}

#[derive(Deserialize)]
struct Event<'a> {
    pid: i64,
    /// A page chooses some names, and may put into them what no Rust string can hold.
    #[serde(borrow)]
    name: &'a RawValue,
    cat: &'a str,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

impl EventFilter {
    pub(super) fn admits(&mut self, event: &RawValue) -> bool {
        let Ok(event) = serde_json::from_str::<Event>(event.get()) else {
            return false;
        };
        let name = event.name.get().trim_matches('"');
        if event.cat == TIMELINE && ABOUT_FRAMES.contains(&name) {
            self.learn_renderers(event.args);
            return true;
        }
        let is_name = event.cat == "__metadata" && matches!(name, "process_name" | "thread_name");
        is_name || event.cat == SCREENSHOTS || self.renderers.contains(&event.pid)
    }

    fn learn_renderers(&mut self, args: Option<&RawValue>) {
        let args = Object::parse_or_empty(args.map_or("", RawValue::get).as_bytes());
        let data: Object = args.get("data").unwrap_or_default();
        let frames: Vec<Object> = data.get("frames").unwrap_or_default();
        for frame in frames.iter().chain([&data]) {
            self.renderers.extend(frame.get::<i64>("processId"));
        }
    }
}

/// Filters a trace's text, which arrives in pieces that end anywhere.
pub(super) struct StreamFilter {
    events: EventFilter,
    part: Part,
    /// The start of an event whose end has not come yet.
    unread: String,
    has_written_event: bool,
}

#[derive(PartialEq, Eq)]
enum Part {
    Start,
    Events,
    Metadata,
}

impl StreamFilter {
    pub(super) fn new(events: EventFilter) -> Self {
        Self {
            events,
            part: Part::Start,
            unread: String::new(),
            has_written_event: false,
        }
    }

    /// Takes a result of `IO.read`, and gives the one for the client.
    pub(super) fn pass(&mut self, piece: Object) -> Outcome {
        let is_last = piece.flag("eof")?;
        let mut text = std::mem::take(&mut self.unread);
        text += &piece.required::<String>("data")?;

        let mut kept = String::new();
        let mut rest = text.as_str();
        if self.part == Part::Start
            && let Some(events) = rest.strip_prefix(START)
        {
            kept += START;
            rest = events;
            self.part = Part::Events;
        }
        if self.part == Part::Events {
            rest = self.pass_events(rest, &mut kept);
        }
        if self.part == Part::Metadata {
            kept += rest;
            rest = "";
        }
        self.unread = rest.to_owned();

        if is_last && self.part == Part::Events && rest.starts_with(']') {
            kept += "]}";
            self.part = Part::Metadata;
            self.unread.clear();
        }
        if is_last && self.part != Part::Metadata {
            return Err(CdpError::refused(
                "this Chrome's trace could not be told apart from other leases'; add --own for a Chrome of the lease's own",
            ));
        }
        Ok(object! {"data": kept, "eof": is_last, "base64Encoded": false})
    }

    /// Gives what follows the last whole event.
    fn pass_events<'a>(&mut self, mut rest: &'a str, kept: &mut String) -> &'a str {
        loop {
            rest = rest.trim_start_matches([',', '\n', ' ']);
            if rest.starts_with(METADATA) {
                self.part = Part::Metadata;
                return rest;
            }
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
            let Some(Ok(event)) = values.next() else {
                return rest;
            };
            rest = &rest[values.byte_offset()..];
            if self.events.admits(event) {
                *kept += if self.has_written_event { ",\n" } else { "\n" };
                *kept += event.get();
                self.has_written_event = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn event(pid: i64, cat: &str, name: &str, data: Value) -> Value {
        json!({"pid": pid, "cat": cat, "name": name, "args": {"data": data}})
    }

    #[test]
    fn only_the_pages_part_is_left_wherever_the_pieces_end() {
        let started = json!({"frames": [{"processId": 10}]});
        let events = [
            (true, event(20, "__metadata", "thread_name", json!({}))),
            (
                false,
                event(20, "__metadata", "process_labels", json!("a title")),
            ),
            (true, event(1, TIMELINE, "TracingStartedInBrowser", started)),
            (
                true,
                event(
                    10,
                    "loading",
                    "navigationStart",
                    json!("own ],\"metadata\" é"),
                ),
            ),
            (
                false,
                event(1, "navigation", "NavigationRequest", json!("another's")),
            ),
            (
                false,
                event(
                    20,
                    "blink.user_timing",
                    "ProcessReadyInBrowser",
                    json!({"processId": 20}),
                ),
            ),
            (
                false,
                event(20, "loading", "navigationStart", json!("another's")),
            ),
            (
                true,
                event(
                    1,
                    TIMELINE,
                    "FrameCommittedInBrowser",
                    json!({"processId": 11}),
                ),
            ),
            (true, event(11, TIMELINE, "RunTask", json!({}))),
            (true, event(1, SCREENSHOTS, "Screenshot", json!({}))),
        ];
        let lines: Vec<_> = events.iter().map(|(_, event)| event.to_string()).collect();
        let text = format!(
            "{START}\n{}],\"metadata\":\n{{\"a\":1}}}}",
            lines.join(",\n")
        );
        let own: Vec<_> = events
            .iter()
            .filter(|(is_own, _)| *is_own)
            .map(|(_, event)| event)
            .collect();
        let expected = json!({"traceEvents": own, "metadata": {"a": 1}});

        let characters: Vec<_> = text.chars().collect();
        for size in 1..200 {
            let mut filter = StreamFilter::new(EventFilter::default());
            let mut kept = String::new();
            for piece in characters.chunks(size).chain([&[][..]]) {
                let data = String::from_iter(piece);
                let result = filter.pass(object! {"data": data, "eof": piece.is_empty()});
                kept += &result.unwrap().get::<String>("data").unwrap();
            }
            assert_eq!(
                serde_json::from_str::<Value>(&kept).unwrap(),
                expected,
                "{size}"
            );
        }
    }

    #[test]
    fn a_text_of_another_form_is_not_passed_on() {
        let mut filter = StreamFilter::new(EventFilter::default());
        let result = filter.pass(object! {"data": "[{\"pid\":1}]", "eof": false});
        assert_eq!(result.unwrap().get::<String>("data").unwrap(), "");
        assert!(filter.pass(object! {"data": "", "eof": true}).is_err());
    }
}
