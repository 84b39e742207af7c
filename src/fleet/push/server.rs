//! Pyroscope's ingest route: its address, the credentials for it, and one request.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail};
use base64::Engine;
use ureq::http::{HeaderValue, Uri};

use super::{Failure, Upload};
use crate::profile::Header;

const TIMEOUT: Duration = Duration::from_secs(20);
const USER: &str = "PMCPROF_PUSH_USER";
const PASSWORD: &str = "PMCPROF_PUSH_PASSWORD";
const TOKEN: &str = "PMCPROF_PUSH_TOKEN";
const TENANT: &str = "PMCPROF_PUSH_TENANT";
/// The server allows 30, and it and the samples add some.
const MOST_LABELS: usize = 20;
const LONGEST_LABEL: usize = 1024;

pub struct Server {
    agent: ureq::Agent,
    url: String,
    /// The scheme and the host. The rest of an address may hold a secret.
    pub shown: String,
    headers: Vec<(&'static str, HeaderValue)>,
    secrets: Vec<String>,
    labels: BTreeMap<String, String>,
    /// Whether credentials would cross a network unencrypted.
    pub is_exposed: bool,
}

/// `KEY=VALUE`, as far as the server's syntax for a series can hold it.
pub fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text
        .split_once('=')
        .map(|(key, value)| (key.trim(), value.trim()))
        .ok_or("write it as KEY=VALUE, such as env=prod")?;
    let is_name = key.starts_with(|c: char| !c.is_ascii_digit())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
    match () {
        () if !is_name || key.starts_with("__") => {
            Err("a key has letters, digits, _ and . only, and starts with neither a digit nor __".into())
        }
        () if value.is_empty() => Err("its value is empty; give one, or leave the label out".into()),
        () if value.contains([',', '{', '}']) => {
            Err("the server can't take , { or } in a value; give each label its own --label".into())
        }
        () if text.len() > LONGEST_LABEL => Err(format!("it is over {LONGEST_LABEL} bytes; shorten it")),
        () => Ok((key.into(), value.into())),
    }
}

impl Server {
    /// No message repeats the address as it was given.
    pub fn new(address: &str, labels: &[(String, String)]) -> Result<Self> {
        let uri = address.trim().parse::<Uri>().ok();
        let parts = uri.as_ref().and_then(|uri| Some((uri, uri.scheme_str()?.to_lowercase(), uri.authority()?)));
        if address.contains('@') {
            bail!(
                "--push takes no credentials in its address, where `ps` shows them; set {USER} and {PASSWORD}, or {TOKEN}"
            );
        }
        let Some((uri, scheme, authority)) = parts.filter(|(_, scheme, _)| scheme == "http" || scheme == "https")
        else {
            bail!("--push takes a server's address with http:// or https://, such as http://localhost:4040");
        };
        if scheme == "https" && cfg!(not(feature = "https")) {
            bail!("this pmcprof was built without its https feature; build it with the default features");
        }
        if labels.len() > MOST_LABELS {
            bail!("the server takes at most {MOST_LABELS} labels; give fewer");
        }
        let path = uri.path().trim_end_matches('/');
        let shown = format!("{scheme}://{authority}");
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let url = format!("{shown}{}/ingest{query}", path.strip_suffix("/ingest").unwrap_or(path));
        let host = authority.host().trim_matches(['[', ']']);
        let is_local =
            host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());

        let (authorization, mut secrets) = authorization()?;
        let is_exposed = authorization.is_some() && scheme == "http" && !is_local;
        secrets.extend(
            uri.query()
                .into_iter()
                .flat_map(|query| query.split(['&', '=']))
                .filter(|part| part.len() > 7)
                .map(Into::into),
        );
        let mut headers = Vec::new();
        for (name, value) in [("authorization", authorization), ("x-scope-orgid", variable(TENANT))] {
            match value.map(HeaderValue::try_from) {
                Some(Ok(value)) => headers.push((name, value)),
                Some(Err(_)) => bail!("{TOKEN} or {TENANT} holds a line break or another control character; remove it"),
                None => {}
            }
        }
        Ok(Self {
            agent: agent(is_local),
            url,
            shown,
            headers,
            secrets,
            labels: labels.iter().cloned().collect(),
            is_exposed,
        })
    }

    /// `service{key=value,...}`. The service is the label `service_name`, or else `program`.
    pub fn series(&self, program: &str, header: &Header) -> String {
        let plain = |text: &str| {
            text.chars()
                .map(|c| if c.is_ascii_alphanumeric() || "_.-/".contains(c) { c } else { '_' })
                .collect::<String>()
        };
        let mut labels = self.labels.clone();
        if let Some(origin) = &header.origin {
            labels.entry("host".into()).or_insert(plain(&origin.host));
            origin.rank.into_iter().for_each(|rank| _ = labels.entry("rank".into()).or_insert(rank.to_string()));
        }
        let listed: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        format!("{}{{{}}}", plain(labels.get("service_name").map_or(program, String::as_str)), listed.join(","))
    }

    pub(super) fn send(&self, upload: &Upload) -> Result<(), Failure> {
        let (from, until) = (upload.seconds.start.to_string(), upload.seconds.end.to_string());
        let query =
            [("format", "pprof"), ("name", &upload.series), ("from", &from), ("until", &until), ("spyName", "pmcprof")];
        let request = self.agent.post(&self.url).query_pairs(query).content_type("application/octet-stream");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let mut response = request
            .send(&upload.body[..])
            .map_err(|error| Failure { reason: self.without_secrets(&error.to_string()), may_pass: true })?;
        let (status, body) =
            (response.status(), response.body_mut().with_config().limit(64 << 10).lossy_utf8(true).read_to_string());
        let detail = match status.as_u16() {
            200..=299 => return Ok(()),
            300..=399 => "give --push the address that it redirects to".into(),
            401 | 403 => format!("set {USER} and {PASSWORD}, or {TOKEN}, and check {TENANT}"),
            404 => "give --push the address of Pyroscope itself".into(),
            _ => self.without_secrets(body.unwrap_or_default().trim()).chars().take(200).collect(),
        };
        let reason = format!("it answered {status}{}{detail}", if detail.is_empty() { "" } else { ": " });
        Err(Failure { reason, may_pass: status.is_server_error() || matches!(status.as_u16(), 408 | 429) })
    }

    /// A server or a proxy may repeat what it was sent.
    fn without_secrets(&self, text: &str) -> String {
        self.secrets.iter().fold(text.replace(&self.url, &self.shown), |text, secret| text.replace(secret, "…"))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The header's value, and all forms of the secret in it.
fn authorization() -> Result<(Option<String>, Vec<String>)> {
    Ok(match (variable(USER), variable(PASSWORD), variable(TOKEN)) {
        (None, None, None) => (None, Vec::new()),
        (None, None, Some(token)) => (Some(format!("Bearer {token}")), vec![token]),
        (Some(user), Some(password), None) => {
            let encoded = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
            (Some(format!("Basic {encoded}")), vec![encoded, password])
        }
        _ => bail!("set either both of {USER} and {PASSWORD}, or {TOKEN} alone"),
    })
}

fn agent(is_local: bool) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .http_status_as_error(false)
        .max_redirects(0)
        .max_redirects_will_error(false)
        .user_agent(concat!("pmcprof/", env!("CARGO_PKG_VERSION")));
    #[cfg(feature = "https")]
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but it builds in seconds, and aws-lc takes minutes"
    )]
    let config = config.tls_config(
        ureq::tls::TlsConfig::builder()
            .root_certs(ureq::tls::RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
            .build(),
    );
    if is_local { config.proxy(None) } else { config }.build().into()
}
