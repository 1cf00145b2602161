//! The multiplexer's state, and the entry points that feed it.
//!
//! Each module below is one feature. It keeps its state in a type of its own, whose fields no other feature sees, and
//! `lifecycle.rs` tells it when a session, target, context or lease comes or goes.

mod adoption;
mod call;
mod clipboards;
mod closing;
mod commands;
mod connections;
mod crashes;
mod dialogs;
mod dispatch;
mod downloads;
mod events;
mod fence;
mod focus;
mod handover;
mod holds;
mod host_calls;
mod jars;
mod leases;
mod lifecycle;
mod logins;
mod mine;
mod notices;
mod overview;
mod ownership;
mod pacing;
mod permissions;
mod printing;
mod recording;
mod script_pages;
mod session_limits;
mod sessions;
mod spares;
mod startup;
mod steps;
mod tab_links;
mod tabs;
mod targets;
mod upstream;
mod usage;
mod viewers;
mod wake;
mod watches;

use std::{collections::VecDeque, time::Duration};

use bytes::BytesMut;

use self::{
    closing::Closing,
    commands::{
        auto_attach::AutoAttachers, certificates::Certificates, discovery::Discoverers,
        interception::Interception, streams::Streams, traces::Traces, windows::Windows,
    },
    connections::Connections,
    crashes::Crashes,
    downloads::{Downloads, preferences::DownloadPreferences},
    focus::Focus,
    holds::Holds,
    host_calls::HostCalls,
    jars::Jars,
    leases::Leases,
    mine::bounds::Bounds,
    ownership::Ownership,
    pacing::Pacing,
    permissions::Permissions,
    session_limits::PendingAttaches,
    spares::Spares,
    startup::Root,
    tab_links::TabLinks,
    upstream::Upstream,
    viewers::Viewers,
    wake::Wakefulness,
};
pub use self::{
    connections::Entry,
    fence::FenceDetails,
    logins::{Place, Seed, Visit},
    overview::{Overview, PageState, PageSummary},
    script_pages::OriginScript,
    usage::Usage,
};
use crate::{
    action::{Action, Holding},
    capabilities::Capabilities,
    ids::{LeaseId, TargetId},
    settings::Settings,
    tables::{
        contexts::Contexts,
        helpers::Helpers,
        sessions::Sessions,
        targets::Targets,
        timers::{TargetTimer, Timer, Timers},
    },
    terms::LeaseTerms,
};

/// One browser, as its leases see it.
pub struct Mux {
    settings: Settings,
    capabilities: Capabilities,
    usage: Usage,
    now: Duration,
    /// When an agent last made a call.
    last_request: Duration,
    /// When a tab last opened or moved, or gained or lost a debugger.
    last_tab_change: Duration,
    serial: u64,
    actions: VecDeque<Action>,
    notices: VecDeque<crate::Notice>,
    upstream: Upstream,
    root: Root,

    // The tables that every feature reads.
    leases: Leases,
    connections: Connections,
    sessions: Sessions,
    helpers: Helpers,
    targets: Targets,
    contexts: Contexts,
    timers: Timers,

    // The features' own state.
    auto_attachers: AutoAttachers,
    bounds: Bounds,
    certificates: Certificates,
    clipboards: clipboards::Clipboards,
    crashes: Crashes,
    dialogs: dialogs::Dialogs,
    discoverers: Discoverers,
    download_preferences: DownloadPreferences,
    downloads: Downloads,
    fences: fence::Fences,
    focus: Focus,
    handovers: handover::Handovers,
    holds: Holds,
    host_calls: HostCalls,
    interception: Interception,
    jars: Jars,
    logins: logins::Logins,
    ownership: Ownership,
    pending_attaches: PendingAttaches,
    overviews: overview::Overviews,
    pacing: Pacing,
    closing: Closing,
    permissions: Permissions,
    recordings: recording::Recordings,
    script_pages: script_pages::ScriptPages,
    spares: Spares,
    streams: Streams,
    tab_links: TabLinks,
    traces: Traces,
    viewers: Viewers,
    wakefulness: Wakefulness,
    windows: Windows,
}

impl Mux {
    /// Takes charge of a browser, new or left by an earlier run. Whatever `holdings` give to a lease that is not
    /// among `leases` is closed.
    pub fn new(
        settings: Settings,
        leases: Vec<(LeaseId, LeaseTerms)>,
        holdings: Vec<Holding>,
    ) -> Self {
        let capabilities = Capabilities::of(settings.mine);
        let mut mux = Self {
            upstream: Upstream::new(settings.run, capabilities),
            settings,
            capabilities,
            usage: Usage::default(),
            now: Duration::ZERO,
            last_request: Duration::ZERO,
            last_tab_change: Duration::ZERO,
            serial: 0,
            actions: VecDeque::new(),
            notices: VecDeque::new(),
            root: Root::default(),
            leases: Leases::default(),
            connections: Connections::default(),
            sessions: Sessions::default(),
            helpers: Helpers::default(),
            targets: Targets::default(),
            contexts: Contexts::default(),
            timers: Timers::default(),
            auto_attachers: AutoAttachers::default(),
            bounds: Bounds::default(),
            certificates: Certificates::default(),
            clipboards: clipboards::Clipboards::default(),
            crashes: Crashes::default(),
            dialogs: dialogs::Dialogs::default(),
            discoverers: Discoverers::default(),
            download_preferences: DownloadPreferences::default(),
            downloads: Downloads::default(),
            fences: fence::Fences::default(),
            focus: Focus::default(),
            handovers: handover::Handovers::default(),
            holds: Holds::default(),
            host_calls: HostCalls::default(),
            interception: Interception::default(),
            jars: Jars::default(),
            logins: logins::Logins::default(),
            ownership: Ownership::default(),
            pending_attaches: PendingAttaches::default(),
            overviews: overview::Overviews::default(),
            pacing: Pacing::default(),
            closing: Closing::default(),
            permissions: Permissions::default(),
            recordings: recording::Recordings::default(),
            script_pages: script_pages::ScriptPages::default(),
            spares: Spares::default(),
            streams: Streams::default(),
            tab_links: TabLinks::default(),
            traces: Traces::default(),
            viewers: Viewers::default(),
            wakefulness: Wakefulness::default(),
            windows: Windows::default(),
        };
        for (id, terms) in leases {
            mux.add_lease(id, terms);
        }
        mux.start(holdings);
        mux
    }

    /// Tells the time, as an offset from any fixed instant, and does what has fallen due. Call it before each
    /// other input, and at [`Self::poll_timeout`].
    pub fn handle_time(&mut self, now: Duration) {
        self.now = now;
        while let Some(timer) = self.timers.pop_due(now) {
            self.on_timer(timer);
        }
    }

    /// When [`Self::handle_time`] next has something to do.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.timers.next_due()
    }

    /// Takes one message from Chrome, without its NUL.
    pub fn handle_chrome(&mut self, bytes: BytesMut) {
        if let Some(message) = self.upstream.receive(bytes) {
            self.on_message(message);
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        while let Some(message) = self.upstream.poll_bridged_message() {
            self.on_message(message);
        }
        if let Some(action) = self.actions.pop_front() {
            return Some(action);
        }
        self.upstream.poll_bridged_command().map(Action::ToChrome)
    }

    /// How long it is since anybody did something in this browser, whether or not through us.
    pub fn quiet_for(&self) -> Duration {
        let last_activity = self.last_tab_change.max(self.last_request);
        self.now.saturating_sub(last_activity)
    }

    /// The tables that hold anything, with their sizes. With no lease and no tab, there are none.
    pub fn table_sizes(&self) -> Vec<(&'static str, usize)> {
        let subject_timers = self.timers.len_with_subject();
        let mut sizes = vec![
            ("leases", self.leases.len()),
            ("connections", self.connections.len()),
            ("sessions", self.sessions.len()),
            ("helpers", self.helpers.len()),
            ("targets", self.targets.len()),
            ("contexts", self.contexts.len()),
            ("target and lease timers", subject_timers),
            ("other timers", self.timers.len() - subject_timers),
            (
                "unfinished work",
                self.upstream.len() + self.host_calls.len(),
            ),
            ("bridge", self.upstream.bridge_len()),
            ("auto_attachers", self.auto_attachers.len()),
            ("bounds", self.bounds.len()),
            ("certificates", self.certificates.len()),
            ("clipboards", self.clipboards.len()),
            ("clues", self.ownership.len()),
            ("crashes", self.crashes.len()),
            ("dialogs", self.dialogs.len()),
            ("discoverers", self.discoverers.len()),
            ("download_preferences", self.download_preferences.len()),
            ("downloads", self.downloads.len()),
            ("fences", self.fences.len()),
            ("focus", self.focus.len()),
            ("handovers", self.handovers.len()),
            ("holds", self.holds.len()),
            ("interception", self.interception.len()),
            ("jars", self.jars.len()),
            ("logins", self.logins.len()),
            ("pending_attaches", self.pending_attaches.len()),
            ("overviews", self.overviews.len()),
            ("pacing", self.pacing.len()),
            ("closing", self.closing.len()),
            ("permissions", self.permissions.len()),
            ("recordings", self.recordings.len()),
            ("script_pages", self.script_pages.len()),
            ("spares", self.spares.count_fenced()),
            ("streams", self.streams.len()),
            ("tab_links", self.tab_links.len()),
            ("traces", self.traces.len()),
            ("viewers", self.viewers.len()),
            ("wakefulness", self.wakefulness.len()),
            ("windows", self.windows.len()),
        ];
        sizes.retain(|(_, size)| *size > 0);
        sizes
    }

    /// A number that this multiplexer has not given out before.
    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// A timer that is set already keeps its time.
    fn set_timer(&mut self, timer: Timer, delay: Duration) {
        self.timers.set(timer, self.now + delay);
    }

    /// Does nothing if the target is gone, since nothing would then cancel the timer.
    fn set_target_timer(&mut self, target: &TargetId, purpose: TargetTimer, delay: Duration) {
        if self.targets.get(target).is_some() {
            self.set_timer(Timer::Target(target.clone(), purpose), delay);
        }
    }

    fn cancel_target_timer(&mut self, target: &TargetId, purpose: TargetTimer) {
        self.timers.cancel(&Timer::Target(target.clone(), purpose));
    }
}
