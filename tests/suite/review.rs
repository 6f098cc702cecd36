//! Seeing rejects, and the server of the review page.

mod finding;
mod mending;
mod parquet;
mod query;
mod workbooks;

use std::process::Command;

use serde_json::{Value, json};

use crate::http::{Running, read_response, request, send_head};
use crate::replay::{ORDERS, after_orders};
use crate::sandbox::{Sandbox, wait_until};

pub struct Served {
    process: Running,
    pub address: String,
}

impl Served {
    pub fn start(sandbox: &Sandbox, job: &str) -> Served {
        let mut process = Running(sandbox.command(&format!("review {job} --serve")).spawn().unwrap());
        Served { address: process.says_after("Review the rejects at "), process }
    }

    pub fn ask(&self, action: &str, body: Value) -> Value {
        serde_json::from_str(&request("POST", &format!("{}{action}", self.address), "", &body.to_string()).1).unwrap()
    }

    /// What the page shows for a filter, once the server has tried the job.
    fn view(&self, filter: Value) -> Value {
        let mut view = Value::Null;
        wait_until(|| {
            view = self.ask("view", json!({ "filter": filter, "limit": 200 }));
            view["summary"]["is_checking"] == false
        });
        view
    }

    /// Names the first record or header that the page shows with a line of its source.
    fn target(&self, source_line: u64) -> Value {
        let view = self.view(json!({}));
        let found = view["records"].as_array().unwrap().iter().find_map(|record| {
            let mut lines = record["headers"].as_array().unwrap().iter().chain([record]);
            Some((lines.find(|line| line["source_line"] == source_line)?, record["file"].as_u64()?))
        });
        let (line, file) = found.unwrap();
        let file = &view["summary"]["files"][file as usize];
        json!({
            "key": file["key"],
            "path": file["path"],
            "line": line["line"],
            "source_line": source_line,
            "fingerprint": line["fingerprint"],
        })
    }

    fn change(&self, source_line: u64, mut change: Value) -> Value {
        change["target"] = self.target(source_line);
        self.ask("change", change)
    }

    pub fn set_field(&self, source_line: u64, field: usize, value: &str) -> Value {
        self.change(source_line, json!({ "action": "field", "field": field, "value": value }))
    }

    /// Replays all that the page shows, and returns what the page then says.
    fn replay(&self) -> String {
        let summary = &self.view(json!({}))["summary"];
        let paths: Vec<&Value> = summary["files"].as_array().unwrap().iter().map(|file| &file["path"]).collect();
        self.ask("replay", json!({ "version": summary["version"], "paths": paths })).to_string()
    }
}

/// Makes it seem that the orders job's only run was some days ago, in its state file and in the history.
pub fn backdate(sandbox: &Sandbox, days: i64) {
    let state = "out/orders.rej.state.json";
    let time = sandbox.json(state)["night"]["time"].as_i64().unwrap();
    let earlier = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days);
    let microseconds = earlier.as_microsecond();
    sandbox.write(state, sandbox.read(state).replace(&time.to_string(), &microseconds.to_string()));
    let history = rusqlite::Connection::open(sandbox.path(".stagerun/history.db")).unwrap();
    let update = "UPDATE runs SET started = ?1, run = json_set(run, '$.started', ?2)";
    history.execute(update, (microseconds, earlier.to_string())).unwrap();
}

/// A sandbox in which a job has read `input` with some keys.
pub fn after_reading(keys: &str, input: impl AsRef<[u8]>) -> Sandbox {
    let job = format!(
        "stage = [
          {{ name = 'input', type = 'read', path = 'in.txt', {keys} }},
          {{ name = 'output', type = 'write', path = 'clean.csv' }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad.txt' }},
        ]"
    );
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.txt", input).expect(0, "run job.toml");
    sandbox
}

/// The value at a JSON pointer in each element of a list.
fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|element| element.pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn the_terminal_shows_causes_with_proposals_and_marks_the_field() {
    let sandbox = after_orders("H,1\nL,p1,1\nL,P1,\x1bx\nH,2\nL,p1,2\n");
    let shown = sandbox.expect(0, &format!("review {ORDERS}"));
    assert!(shown.contains(r#"part_no "p1" is not in parts.txt: 2 lines, 2 customers; did you mean `P1`?"#), "{shown}");
    assert!(
        shown.contains("       1  H,1\n       2  L,p1,1\n            ^^ not_found") && !shown.contains('\x1b'),
        "{shown}"
    );
    for (filter, matched) in [("--code bad_value", 1), ("--stage known", 2), ("--file other", 0), ("--search h,2", 1)] {
        let view: Value =
            serde_json::from_str(&sandbox.expect(0, &format!("review {ORDERS} --json {filter}"))).unwrap();
        assert_eq!([&view["total"], &view["matched"]], [matched, matched], "{filter}");
    }
}

/// Two partners' files, of which only zenith's has the word `hush`, with every path given from the root.
pub fn with_two_partners() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    let job = "params = { root = '' }
        stage = [
          { name = 'keys', type = 'read', path = '${root}/keys/*.csv', columns = ['id'] },
          { name = 'input', type = 'read', path = '${root}/in/*.csv', columns = ['id', 'v: int'] },
          { name = 'known', type = 'lookup', reference = 'keys', on = ['id'] },
          { name = 'output', type = 'write', path = '${root}/clean.csv' },
          { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = '${root}/bad/{@name}' },
        ]";
    sandbox.write("job.toml", job).write("keys/a.csv", "id\na\n").write("keys/b.csv", "id\nhush\n");
    sandbox.write("in/acme.csv", "id,v\na,1\nhusk,2\n").write("in/a_zenith_acme.csv", "id,v\nc,hush\nd,hush\n");
    let job = format!("{0}/job.toml -p root={0}", sandbox.path("in").parent().unwrap().display());
    sandbox.expect(0, &format!("run {job}"));
    (sandbox, job)
}

#[test]
fn a_filtered_review_holds_nothing_from_outside_the_filter() {
    let (sandbox, job) = with_two_partners();
    assert!(sandbox.expect(0, &format!("review {job}")).contains("did you mean `hush`"));
    for filter in ["--file acme.csv", "--search husk"] {
        for form in ["--quiet", "--json", "--html -"] {
            let shown = sandbox.expect(0, &format!("review {job} {filter} {form}"));
            assert!(shown.contains("husk"), "{shown}");
            assert!(!["hush", "zenith", "bad_value", "3 rejected"].iter().any(|word| shown.contains(word)), "{shown}");
        }
    }
    let view: Value =
        serde_json::from_str(&sandbox.expect(0, &format!("review {job} --code not_found --json"))).unwrap();
    assert_eq!(
        [&view["total"], &view["codes"], &view["stages"]],
        [&json!(1), &json!({"not_found": 1}), &json!({"known": 1})]
    );
    assert_eq!([&view["records"][0]["file"], &view["causes"][0]["id"]], [0, 0]);
    assert_eq!(view["files"].as_array().unwrap().len(), 1);
    assert!(view["graph"]["links"].as_array().unwrap().iter().all(|link| link["rows"].is_null()));
    assert_eq!(sandbox.expect(0, &format!("review {job} --code orphan")), "No rejects match.\n");
}

#[test]
fn a_saved_page_has_no_local_path() {
    let (sandbox, job) = with_two_partners();
    let page = sandbox.expect(0, &format!("review {job} --html -"));
    let folder = sandbox.path("").file_name().unwrap().to_string_lossy().into_owned();
    assert!(page.contains(r#""path":"acme.csv","source":"acme.csv""#) && !page.contains(&folder), "{page}");
}

#[test]
fn the_server_answers_only_its_own_page() {
    let sandbox = after_orders("H,1\nL,P2,1\n");
    let Served { address, process: _process } = Served::start(&sandbox, ORDERS);
    let status = |url: &str, headers: &str| request("GET", url, headers, "").0;
    assert_eq!(status(&address, ""), 200);
    assert_eq!(status(&format!("{}x/", address.trim_end_matches('/')), ""), 403);
    assert_eq!(status(&address, "Host: elsewhere.example\r\n"), 403);
    assert_eq!(status(&address, "Origin: http://elsewhere.example\r\n"), 403);
}

#[test]
fn a_request_whose_body_never_comes_stalls_neither_other_requests_nor_stopping() {
    let sandbox = after_orders("H,1\nL,P2,1\n");
    let mut served = Served::start(&sandbox, ORDERS);
    let url = format!("{}view", served.address);
    let huge = send_head("POST", &url, "", 1 << 40);
    let _refused = send_head("POST", &url, "Origin: http://elsewhere.example\r\n", 1 << 40);
    let _within_the_limit = send_head("POST", &url, "", 100_000);
    assert_eq!(served.view(json!({}))["matched"], 1);

    let (status, body) = read_response(huge);
    assert_eq!(status, 409);
    assert!(body.contains("too long"), "{body}");

    let server = &mut served.process.0;
    assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", server.id())]).status().unwrap().success());
    assert!(server.wait().unwrap().success());
}
