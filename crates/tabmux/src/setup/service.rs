//! The daemon as a service of the user's: a systemd unit, a launchd agent, or a Windows logon task.

use std::path::{Path, PathBuf};

use tabmux_os::Os;

use super::{Plan, script, script_path, variables, xml};
use crate::{
    home::{Home, expand_tilde},
    problem::{Problem, Result},
};

const LABEL: &str = "tabmux.daemon";

/// The file whose presence means that it is installed.
pub fn file(os: Os, home: &Home) -> PathBuf {
    match os {
        Os::Linux => dirs::config_dir().unwrap_or_default().join("systemd/user/tabmux.service"),
        Os::MacOs => expand_tilde(&format!("~/Library/LaunchAgents/{LABEL}.plist")),
        Os::Windows => script_path(os, home, "service"),
    }
}

/// macOS kills a launchd job that reads one of these, and logs nothing.
fn is_protected(path: &Path) -> bool {
    let real = path.canonicalize().unwrap_or(path.to_owned());
    ["~/Desktop", "~/Documents", "~/Downloads", "~/Library/Mobile Documents", "/Volumes"]
        .iter()
        .any(|dir| real.starts_with(expand_tilde(dir)))
}

pub fn plan(os: Os, home: &Home, program: &Path, remove: bool) -> Result<Plan> {
    let (mut plan, file) = (Plan::default(), file(os, home));
    let name = file.to_string_lossy().into_owned();
    match os {
        Os::Linux => {
            let quoted = |text: &str| serde_json::Value::from(text.replace('%', "%%")).to_string();
            let settings: String = variables(home)
                .iter()
                .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
                .collect();
            let program = quoted(&program.to_string_lossy());
            // With the usual KillMode, a crash of the daemon would take its Chromes along.
            plan.file(
                file,
                format!(
                    "[Unit]\nDescription=tabmux\n\n[Service]\nExecStart={program} serve --take-over\n{settings}\
                 Restart=on-failure\nKillMode=process\n\n[Install]\nWantedBy=default.target\n"
                ),
            )?;
            plan.run(&["systemctl", "--user", "daemon-reload"]);
            plan.run(&["systemctl", "--user", if remove { "disable" } else { "enable" }, "--now", "tabmux.service"]);
        }
        Os::MacOs => {
            if let Some(path) = [&home.dir, &home.config_file].into_iter().find(|path| is_protected(path) && !remove) {
                let error = format!("macOS lets no service read {}", path.display());
                return Err(Problem::invalid(error, "Move it out of Desktop, Documents, Downloads and other volumes."));
            }
            let copy = home.dir.join("bin/tabmux").to_string_lossy().into_owned();
            let mut program = program.to_string_lossy().into_owned();
            if is_protected(program.as_ref()) && !remove {
                plan.run(&["ditto", &std::mem::replace(&mut program, copy.clone()), &copy]);
            }
            let settings: String = variables(home)
                .iter()
                .map(|(name, value)| format!("<key>{name}</key><string>{}</string>", xml(value)))
                .collect();
            plan.file(file, super::plist(&format!(
                "<key>Label</key><string>{LABEL}</string>\n\
                 <key>ProgramArguments</key><array><string>{}</string><string>serve</string><string>--take-over</string></array>\n\
                 <key>EnvironmentVariables</key><dict>{settings}</dict>\n\
                 <key>StandardErrorPath</key><string>{}</string>\n\
                 <key>RunAtLoad</key><true/>\n<key>AbandonProcessGroup</key><true/>\n\
                 <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>",
                xml(&program),
                xml(&home.log_file().to_string_lossy())
            )))?;
            plan.run(&["launchctl", if remove { "unload" } else { "load" }, "-w", &name]);
            if remove {
                plan.run(&["rm", "-f", &copy]);
            }
        }
        Os::Windows => {
            plan.file(file, script(os, home, program, "serve --take-over"))?;
            // schtasks would need an administrator for a logon task.
            let register = format!(
                "Register-ScheduledTask tabmux -Force -Trigger (New-ScheduledTaskTrigger -AtLogOn -User $env:USERNAME) \
                 -Action (New-ScheduledTaskAction -Execute conhost.exe -Argument ('--headless ' + [char]34 + '{}' + [char]34)) \
                 -Settings (New-ScheduledTaskSettingsSet -ExecutionTimeLimit 0 -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries) \
                 | Start-ScheduledTask",
                name.replace('\'', "''")
            );
            plan.run(&[
                "powershell",
                "-NoProfile",
                "-Command",
                if remove { "Unregister-ScheduledTask tabmux -Confirm:$false" } else { &register },
            ]);
        }
    }
    Ok(plan.unless(remove))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn on_macos_a_program_in_a_protected_folder_is_copied_out() {
        let home = Home {
            dir: "/state".into(),
            config_file: "/state/config.toml".into(),
            config_named: false,
            data_root: "/state/sessions".into(),
        };
        let text = |plan: &Plan| plan.changes[0].new.clone().unwrap();
        let moved = plan(Os::MacOs, &home, "/Volumes/disk/tabmux".as_ref(), false).unwrap();
        assert_eq!(moved.commands[0], ["ditto", "/Volumes/disk/tabmux", "/state/bin/tabmux"]);
        assert!(text(&moved).contains("<string>/state/bin/tabmux</string>") && !text(&moved).contains("Volumes"));
        assert!(text(&plan(Os::MacOs, &home, "/a&b/tabmux".as_ref(), false).unwrap()).contains("/a&amp;b/"));
        assert!(plan(Os::MacOs, &Home { dir: "/Volumes/x".into(), ..home }, "/tabmux".as_ref(), false).is_err());
    }
}
