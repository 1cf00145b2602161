//! An ordinary Chrome window, with no debugging of any kind, in which a person does something.

use std::{
    path::Path,
    process::Child,
    time::{Duration, Instant},
};

use tabmux_base::{
    name::Name,
    problem::{Code, Context, Problem, Result},
};
use tabmux_os::{Os, Process};

use super::Templates;
use crate::badge::Badge;

const LOOK_INTERVAL: Duration = Duration::from_millis(300);
const EXIT_GRACE: Duration = Duration::from_secs(10);

/// Dropping it closes the window, in the way that lets Chrome save its profile.
pub(super) struct Window {
    chrome: Child,
}

impl Window {
    /// `task` tells the person what to do there.
    pub(super) fn open(
        templates: &Templates,
        badge: &Name,
        profile: &Path,
        urls: &[String],
        task: &str,
    ) -> Result<Self> {
        if Os::CURRENT == Os::Linux
            && !tabmux_chrome::has_display(Os::CURRENT, &tabmux_chrome::own_env())
        {
            return Err(Problem::invalid(
                "this step opens a window, and there is no display",
                "Run it on your desktop.",
            ));
        }
        let mut launch = templates.launch()?;
        let badge = Badge::new(badge, &templates.config);
        if let Some(notice) = badge.use_app(&mut launch) {
            tabmux_base::terminal::note(notice);
        }
        badge.mark_profile(&mut launch, profile);
        let chrome = launch.open_window(profile, urls).map_err(|error| {
            Problem::new(
                Code::ChromeFailed,
                format!("Chrome could not be started: {error}"),
                "Check `chrome` with `tabmux config`.",
            )
        })?;
        eprintln!("A Chrome window is opening. {task}\nCtrl-C gives up, and changes nothing.");
        Ok(Self { chrome })
    }

    /// Waits until `done`, or until the person quits Chrome. Either way it is closed afterwards.
    pub(super) async fn wait(
        mut self,
        limit: Duration,
        mut done: impl FnMut() -> bool,
    ) -> Result<()> {
        let start = Instant::now();
        while !done() {
            match self
                .chrome
                .try_wait()
                .or_explain("cannot wait for Chrome", "Try again.")?
            {
                Some(status) if status.success() => break,
                Some(status) => {
                    let next =
                        "Check `chrome` and `chrome_args` with `tabmux config`, and the display.";
                    return Err(Problem::new(
                        Code::ChromeFailed,
                        format!("Chrome ended badly ({status})"),
                        next,
                    ));
                }
                None if start.elapsed() > limit => {
                    let error = format!(
                        "nobody finished this step within {} seconds",
                        limit.as_secs()
                    );
                    return Err(Problem::new(
                        Code::NeedsPerson,
                        error,
                        "Run it again; --wait allows more time.",
                    ));
                }
                None => tokio::time::sleep(LOOK_INTERVAL).await,
            }
        }
        Ok(())
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if let Ok(None) = self.chrome.try_wait()
            && let Some(process) = Process::of(self.chrome.id())
        {
            process.interrupt();
        }
        let start = Instant::now();
        while matches!(self.chrome.try_wait(), Ok(None)) && start.elapsed() < EXIT_GRACE {
            std::thread::sleep(Duration::from_millis(20));
        }
        // These fail only if Chrome is gone, which is what they are for.
        _ = self.chrome.kill();
        _ = self.chrome.wait();
    }
}
