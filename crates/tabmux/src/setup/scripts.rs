//! The small scripts by which other programs run tabmux in this home.

use std::path::{Path, PathBuf};

use tabmux_base::home::{Home, variable};
use tabmux_guard::quote;
use tabmux_os::Os;

/// A script that runs `program` in this home, with `args` and then its own.
pub fn script(os: Os, home: &Home, program: &Path, args: &str) -> String {
    let variables = variables(home).into_iter();
    let program = program.to_string_lossy();
    if os == Os::Windows {
        let sets: String = variables
            .map(|(name, value)| format!("set \"{name}={}\"\r\n", value.replace('%', "%%")))
            .collect();
        return format!(
            "@echo off\r\nchcp 65001 >nul\r\n{sets}\"{}\" {args} %*\r\n",
            program.replace('%', "%%")
        );
    }
    let exports: String = variables
        .map(|(name, value)| format!("export {name}={}\n", quote(&value)))
        .collect();
    format!(
        "#!/bin/sh\n{exports}exec {} {args} \"$@\"\n",
        quote(&program)
    )
}

/// Where that script goes.
pub fn script_path(os: Os, home: &Home, name: &str) -> PathBuf {
    home.dir
        .join("bin")
        .join(name)
        .with_extension(if os == Os::Windows { "cmd" } else { "" })
}

/// The variables by which another program's child finds this home.
pub fn variables(home: &Home) -> Vec<(&'static str, String)> {
    let mut set = Vec::new();
    for (name, path) in [
        ("TABMUX_HOME", &home.dir),
        ("TABMUX_CONFIG", &home.config_file),
    ] {
        if variable(name).is_some() {
            set.push((name, path.to_string_lossy().into_owned()));
        }
    }
    set
}
