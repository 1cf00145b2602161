//! What to say when the system does not let tabmux read something of the person's.
//!
//! "Not allowed" has another cure than "not there", so no reader of the person's folders may take one for the other.

use std::{io, path::Path};

use tabmux_os::Os;

use crate::problem::{Code, Problem, Result};

pub fn is_refusal(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// Whether the path is there, or tabmux may not look. Blocks.
pub fn may_exist(path: &Path) -> bool {
    exists(path).unwrap_or(true)
}

/// Like [`Path::exists`], but a refusal to look is an error. Blocks.
pub fn exists(path: &Path) -> Result<bool> {
    match path.try_exists() {
        Err(error) if is_refusal(&error) => Err(of_folder(path)),
        answer => Ok(answer.unwrap_or(false)),
    }
}

/// Whether a folder is there. It is an error if it is and may not be listed, or if tabmux may not look. Blocks.
pub fn is_readable_folder(folder: &Path) -> Result<bool> {
    match std::fs::read_dir(folder) {
        Err(error) if is_refusal(&error) => Err(of_folder(folder)),
        listing => Ok(listing.is_ok()),
    }
}

pub fn of_folder(path: &Path) -> Problem {
    Problem::new(
        Code::NeedsPerson,
        format!("tabmux is not allowed to read {}", path.display()),
        cure(Os::CURRENT),
    )
}

/// For a browser's profile, whose logins can also come through the browser itself.
pub fn of_profile(path: &Path) -> Problem {
    let mut problem = of_folder(path);
    problem.next += "\nOr let your running Chrome hand over the logins: `tabmux setup extension`, and then --from mine.";
    problem
}

fn cure(os: Os) -> &'static str {
    match os {
        // The grant follows the app that started the daemon, so a running daemon does not gain it.
        Os::MacOs => {
            "In System Settings > Privacy & Security > Full Disk Access, turn on the terminal or editor that runs tabmux \
             (for the service, tabmux itself). Restart that app, and run `tabmux stop --keep-browsers`."
        }
        Os::Linux | Os::Windows => {
            "Check its owner and permissions, and those of the folders above it. In an agent's sandbox, allow reading it."
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_macos_is_sent_to_full_disk_access() {
        assert!(cure(Os::MacOs).contains("Full Disk Access"));
        assert!(
            cure(Os::Linux).contains("permissions")
                && !cure(Os::Linux).contains("Full Disk Access")
        );
    }
}
