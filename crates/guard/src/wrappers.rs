//! Programs that only run another one, and programs whose arguments are only data.

use crate::{browsers::bare_name, shell::Word};

/// Each with its options that take a value, and the number of its own operands.
#[rustfmt::skip]
const WRAPPERS: [(&str, &str, usize); 40] = [
    ("env", "-u -C", 0), ("sudo", "-u -g", 0), ("doas", "-u", 0), ("nohup", "", 0), ("setsid", "", 0), ("time", "-f -o", 0),
    ("nice", "-n", 0), ("ionice", "-c -n", 0), ("exec", "-a", 0), ("command", "", 0), ("stdbuf", "", 0),
    ("caffeinate", "-t", 0), ("timeout", "-s -k", 1), ("gtimeout", "-s -k", 1), ("flock", "-w", 1), ("taskset", "", 1),
    ("xvfb-run", "-s -n -f -e -w --server-args", 0), ("dbus-run-session", "", 0), ("cross-env", "", 0), ("dotenv", "-e", 0),
    ("npx", "-p --package", 0), ("bunx", "-p", 0), ("pnpx", "", 0), ("uvx", "--with --from -p --python", 0),
    ("uv run", "--with -w -p --python --project --extra --group --env-file", 0), ("poetry run", "", 0), ("pipenv run", "", 0),
    ("pdm run", "", 0), ("hatch run", "", 0), ("pipx run", "--spec", 0), ("conda run", "-n -p", 0), ("bundle exec", "", 0),
    ("cmd /c", "", 0), ("start", "", 0), ("start-process", "", 0), ("watch", "-n", 0), ("hyperfine", "-w -r --warmup --runs", 0),
    ("xargs", "-I -n -P -L -d -a -s -E --max-procs", 0), ("parallel", "-j --jobs -n -N -P --colsep --joblog --delay", 0),
    ("tabmux run", "--session --label --purpose --origin --owner --hold --wait --browser --account --sites --from --only", 0),
];

/// They search, print, edit or send their arguments, or run them where we cannot see.
#[rustfmt::skip]
const READERS: [&str; 52] = [
    "echo", "printf", "cat", "tee", "grep", "egrep", "rg", "ag", "ack", "sed", "awk", "jq", "git", "gh", "ls", "find", "fd",
    "head", "tail", "less", "which", "whereis", "type", "man", "pgrep", "pkill", "killall", "ps", "test", "[", "[[", "for",
    "export", "alias", "join", "curl", "wget", "ssh", "docker", "podman", "kubectl", "apt", "apt-get", "brew", "pip", "tabmux",
    "write-host", "write-output", "select-string", "findstr", "get-process", "get-command",
];

pub(crate) fn is_reader(program: &str) -> bool {
    READERS.contains(&program)
}

/// The words from the first that is no option on. Those in `valued` take the next word too.
pub(crate) fn operands<'a>(mut words: &'a [Word], valued: &str) -> &'a [Word] {
    while let [option, rest @ ..] = words
        && option.text.starts_with('-')
        && option.text != "-"
    {
        words = rest
            .get(usize::from(valued.split(' ').any(|name| name == option.text))..)
            .unwrap_or_default();
        if option.text == "--" {
            break;
        }
    }
    words
}

/// The value of an option, written as `-j4`, `-j 4`, `--jobs=4` or `--jobs 4`.
pub(crate) fn option<'a>(words: &'a [Word], names: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().rev().find_map(|(index, word)| {
        names
            .iter()
            .find_map(|name| match word.text.strip_prefix(name)? {
                "" => Some(words.get(index + 1).map_or("", |next| next.text.as_str())),
                rest => rest
                    .strip_prefix('=')
                    .or(Some(rest).filter(|_| name.len() == 2)),
            })
    })
}

pub(crate) fn has(words: &[Word], names: &[&str]) -> bool {
    words.iter().any(|word| {
        names
            .iter()
            .any(|name| word.text.eq_ignore_ascii_case(name))
    })
}

pub(crate) fn assignment(word: &Word) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    word.text.split_once('=').filter(|(name, _)| is_name(name))
}

/// If the command is a wrapper: its name, its own arguments, and the command that it runs.
pub(crate) fn unwrap<'a>(
    program: &str,
    words: &'a [Word],
) -> Option<(&'static str, &'a [Word], &'a [Word])> {
    let second = words
        .get(1)
        .map(|word| bare_name(&word.text))
        .unwrap_or_default();
    let is_it = |name: &str| match name.split_once(' ') {
        Some((first, verb)) => first == program && verb.trim_start_matches('/') == second,
        None => name == program,
    };
    let (name, valued, skipped) = WRAPPERS.into_iter().find(|(name, ..)| is_it(name))?;
    let args = &words[name.split(' ').count()..];
    let inner = operands(args, valued).get(skipped..).unwrap_or_default();
    Some((name, &args[..args.len() - inner.len()], inner))
}
