//! Commands and mail when a run ends.

use crate::database::setting;
use crate::sandbox::Sandbox;

const RUN: &str = "run job.toml --params p.toml";

fn with_notify(keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let job = "params = { who = '' }
    stage = [
      { name = 'input', type = 'read', path = 'in.csv', columns = 'n: int' },
      { name = 'output', type = 'write', path = 'out/clean.csv' },
      { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' },
    ]";
    sandbox.write("job.toml", job).write("in.csv", "n\n1\nx\ny\n").write("p.toml", format!("[notify]\n{keys}"));
    sandbox
}

/// Returns the last mail whose first recipient was `name@example.org`.
pub fn mail_to(name: &str) -> Option<serde_json::Value> {
    let path = format!("{}/mail/{name}@example.org", setting("SERVERS"));
    let mail = std::fs::read(&path).ok()?;
    std::fs::remove_file(path).unwrap();
    serde_json::from_slice(&mail).ok()
}

#[test]
fn a_watch_tells_that_it_cannot_start_and_that_it_refuses_a_file() {
    let sandbox = with_notify("command = ['tee', 'heard']");
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in/*.csv' },
      { name = 'output', type = 'write', path = 'out/all.csv', mode = 'append' },
    ]";
    sandbox.write("p.toml", format!("job = 'job.toml'\n{}", sandbox.read("p.toml"))).write("in/a.csv", "n\n1\n");
    let watch = "watch --params p.toml --once --settle 0s";
    sandbox.write("job.toml", job.replace("'read'", "'raed'")).expect(2, watch);
    assert_eq!(sandbox.json("heard")["job"], "job.toml");
    sandbox.write("job.toml", job).expect(0, watch);
    sandbox.shell(0, "rm heard; touch -d '2020-01-01' in/a.csv");
    sandbox.expect(1, watch);
    assert!(sandbox.json("heard")["error"].as_str().unwrap().contains("on_resend"));
    assert_eq!(sandbox.expect(0, "history job.toml --json").matches("\"failed\"").count(), 1);
}

#[test]
fn a_command_gets_the_report_on_the_events_chosen_and_no_shell() {
    let sandbox = with_notify("command = ['tee', '$HOME; ${who}']");
    let heard = |exit, flags: &str| {
        _ = std::fs::remove_file(sandbox.path("$HOME; me"));
        sandbox.expect(exit, &format!("{RUN} -p who=me{flags}"));
        sandbox.path("$HOME; me").exists().then(|| sandbox.json("$HOME; me")["status"].as_str().unwrap().to_owned())
    };
    assert_eq!(heard(0, "").unwrap(), "finished");
    assert_eq!(heard(3, " --max-rejects 1").unwrap(), "too_many_rejects");
    assert_eq!(heard(2, " -p unknown=1").unwrap(), "failed");
    sandbox.write("in.csv", "n\n1\n");
    assert_eq!(heard(0, ""), None);
    sandbox.shell(0, "rm in.csv");
    assert_eq!(heard(1, "").unwrap(), "failed");
}

#[test]
fn a_notice_that_fails_is_reported_and_undoes_nothing() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let sandbox =
        with_notify(&format!("command = 'false'\nsmtp = '{closed}'\nfrom = 'a@example.org'\nto = 'b@example.org'"));
    let messages = sandbox.expect(0, RUN);
    assert!(messages.contains("cannot notify by `false`") && messages.contains("cannot send the mail"), "{messages}");
    assert_eq!(sandbox.read("out/clean.csv"), "n\n1\n");
}

#[test]
fn check_finds_faults_in_the_table() {
    let keys = "smtp = 'localhost'\nfrom = 'a@example.org'\nto = \"b@example.org\\nBcc: c@example.org\"\nsubject = '{{.Jab}}'\nbody = '{{range'";
    let messages = with_notify(keys).expect(2, "check job.toml --params p.toml");
    assert!(["no mail address", "Jab", "p.toml:6"].iter().all(|words| messages.contains(words)), "{messages}");
    let messages = with_notify("command = ['true']\non = 'fail'").expect(2, "check job.toml --params p.toml");
    assert!(messages.contains("did you mean `failed`"), "{messages}");
}

mod with_servers {
    use super::*;

    #[test]
    #[ignore = "needs tests/servers/run"]
    fn mail_goes_by_tls_with_a_password_to_all_recipients_with_the_reasons_attached() {
        for (port, tls) in [("STARTTLS_PORT", "starttls"), ("SMTPS_PORT", "tls")] {
            let trust = format!("root_certificate = '{}/root.pem'\n", setting("SERVERS"));
            let keys = format!(
                "smtp = 'localhost:{}'\ntls = '{tls}'\n{trust}username = 'tester'\npassword = '${{env:TEST_PASSWORD}}'\nattach = 150
                from = 'Nightly <job@example.org>'\nto = '{tls}@example.org'\ncc = ['c@example.org']\nbcc = 'hidden@example.org'",
                setting(port)
            );
            with_notify(&keys).expect(0, RUN);
            let mail = mail_to(tls).unwrap();
            assert_eq!(mail["recipients"].as_array().unwrap()[1..], ["c@example.org", "hidden@example.org"]);
            assert_eq!(mail["headers"]["Subject"], "stagerun: job finished with 2 rejects");
            assert!(!mail["headers"].to_string().contains("hidden"));
            assert_eq!(mail["attachments"]["bad.reasons.csv"].as_str().unwrap().lines().count(), 2);
            assert!(mail["body"].as_str().unwrap().contains("Only the start of out/bad.reasons.csv"));
            for spoilt in [keys.replace(&trust, ""), keys.replace("${env:TEST_PASSWORD}", "mistaken")] {
                assert!(with_notify(&spoilt).expect(0, RUN).contains("cannot send the mail") && mail_to(tls).is_none());
            }
        }
    }

    #[test]
    #[ignore = "needs tests/servers/run"]
    fn a_refused_recipient_is_named_and_the_others_get_the_mail() {
        let server = format!("smtp = '127.0.0.1:{}'\nfrom = 'job@example.org'", setting("SMTP_PORT"));
        let to = "to = ['unknown@example.org', 'known@example.org']\nbcc = ['unknown2@example.org', 'b@example.org']";
        let messages = with_notify(&format!("{server}\n{to}")).expect(0, RUN);
        assert!(
            messages.contains("cannot send the mail to unknown@example.org") && messages.contains("No such user"),
            "{messages}"
        );
        assert_eq!(mail_to("known").unwrap()["recipients"], serde_json::json!(["known@example.org", "b@example.org"]));
        let messages = with_notify(&format!("{server}\nto = 'unknown@example.org'")).expect(0, RUN);
        assert!(messages.contains("refused every recipient"), "{messages}");
    }

    #[test]
    #[ignore = "needs tests/servers/run"]
    fn no_mail_goes_in_the_clear_when_starttls_is_required() {
        let keys = format!(
            "smtp = '127.0.0.1:{}'\ntls = 'starttls'\nfrom = 'job@example.org'\nto = 'clear@example.org'",
            setting("SMTP_PORT")
        );
        assert!(with_notify(&keys).expect(0, RUN).contains("STARTTLS is not supported"));
        assert!(mail_to("clear").is_none());
    }

    #[test]
    #[ignore = "needs tests/servers/run"]
    fn a_line_end_in_a_subject_adds_no_header() {
        let keys = format!(
            "smtp = '127.0.0.1:{}'\nfrom = 'job@example.org'\nto = 'plain@example.org'\nsubject = \"{{{{.Status}}}} ü\\nX-Evil: 1\"",
            setting("SMTP_PORT")
        );
        with_notify(&keys).write("in.csv", "other\n").expect(1, RUN);
        let mail = mail_to("plain").unwrap();
        assert_eq!(mail["headers"]["Subject"], "failed ü X-Evil: 1");
        assert!(mail["body"].as_str().unwrap().contains("the header row lacks `n`"));
    }
}

#[test]
fn a_template_with_a_broken_action_is_a_fault() {
    for (subject, exit) in [
        ("{{ ", 2),
        ("{{ é }}", 2),
        ("{{ .Job }} {{", 2),
        ("é{{- .Job -}} é", 0),
        ("Grüße {{ printf \"%s é\" .Job }}", 0),
    ] {
        let table = format!(
            "[notify]\nsmtp = '127.0.0.1:25'\nfrom = 'a@example.org'\nto = 'b@example.org'\nsubject = '{subject}'"
        );
        let messages =
            Sandbox::new().write("p.toml", table).expect(exit, "check $PROJECT/stages/orders.toml --params p.toml");
        assert!(!messages.contains("panicked") && messages.contains("template") == (exit == 2), "{messages}");
    }
}
