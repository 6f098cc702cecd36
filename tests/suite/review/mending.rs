//! What the server's changes do to reject files, audit logs and replays.

use serde_json::{Value, json};

use super::{Served, after_reading, each};
use crate::replay::{ORDERS, after_orders};
use crate::sandbox::Sandbox;

const REJECTS: &str = "out/orders.rej";

fn audit_log(sandbox: &Sandbox) -> Value {
    sandbox.read("out/orders.rej.audit.jsonl").lines().map(|line| line.parse::<Value>().unwrap()).collect()
}

fn discard() -> Value {
    json!({ "action": "discard", "note": "a test order" })
}

#[test]
fn an_edit_changes_only_its_bytes_in_the_files_encoding_and_is_logged() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let sandbox = after_orders(utf16("H;é\r\nL; P2 ;1\r\nL;P1;1\r\nL;\"P2\";2\nL;P3\r\nH\r\nL;P1;7"));
    let served = Served::start(&sandbox, ORDERS);
    let in_all = json!({ "action": "field", "field": 1, "value": "0002", "all": { "filter": {}, "count": 2 } });
    assert_eq!(served.change(2, in_all)["changed"], 2);
    assert_eq!(served.set_field(5, 1, "a;ü")["changed"], 1);
    assert!(served.change(6, json!({ "action": "discard", "note": " " }))["error"].is_string());
    assert_eq!(served.change(6, discard())["changed"], 2);
    assert_eq!(sandbox.bytes(REJECTS), utf16("H;é\r\nL; 0002 ;1\r\nL;\"0002\";2\nL;\"a;ü\"\r\n"));
    let log = audit_log(&sandbox);
    let brief =
        |entry: &Value| json!([entry["source_line"], entry["field"], entry["old"], entry["new"], entry["note"]]);
    assert_eq!(brief(&log[1]), json!([4, "part_no", "P2", "0002", ""]));
    assert_eq!(brief(&log[4]), json!([7, "", "L;P1;7", "", "a test order"]));

    sandbox.write("parts.txt", "0002\n");
    served.ask("preview", json!({}));
    assert_eq!(served.view(json!({}))["summary"]["would_pass"], 2);
}

#[test]
fn each_kind_of_change_is_undone_to_the_byte_after_a_restart_until_it_is_replayed() {
    let sandbox = after_orders("L,P1,9\r\nH,1\r\nL, P2 ,1\r\nL,\"P2\",2\r\nL,P3,x\r\nH,2\r\nL,P4,4");
    let before = sandbox.bytes(REJECTS);
    let served = Served::start(&sandbox, ORDERS);
    served.change(3, json!({ "action": "field", "field": 1, "value": "P1", "all": { "filter": {}, "count": 2 } }));
    served.change(5, json!({ "action": "record", "value": "L,P1,3\nL,P1,4" }));
    served.change(6, discard());
    served.change(1, json!({ "action": "header", "values": ["0"] }));
    served.set_field(2, 1, "11");
    drop(served);

    let served = Served::start(&sandbox, ORDERS);
    let changes = served.ask("changes", json!({}))["changes"].take();
    assert_eq!(each(&changes, "/action"), json!(["edit", "insert", "discard", "edit", "edit"]));
    for id in each(&changes, "/id").as_array().unwrap().iter().rev() {
        assert!(served.ask("undo", json!({ "change": id }))["changed"].is_number());
    }
    assert_eq!(sandbox.bytes(REJECTS), before);
    assert_eq!(served.ask("changes", json!({}))["count"], 0);

    let change = served.set_field(3, 1, "P1")["change"].take();
    assert!(served.replay().contains("Delivered 1 record"));
    assert!(served.ask("undo", json!({ "change": change }))["error"].as_str().unwrap().contains("replayed"));
}

#[test]
fn a_discard_and_an_edit_in_one_file_replay_and_are_logged_under_their_source_lines() {
    let sandbox = after_orders("H,1\nL,P1,1\nL,P2,2\nH,2\nL,P3,3\nL,P4,4\n");
    let served = Served::start(&sandbox, ORDERS);
    served.change(1, discard());
    served.change(5, discard());
    served.set_field(6, 1, "P1");
    assert!(served.replay().contains("Delivered 1 record"));
    assert_eq!(sandbox.read("out/orders.replay-1.csv"), "cust_no,part_no,qty\n2,P1,4\n");
    assert_eq!(each(&audit_log(&sandbox), "/source_line"), json!([1, 3, 5, 6, 6]));
}

#[test]
fn a_mistyped_header_takes_its_lines_along_unless_it_is_said_to_be_none() {
    let orders = "H,0006\nL,P2,1\nH0007\nL,P1,2\nL,P1,3\nH,0008\nL,P2,4\n";
    for (keeps_followers, left) in [(false, ""), (true, "L,P1,2\nL,P1,3\n")] {
        let sandbox = after_orders(orders);
        let served = Served::start(&sandbox, ORDERS);
        let reach = served.ask("reach", json!({ "target": served.target(3) }));
        assert_eq!([&reach["followers"], &reach["adopter"]], [&json!(2), &json!("H,0006")]);
        served.change(3, json!({ "action": "discard", "note": "junk", "keeps_followers": keeps_followers }));
        assert_eq!(sandbox.read(REJECTS), format!("H,0006\nL,P2,1\n{left}H,0008\nL,P2,4\n"));
    }
}

#[test]
fn a_sound_header_is_edited_and_an_orphan_is_given_one_in_either_kind_of_job() {
    for job in [ORDERS.to_owned(), ORDERS.replace("orders.toml", "orders_short.toml")] {
        let sandbox = Sandbox::new();
        sandbox.write("orders.txt", "L,P1,1\nH,2\nL,P1,2\nL,P1,x\n").write("parts.txt", "P1\n");
        sandbox.expect(0, &format!("run {job}"));
        let served = Served::start(&sandbox, &job);
        assert_eq!(
            each(&served.ask("header", json!({ "target": served.target(1) }))["fields"], "/name"),
            json!(["cust_no"])
        );
        served.change(1, json!({ "action": "header", "values": ["a,b"] }));
        served.set_field(2, 1, "22");
        served.set_field(4, 2, "3");
        assert!(served.replay().contains("0 records still rejected"));
        assert_eq!(sandbox.read("out/orders.replay-1.csv"), "cust_no,part_no,qty\n\"a,b\",P1,1\n22,P1,3\n");
    }
}

#[test]
fn an_edit_in_all_keeps_to_the_filter_and_to_the_count_that_was_shown() {
    let sandbox = after_orders("H,1\nL,P2,11\nL,P2,12\nL,P22,13\nH,2\nL,P2,24\n");
    let served = Served::start(&sandbox, ORDERS);
    let filter = json!({ "search": ",1" });
    let count =
        |filter: &Value| served.ask("count", json!({ "target": served.target(2), "field": 1, "filter": filter }));
    assert_eq!([&count(&json!({}))["count"], &count(&filter)["count"]], [3, 2]);
    let edit =
        |count| json!({ "action": "field", "field": 1, "value": "P1", "all": { "filter": filter, "count": count } });
    assert!(served.change(2, edit(3))["error"].is_string());
    assert_eq!(served.change(2, edit(2))["changed"], 2);
    assert_eq!(sandbox.read(REJECTS), "H,1\nL,P1,11\nL,P1,12\nL,P22,13\nH,2\nL,P2,24\n");
}

#[test]
fn an_edit_follows_its_record_into_the_archive_and_a_replay_takes_no_file_unseen() {
    let sandbox = after_orders("H,1\nL,P2,1\nL,P3,1\n");
    let served = Served::start(&sandbox, ORDERS);
    let target = served.target(3);
    let version = served.view(json!({}))["summary"]["version"].take();
    sandbox.write("orders.txt", "H,1\nL,P1,5\nL,P3,1\n").expect(0, &format!("run {ORDERS}"));
    let refusal = served.ask("replay", json!({ "version": version, "paths": [REJECTS] }));
    assert!(refusal["error"].as_str().unwrap().contains("have changed"));

    served.ask("change", json!({ "target": target, "action": "field", "field": 1, "value": "P1" }));
    assert_eq!(sandbox.read(REJECTS), "H,1\nL,P3,1\n");
    let files = served.view(json!({}))["summary"]["files"].take();
    assert_eq!(each(&files, "/is_archived"), json!([false, true]));
    assert_eq!(sandbox.read(files[1]["path"].as_str().unwrap()), "H,1\nL,P2,1\nL,P1,1\n");
}

#[test]
fn a_change_to_a_record_that_was_removed_elsewhere_lands_on_no_other() {
    let sandbox = after_orders("H,1\nL,P2,1\nL,P3,1\n");
    let served = Served::start(&sandbox, ORDERS);
    let change = json!({ "target": served.target(2), "action": "record", "value": "L,P1,1" });
    sandbox.write(REJECTS, "H,1\nL,P3,1\n");
    assert!(served.ask("change", change)["error"].as_str().unwrap().contains("has changed or gone"));
    assert_eq!(sandbox.read(REJECTS), "H,1\nL,P3,1\n");
}

#[test]
fn an_edited_line_keeps_its_line_breaks_and_delivers_no_replacement_character() {
    let keys = "header = false, multiline = true, columns = ['note', 'n: int']";
    let sandbox = after_reading(keys, b"\"a\nb\r\nc\",x\r\nZo\xeb,y\r\n");
    let served = Served::start(&sandbox, "job.toml");
    assert_eq!(each(&served.view(json!({}))["records"], "/editable"), json!(["\"a\nb\nc\",x", "Zo\u{fffd},y"]));
    served.change(1, json!({ "action": "record", "value": "\"a\nb\nc\",1" }));
    served.change(4, json!({ "action": "record", "value": "Zo\u{fffd},2" }));
    assert!(served.set_field(4, 0, "Mrs Zo\u{fffd}")["error"].as_str().unwrap().contains("could not be read"));
    assert_eq!(sandbox.bytes("bad.txt"), b"\"a\nb\r\nc\",1\r\nZo\xeb,2\r\n");
    assert!(served.replay().contains("1 record still rejected"));
    assert_eq!(sandbox.read("clean.replay-1.csv"), "note,n\n\"a\nb\r\nc\",1\n");
}

#[test]
fn a_field_of_fixed_width_is_edited_in_its_place() {
    let sandbox = Sandbox::new();
    let job = "$PROJECT/stages/layout_sheet.toml -p input=in.txt";
    sandbox.write("in.txt", "HA\nLé     0000000\nT0010000000000\n").expect(0, &format!("run {job}"));
    let served = Served::start(&sandbox, job);
    assert!(served.set_field(2, 0, "too long")["error"].is_string());
    served.set_field(2, 1, "2.5");
    assert!(served.replay().contains("0 records still rejected"));
    assert_eq!(sandbox.read("out/accepted/in.replay-1.txt"), "HA\nLé     0000250\nT0010000000250\n");
}

#[test]
fn an_edit_respects_escapes_byte_positions_and_a_footer() {
    let by_bytes = "fixed = { width = 6, unit = 'bytes' }, \
                    columns = [{ name = 'a', type = 'text', at = '1-5' }, { name = 'n', type = 'int', at = '6' }]";
    let escaped = r"header = false, escape = '\', columns = ['a: text', 'n: int']";
    for (keys, input, value, edited) in
        [(escaped, ",1\nEnd\n", r"C:\new", "C:\\\\new,1\nEnd\n"), (by_bytes, "     1\nEnd\n", "Zoë", "Zoë 1\nEnd\n")]
    {
        let sandbox = after_reading(&format!("skip_footer = 1, {keys}"), input);
        let served = Served::start(&sandbox, "job.toml");
        served.set_field(1, 0, value);
        assert_eq!(sandbox.read("bad.txt"), edited);
        served.replay();
        assert_eq!(sandbox.read("clean.replay-1.csv"), format!("a,n\n{value},1\n"));
    }
}

#[test]
fn a_trace_tells_of_edits_discards_and_replays_on_the_page() {
    let sandbox = after_orders("H,77\nL,P2,1\nL,P3,1\n");
    let served = Served::start(&sandbox, ORDERS);
    served.set_field(2, 1, "P1");
    served.change(3, discard());
    served.replay();
    let trace: Value = sandbox.expect(0, "trace H,77 --json").parse().unwrap();
    let fates = |record: usize| each(&trace["records"][record]["events"], "/fate");
    assert_eq!(fates(1), json!(["rejected", "mended", "replayed"]));
    assert_eq!(fates(2), json!(["rejected", "discarded"]));
    assert!(sandbox.expect(0, "history").contains(" replay "));
}

#[test]
fn json_is_mended_by_value_and_stays_valid() {
    let keys = "format = 'json', encoding = 'latin1', record = [
      { name = 'order', fields = [{ name = 'cust', type = 'text', from = 'buyer.no' }] },
      { name = 'items', parent = 'order', fields = ['qty: decimal(2)'] },
    ]";
    let records = [
        r#"{"buyer": {"no": "1"}, "items": [{"qty": 1}, {"qty": "many"}]}"#,
        r#"{"items": [{"qty": NaN}]}"#,
        r#"{"buyer": null, "items": [{}]}"#,
        "4",
        "5",
    ];
    let sandbox = after_reading(keys, format!("[{}]", records.join(",")));
    let served = Served::start(&sandbox, "job.toml");
    assert!(served.set_field(1, 2, "1.005")["error"].is_string());
    for (line, field, value) in [(1, 2, "2.5"), (2, 0, "\"€"), (2, 1, "3"), (3, 0, "c"), (3, 1, "4")] {
        assert_eq!(served.set_field(line, field, value)["changed"], 1);
    }
    assert!(served.change(4, json!({ "action": "record", "value": "{\"a\":" }))["error"].is_string());
    served.change(4, json!({ "action": "record", "value": r#"{"buyer.no":"d","items":{"qty":5}}"# }));
    served.change(5, discard());
    let mended = r#"[
{"buyer": {"no": "1"}, "items": [{"qty": 1}, {"qty": 2.50}]},
{"items": [{"qty": 3.00}],"buyer":{"no":"\"\u20ac"}},
{"buyer": {"no":"c"}, "items": [{"qty":4.00}]},
{"buyer.no":"d","items":{"qty":5}}
]
"#;
    assert_eq!(sandbox.read("bad.txt"), mended);
    assert!(served.replay().contains("Delivered 4 records"));
    assert_eq!(sandbox.read("clean.replay-1.csv"), "cust,qty\n1,1.00\n1,2.50\n\"\"\"€\",3.00\nc,4.00\nd,5.00\n");
}

#[test]
fn a_change_and_a_replay_are_counted_across_all_their_files_and_outputs() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in/*.csv', columns = ['kind', 'n: int'] },
      { name = 'left', type = 'transform', where = \"kind = 'a'\" },
      { name = 'file', type = 'write', path = 'a.csv' },
      { name = 'right', type = 'transform', from = 'input', where = \"kind = 'b'\" },
      { name = 'other', type = 'write', path = 'b.csv' },
      { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad/{@name}' },
    ]";
    let sandbox = Sandbox::new();
    sandbox.write("in/1.csv", "kind,n\na,x\nb,x\n").write("in/2.csv", "kind,n\nb,x\nc,x\nb,y\n");
    sandbox.write("job.toml", job).expect(0, "run job.toml");
    let served = Served::start(&sandbox, "job.toml");
    served.change(2, json!({ "action": "field", "field": 1, "value": "1", "all": { "filter": {}, "count": 4 } }));
    let change = &served.ask("changes", json!({}))["changes"][0];
    assert_eq!([&change["records"], &change["files"]], [4, 2]);
    let said = served.replay();
    assert!(said.contains("Delivered 3 records to ") && said.contains("dropped 1 record. 1 record still"), "{said}");
}

#[test]
fn zeros_may_be_removed_on_the_page_and_those_that_it_adds_are_guarded() {
    let sandbox = after_reading("columns = ['account', 'n: int']", "account,n\n007,x\n008,x\n");
    let served = Served::start(&sandbox, "job.toml");
    for (line, field, value) in [(2, 0, "7"), (2, 1, "1"), (3, 0, "0456"), (3, 1, "2")] {
        assert_eq!(served.set_field(line, field, value)["changed"], 1);
    }
    sandbox.expect(0, "replay job.toml --dry-run");
    let said = sandbox.write("bad.txt", "account,n\r\n7,1\r\n456,2\r\n").expect(2, "replay job.toml");
    assert!(said.contains("`account` on line 3 has lost its leading zeros"), "{said}");
}
