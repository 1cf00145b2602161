//! The calls by which a client lists, makes and disposes of browser contexts.

use crate::{
    mux::{Mux, call::Call, jars::Purpose},
    wire::{CdpError, object::object},
};

const UNIVERSAL_ACCESS: &str = "originsWithUniversalNetworkAccess";

impl Mux {
    pub(crate) fn get_browser_contexts(&mut self, call: Call) -> Result<(), CdpError> {
        let jar = self.jar_id(call.caller.lease);
        let mut made = self.contexts.of(call.caller.lease);
        made.retain(|id| Some(id) != jar);
        self.answer(
            &call,
            object! {"browserContextIds": made, "defaultBrowserContextId": jar},
        )
    }

    pub(crate) fn create_browser_context(&mut self, call: Call) -> Result<(), CdpError> {
        let Call { caller, mut params } = call;
        self.require_room_for_context(caller.lease)?;
        self.refuse_other_proxy(caller.lease, &params)?;
        let purpose = if params.flag("disposeOnDetach")? {
            Purpose::UntilDetach(caller.session.clone())
        } else {
            Purpose::Context
        };
        params.remove("disposeOnDetach");
        if params.raw(UNIVERSAL_ACCESS).is_some() {
            self.require_local(caller.lease, UNIVERSAL_ACCESS)?;
        }
        self.make_context(caller.lease, params, purpose, move |mux, made| match made {
            Ok(id) => {
                let planting = mux.plant_seeds(caller.lease, &id);
                mux.after(planting, move |mux| {
                    mux.reply(&caller, Ok(object! {"browserContextId": id}))
                });
            }
            Err(error) => mux.reply(&caller, Err(error)),
        });
        Ok(())
    }

    pub(crate) fn dispose_browser_context(&mut self, call: Call) -> Result<(), CdpError> {
        let named = call.params.required("browserContextId")?;
        let Some(id) = self.own_context(call.caller.lease, Some(named))? else {
            return Err(CdpError::refused(
                "this context is the lease's jar; `tabmux down` ends the lease",
            ));
        };
        self.dispose_context(call.caller.lease, &id, move |mux, outcome| {
            mux.reply(&call.caller, outcome)
        });
        Ok(())
    }
}
