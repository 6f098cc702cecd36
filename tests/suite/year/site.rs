//! The folder and the database in which the job runs, and what an operator can do and see there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::model::{Balance, Change, Mode, night_of};
use crate::database::Database;
use crate::sandbox::Sandbox;
use crate::stops::PRELOAD;

const CURRENT_REJECTS: &str = "out/orders.rej";

pub struct Site {
    database: Database,
}

/// How a command is cut short: at which of its calls that change a file, and by what.
#[derive(Debug, Clone, Copy)]
pub struct Stop {
    pub call: u32,
    pub with: &'static str,
}

impl Site {
    pub fn new(database: Database, mode: Mode) -> Site {
        let keys = match mode {
            Mode::Append => "mode = 'append'",
            Mode::Upsert => "mode = 'upsert', key = ['shelf']",
        };
        let job = format!(
            "params = {{ input = 'in/orders.txt' }}
            stage = [
              {{ name = 'parts', type = 'read', path = 'parts.csv', columns = ['part'] }},
              {{ name = 'input', type = 'read', path = '${{input}}', record = [
                {{ name = 'order', tag = 'H', fields = ['customer', 'due: date'] }},
                {{ name = 'item', tag = 'L', parent = 'order', fields = ['id: int', 'shelf: int', 'part', 'qty: int'] }},
              ] }},
              {{ name = 'known', type = 'lookup', from = 'input.item', reference = 'parts', on = ['part'] }},
              {{ name = 'some', type = 'transform', where = 'qty > 0', select = [
                'id', 'customer', 'shelf', 'part', 'qty', 'current_date AS loaded',
              ] }},
              {{ name = 'table', type = 'load', {}, table = 'items', {keys} }},
              {{ name = 'file', type = 'write', path = 'out/items.csv', mode = 'append' }},
              {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = '{CURRENT_REJECTS}' }},
            ]",
            database.keys()
        );
        database.sandbox.write("job.toml", job);
        if mode == Mode::Append {
            // Blank lines make the file large enough to be appended to in place. In the other mode it is copied at first.
            let header = "id,customer,shelf,part,qty,loaded\n";
            database.sandbox.write("out/items.csv", format!("{header}{}", format!("{:999}\n", "").repeat(70)));
        }
        Site { database }
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.database.sandbox
    }

    pub fn list_parts(&self, count: u32) {
        let parts: String = (0..count).map(|part| format!("P{part}\n")).collect();
        self.sandbox().write("parts.csv", format!("part\n{parts}"));
    }

    /// Puts an input in place, last changed so many hours into 2024.
    pub fn receive(&self, path: &str, content: &str, hours: u64) {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_704_067_200 + 3600 * hours);
        let path = self.sandbox().write(path, content).path(path);
        File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
    }

    /// Runs a command that must end with `exit`, and returns its messages.
    pub fn expect(&self, exit: i32, command: &str) -> String {
        _ = fs::remove_file(self.sandbox().path("report.json"));
        self.sandbox().expect(exit, &format!("{command} --report report.json"))
    }

    /// Runs a command with a stop in its way. Returns `None` if it ended before that, and otherwise its messages.
    pub fn run_until(&self, stop: Stop, command: &str) -> Option<String> {
        let variables =
            [("LD_PRELOAD", PRELOAD.as_str()), ("STOP_AT", &stop.call.to_string()), ("STOP_WITH", stop.with)];
        let ended =
            self.sandbox().command(&format!("{command} --report report.json")).envs(variables).output().unwrap();
        let messages = String::from_utf8_lossy(&ended.stderr).into_owned();
        let was_stopped = fs::remove_file(self.sandbox().path("stopped")).is_ok();
        assert!(ended.status.success() || (was_stopped && matches!(ended.status.code(), None | Some(1))), "{messages}");
        was_stopped.then_some(messages)
    }

    /// The balance of the input in the last command's report. A replay that finds no rejects writes no report.
    pub fn balance(&self) -> Balance {
        if !self.sandbox().path("report.json").exists() {
            return Balance::default();
        }
        let source = &self.sandbox().json("report.json")["sources"]["input"];
        let count = |fate: &str| source["balance"][fate].as_u64().unwrap_or(0);
        let balance = Balance { delivered: count("delivered"), rejected: count("rejected"), dropped: count("dropped") };
        let accounted = balance.delivered + balance.rejected + balance.dropped + count("framing");
        assert_eq!(source["records"].as_u64().unwrap_or(0), accounted, "{source}");
        balance
    }

    pub fn table_rows(&self) -> Vec<String> {
        if !self.database.tables().contains(&"items".to_owned()) {
            return Vec::new();
        }
        let rows = self.database.rows("SELECT id, customer, shelf, part, qty, loaded FROM items");
        rows.iter().map(|row| row.replace('|', ",")).collect()
    }

    /// The rows of the files in `out` whose names start so, without their header rows.
    pub fn file_rows(&self, prefix: &str) -> Vec<String> {
        let names =
            self.sandbox().list("out").into_iter().filter(|name| name.starts_with(prefix) && name.ends_with(".csv"));
        let texts: Vec<String> = names.map(|name| self.sandbox().read(&format!("out/{name}"))).collect();
        texts
            .iter()
            .flat_map(|text| text.lines().skip(1))
            .filter(|line| !line.trim().is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// The paths of the reject files, tonight's first. A file that a later run has superseded says so in its name.
    fn reject_files(&self) -> impl Iterator<Item = String> {
        let archived = self.sandbox().list("out/archive").into_iter().rev();
        let archived = archived.filter(|name| name.ends_with(".rej") && !name.contains("superseded"));
        let current = self.sandbox().path(CURRENT_REJECTS).exists().then(|| CURRENT_REJECTS.to_owned());
        current.into_iter().chain(archived.map(|name| format!("out/archive/{name}")))
    }

    /// The path of each night's reject file, unless that is empty.
    pub fn reject_files_by_night(&self) -> BTreeMap<usize, String> {
        self.reject_files().filter_map(|path| Some((night_of(&self.sandbox().read(&path))?, path))).collect()
    }

    /// The arguments that name a night's reject file. Only an archived one must be named.
    pub fn rejects_flag(path: &str) -> String {
        if path == CURRENT_REJECTS { String::new() } else { format!(" --rejects {path}") }
    }

    /// Each item in a reject file, after the header that it stands under.
    pub fn rejected_items(&self) -> Vec<String> {
        let mut items = Vec::new();
        for path in self.reject_files() {
            let mut header = "no header";
            let text = self.sandbox().read(&path);
            for line in text.lines() {
                if line.starts_with('H') {
                    header = line;
                } else {
                    items.push(format!("{header} / {line}"));
                }
            }
        }
        items
    }

    /// The text and the source line of each record that `review` lists as open.
    pub fn reviewed_records(&self) -> Vec<(String, u64)> {
        let shown = self.sandbox().command("review job.toml --json").output().unwrap();
        assert!(shown.status.success(), "{}", String::from_utf8_lossy(&shown.stderr));
        let review: Value = serde_json::from_slice(&shown.stdout).unwrap();
        let listed =
            |record: &Value| (record["text"].as_str().unwrap().to_owned(), record["source_line"].as_u64().unwrap());
        review["records"].as_array().unwrap().iter().map(listed).collect()
    }

    /// Retries a run, and returns the path and the count of each file of open rejects that it reminds of.
    pub fn reminders(&self, retry: &str) -> BTreeMap<String, u64> {
        let log = self.expect(0, &format!("{retry} --log-format json"));
        let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let reminder = |event: Value| (event["path"].as_str().unwrap().to_owned(), event["records"].as_u64().unwrap());
        events.filter(|event| event["message"] == "open_rejects").map(reminder).collect()
    }

    /// Changes one line of a reject file, as a person with a text editor would.
    pub fn edit(&self, path: &str, change: &Change) {
        let (old, new) = match change {
            Change::Mend { old, new, .. } => (old, format!("{new}\n")),
            Change::Discard { old } => (old, String::new()),
        };
        let text = self.sandbox().read(path);
        assert!(text.lines().any(|line| line == old), "{path} lacks {old}:\n{text}");
        self.sandbox().write(path, text.replacen(&format!("{old}\n"), &new, 1));
    }
}
