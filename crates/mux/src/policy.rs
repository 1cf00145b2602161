//! The one table that every client message passes.
//!
//! It applies on page and worker sessions too, since Chrome lets those reach the whole browser. What is not listed
//! is refused, so a method that a newer Chrome adds to a browser-wide domain stays shut until it has been looked at.

mod mine;

use crate::{
    Mux, Request,
    mux::commands::Call,
    mux::connections::Caller,
    wire::{CdpError, object::object},
};

enum Rule {
    /// Concerns only the session's own target or jar. Forwarded with its params untouched.
    Local,
    /// The same for every lease, and harmless. Asked of the browser.
    Common,
    /// Checked, rewritten or answered by a function in `commands`.
    Scoped(fn(&mut Mux, Call) -> Result<(), CdpError>),
    /// Answered as a success, and not done.
    Absorbed,
    Refused(&'static str),
}

const BROWSER_WIDE: &str = "it would affect or show other leases of this shared browser. \
                            Start a Chrome of your own if you need it";

/// Domains whose methods, but for those named in [`rule`], stay within the session's target or its jar.
#[rustfmt::skip]
const LOCAL_DOMAINS: [&str; 48] = [
    "Accessibility", "Ads", "Animation", "Audits", "Autofill", "BackgroundService", "CSS", "CacheStorage", "Console",
    "CrashReportContext", "DOM", "DOMDebugger", "DOMSnapshot", "DOMStorage", "Debugger", "DeviceAccess",
    "DeviceOrientation", "DigitalCredentials", "Emulation", "EventBreakpoints", "FedCm", "Fetch", "FileSystem",
    "FindInPage", "HeadlessExperimental", "HeapProfiler", "IO", "IndexedDB", "Input", "Inspector", "LayerTree", "Log",
    "Media", "Network", "Overlay", "Page", "Performance", "PerformanceTimeline", "Preload", "Profiler", "Runtime",
    "Schema", "Security", "ServiceWorker", "Storage", "WebAudio", "WebAuthn", "WebMCP",
];

fn rule(method: &str, on_browser: bool) -> Rule {
    use Rule::{Absorbed, Common, Local, Refused, Scoped};
    let domain = method.split('.').next().unwrap_or_default();
    match method {
        "Target.setDiscoverTargets" => Scoped(Mux::set_discover_targets),
        "Target.setAutoAttach" => Scoped(Mux::set_auto_attach),
        "Target.getTargets" => Scoped(Mux::get_targets),
        "Target.getTargetInfo" => Scoped(Mux::get_target_info),
        "Target.getDevToolsTarget" => Scoped(Mux::accept_for_own_target),
        "Target.attachToTarget" => Scoped(Mux::attach_to_target),
        "Target.attachToBrowserTarget" => Scoped(Mux::attach_to_browser_target),
        "Target.detachFromTarget" => Scoped(Mux::detach_from_target),
        "Target.createTarget" => Scoped(Mux::create_target),
        "Target.closeTarget" => Scoped(Mux::close_target),
        "Target.activateTarget" => Scoped(Mux::accept_for_own_target),
        "Target.getBrowserContexts" => Scoped(Mux::get_browser_contexts),
        "Target.createBrowserContext" => Scoped(Mux::create_browser_context),
        "Target.disposeBrowserContext" => Scoped(Mux::dispose_browser_context),
        "Target.sendMessageToTarget" => {
            Refused("attach with flatten: true, and put sessionId on the message")
        }
        "Target.autoAttachRelated" => {
            Refused("use Target.setAutoAttach on the target's own session")
        }
        "Target.exposeDevToolsProtocol" => {
            Refused("it would hand a page the whole browser. Use Runtime.addBinding")
        }

        "Tabmux.ask" => Scoped(Mux::ask_person),
        "Browser.getVersion" => Scoped(Mux::get_version),
        "Browser.close" => Scoped(Mux::close_own_connection),
        "Browser.setDownloadBehavior" | "Page.setDownloadBehavior" => {
            Scoped(Mux::set_download_behavior)
        }
        "Browser.cancelDownload" => Scoped(Mux::cancel_download),
        "Browser.getWindowForTarget" => Scoped(Mux::get_window_for_target),
        "Browser.getWindowBounds" => Scoped(Mux::get_window_bounds),
        "Browser.setWindowBounds" => Scoped(Mux::set_window_bounds),
        "Browser.setContentsSize" => Scoped(Mux::set_contents_size),
        "Browser.setPermission" | "Browser.grantPermissions" | "Browser.resetPermissions" => {
            Scoped(Mux::call_in_jar)
        }
        "Browser.setDockTile" | "Page.bringToFront" => Absorbed,
        "Browser.getGlobalPrivacyControl" | "SystemInfo.getInfo" | "SystemInfo.getFeatureState" => {
            Common
        }
        "Tracing.getCategories" | "Tracing.getTrackEventDescriptor" => Common,

        // On a page session Chrome would use the shared jar for these, whatever context the page is in.
        "Storage.getCookies" | "Storage.setCookies" => Scoped(Mux::call_in_jar),
        "Storage.clearCookies" => Scoped(Mux::clear_cookies),

        "Tracing.start" => Scoped(Mux::start_trace),
        "Tracing.end" => Scoped(Mux::end_trace),
        "Tracing.recordClockSyncMarker" | "Tracing.requestMemoryDump" => {
            Scoped(Mux::forward_if_tracing)
        }

        "Emulation.getScreenInfos" if on_browser => Common,
        "Fetch.enable" if on_browser => Scoped(Mux::enable_interception),
        "Fetch.disable" if on_browser => Scoped(Mux::disable_interception),
        _ if on_browser && domain == "Fetch" => Scoped(Mux::call_on_tap),
        "IO.read" | "IO.close" if on_browser => Scoped(Mux::call_on_stream),
        "Security.setIgnoreCertificateErrors" if on_browser => {
            Scoped(Mux::ignore_certificate_errors)
        }
        "Security.enable" | "Security.disable" | "Runtime.runIfWaitingForDebugger"
            if on_browser =>
        {
            Absorbed
        }
        _ if on_browser && LOCAL_DOMAINS.contains(&domain) => Refused(
            "it is not served on a browser session. Attach to one of the lease's pages and call it there",
        ),

        "Runtime.runIfWaitingForDebugger" => Scoped(Mux::resume),
        "Page.navigate" | "Network.loadNetworkResource" | "Fetch.continueRequest" => {
            Scoped(Mux::forward_address)
        }
        "Network.continueInterceptedRequest" => Scoped(Mux::forward_address),
        "DOM.setFileInputFiles" => Scoped(Mux::set_file_input),
        "DOM.getFileInfo" => Scoped(Mux::forward_if_local),
        "Page.startScreencast" | "Page.stopScreencast" => Scoped(Mux::forward_screencast),
        "Input.dispatchDragEvent" => Scoped(Mux::forward_drag),
        "Emulation.setDeviceMetricsOverride" | "Emulation.clearDeviceMetricsOverride" => {
            Scoped(Mux::emulate_size)
        }
        "Network.clearBrowserCookies" | "ServiceWorker.stopAllWorkers" => {
            Scoped(Mux::forward_if_alone_in_jar)
        }
        "Storage.runBounceTrackingMitigations" => Scoped(Mux::forward_if_alone_in_jar),
        "Storage.clearDataForOrigin" | "Storage.clearDataForStorageKey" => {
            Scoped(Mux::clear_origin)
        }
        "Memory.getDOMCounters"
        | "Memory.getDOMCountersForLeakDetection"
        | "Memory.prepareForLeakDetection" => Local,
        "Memory.startSampling" | "Memory.stopSampling" | "Memory.getSamplingProfile" => Local,
        "Emulation.addScreen" | "Emulation.updateScreen" | "Emulation.removeScreen" => {
            Refused(BROWSER_WIDE)
        }
        "Emulation.setPrimaryScreen" | "Network.enableReportingApi" => Refused(BROWSER_WIDE),
        _ if LOCAL_DOMAINS.contains(&domain) => Local,
        _ => Refused(BROWSER_WIDE),
    }
}

impl Mux {
    /// Sees to it that the call gets exactly one reply, unless this returns the error to reply with.
    pub(crate) fn apply_policy(
        &mut self,
        caller: Caller,
        request: &Request,
    ) -> Result<(), CdpError> {
        let method = request.method.as_str();
        self.require_in_bounds(&caller.session, method)?;
        let table = if self.capabilities.confines_leases {
            mine::rule
        } else {
            rule
        };
        match table(method, self.sessions[&caller.session].target.is_none()) {
            Rule::Local => self.forward_raw(caller, method, &request.params),
            Rule::Common => self.relay(caller, None, method, &request.params),
            Rule::Scoped(handle) => handle(
                self,
                Call {
                    caller,
                    method: method.to_owned(),
                    params: request.object()?,
                },
            )?,
            Rule::Absorbed => self.reply(&caller, Ok(object! {})),
            // "Method not found" is the code on which clients fall back to something else.
            Rule::Refused(why) => {
                return Err(CdpError::new(
                    -32601,
                    format!("tabmux: '{method}' is refused: {why}"),
                ));
            }
        }
        Ok(())
    }
}
