//! The extension's files, and the manifests by which each browser finds its native messaging host.

use std::path::{Path, PathBuf};

use serde_json::json;
use tabmux_api::extension::ID;
use tabmux_base::{config::Config, home::Home, problem::Result, program};
use tabmux_os::Os;

use super::{
    Plan,
    scripts::{script, script_path},
};

const HOST: &str = "tabmux.host";

macro_rules! embedded {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../assets/extension/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded!(
    "manifest.json",
    "worker.js",
    "port.js",
    "registry.js",
    "ownership.js",
    "groups.js",
    "debugging.js",
    "popups.js",
    "downloads.js",
    "cookies.js"
);
const REGISTRY_KEYS: [&str; 4] = [
    r"Google\Chrome",
    "Chromium",
    r"Microsoft\Edge",
    r"BraveSoftware\Brave-Browser",
];

/// Names these files. A running extension reports it.
pub fn build() -> String {
    sha1_smol::Sha1::from(FILES.iter().map(|(_, text)| *text).collect::<String>())
        .digest()
        .to_string()[..12]
        .to_owned()
}

/// With no `data_dir`, for every usual browser and `main_chrome_dir`.
pub fn plan(
    os: Os,
    home: &Home,
    config: &Config,
    data_dir: Option<&Path>,
    remove: bool,
) -> Result<Plan> {
    let (mut plan, host) = (Plan::default(), script_path(os, home, "native-host"));
    for (name, text) in FILES {
        plan.file(
            home.extension_dir().join(name),
            text.replace(
                r#""version_name": "BUILD""#,
                &format!(r#""version_name": "{}""#, build()),
            ),
        )?;
    }
    plan.file(
        host.clone(),
        script(os, home, &program::lasting_path(home)?, "native-host"),
    )?;
    let manifest = json!({
        "name": HOST, "description": "tabmux", "type": "stdio", "path": host.to_string_lossy(),
        "allowed_origins": [format!("chrome-extension://{ID}/")],
    });
    for file in manifests(os, home, config, data_dir) {
        for browser in REGISTRY_KEYS.iter().filter(|_| os == Os::Windows) {
            let key = format!(r"HKCU\Software\{browser}\NativeMessagingHosts\{HOST}");
            if remove {
                plan.run(&["reg", "delete", &key, "/f"])
            } else {
                plan.run(&[
                    "reg",
                    "add",
                    &key,
                    "/ve",
                    "/f",
                    "/d",
                    &file.to_string_lossy(),
                ])
            }
        }
        plan.file(file, format!("{manifest:#}\n"))?;
    }
    Ok(plan.unless(remove))
}

pub fn manifests(os: Os, home: &Home, config: &Config, data_dir: Option<&Path>) -> Vec<PathBuf> {
    let usual = || {
        Config::usual_chrome_dirs()
            .chain([config.main_chrome_dir()])
            .collect()
    };
    let dirs = match data_dir {
        _ if os == Os::Windows => [home.dir.clone()].into(),
        Some(dir) => [dir.to_owned()].into(),
        None => usual(),
    };
    std::collections::BTreeSet::into_iter(dirs)
        .map(|dir| dir.join(format!("NativeMessagingHosts/{HOST}.json")))
        .collect()
}
