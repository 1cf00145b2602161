//! Where the browsers of Chrome's family keep their profiles, however they were installed.

use std::path::PathBuf;

use tabmux_base::config::Config;
use tabmux_logins::{Brand, all_brands};
use tabmux_os::Os;

/// For each brand that has a snap, the folder below the home that stands for the config folder.
const SNAPS: [(&str, &str); 4] = [
    ("chromium", "snap/chromium/common"),
    ("brave", "snap/brave/current/.config"),
    ("opera", "snap/opera/current/.config"),
    ("vivaldi", "snap/vivaldi/current/.config"),
];

const FLATPAKS: [(&str, &str); 7] = [
    ("chrome", "com.google.Chrome"),
    ("chrome-dev", "com.google.ChromeDev"),
    ("chromium", "org.chromium.Chromium"),
    ("edge", "com.microsoft.Edge"),
    ("brave", "com.brave.Browser"),
    ("opera", "com.opera.Opera"),
    ("vivaldi", "com.vivaldi.Vivaldi"),
];

/// One user data folder, which need not exist.
pub(super) struct Installation {
    /// What stands before a profile's name in `--from`. A `main_chrome_dir` in an unusual place has none.
    pub name: Option<String>,
    pub brand: Option<&'static str>,
    pub dir: PathBuf,
}

/// The main Chrome comes first. Blocks.
pub(super) fn all(config: &Config) -> Vec<Installation> {
    let main = config.main_chrome_dir();
    let mut all = usual();
    match all.iter().position(|usual| usual.dir == main) {
        Some(index) => all[..=index].rotate_right(1),
        None => {
            let brand = Brand::of_folder(&main, Os::CURRENT).map(|brand| brand.name);
            let unusual = Installation {
                name: None,
                brand,
                dir: main,
            };
            all.insert(0, unusual);
        }
    }
    all
}

pub(super) fn usual() -> Vec<Installation> {
    let base = if Os::CURRENT == Os::Windows {
        dirs::data_local_dir()
    } else {
        dirs::config_dir()
    };
    let base = base.unwrap_or_default();
    let mut all = Vec::new();
    for brand in all_brands() {
        all.push(Installation::new(brand, "", base.clone()));
    }
    if Os::CURRENT != Os::Linux {
        return all;
    }
    let home = dirs::home_dir().unwrap_or_default();
    for brand in all_brands() {
        if let Some((_, folder)) = SNAPS.iter().find(|(name, _)| *name == brand.name) {
            all.push(Installation::new(brand, "-snap", home.join(folder)));
        }
        if let Some((_, id)) = FLATPAKS.iter().find(|(name, _)| *name == brand.name) {
            let base = home.join(".var/app").join(id).join("config");
            all.push(Installation::new(brand, "-flatpak", base));
        }
    }
    all
}

impl Installation {
    fn new(brand: &Brand, suffix: &str, base: PathBuf) -> Self {
        Self {
            name: Some(format!("{}{suffix}", brand.name)),
            brand: Some(brand.name),
            dir: base.join(brand.folder(Os::CURRENT)),
        }
    }
}
