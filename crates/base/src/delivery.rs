//! Moving a finished download out of the staging folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// No `folder` is the Downloads folder. A name that is taken gets a number, as in Chrome.
pub fn deliver(from: &Path, folder: Option<&Path>, name: &str) -> io::Result<PathBuf> {
    let to = claim_name(&destination(folder)?, name)?;
    match fs::rename(from, &to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            fs::copy(from, &to).and_then(|_| fs::remove_file(from))
        }
        moved => moved,
    }
    .inspect_err(|_| _ = fs::remove_file(&to))?;
    Ok(to)
}

pub fn destination(folder: Option<&Path>) -> io::Result<PathBuf> {
    let folder = folder.map(Path::to_owned).or_else(usual_folder);
    let folder = folder
        .ok_or_else(|| io::Error::other("there is no Downloads folder; set downloads_dir"))?;
    if folder.is_relative() {
        return Err(io::Error::other(
            "the client's downloadPath is relative; it must be absolute",
        ));
    }
    fs::create_dir_all(&folder).map(|()| folder)
}

fn usual_folder() -> Option<PathBuf> {
    dirs::download_dir().or_else(|| Some(std::env::home_dir()?.join("Downloads")))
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
        let folder = dir.path().join("out");
        for (name, expected) in [
            ("a.txt", "a.txt"),
            ("../a.txt", "a (1).txt"),
            ("..", "download"),
            ("", "download (1)"),
        ] {
            fs::write(dir.path().join("guid"), expected).unwrap();
            assert_eq!(
                deliver(&dir.path().join("guid"), Some(&folder), name).unwrap(),
                folder.join(expected)
            );
        }
        assert_eq!(fs::read_to_string(folder.join("a.txt")).unwrap(), "a.txt");
    }
}
