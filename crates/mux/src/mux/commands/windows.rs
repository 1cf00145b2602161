//! Windows. Leases share real ones, so each page gets an imaginary window of its own, and resizing that emulates the
//! size for the page alone.

use super::Call;
use crate::{
    Mux,
    ids::{JobId, TargetId},
    wire::{
        CdpError,
        object::{Object, object},
    },
};

pub(crate) struct Window {
    id: u64,
    /// CDP's `Bounds`.
    bounds: Object,
}

impl Mux {
    pub(crate) fn get_window_for_target(&mut self, call: Call) -> Result<(), CdpError> {
        let own = self.sessions[&call.caller.session].target.clone();
        let target = call
            .params
            .optional("targetId")?
            .or(own)
            .ok_or_else(CdpError::no_target)?;
        self.owned(call.caller.lease, &target)?;
        let page = self
            .page_of(&target)
            .ok_or_else(|| CdpError::new(-32000, "No web contents in the target"))?;
        let id = self.next_serial();
        self.call(
            None,
            "Browser.getWindowForTarget",
            object! {"targetId": page},
            move |mux, real| {
                let result = real.and_then(|real| {
                    let page = mux.targets.get_mut(&page).ok_or_else(CdpError::no_target)?;
                    let window = page.window.get_or_insert(Window {
                        id,
                        bounds: real.required("bounds")?,
                    });
                    Ok(object! {"windowId": window.id, "bounds": window.bounds})
                });
                mux.reply(&call.caller, result);
            },
        );
        Ok(())
    }

    fn own_window(&mut self, call: &Call) -> Result<(TargetId, &mut Window), CdpError> {
        let id: u64 = call.params.required("windowId")?;
        let mut own = self
            .targets
            .iter_mut()
            .filter(|(_, page)| page.leases.contains(&call.caller.lease));
        own.find_map(|(page_id, page)| {
            Some((
                page_id.clone(),
                page.window.as_mut().filter(|window| window.id == id)?,
            ))
        })
        .ok_or_else(|| CdpError::new(-32000, "Browser window not found"))
    }

    pub(crate) fn get_window_bounds(&mut self, call: Call) -> Result<(), CdpError> {
        let result = object! {"bounds": self.own_window(&call)?.1.bounds};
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
        let resized = change
            .optional::<u32>("width")?
            .or(change.optional("height")?)
            .is_some();
        let (page, window) = self.own_window(&call)?;
        for key in ["left", "top", "width", "height", "windowState"] {
            if let Some(value) = change.raw(key) {
                window.bounds.set(key, &value);
            }
        }
        let (width, height) = (window.bounds.get("width"), window.bounds.get("height"));
        let job = if resized {
            self.resize(&page, width, height)
        } else {
            None
        };
        self.after(job, move |mux| mux.reply(&call.caller, Ok(object! {})));
        Ok(())
    }

    /// Gives the page that size, unless its client emulates one itself.
    pub(crate) fn resize(
        &mut self,
        page: &TargetId,
        width: Option<u32>,
        height: Option<u32>,
    ) -> Option<JobId> {
        width.or(height)?;
        let watch = self.targets.get(page)?.watch.clone()?;
        if self
            .sessions
            .values()
            .any(|session| session.emulates_size && session.target.as_ref() == Some(page))
        {
            return None;
        }
        self.targets.get_mut(page)?.resized = true;
        // Zero leaves that measure as it is.
        let params = object! {"width": width.unwrap_or(0), "height": height.unwrap_or(0), "deviceScaleFactor": 0, "mobile": false};
        Some(self.call_and_forget(Some(&watch), "Emulation.setDeviceMetricsOverride", params))
    }

    pub(crate) fn emulate_size(&mut self, call: Call) -> Result<(), CdpError> {
        let emulates = call
            .params
            .get::<u32>("width")
            .is_some_and(|width| width > 0);
        self.sessions
            .entry(call.caller.session.clone())
            .and_modify(|session| session.emulates_size = emulates);
        // With two sizes set, either might win after a navigation.
        let page = self.sessions[&call.caller.session]
            .target
            .as_ref()
            .and_then(|page| self.targets.get_mut(page));
        if let Some(page) = page.filter(|page| emulates && page.resized) {
            page.resized = false;
            let watch = page.watch.clone();
            watch.iter().for_each(|watch| {
                _ = self.call_and_forget(
                    Some(watch),
                    "Emulation.clearDeviceMetricsOverride",
                    object! {},
                )
            });
        }
        self.forward(call)
    }
}
