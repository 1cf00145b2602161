//! The one key of all saved logins: in the system's keyring, or where there is none in a file.

use std::{fs, io, sync::Mutex, time::Duration};

use aes_gcm::{Aes256Gcm, KeyInit};
use sha2::{Digest, Sha256};
use tabmux_api::types::KeyPlace;
use tabmux_base::{
    home::Home,
    problem::{Code, Context, Problem, Result},
    random::random_hex,
    sync::{block_on, lock},
};
use tabmux_chrome::Env;

use crate::{
    keyring::{Keyring, session_bus},
    scratch::WRITABLE,
};

/// The keyring shows the item as "tabmux Safe Storage".
const NAME_IN_KEYRING: &str = "tabmux";
const KEY_FILE: &str = "key";
/// How long the person gets to unlock the keyring.
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) fn fetch(
    place: KeyPlace,
    home: &Home,
    keyring: &Keyring,
    env: &Env,
) -> Result<Aes256Gcm> {
    match find_password(place, home, keyring, env)? {
        Some(password) => Ok(cipher_of(&password)),
        None => Err(Problem::new(
            Code::NeedsPerson,
            match place {
                KeyPlace::Keyring => "the keyring no longer has the key of the saved logins",
                KeyPlace::File => "the file with the key of the saved logins is gone",
            },
            "Sign in again, and save the login with `tabmux logins save NAME`.",
        )),
    }
}

/// A keyring that is there and refuses is an error. The file is only for a system that has none.
pub(super) fn fetch_or_make(
    home: &Home,
    keyring: &Keyring,
    env: &Env,
) -> Result<(KeyPlace, Aes256Gcm)> {
    // Two first logins must not each make a key.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    let bus = session_bus(env);
    let has_keyring = block_on(async {
        tokio::time::timeout(PATIENCE, tabmux_os::has_keyring(bus.as_deref())).await
    });
    let place = match has_keyring {
        Ok(true) => KeyPlace::Keyring,
        Ok(false) => KeyPlace::File,
        Err(_) => return Err(keyring_failed("it does not answer")),
    };
    if let Some(password) = find_password(place, home, keyring, env)? {
        return Ok((place, cipher_of(&password)));
    }
    let password = random_hex::<32>();
    match place {
        KeyPlace::Keyring => {
            let storing =
                tabmux_os::store_password(NAME_IN_KEYRING, password.as_bytes(), bus.as_deref());
            match block_on(async { tokio::time::timeout(PATIENCE, storing).await }) {
                Ok(stored) => stored.map_err(|why| keyring_failed(&why))?,
                Err(_) => return Err(keyring_failed("nobody answered its question")),
            }
        }
        KeyPlace::File => {
            tabmux_base::files::write_lasting(&home.logins_dir().join(KEY_FILE), &password)
                .or_explain("cannot write the key of the saved logins", WRITABLE)?
        }
    }
    // This is read back, so that nothing is saved under a key that cannot be found again.
    Ok((place, fetch(place, home, keyring, env)?))
}

fn find_password(
    place: KeyPlace,
    home: &Home,
    keyring: &Keyring,
    env: &Env,
) -> Result<Option<Vec<u8>>> {
    match place {
        KeyPlace::Keyring => {
            let bus = session_bus(env);
            block_on(keyring.password(NAME_IN_KEYRING, bus.as_deref()))
                .map_err(|why| keyring_failed(&why))
        }
        KeyPlace::File => match fs::read(home.logins_dir().join(KEY_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).or_explain(
                "cannot read the key of the saved logins",
                "Check its permissions.",
            ),
        },
    }
}

/// The password is 32 random bytes, so one hash makes a key of it.
fn cipher_of(password: &[u8]) -> Aes256Gcm {
    Aes256Gcm::new(&Sha256::digest(password.trim_ascii()))
}

fn keyring_failed(why: &str) -> Problem {
    Problem::new(
        Code::NeedsPerson,
        format!("the key of the saved logins is the keyring's, which gave none: {why}"),
        "Run tabmux in your desktop session, with the keyring unlocked.",
    )
}
