//! Where logins come from: the profiles, kept browsers, files and saved logins that `--from` can name.

pub(crate) mod chrome;
mod cookies;
pub(crate) mod files;
pub(crate) mod firefox;
mod installations;
mod listing;
mod naming;
mod sqlite;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tabmux_base::{home::Home, name::Name};

pub use self::{
    cookies::{describe_skips, peek},
    listing::{Listed, list, refused},
    naming::saved_login_named_by,
};

pub const SIGN_IN_THERE: &str = "copy from your running Chrome with --from mine, or sign in once in a kept browser (`tabmux sign-in URL --browser NAME`) and use that, or copy from it with --from browser:NAME";

// In a `--from`, these stand before a name as a brand stands before a profile's.
const KEPT: &str = "browser";
const FIREFOX: &str = "firefox";
const SAVED: &str = "saved";

/// It is stored with each lease that has a login from it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The folder of one profile of a browser of Chrome's family.
    Profile(PathBuf),
    /// A kept browser, or `mine`.
    Browser(Name),
    /// The folder of one profile of Firefox.
    Firefox(PathBuf),
    /// Playwright's storage state, or a `cookies.txt`.
    File(PathBuf),
    Saved(Name),
}

impl Source {
    /// The folder or file that is read. Blocks.
    pub fn profile(&self, home: &Home) -> PathBuf {
        match self {
            Self::Profile(path) | Self::Firefox(path) | Self::File(path) => path.clone(),
            Self::Browser(name) if name.profile_of_mine().is_some() => name.to_string().into(),
            Self::Browser(name) => home.kept_profile(name).join("Default"),
            Self::Saved(name) => crate::saved::file_of(home, name),
        }
    }

    /// A `--from` that means it.
    pub fn name(&self) -> String {
        match self {
            Self::Profile(path) => {
                let usual = installations::usual();
                let own = usual.iter().find(|usual| path.parent() == Some(&usual.dir));
                match (own.and_then(|own| own.name.as_ref()), path.file_name()) {
                    (Some(brand), Some(folder)) => format!("{brand}:{}", folder.display()),
                    _ => path.display().to_string(),
                }
            }
            Self::Firefox(path) => match path.file_name() {
                Some(folder) if firefox::profiles::is_in_usual_place(path) => {
                    format!("{FIREFOX}:{}", folder.display())
                }
                _ => path.display().to_string(),
            },
            Self::File(path) => path.display().to_string(),
            Self::Browser(name) if name.profile_of_mine().is_some() => name.to_string(),
            Self::Browser(name) => format!("{KEPT}:{name}"),
            Self::Saved(name) => format!("{SAVED}:{name}"),
        }
    }

    /// Whether a person works with this very session, and would lose it if a copy were signed out.
    pub fn is_persons_own(&self) -> bool {
        match self {
            Self::Profile(_) | Self::Firefox(_) => true,
            Self::Browser(name) => name.profile_of_mine().is_some(),
            Self::File(_) | Self::Saved(_) => false,
        }
    }
}
