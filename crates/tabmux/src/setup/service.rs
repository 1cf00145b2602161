//! The daemon as a service of the user's: a systemd unit, a launchd agent, or a Windows logon task.

use std::path::{Path, PathBuf};

use tabmux_base::{
    dialog::xml,
    home::{Home, expand_tilde, variable},
    problem::{Problem, Result},
    program::is_closed_to_services,
};
use tabmux_os::Os;

use super::{
    OnFailure, Plan,
    scripts::{script, script_path, variables},
};

const LABEL: &str = "tabmux.daemon";

/// The file whose presence means that it is installed.
pub fn file(os: Os, home: &Home) -> PathBuf {
    match os {
        Os::Linux => dirs::config_dir()
            .unwrap_or_default()
            .join("systemd/user/tabmux.service"),
        Os::MacOs => expand_tilde(&format!("~/Library/LaunchAgents/{LABEL}.plist")),
        Os::Windows => script_path(os, home, "service"),
    }
}

pub fn plan(os: Os, home: &Home, program: &Path, remove: bool) -> Result<Plan> {
    let plan = match os {
        Os::Linux => plan_systemd_unit(home, program, remove)?,
        Os::MacOs => plan_launchd_agent(home, program, remove)?,
        Os::Windows => plan_logon_task(home, program, remove)?,
    };
    Ok(plan.removing_if(remove))
}

/// What starts the service again after its daemon was asked to stop, which no service manager does by itself.
/// `None` if no service is installed for this home.
pub fn restart(os: Os, home: &Home) -> Option<Plan> {
    let text = std::fs::read_to_string(file(os, home)).ok()?;
    let serves_this_home = match variable("TABMUX_HOME") {
        Some(_) => text.contains(&*home.dir.to_string_lossy()),
        None => !text.contains("TABMUX_HOME"),
    };
    if !serves_this_home {
        return None;
    }
    let mut plan = Plan::default();
    match os {
        Os::Linux => plan.run(&["systemctl", "--user", "restart", "tabmux.service"]),
        Os::MacOs => plan.run(&["launchctl", "kickstart", &launchd_job()]),
        Os::Windows => plan.run(&["schtasks", "/Run", "/TN", "tabmux"]),
    }
    Some(plan)
}

fn plan_systemd_unit(home: &Home, program: &Path, remove: bool) -> Result<Plan> {
    let quoted = |text: &str| serde_json::Value::from(text.replace('%', "%%")).to_string();
    let mut settings = String::new();
    for (name, value) in variables(home) {
        settings += &format!("Environment={}\n", quoted(&format!("{name}={value}")));
    }
    let executable = quoted(&program.to_string_lossy());
    // With the usual KillMode, a crash of the daemon would take its Chromes along.
    let unit = format!(
        "[Unit]\nDescription=tabmux\n\n[Service]\nExecStart={executable} serve --take-over\n{settings}\
         Restart=on-failure\nKillMode=process\n\n[Install]\nWantedBy=default.target\n"
    );
    let mut plan = Plan::default();
    plan.file(file(Os::Linux, home), unit)?;
    plan.run(&["systemctl", "--user", "daemon-reload"]);
    if remove {
        plan.run(&["systemctl", "--user", "disable", "--now", "tabmux.service"]);
    } else {
        add_hand_over(&mut plan, program);
        plan.run(&["systemctl", "--user", "enable", "--now", "tabmux.service"]);
    }
    Ok(plan)
}

fn plan_launchd_agent(home: &Home, program: &Path, remove: bool) -> Result<Plan> {
    for path in [&home.dir, &home.config_file] {
        if !remove && is_closed_to_services(path) {
            return Err(Problem::invalid(
                format!("macOS lets no service read {}", path.display()),
                "Move it out of Desktop, Documents, Downloads and other volumes.",
            ));
        }
    }
    let file = file(Os::MacOs, home);
    let mut plan = Plan::default();
    plan.file(file.clone(), launchd_plist(home, program))?;
    // `launchctl load` exits 0 when it fails, and does not read a changed file.
    let job = launchd_job();
    if remove {
        plan.run(&["launchctl", "bootout", &job]);
    } else {
        add_hand_over(&mut plan, program);
        plan.run_or(OnFailure::GoOn, &["launchctl", "bootout", &job]);
        plan.run(&["launchctl", "enable", &job]);
        let path = file.to_string_lossy();
        plan.run_or(
            OnFailure::Retry,
            &["launchctl", "bootstrap", &launchd_domain(), &path],
        );
    }
    Ok(plan)
}

fn plan_logon_task(home: &Home, program: &Path, remove: bool) -> Result<Plan> {
    let file = file(Os::Windows, home);
    let mut plan = Plan::default();
    let text = script(Os::Windows, home, program, "serve --take-over");
    plan.file(file.clone(), text)?;
    if remove {
        let unregister = "Unregister-ScheduledTask tabmux -Confirm:$false";
        plan.run(&["powershell", "-NoProfile", "-Command", unregister]);
        return Ok(plan);
    }
    // schtasks would need an administrator for a logon task.
    let register = format!(
        "Register-ScheduledTask tabmux -Force -Trigger (New-ScheduledTaskTrigger -AtLogOn -User $env:USERNAME) \
         -Action (New-ScheduledTaskAction -Execute conhost.exe -Argument ('--headless ' + [char]34 + '{}' + [char]34)) \
         -Settings (New-ScheduledTaskSettingsSet -ExecutionTimeLimit 0 -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries) \
         | Start-ScheduledTask",
        file.to_string_lossy().replace('\'', "''")
    );
    add_hand_over(&mut plan, program);
    plan.run(&["powershell", "-NoProfile", "-Command", &register]);
    Ok(plan)
}

/// A service that is running must give way to the new one, and a signal would make it close its browsers.
fn add_hand_over(plan: &mut Plan, program: &Path) {
    let program = program.to_string_lossy();
    plan.run(&[&program, "stop", "--keep-browsers", "--no-restart"]);
}

fn launchd_plist(home: &Home, program: &Path) -> String {
    let mut settings = String::new();
    for (name, value) in variables(home) {
        settings += &format!("<key>{name}</key><string>{}</string>", xml(&value));
    }
    // Without ProcessType, launchd throttles the daemon and its Chromes.
    plist(&format!(
        "<key>Label</key><string>{LABEL}</string>\n\
         <key>ProgramArguments</key><array><string>{}</string><string>serve</string><string>--take-over</string></array>\n\
         <key>EnvironmentVariables</key><dict>{settings}</dict>\n\
         <key>StandardErrorPath</key><string>{}</string>\n\
         <key>ProcessType</key><string>Interactive</string>\n\
         <key>RunAtLoad</key><true/>\n<key>AbandonProcessGroup</key><true/>\n\
         <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>",
        xml(&program.to_string_lossy()),
        xml(&home.log_file().to_string_lossy())
    ))
}

fn plist(entries: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n{entries}\n</dict></plist>\n"
    )
}

fn launchd_domain() -> String {
    format!("gui/{}", tabmux_os::user_id())
}

fn launchd_job() -> String {
    format!("{}/{LABEL}", launchd_domain())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn home(dir: &str) -> Home {
        let dir = PathBuf::from(dir);
        Home {
            config_file: dir.join("config.toml"),
            config_named: false,
            data_root: dir.join("sessions"),
            dir,
        }
    }

    #[test]
    fn the_launchd_agent_is_a_valid_plist_that_is_not_throttled() {
        let plan = plan(Os::MacOs, &home("/state"), "/a&b/tabmux".as_ref(), false).unwrap();
        let agent: plist::Dictionary =
            plist::from_bytes(plan.changes[0].new.as_ref().unwrap().as_bytes()).unwrap();
        assert_eq!(agent["ProcessType"].as_string(), Some("Interactive"));
        assert_eq!(
            agent["ProgramArguments"].as_array().unwrap()[0].as_string(),
            Some("/a&b/tabmux")
        );
        let verbs = Vec::from_iter(plan.commands.iter().map(|step| step.words[1].as_str()));
        assert_eq!(verbs, ["stop", "bootout", "enable", "bootstrap"]);
    }

    #[test]
    fn on_macos_a_home_that_no_service_may_read_is_refused() {
        assert!(plan(Os::MacOs, &home("/Volumes/x"), "/tabmux".as_ref(), false).is_err());
    }
}
