//! The rules, as tables. None of this needs a daemon or a Chrome.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use tabmux_api::types::{BrowserKind, Grant, LeaseRequest};
use tabmux_base::config::Config;

use super::{
    access::{BrowserFacts, Rights},
    *,
};

const NEW: BrowserFacts = BrowserFacts {
    planned: None,
    has_profile: false,
    is_persons: false,
};
const KEPT: BrowserFacts = BrowserFacts {
    planned: None,
    has_profile: true,
    is_persons: true,
};

fn local() -> Rights {
    Rights {
        principal: Principal::Local,
        grant: None,
    }
}

fn admin() -> Rights {
    Rights {
        principal: Principal::Admin,
        grant: None,
    }
}

fn granted(principal: Principal, grant: Value) -> Rights {
    let grant: Grant = serde_json::from_value(grant).unwrap();
    Rights {
        principal,
        grant: Some(grant),
    }
}

fn token(grant: Value) -> Rights {
    granted(Principal::Token("ci".parse().unwrap()), grant)
}

fn link() -> Rights {
    granted(Principal::Link("box".to_owned()), json!({}))
}

fn no_auth() -> Rights {
    granted(Principal::Open, json!({"browsers": ["*"]}))
}

fn launch(flags: &[&str]) -> Value {
    json!({"launch": {"flags": flags, "urls": [], "profile_files": {"Local State": "{}"}, "below": []}})
}

fn request(mut options: Value) -> LeaseRequest {
    options["session"] = json!("s");
    serde_json::from_value(options).unwrap()
}

fn try_resolve(
    options: Value,
    rights: &Rights,
    browser: BrowserFacts,
    run: Option<EnclosingRun>,
) -> Result<AllowedRequest> {
    let config = Config::default();
    let facts = Facts {
        config: &config,
        browser,
        owner_is_alive: true,
        run,
    };
    resolve(request(options), rights, &facts)
}

/// What the local user gets for these options.
pub fn allowed(options: Value) -> AllowedRequest {
    try_resolve(options, &local(), NEW, None).unwrap()
}

#[test]
fn the_jar_follows_from_the_options_and_from_who_asks() {
    let any_browser = || token(json!({"browsers": ["*"]}));
    let being_kept = BrowserFacts {
        planned: Some(BrowserKind::Kept),
        ..NEW
    };
    let cases = [
        (json!({}), local(), NEW, Jar::Shared),
        (json!({"only": ["a.test"]}), local(), NEW, Jar::Private),
        (json!({"expose": [3000]}), local(), NEW, Jar::Private),
        (json!({"sites": ["a.test"]}), local(), NEW, Jar::Private),
        (
            json!({"sites": ["a.test"], "jar": "shared"}),
            local(),
            NEW,
            Jar::Shared,
        ),
        (
            json!({"sites": ["a.test"], "account": "work"}),
            local(),
            NEW,
            Jar::Shared,
        ),
        (
            json!({"sites": ["a.test"], "browser": "work"}),
            local(),
            KEPT,
            Jar::Shared,
        ),
        (
            json!({"sites": ["a.test"], "browser": "work"}),
            local(),
            being_kept,
            Jar::Shared,
        ),
        (
            json!({"only": ["a.test"], "browser": "work"}),
            local(),
            KEPT,
            Jar::Private,
        ),
        (launch(&[]), local(), NEW, Jar::Private),
        (json!({}), admin(), NEW, Jar::Shared),
        (json!({}), token(json!({})), NEW, Jar::Private),
        (json!({"jar": "shared"}), any_browser(), NEW, Jar::Shared),
        (json!({"browser": "work"}), any_browser(), KEPT, Jar::Shared),
        (
            json!({"browser": "mine"}),
            token(json!({"mine": true})),
            NEW,
            Jar::Shared,
        ),
        (
            json!({"browser": "new", "jar": "shared"}),
            no_auth(),
            NEW,
            Jar::Private,
        ),
    ];
    for (options, rights, browser, jar) in cases {
        let allowed = try_resolve(options.clone(), &rights, browser, None).unwrap();
        assert_eq!(
            allowed.spec.settings.jar, jar,
            "{options} by {}",
            rights.principal
        );
    }
}

#[test]
fn a_default_jar_holds_in_throwaways_and_an_mcp_lease_over_a_link_has_its_sides_localhost() {
    let mcp = |mut options: Value| {
        options["kind"] = json!("mcp");
        options
    };
    let cases = [
        (Jar::Private, json!({}), local(), NEW, "Private"),
        (
            Jar::Private,
            json!({"kind": "run"}),
            local(),
            NEW,
            "Private",
        ),
        (
            Jar::Private,
            json!({"jar": "shared"}),
            local(),
            NEW,
            "Shared",
        ),
        (
            Jar::Private,
            json!({"browser": "work"}),
            local(),
            KEPT,
            "Shared",
        ),
        (
            Jar::Private,
            json!({"browser": "mine"}),
            local(),
            NEW,
            "Shared",
        ),
        (
            Jar::Private,
            json!({"account": "a"}),
            local(),
            NEW,
            "Shared",
        ),
        (Jar::Shared, mcp(json!({})), local(), NEW, "Private"),
        (
            Jar::Shared,
            mcp(json!({"browser": "work"})),
            local(),
            KEPT,
            "Shared",
        ),
        (
            Jar::Shared,
            mcp(json!({})),
            token(json!({})),
            NEW,
            "Private",
        ),
        (
            Jar::Shared,
            mcp(json!({})),
            link(),
            NEW,
            "Private, all ports",
        ),
        (
            Jar::Shared,
            mcp(json!({"only": ["localhost"]})),
            link(),
            NEW,
            "Private, all ports",
        ),
        (
            Jar::Shared,
            mcp(json!({"only": ["a.com"]})),
            link(),
            NEW,
            "Private",
        ),
        (
            Jar::Shared,
            mcp(json!({"expose": [3000]})),
            link(),
            NEW,
            "Private",
        ),
        (Jar::Shared, json!({}), link(), NEW, "Private"),
    ];
    for (default_jar, options, rights, browser, expected) in cases {
        let facts = Facts {
            config: &Config {
                default_jar,
                ..Config::default()
            },
            browser,
            owner_is_alive: true,
            run: None,
        };
        let settings = resolve(request(options.clone()), &rights, &facts)
            .unwrap()
            .spec
            .settings;
        let ports = if settings.expose_all {
            ", all ports"
        } else {
            ""
        };
        assert_eq!(format!("{:?}{ports}", settings.jar), expected, "{options}");
    }
}

#[test]
fn only_an_mcp_lease_chooses_its_secret_and_that_is_as_long_as_any() {
    let secret = "0123456789abcdef".repeat(2);
    for (kind, secret, is_allowed) in [
        ("mcp", &*secret, true),
        ("up", &secret, false),
        ("mcp", "abc", false),
    ] {
        let outcome = try_resolve(json!({"kind": kind, "secret": secret}), &local(), NEW, None);
        assert_eq!(outcome.is_ok(), is_allowed, "{kind} {secret}");
    }
}

#[test]
fn options_that_cannot_go_together_or_are_too_large_are_refused() {
    let many_sites: Vec<_> = (0..=MOST_SITES)
        .map(|index| format!("s{index}.test"))
        .collect();
    let cases = [
        (
            json!({"only": ["a.test"], "jar": "shared"}),
            "--only cannot go with --shared",
        ),
        (
            json!({"expose": [1], "jar": "shared"}),
            "--expose cannot go with --shared",
        ),
        (
            json!({"account": "a", "only": ["a.test"]}),
            "--account cannot go with --only",
        ),
        (
            json!({"account": "a", "jar": "private"}),
            "--account cannot go with --private",
        ),
        (json!({"account": "a", "browser": "b"}), "its own throwaway"),
        (json!({"browser": "acct-a"}), "for accounts' browsers"),
        (json!({"keep": true}), "--keep needs a browser name"),
        (json!({"claim": "x"}), "tab of your everyday Chrome"),
        (
            json!({"browser": "mine", "claim": " "}),
            "would match any tab",
        ),
        (
            json!({"browser": "mine", "jar": "private"}),
            "--private is not possible",
        ),
        (
            json!({"browser": "mine:work", "only": ["a.test"]}),
            "--only is not possible",
        ),
        (
            json!({"browser": "mine", "sites": ["a.test"]}),
            "--sites is not possible",
        ),
        (
            json!({"browser": "mine", "headless": true}),
            "--headless is not possible",
        ),
        (json!({"purpose": "x".repeat(501)}), "--purpose is over 500"),
        (json!({"only": many_sites}), "more than 200"),
        (launch(&["--lang=de"; 1001]), "more than 1000 arguments"),
        (launch(&["--remote-debugging-port=1"]), "tabmux's to choose"),
    ];
    for (options, cause) in cases {
        let problem = try_resolve(options, &local(), NEW, None).unwrap_err();
        assert!(problem.error.contains(cause), "{cause}: {problem}");
    }
}

#[test]
fn a_remote_caller_gets_only_what_is_granted() {
    let plain = || token(json!({}));
    let with_site = || token(json!({"sites": ["a.test"], "browsers": ["ci-*"]}));
    let fenced = || token(json!({"only": ["a.test"], "browsers": ["*"]}));
    let from = |source: &str| json!({"sites": ["www.a.test"], "from": source});
    let cases = [
        (
            json!({"jar": "shared"}),
            plain(),
            NEW,
            Some("browser default is not granted"),
        ),
        (
            json!({"browser": "work"}),
            with_site(),
            NEW,
            Some("browser work is not granted"),
        ),
        (json!({"browser": "CI-1"}), with_site(), NEW, None),
        (
            json!({"browser": "mine"}),
            no_auth(),
            NEW,
            Some("browser mine is not granted"),
        ),
        (
            json!({"browser": "mine", "claim": "x"}),
            token(json!({"mine": true})),
            NEW,
            Some("--claim is not granted"),
        ),
        (
            json!({"browser": "mine", "claim": "x"}),
            token(json!({"claim": true})),
            NEW,
            None,
        ),
        (
            json!({"account": "a"}),
            plain(),
            NEW,
            Some("--account is not granted"),
        ),
        (
            json!({"sites": ["b.test"]}),
            with_site(),
            NEW,
            Some("login of b.test is not granted"),
        ),
        (from("browser:ci-1"), with_site(), NEW, None),
        (
            from("browser:work"),
            with_site(),
            NEW,
            Some("browser work is not granted"),
        ),
        (
            from("mine"),
            with_site(),
            NEW,
            Some("browser mine is not granted"),
        ),
        (
            from("ci-1"),
            with_site(),
            NEW,
            Some("cannot choose a profile"),
        ),
        (
            from("/home/u/profile"),
            with_site(),
            NEW,
            Some("cannot choose a profile"),
        ),
        (json!({"only": ["www.a.test"]}), fenced(), NEW, None),
        (
            json!({"only": ["a.test", "b.test"]}),
            fenced(),
            NEW,
            Some("out of the fence"),
        ),
        (
            json!({"kind": "named", "browser": "b"}),
            fenced(),
            NEW,
            Some("out of the fence"),
        ),
        (json!({"port": 0}), admin(), NEW, Some("need a link")),
        (json!({"port": 0, "expose": [3000]}), link(), NEW, None),
        (
            launch(&["--renderer-cmd-prefix=x"]),
            admin(),
            NEW,
            Some("may not be given"),
        ),
        (launch(&[]), no_auth(), NEW, Some("needs a token")),
        (json!({}), no_auth(), NEW, Some("needs a token")),
        (
            json!({"browser": "work"}),
            no_auth(),
            KEPT,
            Some("needs a token"),
        ),
    ];
    for (options, rights, browser, cause) in cases {
        let outcome = try_resolve(options.clone(), &rights, browser, None);
        match (outcome, cause) {
            (Ok(_), None) => {}
            (Err(problem), Some(cause)) => {
                assert!(problem.error.contains(cause), "{options}: {problem}")
            }
            (outcome, _) => panic!("{options} by {}: {outcome:?}", rights.principal),
        }
    }
}

#[test]
fn what_speaks_of_a_remote_callers_machine_is_taken_out() {
    let mut options = launch(&[]);
    options["config_file"] = json!("/other.toml");
    options["working_dir"] = json!("/project");
    options["env"] = json!({"PATH": "/other"});
    options["chrome_env"] = json!({"LD_LIBRARY_PATH": "/other"});
    options["owner"] = json!({"pid": 1, "started": 1});

    let remote = try_resolve(options.clone(), &admin(), NEW, None).unwrap();
    let browser = &remote.browser_options;
    assert!(
        browser.config_file.is_none()
            && browser.desktop.is_empty()
            && browser.chrome_env.is_empty()
    );
    assert!(browser.launch.as_ref().unwrap().profile_files.is_empty());
    assert!(
        remote.spec.config_file.is_none()
            && remote.spec.owner.is_none()
            && remote.spec.working_dir.is_none()
    );
    assert!(
        remote.spec.idle_minutes.is_some(),
        "nothing else would end it"
    );

    let linked = try_resolve(options, &link(), NEW, None).unwrap();
    assert!(
        linked.spec.owner.is_some()
            && linked.spec.working_dir.is_some()
            && linked.spec.idle_minutes.is_none()
    );
}

#[test]
fn a_launch_has_the_fence_of_its_run_and_cannot_map_its_way_out() {
    let spec = allowed(json!({"kind": "run", "label": "tests", "only": ["a.test"]})).spec;
    assert!(spec.is_confined(&[]));
    let run = EnclosingRun {
        id: 1,
        browser: Name::default_browser(),
        spec,
        logins: Vec::new(),
    };
    let below_run = |flags: &[&str]| try_resolve(launch(flags), &local(), NEW, Some(run.clone()));

    let launched = below_run(&["--host-resolver-rules=MAP * ~NOTFOUND"])
        .unwrap()
        .spec;
    assert_eq!(
        launched.settings,
        LeaseSettings {
            kind: LeaseKind::Launch,
            ..run.spec.settings.clone()
        }
    );
    let fence = launched.terms(1).fence.unwrap();
    assert!((fence.objection)("b.test").is_some() && (fence.objection)("a.test").is_none());
    assert!(below_run(&["--host-resolver-rules=EXCLUDE x, map a.test b.test"]).is_err());
}

#[test]
fn a_chrome_of_its_own_goes_with_no_option_that_shares() {
    for sharing in [
        json!({"own": true, "browser": "work"}),
        json!({"own": true, "jar": "shared"}),
        json!({"own": true, "account": "work"}),
    ] {
        let problem = try_resolve(sharing.clone(), &local(), NEW, None).unwrap_err();
        assert!(problem.error.contains("--own cannot go with"), "{sharing}");
    }
}

#[test]
fn only_a_local_launch_chooses_its_program_its_profile_and_unchecked_first_tabs() {
    let own_launch = |more: Value| {
        let mut options = launch(&[]);
        options["own"] = json!(true);
        options["launch"]["urls"] = json!(["file:///etc/passwd"]);
        options["launch"]["executable"] = json!("/bin/sh");
        options["launch"]["profile"] = more["profile"].clone();
        options["only"] = more.get("only").cloned().unwrap_or(json!([]));
        options["working_dir"] = json!("/far");
        options
    };
    let browser_for = |more: Value, rights: &Rights| {
        try_resolve(own_launch(more), rights, NEW, None).map(|allowed| allowed.browser_options)
    };

    let here = browser_for(json!({"profile": "/p"}), &local()).unwrap();
    let here = here.launch.unwrap();
    assert!(here.executable.is_some() && here.profile.is_some());
    assert_eq!(here.flags, ["file:///etc/passwd"]);

    let fenced = browser_for(json!({"only": ["a.test"]}), &local()).unwrap();
    assert_eq!(fenced.launch.unwrap().flags, ["--no-startup-window"]);

    for rights in [link(), token(json!({})), admin()] {
        assert!(browser_for(json!({"profile": "/p"}), &rights).is_err());
        let remote = browser_for(json!({}), &rights).unwrap();
        let own = remote.own.unwrap();
        assert!(!own.is_local && own.working_dir.is_none());
        let launch = remote.launch.unwrap();
        assert!(launch.executable.is_none());
        assert_eq!(launch.flags, ["--no-startup-window"]);
    }
}

#[test]
fn a_later_request_changes_only_what_can_change() {
    let cases = [
        (json!({"jar": "private"}), json!({}), None),
        (
            json!({"only": ["a.test", "b.test"]}),
            json!({"only": ["b.test", "a.test"]}),
            None,
        ),
        (
            json!({"jar": "private"}),
            json!({"jar": "shared"}),
            Some("with a private jar"),
        ),
        (
            json!({}),
            json!({"sites": ["a.test"]}),
            Some("copies only with --shared"),
        ),
        (
            json!({"jar": "private"}),
            json!({"only": ["a.test"]}),
            Some("with no fence"),
        ),
        (
            json!({"only": ["a.test"]}),
            json!({"only": ["b.test"]}),
            Some("with the fence --only a.test"),
        ),
    ];
    for (first, later, conflict) in cases {
        let standing = allowed(first).spec;
        match (standing.renewed(&allowed(later.clone())), conflict) {
            (Ok(renewed), None) => assert_eq!(renewed.settings, standing.settings),
            (Err(problem), Some(cause)) => assert!(problem.error.contains(cause), "{problem}"),
            (outcome, _) => panic!("{later}: {outcome:?}"),
        }
    }
    let standing = allowed(json!({"purpose": "old", "origin": "pane"})).spec;
    let renewed = standing
        .renewed(&allowed(json!({"purpose": "new"})))
        .unwrap()
        .settings;
    assert_eq!(
        json!([renewed.purpose, renewed.origin]),
        json!(["new", "pane"])
    );
}

#[test]
fn mine_is_refused_while_the_site_rules_are_in_doubt() {
    let (config, _) =
        Config::parse("denied_site = ['bank.test']", "/config.toml".as_ref()).unwrap();
    let facts = Facts {
        config: &config,
        browser: NEW,
        owner_is_alive: true,
        run: None,
    };
    assert!(resolve(request(json!({})), &local(), &facts).is_ok());
    assert!(resolve(request(json!({"browser": "mine"})), &local(), &facts).is_err());
}

fn any_options() -> impl Strategy<Value = Value> {
    let choices = vec![
        json!({"kind": "run"}),
        json!({"kind": "named"}),
        json!({"browser": "work"}),
        json!({"browser": "mine"}),
        json!({"keep": true}),
        json!({"jar": "shared"}),
        json!({"jar": "private"}),
        json!({"only": ["www.a.test"]}),
        json!({"only": ["b.test"]}),
        json!({"sites": ["a.test"]}),
        json!({"account": "a"}),
        json!({"claim": "x"}),
        launch(&[]),
    ];
    prop::sample::subsequence(choices, 0..4).prop_map(|parts| {
        let members = parts
            .into_iter()
            .flat_map(|part| part.as_object().unwrap().clone());
        Value::Object(members.collect())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 2000, ..Default::default() })]

    #[test]
    fn no_mix_of_options_leads_a_fenced_token_out(options in any_options(), has_profile: bool) {
        let rights = token(json!({"only": ["a.test"], "sites": ["a.test"], "browsers": ["*"], "claim": true}));
        if let Ok(allowed) = try_resolve(options, &rights, BrowserFacts { has_profile, ..NEW }, None) {
            let terms = allowed.spec.terms(1);
            prop_assert!(terms.jar == Jar::Private && !terms.local && allowed.browser.profile_of_mine().is_none());
            prop_assert!((terms.fence.unwrap().objection)("b.test").is_some());
        }
    }

    #[test]
    fn no_mix_of_options_gives_a_plain_token_more_than_a_private_jar(options in any_options()) {
        if let Ok(allowed) = try_resolve(options, &token(json!({})), NEW, None) {
            prop_assert!(allowed.spec.settings.jar == Jar::Private && allowed.sites.is_empty());
            prop_assert!(allowed.browser.is("default") && allowed.browser_options.account.is_none());
        }
    }
}
