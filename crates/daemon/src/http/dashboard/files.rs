//! The dashboard's files, which are part of the program.

const SCRIPT: &str = "text/javascript";
const STYLE: &str = "text/css";

macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        (
            concat!("/dashboard/", $name),
            $media_type,
            include_str!(concat!("../../../assets/dashboard/", $name)),
        )
    };
}

/// Each file has a path, a media type and a text.
pub const ALL: &[(&str, &str, &str)] = &[
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("../../../assets/dashboard/index.html"),
    ),
    asset!("icon.svg", "image/svg+xml"),
    asset!("style.css", STYLE),
    asset!("live/style.css", STYLE),
    asset!("actions.js", SCRIPT),
    asset!("agents.js", SCRIPT),
    asset!("api.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("history.js", SCRIPT),
    asset!("live/connection.js", SCRIPT),
    asset!("live/helping.js", SCRIPT),
    asset!("live/input.js", SCRIPT),
    asset!("live/keys.js", SCRIPT),
    asset!("live/mouse.js", SCRIPT),
    asset!("live/picture.js", SCRIPT),
    asset!("live/questions.js", SCRIPT),
    asset!("live/session.js", SCRIPT),
    asset!("live/touch.js", SCRIPT),
    asset!("live/view.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("prompts.js", SCRIPT),
    asset!("state.js", SCRIPT),
    asset!("sync.js", SCRIPT),
    asset!("thumbnails.js", SCRIPT),
    asset!("timers.js", SCRIPT),
    asset!("views/agent.js", SCRIPT),
    asset!("views/app.js", SCRIPT),
    asset!("views/browsers.js", SCRIPT),
    asset!("views/events.js", SCRIPT),
    asset!("views/history.js", SCRIPT),
    asset!("views/prompt.js", SCRIPT),
    asset!("views/sessions.js", SCRIPT),
    asset!("words.js", SCRIPT),
];
