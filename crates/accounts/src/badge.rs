//! What tells a headed Chrome of ours from the person's own: a profile name and colour everywhere, a window class with
//! a desktop entry on Linux, and a copy of the app with its own icon on macOS.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;
use tabmux_base::{
    config::Config,
    files,
    name::Name,
    preferences,
    problem::{Context, Result},
};
use tabmux_chrome::{Launch, flags};
use tabmux_os::{Os, Process};

#[rustfmt::skip]
const COLOURS: [Colour; 6] = [
    Colour { rgb: 0xb3261e, hue: 0.01 },
    Colour { rgb: 0x9a5b00, hue: 0.1 },
    Colour { rgb: 0x1e7d34, hue: 0.37 },
    Colour { rgb: 0x00707a, hue: 0.51 },
    Colour { rgb: 0x1a56c4, hue: 0.61 },
    Colour { rgb: 0x8430ce, hue: 0.76 },
];

pub struct Badge {
    name: Name,
    letters: String,
    colour: Colour,
    os: Os,
    /// The macOS app to copy, if it is not the one that holds the executable.
    app_source: Option<PathBuf>,
    apps_dir: PathBuf,
    osascript: PathBuf,
}

#[derive(Clone, Copy)]
struct Colour {
    rgb: u32,
    /// The same colour, as the script that tints a macOS icon takes it.
    hue: f32,
}

impl Badge {
    /// `name` is an account's or a browser's.
    pub fn new(name: &Name, config: &Config) -> Self {
        let chosen = config
            .accounts
            .get(name)
            .and_then(|account| account.badge.clone())
            .unwrap_or(name.to_string().to_uppercase());
        let letters = chosen.chars().filter(|c| c.is_alphanumeric()).take(2);
        // A hash gives a name the same colour at every start.
        let digest = sha1_smol::Sha1::from(name.folded()).digest().bytes();
        Self {
            name: name.clone(),
            letters: letters.collect(),
            colour: COLOURS[usize::from(digest[0]) % COLOURS.len()],
            os: Os::CURRENT,
            app_source: config.chrome_app_src.clone(),
            apps_dir: config.apps_dir.clone().unwrap_or_else(usual_apps_dir),
            osascript: "/usr/bin/osascript".into(),
        }
    }

    pub fn title_of(name: &Name) -> String {
        format!("{name} · agents")
    }

    pub fn svg(&self) -> String {
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 64 64"><rect x="2" y="2" width="60" height="60" rx="14" fill="#{:06x}"/><text x="32" y="42" font-family="sans-serif" font-size="28" font-weight="bold" text-anchor="middle" fill="#fff">{}</text></svg>"##,
            self.colour.rgb, self.letters
        )
    }

    fn class(&self) -> String {
        format!("tabmux-{}", self.name.folded())
    }

    /// The app or desktop entry. Windows has neither.
    pub fn app(&self) -> Option<PathBuf> {
        let extension = match self.os {
            Os::Linux => "desktop",
            Os::MacOs => "app",
            Os::Windows => return None,
        };
        Some(
            self.apps_dir
                .join(self.class())
                .with_added_extension(extension),
        )
    }

    /// Has `launch` start the badged app. If that cannot be built it starts the plain one, and this gives a notice. Blocks.
    pub fn use_app(&self, launch: &mut Launch) -> Option<String> {
        match self.build(&launch.executable) {
            Ok(executable) => {
                launch.executable = executable;
                None
            }
            Err(problem) => Some(format!(
                "this browser's icon has no badge: {}",
                problem.error
            )),
        }
    }

    /// Gives the windows that `launch` opens on `profile` the badge's name, colour and class. Blocks.
    pub fn mark_profile(&self, launch: &mut Launch, profile: &Path) {
        if self.os == Os::Linux && flags::value(&launch.flags, "--class").is_none() {
            launch.flags.push(format!("--class={}", self.class()));
        }
        let colour = (self.colour.rgb | 0xff00_0000).cast_signed();
        let named = json!({"name": Self::title_of(&self.name), "using_default_name": false, "is_using_default_name": false});
        let changes = [
            (
                "Default/Preferences",
                json!({"profile": named, "browser": {"theme": {"user_color2": colour, "color_variant2": 3}}}),
            ),
            (
                "Local State",
                json!({"profile": {"info_cache": {"Default": named}}}),
            ),
        ];
        for (file, change) in changes {
            preferences::change(launch, profile, file, change);
        }
    }

    /// Whether the app or desktop entry is there, and made from the installed Chrome. Blocks.
    pub fn is_current(&self, chrome: &Path) -> bool {
        let Some(app) = self.app() else {
            return true;
        };
        if self.os != Os::MacOs {
            return app.exists();
        }
        let Some(source) = self.source(chrome) else {
            return false;
        };
        let manifest = |app: &Path| fs::read(app.join("Contents/Info.plist"));
        match (manifest(&app), manifest(source)) {
            (Ok(copied), Ok(installed)) => copied == installed,
            _ => false,
        }
    }

    fn source<'a>(&'a self, chrome: &'a Path) -> Option<&'a Path> {
        self.app_source.as_deref().or(tabmux_chrome::app_of(chrome))
    }

    /// Brings the app or desktop entry up to date, and gives the executable to start. Blocks.
    pub fn build(&self, chrome: &Path) -> Result<PathBuf> {
        let Some(app) = self.app() else {
            return Ok(chrome.to_owned());
        };
        let what = format!("cannot build {}", app.display());
        let next = "Check `apps_dir` with `tabmux config`.";
        if self.os == Os::Linux {
            self.write_entry(&app).or_explain(what, next)?;
            return Ok(chrome.to_owned());
        }
        // A browser that is no app, such as the headless shell, has no icon to change.
        let Some(source) = self.source(chrome) else {
            return Ok(chrome.to_owned());
        };
        if !self.is_current(chrome) {
            self.copy_app(source, &app).or_explain(what, next)?;
        }
        Ok(app
            .join("Contents/MacOS")
            .join(source.file_stem().unwrap_or_default()))
    }

    fn write_entry(&self, entry: &Path) -> io::Result<()> {
        let icon = entry.with_extension("svg");
        files::write_whole(&icon, self.svg())?;
        let title = Self::title_of(&self.name);
        let class = self.class();
        let lines = format!(
            "Name={title}\nIcon={}\nStartupWMClass={class}\nExec=tabmux list\n",
            icon.display()
        );
        files::write_whole(
            entry,
            format!("[Desktop Entry]\nType=Application\nNoDisplay=true\n{lines}"),
        )
    }

    fn copy_app(&self, source: &Path, app: &Path) -> io::Result<()> {
        if !Process::all_mentioning(&app.join("Contents/MacOS").to_string_lossy()).is_empty() {
            return Err(io::Error::other(
                "Chrome has been updated, and the old copy is still running; quit it first",
            ));
        }
        tabmux_os::create_private_dir(&self.apps_dir)?;
        let scratch = tempfile::Builder::new()
            .prefix(".tabmux-")
            .tempdir_in(&self.apps_dir)?;
        let draft = scratch.path().join("draft.app");
        files::clone_tree(source, &draft, &|_| false)?;
        let mut command = Command::new(&self.osascript);
        command
            .args([
                "-l",
                "JavaScript",
                "-e",
                include_str!("../assets/badge-app.js"),
            ])
            .arg(&draft);
        let output = command
            .args([&self.letters, &self.colour.hue.to_string()])
            .output()?;
        if !output.status.success() {
            return Err(io::Error::other(format!(
                "drawing its icon failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            )));
        }
        files::swap_in(&draft, app)
    }

    /// Blocks.
    pub fn remove(&self) {
        let Some(app) = self.app() else { return };
        if self.os != Os::MacOs {
            files::remove_file_or_log(&app.with_extension("svg"));
            files::remove_file_or_log(&app);
            return;
        }
        // `is_current` goes by this file, so a removal that stops halfway must already have taken it.
        let removed = fs::remove_file(app.join("Contents/Info.plist"))
            .and_then(|()| files::remove_tree(&app));
        if let Err(error) = removed
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {}: {error}", app.display());
        }
    }
}

fn usual_apps_dir() -> PathBuf {
    match Os::CURRENT {
        Os::MacOs => std::env::home_dir()
            .unwrap_or_default()
            .join("Applications"),
        _ => dirs::data_dir().unwrap_or_default().join("applications"),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// `true` and `false` stand in for osascript.
    #[test]
    fn a_macos_app_is_copied_again_after_an_update_and_a_failure_leaves_the_real_one_in_use() {
        let dir = tempfile::tempdir().unwrap();
        let source = dir.path().join("Google Chrome.app/Contents");
        let apps_dir = dir.path().join("apps");
        let chrome = source.join("MacOS/Google Chrome");
        let install = |version| {
            [&chrome, &source.join("Info.plist")]
                .map(|file| files::write_whole(file, version).unwrap())
        };
        let config = Config {
            apps_dir: Some(apps_dir.clone()),
            ..Config::default()
        };
        let with = |osascript: &str| Badge {
            os: Os::MacOs,
            osascript: osascript.into(),
            ..Badge::new(&"Work".parse().unwrap(), &config)
        };

        install("1");
        let copy = with("true").build(&chrome).unwrap();
        assert_eq!(
            copy,
            apps_dir.join("tabmux-work.app/Contents/MacOS/Google Chrome")
        );
        install("2");
        assert!(!with("true").is_current(&chrome));
        let mut launch = Launch {
            executable: chrome.clone(),
            ..Launch::default()
        };
        assert!(
            with("false")
                .use_app(&mut launch)
                .unwrap()
                .contains("drawing its icon failed")
        );
        assert_eq!(launch.executable, chrome);
        assert_eq!(fs::read_to_string(&copy).unwrap(), "1");
        with("true").build(&chrome).unwrap();
        assert_eq!(
            (
                fs::read_to_string(&copy).unwrap().as_str(),
                fs::read_dir(apps_dir).unwrap().count()
            ),
            ("2", 1)
        );
    }
}
