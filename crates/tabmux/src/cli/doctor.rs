//! `tabmux doctor`

use tabmux_base::{
    home::Home,
    problem::{Problem, Result},
};

use super::output::{self, count, printable, say, word};
use crate::doctor::{Check, Doctor, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// Also open a test page in each browser, and click on it
    #[arg(long)]
    deep: bool,
    /// Bring the parts that have been set up up to date, and start the daemon
    #[arg(long)]
    fix: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let mut doctor = Doctor {
        home,
        fix: args.fix,
        checks: Vec::new(),
    };
    doctor.examine(args.deep).await?;
    let failed = doctor
        .checks
        .iter()
        .filter(|check| check.status == Verdict::Fail)
        .count();
    if args.json {
        output::json(&serde_json::json!({"ok": failed == 0, "checks": doctor.checks}));
    } else {
        for check in &doctor.checks {
            print(check);
        }
    }
    if failed == 0 {
        Ok(())
    } else {
        Err(Problem::invalid(
            format!("{} failed", count(failed, "check")),
            "Each has its remedy beside it.",
        ))
    }
}

fn print(check: &Check) {
    const INDENT: &str = "       ";
    let lines: Vec<_> = check.detail.lines().map(printable).collect();
    let detail = lines.join(&format!("\n{INDENT}"));
    say(format!(
        "{:5}  {}: {detail}",
        word(&check.status),
        check.name
    ));
    if let Some(remedy) = &check.remedy {
        for line in remedy.lines() {
            say(format!("{INDENT}{}", printable(line)));
        }
    }
}
