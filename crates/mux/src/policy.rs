//! The one table that every client message passes.
//!
//! It applies on page and worker sessions too, since Chrome lets those reach the whole browser. What is not listed
//! is refused, so a method that a newer Chrome adds to a browser-wide domain stays shut until it has been looked at.

mod confined;
pub(crate) mod effects;
mod forwarded;
#[cfg(test)]
mod tests;

use Rule::{Absorbed, Common, Forwarded, NeedsTarget, Refused, Scoped};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// It concerns only the session's own target or jar, and is forwarded with its params untouched.
    Forwarded,
    /// It is the same for every lease and harmless, and is asked of the browser.
    Common,
    /// It is checked, rewritten or answered by the multiplexer.
    Scoped(Handler),
    /// It is answered as a success, and not done.
    Absorbed,
    /// Chrome too serves it only on a target's session.
    NeedsTarget,
    /// It is refused for this reason.
    Refused(&'static str),
}

/// What a call came on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SessionKind {
    Browser,
    /// A tab, page, frame or worker.
    Target,
}

/// Each stands for the multiplexer's function of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handler {
    AcceptForOwnTarget,
    ActivateTarget,
    AddAuthenticator,
    AskPerson,
    AttachToBrowserTarget,
    AttachToTarget,
    AutoAttachWithinPage,
    BringToFront,
    CallInJar,
    CallOnStream,
    CallOnInterceptor,
    CallOnTargetStream,
    CancelDownload,
    ClearCookies,
    CloseOwnConnection,
    CloseOwnPage,
    CloseTarget,
    CreateBrowserContext,
    CreateTarget,
    DetachFromTarget,
    DisableInterception,
    DisposeBrowserContext,
    EmulateSize,
    EnableInterception,
    EndTrace,
    ForceWorkerUpdates,
    ForwardAddress,
    ForwardDrag,
    ForwardIfAloneAtSite,
    ForwardIfAloneInJar,
    ForwardIfLocal,
    ForwardIfOwnJar,
    ForwardIfTracing,
    ForwardIfWholeBrowser,
    ForwardScreencast,
    ForwardUnlessClipboard,
    ForwardUnlessSettingCookies,
    GetBrowserContexts,
    GetOwnCookies,
    GetTargetInfo,
    GetTargets,
    GetVersion,
    GetWindowBounds,
    GetWindowForTarget,
    IgnoreCertificateErrors,
    ResetPermissions,
    Resume,
    SetAutoAttach,
    SetContentsSize,
    SetDiscoverTargets,
    SetDownloadBehavior,
    SetFileInput,
    SetPermissions,
    SetWindowBounds,
    StartTrace,
}

/// `confined` is whether the browser is the person's own, where a shorter list applies.
pub(crate) fn rule(method: &str, session: SessionKind, confined: bool) -> Rule {
    if confined && let Some(rule) = confined::rule(method, session) {
        return rule;
    }
    if let Some(rule) = on_any_session(method) {
        return rule;
    }
    let rule = match session {
        SessionKind::Browser => on_browser_session(method),
        SessionKind::Target => on_target_session(method),
    };
    if confined && rule == Scoped(Handler::ForwardIfWholeBrowser) {
        return Refused(confined::NOT_HERE);
    }
    rule
}

fn on_any_session(method: &str) -> Option<Rule> {
    let rule = match method {
        "Target.setDiscoverTargets" => Scoped(Handler::SetDiscoverTargets),
        "Target.setAutoAttach" => Scoped(Handler::SetAutoAttach),
        "Target.getTargets" => Scoped(Handler::GetTargets),
        "Target.getTargetInfo" => Scoped(Handler::GetTargetInfo),
        "Target.getDevToolsTarget" => Scoped(Handler::AcceptForOwnTarget),
        "Target.attachToTarget" => Scoped(Handler::AttachToTarget),
        "Target.attachToBrowserTarget" => Scoped(Handler::AttachToBrowserTarget),
        "Target.detachFromTarget" => Scoped(Handler::DetachFromTarget),
        "Target.createTarget" => Scoped(Handler::CreateTarget),
        "Target.closeTarget" => Scoped(Handler::CloseTarget),
        "Target.activateTarget" => Scoped(Handler::ActivateTarget),
        "Target.getBrowserContexts" => Scoped(Handler::GetBrowserContexts),
        "Target.createBrowserContext" => Scoped(Handler::CreateBrowserContext),
        "Target.disposeBrowserContext" => Scoped(Handler::DisposeBrowserContext),
        "Target.setRemoteLocations" | "Target.openDevTools" => {
            Refused("its targets would be no lease's")
        }
        "Target.sendMessageToTarget" => {
            Refused("attach with flatten: true, and put sessionId on the message")
        }
        "Target.autoAttachRelated" => {
            Refused("use Target.setAutoAttach on the target's own session")
        }
        "Target.exposeDevToolsProtocol" => {
            Refused("it would hand a page the whole browser. Use Runtime.addBinding")
        }

        "Tabmux.ask" => Scoped(Handler::AskPerson),
        "Browser.getVersion" => Scoped(Handler::GetVersion),
        "Browser.close" => Scoped(Handler::CloseOwnConnection),
        "Browser.setDownloadBehavior" | "Page.setDownloadBehavior" => {
            Scoped(Handler::SetDownloadBehavior)
        }
        "Browser.cancelDownload" => Scoped(Handler::CancelDownload),
        "Browser.getWindowForTarget" => Scoped(Handler::GetWindowForTarget),
        "Browser.getWindowBounds" => Scoped(Handler::GetWindowBounds),
        "Browser.setWindowBounds" => Scoped(Handler::SetWindowBounds),
        "Browser.setContentsSize" => Scoped(Handler::SetContentsSize),
        "Browser.setPermission" | "Browser.grantPermissions" => Scoped(Handler::SetPermissions),
        "Browser.resetPermissions" => Scoped(Handler::ResetPermissions),
        "Browser.setDockTile" => Absorbed,
        "Browser.getGlobalPrivacyControl" | "SystemInfo.getInfo" | "SystemInfo.getFeatureState" => {
            Common
        }

        // On a page session Chrome would use the shared jar for these, whatever context the page is in.
        "Storage.getCookies" | "Storage.setCookies" => Scoped(Handler::CallInJar),
        "Storage.clearCookies" => Scoped(Handler::ClearCookies),

        "Tracing.getCategories" | "Tracing.getTrackEventDescriptor" => Common,
        "Tracing.start" => Scoped(Handler::StartTrace),
        "Tracing.end" => Scoped(Handler::EndTrace),
        "Tracing.recordClockSyncMarker" | "Tracing.requestMemoryDump" => {
            Scoped(Handler::ForwardIfTracing)
        }
        _ => return None,
    };
    Some(rule)
}

fn on_browser_session(method: &str) -> Rule {
    match method {
        "Emulation.getScreenInfos" => Common,
        "Fetch.enable" => Scoped(Handler::EnableInterception),
        "Fetch.disable" => Scoped(Handler::DisableInterception),
        "IO.read" | "IO.close" => Scoped(Handler::CallOnStream),
        "Security.setIgnoreCertificateErrors" => Scoped(Handler::IgnoreCertificateErrors),
        "Security.enable" | "Security.disable" | "Runtime.runIfWaitingForDebugger" => Absorbed,
        _ => match on_target_session(method) {
            whole @ Scoped(Handler::ForwardIfWholeBrowser) => whole,
            _ if method.starts_with("Fetch.") => Scoped(Handler::CallOnInterceptor),
            _ => NeedsTarget,
        },
    }
}

fn on_target_session(method: &str) -> Rule {
    match method {
        "Runtime.runIfWaitingForDebugger" => Scoped(Handler::Resume),
        "IO.read" | "IO.close" => Scoped(Handler::CallOnTargetStream),
        "Page.bringToFront" => Scoped(Handler::BringToFront),
        "WebAuthn.addVirtualAuthenticator" => Scoped(Handler::AddAuthenticator),
        "Page.navigate" | "Fetch.continueRequest" => Scoped(Handler::ForwardAddress),
        "Network.loadNetworkResource" | "Network.continueInterceptedRequest" => {
            Scoped(Handler::ForwardAddress)
        }
        "DOM.setFileInputFiles" => Scoped(Handler::SetFileInput),
        "DOM.getFileInfo" => Scoped(Handler::ForwardIfLocal),
        "Input.dispatchDragEvent" => Scoped(Handler::ForwardDrag),
        "Page.startScreencast" | "Page.stopScreencast" => Scoped(Handler::ForwardScreencast),
        "Emulation.setDeviceMetricsOverride" | "Emulation.clearDeviceMetricsOverride" => {
            Scoped(Handler::EmulateSize)
        }

        "Network.clearBrowserCookies" | "ServiceWorker.stopAllWorkers" => {
            Scoped(Handler::ForwardIfAloneInJar)
        }
        "Storage.runBounceTrackingMitigations" | "ServiceWorker.stopWorker" => {
            Scoped(Handler::ForwardIfAloneInJar)
        }
        "ServiceWorker.setForceUpdateOnPageLoad" => Scoped(Handler::ForceWorkerUpdates),

        // These remove or replace one of a site's stores as a whole. Single entries may be changed, as cookies may.
        "Storage.clearDataForOrigin"
        | "Storage.clearDataForStorageKey"
        | "Storage.deleteStorageBucket"
        | "Storage.overrideQuotaForOrigin"
        | "ServiceWorker.unregister"
        | "ServiceWorker.skipWaiting"
        | "ServiceWorker.updateRegistration"
        | "IndexedDB.deleteDatabase"
        | "IndexedDB.clearObjectStore"
        | "CacheStorage.deleteCache"
        | "DOMStorage.clear" => Scoped(Handler::ForwardIfAloneAtSite),

        // Chrome keeps these for the whole jar, also after the session that set them has ended.
        "BackgroundService.setRecording" | "Page.setRPHRegistrationMode" => {
            Scoped(Handler::ForwardIfOwnJar)
        }

        _ if forwarded::contains(method) => Forwarded,
        _ => Scoped(Handler::ForwardIfWholeBrowser),
    }
}
