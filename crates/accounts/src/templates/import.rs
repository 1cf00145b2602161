//! Taking over from claude-browser: its config, base, pairings and identities. Its own files are only read.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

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
    let folder = match std::path::absolute(file) {
        Ok(file) => file.parent().map(Path::to_owned).unwrap_or_default(),
        // This fails only if the current folder has been deleted.
        Err(_) => PathBuf::new(),
    };
    let named_root = old
        .remove("root")
        .and_then(|root| root.as_str().map(String::from));
    let root = folder.join(expand_tilde(
        named_root.as_deref().unwrap_or(USUAL_ROOT).trim(),
    ));
    if let Some(real_home) = real_path(&home.dir)
        && let Some(real_root) = real_path(&root)
        && real_home.starts_with(real_root)
    {
        return Err(Problem::invalid(
            format!("tabmux's home is within the old root {}", root.display()),
            "Set TABMUX_HOME to a folder of its own.",
        ));
    }

    let mut done = Imported::default();
    if named_root.is_some() {
        let line = "root: no longer applies; tabmux keeps its copies in its own home";
        done.left_out.push(line.to_owned());
    }
    let config = import_config(home, old, force, &mut done)?;
    let templates = Templates {
        home: home.clone(),
        config,
    };
    templates.import_from(&root.join("templates"), force, &mut done)?;
    Ok(done)
}

/// Takes the `[socket_forwarding]` of dbr's config. Its forwarding of ports is `--expose` here. Blocks.
pub fn import_dbr(home: &Home, file: &Path, force: bool) -> Result<Imported> {
    let what = format!("cannot read {}", file.display());
    let next = "Name dbr's config.toml.";
    let text = fs::read_to_string(file).or_explain(&what, next)?;
    let old: Map<String, Value> = toml::from_str(&text).or_explain(&what, next)?;
    let mut done = Imported::default();
    let mut wanted = Map::new();
    for (key, value) in old {
        if key == "socket_forwarding" {
            wanted.insert(key, value);
        } else {
            done.left_out.push(format!(
                "{key}: no longer applies; see `tabmux link --help`"
            ));
        }
    }
    import_config(home, wanted, force, &mut done)?;
    Ok(done)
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
    let known = Config::default().entries();
    let present = text.parse::<toml::Table>().unwrap_or_default();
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
        let Some(value) = to_toml(value) else {
            continue;
        };
        // To claude-browser an empty allowed_sites is no limit.
        if key == "allowed_sites" && value.as_array().is_some_and(Vec::is_empty) {
            continue;
        }
        let old_value = present.get(&key);
        let toml::Value::Table(members) = value else {
            if done.decide(key.clone(), old_value, &value, force) {
                document.insert(&key, to_item(&key, &value)?);
            }
            continue;
        };
        // The keys of a table are added one by one to those that are there.
        for (inner, value) in members {
            let old_value = old_value.and_then(|table| table.get(&inner));
            if !done.decide(format!("{key}.{inner}"), old_value, &value, force) {
                continue;
            }
            let item = to_item(&key, &value)?;
            let section = document.entry(&key).or_insert(toml_edit::table());
            if let Some(table) = section.as_table_like_mut() {
                table.insert(&inner, item);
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

impl Imported {
    /// Whether a setting is to be written. The decision is noted, unless the config has that value already.
    fn decide(
        &mut self,
        name: String,
        present: Option<&toml::Value>,
        value: &toml::Value,
        force: bool,
    ) -> bool {
        match present {
            Some(present) if present == value => false,
            Some(present) if !force => {
                self.kept.push(format!("{name} = {present}, not {value}"));
                false
            }
            _ => {
                self.copied.push(name);
                true
            }
        }
    }
}

fn to_item(key: &str, value: &toml::Value) -> Result<Item> {
    value.to_string().parse().or_explain(
        format!("cannot convert {key}"),
        "Remove it from the old config.",
    )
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
        let mut importer = TemplateImporter {
            templates: self,
            draft: scratch.dir.path().join("draft"),
            force,
            done,
        };
        importer.import_base(&old.join("_base"))?;
        for folder in subfolders(old) {
            if folder.starts_with(['.', '_']) {
                continue;
            }
            if let Ok(account) = folder.parse::<Name>() {
                importer.import_account(&account, &old.join(&folder))?;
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
        let depth_left = depth.checked_sub(1)?;
        below.retain(|name| name != "identity");
        below
            .iter()
            .find_map(|name| self.find_pairing(&dir.join(name), depth_left))
    }
}

/// Copies templates one at a time, each by way of the same draft folder.
struct TemplateImporter<'a> {
    templates: &'a Templates,
    draft: PathBuf,
    force: bool,
    done: &'a mut Imported,
}

impl TemplateImporter<'_> {
    fn import_base(&mut self, base: &Path) -> Result<()> {
        if !refusal::is_readable_folder(base)? {
            return Ok(());
        }
        let templates = self.templates;
        self.import(
            "the base".to_owned(),
            base,
            &templates.base_dir(),
            |draft| {
                clone_profile(base, draft).or_explain("cannot copy it", WRITABLE)?;
                // The cookies come along only to be checked.
                if let Some(store) = tabmux_logins::Store::of(&base.join("Default")) {
                    fs::copy(store.file(), draft.join("Default/Cookies"))
                        .or_explain("cannot copy it", WRITABLE)?;
                }
                templates.install_base(draft, &[])
            },
        );
        Ok(())
    }

    fn import_account(&mut self, account: &Name, dir: &Path) -> Result<()> {
        if !refusal::is_readable_folder(dir)? {
            return Ok(());
        }
        let templates = self.templates;
        if let Some(storage) = templates.find_pairing(dir, 6) {
            let what = format!("the pairing of {account}");
            let place = templates.pairing_dir(account);
            self.import(what, &storage, &place, |draft| {
                copy_without_locks(&storage, draft)?;
                templates.replace(draft, &place)
            });
        }
        let identity = dir.join("identity");
        if refusal::is_readable_folder(&identity)? {
            let what = format!("the identity of {account}");
            let place = templates.identity_dir(account);
            self.import(what, &identity, &place, |draft| {
                copy_without_locks(&identity, draft)?;
                templates.save_identity(draft, &Identity::new("import"))?;
                templates.replace(draft, &place)
            });
        }
        Ok(())
    }

    /// Notes how one template fared, so that its failure does not stop the others. `install` gets the draft folder.
    fn import(
        &mut self,
        what: String,
        from: &Path,
        place: &Path,
        install: impl FnOnce(&Path) -> Result<()>,
    ) {
        if place.exists() && !self.force {
            self.done.kept.push(what);
            return;
        }
        if is_open(from) {
            self.done
                .left_out
                .push(format!("{what}: a Chrome has it open"));
            return;
        }
        match install(&self.draft) {
            Ok(()) => self.done.copied.push(what),
            Err(problem) => self
                .done
                .left_out
                .push(format!("{what}: {}", problem.error)),
        }
        if let Err(error) = files::remove_tree(&self.draft) {
            tracing::warn!("cannot remove {}: {error}", self.draft.display());
        }
    }
}

fn copy_without_locks(from: &Path, to: &Path) -> Result<()> {
    let is_lock = |path: &Path| {
        let name = path.file_name().unwrap_or_default();
        name.to_string_lossy().starts_with("Singleton")
    };
    files::clone_tree(from, to, &is_lock).or_explain("cannot copy it", WRITABLE)
}

/// Resolves the symlinks in a path whose last parts may not exist yet.
fn real_path(path: &Path) -> Option<PathBuf> {
    for ancestor in path.ancestors() {
        if let Ok(real) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            return Some(real.join(rest));
        }
    }
    None
}
