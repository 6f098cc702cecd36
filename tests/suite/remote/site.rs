//! A folder on one of the test servers, and a sandbox whose job reaches it. The tests look at the folder without stagerun.

use std::ops::Range;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::sandbox::{Sandbox, checked};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Sftp,
    S3,
}

pub struct Site {
    pub sandbox: Sandbox,
    pub protocol: Protocol,
    /// The port that stagerun is given, which may be that of a relay.
    pub port: u16,
    /// The SSH user.
    pub user: &'static str,
    /// What the site's keys in the bucket start with.
    pub prefix: String,
}

pub fn variable(name: &str) -> String {
    std::env::var(name).expect("this test must be run by tests/servers/remote")
}

pub fn server_file(name: &str) -> String {
    format!("{}/{name}", variable("TEST_SERVERS"))
}

impl Protocol {
    pub fn port(self) -> u16 {
        variable(if self == Protocol::Sftp { "TEST_SSH_PORT" } else { "TEST_S3_PORT" }).parse().unwrap()
    }
}

impl Site {
    pub fn new(protocol: Protocol) -> Site {
        static SITES: AtomicU32 = AtomicU32::new(0);
        let prefix = format!("site-{}-{}", std::process::id(), SITES.fetch_add(1, Relaxed));
        Site { sandbox: Sandbox::new(), protocol, port: protocol.port(), user: "tester", prefix }
    }

    /// Makes a site for each protocol, with a job of these stages.
    pub fn each(stages: &str) -> [Site; 2] {
        let sites = [Protocol::Sftp, Protocol::S3].map(Site::new);
        for site in &sites {
            site.write_job(stages, "");
        }
        sites
    }

    pub fn url(&self) -> String {
        match self.protocol {
            Protocol::Sftp => {
                format!("sftp://{}@127.0.0.1:{}{}", self.user, self.port, self.on_disk("").trim_end_matches('/'))
            }
            Protocol::S3 => format!("s3://test/{}", self.prefix),
        }
    }

    /// Writes a job in which `${site}` is the site's URL, and the files in `~/.ssh` with which it can log in.
    pub fn write_job(&self, stages: &str, server_keys: &str) -> &Site {
        let server = format!("[[server]]\nurl = '${{site}}'\n{server_keys}");
        let job = format!("params = {{ site = '{}' }}\nstage = [{stages}]\n{server}\n", self.url());
        self.sandbox.write("job.toml", job).write(".ssh/id_ed25519", self.sandbox.bytes(&server_file("user_ed25519")));
        self.trust("host_ed25519.pub")
    }

    pub fn trust(&self, key: &str) -> &Site {
        let line = format!("[127.0.0.1]:{} {}", self.port, self.sandbox.read(&server_file(key)));
        self.sandbox.write(".ssh/known_hosts", line);
        self
    }

    /// Builds a command that has none of the keys, agents or proxies of whoever runs the tests.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.command(arguments);
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.starts_with("AWS_") || upper.starts_with("SSH_") || upper.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        let port = if self.protocol == Protocol::S3 { self.port } else { Protocol::S3.port() };
        command.env("HOME", self.sandbox.path("")).env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"));
        command.env("PGP_PASSPHRASE", "sesame");
        command.env("AWS_ACCESS_KEY_ID", "tester").env("AWS_SECRET_ACCESS_KEY", variable("TEST_PASSWORD"));
        command
    }

    pub fn expect(&self, exit: i32, arguments: &str) -> String {
        checked(exit, &self.command(arguments).output().unwrap())
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Site {
        self.sandbox.write("upload", content);
        match self.protocol {
            Protocol::Sftp => drop(self.sandbox.shell(0, &format!("install -D upload server/.new; mkdir -p \"$(dirname 'server/{name}')\"; mv server/.new 'server/{name}'"))),
            Protocol::S3 => drop(self.curl("-T upload", &self.key(name))),
        }
        self
    }

    /// Puts a file `NUMBER.csv` in a folder for each number.
    pub fn put_copies(&self, folder: &str, numbers: Range<u32>, content: &str) -> &Site {
        if self.protocol == Protocol::S3 {
            self.sandbox.write("upload", content);
            let keys = format!("{}/[{}-{}].csv", self.key(folder), numbers.start, numbers.end - 1);
            self.curl("-X PUT -H content-type:text/csv --data-binary @upload", &keys);
            return self;
        }
        for number in numbers {
            self.sandbox.write(&self.on_disk(&format!("{folder}/{number}.csv")), content);
        }
        self
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        if self.protocol == Protocol::Sftp {
            return self.sandbox.bytes(&self.on_disk(name));
        }
        self.curl("-o download", &self.key(name));
        self.sandbox.bytes("download")
    }

    pub fn get(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn remove(&self, name: &str) {
        match self.protocol {
            Protocol::Sftp => std::fs::remove_file(self.on_disk(name)).unwrap(),
            Protocol::S3 => drop(self.curl("-X DELETE", &self.key(name))),
        }
    }

    /// Lists the files at any depth below a folder, other than unfinished uploads.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let names = self.all_files().into_iter().filter(|name| !is_unfinished(name));
        names.filter_map(|name| Some(name.strip_prefix(&start)?.to_owned())).collect()
    }

    /// Removes the uploads that have been begun and not completed, as a server's housekeeping may, and counts them.
    pub fn remove_unfinished(&self) -> usize {
        if self.protocol == Protocol::Sftp {
            return self.all_files().iter().filter(|name| is_unfinished(name)).map(|name| self.remove(name)).count();
        }
        let listing = self.curl("", &format!("?prefix={}%2F&uploads=", self.prefix));
        let uploads = elements(&listing, "Key").zip(elements(&listing, "UploadId"));
        uploads
            .map(|(key, id)| self.curl("-X DELETE", &format!("{}?uploadId={id}", key.trim_start_matches('/'))))
            .count()
    }

    /// Checks that no run has left anything behind, here or on the server.
    pub fn assert_tidy(&self) {
        assert_eq!(self.remove_unfinished(), 0);
        assert_eq!(self.sandbox.shell(0, "find . -name '.*.stagerun-*'"), "");
    }

    fn all_files(&self) -> Vec<String> {
        let mut names: Vec<String> = if self.protocol == Protocol::Sftp {
            let listing =
                self.sandbox.shell(0, "mkdir -p server; find server -ignore_readdir_race ! -type d -printf '%P\\n'");
            listing.lines().map(str::to_owned).collect()
        } else {
            let listing = self.curl("", &format!("?list-type=2&prefix={}%2F", self.prefix));
            let keys = elements(&listing, "Key").filter(|key| !key.ends_with('/'));
            keys.map(|key| key[self.prefix.len() + 1..].to_owned()).collect()
        };
        names.sort();
        names
    }

    fn on_disk(&self, name: &str) -> String {
        self.sandbox.path("server").join(name).display().to_string()
    }

    fn key(&self, name: &str) -> String {
        let escaped = utf8_percent_encode(name, NON_ALPHANUMERIC).to_string();
        let plain = [("%2F", "/"), ("%2E", "."), ("%2D", "-"), ("%5F", "_")];
        format!(
            "{}/{}",
            self.prefix,
            plain.iter().fold(escaped, |text, (code, character)| text.replace(code, character))
        )
    }

    fn curl(&self, options: &str, key: &str) -> String {
        let signing = "--aws-sigv4 aws:amz:us-east-1:s3 -H x-amz-content-sha256:UNSIGNED-PAYLOAD";
        let url = format!("http://127.0.0.1:{}/test/{key}", Protocol::S3.port());
        // A busy S3 server may answer 500, and expects another try.
        let curl = "curl -sSf --retry 5 --noproxy '*'";
        self.sandbox.shell(0, &format!("{curl} {signing} -u \"tester:$TEST_PASSWORD\" {options} '{url}'"))
    }
}

fn is_unfinished(name: &str) -> bool {
    name.contains(".stagerun-") && name.ends_with(".part")
}

fn elements<'a>(xml: &'a str, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let starts: Vec<&str> = xml.split(&format!("<{name}>")).skip(1).collect();
    starts.into_iter().map(|rest| rest.split_once('<').unwrap().0)
}
