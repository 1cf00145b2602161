//! A request for a lease from another machine: what it may ask for, and what is taken out of it.

use tabmux_api::types::{LeaseKind, LeaseRequest};
use tabmux_base::{
    name::DEFAULT_BROWSER,
    problem::{Problem, Result},
};
use tabmux_mux::Jar;

use super::{ASK_FOR_IT, Principal, covered};
use crate::daemon::{Daemon, planning::default_browser};

impl Daemon {
    /// Checks a request from another machine, and takes out all that speaks of that machine. Gives notices.
    pub(in crate::daemon) fn confine(
        &self,
        principal: &Principal,
        request: &mut LeaseRequest,
    ) -> Result<Vec<String>> {
        if *principal == Principal::Local {
            return Ok(Vec::new());
        }
        (
            request.config_file,
            request.env,
            request.chrome_env,
            request.is_open,
        ) = (
            None,
            Default::default(),
            Default::default(),
            *principal == Principal::Open,
        );
        if principal.link().is_none() {
            if request.port.is_some() || !request.expose.is_empty() {
                return Err(Problem::invalid(
                    "--port and --expose need a link to your machine",
                    "Start one with `tabmux link connect URL`.",
                ));
            }
            request.owner = None;
        }
        let mut notices = Vec::new();
        if let Some(launch) = &mut request.launch {
            let refused = |flag| {
                Problem::forbidden(
                    format!("{flag} may not be given to the desktop's Chrome from here"),
                    "Launch without it, or add it to `chrome_args` on the desktop.",
                )
            };
            let dropped = tabmux_chrome::vet_remote_flags(&mut launch.flags).map_err(refused)?;
            notices.extend(
                dropped
                    .iter()
                    .map(|flag| format!("{flag} is dropped: this Chrome runs on the desktop.")),
            );
            launch.profile_files.clear();
        }
        let Some(grant) = self.grant_of(principal)? else {
            return Ok(notices);
        };
        self.require_logins(principal, &request.sites, request.from.as_deref())?;
        if request.account.is_some() || request.claim.is_some() && !grant.claim {
            let flag = if request.account.is_some() {
                "--account"
            } else {
                "--claim"
            };
            return Err(Problem::forbidden(
                format!("{flag} is not granted to {principal}"),
                ASK_FOR_IT,
            ));
        }
        if !grant.only.is_empty() && request.only.is_empty() {
            request.only = grant.only.clone();
        }
        if !grant.only.is_empty()
            && (!covered(&request.only, &grant.only) || request.kind == LeaseKind::Named)
        {
            return Err(Problem::forbidden(
                format!("that would lead out of the fence that {principal} has"),
                "Take a lease with no --only, or use /cdp?browser=NAME.",
            ));
        }
        if request.is_open && request.launch.is_some() {
            return Err(Problem::forbidden(
                "the stand-in needs a token",
                "Set TABMUX_TOKEN.",
            ));
        }
        let name = request.browser.clone().unwrap_or_else(default_browser);
        let is_kept = request.keep || self.home.is_kept(&name);
        if !name.is(DEFAULT_BROWSER) || request.jar == Some(Jar::Shared) || request.is_open {
            self.require_browser(principal, &name)?;
        }
        if !is_kept && name.profile_of_mine().is_none() {
            // Local agents may come to share a throwaway's jar.
            request.jar = request
                .jar
                .filter(|_| !request.is_open)
                .or(Some(Jar::Private));
        }
        Ok(notices)
    }
}
