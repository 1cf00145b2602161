//! What a request wants of a source, and what it has got.

use std::collections::{BTreeMap, HashSet};

use tabmux_logins::{Cookie, Endpoint, Rules, Skip};

use crate::storage::{
    Database, MOST_BYTES, MOST_BYTES_OF_A_DATABASE, MOST_ORIGINS, OriginStorage, host_and_port,
};

/// The sites that were named, under the config's rules.
#[derive(Clone, Debug)]
pub struct Wanted {
    sites: Vec<Endpoint>,
    rules: Rules,
}

/// Cookies and storage, ready to be put into a jar.
#[derive(Default)]
pub struct LoginData {
    pub cookies: CopiedCookies,
    pub storage: Vec<OriginStorage>,
    /// What the source has, or may have, that could not be read for any site. Each is a clause.
    pub left_out: Vec<String>,
    /// Whether the source is a browser that runs, and so may know more than it has written to disk.
    pub may_be_stale: bool,
    /// The sites that have tied their session to the source's browser.
    pub device_bound: Vec<String>,
}

/// Cookies that were read, and for each that was not, its domain and why.
#[derive(Default)]
pub struct CopiedCookies {
    pub cookies: Vec<Cookie>,
    pub skipped: Vec<(String, Skip)>,
    /// Why the keyring gave no password, if one was needed.
    pub keyring_trouble: Option<String>,
}

impl Wanted {
    /// A site that the rules refuse is dropped. They may have changed since a lease was given it.
    pub fn new(sites: &[Endpoint], rules: Rules) -> Self {
        let mut sites = sites.to_vec();
        sites.retain(|endpoint| rules.objection(&endpoint.site).is_none());
        Self { sites, rules }
    }

    pub fn sites(&self) -> &[Endpoint] {
        &self.sites
    }

    /// A cookie that the rules withhold counts as wanted, so that it is reported as denied.
    pub fn has_cookie_domain(&self, domain: &str) -> bool {
        self.sites.iter().any(|named| named.site.brings(domain))
    }

    /// Whether the text has a site's name in it. This look is far quicker than parsing each of a profile's origins.
    pub(crate) fn is_mentioned_in(&self, text: &str) -> bool {
        self.sites
            .iter()
            .any(|named| text.contains(named.site.as_str()))
    }

    pub fn has_origin(&self, origin: &str) -> bool {
        let Some((host, port)) = host_and_port(origin) else {
            return false;
        };
        self.sites.iter().any(|named| named.covers(&host, port)) && !self.rules.withholds(&host)
    }

    /// Those of the origins that are wanted and within the limit, and an entry for each that is beyond it.
    pub fn choose_origins(&self, mut origins: Vec<String>) -> (Vec<String>, Vec<OriginStorage>) {
        origins.retain(|origin| self.has_origin(origin));
        // A site's own origin is shorter than its subdomains'.
        origins.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        origins.dedup();
        let mut beyond = Vec::new();
        for origin in origins.split_off(MOST_ORIGINS.min(origins.len())) {
            let why = format!("only {MOST_ORIGINS} origins are copied at once");
            beyond.push(OriginStorage::lacking(&origin, why));
        }
        (origins, beyond)
    }

    fn withholds(&self, cookie: &Cookie) -> bool {
        let key = cookie.partition_key.as_ref();
        let embedder = key.and_then(|key| key.top_level_site.rsplit('/').next());
        self.rules.withholds(&cookie.domain)
            || embedder.is_some_and(|host| self.rules.withholds(host))
    }
}

impl CopiedCookies {
    /// A file may have one cookie twice, and a jar then keeps the later.
    fn keep_last_of_each(&mut self) {
        let mut seen = HashSet::new();
        self.cookies.reverse();
        self.cookies.retain(|cookie| {
            let (domain, path, name, partition) = cookie.identity();
            seen.insert(([domain, path, name].map(String::from), partition.cloned()))
        });
        self.cookies.reverse();
    }

    pub fn skip(&mut self, why: Skip, unwanted: impl Fn(&Cookie) -> bool) {
        for cookie in self.cookies.extract_if(.., |cookie| unwanted(cookie)) {
            self.skipped.push((cookie.domain, why));
        }
    }

    /// Skips the cookies whose bytes were not text, as their decoding has marked them.
    pub(crate) fn skip_garbled(&mut self) {
        self.skip(Skip::NotText, |cookie| {
            cookie.value.contains(char::REPLACEMENT_CHARACTER)
        });
    }

    /// Among the domains that `counted` picks: how many cookies there are, and how many were skipped for each reason.
    pub fn count(&self, counted: impl Fn(&str) -> bool) -> (usize, BTreeMap<Skip, usize>) {
        let mut skipped = BTreeMap::new();
        for (_, why) in self.skipped.iter().filter(|(domain, _)| counted(domain)) {
            *skipped.entry(*why).or_default() += 1;
        }
        let copied = self.cookies.iter().filter(|cookie| counted(&cookie.domain));
        (copied.count(), skipped)
    }
}

impl LoginData {
    pub fn new(cookies: Vec<Cookie>, storage: Vec<OriginStorage>) -> Self {
        let mut data = Self {
            storage,
            ..Self::default()
        };
        data.cookies.cookies = cookies;
        data
    }

    /// Leaves only what is wanted, allowed and within the limits. Whatever was read from any source passes this.
    pub fn narrowed_to(mut self, wanted: &Wanted) -> Self {
        let now = jiff::Timestamp::now().as_second() as f64;
        let copied = &mut self.cookies;
        copied
            .cookies
            .retain(|cookie| wanted.has_cookie_domain(&cookie.domain));
        copied.keep_last_of_each();
        copied.skip(Skip::Expired, |cookie| cookie.has_expired(now));
        copied.skip(Skip::Denied, |cookie| wanted.withholds(cookie));

        let mut by_origin = merge(self.storage);
        let with_data = by_origin.values().filter(|storage| storage.has_data());
        let origins = with_data.map(|storage| storage.origin.clone()).collect();
        let (chosen, beyond) = wanted.choose_origins(origins);
        self.storage = Vec::new();
        for origin in chosen {
            self.storage.extend(by_origin.remove(&origin));
        }
        fit_into_limit(&mut self.storage);
        self.storage.extend(beyond);
        by_origin.retain(|origin, storage| wanted.has_origin(origin) && !storage.has_data());
        self.storage.extend(by_origin.into_values());
        self
    }

    /// The storage of one site's origins.
    pub fn storage_of(&self, site: &Endpoint) -> Vec<&OriginStorage> {
        let is_sites = |storage: &&OriginStorage| {
            host_and_port(&storage.origin).is_some_and(|(host, port)| site.covers(&host, port))
        };
        self.storage.iter().filter(is_sites).collect()
    }
}

fn merge(parts: Vec<OriginStorage>) -> BTreeMap<String, OriginStorage> {
    let mut by_origin = BTreeMap::new();
    for part in parts {
        let whole = by_origin
            .entry(part.origin.clone())
            .or_insert_with(|| OriginStorage::at(&part.origin));
        whole.local_storage.extend(part.local_storage);
        whole.indexed_db.extend(part.indexed_db);
        whole.left_out.extend(part.left_out);
    }
    by_origin
}

/// A login is small and a cache is large. So localStorage comes first, and then the databases from the smallest up.
pub fn fit_into_limit(origins: &mut [OriginStorage]) {
    let over_limit = format!(
        "it is past the {} MB that are copied at once",
        MOST_BYTES >> 20
    );
    let mut room = MOST_BYTES;
    let mut databases: Vec<(usize, Database)> = Vec::new();
    for (index, storage) in origins.iter_mut().enumerate() {
        if let Some(left) = room.checked_sub(storage.local_storage_bytes()) {
            room = left;
        } else {
            storage.local_storage.clear();
            storage
                .left_out
                .push(format!("its localStorage, since {over_limit}"));
        }
        for database in storage.indexed_db.drain(..) {
            databases.push((index, database));
        }
    }
    databases.sort_by_cached_key(|(_, database)| database.bytes());
    for (index, database) in databases {
        let storage = &mut origins[index];
        let name = database.name.json();
        let bytes = database.bytes();
        if bytes > MOST_BYTES_OF_A_DATABASE {
            let limit = MOST_BYTES_OF_A_DATABASE >> 20;
            storage
                .left_out
                .push(format!("the database {name} is over {limit} MB"));
        } else if bytes > room {
            storage
                .left_out
                .push(format!("the database {name}, since {over_limit}"));
        } else {
            room -= bytes;
            storage.indexed_db.push(database);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn storage(origin: &str, database_sizes: &[usize]) -> OriginStorage {
        let mut databases = Vec::new();
        for size in database_sizes {
            let store = json!({"name": "s", "records": [{"value": "x".repeat(*size)}]});
            databases.push(json!({"name": size.to_string(), "version": 1, "stores": [store]}));
        }
        let items = json!([{"name": "k", "value": "v"}]);
        let whole = json!({"origin": origin, "localStorage": items, "indexedDB": databases});
        serde_json::from_str(&whole.to_string()).unwrap()
    }

    fn narrow(storage: Vec<OriginStorage>) -> Vec<OriginStorage> {
        let rules = Rules {
            denied: vec!["bank.a.test".parse().unwrap()],
            ..Rules::default()
        };
        let sites = ["a.test", "localhost:1"].map(|site| site.parse().unwrap());
        let data = LoginData::new(Vec::new(), storage);
        data.narrowed_to(&Wanted::new(&sites, rules)).storage
    }

    #[test]
    fn storage_comes_only_from_the_named_sites_origins() {
        let origins = [
            "https://a.test",
            "http://localhost:1",
            "http://x.a.test:8080",
            "https://bank.a.test",
            "https://nota.test",
            "http://localhost:2",
        ];
        let kept = narrow(origins.map(|origin| storage(origin, &[])).into());
        let kept: Vec<_> = kept.iter().map(|storage| &storage.origin).collect();
        assert_eq!(kept, origins[..3]);
    }

    #[test]
    fn what_is_past_a_limit_is_named_and_the_smallest_is_kept() {
        const MB: usize = 1 << 20;
        let sizes = [9 * MB, 7 * MB, 7 * MB, 7 * MB, 7 * MB, 7 * MB, 10];
        let kept = narrow(vec![storage("https://a.test", &sizes)]).remove(0);
        assert_eq!((kept.local_storage.len(), kept.indexed_db.len()), (1, 5));
        assert_eq!(kept.indexed_db[0].name.json(), r#""10""#);
        assert!(kept.left_out[0].contains("32 MB") && kept.left_out[1].contains("8 MB"));

        let many = (0..60).map(|index| storage(&format!("https://{index}x.a.test"), &[]));
        let kept = narrow(many.collect());
        let with_data = kept.iter().filter(|storage| storage.has_data());
        assert_eq!((with_data.count(), kept.len()), (MOST_ORIGINS, 60));
    }
}
