//! `tabmux doctor`

use tabmux_base::{
    home::Home,
    problem::{Problem, Result},
};

use super::output::{self, count, printable, say, word};
use crate::doctor::{Doctor, Verdict};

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
    }
    for check in doctor.checks.iter().filter(|_| !args.json) {
        let detail: Vec<_> = check.detail.lines().map(printable).collect();
        say(format!(
            "{:5}  {}: {}",
            word(&check.status),
            check.name,
            detail.join("\n       ")
        ));
        for line in check.remedy.iter().flat_map(|remedy| remedy.lines()) {
            say(format!("       {}", printable(line)));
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
