//! Logins in a file: Playwright's storage state, or a `cookies.txt`. No error here quotes the file.

mod cookies_txt;
mod storage_state;

use std::{fs::File, io::Read, path::Path};

use tabmux_base::{
    problem::{Problem, Result},
    refusal,
};

use crate::login_data::LoginData;

const LARGEST_FILE: u64 = 64 << 20;
const FORMATS: &str = "--from takes Playwright's storage state, from context.storageState({ path }), or a Netscape cookies.txt.";

/// What is wrong with a file, and where.
#[derive(Debug, PartialEq)]
struct Fault {
    line: usize,
    why: String,
}

pub(crate) fn read(path: &Path) -> Result<LoginData> {
    let name = path.display();
    let mut bytes = Vec::new();
    let reading =
        File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match reading {
        Err(error) if refusal::is_refusal(&error) => return Err(refusal::of_folder(path)),
        Err(error) => {
            return Err(Problem::invalid(
                format!("cannot read {name}: {error}"),
                "Check the path.",
            ));
        }
        Ok(length) if length as u64 > LARGEST_FILE => {
            return Err(Problem::invalid(
                format!("{name} is over {} MB", LARGEST_FILE >> 20),
                "Export only the sites that are needed.",
            ));
        }
        Ok(_) => {}
    }
    parse(&bytes).map_err(|Fault { line, why }| {
        Problem::invalid(format!("{name}, line {line}: {why}"), FORMATS)
    })
}

fn parse(bytes: &[u8]) -> Result<LoginData, Fault> {
    // This follows a byte order mark, which Notepad and PowerShell write.
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let start = text.trim_start();
    // A cookie of an IPv6 address starts with a bracket too.
    let is_list = start
        .strip_prefix('[')
        .is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
    let fault_at_start = |why: &str| Fault {
        line: 1 + text[..text.len() - start.len()].matches('\n').count(),
        why: why.to_owned(),
    };
    let mut data = if start.is_empty() {
        return Err(fault_at_start("the file is empty"));
    } else if is_list {
        return Err(fault_at_start(
            "it is a JSON list, as some extensions export cookies; have yours export them in the Netscape format",
        ));
    } else if start.starts_with('{') {
        storage_state::parse(&text)?
    } else {
        LoginData::new(cookies_txt::parse(&text)?, Vec::new())
    };
    data.cookies.skip_garbled();
    Ok(data)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    const SECRET: &str = "s3cret";

    /// A cookie's domain, name, value and expiry.
    type Plain = (String, String, String, u32);

    fn cookies() -> impl Strategy<Value = Vec<Plain>> {
        let value = "([!-~é]([ -~é]{0,8}[!-~é])?)?";
        prop::collection::vec(
            ("\\.?[a-c]\\.test", "[a-z_]{1,5}", value, 1..u32::MAX),
            1..4,
        )
    }

    fn as_state(cookies: &[Plain]) -> String {
        let mut list = Vec::new();
        for (domain, name, value, expires) in cookies {
            list.push(json!({"name": name, "value": value, "domain": domain, "path": "/", "expires": expires}));
        }
        format!("{:#}\n", json!({"cookies": list, "origins": []}))
    }

    fn as_txt(cookies: &[Plain]) -> String {
        let mut text = "# Netscape HTTP Cookie File\n".to_owned();
        for (domain, name, value, expires) in cookies {
            let shares = if domain.starts_with('.') {
                "TRUE"
            } else {
                "FALSE"
            };
            text += &format!("{domain}\t{shares}\t/\tFALSE\t{expires}\t{name}\t{value}\n");
        }
        text
    }

    fn as_people_save_it(text: &str) -> Vec<Vec<u8>> {
        let utf16 = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let trimmed: Vec<_> = text.lines().map(str::trim_end).collect();
        let texts = [
            text.to_owned(),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            text.replace('\n', " \n\n  "),
            text.replace('\t', "    "),
            text.replace("\"value\": \"", "\"value\": \" "),
            trimmed.join("\n"),
            format!("\u{feff}\n{text}"),
        ];
        texts
            .map(String::into_bytes)
            .into_iter()
            .chain([utf16])
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..Default::default() })]

        #[test]
        fn both_formats_give_the_same_cookies_however_they_were_saved(cookies in cookies()) {
            for text in [as_state(&cookies), as_txt(&cookies)] {
                for bytes in as_people_save_it(&text) {
                    let mut read = Vec::new();
                    for cookie in parse(&bytes).unwrap().cookies.cookies {
                        read.push((cookie.domain, cookie.name, cookie.value, cookie.expires as u32));
                    }
                    prop_assert_eq!(&read, &cookies);
                }
            }
        }

        #[test]
        fn a_damaged_file_gives_a_line_of_its_own_and_no_value(
            is_state in any::<bool>(),
            place in any::<prop::sample::Index>(),
            removed in 0..12usize,
            inserted in prop_oneof!["[\t\n\",:{}\\[\\]]{0,2}", Just(format!("\"{SECRET}\"")), Just(SECRET.to_owned())],
        ) {
            let cookies = vec![("a.test".to_owned(), "id".to_owned(), SECRET.to_owned(), 1); 2];
            let mut text = if is_state { as_state(&cookies) } else { as_txt(&cookies) };
            let start = place.index(text.len());
            text.replace_range(start..text.len().min(start + removed), &inserted);
            if let Err(fault) = parse(text.as_bytes()) {
                prop_assert!((1..=text.split('\n').count()).contains(&fault.line));
                prop_assert!(!fault.why.contains(SECRET), "{}", fault.why);
            }
        }
    }
}
