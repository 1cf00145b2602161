//! Saved logins, each in a file `logins/NAME.login`.
//!
//! The file's header is plain, so that listing it needs no key. Its cookies and storage are under AES-256-GCM, which
//! also vouches for the name and the header.

mod key;

use std::{fs, io, path::PathBuf};

use aes_gcm::{
    Aes256Gcm,
    aead::{Aead, Payload},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_api::types::KeyPlace;
use tabmux_base::{
    files::write_lasting,
    home::Home,
    name::Name,
    problem::{Context, Problem, Result},
};
use tabmux_chrome::Env;
use tabmux_logins::{Cookie, Endpoint};

use crate::{keyring::Keyring, login_data::LoginData, scratch::WRITABLE, storage::OriginStorage};

const VERSION: u32 = 1;
const NONCE_BYTES: usize = 12;

/// The file's first line.
#[derive(Serialize, Deserialize)]
pub struct Header {
    version: u32,
    pub saved: Timestamp,
    pub sites: Vec<Endpoint>,
    pub key: KeyPlace,
}

/// The second line is the Base64 of a nonce and of this, encrypted.
#[derive(Serialize, Deserialize)]
struct Contents {
    cookies: Vec<Cookie>,
    origins: Vec<OriginStorage>,
}

pub(crate) fn file_of(home: &Home, name: &Name) -> PathBuf {
    home.logins_dir().join(format!("{}.login", name.folded()))
}

/// Refuses the one kind of name that is no file's.
pub fn require_valid(name: &Name) -> Result<()> {
    if name.folded().contains(':') {
        return Err(Problem::invalid(
            format!("a saved login cannot be called {name}"),
            "Use letters, digits, dots, dashes and underscores.",
        ));
    }
    Ok(())
}

/// Every saved login, with its header if that can be read. Blocks.
pub fn list(home: &Home) -> Vec<(Name, Option<Header>)> {
    let mut all = Vec::new();
    for entry in home.logins_dir().read_dir().into_iter().flatten().flatten() {
        let file = entry.file_name();
        if let Some(stem) = file.to_string_lossy().strip_suffix(".login")
            && let Ok(name) = stem.parse()
        {
            let header = header_of(home, &name).ok();
            all.push((name, header));
        }
    }
    all.sort_by(|(a, _), (b, _)| a.cmp(b));
    all
}

/// Blocks.
pub fn header_of(home: &Home, name: &Name) -> Result<Header> {
    let mut line = String::new();
    fs::File::open(file_of(home, name))
        .and_then(|file| io::BufRead::read_line(&mut io::BufReader::new(file), &mut line))
        .map_err(|error| unreadable(name, &error))?;
    parse_header(name, &line)
}

fn parse_header(name: &Name, line: &str) -> Result<Header> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = serde_json::from_str(line).map_err(|_| damaged(name))?;
    if version != VERSION {
        return Err(Problem::invalid(
            format!(
                "the saved login {name} has version {version}, and this tabmux reads version {VERSION}"
            ),
            "Update tabmux.",
        ));
    }
    serde_json::from_str(line).map_err(|_| damaged(name))
}

/// `env` leads to the caller's desktop. Blocks.
pub(crate) fn load(home: &Home, name: &Name, keyring: &Keyring, env: &Env) -> Result<LoginData> {
    let text = fs::read_to_string(file_of(home, name)).map_err(|error| unreadable(name, &error))?;
    let (first_line, second_line) = text.split_once('\n').ok_or_else(|| damaged(name))?;
    let header = parse_header(name, first_line)?;
    let cipher = key::fetch(header.key, home, keyring, env)?;
    let vouched = vouched_text(name, first_line);
    let contents = decrypt(&cipher, &vouched, second_line).ok_or_else(|| damaged(name))?;
    Ok(LoginData::new(contents.cookies, contents.origins))
}

fn decrypt(cipher: &Aes256Gcm, vouched: &str, line: &str) -> Option<Contents> {
    let bytes = BASE64_STANDARD.decode(line.trim()).ok()?;
    let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
    let aad = vouched.as_bytes();
    let plain = cipher.decrypt(nonce.into(), Payload { msg, aad }).ok()?;
    serde_json::from_slice(&plain).ok()
}

/// Takes the place of any login of that name, whole or not at all. Gives where its key is. Blocks.
pub fn save(
    home: &Home,
    name: &Name,
    sites: &[Endpoint],
    data: LoginData,
    keyring: &Keyring,
    env: &Env,
) -> Result<KeyPlace> {
    let (place, cipher) = key::fetch_or_make(home, keyring, env)?;
    let header = Header {
        version: VERSION,
        saved: Timestamp::now(),
        sites: sites.to_vec(),
        key: place,
    };
    let first_line = serde_json::to_string(&header).expect("a header is plain data");
    let contents = Contents {
        cookies: data.cookies.cookies,
        origins: data.storage,
    };
    let plain = serde_json::to_vec(&contents).expect("a login is plain data");
    let what = format!("cannot save the login {name}");
    let mut nonce = [0; NONCE_BYTES];
    getrandom::fill(&mut nonce).or_explain(&what, "Try again.")?;
    let vouched = vouched_text(name, &first_line);
    let payload = Payload {
        msg: &plain,
        aad: vouched.as_bytes(),
    };
    let encrypted = cipher
        .encrypt(&nonce.into(), payload)
        .or_explain(&what, "Try again.")?;
    let second_line = BASE64_STANDARD.encode([&nonce[..], &encrypted].concat());
    write_lasting(
        &file_of(home, name),
        format!("{first_line}\n{second_line}\n"),
    )
    .or_explain(what, WRITABLE)?;
    Ok(place)
}

/// Blocks.
pub fn forget(home: &Home, name: &Name) -> Result<()> {
    match fs::remove_file(file_of(home, name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(unreadable(name, &error)),
        removed => removed.or_explain(format!("cannot remove the saved login {name}"), WRITABLE),
    }
}

/// With the name in this, a file cannot be passed off as another login, for which a token has a grant.
fn vouched_text(name: &Name, first_line: &str) -> String {
    format!("{}\n{}", name.folded(), first_line.trim())
}

fn unreadable(name: &Name, error: &io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::NotFound => Problem::invalid(
            format!("there is no saved login {name}"),
            "`tabmux logins sources` lists those that there are, and `tabmux logins save` makes one.",
        ),
        io::ErrorKind::InvalidData => damaged(name),
        _ => Problem::invalid(
            format!("cannot read the saved login {name}: {error}"),
            "Check its permissions.",
        ),
    }
}

fn damaged(name: &Name) -> Problem {
    Problem::invalid(
        format!("the saved login {name} is damaged, or was saved under another name or key"),
        format!("Sign in again, and then: tabmux logins save {name}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It has the cookie `id=secret` of a.test, under the password below. It was made with Node.js.
    const VERSION_1: &str = r#"{"version":1,"saved":"2026-01-01T00:00:00Z","sites":["a.test"],"key":"file"}
AQEBAQEBAQEBAQEBZVbervZa2UuhRSY2LIIxyFhyw/mDXK34tu2vEMVlZtFN0GuMbJPfW5WBJJmVuePZ7PRWNbmMs1DoshoThfgmiuNZjUALGsekNvVfQ7gTNDvW4gK81sTzx4uTNiSwTcAVkF+lE7hHiuYblfg930g1UG5aDz3P0E62VCdxS/sZYxe6q/H6urnuISCd+mCWVUe8KJ1yfDXTi6B+hMucNz1Jz6WHQy28lBvlLJ4t0Nd4dlnhUOtiiOTzvPhN3QwGQRMKs3thAuuHYKZ1+A6xCkU=
"#;

    fn home_with(name: &Name, text: &str) -> (tempfile::TempDir, Home) {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path());
        write_lasting(&home.logins_dir().join("key"), "password").unwrap();
        write_lasting(&file_of(&home, name), text).unwrap();
        (dir, home)
    }

    fn first_value(name: &str, text: &str) -> Result<String> {
        let name = name.parse().unwrap();
        let (_dir, home) = home_with(&name, text);
        let data = load(&home, &name, &Keyring::default(), &Env::new())?;
        Ok(data.cookies.cookies[0].value.clone())
    }

    #[test]
    fn a_file_of_version_1_opens_unless_it_was_changed_or_renamed() {
        assert_eq!(first_value("Bot", VERSION_1).unwrap(), "secret");
        assert_eq!(
            first_value("bot", &VERSION_1.replace('\n', "\r\n")).unwrap(),
            "secret"
        );
        for (name, text, cause) in [
            ("other", VERSION_1.to_owned(), "another name"),
            ("bot", VERSION_1.replace("a.test", "b.test"), "damaged"),
            (
                "bot",
                VERSION_1[..VERSION_1.len() - 9].to_owned(),
                "damaged",
            ),
            (
                "bot",
                VERSION_1.replace(r#""version":1"#, r#""version":2"#),
                "version 2",
            ),
        ] {
            assert!(
                first_value(name, &text).unwrap_err().error.contains(cause),
                "{cause}"
            );
        }
    }
}
