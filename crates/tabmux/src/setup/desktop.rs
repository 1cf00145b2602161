//! The two ways to keep the everyday Chrome free of its debugging bar: a launcher, and a watch.

use std::path::{Path, PathBuf};

use tabmux_base::{
    home::{Home, expand_tilde},
    problem::{Problem, Result},
};
use tabmux_os::Os;

use super::{
    Plan,
    scripts::{script, script_path},
};

const TITLE: &str = "Chrome (no debugging bar)";

/// The watch is on while this exists. It is kept by the extension's host, which every Chrome with the extension starts.
pub fn watch_file(home: &Home) -> PathBuf {
    home.dir.join("watch")
}

pub fn watch(home: &Home, remove: bool) -> Result<Plan> {
    let mut plan = Plan::default();
    plan.file(
        watch_file(home),
        "A Chrome that starts with the debugging bar is offered a restart without it.\n",
    )?;
    Ok(plan.unless(remove))
}

pub fn launcher(os: Os, home: &Home, program: &Path, remove: bool) -> Result<Plan> {
    let (mut plan, opener) = (Plan::default(), script_path(os, home, "open-chrome"));
    plan.file(opener.clone(), script(os, home, program, "mine open --"))?;
    let path = opener.to_string_lossy();
    match os {
        Os::Linux => {
            let escaped: String = path
                .chars()
                .flat_map(|c| "\"`$\\".contains(c).then_some('\\').into_iter().chain([c]))
                .collect();
            let entry = format!(
                "[Desktop Entry]\nType=Application\nName={TITLE}\nExec=\"{}\" %U\nIcon=web-browser\nCategories=Network;WebBrowser;\n\
                 MimeType=text/html;x-scheme-handler/http;x-scheme-handler/https;\n",
                escaped.replace('\\', r"\\").replace('%', "%%")
            );
            plan.file(
                dirs::data_dir()
                    .unwrap_or_default()
                    .join("applications/tabmux-browser.desktop"),
                entry,
            )?;
        }
        // An address reaches an app as an Apple event, which only a compiled script can take.
        Os::MacOs => {
            let app = expand_tilde(&format!("~/Applications/{TITLE}.app"))
                .to_string_lossy()
                .into_owned();
            let (source, run) = (
                opener.with_extension("applescript"),
                format!("do shell script quoted form of {}", serde_json::json!(path)),
            );
            plan.file(source.clone(), format!("on run\n{run}\nend run\non open location address\n{run} & \" \" & quoted form of address\nend open location\n"))?;
            plan.run(&["rm", "-rf", &app]);
            if !remove {
                let info = format!("{app}/Contents/Info.plist");
                plan.run(&["osacompile", "-o", &app, &source.to_string_lossy()]);
                plan.run(&[
                    "plutil",
                    "-replace",
                    "CFBundleIdentifier",
                    "-string",
                    "tabmux.launcher",
                    &info,
                ]);
                plan.run(&[
                    "plutil",
                    "-replace",
                    "CFBundleURLTypes",
                    "-json",
                    r#"[{"CFBundleURLSchemes":["http","https"]}]"#,
                    &info,
                ]);
                plan.run(&[
                    "plutil",
                    "-replace",
                    "CFBundleDocumentTypes",
                    "-json",
                    r#"[{"LSItemContentTypes":["public.html","public.xhtml"]}]"#,
                    &info,
                ]);
                plan.run(&["codesign", "--force", "--sign", "-", &app]);
            }
        }
        Os::Windows if remove => {}
        Os::Windows => {
            let next = format!(
                "Add {} to the target of Chrome's shortcut.",
                crate::everyday::SILENT_FLAG
            );
            return Err(Problem::invalid("there is no launcher for Windows", next));
        }
    }
    Ok(plan.unless(remove))
}
