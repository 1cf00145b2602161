//! Makes tabmux's extension look like Chrome's debugging pipe.
//!
//! An extension has no browser session, and one session on each tab. Here the browser's part is played for the few
//! calls that the multiplexer makes, and each further session on a tab is a *view* of the one *real* session. All
//! state is on this side, so that it outlives the extension's service worker.

mod settings;
mod tabs;
mod views;

use std::collections::{BTreeMap, VecDeque};

use bytes::{Bytes, BytesMut};

use self::{tabs::RealSession, views::View};
use crate::{
    ExtensionMethod,
    ids::CdpSessionId,
    mux::upstream::Outcome,
    wire::{
        CdpError,
        message::{self, Message},
        object::{Object, object},
    },
};

/// The id of a call whose reply nobody wants.
const NO_REPLY: i32 = 0;
const HUB: &str = "B0000000000000000000000000000000";

#[derive(Default)]
pub(crate) struct Bridge {
    /// A tab's is known by its page's target id, and a frame's or worker's by Chrome's session id.
    reals: BTreeMap<CdpSessionId, RealSession>,
    views: BTreeMap<CdpSessionId, View>,
    serial: u64,
    /// While the extension is away, what waits for its return.
    held: Option<Vec<Vec<u8>>>,
    pub to_mux: VecDeque<BytesMut>,
    pub to_extension: VecDeque<Vec<u8>>,
}

impl Bridge {
    /// Takes a call that was meant for Chrome.
    pub(crate) fn command(
        &mut self,
        id: i32,
        session: Option<&CdpSessionId>,
        method: &str,
        params: &[u8],
    ) {
        if let Some(view) = session.filter(|session| session.as_str() != HUB) {
            return self.command_on_view(id, view, method, params);
        }
        let named: Object = serde_json::from_slice(params).unwrap_or_default();
        let outcome = match method {
            "Target.setDiscoverTargets" if named.get("discover") == Some(true) => {
                return self.to_extension.push_back(message::command(
                    id,
                    ExtensionMethod::Sync.name(),
                    b"{}",
                    None,
                ));
            }
            "Target.setDiscoverTargets" | "Target.setAutoAttach" | "Target.getBrowserContexts" => {
                Ok(object! {})
            }
            "Browser.setDownloadBehavior" => Ok(object! {}),
            "Target.attachToBrowserTarget" => Ok(object! {"sessionId": HUB}),
            "Target.attachToTarget" => self.attach(&named),
            "Target.detachFromTarget" => named.required("sessionId").map(|view| self.detach(&view)),
            "Target.getTargetInfo" => self
                .find(&named)
                .map(|(real, on_tab)| object! {"targetInfo": self.reals[&real].info(on_tab)}),
            "Target.closeTarget" => match self.find(&named) {
                Ok((real, _)) => {
                    return self.send_to_extension(
                        id,
                        None,
                        method,
                        &object! {"targetId": real}.to_vec(),
                    );
                }
                Err(error) => Err(error),
            },
            _ => return self.send_to_extension(id, None, method, params),
        };
        self.answer(id, outcome);
    }

    /// Takes a message from the extension. Gives it back if it is for the multiplexer as it stands.
    pub(crate) fn receive(&mut self, message: Message) -> Option<Message> {
        match message.session().map(CdpSessionId::from) {
            Some(real) => self.on_event(&real, message),
            None if self.on_extension_message(&message) => return Some(message),
            None => {}
        }
        None
    }

    pub(crate) fn unplug(&mut self) {
        self.to_extension.clear();
        self.held = Some(Vec::new());
    }

    fn send_to_extension(
        &mut self,
        id: i32,
        real: Option<&CdpSessionId>,
        method: &str,
        params: &[u8],
    ) {
        let address = real.map(|real| match self.tab_of(real) {
            tab if tab == real => real.clone(),
            tab => format!("{tab}/{real}").as_str().into(),
        });
        let command = message::command(id, method, params, address.as_ref());
        match &mut self.held {
            Some(held) => held.push(command),
            None => self.to_extension.push_back(command),
        }
    }

    fn answer(&mut self, id: i32, outcome: Outcome) {
        self.send_to_mux(message::reply(Some(id), &outcome, None));
    }

    fn emit(&mut self, session: Option<&CdpSessionId>, method: &str, params: &Object) {
        self.send_to_mux(message::event(method, params, session));
    }

    fn send_to_mux(&mut self, message: Bytes) {
        self.to_mux.push_back(message.into());
    }

    /// The real session of the `targetId` in a call, and whether that id is the tab's rather than the page's.
    fn find(&self, params: &Object) -> Result<(CdpSessionId, bool), CdpError> {
        let wanted: String = params.required("targetId")?;
        let mut all = self
            .reals
            .iter()
            .flat_map(|(id, real)| [(id, real, false), (id, real, true)]);
        let found = all.find(|(_, real, on_tab)| real.target_id(*on_tab) == wanted);
        found
            .map(|(id, _, on_tab)| (id.clone(), on_tab))
            .ok_or_else(CdpError::no_target)
    }
}
