//! Downloads that are under way, in a form that outlives the daemon.
//!
//! Chrome writes each download into its staging folder, under the download's guid. When one begins, a note of where
//! it is to go is written into a folder beside that. The note goes when the file has, so a later daemon can tell from
//! these two folders alone what it still has to deliver.

#![allow(
    clippy::disallowed_methods,
    reason = "all of this runs in the background"
)]

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tabmux_base::{delivery, files};

/// Stored as JSON. A field that is added later needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Download {
    pub guid: String,
    /// Where Chrome writes it.
    pub file: PathBuf,
    /// The id of its lease, unless it is the person's.
    pub lease: Option<i64>,
    /// Whether it goes to the far side of that lease's link, where the folders below then are.
    pub is_for_far_side: bool,
    /// The folder that the client asked for.
    pub folder: Option<PathBuf>,
    pub working_dir: Option<PathBuf>,
    /// The folder that takes the place of the person's Downloads folder.
    pub downloads_dir: Option<PathBuf>,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    UnderWay,
    Complete,
    /// Chrome has given it up, or has not made its file yet.
    Missing,
}

fn notes_dir(staging_dir: &Path) -> PathBuf {
    staging_dir.with_file_name("download-notes")
}

/// The downloads that have a note, and so have not been delivered. Blocks.
pub fn noted(staging_dir: &Path) -> Vec<Download> {
    // The folder is missing until the first download.
    let Ok(notes) = fs::read_dir(notes_dir(staging_dir)) else {
        return Vec::new();
    };
    let mut downloads = Vec::new();
    for note in notes.flatten() {
        match read_note(&note.path()) {
            Ok(download) => downloads.push(download),
            Err(error) => tracing::warn!("cannot read {}: {error}", note.path().display()),
        }
    }
    downloads
}

fn read_note(note: &Path) -> io::Result<Download> {
    Ok(serde_json::from_slice(&fs::read(note)?)?)
}

impl Download {
    /// Blocks.
    pub fn write_note(&self, staging_dir: &Path) -> io::Result<()> {
        let dir = notes_dir(staging_dir);
        // The folders above are not made: if they are gone, so is that Chrome.
        if let Err(error) = fs::create_dir(&dir)
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(error);
        }
        fs::write(dir.join(&self.guid), serde_json::to_vec(self)?)
    }

    /// Blocks.
    pub fn progress(&self) -> Progress {
        // Chrome renames the file when it is complete, so the partial one is looked for first.
        if self.file.with_added_extension("crdownload").exists() {
            Progress::UnderWay
        } else if self.file.exists() {
            Progress::Complete
        } else {
            Progress::Missing
        }
    }

    /// Moves the file to its folder on this machine, and gives its new path. Blocks.
    pub fn move_into_place(&self) -> io::Result<PathBuf> {
        let folder = delivery::destination(
            self.folder.as_deref(),
            self.working_dir.as_deref(),
            self.downloads_dir.as_deref(),
        )?;
        delivery::deliver(&self.file, &folder, &self.name)
    }

    /// Removes its note, and its file if that is still where Chrome wrote it. Blocks.
    pub fn clean_up(&self, staging_dir: Option<&Path>) {
        files::remove_file_or_log(&self.file);
        if let Some(staging_dir) = staging_dir {
            files::remove_file_or_log(&notes_dir(staging_dir).join(&self.guid));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_noted_download_is_delivered_from_the_folders_alone() {
        let dir = tempfile::tempdir().unwrap();
        let staging = dir.path().join("downloads");
        fs::create_dir(&staging).unwrap();
        let download = Download {
            guid: "guid".to_owned(),
            file: staging.join("guid"),
            lease: Some(1),
            is_for_far_side: false,
            folder: Some("out".into()),
            working_dir: Some(dir.path().join("project")),
            downloads_dir: None,
            name: "report.pdf".to_owned(),
        };
        download.write_note(&staging).unwrap();
        assert_eq!(download.progress(), Progress::Missing);
        fs::write(staging.join("guid.crdownload"), "text").unwrap();
        assert_eq!(download.progress(), Progress::UnderWay);
        fs::rename(staging.join("guid.crdownload"), &download.file).unwrap();

        let found = noted(&staging).remove(0);
        assert_eq!(found.progress(), Progress::Complete);
        assert_eq!(
            found.move_into_place().unwrap(),
            dir.path().join("project/out/report.pdf")
        );
        found.clean_up(Some(&staging));
        assert_eq!(noted(&staging), []);
    }
}
