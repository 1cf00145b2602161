use std::fs;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Fenced {
    secret: String,
    #[serde(default)]
    only: Vec<String>,
}

fn fenced() -> Fenced {
    Fenced {
        secret: "s3cret".to_owned(),
        only: vec!["example.com".to_owned()],
    }
}

fn reopen(dir: &TempDir) -> Contents<Fenced, Value, Value> {
    open(&dir.path().join("state.db")).unwrap().1
}

/// A state file and its copy, with leases 1 and 2.
async fn two_leases() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let (writer, _) = open::<Fenced, Value, Value>(&dir.path().join("state.db")).unwrap();
    for id in ["1", "2"] {
        writer
            .put(Table::Leases, id.to_owned(), &fenced())
            .stored()
            .await
            .unwrap();
    }
    dir
}

fn edit(dir: &TempDir, file: &str, sql: &str) {
    Connection::open(dir.path().join(file))
        .unwrap()
        .execute_batch(sql)
        .unwrap();
}

#[test]
fn no_flipped_bit_changes_a_record_unnoticed() {
    let row = rows::seal("1", &json!(fenced()).to_string());
    assert_eq!(rows::unseal("1", &row), Some(fenced()));
    assert_eq!(rows::unseal::<Fenced>("3", &row), None);
    for bit in 0..row.len() * 8 {
        let mut bytes = row.clone().into_bytes();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let damaged = String::from_utf8_lossy(&bytes);
        assert_eq!(rows::unseal::<Fenced>("1", &damaged), None, "{damaged}");
    }
}

#[test]
fn a_record_with_no_checksum_is_read_unless_it_has_a_key_that_means_nothing() {
    let row = json!(fenced()).to_string();
    assert_eq!(rows::unseal("1", &row), Some(fenced()));
    assert_eq!(
        rows::unseal::<Fenced>("1", &row.replace("only", "onlx")),
        None
    );
}

#[tokio::test]
async fn a_damaged_row_is_restored_from_the_copy() {
    let dir = two_leases().await;
    edit(
        &dir,
        "state.db",
        "UPDATE leases SET record = replace(record, 'example', 'exampme') WHERE id = 1",
    );

    let contents = reopen(&dir);
    assert_eq!(
        contents.leases,
        [(LeaseId(1), fenced()), (LeaseId(2), fenced())]
    );
    assert_eq!(
        json!(contents.repairs),
        json!([{"event": "row-restored", "table": "leases", "key": "1"}])
    );
    assert!(reopen(&dir).repairs.is_empty());
}

#[tokio::test]
async fn a_row_that_is_damaged_in_both_files_is_set_aside() {
    let dir = two_leases().await;
    for file in ["state.db", "state.copy.db"] {
        edit(
            &dir,
            file,
            "UPDATE leases SET record = x'7bff' WHERE id = 2",
        );
        edit(
            &dir,
            file,
            "INSERT INTO holdings VALUES ('C0FFEE', 'a', 'pagd', 1)",
        );
        edit(&dir, file, "INSERT INTO meta VALUES ('run', -1)");
    }

    let contents = reopen(&dir);
    assert_eq!(contents.leases, [(LeaseId(1), fenced())]);
    assert_eq!(contents.last_lease, LeaseId(2), "an id is never reused");
    assert_eq!(contents.repairs.len(), 3);
    let set_aside = fs::read_to_string(dir.path().join("state.set-aside.jsonl")).unwrap();
    assert!(set_aside.contains("pagd"), "{set_aside}");
    assert!(reopen(&dir).repairs.is_empty());
}

#[tokio::test]
async fn a_jar_that_the_two_files_give_to_different_leases_goes_to_neither() {
    let dir = two_leases().await;
    edit(
        &dir,
        "state.db",
        "INSERT INTO holdings VALUES ('A', 'a', 'jar', 1), ('B', 'a', 'jar', 3)",
    );
    edit(
        &dir,
        "state.copy.db",
        "INSERT INTO holdings VALUES ('A', 'a', 'jar', 1), ('B', 'a', 'jar', 2)",
    );

    let contents = reopen(&dir);
    let ids: Vec<_> = contents.holdings["a"]
        .iter()
        .map(|holding| &holding.id)
        .collect();
    assert_eq!(ids, ["A"]);
    assert_eq!(contents.repairs.len(), 1);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    edit(&dir, "state.db", "PRAGMA user_version = 99");
    let file = dir.path().join("state.db");
    let before = fs::read(&file).unwrap();
    let problem = open::<Value, Value, Value>(&file).err().unwrap();
    assert!(problem.error.contains("version 99"), "{problem}");
    assert_eq!(fs::read(&file).unwrap(), before);
}
