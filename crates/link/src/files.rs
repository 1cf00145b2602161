//! Uploads and downloads over a link.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use tabmux_base::{blocking, delivery, frames};
use tempfile::TempPath;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

use crate::{
    protocol::{DownloadPlace, ToFar},
    streams::{Stream, Streams},
};

const MOST_FILES: usize = 10_000;
/// A folder that is deeper than this is most likely a link to itself.
const DEEPEST: usize = 64;
const BUFFER: usize = 256 * 1024;
/// What a file costs on disk beyond its bytes.
const FILE_OVERHEAD: u64 = 4096;

/// For each file of an upload, the parts of its path below the upload's parent folder, and its size.
type Listing = Vec<(Vec<String>, u64)>;

/// On the far side: sends the listing, and then each file's bytes.
pub async fn send_upload(mut stream: Stream, path: PathBuf) -> io::Result<()> {
    let top = path.clone();
    let listing = blocking!(list(&top)).await;
    for (names, size) in frames::write_outcome(&mut stream, listing).await? {
        let file = tokio::fs::File::open(path.with_file_name(PathBuf::from_iter(names))).await?;
        copy_exactly(file, size, &mut stream).await?;
    }
    stream.shutdown().await
}

/// On the desktop: brings a file or a folder `into` a folder here, and gives its path. `allow` is told the size first.
pub async fn fetch_upload(
    streams: &Streams,
    path: &str,
    into: &Path,
    allow: impl FnOnce(u64) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let mut stream = streams.open(&ToFar::Upload { path: path.into() }).await?;
    let listing: Listing = frames::read_outcome(&mut stream).await?;
    if listing.len() > MOST_FILES {
        return Err(too_many_files());
    }
    let mut total: u64 = 0;
    for (names, size) in &listing {
        // The far side is not trusted to keep its files within the folder.
        if names.is_empty() || !names.iter().all(|name| is_plain_name(name)) {
            return Err(io::Error::other(
                "it has a file whose name cannot be used here",
            ));
        }
        total = total.saturating_add(*size).saturating_add(FILE_OVERHEAD);
    }
    let Some((first_names, _)) = listing.first() else {
        return Err(io::Error::other("it holds no file"));
    };
    let top = into.join(&first_names[0]);
    allow(total)?;
    for (names, size) in listing {
        let file = into.join(PathBuf::from_iter(names));
        let folder = file.parent().unwrap_or(into).to_owned();
        blocking!(tabmux_os::create_private_dir(&folder)).await?;
        copy_exactly(&mut stream, size, tokio::fs::File::create_new(file).await?).await?;
    }
    Ok(top)
}

/// On the desktop: sends a download, and gives its path on the far side.
pub async fn send_download(
    streams: &Streams,
    file: &Path,
    place: DownloadPlace,
) -> io::Result<PathBuf> {
    let file = tokio::fs::File::open(file).await?;
    let size = file.metadata().await?.len();
    let mut stream = streams.open(&ToFar::Download { place, size }).await?;
    let copied = copy_exactly(file, size, &mut stream).await;
    // The far side may have closed the stream already, having read all that it needs.
    _ = stream.shutdown().await;
    // If sending failed, the far side's reason is the better one, so that is read first.
    let path = frames::read_outcome(&mut stream).await?;
    copied?;
    Ok(path)
}

/// On the far side: takes a download, and tells the desktop where it went.
pub async fn receive_download(
    mut stream: Stream,
    place: DownloadPlace,
    size: u64,
) -> io::Result<()> {
    let outcome = save_download(&mut stream, place, size).await;
    frames::write_outcome(&mut stream, outcome).await?;
    stream.shutdown().await
}

async fn save_download(
    stream: &mut Stream,
    place: DownloadPlace,
    size: u64,
) -> io::Result<PathBuf> {
    let DownloadPlace {
        folder,
        working_dir,
        name,
    } = place;
    let folder = blocking!(delivery::destination(
        folder.as_deref(),
        working_dir.as_deref(),
        None
    ))
    .await?;
    let draft_folder = folder.clone();
    let (file, draft) = blocking!(make_draft(&draft_folder)).await?;
    let copied = copy_exactly(stream, size, tokio::fs::File::from(file)).await;
    // Dropping the draft removes its file, so that is done there too.
    blocking!({
        let draft = draft;
        copied.and_then(|()| delivery::deliver(&draft, &folder, &name))
    })
    .await
}

/// The file gets the usual permissions, where a temporary one would be private. Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn make_draft(folder: &Path) -> io::Result<(fs::File, TempPath)> {
    let draft = tempfile::Builder::new()
        .suffix(".part")
        .make_in(folder, |path| fs::File::create_new(path))?;
    Ok(draft.into_parts())
}

async fn copy_exactly(
    source: impl AsyncRead + Unpin,
    size: u64,
    sink: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut source = BufReader::with_capacity(BUFFER, source.take(size));
    let mut sink = BufWriter::with_capacity(BUFFER, sink);
    let copied = tokio::io::copy_buf(&mut source, &mut sink).await?;
    sink.flush().await?;
    if copied != size {
        return Err(io::Error::other("it was cut short"));
    }
    Ok(())
}

/// Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn list(top: &Path) -> io::Result<Listing> {
    if !top.is_absolute() {
        return Err(io::Error::other("the path must be absolute"));
    }
    let mut listing = Listing::new();
    let mut waiting = vec![(top.to_owned(), Vec::new())];
    while let Some((path, mut names)) = waiting.pop() {
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        names.push(name.to_string_lossy().into_owned());
        if names.len() > DEEPEST {
            return Err(io::Error::other(format!(
                "it has over {DEEPEST} levels of folders"
            )));
        }
        let metadata = path.metadata()?;
        if metadata.is_dir() {
            for entry in fs::read_dir(&path)? {
                waiting.push((entry?.path(), names.clone()));
            }
        } else if metadata.is_file() {
            // Opening it now lets the listing fail for a file that cannot be read.
            fs::File::open(&path)?;
            listing.push((names, metadata.len()));
        } else {
            return Err(io::Error::other("it is no ordinary file"));
        }
        if listing.len() > MOST_FILES {
            return Err(too_many_files());
        }
    }
    Ok(listing)
}

fn too_many_files() -> io::Error {
    io::Error::other(format!("it has over {MOST_FILES} files"))
}

fn is_plain_name(name: &str) -> bool {
    let components: Vec<_> = Path::new(name).components().collect();
    matches!(components[..], [Component::Normal(_)])
}
