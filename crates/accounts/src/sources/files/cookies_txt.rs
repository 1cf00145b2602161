//! Netscape's `cookies.txt`, as curl, wget, Python, yt-dlp and the browsers' extensions write it.

use tabmux_logins::Cookie;
use url::Host;

use super::Fault;

/// curl writes this before the domain. To older readers the line is then a comment.
const HTTP_ONLY: &str = "#HttpOnly_";
const FIELD_COUNT: usize = 7;
/// Some tools write milliseconds or microseconds. Chrome cuts any such time to 400 days, but refuses one past the year 9999.
const LATEST_EXPIRY: f64 = 1e11;

pub(super) fn parse(text: &str) -> Result<Vec<Cookie>, Fault> {
    let mut cookies = Vec::new();
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
        let line = line.trim();
        let marked = line.split_at_checked(HTTP_ONLY.len());
        let unmarked = marked.filter(|(mark, _)| mark.eq_ignore_ascii_case(HTTP_ONLY));
        let (line, http_only) = match unmarked {
            Some((_, rest)) => (rest, true),
            None if line.is_empty() || line.starts_with('#') => continue,
            None => (line, false),
        };
        let cookie = parse_line(line).map_err(|why| Fault {
            line: index + 1,
            why: why.to_owned(),
        })?;
        cookies.push(Cookie {
            http_only,
            ..cookie
        });
    }
    Ok(cookies)
}

fn parse_line(line: &str) -> Result<Cookie, &'static str> {
    let mut fields = split_fields(line);
    // An editor trims the tab before an empty value.
    if fields.len() == FIELD_COUNT - 1 {
        fields.push("");
    }
    let [domain, shares, path, secure, expiry, name, value] = fields[..] else {
        return Err(
            "it does not have a cookie's seven fields: domain, subdomains, path, secure, expiry, name and value",
        );
    };
    let shares = parse_flag(shares).ok_or("its second field is neither TRUE nor FALSE")?;
    let domain = parse_domain(domain, shares).ok_or("its first field is no host name")?;
    let path = if path.is_empty() { "/" } else { path };
    let mut cookie = Cookie::plain(&domain, path, name, value);
    cookie.secure = parse_flag(secure).ok_or("its fourth field is neither TRUE nor FALSE")?;
    cookie.expires = parse_expiry(expiry).ok_or("its fifth field is no time")?;
    Ok(cookie)
}

/// A line that was pasted may have spaces where it had tabs. The value keeps any of its own.
fn split_fields(line: &str) -> Vec<&str> {
    if line.contains('\t') {
        return line.splitn(FIELD_COUNT, '\t').map(str::trim).collect();
    }
    let mut fields = Vec::new();
    let mut rest = line;
    while fields.len() < FIELD_COUNT - 1
        && let Some((field, after)) = rest.split_once(char::is_whitespace)
    {
        fields.push(field);
        rest = after.trim_start();
    }
    fields.push(rest);
    fields
}

fn parse_flag(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

fn parse_domain(text: &str, shares: bool) -> Option<String> {
    let mut host = text.trim_start_matches('.').to_ascii_lowercase();
    if host.parse::<std::net::Ipv6Addr>().is_ok() {
        host = format!("[{host}]");
    }
    // wget adds a port that is not the usual one.
    if let Some((before, port)) = host.rsplit_once(':')
        && port.parse::<u16>().is_ok()
    {
        host = before.to_owned();
    }
    // Python adds this ending to a name with no dot.
    if host == "localhost.local" {
        host = "localhost".to_owned();
    }
    match Host::parse(&host).ok()? {
        Host::Domain(name) if shares && name.contains('.') => Some(format!(".{name}")),
        host => Some(host.to_string()),
    }
}

/// A session cookie has 0, or from Python nothing.
fn parse_expiry(text: &str) -> Option<f64> {
    let seconds: f64 = if text.is_empty() {
        0.0
    } else {
        text.parse().ok()?
    };
    if !seconds.is_finite() {
        return None;
    }
    if seconds <= 0.0 {
        return Some(-1.0);
    }
    Some(seconds.min(LATEST_EXPIRY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tools_way_of_writing_is_read() {
        for (line, expected) in [
            (
                "#HttpOnly_.a.test\tTRUE\t/\tTRUE\t0\tid\tx",
                ".a.test id=x -1 true",
            ),
            (
                "A.test\ttrue\t/\tfalse\t5.5\tid\tx y",
                ".a.test id=x y 5.5 false",
            ),
            (
                "localhost:8000\tFALSE\t/\tFALSE\t0\tid\tx",
                "localhost id=x -1 false",
            ),
            (
                "localhost.local\tFALSE\t/\tFALSE\t\tid\tx",
                "localhost id=x -1 false",
            ),
            (
                ".127.0.0.1\tTRUE\t/\tFALSE\t0\tid",
                "127.0.0.1 id= -1 false",
            ),
            (
                "::1\tFALSE\t/\tFALSE\t13400000000000000\tid\tx",
                "[::1] id=x 100000000000 false",
            ),
        ] {
            let it = parse(line).unwrap().remove(0);
            let read = format!(
                "{} {}={} {} {}",
                it.domain, it.name, it.value, it.expires, it.http_only
            );
            assert_eq!(read, expected);
        }
    }

    #[test]
    fn a_fault_names_its_line_and_field() {
        for (line, cause) in [
            ("id=x; other=y", "seven fields"),
            ("a.test\t/\tFALSE\t0\tid\tx", "second field"),
            ("a.test\tTRUE\t/\tFALSE\tsoon\tid\tx", "fifth field"),
        ] {
            let fault = parse(&format!("# comment\r\n\r\n{line}")).err().unwrap();
            assert!(fault.line == 3 && fault.why.contains(cause), "{fault:?}");
        }
    }
}
