//! The methods that go to a page's or worker's session untouched.

/// Whether the method stays within the session's target or its jar. The table in `policy.rs` is asked first.
pub(super) fn contains(method: &str) -> bool {
    let (domain, name) = method.split_once('.').unwrap_or_default();
    let names = match domain {
        "Memory" => MEMORY,
        _ => return OPEN_DOMAINS.contains(&domain),
    };
    names.contains(&name)
}

/// Every method of these is forwarded, those of a newer Chrome too.
const OPEN_DOMAINS: &[&str] = &[
    "Accessibility",
    "Ads",
    "Animation",
    "Audits",
    "Autofill",
    "BackgroundService",
    "CSS",
    "CacheStorage",
    "Console",
    "CrashReportContext",
    "DOM",
    "DOMDebugger",
    "DOMSnapshot",
    "DOMStorage",
    "Debugger",
    "DeviceAccess",
    "DeviceOrientation",
    "DigitalCredentials",
    "Emulation",
    "EventBreakpoints",
    "FedCm",
    "Fetch",
    "FileSystem",
    "FindInPage",
    "HeadlessExperimental",
    "HeapProfiler",
    "IO",
    "IndexedDB",
    "Input",
    "Inspector",
    "LayerTree",
    "Log",
    "Media",
    "Network",
    "Overlay",
    "Page",
    "Performance",
    "PerformanceTimeline",
    "Preload",
    "Profiler",
    "Runtime",
    "Schema",
    "Security",
    "ServiceWorker",
    "Storage",
    "WebAudio",
    "WebAuthn",
    "WebMCP",
];

const MEMORY: &[&str] = &[
    "getDOMCounters",
    "getDOMCountersForLeakDetection",
    "getSamplingProfile",
    "prepareForLeakDetection",
    "startSampling",
    "stopSampling",
];
