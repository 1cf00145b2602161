//! Holds the source to the rules of `docs/architecture.md`: which module may import which, and what may block.

#![allow(clippy::disallowed_methods, reason = "no daemon runs this")]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{TokenStream, TokenTree};
use syn::{ImplItem, Item, Visibility};

const CRATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const OWNERS: [&str; 8] = [
    "admission",
    "browsers",
    "credentials",
    "leases",
    "links",
    "mine",
    "stops",
    "store",
];

/// For each top-level module of a crate, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_crate_has_a_cycle_between_its_modules() {
    let mut cycles = Vec::new();
    for folder in fs::read_dir(CRATES).unwrap() {
        let folder = folder.unwrap().path();
        if !folder.is_dir() {
            continue;
        }
        let mut left = imports_of(&folder);
        // A module that imports none of those that are left is in no cycle.
        while let Some(free) = module_without_imports(&left) {
            left.remove(&free);
        }
        if !left.is_empty() {
            cycles.push(format!("{}: {left:?}", folder.display()));
        }
    }
    assert!(cycles.is_empty(), "{}", cycles.join("\n"));
}

#[test]
fn only_the_service_and_the_lifecycle_know_the_owners() {
    let imports = imports_of(&Path::new(CRATES).join("daemon"));
    for owner in OWNERS {
        let mut importers = importers_of(owner, &imports);
        importers.remove("lifecycle");
        assert_eq!(importers, BTreeSet::from(["service"]), "of {owner}");
    }
    let expected = BTreeSet::from(["http", "lifecycle"]);
    assert_eq!(importers_of("service", &imports), expected);
}

#[test]
fn http_calls_only_the_service() {
    let imports = imports_of(&Path::new(CRATES).join("daemon"));
    let used: Vec<_> = imports["http"].iter().collect();
    // The other two hold only values.
    assert_eq!(used, ["addresses", "principal", "service"]);
}

#[test]
fn the_lint_lists_each_public_function_that_says_that_it_blocks() {
    let lint = fs::read_to_string(Path::new(CRATES).join("clippy.toml")).unwrap();
    let mut checked = 0;
    let mut missing = BTreeSet::new();
    for name in ["accounts", "api", "base", "chrome", "link", "logins", "os"] {
        let prefix = format!("\"tabmux_{name}::");
        for file in sources(&Path::new(CRATES).join(name).join("src")) {
            for function in blocking_functions(&file) {
                let suffix = format!("::{function}\"");
                let mut lines = lint.lines();
                if !lines.any(|line| line.contains(&prefix) && line.contains(&suffix)) {
                    missing.insert(format!("{name}: {function}"));
                }
                checked += 1;
            }
        }
    }
    assert!(checked > 50, "only {checked} functions were found");
    assert!(missing.is_empty(), "add these to clippy.toml: {missing:#?}");
}

fn module_without_imports(left: &Imports) -> Option<String> {
    for (module, imported) in left {
        if !imported.iter().any(|other| left.contains_key(other)) {
            return Some(module.clone());
        }
    }
    None
}

fn importers_of<'a>(module: &str, imports: &'a Imports) -> BTreeSet<&'a str> {
    let importers = imports.iter().filter(|(_, used)| used.contains(module));
    importers.map(|(name, _)| name.as_str()).collect()
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(sources(&path));
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            files.push(path);
        }
    }
    files
}

fn imports_of(crate_folder: &Path) -> Imports {
    let source = crate_folder.join("src");
    let mut imports = Imports::new();
    for file in sources(&source) {
        let path = file.strip_prefix(&source).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        if module == "lib" || module == "main" || path.ends_with("tests") {
            continue;
        }
        let tokens = fs::read_to_string(&file).unwrap().parse().unwrap();
        let used = imports.entry(module.to_owned()).or_default();
        collect_imports(tokens, path.iter().count(), used);
        used.remove(module);
    }
    imports
}

/// Adds each name that follows the crate's root in a path. `depth` is how many `super`s lead to that root.
/// It reads tokens, not syntax, so that it sees the paths within macro calls too.
fn collect_imports(stream: TokenStream, depth: usize, used: &mut BTreeSet<String>) {
    let mut tokens = Vec::from_iter(stream);
    tokens.retain(|token| !is(token, ":"));
    let mut supers = 0;
    for (index, token) in tokens.iter().enumerate() {
        supers = if is(token, "super") { supers + 1 } else { 0 };
        if is(token, "crate") || supers == depth {
            used.extend(tokens.get(index + 1).map(first_names).unwrap_or_default());
        }
        let is_test_module = index > 0 && is(&tokens[index - 1], "tests");
        if let TokenTree::Group(group) = token
            && !is_test_module
        {
            collect_imports(group.stream(), depth, used);
        }
    }
}

/// Gives `a` for `a`, and `a` and `c` for `{a::b, c}`.
fn first_names(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(group) = token else {
        return vec![token.to_string()];
    };
    let tokens = Vec::from_iter(group.stream());
    let paths = tokens.split(|token| is(token, ","));
    paths
        .filter_map(<[_]>::first)
        .map(ToString::to_string)
        .collect()
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(name) => name == text,
        TokenTree::Punct(mark) => text.starts_with(mark.as_char()),
        TokenTree::Group(_) | TokenTree::Literal(_) => false,
    }
}

fn blocking_functions(file: &Path) -> Vec<String> {
    let syntax = syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap();
    let mut functions = Vec::new();
    for item in syntax.items {
        match item {
            Item::Fn(function) => functions.push((function.vis, function.attrs, function.sig)),
            Item::Impl(block) => {
                for member in block.items {
                    if let ImplItem::Fn(method) = member {
                        functions.push((method.vis, method.attrs, method.sig));
                    }
                }
            }
            _ => {}
        }
    }
    let mut names = Vec::new();
    for (visibility, attributes, signature) in functions {
        if matches!(visibility, Visibility::Public(_)) && attributes.iter().any(says_it_blocks) {
            names.push(signature.ident.to_string());
        }
    }
    names
}

fn says_it_blocks(attribute: &syn::Attribute) -> bool {
    if let syn::Meta::NameValue(doc) = &attribute.meta
        && let syn::Expr::Lit(text) = &doc.value
        && let syn::Lit::Str(text) = &text.lit
    {
        return text.value().contains("Blocks");
    }
    false
}
