use std::{fs, time::Duration};

use serde_json::json;
use tabmux_api::types::HistoryQuery;

use super::*;

const ROOMY: Limits = Limits {
    age: Duration::from_secs(3600),
    bytes: 100 << 20,
};

fn page(session: &str, principal: &str, url: &str) -> HistoryEntry {
    let actor =
        json!({"session": session, "lease": 1, "browser": "default", "principal": principal});
    new_entry(
        serde_json::from_value(actor).unwrap(),
        Deed::Page {
            url: url.to_owned(),
        },
        false,
    )
}

fn scratch(limits: Limits) -> (tempfile::TempDir, Database) {
    let dir = tempfile::tempdir().unwrap();
    let database = Database::new(dir.path().join("history.db"), limits);
    (dir, database)
}

fn summaries(database: &mut Database, scope: &Scope) -> Vec<String> {
    let entries = database.entries(scope, &HistoryQuery::default()).unwrap();
    entries.into_iter().map(|entry| entry.summary).collect()
}

#[test]
fn a_caller_sees_only_what_is_in_its_scope() {
    let (_dir, mut database) = scratch(ROOMY);
    database
        .add_picture(&page("s", "local", "http://a/"), b"A")
        .unwrap();
    database
        .add_picture(&page("t", "token:ci", "http://b/"), b"B")
        .unwrap();
    let token = Scope {
        principal: Some("token:ci".to_owned()),
        ..Scope::default()
    };
    assert_eq!(summaries(&mut database, &token), ["opened http://b/"]);
    assert_eq!(database.picture(&token, 1).unwrap(), None);
    assert_eq!(database.picture(&token, 2).unwrap().unwrap(), b"B");
    assert_eq!(database.sessions(&token).unwrap().len(), 1);
    assert!(database.sessions_starting(&token, "s").unwrap().is_empty());
    assert_eq!(database.sessions_starting(&token, "T").unwrap(), ["t"]);

    let namesake = Scope {
        since: Timestamp::now() + Duration::from_secs(1),
        ..token
    };
    assert!(summaries(&mut database, &namesake).is_empty());
}

#[test]
fn what_is_too_old_leaves_no_trace_in_the_files() {
    let (dir, mut database) = scratch(ROOMY);
    let mut old = page("s", "local", "http://forgotten/");
    old.time -= Duration::from_secs(7200);
    database.add_picture(&old, b"forgotten").unwrap();
    database.add(&page("s", "local", "http://kept/")).unwrap();
    database.set_limits(ROOMY).unwrap();
    assert_eq!(
        summaries(&mut database, &Scope::default()),
        ["opened http://kept/"]
    );
    for file in fs::read_dir(dir.path()).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("forgotten"));
    }

    database
        .set_limits(Limits {
            age: Duration::ZERO,
            ..ROOMY
        })
        .unwrap();
    database.add(&old).unwrap();
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn an_agent_in_a_loop_pushes_out_only_its_own_entries() {
    let limit = 200 << 10;
    let (dir, mut database) = scratch(Limits {
        bytes: limit,
        ..ROOMY
    });
    database
        .add(&page("quiet", "local", "http://quiet/"))
        .unwrap();
    for count in 0..1500_u32 {
        let entry = page("busy", "local", &format!("http://busy/{count}"));
        database
            .add_picture(&entry, &count.to_le_bytes().repeat(100))
            .unwrap();
    }
    let kept = summaries(&mut database, &Scope::default());
    assert_eq!(kept[0], "opened http://quiet/");
    assert_eq!(kept.last().unwrap(), "opened http://busy/1499");
    drop(database);
    assert!(fs::metadata(dir.path().join("history.db")).unwrap().len() <= limit as u64);
}

#[test]
fn a_damaged_file_is_set_aside_and_a_newer_one_is_left_alone() {
    let (dir, mut database) = scratch(ROOMY);
    let file = dir.path().join("history.db");
    let entry = page("s", "local", "http://a/");
    fs::write(&file, "x".repeat(5000)).unwrap();
    let error = database
        .recovering(|database| database.add(&entry))
        .unwrap_err();
    assert!(error.to_string().contains("history.db.damaged"), "{error}");
    database.add(&entry).unwrap();
    drop(database);

    rusqlite::Connection::open(&file)
        .unwrap()
        .pragma_update(None, "user_version", 2)
        .unwrap();
    let before = fs::read(&file).unwrap();
    let mut database = Database::new(file.clone(), ROOMY);
    let error = database
        .recovering(|database| database.add(&entry))
        .unwrap_err();
    assert!(error.to_string().contains("newer tabmux"), "{error}");
    assert_eq!(fs::read(&file).unwrap(), before);
}
