//! Where tabmux keeps its files.

use std::{
    collections::BTreeSet,
    env,
    fs::File,
    path::{Path, PathBuf},
};

use crate::{
    name::Name,
    problem::{Context, Problem, Result},
};

pub const STAND_IN_NAME: &str = "tabmux-chrome";

#[derive(Clone, Debug)]
pub struct Home {
    /// State, sockets and profiles.
    pub dir: PathBuf,
    pub config_file: PathBuf,
    /// Whether `TABMUX_CONFIG` named the config file, which must then exist.
    pub config_named: bool,
    /// Holds the profiles of the browsers that were made over the network.
    pub data_root: PathBuf,
}

impl Home {
    pub fn locate() -> Result<Self> {
        let chosen = path_variable("TABMUX_HOME")?;
        let chosen_or_within = |base: Option<PathBuf>| match (&chosen, base) {
            (Some(chosen), _) => Ok(chosen.clone()),
            (None, Some(base)) => Ok(base.join("tabmux")),
            (None, None) => Err(Problem::invalid(
                "this user has no home folder",
                "Set TABMUX_HOME to a folder for tabmux's files.",
            )),
        };
        let dir = chosen_or_within(dirs::state_dir().or_else(dirs::data_local_dir))?;
        let named = path_variable("TABMUX_CONFIG")?;
        let config_named = named.is_some();
        let config_file = match named {
            Some(file) => file,
            None => chosen_or_within(dirs::config_dir())?.join("config.toml"),
        };
        Ok(Self {
            data_root: dir.join("sessions"),
            dir,
            config_file,
            config_named,
        })
    }

    /// The home that `TABMUX_HOME` alone would name.
    pub fn at(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            config_file: dir.join("config.toml"),
            config_named: false,
            data_root: dir.join("sessions"),
        }
    }

    /// Blocks.
    pub fn create(&self) -> Result<()> {
        tabmux_os::create_private_dir(&self.dir).or_explain(
            format!("cannot create {}", self.dir.display()),
            "Set TABMUX_HOME to a folder you can write.",
        )
    }

    pub fn socket(&self) -> Result<PathBuf> {
        let path = self.dir.join("daemon.sock");
        tabmux_os::check_socket_path(&path).map_err(|_| {
            Problem::invalid(
                format!(
                    "{} is too long for a socket: the limit is about 100 bytes",
                    path.display()
                ),
                "Set TABMUX_HOME to a shorter path, or to a symlink to this folder.",
            )
        })?;
        Ok(path)
    }

    pub fn lock_file(&self) -> PathBuf {
        self.dir.join("daemon.lock")
    }

    /// Opens the file whose lock says who serves this home: a daemon, or the far side of a link. Blocks.
    pub fn open_lock_file(&self) -> Result<File> {
        self.create()?;
        let path = self.lock_file();
        let opened = tabmux_os::private_file()
            .write(true)
            .create(true)
            .open(&path);
        opened.or_explain(
            format!("cannot lock {}", path.display()),
            "Set TABMUX_HOME to a folder on a local disk that you can write.",
        )
    }

    pub fn log_file(&self) -> PathBuf {
        self.dir.join("daemon.log")
    }

    pub fn state_file(&self) -> PathBuf {
        self.dir.join("state.db")
    }

    pub fn history_file(&self) -> PathBuf {
        self.dir.join("history.db")
    }

    /// The sessions that the person has blocked.
    pub fn blocks_file(&self) -> PathBuf {
        self.dir.join("blocks.json")
    }

    pub fn events_file(&self) -> PathBuf {
        self.dir.join("events.jsonl")
    }

    /// Holds what the guard remembers of each session.
    pub fn guard_dir(&self) -> PathBuf {
        self.dir.join("guard")
    }

    /// Holds what `tabmux mcp` knows of stock servers and of its callers. All of it can be made again.
    pub fn mcp_dir(&self) -> PathBuf {
        self.dir.join("mcp")
    }

    /// Holds the extension, for Chrome to load.
    pub fn extension_dir(&self) -> PathBuf {
        self.dir.join("extension")
    }

    pub fn stand_in(&self) -> PathBuf {
        self.dir
            .join(STAND_IN_NAME)
            .with_extension(env::consts::EXE_EXTENSION)
    }

    /// Holds the links that lead Playwright to the stand-in.
    pub fn playwright_dir(&self) -> PathBuf {
        self.dir.join("playwright")
    }

    /// Holds a folder with a stand-in for each browser that a launcher has been led away from.
    pub fn stand_ins_dir(&self) -> PathBuf {
        self.dir.join("stand-ins")
    }

    /// Holds one folder for each running Chrome.
    pub fn running_dir(&self) -> PathBuf {
        self.dir.join("running")
    }

    /// The config file, if the caller named one. The daemon then reads that one for the caller's request.
    pub fn named_config(&self) -> Option<PathBuf> {
        if self.config_named {
            Some(self.config_file.clone())
        } else {
            None
        }
    }

    /// Holds the Chromes in which `doctor` loads its page.
    pub fn trials_dir(&self) -> PathBuf {
        self.dir.join("trials")
    }

    /// On macOS, holds the copy of the browser that throwaways run on. The ending keeps Spotlight out.
    pub fn apps_dir(&self) -> PathBuf {
        self.dir.join("apps.noindex")
    }

    /// Holds the saved logins.
    pub fn logins_dir(&self) -> PathBuf {
        self.dir.join("logins")
    }

    /// Holds copies of sites' databases for the moment that a Chrome takes to read them.
    pub fn scratch_dir(&self) -> PathBuf {
        self.dir.join("scratch")
    }

    /// Holds the profiles of kept browsers.
    pub fn profiles_dir(&self) -> PathBuf {
        self.dir.join("profiles")
    }

    /// Blocks.
    pub fn kept_profile(&self, browser: &Name) -> PathBuf {
        for folder in subfolders(&self.data_root) {
            if browser.is(&folder) {
                return self.data_root.join(folder);
            }
        }
        self.profiles_dir().join(browser.folded())
    }

    /// `default` is a throwaway, whatever folders there are. Blocks.
    pub fn is_kept(&self, browser: &Name) -> bool {
        !browser.is(crate::name::DEFAULT_BROWSER) && self.kept_profile(browser).is_dir()
    }

    /// Blocks.
    pub fn kept_browsers(&self) -> Vec<Name> {
        let mut folders = subfolders(&self.profiles_dir());
        folders.extend(subfolders(&self.data_root));
        // A folder that has no browser's name is not one of ours.
        let names: BTreeSet<Name> = folders
            .into_iter()
            .filter_map(|folder| folder.try_into().ok())
            .collect();
        Vec::from_iter(names)
    }

    /// On the far side of a link, what the next link needs to carry on.
    pub fn link_file(&self) -> PathBuf {
        self.dir.join("link.json")
    }
}

/// The names of the real folders in `dir`, which leaves out symlinks and whatever cannot be read. Blocks.
pub fn subfolders(dir: &Path) -> Vec<String> {
    let Ok(entries) = std::fs::read_dir(dir) else {
        return Vec::new();
    };
    let mut names = Vec::new();
    for entry in entries.flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(name) = entry.file_name().into_string()
        {
            names.push(name);
        }
    }
    names
}

/// A variable's value without stray spaces. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?;
    match value.to_string_lossy().trim() {
        "" => None,
        value => Some(value.to_owned()),
    }
}

/// A path as typed where no shell expands it, such as in an MCP server's settings.
pub fn expand_tilde(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

fn path_variable(name: &str) -> Result<Option<PathBuf>> {
    let path = variable(name).map(|value| std::path::absolute(expand_tilde(&value)));
    path.transpose().or_explain(
        format!("cannot resolve {name}"),
        "Give it as an absolute path.",
    )
}
