//! Mending the rejects of a query on the review page.

use serde_json::json;

use super::Served;
use crate::database::{Database, Kind};

const JOB: &str = "stage = [
  { name = 'input', type = 'query', url = 'sqlite:test.db', sql = 'select * from t' },
  { name = 'output', type = 'write', path = 'out.jsonl' },
  { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad.csv' },
]";

#[test]
fn a_row_is_mended_and_replayed_with_its_nulls_or_undone_to_the_byte() {
    let db = Database::fresh(Kind::Sqlite);
    db.run("CREATE TABLE t (qty INTEGER, note TEXT);\nINSERT INTO t VALUES ('one', 'a\nb'), ('two', NULL), ('x', 'c')");
    let sandbox = db.sandbox.write("job.toml", JOB);
    sandbox.expect(0, "run job.toml");
    let before = sandbox.read("bad.csv");
    let served = Served::start(sandbox, "job.toml");
    let change = served.set_field(3, 1, "d,\"e\"");
    assert!(sandbox.read("bad.csv").ends_with("x,\"d,\"\"e\"\"\"\n"));
    served.ask("undo", json!({ "change": change["change"] }));
    assert_eq!(sandbox.read("bad.csv"), before);

    assert!(served.set_field(1, 0, "many")["error"].as_str().unwrap().contains("whole number"));
    served.set_field(1, 0, "1");
    served.set_field(2, 0, "2");
    served.set_field(3, 0, "");
    served.set_field(3, 1, "");
    assert!(served.replay().contains("Delivered 3 records"));
    assert_eq!(
        sandbox.read("out.replay-1.jsonl"),
        "{\"qty\":1,\"note\":\"a\\nb\"}\n{\"qty\":2,\"note\":null}\n{\"qty\":null,\"note\":\"\"}\n"
    );
}
