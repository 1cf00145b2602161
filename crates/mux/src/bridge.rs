//! Makes tabmux's extension look like Chrome's debugging pipe.
//!
//! An extension has no browser session, and one session on each tab. Here the browser's part is played for the few
//! calls that the multiplexer makes, and each further session on a tab is a *view* of the one *real* session. All
//! state is on this side, so that it outlives the extension's service worker.

mod settings;
mod tables;
mod tabs;
mod views;

use std::collections::{BTreeMap, VecDeque};

use bytes::{Bytes, BytesMut};

use self::tables::{RealSessions, Views};
use self::views::CatchUp;
use crate::{
    extension::ExtensionMethod,
    ids::CdpSessionId,
    limits,
    log::{self, Direction},
    wire::{
        CdpError, Outcome,
        message::{self, Message},
        object::{Object, object},
    },
};

/// The id of a call whose reply nobody wants.
const NO_REPLY: i32 = 0;
const HUB: &str = "B0000000000000000000000000000000";

#[derive(Default)]
pub(crate) struct Bridge {
    reals: RealSessions,
    views: Views,
    /// The calls whose view is told, just before the reply, what the real session has announced already.
    catching_up: BTreeMap<i32, CatchUp>,
    /// While the extension is away, the calls that wait for its return.
    held: Option<Vec<Vec<u8>>>,
    held_bytes: usize,
    to_mux: VecDeque<BytesMut>,
    to_extension: VecDeque<Vec<u8>>,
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
        match session {
            Some(view) if view.as_str() != HUB => self.command_on_view(id, view, method, params),
            _ => self.command_on_browser(id, method, params),
        }
    }

    /// Takes a message from the extension. Gives it back if it is for the multiplexer as it stands.
    pub(crate) fn receive(&mut self, message: Message) -> Option<Message> {
        if message.id().is_none() {
            log::event(Direction::ExtensionToBridge, None, message.method());
        }
        if let Some(real) = message.session() {
            self.on_event(&real.into(), message);
            return None;
        }
        if let Some(catch_up) = message.id().and_then(|id| self.catching_up.remove(&id)) {
            self.catch_up(catch_up);
            // The reply goes behind those events.
            let id = message.id();
            self.send_to_mux(message.readdress(id, None));
        } else if message.id().is_some() || self.on_extension_event(&message) {
            return Some(message);
        }
        None
    }

    /// The next message that Chrome would have sent.
    pub(crate) fn poll_for_mux(&mut self) -> Option<BytesMut> {
        self.to_mux.pop_front()
    }

    pub(crate) fn poll_for_extension(&mut self) -> Option<Vec<u8>> {
        self.to_extension.pop_front()
    }

    pub(crate) fn unplug(&mut self) {
        self.to_extension.clear();
        self.catching_up.clear();
        self.held = Some(Vec::new());
        self.held_bytes = 0;
    }

    pub(crate) fn len(&self) -> usize {
        self.reals.len() + self.views.len() + self.catching_up.len()
    }

    fn command_on_browser(&mut self, id: i32, method: &str, raw_params: &[u8]) {
        let params = Object::parse_or_empty(raw_params);
        match method {
            // This is what ends the holding of calls, so it is not held itself.
            "Target.setDiscoverTargets" if params.get("discover") == Some(true) => {
                let sync = ExtensionMethod::Sync.name();
                log::call(Direction::BridgeToExtension, None, id, sync);
                self.to_extension
                    .push_back(message::command(id, sync, b"{}", None));
            }
            "Target.setDiscoverTargets"
            | "Target.setAutoAttach"
            | "Target.getBrowserContexts"
            | "Browser.setDownloadBehavior" => self.answer(id, Ok(object! {})),
            "Target.attachToBrowserTarget" => self.answer(id, Ok(object! {"sessionId": HUB})),
            "Target.attachToTarget" => {
                let outcome = self.attach(&params);
                self.answer(id, outcome);
            }
            "Target.detachFromTarget" => {
                let outcome = self.detach_named(&params);
                self.answer(id, outcome);
            }
            "Target.getTargetInfo" => self.answer(id, self.target_info(&params)),
            "Target.closeTarget" => match self.reals.find(&params) {
                Ok((real, _)) => {
                    let params = object! {"targetId": real};
                    self.send_to_extension(id, None, method, &params.to_vec());
                }
                Err(error) => self.answer(id, Err(error)),
            },
            _ => self.send_to_extension(id, None, method, raw_params),
        }
    }

    fn target_info(&self, params: &Object) -> Outcome {
        let (id, level) = self.reals.find(params)?;
        let real = self.reals.get(&id).ok_or_else(CdpError::no_target)?;
        Ok(object! {"targetInfo": real.info(level)})
    }

    fn send_to_extension(
        &mut self,
        id: i32,
        real: Option<&CdpSessionId>,
        method: &str,
        params: &[u8],
    ) {
        log::call(Direction::BridgeToExtension, None, id, method);
        let address = real.map(|real| self.reals.address_of(real));
        let command = message::command(id, method, params, address.as_ref());
        let Some(held) = &mut self.held else {
            self.to_extension.push_back(command);
            return;
        };
        match limits::UNPLUGGED_BYTES.check(self.held_bytes + command.len()) {
            Ok(()) => {
                self.held_bytes += command.len();
                held.push(command);
            }
            Err(error) => self.answer(id, Err(error)),
        }
    }

    fn answer(&mut self, id: i32, outcome: Outcome) {
        self.catching_up.remove(&id);
        self.send_to_mux(message::reply(Some(id), &outcome, None));
    }

    fn emit(&mut self, session: Option<&CdpSessionId>, method: &str, params: &Object) {
        self.send_to_mux(message::event(method, params, session));
    }

    fn send_to_mux(&mut self, message: Bytes) {
        self.to_mux.push_back(message.into());
    }
}
