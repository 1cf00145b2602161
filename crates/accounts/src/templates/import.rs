//! Taking over from claude-browser: its config, base, pairings and identities. Its own files are only read.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};
use tabmux_base::{
    config::Config,
    files,
    home::{Home, expand_tilde, subfolders},
    name::Name,
    problem::{Context, Problem, Result},
    refusal,
};
use toml_edit::{DocumentMut, Item};

use super::{Templates, WRITABLE, base::clone_profile, identity::Identity, is_open, read_json};

const USUAL_ROOT: &str = "~/Library/Application Support/Chrome-Claude";

/// One line for each key and each template.
#[derive(Default, Serialize)]
pub struct Imported {
    pub copied: Vec<String>,
    /// Already there and different, or there and not to be compared.
    pub kept: Vec<String>,
    pub left_out: Vec<String>,
}

/// With `force`, what is already there is replaced. Blocks.
pub fn import(home: &Home, file: &Path, force: bool) -> Result<Imported> {
    let next = "Name claude-browser's config.json; `claude-browser config` shows where it is.";
    let old = read_json(file).and_then(|all| Ok(serde_json::from_value::<Map<_, _>>(all)?));
    let mut old = old.or_explain(format!("cannot read {}", file.display()), next)?;
    let folder = std::path::absolute(file)
        .ok()
        .and_then(|file| Some(file.parent()?.to_owned()))
        .unwrap_or_default();
    let named_root = old
        .remove("root")
        .and_then(|root| root.as_str().map(String::from));
    let root = folder.join(expand_tilde(
        named_root.as_deref().unwrap_or(USUAL_ROOT).trim(),
    ));
    let real = |path: &Path| {
        path.ancestors()
            .find_map(|dir| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?)))
    };
    if real(&home.dir)
        .zip(real(&root))
        .is_some_and(|(home, root)| home.starts_with(root))
    {
        return Err(Problem::invalid(
            format!("tabmux's home is within the old root {}", root.display()),
            "Set TABMUX_HOME to a folder of its own.",
        ));
    }

    let mut done = Imported::default();
    done.left_out
        .extend(named_root.map(|_| {
            "root: no longer applies; tabmux keeps its copies in its own home".to_owned()
        }));
    let config = import_config(home, old, force, &mut done)?;
    Templates {
        home: home.clone(),
        config,
    }
    .import_from(&root.join("templates"), force, &mut done)?;
    Ok(done)
}

/// Takes the `[socket_forwarding]` of dbr's config. Its forwarding of ports is `--expose` here. Blocks.
pub fn import_dbr(home: &Home, file: &Path, force: bool) -> Result<Imported> {
    let (what, next) = (
        format!("cannot read {}", file.display()),
        "Name dbr's config.toml.",
    );
    let mut old: Map<String, Value> =
        toml::from_str(&fs::read_to_string(file).or_explain(&what, next)?)
            .or_explain(&what, next)?;
    let (mut done, sockets) = (Imported::default(), old.remove_entry("socket_forwarding"));
    done.left_out.extend(
        old.keys()
            .map(|key| format!("{key}: no longer applies; see `tabmux link --help`")),
    );
    import_config(home, sockets.into_iter().collect(), force, &mut done).map(|_| done)
}

fn import_config(
    home: &Home,
    old: Map<String, Value>,
    force: bool,
    done: &mut Imported,
) -> Result<Config> {
    let file = &home.config_file;
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.or_explain(
            format!("cannot read {}", file.display()),
            "Save it as UTF-8.",
        )?,
    };
    let mut document: DocumentMut = text.parse().or_explain(
        format!("bad config file {}", file.display()),
        "Correct it first.",
    )?;
    let (known, present) = (
        Config::default().entries(),
        text.parse::<toml::Table>().unwrap_or_default(),
    );
    for (key, value) in old {
        if !known.contains_key(&key) {
            let why = if key == "grafter" {
                "no longer applies; tabmux reads cookies itself"
            } else {
                "is no key of tabmux's"
            };
            done.left_out.push(format!("{key}: {why}"));
            continue;
        }
        // To claude-browser an empty allowed_sites is no limit.
        let Some(value) = to_toml(value).filter(|value| {
            key != "allowed_sites" || value.as_array().is_none_or(|all| !all.is_empty())
        }) else {
            continue;
        };
        // The keys of a table are added one by one to those that are there.
        let entries = match value {
            toml::Value::Table(accounts) => accounts
                .into_iter()
                .map(|(name, value)| (Some(name), value))
                .collect(),
            value => vec![(None, value)],
        };
        for (inner, value) in entries {
            let name = inner
                .as_ref()
                .map_or(key.clone(), |inner| format!("{key}.{inner}"));
            match present
                .get(&key)
                .and_then(|there| inner.as_ref().map_or(Some(there), |inner| there.get(inner)))
            {
                Some(there) if *there == value => continue,
                Some(there) if !force => {
                    done.kept.push(format!("{name} = {there}, not {value}"));
                    continue;
                }
                _ => done.copied.push(name),
            }
            let item: Item = value.to_string().parse().or_explain(
                format!("cannot convert {key}"),
                "Remove it from the old config.",
            )?;
            match inner {
                Some(inner) => {
                    let table = document
                        .entry(&key)
                        .or_insert(toml_edit::table())
                        .as_table_like_mut();
                    table.map(|table| table.insert(&inner, item));
                }
                None => _ = document.insert(&key, item),
            }
        }
    }
    let text = document.to_string();
    let (config, _) = Config::parse(&text, file).or_explain(
        "the converted config is not valid, so nothing was changed",
        "Correct that value in the old config.",
    )?;
    if !done.copied.is_empty() {
        let target = file.canonicalize().unwrap_or(file.clone());
        files::write_whole(&target, text)
            .or_explain(format!("cannot write {}", file.display()), WRITABLE)?;
    }
    Ok(config)
}

/// TOML has no null, so those are left out.
fn to_toml(value: Value) -> Option<toml::Value> {
    match value {
        Value::Object(members) => Some(toml::Value::Table(
            members
                .into_iter()
                .filter_map(|(key, value)| Some((key, to_toml(value)?)))
                .collect(),
        )),
        other => toml::Value::try_from(other).ok(),
    }
}

impl Templates {
    fn import_from(&self, old: &Path, force: bool, done: &mut Imported) -> Result<()> {
        if !refusal::is_readable_folder(old)? {
            done.left_out
                .push(format!("templates: there is no {}", old.display()));
            return Ok(());
        }
        let scratch = self.scratch()?;
        let draft = scratch.dir.path().join("draft");
        let mut take =
            |what: String, from: &Path, place: PathBuf, install: &dyn Fn() -> Result<()>| {
                if place.exists() && !force {
                    return done.kept.push(what);
                }
                let outcome = if is_open(from) {
                    Err(Problem::conflict("a Chrome has it open", ""))
                } else {
                    install()
                };
                match outcome {
                    Ok(()) => done.copied.push(what),
                    Err(problem) => done.left_out.push(format!("{what}: {}", problem.error)),
                }
                _ = files::remove_tree(&draft);
            };
        let copy = |from: &Path| {
            let is_lock = |path: &Path| {
                path.file_name()
                    .is_some_and(|name| name.to_string_lossy().starts_with("Singleton"))
            };
            files::clone_tree(from, &draft, &is_lock).or_explain("cannot copy it", WRITABLE)
        };

        let base = old.join("_base");
        if refusal::is_readable_folder(&base)? {
            take("the base".to_owned(), &base, self.base_dir(), &|| {
                clone_profile(&base, &draft).or_explain("cannot copy it", WRITABLE)?;
                // The cookies come along only to be checked.
                if let Some(store) = tabmux_logins::Store::of(&base.join("Default")) {
                    fs::copy(store.file(), draft.join("Default/Cookies"))
                        .or_explain("cannot copy it", WRITABLE)?;
                }
                self.install_base(&draft, &[])
            });
        }
        for folder in subfolders(old)
            .into_iter()
            .filter(|name| !name.starts_with(['.', '_']))
        {
            let (Ok(account), dir) = (folder.parse::<Name>(), old.join(&folder)) else {
                continue;
            };
            if !refusal::is_readable_folder(&dir)? {
                continue;
            }
            if let Some(storage) = self.find_pairing(&dir, 6) {
                let place = self.pairing_dir(&account);
                take(
                    format!("the pairing of {account}"),
                    &storage,
                    place.clone(),
                    &|| copy(&storage).and_then(|()| self.replace(&draft, &place)),
                );
            }
            let (identity, place) = (dir.join("identity"), self.identity_dir(&account));
            if refusal::is_readable_folder(&identity)? {
                take(
                    format!("the identity of {account}"),
                    &identity,
                    place.clone(),
                    &|| {
                        copy(&identity)?;
                        self.save_identity(
                            &draft,
                            &Identity {
                                source: "import".to_owned(),
                                seeded: Timestamp::now(),
                                refreshed: None,
                            },
                        )?;
                        self.replace(&draft, &place)
                    },
                );
            }
        }
        Ok(())
    }

    /// The first extension storage at or below `dir` that holds a device id.
    fn find_pairing(&self, dir: &Path, depth: u8) -> Option<PathBuf> {
        if self.device_id_in(dir).is_ok_and(|id| id.is_some()) {
            return Some(dir.to_owned());
        }
        let mut below = subfolders(dir);
        below.sort();
        below
            .iter()
            .filter(|name| *name != "identity")
            .find_map(|name| self.find_pairing(&dir.join(name), depth.checked_sub(1)?))
    }
}
