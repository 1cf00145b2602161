//! Moving a finished download out of the staging folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::files;

/// The folder for a download, which is made if need be.
///
/// `asked` is what the client set. If that is relative, it is below the client's `working_dir`, as it would be in a
/// Chrome that the client had started itself. `downloads_dir` takes the place of the person's Downloads folder. Blocks.
pub fn destination(
    asked: Option<&Path>,
    working_dir: Option<&Path>,
    downloads_dir: Option<&Path>,
) -> io::Result<PathBuf> {
    let folder = match (asked, working_dir) {
        (Some(asked), _) if asked.is_absolute() => asked.to_owned(),
        (Some(asked), Some(working_dir)) if working_dir.is_absolute() => working_dir.join(asked),
        (Some(asked), _) => usual_folder(downloads_dir)?.join(asked),
        (None, _) => usual_folder(downloads_dir)?,
    };
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// Moves the file into the folder, and gives its new path. A name that is taken gets a number, as in Chrome. Blocks.
pub fn deliver(from: &Path, folder: &Path, name: &str) -> io::Result<PathBuf> {
    let to = claim_name(folder, name)?;
    if let Err(error) = move_file(from, &to) {
        files::remove_file_or_log(&to);
        return Err(error);
    }
    Ok(to)
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            fs::copy(from, to)?;
            fs::remove_file(from)
        }
        moved => moved,
    }
}

fn usual_folder(configured: Option<&Path>) -> io::Result<PathBuf> {
    if let Some(folder) = configured {
        return Ok(folder.to_owned());
    }
    if let Some(folder) = dirs::download_dir() {
        return Ok(folder);
    }
    match std::env::home_dir() {
        Some(home) => Ok(home.join("Downloads")),
        None => Err(io::Error::other(
            "there is no Downloads folder; set downloads_dir",
        )),
    }
}

/// Creates an empty file under the name or a numbered one, so that two deliveries at once cannot pick the same.
fn claim_name(folder: &Path, name: &str) -> io::Result<PathBuf> {
    let name = Path::new(Path::new(name).file_name().unwrap_or("download".as_ref()));
    let stem = name.file_stem().unwrap_or_default().to_string_lossy();
    let extension = name
        .extension()
        .map(|extension| format!(".{}", extension.display()))
        .unwrap_or_default();
    let mut path = folder.join(name);
    for number in 1.. {
        match fs::File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                path = folder.join(format!("{stem} ({number}){extension}"));
            }
            created => return created.map(|_| path),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_chooses_neither_the_folder_nor_a_file_to_overwrite() {
        let dir = tempfile::tempdir().unwrap();
        let folder = destination(Some("out".as_ref()), Some(dir.path()), None).unwrap();
        assert_eq!(folder, dir.path().join("out"));
        for (name, expected) in [
            ("a.txt", "a.txt"),
            ("../a.txt", "a (1).txt"),
            ("..", "download"),
            ("", "download (1)"),
        ] {
            fs::write(dir.path().join("guid"), expected).unwrap();
            assert_eq!(
                deliver(&dir.path().join("guid"), &folder, name).unwrap(),
                folder.join(expected)
            );
        }
        assert_eq!(fs::read_to_string(folder.join("a.txt")).unwrap(), "a.txt");
    }
}
