//! The path by which hooks, the service, the native host, the stand-in and the daemon run tabmux.
//!
//! That path must outlast this run. A package's own file does not: npx and uvx delete their caches, and an upgrade moves
//! or replaces it. So a tabmux that runs from such a place keeps a copy of itself in its home, and hands out that.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use semver::Version;
use tabmux_os::Os;

use crate::{
    VERSION, files,
    home::{Home, expand_tilde},
    problem::{Context, Result},
};

/// The lasting path, which may not exist until [`install`] has run. Blocks.
pub fn lasting_path(home: &Home) -> Result<PathBuf> {
    let own = own_path()?;
    Ok(if needs_copy(Os::CURRENT, &own) {
        copy_path(home)
    } else {
        own
    })
}

/// The lasting path, with this program or a newer one there. Blocks.
pub fn install(home: &Home) -> Result<PathBuf> {
    let path = lasting_path(home)?;
    if path == copy_path(home) {
        update_copy(home)?;
    }
    Ok(path)
}

/// Lets an upgrade reach the copy, if there is one. Blocks.
pub fn refresh_copy(home: &Home) -> Result<()> {
    if copy_path(home).exists() {
        update_copy(home)
    } else {
        Ok(())
    }
}

fn copy_path(home: &Home) -> PathBuf {
    home.dir
        .join("bin/tabmux")
        .with_extension(env::consts::EXE_EXTENSION)
}

fn update_copy(home: &Home) -> Result<()> {
    let copy = copy_path(home);
    let version_file = copy.with_file_name("tabmux-version");
    let update = || -> io::Result<()> {
        let own = env::current_exe()?;
        let copy_is_newer =
            fs::read_to_string(&version_file).is_ok_and(|version| is_newer(&version, VERSION));
        if copy.exists() && (copy_is_newer || tabmux_os::is_copy_of(&copy, &own)) {
            return Ok(());
        }
        tabmux_os::create_private_dir(&home.dir.join("bin"))?;
        tabmux_os::copy_program(&own, &copy)?;
        files::write_whole(&version_file, VERSION)
    };
    update().or_explain(
        format!("cannot copy tabmux to {}", copy.display()),
        "Check the disk and the folder's permissions.",
    )
}

/// Text that is no version is newer than nothing.
pub fn is_newer(version: &str, than: &str) -> bool {
    match (Version::parse(version.trim()), Version::parse(than)) {
        (Ok(version), Ok(than)) => version > than,
        _ => false,
    }
}

/// This program, by the name on `PATH` if that is it: a package manager keeps that one across upgrades.
fn own_path() -> Result<PathBuf> {
    let own = env::current_exe().or_explain("cannot find this program", "Run it by its path.")?;
    if let Ok(on_path) = which::which("tabmux")
        && on_path.is_absolute()
        && on_path
            .canonicalize()
            .is_ok_and(|real| own.canonicalize().is_ok_and(|own| own == real))
    {
        return Ok(on_path);
    }
    Ok(own)
}

fn needs_copy(os: Os, program: &Path) -> bool {
    let is_in_package = program
        .iter()
        .any(|part| part == "node_modules" || part == "Cellar");
    let is_in_python_environment = program
        .ancestors()
        .nth(2)
        .is_some_and(|root| root.join("pyvenv.cfg").exists());
    // Entries in other programs' settings are known as ours by this name.
    if program.file_stem() != Some("tabmux".as_ref()) {
        return true;
    }
    match os {
        // A running program cannot be replaced there, so a daemon or a hook would block every upgrade.
        Os::Windows => true,
        Os::MacOs => is_in_package || is_in_python_environment || is_closed_to_services(program),
        Os::Linux => is_in_package || is_in_python_environment,
    }
}

/// macOS kills a launchd job that reads one of these, and logs nothing. Blocks.
pub fn is_closed_to_services(path: &Path) -> bool {
    let real = path.canonicalize().unwrap_or(path.to_owned());
    [
        "~/Desktop",
        "~/Documents",
        "~/Downloads",
        "~/Library/Mobile Documents",
        "/Volumes",
    ]
    .iter()
    .any(|dir| real.starts_with(expand_tilde(dir)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_copied_out_of_places_that_do_not_last() {
        let environment = tempfile::tempdir().unwrap();
        fs::write(environment.path().join("pyvenv.cfg"), "").unwrap();
        for (os, program, expected) in [
            (
                Os::Linux,
                "/u/.npm/_npx/1a2b/node_modules/tabmux-linux-x64/bin/tabmux".into(),
                true,
            ),
            (Os::Linux, environment.path().join("bin/tabmux"), true),
            (Os::Linux, "/u/.cargo/bin/tabmux".into(), false),
            (Os::Linux, "/u/bin/tabmux-linux-x64".into(), true),
            (
                Os::MacOs,
                "/opt/homebrew/Cellar/tabmux/0.1.0/bin/tabmux".into(),
                true,
            ),
            (Os::MacOs, "/opt/homebrew/bin/tabmux".into(), false),
            (Os::MacOs, "/Volumes/disk/tabmux".into(), true),
            (Os::Windows, "C:/u/.cargo/bin/tabmux.exe".into(), true),
        ] {
            assert_eq!(needs_copy(os, &program), expected, "{}", program.display());
        }
    }

    #[test]
    fn versions_compare_by_number() {
        assert!(
            is_newer("0.10.0", "0.9.1")
                && !is_newer("0.9.1", "0.9.1")
                && !is_newer("damaged", "0.1.0")
        );
    }
}
