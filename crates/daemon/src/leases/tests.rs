use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::spec::tests::allowed;

fn record(options: Value) -> LeaseRecord {
    let request = allowed(options);
    LeaseRecord::new(&request, request.browser.clone())
}

fn one_lease() -> (Leases, Arc<Lease>) {
    let keeps_nothing = crate::history::Limits {
        age: std::time::Duration::ZERO,
        bytes: 0,
    };
    let history = History::new("unused".into(), keeps_nothing);
    let leases = Leases::new(
        LeaseId(0),
        Writer::start(|_| Ok(())),
        EventLog::new(None),
        history,
    );
    let (lease, _) = leases.add(record(json!({})), Box::new(()));
    (leases, lease)
}

/// The record, its spec and its settings are stored as one object, in which a name that came twice would lose a value.
#[test]
fn no_two_stored_fields_have_one_name() {
    let record = record(json!({}));
    let with_repeats = serde_json::to_string(&record).unwrap();
    assert_eq!(
        with_repeats.len(),
        json!(record).to_string().len(),
        "{with_repeats}"
    );
}

#[test]
fn a_lease_ends_by_itself_for_these_reasons() {
    let now = Timestamp::now();
    let long_idle = Activity {
        idle: Duration::from_secs(3 * 3600),
        ..Activity::default()
    };
    let connected = Activity {
        connections: 1,
        ..long_idle
    };
    let held = LeaseRecord {
        held_until: Some(now + Duration::from_secs(1)),
        ..record(json!({}))
    };
    let owned_run = record(json!({"kind": "run", "owner": {"pid": 1, "started": 1}}));
    let cases = [
        (record(json!({})), Activity::default(), None),
        (record(json!({})), long_idle, Some(EndReason::Idle)),
        (record(json!({})), connected, Some(EndReason::Idle)),
        (
            record(json!({})),
            Activity {
                is_waiting: true,
                ..long_idle
            },
            None,
        ),
        (record(json!({"kind": "named"})), connected, None),
        (
            record(json!({"kind": "named"})),
            long_idle,
            Some(EndReason::Idle),
        ),
        (owned_run, long_idle, None),
        (held.clone(), long_idle, None),
        (
            held.clone(),
            Activity {
                owner_has_exited: true,
                ..long_idle
            },
            Some(EndReason::OwnerGone),
        ),
        (
            held,
            Activity {
                has_lost_link: true,
                ..long_idle
            },
            Some(EndReason::LinkGone),
        ),
    ];
    for (index, (record, activity, expected)) in cases.into_iter().enumerate() {
        assert_eq!(record.expiry(activity, now), expected, "case {index}");
    }
}

#[test]
fn a_failed_request_gives_up_a_lease_only_if_nobody_else_has_it_or_may_get_it() {
    let (_, lease) = one_lease();
    lease.begin_request();
    lease.begin_request();
    assert!(!lease.finish_request(false), "another request is under way");
    assert!(lease.finish_request(false));

    lease.begin_request();
    lease.begin_request();
    assert!(!lease.finish_request(true));
    assert!(
        !lease.finish_request(false),
        "another request has been granted it"
    );
}

#[tokio::test]
async fn a_lease_that_has_ended_is_not_stored_again() {
    let (leases, lease) = one_lease();
    assert!(leases.end(&lease, EndReason::Down, false).is_some());
    assert!(leases.end(&lease, EndReason::Idle, false).is_none());
    assert!(leases.with_secret(&lease.record().secret).is_none());
    assert!(
        lease
            .update(|record| record.port = Some(1))
            .stored()
            .await
            .is_err()
    );
}

#[test]
fn each_blocked_host_is_recorded_once_and_only_so_many_are() {
    let (leases, lease) = one_lease();
    for index in 0..1000 {
        lease.record_block(&format!("{}.test", index / 2), 443);
        if index == 9 {
            assert_eq!(leases.events.counts()["blocked"], 5);
        }
    }
    assert_eq!(leases.events.counts()["blocked"], 200);
}
