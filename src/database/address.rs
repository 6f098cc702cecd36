//! A database's URL.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::Url;

use super::Engine;
use crate::diagnostic::{Fault, keep_secret};
use crate::store::identity;

const EXAMPLES: &str = "write sqlite:PATH, mysql://USER@HOST/DATABASE or postgres://USER@HOST/DATABASE";

#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub engine: Engine,
    /// For SQLite, the path of its file.
    pub database: String,
    pub host: String,
    pub port: u16,
    pub socket: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub uses_tls: bool,
    pub root_certificate: Option<PathBuf>,
}

impl Address {
    pub fn parse(text: &str, password: Option<&str>) -> Result<Address, Fault> {
        let (scheme, rest) = text.trim().split_once(':').unwrap_or_default();
        let (engine, port) = match scheme.to_lowercase().as_str() {
            "sqlite" | "sqlite3" => (Engine::Sqlite, 0),
            "mysql" | "mariadb" => (Engine::Mysql, 3306),
            "postgres" | "postgresql" => (Engine::Postgres, 5432),
            _ => return Err(Fault::new("the url names no kind of database").help(EXAMPLES)),
        };
        let (database, host, socket, user, root_certificate) = Default::default();
        let password = password.filter(|own| !own.is_empty()).map(str::to_owned);
        let mut address =
            Address { engine, database, host, port, socket, user, password, uses_tls: false, root_certificate };
        match engine {
            Engine::Sqlite => address.database = rest.strip_prefix("//").unwrap_or(rest).to_owned(),
            Engine::Mysql | Engine::Postgres => address.take_server(text.trim())?,
        }
        address.password.iter().for_each(|password| keep_secret(password, "***"));
        match address.database.as_str() {
            "" | ":memory:" => Err(Fault::new("the url names no database").help(EXAMPLES)),
            _ => Ok(address),
        }
    }

    fn take_server(&mut self, text: &str) -> Result<(), Fault> {
        let url = Url::parse(text).map_err(|error| {
            Fault::new(format!("the url cannot be read: {error}"))
                .help("give a password that has special characters in `password`")
        })?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        self.host = url.host_str().unwrap_or("localhost").trim_matches(['[', ']']).to_owned();
        self.port = url.port().unwrap_or(self.port);
        self.database = decoded(url.path().trim_start_matches('/'));
        self.user = Some(decoded(url.username())).filter(|user| !user.is_empty());
        self.password = self.password.take().or(url.password().map(decoded));
        let mut uses_tls = None;
        for (key, value) in url.query_pairs() {
            match (&*key, &*value) {
                ("sslmode", "disable") => uses_tls = Some(false),
                ("sslmode", "require" | "verify-ca" | "verify-full") => uses_tls = Some(true),
                ("sslmode", _) => return Err(Fault::unknown("sslmode", &value, ["disable", "require"])),
                ("sslrootcert", path) => self.root_certificate = Some(path.into()),
                ("socket", path) => self.socket = Some(path.to_owned()),
                _ => return Err(Fault::unknown("option of the url", &key, ["sslmode", "sslrootcert", "socket"])),
            }
        }
        let is_local = self.host == "localhost" || self.host.parse().is_ok_and(|own: IpAddr| own.is_loopback());
        self.uses_tls = self.socket.is_none() && uses_tls.unwrap_or(!is_local || self.root_certificate.is_some());
        Ok(())
    }

    /// The same from any working directory.
    pub fn identity(&self) -> String {
        match self.engine {
            Engine::Sqlite => format!("sqlite:{}", identity(self.database.as_ref()).display()),
            Engine::Mysql | Engine::Postgres => self.to_string(),
        }
    }

    /// What to say of a connection that could not be made.
    pub fn cannot_connect(&self, why: &str) -> String {
        let is_about_tls = ["tls", "ssl", "certificate"].iter().any(|word| why.to_lowercase().contains(word));
        let advice = match (is_about_tls, self.uses_tls) {
            (true, true) => {
                "; end the url in ?sslrootcert=FILE to trust its certificate, or in ?sslmode=disable to do without TLS"
            }
            (true, false) => "; end the url in ?sslmode=require",
            (false, _) => "",
        };
        format!("cannot connect: {why}{advice}")
    }
}

/// With no user and no password.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port, database, .. } = self;
        match self.engine {
            Engine::Sqlite => write!(f, "sqlite:{database}"),
            Engine::Mysql => write!(f, "mysql://{host}:{port}/{database}"),
            Engine::Postgres => write!(f, "postgres://{host}:{port}/{database}"),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_on_unless_the_server_is_this_machine_or_the_url_says_otherwise() {
        let uses_tls = |url| Address::parse(url, None).unwrap().uses_tls;
        assert!(uses_tls("mysql://db.example/a") && uses_tls("postgres://localhost/a?sslmode=require"));
        assert!(!uses_tls("mysql://db.example/a?sslmode=disable") && !uses_tls("postgres://[::1]:1/a"));
    }

    #[test]
    fn a_url_is_decoded_and_shown_without_its_password() {
        let address = Address::parse("postgresql://a%40b:x%2Fyyy@db.example/my%20db", None).unwrap();
        assert_eq!((address.user.as_deref(), address.password.as_deref()), (Some("a@b"), Some("x/yyy")));
        assert_eq!(format!("{address:?}"), "postgres://db.example:5432/my db");
    }
}
