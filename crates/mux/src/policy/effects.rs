//! What an agent's call would do to a page that the person is using.
//!
//! What is not listed counts as an action, so a method that a newer Chrome adds never reaches the person's page.

use memchr::memmem;

use crate::wire::object::Object;

/// A script's text comes first in its params, and may be followed by megabytes of data.
const SCRIPT_HEAD_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It only reads, or it is part of what a client must do for a page to load and run at all.
    None,
    /// It would distract the person, but means the same whatever they do.
    Distraction,
    /// It changes the page's size. A client does that to each new page.
    Resize,
    /// It is a script of a library's own, such as the search for an element with which each action begins.
    Search,
    /// It is any other script, which may do anything.
    Script,
    /// It lets go of a key, a button or a touch.
    Release,
    /// It is input, a navigation, or another change to a page.
    Action,
}

/// The scripts of the stock libraries that tabmux must tell from any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KnownScript {
    /// Playwright or Puppeteer loads its own code into a document. Each remembers a failure for good.
    Library,
    /// Playwright is about to click, and has the page swallow any click on another element.
    BeginGuard,
    EndGuard,
    /// Playwright fills a file input with files that are in the script's arguments.
    Upload,
    /// Any other step of one of Playwright's actions.
    Step,
}

pub(crate) fn effect_of(method: &str, params: &[u8]) -> Effect {
    match method {
        "Runtime.evaluate" | "Runtime.callFunctionOn" => match known_script(method, params) {
            Some(KnownScript::Library | KnownScript::EndGuard) => Effect::None,
            Some(KnownScript::BeginGuard | KnownScript::Step) if !acts_by_itself(params) => {
                Effect::Search
            }
            None if is_puppeteers_own(params) => Effect::Search,
            _ => Effect::Script,
        },
        "Input.dispatchMouseEvent" | "Input.dispatchKeyEvent" | "Input.dispatchTouchEvent" => {
            let kind: Option<String> = Object::parse_or_empty(params).get("type");
            match kind.as_deref() {
                Some("mouseReleased" | "keyUp" | "touchEnd") => Effect::Release,
                _ => Effect::Action,
            }
        }
        "Target.createTarget"
        | "Target.activateTarget"
        | "Page.bringToFront"
        | "Page.captureScreenshot"
        | "Page.captureSnapshot"
        | "Page.printToPDF" => Effect::Distraction,
        "Emulation.setDeviceMetricsOverride"
        | "Emulation.clearDeviceMetricsOverride"
        | "Emulation.setVisibleSize"
        | "Emulation.setPageScaleFactor"
        | "Browser.setWindowBounds"
        | "Browser.setContentsSize" => Effect::Resize,
        _ if has_no_effect(method) => Effect::None,
        _ => Effect::Action,
    }
}

pub(crate) fn is_script(method: &str) -> bool {
    matches!(method, "Runtime.evaluate" | "Runtime.callFunctionOn")
}

/// Whether the call tells an agent how a page is now, or puts another in its place.
pub(crate) fn is_look(method: &str, params: &[u8]) -> bool {
    if is_script(method) {
        return effect_of(method, params) != Effect::None;
    }
    let starts = [
        "DOM.get",
        "DOM.query",
        "DOMSnapshot.capture",
        "Accessibility.get",
        "Page.capture",
    ];
    matches!(method, "Page.navigate" | "Page.reload")
        || starts.iter().any(|start| method.starts_with(start))
}

pub(crate) fn is_playwrights(method: &str, params: &[u8]) -> bool {
    is_script(method) && script_has(params, "utilityScript")
}

fn script_has(params: &[u8], text: &str) -> bool {
    let head = &params[..params.len().min(SCRIPT_HEAD_BYTES)];
    memmem::find(head, text.as_bytes()).is_some()
}

/// Whether a step of Playwright's is the whole of its action, with no input to follow.
fn acts_by_itself(params: &[u8]) -> bool {
    script_has(params, ".dispatchEvent(") || script_has(params, ".selectOptions(")
}

/// Puppeteer ends each script with the place in the source that it came from.
fn is_puppeteers_own(params: &[u8]) -> bool {
    let is_from_library =
        script_has(params, "puppeteer-core%2F") || script_has(params, "puppeteer-core%5C");
    script_has(params, "sourceURL=pptr:") && is_from_library && !acts_by_itself(params)
}

/// Goes by the script's text, so an agent could pass its own off as one of these. That gains it nothing that it could
/// not have arranged before the person took control.
pub(crate) fn known_script(method: &str, params: &[u8]) -> Option<KnownScript> {
    let has = |text: &str| script_has(params, text);
    if method == "Runtime.evaluate" {
        let is_library = params.len() > SCRIPT_HEAD_BYTES && has("const module = {};");
        return is_library.then_some(KnownScript::Library);
    }
    if has("h.stop()") && (has("(h) => h.stop()") || has("h => h.stop()")) {
        Some(KnownScript::EndGuard)
    } else if has("function addPageBinding(")
        || (has("return document;") && only_gives_document(params))
    {
        Some(KnownScript::Library)
    } else if !has("injected") {
        None
    } else if has("injected.setupHitTargetInterceptor(") {
        Some(KnownScript::BeginGuard)
    } else if has("injected.setInputFiles(") {
        Some(KnownScript::Upload)
    } else {
        Some(KnownScript::Step)
    }
}

/// Puppeteer asks each document for itself once. A comment that names the caller follows the function.
fn only_gives_document(params: &[u8]) -> bool {
    let function: String = Object::parse_or_empty(params)
        .get("functionDeclaration")
        .unwrap_or_default();
    let code = function.split("//#").next().unwrap_or_default();
    code.split_whitespace()
        .eq(["()", "=>", "{", "return", "document;", "}"])
}

fn has_no_effect(method: &str) -> bool {
    let (domain, name) = method.split_once('.').unwrap_or_default();
    let only_reads = READING_VERBS.iter().any(|verb| name.starts_with(verb));
    if only_reads || name == "enable" || name == "disable" {
        return true;
    }
    match domain {
        "Fetch" | "IO" | "Log" | "Profiler" | "Security" | "Tabmux" | "Tracing" => true,
        "Network" => !name.contains("Cookie") && name != "replayXHR",
        "Emulation" => !matches!(name, "setScriptExecutionDisabled" | "setVirtualTimePolicy"),
        _ => SETTINGS.contains(&method),
    }
}

const READING_VERBS: [&str; 7] = [
    "describe", "get", "query", "release", "request", "resolve", "search",
];

const SETTINGS: &[&str] = &[
    "Browser.cancelDownload",
    "Browser.close",
    "Browser.grantPermissions",
    "Browser.setDownloadBehavior",
    "Browser.setPermission",
    "Debugger.resume",
    "Debugger.setAsyncCallStackDepth",
    "Debugger.setSkipAllPauses",
    "Input.setInterceptDrags",
    "Page.addScriptToEvaluateOnNewDocument",
    "Page.createIsolatedWorld",
    "Page.removeScriptToEvaluateOnNewDocument",
    "Page.screencastFrameAck",
    "Page.setBypassCSP",
    "Page.setDownloadBehavior",
    "Page.setFontFamilies",
    "Page.setInterceptFileChooserDialog",
    "Page.setLifecycleEventsEnabled",
    "Page.startScreencast",
    "Page.stopScreencast",
    "Runtime.addBinding",
    "Runtime.awaitPromise",
    "Runtime.discardConsoleEntries",
    "Runtime.removeBinding",
    "Runtime.runIfWaitingForDebugger",
    "Target.attachToBrowserTarget",
    "Target.attachToTarget",
    "Target.createBrowserContext",
    "Target.detachFromTarget",
    "Target.setAutoAttach",
    "Target.setDiscoverTargets",
];

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_has_no_effect_only_if_it_is_known_to_have_none() {
        let library = format!("(() => {{ const module = {{}}; {} }})()", " ".repeat(5000));
        let script = |text: &str| json!({"functionDeclaration": text});
        let cases = [
            ("Page.enable", json!({}), Effect::None),
            ("DOM.getDocument", json!({}), Effect::None),
            ("Fetch.continueRequest", json!({}), Effect::None),
            ("Runtime.runIfWaitingForDebugger", json!({}), Effect::None),
            (
                "Runtime.evaluate",
                json!({"expression": library}),
                Effect::None,
            ),
            (
                "Runtime.evaluate",
                json!({"expression": "const module = {}; a.focus()"}),
                Effect::Script,
            ),
            (
                "Runtime.callFunctionOn",
                script("(h) => h.stop()"),
                Effect::None,
            ),
            (
                "Runtime.callFunctionOn",
                script("(a) => search.stop()"),
                Effect::Script,
            ),
            (
                "Runtime.callFunctionOn",
                script("injected.setupHitTargetInterceptor()"),
                Effect::Search,
            ),
            (
                "Runtime.callFunctionOn",
                script("injected.dispatchEvent(node)"),
                Effect::Script,
            ),
            (
                "Runtime.callFunctionOn",
                script("f //# sourceURL=pptr:evaluate;puppeteer-core%2Fa.js"),
                Effect::Search,
            ),
            (
                "Runtime.callFunctionOn",
                script("f //# sourceURL=pptr:evaluate;mine.js"),
                Effect::Script,
            ),
            (
                "Runtime.callFunctionOn",
                script("() => {\n  return document;\n}\n//# sourceURL=x"),
                Effect::None,
            ),
            (
                "Runtime.callFunctionOn",
                script("() => { a.click(); return document; }"),
                Effect::Script,
            ),
            ("Target.createTarget", json!({}), Effect::Distraction),
            (
                "Emulation.setDeviceMetricsOverride",
                json!({}),
                Effect::Resize,
            ),
            (
                "Input.dispatchKeyEvent",
                json!({"type": "keyUp"}),
                Effect::Release,
            ),
            (
                "Input.dispatchKeyEvent",
                json!({"type": "keyDown"}),
                Effect::Action,
            ),
            ("Input.insertText", json!({}), Effect::Action),
            ("DOM.focus", json!({}), Effect::Action),
            ("Network.clearBrowserCookies", json!({}), Effect::Action),
            ("Target.closeTarget", json!({}), Effect::Action),
            ("Page.somethingNew", json!({}), Effect::Action),
        ];
        for (method, params, expected) in cases {
            let effect = effect_of(method, params.to_string().as_bytes());
            assert_eq!(effect, expected, "{method} {params}");
        }
    }
}
