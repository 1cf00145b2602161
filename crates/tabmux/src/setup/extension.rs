//! The extension's files, and the manifests by which each browser finds its native messaging host.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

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
    let all: String = FILES.iter().map(|(_, text)| *text).collect();
    let digest = sha1_smol::Sha1::from(all).digest().to_string();
    digest[..12].to_owned()
}

/// With no `data_dir`, for every usual browser and `main_chrome_dir`.
pub fn plan(
    os: Os,
    home: &Home,
    config: &Config,
    data_dir: Option<&Path>,
    remove: bool,
) -> Result<Plan> {
    let mut plan = Plan::default();
    let version = format!(r#""version_name": "{}""#, build());
    for (name, text) in FILES {
        let text = text.replace(r#""version_name": "BUILD""#, &version);
        plan.file(home.extension_dir().join(name), text)?;
    }
    let host = script_path(os, home, "native-host");
    plan.file(
        host.clone(),
        script(os, home, &program::lasting_path(home)?, "native-host"),
    )?;
    let manifest = json!({
        "name": HOST, "description": "tabmux", "type": "stdio", "path": host.to_string_lossy(),
        "allowed_origins": [format!("chrome-extension://{ID}/")],
    });
    for file in manifests(os, home, config, data_dir) {
        if os == Os::Windows {
            add_registry_commands(&mut plan, &file, remove);
        }
        plan.file(file, format!("{manifest:#}\n"))?;
    }
    Ok(plan.removing_if(remove))
}

/// On Windows a browser finds the manifest through the registry.
fn add_registry_commands(plan: &mut Plan, manifest: &Path, remove: bool) {
    let manifest = manifest.to_string_lossy();
    for browser in REGISTRY_KEYS {
        let key = format!(r"HKCU\Software\{browser}\NativeMessagingHosts\{HOST}");
        if remove {
            plan.run(&["reg", "delete", &key, "/f"]);
        } else {
            plan.run(&["reg", "add", &key, "/ve", "/f", "/d", &manifest]);
        }
    }
}

fn manifests(os: Os, home: &Home, config: &Config, data_dir: Option<&Path>) -> Vec<PathBuf> {
    let mut dirs = BTreeSet::new();
    if os == Os::Windows {
        dirs.insert(home.dir.clone());
    } else if let Some(dir) = data_dir {
        dirs.insert(dir.to_owned());
    } else {
        dirs.extend(Config::usual_chrome_dirs());
        dirs.insert(config.main_chrome_dir());
    }
    let name = format!("NativeMessagingHosts/{HOST}.json");
    dirs.iter().map(|dir| dir.join(&name)).collect()
}
