//! The password that a browser keeps in the system's keyring. The system may ask the person first.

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
    use secret_service::{EncryptionType, SecretService};

    let connection = zbus::connection::Builder::address(bus).build().await?;
    let service = SecretService::connect_with_existing(EncryptionType::Dh, connection).await?;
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
