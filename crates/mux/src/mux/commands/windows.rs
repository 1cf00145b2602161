//! Windows. Leases share real ones, so each page gets an imaginary window of its own, and resizing that emulates the
//! size for the page alone. Where [windows are real](Mux::has_real_windows), the calls go to Chrome.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, ContextId, JobId, LeaseId, TargetId},
    mux::{Mux, call::Call},
    wire::{
        CdpError, Outcome,
        object::{Object, object},
    },
};

#[derive(Default)]
pub(crate) struct Windows {
    by_page: BTreeMap<TargetId, Window>,
    /// The pages on which our own session emulates a size.
    resized: BTreeSet<TargetId>,
    /// The sessions on which a client emulates a size itself.
    emulating: BTreeSet<CdpSessionId>,
    /// The real windows whose ids each lease has been told.
    real: Grouped<LeaseId, u64>,
    /// The bounds that Chrome gave its first window, before any client could change them.
    first_bounds: Option<Object>,
}

struct Window {
    id: u64,
    /// CDP's `Bounds`.
    bounds: Object,
}

impl Windows {
    pub(crate) fn forget_page(&mut self, page: &TargetId) {
        self.by_page.remove(page);
        self.resized.remove(page);
    }

    pub(crate) fn forget_session(&mut self, session: &CdpSessionId) {
        self.emulating.remove(session);
    }

    pub(crate) fn forget_lease(&mut self, lease: LeaseId) {
        self.real.remove_group(&lease);
    }

    pub(crate) fn len(&self) -> usize {
        self.by_page.len() + self.resized.len() + self.emulating.len() + self.real.len()
    }
}

impl Mux {
    /// Whether a new window would get the size that another lease has given one of its own.
    fn passes_sizes_between_leases(&self) -> bool {
        self.has_real_windows() && self.usage.copies_window_bounds && !self.usage.has_one_lease
    }

    /// Call for each page that Chrome has made for us, before a client hears of it.
    pub(crate) fn note_first_window(&mut self, page: &TargetId) {
        if !self.passes_sizes_between_leases() || self.windows.first_bounds.is_some() {
            return;
        }
        let params = object! {"targetId": page};
        self.call(None, "Browser.getWindowForTarget", params, |mux, window| {
            if mux.windows.first_bounds.is_none() {
                mux.windows.first_bounds = window.unwrap_or_default().get("bounds");
            }
        });
    }

    /// If these params of `Target.createTarget` open a window, gives it the first one's bounds.
    pub(crate) fn with_first_bounds(
        &self,
        mut params: Object,
        context: Option<&ContextId>,
    ) -> Object {
        let Some(bounds) = &self.windows.first_bounds else {
            return params;
        };
        let mut pages = self.targets.values().filter(|target| target.is_page());
        let opens_window =
            params.raw("newWindow").is_some() || !pages.any(|page| self.is_in(page, context));
        if !opens_window || params.raw("hidden").is_some() {
            return params;
        }
        params.set("newWindow", &true);
        for key in ["left", "top", "width", "height"] {
            if params.raw(key).is_none() {
                params.set(key, &bounds.raw(key));
            }
        }
        params
    }

    pub(crate) fn get_window_for_target(&mut self, call: Call) -> Result<(), CdpError> {
        let target = self
            .target_named_in(&call)?
            .ok_or_else(CdpError::no_target)?;
        self.targets.owned(call.caller.lease, &target)?;
        let Some(page) = self.targets.page_of(&target).cloned() else {
            return Err(CdpError::new(-32000, "No web contents in the target"));
        };
        self.call(
            None,
            "Browser.getWindowForTarget",
            object! {"targetId": page},
            move |mux, real| {
                let outcome = real.and_then(|real| mux.describe_window(page, &real));
                mux.reply(&call.caller, outcome);
            },
        );
        Ok(())
    }

    /// A page's imaginary window starts with the bounds of its real one.
    fn describe_window(&mut self, page: TargetId, real: &Object) -> Outcome {
        let lease = self.targets.owner(&page).ok_or_else(CdpError::no_target)?;
        if self.has_real_windows() {
            self.windows
                .real
                .insert(lease, real.required("windowId")?, ());
            return Ok(real.clone());
        }
        let new = Window {
            id: self.next_serial(),
            bounds: real.required("bounds")?,
        };
        let window = self.windows.by_page.entry(page).or_insert(new);
        Ok(object! {"windowId": window.id, "bounds": window.bounds})
    }

    /// The window that the call names and its page, if that is the caller's.
    fn own_window(&mut self, call: &Call) -> Result<(TargetId, &mut Window), CdpError> {
        let id: u64 = call.params.required("windowId")?;
        for (page, window) in &mut self.windows.by_page {
            if window.id == id && self.targets.owner(page) == Some(call.caller.lease) {
                return Ok((page.clone(), window));
            }
        }
        Err(no_window())
    }

    fn call_on_real_window(&mut self, call: Call) -> Result<(), CdpError> {
        let id = call.params.required("windowId")?;
        if self.windows.real.get(&call.caller.lease, &id).is_none() {
            return Err(no_window());
        }
        self.forward_to(None, call)
    }

    pub(crate) fn get_window_bounds(&mut self, call: Call) -> Result<(), CdpError> {
        if self.has_real_windows() {
            return self.call_on_real_window(call);
        }
        let (_, window) = self.own_window(&call)?;
        let result = object! {"bounds": window.bounds};
        self.answer(&call, result)
    }

    pub(crate) fn set_window_bounds(&mut self, call: Call) -> Result<(), CdpError> {
        let bounds = call.params.required("bounds")?;
        self.change_window(call, &bounds)
    }

    pub(crate) fn set_contents_size(&mut self, call: Call) -> Result<(), CdpError> {
        let size = call.params.clone();
        self.change_window(call, &size)
    }

    fn change_window(&mut self, call: Call, change: &Object) -> Result<(), CdpError> {
        if self.has_real_windows() {
            return self.call_on_real_window(call);
        }
        let new_width: Option<u32> = change.optional("width")?;
        let new_height: Option<u32> = change.optional("height")?;
        let (page, window) = self.own_window(&call)?;
        for key in ["left", "top", "width", "height", "windowState"] {
            if let Some(value) = change.raw(key) {
                window.bounds.set(key, &value);
            }
        }
        let state: String = change.get("windowState").unwrap_or_default();
        if matches!(state.as_str(), "maximized" | "fullscreen") {
            return self.fill_screen(page, call);
        }
        if new_width.is_none() && new_height.is_none() {
            return self.answer(&call, object! {});
        }
        let width = window.bounds.get("width");
        let height = window.bounds.get("height");
        let resizing = self.resize(&page, width, height);
        self.answer_after(resizing, call)
    }

    /// Gives the page's imaginary window the size of the screen, which only the page can tell.
    fn fill_screen(&mut self, page: TargetId, call: Call) -> Result<(), CdpError> {
        let watch = self.helpers.watch_of(&page).ok_or_else(no_window)?;
        let expression = "({ width: screen.availWidth, height: screen.availHeight })";
        let params = object! {"expression": expression, "returnByValue": true};
        self.call(
            Some(&watch),
            "Runtime.evaluate",
            params,
            move |mux, outcome| {
                let result: Object = outcome
                    .unwrap_or_default()
                    .get("result")
                    .unwrap_or_default();
                let size: Object = result.get("value").unwrap_or_default();
                if let Some(window) = mux.windows.by_page.get_mut(&page) {
                    window.bounds.set("width", &size.raw("width"));
                    window.bounds.set("height", &size.raw("height"));
                }
                let resizing = mux.resize(&page, size.get("width"), size.get("height"));
                mux.after(resizing, move |mux| mux.reply(&call.caller, Ok(object! {})));
            },
        );
        Ok(())
    }

    /// Gives the page that size, unless its client emulates one itself.
    pub(super) fn resize(
        &mut self,
        page: &TargetId,
        width: Option<u32>,
        height: Option<u32>,
    ) -> Option<JobId> {
        if width.is_none() && height.is_none() {
            return None;
        }
        let sessions = self.sessions.on_target(page);
        if sessions
            .iter()
            .any(|session| self.windows.emulating.contains(session))
        {
            return None;
        }
        // Zero leaves that measure as it is.
        let params = object! {
            "width": width.unwrap_or(0),
            "height": height.unwrap_or(0),
            "deviceScaleFactor": 0,
            "mobile": false,
        };
        let job = self.call_on_watch(page, "Emulation.setDeviceMetricsOverride", params)?;
        self.windows.resized.insert(page.clone());
        Some(job)
    }

    /// `Emulation.setDeviceMetricsOverride` and `Emulation.clearDeviceMetricsOverride`.
    pub(crate) fn emulate_size(&mut self, call: Call) -> Result<(), CdpError> {
        let session = &call.caller.session;
        if call.params.get::<u32>("width").unwrap_or(0) == 0 {
            self.windows.emulating.remove(session);
            return self.forward(call);
        }
        self.windows.emulating.insert(session.clone());
        // With two sizes set, either might win after a navigation.
        if let Some(page) = self.sessions.target_of(session).cloned()
            && self.windows.resized.remove(&page)
        {
            self.call_on_watch(&page, "Emulation.clearDeviceMetricsOverride", object! {});
        }
        self.forward(call)
    }
}

fn no_window() -> CdpError {
    CdpError::new(-32000, "Browser window not found")
}
