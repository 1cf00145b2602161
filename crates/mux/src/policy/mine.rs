//! The allow-list for the everyday Chrome, where the jar, the clipboard and the files are the person's.

use super::Rule::{self, Absorbed, Refused, Scoped};
use crate::Mux;

/// Nothing in these reaches past the tab, but for what [`rule`] names.
#[rustfmt::skip]
const DOMAINS: [&str; 24] = [
    "Accessibility", "Animation", "Audits", "CSS", "Console", "DOM", "DOMDebugger", "DOMSnapshot", "Debugger",
    "DeviceOrientation", "Emulation", "Fetch", "IO", "Input", "Inspector", "LayerTree", "Log", "Overlay", "Performance",
    "PerformanceTimeline", "Profiler", "Runtime", "Target", "WebMCP",
];

#[rustfmt::skip]
const METHODS: [(&str, &[&str]); 5] = [
    ("Browser", &[
        "getVersion", "close", "setDownloadBehavior", "cancelDownload", "getWindowForTarget", "getWindowBounds",
        "setWindowBounds", "setContentsSize",
    ]),
    ("Network", &[
        "enable", "disable", "getResponseBody", "getRequestPostData", "searchInResponseBody", "streamResourceContent",
        "setExtraHTTPHeaders", "setUserAgentOverride", "setCacheDisabled", "setBypassServiceWorker", "setBlockedURLs",
        "setAttachDebugStack", "emulateNetworkConditions", "emulateNetworkConditionsByRule", "overrideNetworkState",
        "getSecurityIsolationStatus", "configureDurableMessages",
    ]),
    ("Page", &[
        "enable", "disable", "navigate", "reload", "stopLoading", "getNavigationHistory", "navigateToHistoryEntry",
        "getFrameTree", "getResourceTree", "getResourceContent", "searchInResource", "getLayoutMetrics", "getAppManifest",
        "captureScreenshot", "captureSnapshot", "printToPDF", "startScreencast", "stopScreencast", "screencastFrameAck",
        "addScriptToEvaluateOnNewDocument", "removeScriptToEvaluateOnNewDocument", "createIsolatedWorld",
        "handleJavaScriptDialog", "setLifecycleEventsEnabled", "setInterceptFileChooserDialog", "setBypassCSP",
        "setDocumentContent", "setFontFamilies", "setFontSizes", "setPrerenderingAllowed", "setDownloadBehavior",
        "bringToFront",
    ]),
    ("Tabmux", &["ask"]),
    ("Storage", &["getStorageKey", "getStorageKeyForFrame"]),
];

const NOT_HERE: &str = "`mine` is the person's own Chrome, and this would reach past the lease's tabs. \
                        A private jar serves it, with the logins that it needs: `tabmux up --sites HOST --from mine`";

pub(super) fn rule(method: &str, on_browser: bool) -> Rule {
    let (domain, name) = method.split_once('.').unwrap_or_default();
    match method {
        "Storage.getCookies" | "Network.getAllCookies" | "Network.getCookies" => {
            Scoped(Mux::get_own_cookies)
        }
        "Browser.resetPermissions" | "Security.enable" | "Security.disable" => Absorbed,
        "Target.createBrowserContext" => Refused(NOT_HERE),
        _ if on_browser && domain == "Fetch" => Refused("in `mine`, intercept on a page's session"),
        "DOM.setFileInputFiles" | "DOM.getFileInfo" => Refused(
            "in `mine` no file is read by its path. Pass its content, as Playwright's setInputFiles can with a buffer",
        ),
        "Target.setAutoAttach" if !on_browser => Scoped(Mux::auto_attach_within_page),
        "Page.close" if !on_browser => Scoped(Mux::close_own_page),
        "Input.dispatchKeyEvent"
        | "Input.dispatchMouseEvent"
        | "Input.emulateTouchFromMouseEvent"
            if !on_browser =>
        {
            Scoped(Mux::forward_unless_clipboard)
        }
        "Fetch.fulfillRequest" | "Fetch.continueResponse" => {
            Scoped(Mux::forward_unless_setting_cookies)
        }
        _ if DOMAINS.contains(&domain)
            || METHODS
                .iter()
                .any(|(its, names)| *its == domain && names.contains(&name)) =>
        {
            super::rule(method, on_browser)
        }
        _ => Refused(NOT_HERE),
    }
}
