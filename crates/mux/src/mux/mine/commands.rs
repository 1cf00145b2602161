//! The calls that the everyday Chrome serves only in part.

use crate::{
    Mux, address,
    mux::commands::Call,
    mux::mine::scrub::names_cookie,
    mux::targets::Kind,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

const CONTROL: u32 = 2;
const META: u32 = 4;
const SHIFT: u32 = 8;

impl Mux {
    /// Every way to read cookies gives those of the pages that the lease has open.
    pub(crate) fn get_own_cookies(&mut self, call: Call) -> Result<(), CdpError> {
        let pages = self.targets_of(call.caller.lease).map(|(_, page)| page);
        let pages: Vec<_> = pages
            .filter(|page| {
                page.kind == Kind::Page
                    && page.out_of_bounds.is_none()
                    && page.url().starts_with("http")
            })
            .collect();
        let open: Vec<_> = pages.iter().map(|page| page.url()).collect();
        let urls = call
            .params
            .optional::<Vec<String>>("urls")?
            .unwrap_or(open.clone());
        let is_open = |url: &String| {
            address::origin(url).is_some_and(|it| {
                open.iter()
                    .any(|page| address::origin(page).as_ref() == Some(&it))
            })
        };
        if !urls.iter().all(is_open) {
            return Err(CdpError::refused(
                "in `mine` a lease reads only the cookies of the pages that it has open",
            ));
        }
        let Some(watch) = pages
            .iter()
            .find_map(|page| page.watch.clone())
            .filter(|_| !urls.is_empty())
        else {
            return self.answer(&call, object! {"cookies": [(); 0]});
        };
        self.relay(
            call.caller,
            Some(&watch),
            "Network.getCookies",
            &object! {"urls": urls}.to_vec(),
        );
        Ok(())
    }

    /// A site's service and shared workers serve the person's tabs too.
    pub(crate) fn auto_attach_within_page(&mut self, mut call: Call) -> Result<(), CdpError> {
        let excluded =
            ["service_worker", "shared_worker"].map(|kind| object! {"type": kind, "exclude": true});
        let asked = call
            .params
            .optional::<Vec<Object>>("filter")?
            .unwrap_or(vec![object! {}]);
        if call.params.flag("autoAttach")? {
            call.params.set("filter", &[&excluded[..], &asked].concat());
        }
        self.set_auto_attach(call)
    }

    pub(crate) fn close_own_page(&mut self, call: Call) -> Result<(), CdpError> {
        let page = self
            .page_of_session(&call.caller.session)
            .ok_or_else(CdpError::no_target)?;
        self.answer(&call, object! {})?;
        self.close_page(&page);
        Ok(())
    }

    pub(crate) fn forward_unless_clipboard(&mut self, call: Call) -> Result<(), CdpError> {
        let params = &call.params;
        let commands = params
            .optional::<Vec<String>>("commands")?
            .unwrap_or_default()
            .concat()
            .to_lowercase();
        let [held, code] = ["modifiers", "windowsVirtualKeyCode"]
            .map(|key| params.optional::<u32>(key).map(Option::unwrap_or_default));
        let (held, code, key) = (
            held?,
            code?,
            params
                .optional::<String>("key")?
                .unwrap_or_default()
                .to_lowercase(),
        );
        let is = |name: &str, number: u32| key == name || code == number;
        let shortcut = held & (CONTROL | META) != 0
            && (is("c", 67) || is("v", 86) || is("x", 88) || is("insert", 45))
            || held & SHIFT != 0 && (is("insert", 45) || is("delete", 46));
        // On X11 the middle button pastes.
        let middle = params.optional::<String>("button")?.as_deref() == Some("middle");
        if shortcut
            || middle
            || ["paste", "copy", "cut"]
                .iter()
                .any(|word| commands.contains(word) || key == *word)
        {
            return Err(CdpError::refused(
                "in `mine` the clipboard is the person's. Type the text, or use Input.insertText",
            ));
        }
        self.forward(call)
    }

    pub(crate) fn forward_unless_setting_cookies(
        &mut self,
        mut call: Call,
    ) -> Result<(), CdpError> {
        let headers = call.params.optional::<Vec<Object>>("responseHeaders")?;
        let smuggles = |header: &Object| {
            ["name", "value"].iter().any(|key| {
                header
                    .get::<String>(key)
                    .is_none_or(|text| text.contains(['\n', '\0']))
            })
        };
        if call.params.raw("binaryResponseHeaders").is_some()
            || headers
                .iter()
                .flatten()
                .any(|header| names_cookie(header) || smuggles(header))
        {
            return Err(CdpError::refused(
                "in `mine` a made-up response may not set cookies; leave out Set-Cookie",
            ));
        }
        call.params.set("responseHeaders", &headers);
        self.forward(call)
    }
}
