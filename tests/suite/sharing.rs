//! Included files and shared layouts count as part of the job, in every command.

use crate::sandbox::Sandbox;

const JOB: &str = r#"stage = [
  { name = "feed", type = "include", path = "parts/feed.toml" },
  { name = "checks", type = "include", path = "parts/limit.toml", params = { most = 5 } },
  { name = "output", type = "write", path = "out/{@name}" },
  { name = "rejects", type = "rebuild", rejects_of = "feed", path = "bad/{@name}" },
]"#;
const FEED: &str = r#"stage = [{ name = "file", type = "read", path = "in/*.csv", columns = "layout.toml" }]"#;
const LIMIT: &str = r#"params = { most = { required = true } }
stage = [
  { name = "small", type = "validate", rules = [{ check = "v <= CAST(${most} AS int)", code = "large" }] },
  { name = "copy", type = "transform", select = ["v"] },
]"#;
const RAISE_LIMIT: &str = "sed -i 's/v <= /v <= 5 + /' parts/limit.toml";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", JOB).write("parts/feed.toml", FEED).write("parts/limit.toml", LIMIT);
    sandbox.write("parts/layout.toml", "columns = ['v: int']\n").write("in/a.csv", "v\n1\n7\n20\n");
    sandbox
}

fn including(path: &str) -> String {
    format!("stage = [{{ name = 'next', type = 'include', path = '{path}' }}]")
}

#[test]
fn review_and_replay_use_the_included_file_as_it_is_now() {
    let sandbox = project();
    sandbox.expect(0, "run job.toml");
    assert!(sandbox.read("bad/a.csv.reasons.csv").contains("checks.small"));
    assert!(sandbox.expect(0, "review job.toml --json").contains("checks.small"));
    sandbox.shell(0, RAISE_LIMIT);
    sandbox.expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/a.replay-1.csv"), "v\n7\n");
    assert_eq!(sandbox.read("bad/a.csv"), "v\n20\n");
    assert!(sandbox.expect(0, "trace 20").contains("checks.small"));
}

#[test]
fn the_jobs_hash_changes_with_each_shared_file() {
    let sandbox = project();
    let hash_after = |change: &str| {
        let history = sandbox.shell(0, &format!("{change}; stagerun run job.toml -q 2>log; stagerun history --json"));
        serde_json::from_str::<serde_json::Value>(&history).unwrap()["runs"][0]["job_hash"].as_str().unwrap().to_owned()
    };
    let first = hash_after("true");
    assert_eq!(hash_after("touch parts/*"), first);
    let second = hash_after(RAISE_LIMIT);
    assert_ne!(second, first);
    assert_ne!(hash_after("echo '# new' >> parts/layout.toml"), second);
}

#[test]
fn shards_of_a_job_with_includes_merge_unless_a_shared_file_has_changed() {
    let sandbox = project();
    sandbox.shell(0, "for k in 1 2; do stagerun run job.toml --shard $k/2 --work-dir work; done");
    sandbox.shell(0, &format!("cp parts/limit.toml kept; {RAISE_LIMIT}"));
    assert!(sandbox.expect(1, "merge job.toml --work-dir work").contains("before the job was changed"));
    sandbox.shell(0, "mv kept parts/limit.toml; stagerun merge job.toml --work-dir work");
    assert_eq!([sandbox.read("out/a.csv"), sandbox.read("bad/a.csv")], ["v\n1\n", "v\n7\n20\n"]);
}

#[test]
fn shards_notice_the_clock_and_the_variables_that_an_included_file_uses() {
    let sandbox = project();
    sandbox.write("parts/limit.toml", LIMIT.replace(r#"["v"]"#, r#"["v", "current_date AS day"]"#));
    assert!(sandbox.expect(2, "run job.toml --shard 1/1 --work-dir work").contains("--now"));
    sandbox.write("parts/limit.toml", LIMIT.replace(r#"["v"]"#, r#"["v", "md5(${env:SEED}) AS mark"]"#));
    sandbox.shell(0, "SEED=first stagerun run job.toml --shard 1/1 --work-dir work");
    assert!(sandbox.shell(1, "SEED=second stagerun merge job.toml --work-dir work").contains("another value"));
}

#[test]
fn a_source_inside_an_include_can_be_watched() {
    let sandbox = project();
    sandbox.expect(0, "watch job.toml --once --settle 0");
    sandbox.write("in/b.csv", "v\n7\n").shell(0, RAISE_LIMIT);
    sandbox.expect(0, "watch job.toml --once --settle 0 --source feed.file");
    assert_eq!([sandbox.read("out/a.csv"), sandbox.read("out/b.csv")], ["v\n1\n", "v\n7\n"]);
}

#[test]
fn neither_an_output_nor_the_report_may_replace_a_shared_file() {
    let sandbox = project();
    for file in ["parts/limit.toml", "parts/layout.toml"] {
        let before = sandbox.read(file);
        sandbox.write("other.toml", JOB.replace("out/{@name}", file));
        assert!(sandbox.expect(2, "run other.toml").contains("would write over its own input"));
        assert!(sandbox.expect(2, &format!("run job.toml --report {file}")).contains("the report would replace"));
        assert_eq!(sandbox.read(file), before);
    }
}

#[test]
fn links_inside_an_include_can_be_seen_and_nothing_is_written_or_loaded() {
    let sandbox = project();
    let with_load = LIMIT.replace(
        "  { name = \"copy\"",
        "{ name = 'table', type = 'load', url = 'sqlite:shop.db', table = 't', mode = 'append' },\n{ name = \"copy\"",
    );
    sandbox.write("parts/limit.toml", with_load);
    let before = sandbox.tree(".");
    let rows = |link: &str| sandbox.expect(0, &format!("peek job.toml -q --link {link}"));
    assert_eq!(rows("feed"), "     2  v=1\n     3  v=7\n     4  v=20\n");
    for link in ["checks", "checks.small", "checks.table", "checks.copy"] {
        assert_eq!(rows(link), "     2  v=1\n");
    }
    assert!(rows("checks.small.reject").starts_with("     3  v=7\n        ! large"));
    assert!(sandbox.expect(2, "peek job.toml --link checks.smal").contains("did you mean `checks.small`?"));
    assert!(sandbox.expect(2, "peek job.toml --link output").contains("it reads `checks.copy`"));
    assert_eq!(sandbox.tree("."), before);
}

#[test]
fn a_file_can_be_peeked_at_through_a_shared_layout() {
    let rows = project().expect(0, "peek in/a.csv -q --limit 1 --with columns=parts/layout.toml");
    assert_eq!(rows, "     2  v=1\n");
}

#[test]
fn a_secret_stays_a_secret_through_the_parameters_of_includes() {
    for (keys, given) in [
        ("url = 'sqlite:shop.db', password = '${inner}'", "${outer}"),
        ("url = '${inner}'", "postgres://me:${outer}@${host}:1/shop"),
    ] {
        let sandbox = Sandbox::new();
        let job = "params = { word = '', host = '127.0.0.1' }
            stage = [
              { name = 'input', type = 'read', path = 'in.csv' },
              { name = 'a', type = 'include', path = 'a.toml', params = { outer = '${word}', host = '${host}' } },
            ]";
        let middle = format!(
            "params = {{ outer = '', host = '' }}
            stage = [{{ name = 'b', type = 'include', path = 'b.toml', params = {{ inner = '{given}' }} }}]"
        );
        let inner = format!(
            "params = {{ inner = '' }}
            stage = [{{ name = 'table', type = 'load', table = 't', mode = 'append', {keys} }}]"
        );
        sandbox.write("job.toml", job).write("a.toml", middle).write("b.toml", inner).write("in.csv", "v\n1\n");
        // A short secret is not masked, so only its way to the password can keep it out of the history.
        let script = "stagerun run job.toml -p word=q7z >log 2>&1 || true; stagerun history --json";
        let history: serde_json::Value = serde_json::from_str(&sandbox.shell(0, script)).unwrap();
        let params = &history["runs"][0]["params"];
        assert_eq!((params["word"].as_str(), params["host"].as_str()), (None, Some("127.0.0.1")), "{history}");
    }
}

#[test]
fn a_password_that_an_include_gives_is_blanked_in_the_lines_that_an_error_shows() {
    let sandbox = Sandbox::new();
    sandbox
        .write("job.toml", "stage = [{ name = 'a', type = 'include', path = 'a.toml', params = { p = 'hunter2' } }]");
    sandbox.write("a.toml", "params = { p = '' }\nstage = [{ name = 't', type = 'load', password = '${p}' }]");
    let messages = sandbox.expect(2, "check job.toml");
    assert!(messages.contains("job.toml:1") && !messages.contains("hunter2"), "{messages}");
}

#[test]
fn a_circle_through_a_symbolic_link_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", including("parts/a.toml")).write("parts/a.toml", including("again/link.toml"));
    sandbox.shell(0, "ln -s . parts/again; ln -s a.toml parts/link.toml");
    assert!(sandbox.expect(2, "check job.toml").contains("a circle: parts/a.toml -> parts/again/link.toml"));
}

#[test]
fn a_job_that_is_a_symbolic_link_finds_the_files_beside_its_target() {
    let sandbox = project();
    sandbox.shell(0, "mkdir live; ln -s ../job.toml live/job.toml; stagerun run live/job.toml");
    assert_eq!(sandbox.read("out/a.csv"), "v\n1\n");
}

#[test]
fn includes_that_nest_or_multiply_without_bound_are_refused() {
    let sandbox = Sandbox::new();
    for level in 0..20 {
        sandbox.write(&format!("{level}.toml"), including(&format!("{}.toml", level + 1)));
    }
    assert!(sandbox.expect(2, "check 0.toml").contains("more than 16 deep"));

    for level in 0..15 {
        let include = |name| format!("{{ name = '{name}', type = 'include', path = '{}.toml' }}", level + 1);
        sandbox.write(&format!("{level}.toml"), format!("stage = [{}]", ["a", "b", "c", "d"].map(include).join(",")));
    }
    sandbox.write("15.toml", "stage = [{ name = 'copy', type = 'transform' }]");
    assert_eq!(sandbox.expect(2, "check 0.toml").matches("more than 1000 stages").count(), 1);
}

#[test]
fn a_case_finds_the_shared_files_beside_its_job() {
    let sandbox = project();
    let case = "[[case]]\nname = 'a'\njob = 'job.toml'\nfiles.'in/b.csv' = \"v\\n2\\n9\\n\"\nexpect.'out/b.csv' = \"v\\n2\\n\"";
    assert!(sandbox.write("job.test.toml", case).expect(0, "test job.test.toml").contains("1 case passed"));
}
