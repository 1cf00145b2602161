//! The password that a browser keeps in the system's keyring. The system may ask the person first.

/// `name` is the browser's name there. `bus` is the session bus's address, where there is such a thing.
#[cfg(target_os = "linux")]
pub async fn browser_password(name: &str, bus: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    use secret_service::{EncryptionType, SecretService};
    let bus = bus.ok_or("there is no session bus (DBUS_SESSION_BUS_ADDRESS is not set)")?;
    let fetch = async {
        let connection = zbus::connection::Builder::address(bus).build().await?;
        let service = SecretService::connect_with_existing(EncryptionType::Dh, connection).await?;
        let found = service.search_items([("application", name)].into()).await?;
        for item in found.unlocked.iter().chain(&found.locked) {
            item.unlock().await?;
            // Chrome keeps a dummy item beside its password.
            if item.get_label().await?.ends_with("Safe Storage") {
                return item.get_secret().await.map(Some);
            }
        }
        Ok::<_, secret_service::Error>(None)
    };
    fetch.await.map_err(|error| format!("the Secret Service failed: {error}"))
}

#[cfg(target_os = "macos")]
pub async fn browser_password(name: &str, _bus: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    const ITEM_NOT_FOUND: i32 = -25300;
    let name = name.to_owned();
    let fetch = move || security_framework::passwords::get_generic_password(&format!("{name} Safe Storage"), &name);
    match tokio::task::spawn_blocking(fetch).await.map_err(|error| error.to_string())? {
        Err(error) if error.code() == ITEM_NOT_FOUND => Ok(None),
        fetched => fetched.map(Some).map_err(|error| format!("the Keychain refused: {error}")),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub async fn browser_password(_name: &str, _bus: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    Ok(None)
}
