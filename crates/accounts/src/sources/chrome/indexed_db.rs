//! A profile's IndexedDB. Each origin has folders of its own, and a Chrome that has no network reads a copy of those.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use tabmux_base::{
    chrome_choice::Purpose,
    config::Config,
    files,
    home::{Home, subfolders},
    problem::{Context, Result},
    sync::block_on,
};
use tabmux_chrome::{Env, Launch, flags};

use super::file_names;
use crate::{
    login_data::{Wanted, fit_into_limit},
    one_shot_chrome::OneShotChrome,
    scratch::{Scratch, WRITABLE},
    storage::{OriginStorage, origin_of},
};

/// An origin whose folders are larger is not even copied.
const MOST_BYTES_ON_DISK: u64 = 256 << 20;
const COPY_ATTEMPTS: usize = 3;
const USE_SQLITE: &str = "--enable-features=IdbSqliteBackingStore";

/// The folders of each wanted origin.
pub(crate) fn folders_of(profile: &Path, wanted: &Wanted) -> BTreeMap<String, Vec<PathBuf>> {
    let parent = profile.join("IndexedDB");
    let mut folders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for name in subfolders(&parent) {
        // An IPv6 address is spelt differently in a folder's name.
        let may_be_wanted = name.contains('[') || wanted.is_mentioned_in(&name);
        if may_be_wanted
            && let Some(origin) = origin_named_by(&name)
            && wanted.has_origin(&origin)
        {
            folders.entry(origin).or_default().push(parent.join(name));
        }
    }
    folders
}

/// A folder is called `SCHEME_HOST_PORT`, with 0 for the usual port. That of a LevelDB or of its blobs has an ending.
fn origin_named_by(folder: &str) -> Option<String> {
    let name = folder
        .trim_end_matches(".indexeddb.leveldb")
        .trim_end_matches(".indexeddb.blob");
    let (scheme, rest) = name.split_once('_')?;
    let (host, port) = rest.rsplit_once('_')?;
    let mut host = host.to_owned();
    if host.starts_with('[') {
        host = host.replace('_', ":");
    }
    match port {
        "0" => origin_of(&format!("{scheme}://{host}")),
        port => origin_of(&format!("{scheme}://{host}:{port}")),
    }
}

/// `env` is the caller's, and says where browsers are.
pub(crate) fn read(
    folders: &BTreeMap<String, Vec<PathBuf>>,
    wanted: &Wanted,
    home: &Home,
    config: &Config,
    env: &Env,
) -> Result<Vec<OriginStorage>> {
    let (mut origins, mut found) = wanted.choose_origins(folders.keys().cloned().collect());
    let is_too_large = |origin: &mut String| {
        let sizes = folders[origin].iter().map(|folder| size_of_tree(folder));
        sizes.sum::<u64>() > MOST_BYTES_ON_DISK
    };
    for origin in origins.extract_if(.., is_too_large) {
        let why = format!(
            "its IndexedDB is over {} MB on disk",
            MOST_BYTES_ON_DISK >> 20
        );
        found.push(OriginStorage::lacking(&origin, why));
    }
    // Chrome is changing from LevelDB to SQLite, and sees only the kind that it has been told to use.
    let is_leveldb =
        |folder: &PathBuf| folder.extension().is_some_and(|ending| ending == "leveldb");
    let (in_leveldb, in_sqlite): (Vec<_>, Vec<_>) = origins
        .into_iter()
        .partition(|origin| folders[origin].iter().any(is_leveldb));
    for (origins, flag) in [(in_leveldb, None), (in_sqlite, Some(USE_SQLITE))] {
        if origins.is_empty() {
            continue;
        }
        let scratch = Scratch::within(&home.scratch_dir())?;
        let profile = scratch.dir.path().join("profile");
        for folder in origins.iter().flat_map(|origin| &folders[origin]) {
            copy_whole(folder, &profile.join("Default/IndexedDB"))
                .or_explain("cannot copy it", WRITABLE)?;
        }
        let mut launch = launch(home, config, env)?;
        launch.flags.extend(flag.map(String::from));
        let mut chrome = OneShotChrome::start(launch, scratch, &profile)?;
        for origin in origins {
            let evaluated =
                block_on(chrome.run_at_origin(&OriginStorage::script_to_read(&origin)))?;
            found.push(OriginStorage::from_result(&origin, evaluated));
            fit_into_limit(&mut found);
        }
        chrome.discard();
    }
    Ok(found)
}

/// A running Chrome may write meanwhile. Each file can be read up to any point, but a set of files must be one that
/// was there at one time.
fn copy_whole(folder: &Path, parent: &Path) -> io::Result<()> {
    let copy = parent.join(folder.file_name().unwrap_or_default());
    // Windows does not let a locked file be read, and a link could lead to another site's data.
    let is_left_out = |path: &Path| path.ends_with("LOCK") || path.is_symlink();
    for _ in 0..COPY_ATTEMPTS {
        let before = file_names(folder)?;
        files::remove_tree(&copy)?;
        match files::clone_tree(folder, &copy, &is_left_out) {
            Ok(()) if file_names(folder)? == before => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Err(io::Error::other("its files keep changing"))
}

fn size_of_tree(folder: &Path) -> u64 {
    let mut bytes = 0;
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => bytes += size_of_tree(&entry.path()),
            Ok(metadata) => bytes += metadata.len(),
            // The browser has just deleted it.
            Err(_) => {}
        }
    }
    bytes
}

/// A full browser is the likelier to be as new as the one that wrote the data.
fn launch(home: &Home, config: &Config, env: &Env) -> Result<Launch> {
    let executable = config
        .find_chrome(env, home, Purpose::FullBrowser)
        .or_else(|_| config.find_chrome(env, home, Purpose::HeadlessThrowaway))?;
    let mut launch = Launch {
        executable,
        flags: flags::defaults(true, true),
        ..Launch::default()
    };
    launch.flags.extend(config.chrome_args.clone());
    launch
        .flags
        .extend(["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"].map(String::from));
    Ok(launch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folders_name_gives_its_origin() {
        for (folder, expected) in [
            ("https_a.test_0.indexeddb.leveldb", Some("https://a.test")),
            (
                "http_my_app.test_8000.indexeddb.blob",
                Some("http://my_app.test:8000"),
            ),
            ("http_[__1]_3000", Some("http://[::1]:3000")),
            ("chrome-extension_abc_0.indexeddb.leveldb", None),
        ] {
            assert_eq!(origin_named_by(folder).as_deref(), expected, "{folder}");
        }
    }
}
