//! The checks of `tabmux doctor`. A part that was never set up is no fault.

mod deep;
mod far;
mod hosts;
mod mine;
mod trial;

use std::path::Path;

use serde::Serialize;
use tabmux_accounts::{sources, templates::Templates};
use tabmux_api::{
    client::{Client, Start},
    types::{ProfileState, Status},
};
use tabmux_base::{VERSION, config::Config, home::Home, problem::Result, program, refusal};
use tabmux_os::Os;

use crate::setup::{Plan, extension, service};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// Not set up, or only a blemish.
    Note,
    Fixed,
    Fail,
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub status: Verdict,
    pub detail: String,
    pub remedy: Option<String>,
}

pub struct Doctor<'a> {
    pub home: &'a Home,
    pub fix: bool,
    pub checks: Vec<Check>,
}

impl Doctor<'_> {
    pub async fn examine(&mut self, deep: bool) -> Result<()> {
        let home = self.home;
        let program = if self.fix {
            program::install(home)?
        } else {
            program::lasting_path(home)?
        };
        let config = self.config();
        if tabmux_base::link_memory::is_expected(home) {
            self.far_side().await;
            self.agent_hosts(&program, &config);
            if deep {
                self.outcome("test page", deep::click_through(home, None).await);
            }
            return Ok(());
        }
        self.chrome(&config).await;
        self.profiles(&config);
        self.service(&program);
        self.agent_hosts(&program, &config);
        self.extension_files(&config);
        let status = self.daemon().await;
        self.mine(&config, status).await;
        self.templates(Templates {
            home: home.clone(),
            config,
        })?;
        if deep {
            self.outcome("test page", deep::click_through(home, None).await);
            self.test_pages_in_mine().await?;
        }
        Ok(())
    }

    pub fn report(&mut self, name: &str, status: Verdict, detail: impl ToString, remedy: &str) {
        let remedy = match status {
            Verdict::Note | Verdict::Fail => Some(remedy.to_owned()),
            Verdict::Ok | Verdict::Fixed => None,
        };
        self.checks.push(Check {
            name: name.to_owned(),
            status,
            detail: detail.to_string(),
            remedy,
        });
    }

    pub fn outcome(&mut self, name: &str, outcome: Result<String>) {
        match outcome {
            Ok(detail) => self.report(name, Verdict::Ok, detail, ""),
            Err(problem) => self.report(name, Verdict::Fail, problem.error, &problem.next),
        }
    }

    /// Checks an installed part against its plan, and with `fix` carries that out.
    fn part(&mut self, name: &str, setup: &str, installed: bool, plan: Result<Plan>) {
        let remedy = format!("Run `tabmux setup {setup}`.");
        if !installed {
            return self.report(name, Verdict::Note, "not set up", &remedy);
        }
        let plan = match plan {
            Ok(plan) => plan,
            Err(problem) => return self.outcome(name, Err(problem)),
        };
        let Some(change) = plan.needed_changes().next() else {
            return self.report(name, Verdict::Ok, "up to date", "");
        };
        let file = change.path.display();
        if !self.fix {
            let detail = format!("{file} is missing or out of date");
            return self.report(name, Verdict::Fail, detail, &remedy);
        }
        match plan.install() {
            Ok(()) => self.report(name, Verdict::Fixed, format!("wrote {file}"), ""),
            Err(problem) => self.outcome(name, Err(problem)),
        }
    }

    /// Gives the defaults if the file is broken, so that the other checks can go on.
    fn config(&mut self) -> Config {
        match Config::load(self.home) {
            Ok((config, warnings)) => {
                for warning in warnings {
                    self.report(
                        "config",
                        Verdict::Note,
                        warning,
                        "Correct or remove it in the config file.",
                    );
                }
                config
            }
            Err(problem) => {
                self.outcome("config", Err(problem));
                Config::default()
            }
        }
    }

    fn service(&mut self, program: &Path) {
        let installed = service::file(Os::CURRENT, self.home).exists();
        let plan = service::plan(Os::CURRENT, self.home, program, false);
        self.part("service", "service", installed, plan);
    }

    async fn test_pages_in_mine(&mut self) -> Result<()> {
        let client = Client {
            home: self.home,
            start: Start::Never,
        };
        let Some(status) = client.get::<Status>("status").await? else {
            return Ok(());
        };
        for profile in status.mine {
            if profile.state == ProfileState::Connected {
                let outcome = deep::click_through(self.home, profile.name.parse().ok()).await;
                self.outcome(&format!("test page in {}", profile.name), outcome);
            }
        }
        Ok(())
    }

    /// Whether `--sites` can read the person's profiles. No cookie's value is read.
    fn profiles(&mut self, config: &Config) {
        let sources = sources::list(self.home, config);
        let mut problems: Vec<_> = sources::refused(config)
            .iter()
            .map(|path| refusal::of_profile(path))
            .collect();
        for source in &sources {
            let Some(store) = tabmux_logins::Store::of(&source.profile.path) else {
                continue;
            };
            if std::fs::File::open(store.file()).is_err_and(|error| refusal::is_refusal(&error)) {
                problems.push(refusal::of_profile(store.file()));
            }
        }
        if problems.is_empty() {
            self.report(
                "profiles",
                Verdict::Ok,
                format!("{} found to copy logins from", sources.len()),
                "",
            );
        }
        for problem in problems {
            self.outcome("profiles", Err(problem));
        }
    }

    fn extension_files(&mut self, config: &Config) {
        let home = self.home;
        let data_dir = config.main_chrome_dir();
        for (name, in_extension_dir) in [("extension files", true), ("host manifest", false)] {
            let mut plan = extension::plan(Os::CURRENT, home, config, Some(&data_dir), false);
            if let Ok(plan) = &mut plan {
                plan.changes.retain(|change| {
                    change.path.starts_with(home.extension_dir()) == in_extension_dir
                });
            }
            self.part(name, "extension", home.extension_dir().exists(), plan);
        }
    }

    async fn daemon(&mut self) -> Option<Status> {
        let has_service = service::file(Os::CURRENT, self.home).exists();
        let start = if self.fix || self.home.extension_dir().exists() && !has_service {
            Start::Always
        } else {
            Start::Never
        };
        let client = Client {
            home: self.home,
            start,
        };
        let status = client.get::<Status>("status").await;
        match &status {
            Ok(Some(status)) if status.version == VERSION => self.report(
                "daemon",
                Verdict::Ok,
                format!("version {VERSION} is running"),
                "",
            ),
            Ok(Some(status)) => self.report(
                "daemon",
                Verdict::Note,
                format!("version {} is running", status.version),
                "Run `tabmux stop --keep-browsers`.",
            ),
            Ok(None) if has_service => self.report(
                "daemon",
                Verdict::Fail,
                "the service is not running",
                "Run `tabmux setup service`.",
            ),
            Ok(None) => self.report(
                "daemon",
                Verdict::Ok,
                "not running; it starts when it is needed",
                "",
            ),
            Err(problem) => self.outcome("daemon", Err(problem.clone())),
        }
        status.ok().flatten()
    }

    fn templates(&mut self, templates: Templates) -> Result<()> {
        let accounts = templates.accounts()?;
        if accounts.is_empty() {
            self.report("templates", Verdict::Ok, "no Claude account needs any", "");
        }
        for account in accounts.keys() {
            let ready = templates.require_ready(account);
            self.outcome(
                &format!("template of {account}"),
                ready.map(|_| "paired".to_owned()),
            );
        }
        Ok(())
    }
}
