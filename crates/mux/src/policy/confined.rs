//! The allow-list for the everyday Chrome, where the jar, the clipboard and the files are the person's.

use super::{
    Handler,
    Rule::{self, Absorbed, Refused, Scoped},
    SessionKind,
};

pub(super) const NOT_HERE: &str = "`mine` is the person's own Chrome, and this would reach past the lease's tabs. \
                        A private jar serves it, with the logins that it needs: `tabmux up --sites HOST --from mine`";

/// `None` leaves the method to the ordinary table.
pub(super) fn rule(method: &str, session: SessionKind) -> Option<Rule> {
    let on_browser = session == SessionKind::Browser;
    let rule = match method {
        "Storage.getCookies" | "Network.getAllCookies" | "Network.getCookies" => {
            Scoped(Handler::GetOwnCookies)
        }
        "Browser.resetPermissions" | "Security.enable" | "Security.disable" => Absorbed,
        "Target.createBrowserContext" => Refused(NOT_HERE),
        // A file that the person has picked in a lent tab would give its path away.
        "DOM.getFileInfo" => Refused(NOT_HERE),
        _ if on_browser && method.starts_with("Fetch.") => {
            Refused("in `mine`, intercept on a page's session")
        }
        "Fetch.fulfillRequest" | "Fetch.continueResponse" => {
            Scoped(Handler::ForwardUnlessSettingCookies)
        }
        "Target.setAutoAttach" if !on_browser => Scoped(Handler::AutoAttachWithinPage),
        "Page.close" if !on_browser => Scoped(Handler::CloseOwnPage),
        "Input.dispatchKeyEvent"
        | "Input.dispatchMouseEvent"
        | "Input.emulateTouchFromMouseEvent"
            if !on_browser =>
        {
            Scoped(Handler::ForwardUnlessClipboard)
        }
        _ if stays_in_tab(method) => return None,
        _ => Refused(NOT_HERE),
    };
    Some(rule)
}

fn stays_in_tab(method: &str) -> bool {
    let (domain, name) = method.split_once('.').unwrap_or_default();
    let names = match domain {
        "Browser" => BROWSER,
        "Network" => NETWORK,
        "Page" => PAGE,
        "Storage" => &["getStorageKey", "getStorageKeyForFrame"],
        "Tabmux" => &["ask"],
        _ => return DOMAINS.contains(&domain),
    };
    names.contains(&name)
}

/// Nothing in these reaches past the tab, but for what [`rule`] and the ordinary table catch.
const DOMAINS: &[&str] = &[
    "Accessibility",
    "Animation",
    "Audits",
    "CSS",
    "Console",
    "DOM",
    "DOMDebugger",
    "DOMSnapshot",
    "Debugger",
    "DeviceOrientation",
    "Emulation",
    "Fetch",
    "IO",
    "Input",
    "Inspector",
    "LayerTree",
    "Log",
    "Overlay",
    "Performance",
    "PerformanceTimeline",
    "Profiler",
    "Runtime",
    "Target",
    "WebMCP",
];

const BROWSER: &[&str] = &[
    "cancelDownload",
    "close",
    "getVersion",
    "getWindowBounds",
    "getWindowForTarget",
    "setContentsSize",
    "setDownloadBehavior",
    "setWindowBounds",
];

const NETWORK: &[&str] = &[
    "configureDurableMessages",
    "disable",
    "emulateNetworkConditions",
    "emulateNetworkConditionsByRule",
    "enable",
    "getRequestPostData",
    "getResponseBody",
    "getSecurityIsolationStatus",
    "overrideNetworkState",
    "searchInResponseBody",
    "setAttachDebugStack",
    "setBlockedURLs",
    "setBypassServiceWorker",
    "setCacheDisabled",
    "setExtraHTTPHeaders",
    "setUserAgentOverride",
    "streamResourceContent",
];

const PAGE: &[&str] = &[
    "addScriptToEvaluateOnNewDocument",
    "bringToFront",
    "captureScreenshot",
    "captureSnapshot",
    "createIsolatedWorld",
    "disable",
    "enable",
    "getAppManifest",
    "getFrameTree",
    "getLayoutMetrics",
    "getNavigationHistory",
    "getResourceContent",
    "getResourceTree",
    "handleJavaScriptDialog",
    "navigate",
    "navigateToHistoryEntry",
    "printToPDF",
    "reload",
    "removeScriptToEvaluateOnNewDocument",
    "screencastFrameAck",
    "searchInResource",
    "setBypassCSP",
    "setDocumentContent",
    "setDownloadBehavior",
    "setFontFamilies",
    "setFontSizes",
    "setInterceptFileChooserDialog",
    "setLifecycleEventsEnabled",
    "setPrerenderingAllowed",
    "startScreencast",
    "stopLoading",
    "stopScreencast",
];
