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
    Ok(plan.removing_if(remove))
}

pub fn launcher(os: Os, home: &Home, program: &Path, remove: bool) -> Result<Plan> {
    let opener = script_path(os, home, "open-chrome");
    let mut plan = Plan::default();
    plan.file(opener.clone(), script(os, home, program, "mine open --"))?;
    match os {
        Os::Linux => add_desktop_entry(&mut plan, &opener)?,
        Os::MacOs => add_app(&mut plan, &opener, remove)?,
        Os::Windows if remove => {}
        Os::Windows => {
            let next = format!(
                "Add {} to the target of Chrome's shortcut.",
                crate::everyday::SILENT_FLAG
            );
            return Err(Problem::invalid("there is no launcher for Windows", next));
        }
    }
    Ok(plan.removing_if(remove))
}

fn add_desktop_entry(plan: &mut Plan, opener: &Path) -> Result<()> {
    // A desktop entry escapes twice: once within the quotes of Exec, and once as for any value.
    let mut escaped = String::new();
    for c in opener.to_string_lossy().chars() {
        if "\"`$\\".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    let escaped = escaped.replace('\\', r"\\").replace('%', "%%");
    let entry = format!(
        "[Desktop Entry]\nType=Application\nName={TITLE}\nExec=\"{escaped}\" %U\nIcon=web-browser\nCategories=Network;WebBrowser;\n\
         MimeType=text/html;x-scheme-handler/http;x-scheme-handler/https;\n"
    );
    let data_dir = dirs::data_dir().unwrap_or_default();
    plan.file(data_dir.join("applications/tabmux-browser.desktop"), entry)
}

/// An address reaches a macOS app as an Apple event, which only a compiled script can take.
fn add_app(plan: &mut Plan, opener: &Path, remove: bool) -> Result<()> {
    let quoted = serde_json::json!(opener.to_string_lossy());
    let run = format!("do shell script quoted form of {quoted}");
    let text = format!(
        "on run\n{run}\nend run\n\
         on open location address\n{run} & \" \" & quoted form of address\nend open location\n"
    );
    let source = opener.with_extension("applescript");
    plan.file(source.clone(), text)?;

    let app = expand_tilde(&format!("~/Applications/{TITLE}.app"));
    let app = app.to_string_lossy();
    plan.run(&["rm", "-rf", &app]);
    if remove {
        return Ok(());
    }
    plan.run(&["osacompile", "-o", &app, &source.to_string_lossy()]);
    let info = format!("{app}/Contents/Info.plist");
    let schemes = r#"[{"CFBundleURLSchemes":["http","https"]}]"#;
    let documents = r#"[{"LSItemContentTypes":["public.html","public.xhtml"]}]"#;
    for (key, format, value) in [
        ("CFBundleIdentifier", "-string", "tabmux.launcher"),
        ("CFBundleURLTypes", "-json", schemes),
        ("CFBundleDocumentTypes", "-json", documents),
    ] {
        plan.run(&["plutil", "-replace", key, format, value, &info]);
    }
    plan.run(&["codesign", "--force", "--sign", "-", &app]);
    Ok(())
}
