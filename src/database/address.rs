//! A database's URL.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::Url;

use super::Engine;
use super::driver::TIMEOUT;
use super::tls::{Tls, TlsMode};
use crate::diagnostic::{ConfigError, keep_secret};
use crate::io::identity;

const EXAMPLES: &str = "write sqlite:PATH, mysql://USER@HOST/DATABASE or postgres://USER@HOST/DATABASE";
const SPECIAL_CHARACTERS: &str = "give a password that has special characters in `password`";
const PARAMETERS: [&str; 11] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "socket",
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "connect_timeout",
];
/// Parameters that go to PostgreSQL's client as they are.
const POSTGRES_SETTINGS: [&str; 4] = ["application_name", "options", "target_session_attrs", "channel_binding"];

/// Where a database is, and how to connect to it.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub engine: Engine,
    /// The database's name, or the path of the file for SQLite.
    pub database: String,
    pub host: String,
    pub port: u16,
    pub socket: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub tls: Tls,
    pub connect_timeout: Duration,
    /// The URL's values for any of the [`POSTGRES_SETTINGS`].
    pub settings: Vec<(String, String)>,
}

impl Address {
    /// Parses a URL. A `password` that is not empty overrides the one in the URL.
    pub fn parse(text: &str, password: Option<&str>) -> Result<Address, ConfigError> {
        keep_secrets(text);
        let (scheme, rest) = text.trim().split_once(':').unwrap_or_default();
        let (engine, port) = match scheme.to_lowercase().as_str() {
            "sqlite" | "sqlite3" => (Engine::Sqlite, 0),
            "mysql" | "mariadb" => (Engine::Mysql, 3306),
            "postgres" | "postgresql" => (Engine::Postgres, 5432),
            _ => return Err(ConfigError::new("the url names no kind of database").help(EXAMPLES)),
        };
        let mut address = Address {
            engine,
            database: String::new(),
            host: String::new(),
            port,
            socket: None,
            user: None,
            password: None,
            tls: Tls::default(),
            connect_timeout: TIMEOUT,
            settings: Vec::new(),
        };
        match engine {
            Engine::Sqlite if rest.split_once('?').is_some_and(|(_, query)| query.contains('=')) => {
                return Err(
                    ConfigError::new("the url of an SQLite database takes no parameters").help("write sqlite:PATH")
                );
            }
            Engine::Sqlite => address.database = rest.strip_prefix("//").unwrap_or(rest).to_owned(),
            Engine::Mysql | Engine::Postgres => address.parse_server_url(text.trim())?,
        }
        address.password = password.filter(|given| !given.is_empty()).map(str::to_owned).or(address.password);
        if let Some(password) = &address.password {
            keep_secret(password, "***");
        }
        match address.database.as_str() {
            "" | ":memory:" => Err(ConfigError::new("the url names no database").help(EXAMPLES)),
            _ => Ok(address),
        }
    }

    fn parse_server_url(&mut self, text: &str) -> Result<(), ConfigError> {
        // The host may be left out after a user, which the standard for URLs does not allow.
        let url = match Url::parse(text) {
            Err(url::ParseError::EmptyHost) => Url::parse(&text.replacen("@/", "@localhost/", 1)),
            url => url,
        };
        let url =
            url.map_err(|error| ConfigError::new(format!("the url cannot be read: {error}")).help(SPECIAL_CHARACTERS))?;
        // If a password has a bare `#` or `@`, part of it would be taken for the host, and shown in messages.
        let has_stray_password = url.username().is_empty()
            && url.port().is_some()
            && (url.path().contains('@') || (url.path().is_empty() && text.contains('@')));
        if url.fragment().is_some() || has_stray_password {
            return Err(ConfigError::new("the url has a `#` or `@` out of place").help(SPECIAL_CHARACTERS));
        }
        self.set_host(decoded(url.host_str().unwrap_or_default().trim_matches(['[', ']'])));
        self.port = url.port().unwrap_or(self.port);
        self.database = decoded(url.path().trim_start_matches('/'));
        self.user = Some(decoded(url.username())).filter(|user| !user.is_empty());
        self.password = url.password().map(decoded);
        for (key, value) in parameters(text) {
            self.set_parameter(key, value)?;
        }
        let is_local = self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if self.socket.is_some() {
            self.tls.mode = Some(TlsMode::Disable);
        }
        self.tls.apply_defaults(is_local)
    }

    /// A host that is a path names a socket.
    fn set_host(&mut self, host: String) {
        let is_socket = host.starts_with('/');
        self.socket = is_socket.then(|| host.clone());
        self.host = if is_socket || host.is_empty() { "localhost".to_owned() } else { host };
    }

    /// Applies a URL parameter. The names are those that PostgreSQL's and MySQL's clients use.
    fn set_parameter(&mut self, key: &str, encoded: &str) -> Result<(), ConfigError> {
        let value = decoded(encoded);
        let not_a_number = |_| ConfigError::new(format!("`{key}` in the url is not a whole number in its range"));
        match key.to_lowercase().replace('-', "_").as_str() {
            "sslmode" | "ssl_mode" | "ssl" | "usessl" | "tls" => self.tls.mode = Some(TlsMode::parse(&value)?),
            "sslrootcert" if value == "system" => self.tls.mode = self.tls.mode.or(Some(TlsMode::VerifyFull)),
            "sslrootcert" | "ssl_ca" => self.tls.root_certificate = Some(value.into()),
            "sslcert" | "ssl_cert" => self.tls.certificate = Some(value.into()),
            "sslkey" | "ssl_key" => self.tls.key = Some(value.into()),
            "sslpassword" => {
                return Err(ConfigError::new("a key that is encrypted cannot be used")
                    .help("decrypt it with `openssl pkey`, and take `sslpassword` out of the url"));
            }
            "socket" | "unix_socket" => self.socket = Some(value),
            "host" => self.set_host(value),
            "port" => self.port = value.parse().map_err(not_a_number)?,
            "user" => self.user = Some(value),
            "password" => self.password = Some(value),
            "dbname" => self.database = value,
            "connect_timeout" => {
                self.connect_timeout = match value.parse().map_err(not_a_number)? {
                    0 => Duration::MAX,
                    seconds => Duration::from_secs(seconds),
                }
            }
            "charset" | "client_encoding" | "characterencoding" => {
                if !value.to_lowercase().replace('-', "").starts_with("utf8") {
                    return Err(ConfigError::new(format!("`{key}` in the url can only be utf8"))
                        .help("leave it out; the server converts text to each column's own character set"));
                }
            }
            name if self.engine == Engine::Postgres && POSTGRES_SETTINGS.contains(&name) => {
                self.settings.push((name.to_owned(), decoded(&encoded.replace('+', " "))));
            }
            // A parameter with no value may be the end of a password with an `&` in it.
            _ if value.is_empty() => {
                return Err(ConfigError::new("a parameter of the url has no value").help(SPECIAL_CHARACTERS));
            }
            _ => {
                let settings = POSTGRES_SETTINGS.into_iter().filter(|_| self.engine == Engine::Postgres);
                return Err(ConfigError::unknown("parameter of the url", key, PARAMETERS.into_iter().chain(settings)));
            }
        }
        Ok(())
    }

    /// Returns a key that is equal for two addresses at which a table's name means the same table.
    pub fn identity(&self) -> String {
        let options = self.settings.iter().find(|(key, _)| key == "options");
        format!("{} {:?} {options:?}", self.journal_name(), self.socket)
    }

    /// Whether two addresses may lead to one database. A server can have several names, so its host is not compared.
    pub fn may_be_same_database(&self, other: &Address) -> bool {
        match self.engine {
            Engine::Sqlite => self.journal_name() == other.journal_name(),
            Engine::Mysql | Engine::Postgres => (self.engine, &self.database) == (other.engine, &other.database),
        }
    }

    /// Returns a name for the journal, which is the same from any working directory.
    pub fn journal_name(&self) -> String {
        match self.engine {
            Engine::Sqlite => format!("sqlite:{}", identity(self.database.as_ref()).display()),
            Engine::Mysql | Engine::Postgres => self.to_string(),
        }
    }

    /// Returns the message for a failed connection, with advice if the cause is TLS.
    pub fn connection_error(&self, why: &str) -> String {
        let is_about_tls = ["tls", "ssl", "certificate"].iter().any(|word| why.to_lowercase().contains(word));
        let advice = match (is_about_tls, self.tls.is_on()) {
            (true, true) => {
                "; end the url in ?sslrootcert=FILE to trust its certificate, or in ?sslmode=disable to do without TLS"
            }
            (true, false) => "; end the url in ?sslmode=require",
            (false, _) => "",
        };
        format!("cannot connect: {why}{advice}")
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Splits a URL's query into keys and values, still encoded. A form decoder would turn a password's `+` into a space.
fn parameters(url: &str) -> impl Iterator<Item = (&str, &str)> {
    let query = url.trim().split_once('?').unwrap_or_default().1;
    query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

/// Registers the secrets among a URL's parameters before any message can quote it.
fn keep_secrets(url: &str) {
    let mut follows_secret = false;
    for (key, value) in parameters(url) {
        // A key with no value after a password is the rest of one that has an `&` in it.
        let is_rest = follows_secret && value.is_empty();
        follows_secret = is_rest || key.to_lowercase().contains("pass") || key == "pwd";
        if follows_secret {
            let secret = if is_rest { key } else { value };
            keep_secret(secret, "***");
            keep_secret(&decoded(secret), "***");
        }
    }
}

/// An address is shown without its user and password.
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
        let uses_tls = |url| Address::parse(url, None).unwrap().tls.is_on();
        assert!(uses_tls("mysql://db.example/a") && uses_tls("postgres://localhost/a?sslmode=require"));
        assert!(!uses_tls("mysql://db.example/a?sslmode=disable") && !uses_tls("postgres://[::1]:1/a"));
    }

    #[test]
    fn parameters_can_name_the_server() {
        let parse = |url| Address::parse(url, None).unwrap();
        let remote = parse("postgres:///?host=db.example&port=6432&dbname=a&user=b&password=c+d%26e");
        assert_eq!(remote.to_string(), "postgres://db.example:6432/a");
        assert!(remote.tls.is_on() && remote.password.as_deref() == Some("c+d&e"));
        for url in ["postgres://b@/a?host=/run/one", "postgres://%2Frun%2Fone/a"] {
            assert_eq!(parse(url).socket.as_deref(), Some("/run/one"));
            assert_ne!(parse(url).identity(), parse("postgres:///a?host=/run/two").identity());
        }
    }

    #[test]
    fn a_url_that_would_be_misread_is_refused() {
        for url in ["sqlite:a.db?mode=ro", "mysql://u:12/34@db.example/a", "mysql://u:12#34@db.example/a"] {
            assert!(Address::parse(url, None).is_err(), "{url}");
        }
    }

    #[test]
    fn a_url_is_decoded_and_shown_without_its_password() {
        let address = Address::parse("postgresql://a%40b:x%2Fyyy@db.example/my%20db", None).unwrap();
        assert_eq!((address.user.as_deref(), address.password.as_deref()), (Some("a@b"), Some("x/yyy")));
        assert_eq!(format!("{address:?}"), "postgres://db.example:5432/my db");
    }
}
