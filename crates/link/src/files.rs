//! Uploads and downloads over a link. Each function runs on the side that its name or comment says.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use tabmux_base::{delivery, frames};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

use super::{
    ToFar,
    streams::{Stream, Streams},
};

const MOST_FILES: usize = 10_000;
const BUFFER: usize = 256 * 1024;

/// Each file's path below the upload's own folder, and its size.
type Listing = Vec<(Vec<String>, u64)>;

async fn pour(
    source: impl AsyncRead + Unpin,
    size: u64,
    sink: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut sink = BufWriter::with_capacity(BUFFER, sink);
    let copied = tokio::io::copy_buf(
        &mut BufReader::with_capacity(BUFFER, source.take(size)),
        &mut sink,
    )
    .await?;
    sink.flush().await?;
    if copied == size {
        Ok(())
    } else {
        Err(io::Error::other("it was cut short"))
    }
}

fn list(path: &Path, mut names: Vec<String>, found: &mut Listing) -> io::Result<()> {
    names.push(
        path.file_name()
            .ok_or(io::ErrorKind::InvalidInput)?
            .to_string_lossy()
            .into_owned(),
    );
    match path.metadata()? {
        _ if found.len() >= MOST_FILES => {
            return Err(io::Error::other(format!("it has over {MOST_FILES} files")));
        }
        entry if entry.is_dir() => {
            fs::read_dir(path)?.try_for_each(|entry| list(&entry?.path(), names.clone(), found))?
        }
        entry if entry.is_file() => found.push((names, fs::File::open(path)?.metadata()?.len())),
        _ => return Err(io::Error::other("it is no ordinary file")),
    }
    Ok(())
}

/// On the far side.
pub async fn send_upload(mut stream: Stream, path: &Path) -> io::Result<()> {
    let mut found = Vec::new();
    let listed = if path.is_absolute() {
        list(path, Vec::new(), &mut found)
    } else {
        Err(io::Error::other("the path must be absolute"))
    };
    for (names, size) in frames::report(&mut stream, listed.map(|()| found)).await? {
        pour(
            tokio::fs::File::open(path.with_file_name(PathBuf::from_iter(names))).await?,
            size,
            &mut stream,
        )
        .await?;
    }
    stream.shutdown().await
}

/// On the desktop. `allow` is told the size first.
pub async fn fetch_upload(
    streams: &Streams,
    path: &str,
    into: &Path,
    allow: impl FnOnce(u64) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let mut stream = streams.open(&ToFar::Upload { path: path.into() }).await?;
    let found: Listing = frames::hear_report(&mut stream).await?;
    let is_plain = |name: &String| {
        matches!(
            Vec::from_iter(Path::new(name).components())[..],
            [Component::Normal(_)]
        )
    };
    let top = found
        .first()
        .and_then(|(names, _)| names.first())
        .filter(|_| {
            found.len() <= MOST_FILES && found.iter().flat_map(|(names, _)| names).all(is_plain)
        });
    let top = into.join(top.ok_or_else(|| io::Error::other("it holds no file"))?);
    allow(found.iter().fold(0, |sum: u64, (_, size)| {
        sum.saturating_add(*size).saturating_add(4096)
    }))?;
    for (names, size) in found {
        let file = into.join(PathBuf::from_iter(names));
        tabmux_os::create_private_dir(file.parent().unwrap_or(into))?;
        pour(&mut stream, size, tokio::fs::File::create_new(file).await?).await?;
    }
    Ok(top)
}

/// On the desktop. Gives the path on the far side.
pub async fn send_download(
    streams: &Streams,
    file: &Path,
    folder: Option<PathBuf>,
    name: String,
) -> io::Result<PathBuf> {
    let file = tokio::fs::File::open(file).await?;
    let size = file.metadata().await?.len();
    let mut stream = streams
        .open(&ToFar::Download { folder, name, size })
        .await?;
    let sent = pour(file, size, &mut stream).await;
    // The far side's reason is the better one.
    _ = stream.shutdown().await;
    frames::hear_report(&mut stream)
        .await
        .and_then(|path| sent.map(|()| path))
}

/// On the far side.
pub async fn receive_download(
    mut stream: Stream,
    folder: Option<&Path>,
    name: &str,
    size: u64,
) -> io::Result<()> {
    let received = async {
        let draft = tempfile::Builder::new()
            .suffix(".part")
            .make_in(delivery::destination(folder)?, |path| {
                fs::File::create_new(path)
            })?;
        pour(
            &mut stream,
            size,
            tokio::fs::File::from(draft.as_file().try_clone()?),
        )
        .await?;
        delivery::deliver(draft.path(), folder, name)
    };
    let outcome = received.await;
    frames::report(&mut stream, outcome).await?;
    stream.shutdown().await
}
