//! The password that a browser, or tabmux itself, keeps in the system's keyring. The system may ask the person first.

/// Gives `None` if the keyring has no password for this browser. `name` is the browser's name there. `bus` is the
/// address of the session bus, on a system that has one.
#[cfg(target_os = "linux")]
pub async fn browser_password(name: &str, bus: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    let Some(bus) = bus else {
        return Err("there is no session bus (DBUS_SESSION_BUS_ADDRESS is not set)".to_owned());
    };
    let password = ask_secret_service(name, bus).await;
    password.map_err(|error| format!("the Secret Service failed: {error}"))
}

#[cfg(target_os = "linux")]
async fn ask_secret_service(
    name: &str,
    bus: &str,
) -> Result<Option<Vec<u8>>, secret_service::Error> {
    let service = connect(bus).await?;
    let found = service.search_items([("application", name)].into()).await?;
    for item in found.unlocked.iter().chain(&found.locked) {
        item.unlock().await?;
        // Chrome keeps a dummy item beside its password.
        let label = item.get_label().await?;
        if label.ends_with("Safe Storage") {
            return Ok(Some(item.get_secret().await?));
        }
    }
    Ok(None)
}

#[cfg(target_os = "linux")]
async fn connect(
    bus: &str,
) -> Result<secret_service::SecretService<'static>, secret_service::Error> {
    use secret_service::{EncryptionType, SecretService};

    let connection = zbus::connection::Builder::address(bus).build().await?;
    SecretService::connect_with_existing(EncryptionType::Dh, connection).await
}

/// Whether there is a keyring to store a password in. It may be locked.
#[cfg(target_os = "linux")]
pub async fn has_keyring(bus: Option<&str>) -> bool {
    let Some(bus) = bus else { return false };
    match connect(bus).await {
        Ok(service) => service.get_default_collection().await.is_ok(),
        Err(_) => false,
    }
}

/// Stores a password as a browser of this name would, so that [`browser_password`] finds it.
#[cfg(target_os = "linux")]
pub async fn store_password(name: &str, password: &[u8], bus: Option<&str>) -> Result<(), String> {
    let store = async {
        let service = connect(bus.unwrap_or_default()).await?;
        let collection = service.get_default_collection().await?;
        collection.unlock().await?;
        let label = format!("{name} Safe Storage");
        let attributes = [("application", name)].into();
        collection
            .create_item(&label, attributes, password, false, "text/plain")
            .await?;
        Ok::<(), secret_service::Error>(())
    };
    let outcome = store.await;
    outcome.map_err(|error| format!("the Secret Service failed: {error}"))
}

/// Whether there is a keyring to store a password in. It may be locked.
#[cfg(not(target_os = "linux"))]
pub async fn has_keyring(_bus: Option<&str>) -> bool {
    cfg!(target_os = "macos")
}

/// Stores a password as a browser of this name would, so that [`browser_password`] finds it.
#[cfg(target_os = "macos")]
pub async fn store_password(name: &str, password: &[u8], _bus: Option<&str>) -> Result<(), String> {
    let name = name.to_owned();
    let password = password.to_vec();
    let storing = tokio::task::spawn_blocking(move || {
        let service = format!("{name} Safe Storage");
        security_framework::passwords::set_generic_password(&service, &name, &password)
    });
    match storing.await {
        Ok(stored) => stored.map_err(|error| format!("the Keychain refused: {error}")),
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub async fn store_password(
    _name: &str,
    _password: &[u8],
    _bus: Option<&str>,
) -> Result<(), String> {
    Err("this system has no keyring".to_owned())
}

/// Gives `None` if the Keychain has no password for this browser. `name` is the browser's name there.
#[cfg(target_os = "macos")]
pub async fn browser_password(name: &str, _bus: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    let name = name.to_owned();
    match tokio::task::spawn_blocking(move || ask_keychain(&name)).await {
        Ok(password) => password,
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(target_os = "macos")]
fn ask_keychain(name: &str) -> Result<Option<Vec<u8>>, String> {
    const ITEM_NOT_FOUND: i32 = -25300;
    let service = format!("{name} Safe Storage");
    match security_framework::passwords::get_generic_password(&service, name) {
        Ok(password) => Ok(Some(password)),
        Err(error) if error.code() == ITEM_NOT_FOUND => Ok(None),
        Err(error) => Err(format!("the Keychain refused: {error}")),
    }
}

/// On other systems Chrome keeps no password in a keyring.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub async fn browser_password(_name: &str, _bus: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    Ok(None)
}
