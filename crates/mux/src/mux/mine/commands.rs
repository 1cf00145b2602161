//! The calls that the everyday Chrome serves only in part.

use super::scrub::names_cookie;
use crate::{
    address,
    mux::{Mux, call::Call},
    wire::input::uses_clipboard,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

impl Mux {
    /// Every way to read cookies gives those of the pages that the lease has open.
    pub(crate) fn get_own_cookies(&mut self, call: Call) -> Result<(), CdpError> {
        let mut open_urls = Vec::new();
        let mut any_watch = None;
        for page in self.targets.of(call.caller.lease) {
            let id = page.info.id();
            if page.is_page() && page.url().starts_with("http") && !self.bounds.is_outside(id) {
                open_urls.push(page.url().to_owned());
                any_watch = any_watch.or(self.helpers.watch_of(id));
            }
        }
        let open_origins: Vec<_> = open_urls
            .iter()
            .filter_map(|url| address::origin(url))
            .collect();
        let urls = call.params.optional("urls")?.unwrap_or(open_urls);
        for url in &urls {
            if !address::origin(url).is_some_and(|origin| open_origins.contains(&origin)) {
                return Err(CdpError::refused(
                    "in `mine` a lease reads only the cookies of the pages that it has open",
                ));
            }
        }
        match any_watch {
            Some(watch) if !urls.is_empty() => {
                let params = object! {"urls": urls};
                self.relay(
                    call.caller,
                    Some(&watch),
                    "Network.getCookies",
                    &params.to_vec(),
                );
                Ok(())
            }
            _ => self.answer(&call, object! {"cookies": Vec::<Object>::new()}),
        }
    }

    /// A site's service and shared workers serve the person's tabs too.
    pub(crate) fn auto_attach_within_page(&mut self, mut call: Call) -> Result<(), CdpError> {
        let asked: Option<Vec<Object>> = call.params.optional("filter")?;
        if call.params.flag("autoAttach")? {
            let mut filter = vec![
                object! {"type": "service_worker", "exclude": true},
                object! {"type": "shared_worker", "exclude": true},
            ];
            filter.extend(asked.unwrap_or(vec![object! {}]));
            call.params.set("filter", &filter);
        }
        self.set_auto_attach(call)
    }

    pub(crate) fn close_own_page(&mut self, call: Call) -> Result<(), CdpError> {
        let page = self
            .page_of_session(&call.caller.session)
            .ok_or_else(CdpError::no_target)?;
        self.reply(&call.caller, Ok(object! {}));
        self.close_page(&page);
        Ok(())
    }

    pub(crate) fn forward_unless_clipboard(&mut self, call: Call) -> Result<(), CdpError> {
        if uses_clipboard(&call.params)? {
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
        let headers: Option<Vec<Object>> = call.params.optional("responseHeaders")?;
        let has_unreadable_headers = call.params.raw("binaryResponseHeaders").is_some();
        if has_unreadable_headers || headers.iter().flatten().any(may_set_cookie) {
            return Err(CdpError::refused(
                "in `mine` a made-up response may not set cookies; leave out Set-Cookie",
            ));
        }
        call.params.set("responseHeaders", &headers);
        self.forward(call)
    }
}

/// A line break in one header's name or value could start another header.
fn may_set_cookie(header: &Object) -> bool {
    let is_one_line = |key| {
        header
            .get::<String>(key)
            .is_some_and(|text| !text.contains(['\n', '\0']))
    };
    names_cookie(header) || !is_one_line("name") || !is_one_line("value")
}
