//! The checks of `tabmux doctor`. A part that was never set up is no fault.

mod deep;
mod far;
mod mine;
mod trial;

use std::path::Path;

use serde::Serialize;
use tabmux_accounts::{sources, templates::Templates};
use tabmux_api::{
    client::{Client, Start},
    types::{ProfileState, Status},
};
use tabmux_base::{
    VERSION,
    config::Config,
    home::Home,
    problem::{Problem, Result},
    program, refusal,
};
use tabmux_os::Os;

use crate::setup::{Plan, agents::Agent, extension, service};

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
    pub fn report(&mut self, name: &str, status: Verdict, detail: impl ToString, remedy: &str) {
        let remedy =
            Some(remedy.to_owned()).filter(|_| [Verdict::Note, Verdict::Fail].contains(&status));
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
        match plan {
            _ if !installed => self.report(name, Verdict::Note, "not set up", &remedy),
            Ok(plan) => match plan
                .changes
                .iter()
                .find(|change| change.is_needed())
                .map(|change| change.path.display())
            {
                None => self.report(name, Verdict::Ok, "up to date", ""),
                Some(file) if !self.fix => self.report(
                    name,
                    Verdict::Fail,
                    format!("{file} is missing or out of date"),
                    &remedy,
                ),
                Some(file) => {
                    let written = plan
                        .changes
                        .iter()
                        .filter(|change| change.is_needed())
                        .try_for_each(|change| change.apply().map(drop));
                    match written.and_then(|()| plan.run_commands()) {
                        Ok(()) => self.report(name, Verdict::Fixed, format!("wrote {file}"), ""),
                        Err(problem) => self.outcome(name, Err(problem)),
                    }
                }
            },
            Err(problem) => self.outcome(name, Err(problem)),
        }
    }

    pub async fn examine(&mut self, deep: bool) -> Result<()> {
        let (home, os) = (self.home, Os::CURRENT);
        let program = if self.fix {
            program::install(home)?
        } else {
            program::lasting_path(home)?
        };
        let (config, warnings) = Config::load(home).unwrap_or_else(|problem| {
            self.outcome("config", Err(problem));
            Default::default()
        });
        warnings.iter().for_each(|warning| {
            self.report(
                "config",
                Verdict::Note,
                warning,
                "Correct or remove that key.",
            )
        });
        if tabmux_base::link_memory::is_expected(home) {
            self.far_side().await;
            self.hooks(&program);
            if deep {
                self.outcome("test page", deep::click_through(home, None).await);
            }
            return Ok(());
        }
        self.chrome(&config).await;
        self.profiles(&config);
        self.part(
            "service",
            "service",
            service::file(os, home).exists(),
            service::plan(os, home, &program, false),
        );
        self.hooks(&program);
        self.extension_files(&config);
        let status = self.daemon().await;
        self.mine(&config, status).await;
        self.templates(Templates {
            home: home.clone(),
            config,
        })?;
        if deep {
            self.outcome("test page", deep::click_through(home, None).await);
            let status: Option<Status> = Client {
                home,
                start: Start::Never,
            }
            .get("status")
            .await?;
            for profile in status
                .into_iter()
                .flat_map(|status| status.mine)
                .filter(|it| it.state == ProfileState::Connected)
            {
                self.outcome(
                    &format!("test page in {}", profile.name),
                    deep::click_through(home, profile.name.parse().ok()).await,
                );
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

    pub fn hooks(&mut self, program: &Path) {
        for (agent, name) in [
            (Agent::Claude, "claude"),
            (Agent::Codex, "codex"),
            (Agent::Gemini, "gemini"),
            (Agent::Cursor, "cursor"),
        ] {
            // Only the hosts that are in use.
            if agent
                .settings_file()
                .parent()
                .is_some_and(refusal::may_exist)
            {
                let installed = agent.plan(None).map_or(true, |removal| removal.is_needed());
                let plan = agent.plan(Some(program)).map(|change| Plan {
                    changes: vec![change],
                    ..Plan::default()
                });
                self.part(&format!("hooks for {name}"), name, installed, plan);
            }
        }
    }

    fn extension_files(&mut self, config: &Config) {
        let home = self.home;
        for (name, of_files) in [("extension files", true), ("host manifest", false)] {
            let plan = extension::plan(
                Os::CURRENT,
                home,
                config,
                Some(&config.main_chrome_dir()),
                false,
            )
            .map(|mut plan| {
                plan.changes
                    .retain(|change| change.path.starts_with(home.extension_dir()) == of_files);
                plan
            });
            self.part(name, "extension", home.extension_dir().exists(), plan);
        }
    }

    async fn daemon(&mut self) -> Option<Status> {
        let needed = service::file(Os::CURRENT, self.home).exists();
        let start = if self.fix || self.home.extension_dir().exists() && !needed {
            Start::Always
        } else {
            Start::Never
        };
        let status = Client {
            home: self.home,
            start,
        }
        .get::<Status>("status")
        .await;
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
            Ok(None) if needed => self.report(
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
            let ready: Result<_, Problem> = templates.require_ready(account);
            self.outcome(
                &format!("template of {account}"),
                ready.map(|_| "paired".to_owned()),
            );
        }
        Ok(())
    }
}
