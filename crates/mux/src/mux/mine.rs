//! The person's everyday Chrome. Nothing in it is touched but the leases' own tabs and those that are lent to them.

pub(crate) mod bounds;
mod commands;
mod lending;
pub(crate) mod scrub;

use std::time::Duration;

use super::Mux;
use crate::{
    action::Action,
    extension::ExtensionMethod,
    tables::{targets::Target, timers::TargetTimer},
    wire::{
        CdpError,
        object::{Object, object},
    },
};

const REATTACH_AFTER: Duration = Duration::from_secs(1);

impl Mux {
    /// The extension has gone, perhaps for a moment. Calls made from now on wait for [`Self::handle_plugged`].
    pub fn handle_unplugged(&mut self) {
        self.upstream.unplug();
        let error = CdpError::refused(
            "the extension was stopped or reloaded, or Chrome has quit; try again",
        );
        self.fail_all_calls(&error);
    }

    pub fn handle_plugged(&mut self) {
        self.call(
            None,
            "Target.setDiscoverTargets",
            object! {"discover": true},
            |mux, outcome| {
                // If it fails the extension has gone again, and this runs at its next return.
                if outcome.is_ok() {
                    mux.repeat_lost_orders();
                }
            },
        );
    }

    /// An order to close, give back or blank a page may have been lost with the extension.
    fn repeat_lost_orders(&mut self) {
        if !self.capabilities.assigns_tabs {
            return;
        }
        for page in self.targets.select(Target::is_page) {
            match self.targets.owner(&page) {
                Some(_) => self.check_bounds(&page),
                None => self.close_page(&page),
            }
        }
    }

    pub(crate) fn on_extension_event(&mut self, method: &str, params: &Object) {
        match ExtensionMethod::parse(method) {
            Some(ExtensionMethod::Granted) => self.on_page_assigned(params),
            Some(ExtensionMethod::Dismissed) => self.actions.push_back(Action::Dismissed),
            Some(ExtensionMethod::Detached) => {
                if params.get("retry") == Some(true)
                    && let Some(page) = params.get("targetId")
                {
                    self.set_target_timer(&page, TargetTimer::Reattach, REATTACH_AFTER);
                }
            }
            _ => {}
        }
    }
}
