use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::{Value, json};
use tabmux_base::cdp::Cdp;
use tabmux_chrome::FrameReader;
use tabmux_mux::{Entry, Jar};
use tokio::io::{AsyncWriteExt, DuplexStream};

use super::*;
use crate::writes::Writer;

const LEASE: LeaseId = LeaseId(1);

/// Plays a Chrome with no tabs, at which every call succeeds.
async fn play_chrome(pipe: DuplexStream) {
    let (reader, mut writer) = tokio::io::split(pipe);
    let mut frames = FrameReader::new(reader, usize::MAX);
    while let Ok(Some(frame)) = frames.next().await {
        let call: Value = serde_json::from_slice(&frame).unwrap();
        let result = json!({"sessionId": "A".repeat(32), "product": "Scripted/1"});
        let reply = format!("{}\0", json!({"id": call["id"], "result": result}));
        if writer.write_all(reply.as_bytes()).await.is_err() {
            return;
        }
    }
}

fn driver_with_a_lease() -> Arc<MuxDriver> {
    let writer = Writer::start(|_| Ok(()));
    let context = DriverContext {
        own_addresses: Vec::new(),
        command_log_size: 0,
        max_backlog_bytes: 1 << 20,
        writer: writer.clone(),
        run: AtomicU32::new(1),
        new_drivers: mpsc::unbounded_channel().0,
    };
    let upstream = Upstream::Launched {
        usage: Default::default(),
        headed: false,
        card_url: "file:///card".to_owned(),
        staging_dir: PathBuf::new(),
        downloads_dir: None,
    };
    let mut terms = LeaseTerms::new(Jar::Shared);
    terms.first_tab = false;
    let holdings = Holdings::new("chrome".to_owned(), Vec::new(), writer);
    let driver = MuxDriver::new(
        Arc::new(context),
        upstream,
        BTreeMap::from([(LEASE, terms)]),
        Arc::new(holdings),
        Span::none(),
    );
    let (near, far) = tokio::io::duplex(1 << 16);
    tokio::spawn(play_chrome(far));
    let (reader, writer) = tokio::io::split(near);
    driver.attach_pipe(FrameReader::new(reader, usize::MAX), writer);
    driver
}

async fn connect(driver: &MuxDriver) -> Cdp<Client> {
    Cdp::new(driver.connect(LEASE, Entry::Browser).await.unwrap())
}

async fn is_served(client: &mut Cdp<Client>) -> bool {
    let reply = client.call::<Value>("Target.getTargets", json!({})).await;
    reply.is_ok()
}

fn make_it_panic(driver: &MuxDriver) {
    let output: Option<()> = driver.with(|_| panic!("a table is half changed"));
    assert_eq!(output, None);
}

#[tokio::test]
async fn a_client_of_a_failed_multiplexer_cannot_reach_the_next_one() {
    let driver = driver_with_a_lease();
    let mut old = connect(&driver).await;
    assert!(is_served(&mut old).await);

    make_it_panic(&driver);
    // The new multiplexer gives this client the id that the old one had.
    let mut new = connect(&driver).await;
    assert!(!is_served(&mut old).await);
    drop(old);
    assert!(is_served(&mut new).await);
    assert_eq!(driver.context.run.load(Relaxed), 2);
}

#[tokio::test]
async fn a_lease_that_has_ended_does_not_come_back_with_a_new_multiplexer() {
    let driver = driver_with_a_lease();
    driver.started().await.unwrap();
    let cleared = driver.end_lease(LEASE, None);
    make_it_panic(&driver);
    cleared.await;
    assert!(driver.connect(LEASE, Entry::Browser).await.is_err());
}

#[tokio::test]
async fn a_multiplexer_that_keeps_failing_is_given_up() {
    let driver = driver_with_a_lease();
    for _ in 0..MOST_FAILURES {
        make_it_panic(&driver);
        assert_eq!(driver.started().await, Ok(()));
    }
    make_it_panic(&driver);
    assert_eq!(driver.until_shut().await, Shutdown::Failed);
}

#[tokio::test]
async fn a_connection_past_the_limit_is_refused_until_another_ends() {
    let driver = driver_with_a_lease();
    let mut clients = Vec::new();
    for _ in 0..client::MOST_CONNECTIONS_PER_LEASE {
        clients.push(connect(&driver).await);
    }
    let refused = driver.connect(LEASE, Entry::Browser).await;
    assert!(matches!(refused, Err(ConnectError::TooMany)));
    clients.pop();
    assert!(is_served(&mut connect(&driver).await).await);
}
