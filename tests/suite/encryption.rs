//! OpenPGP inputs and outputs, and the rejects of an encrypted source.

mod gnupg;
pub mod party;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use self::party::Party;
use crate::archives::{unzipped, zipped};
use crate::review::Served;
use crate::sandbox::{Sandbox, TUNINGS};

const DECRYPT: &str = "pgp = { decrypt_with = 'keys/us.secret' }";
const VERIFY: &str = "pgp = { decrypt_with = 'keys/us.secret', signed_by = 'keys/partner.public' }";
const CLEAN: &str = "path = 'out/clean.csv', header = false";
const ROWS: &str = "part,qty\nA,1\nB,confidential\n";
const REJECTS: &str = "out/bad/a.csv.pgp";

/// Takes further keys for each of the three stages.
fn job(input: &str, output: &str, rejects: &str) -> String {
    format!(
        "stage = [
          {{ name = 'input', type = 'read', path = 'in/*', columns = ['part', 'qty: int'], {input} }},
          {{ name = 'output', type = 'write', {output} }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad/{{@name}}', {rejects} }},
        ]"
    )
}

fn parties(sandbox: &Sandbox) -> [Party; 2] {
    ["us", "partner"].map(|name| Party::new(sandbox, name))
}

fn assert_nowhere_on_disk(sandbox: &Sandbox, text: &str) {
    for (path, content) in sandbox.tree(".") {
        assert!(!content.contains(text), "{path} has {text}");
    }
}

#[test]
fn a_key_from_a_pipe_serves_every_pass() {
    let sandbox = Sandbox::new();
    parties(&sandbox);
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.txt', record = [
        { name = 'sale', tag = 'H', fields = ['sale'], whole = true },
        { name = 'line', tag = 'L', parent = 'sale', fields = ['n: int'] },
      ] },
      { name = 'checked', type = 'validate', from = 'input.line', rules = [{ check = 'n > 0' }] },
      { name = 'output', type = 'write', path = 'out/clean.csv.pgp', pgp = { encrypt_to = '/dev/stdin' } },
      { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.txt' },
    ]";
    sandbox.write("job.toml", job).write("in.txt", "H,1\nL,1\nL,0\nH,2\nL,2\n");
    assert!(sandbox.shell(0, "cat keys/us.public | stagerun run job.toml").contains("runs again"));
    assert_eq!(sandbox.read("out/bad.txt"), "H,1\nL,1\nL,0\n");
}

#[test]
fn rejects_stay_encrypted_through_review_trace_and_replay() {
    for tuning in [TUNINGS[0], TUNINGS[2]] {
        let sandbox = Sandbox::tuned(tuning);
        let [us, partner] = parties(&sandbox);
        sandbox.write("in/a.csv.pgp", us.encrypt(ROWS, Some(&partner))).write("job.toml", job(VERIFY, CLEAN, ""));
        let messages = sandbox.expect(0, "run job.toml --report report.json");
        assert!(messages.contains("line 3: bad_value in qty") && !messages.contains("confidential"), "{messages}");
        assert_eq!(sandbox.read("out/clean.csv"), "A,1\n");
        assert_eq!(us.read(&sandbox, REJECTS), "part,qty\nB,confidential\n");
        assert!(us.read(&sandbox, &format!("{REJECTS}.reasons.csv")).contains("confidential"));
        for command in ["review job.toml", "trace confid", "peek job.toml --link input.reject"] {
            assert!(sandbox.expect(0, command).contains("confidential"), "{command}");
        }
        assert!(sandbox.expect(0, "peek in/a.csv.pgp --with pgp.decrypt_with=keys/us.secret").contains("confidential"));

        assert_eq!(Served::start(&sandbox, "job.toml").set_field(3, 1, "2")["changed"], json!(1));
        assert_eq!(us.read(&sandbox, REJECTS), "part,qty\nB,2\n");
        assert_nowhere_on_disk(&sandbox, "confidential");
        sandbox.expect(0, "replay job.toml");
        assert_eq!(sandbox.read("out/clean.replay-1.csv"), "B,2\n");
        assert!(us.read(&sandbox, &format!("{REJECTS}.audit.jsonl")).contains(r#""action":"replay""#));
        assert!(sandbox.expect(0, "trace confid").contains("clean.replay-1.csv"));
        assert_nowhere_on_disk(&sandbox, "confidential");
    }
}

#[test]
fn an_archived_night_stays_encrypted_and_a_repeated_one_is_not_archived() {
    let sandbox = Sandbox::new();
    let [us, _] = parties(&sandbox);
    sandbox.write("in/a.csv.pgp", us.encrypt(ROWS, None)).write("job.toml", job(DECRYPT, CLEAN, ""));
    sandbox.shell(0, "stagerun run job.toml; stagerun run job.toml");
    assert!(sandbox.list("out/bad/archive").is_empty());
    sandbox.write("in/a.csv.pgp", us.encrypt("part,qty\nC,x\n", None)).expect(0, "run job.toml");
    assert_nowhere_on_disk(&sandbox, "confidential");
    let archived = format!("out/bad/archive/{}", sandbox.list("out/bad/archive")[0]);
    sandbox.write(&archived, us.encrypt("part,qty\nB,2\n", None));
    sandbox.expect(0, &format!("replay job.toml --rejects {archived}"));
    assert_eq!(sandbox.read("out/clean.replay-1.csv"), "B,2\n");
    assert_nowhere_on_disk(&sandbox, "confidential");
}

#[test]
fn a_job_may_encrypt_its_rejects_to_the_sender_too_or_leave_them_plain() {
    let sandbox = Sandbox::new();
    let [us, partner] = parties(&sandbox);
    sandbox.write("in/day.zip.pgp", us.encrypt(zipped(&[("a.csv", ROWS)]), Some(&partner)));
    let for_partner = "pgp = { encrypt_to = 'keys/partner.public', sign_with = 'keys/us.secret' }";
    sandbox.write("job.toml", job(VERIFY, CLEAN, for_partner)).expect(0, "run job.toml");
    assert_eq!(partner.decrypt(&sandbox.bytes(REJECTS), Some(&us)).unwrap(), b"part,qty\nB,confidential\n");
    assert!(partner.read(&sandbox, &format!("{REJECTS}.reasons.csv")).contains("in/day.zip.pgp/a.csv,3"));
    assert!(sandbox.expect(0, "review job.toml").contains("confidential"));

    sandbox.write("job.toml", job(VERIFY, CLEAN, "pgp = { encrypt = false }")).expect(0, "run job.toml");
    assert_eq!(sandbox.read("out/bad/a.csv"), "part,qty\nB,confidential\n");
}

#[test]
fn outputs_are_encrypted_to_their_recipients_alone() {
    let sandbox = Sandbox::new();
    let [us, partner] = parties(&sandbox);
    sandbox.write("in/a.csv", ROWS);
    let keys = "header = false, pgp = { encrypt_to = 'keys/partner.public', sign_with = 'keys/us.secret' }";
    let written = |path: &str, file: &str| {
        sandbox.write("job.toml", job("", &format!("path = '{path}', {keys}"), "")).expect(0, "run job.toml");
        assert_eq!(us.decrypt(&sandbox.bytes(file), None), None);
        partner.decrypt(&sandbox.bytes(file), Some(&us)).unwrap()
    };
    assert_eq!(written("o.csv", "o.csv.pgp"), b"A,1\n");
    assert_eq!(written("o.csv.asc", "o.csv.asc"), b"A,1\n");
    assert!(sandbox.read("o.csv.asc").starts_with("-----BEGIN PGP MESSAGE"));
    assert_eq!(zstd::decode_all(&written("o.csv.zst.gpg", "o.csv.zst.gpg")[..]).unwrap(), b"A,1\n");
    assert_eq!(unzipped(written("o.zip/{part}.csv", "o.zip.pgp")), ["A.csv: A,1\n"]);
}

#[test]
fn a_file_that_is_not_protected_as_the_job_says_delivers_nothing() {
    let sandbox = Sandbox::new();
    let [us, partner] = parties(&sandbox);
    let stranger = Party::new(&sandbox, "stranger");
    let sound = us.encrypt(ROWS, Some(&partner));
    let mut forged = partner.sign(ROWS);
    let quantity = forged.windows(3).position(|bytes| bytes == b"A,1").unwrap() + 2;
    forged[quantity] = b'9';
    sandbox.write("job.toml", job(VERIFY, "path = '-'", ""));
    for (name, bytes, fault) in [
        ("a.pgp", us.encrypt(ROWS, None), "it is not signed"),
        ("a.pgp", us.encrypt(ROWS, Some(&stranger)), "which is not in `signed_by`"),
        ("a.pgp", stranger.encrypt(ROWS, Some(&partner)), "no key in `decrypt_with` opens it"),
        ("a.pgp", forged, "its signature does not match"),
        ("a.pgp", sound[..sound.len() - 1].to_vec(), "cut short"),
        ("a.pgp", ROWS.into(), "not an OpenPGP message"),
        ("a.csv", ROWS.into(), "it is not signed"),
        ("a.dat", sound.clone(), "only a file whose name ends in .pgp"),
        ("a.pgp", sound.repeat(2), "several OpenPGP messages are joined"),
        ("a.pgp", us.encrypt("A,1\nB,2\n", Some(&partner)), "the header row lacks `part`, `qty`; it has other text"),
        ("a.asc", ROWS.into(), "it is not signed"),
        ("a.zip.pgp", us.encrypt(zipped(&[("a.csv", ROWS)]), None), "it is not signed"),
    ] {
        sandbox.shell(0, "rm -rf in");
        let messages = sandbox.write(&format!("in/{name}"), bytes).expect(1, "run job.toml");
        assert!(messages.contains(fault) && !messages.contains("A,1"), "{fault}: {messages}");
    }
}

#[test]
fn a_change_anywhere_in_the_encrypted_data_is_noticed() {
    let sandbox = Sandbox::new();
    let [us, partner] = parties(&sandbox);
    sandbox.write("job.toml", job(DECRYPT, "path = '-'", ""));
    for signer in [None, Some(&partner)] {
        let sound = us.encrypt(ROWS, signer);
        for position in (50..sound.len()).rev().step_by(11) {
            let mut altered = sound.clone();
            altered[position] ^= 1;
            let messages = sandbox.write("in/a.pgp", altered).expect(1, "run job.toml");
            assert!(messages.contains("cannot read in/a.pgp") && !messages.contains("A,1"), "{position}: {messages}");
        }
    }
}

#[test]
fn armour_may_stand_in_a_mail_but_a_second_message_is_not_lost() {
    let sandbox = Sandbox::new();
    let [us, _] = parties(&sandbox);
    let encrypting = job("", "path = 'a.asc', pgp = { encrypt_to = 'keys/us.public' }", "");
    sandbox.write("in/a.asc", ROWS).write("job.toml", encrypting).expect(0, "run job.toml");
    let armored = sandbox.read("a.asc");
    sandbox.write("job.toml", job(DECRYPT, "path = '-'", ""));
    for text in [format!("Hello,\n\n{armored}\nRegards\n"), format!("\u{feff}{armored}").replace('\n', "\r\n")] {
        assert!(sandbox.write("in/a.asc", text).expect(0, "run job.toml").starts_with("part,qty\nA,1\n"));
    }
    sandbox.write("in/b.pgp", us.encrypt(ROWS, None).repeat(2)).shell(0, "rm in/a.asc");
    assert!(sandbox.expect(1, "run job.toml").contains("several OpenPGP messages"));
    sandbox.shell(0, "rm in/b.pgp");
    for gap in [0, 1 << 20] {
        sandbox.write("in/a.asc", [&*armored, &"\n".repeat(gap), &armored].concat());
        assert!(sandbox.expect(1, "run job.toml").contains("several OpenPGP messages"));
        sandbox.write("in/a.asc", [armored.as_bytes(), &vec![b'\n'; gap], &us.encrypt(ROWS, None)].concat());
        assert!(sandbox.expect(1, "run job.toml").contains("several OpenPGP messages"));
    }
}

#[test]
fn a_small_message_that_unpacks_to_a_huge_one_is_refused() {
    let sandbox = Sandbox::new();
    let [us, _] = parties(&sandbox);
    sandbox.write("in/a.pgp", us.encrypt("\n".repeat(4 << 20), None)).write("job.toml", job(DECRYPT, CLEAN, ""));
    assert!(sandbox.expect(1, "run job.toml --max-unpacked 1MiB").contains("raise --max-unpacked"));

    // Each layer by itself is within the limit.
    let row = format!("{},1\n", "A".repeat(20_000));
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(row.as_bytes()).unwrap();
    sandbox.shell(0, "rm in/*");
    sandbox.write("in/a.gz.pgp", us.encrypt(gzip.finish().unwrap().repeat(200), None));
    sandbox.write("job.toml", job(&format!("header = false, {DECRYPT}"), CLEAN, ""));
    assert!(sandbox.expect(1, "run job.toml --max-unpacked 1MiB").contains("raise --max-unpacked"));
}

#[test]
fn values_that_are_looked_up_in_an_encrypted_file_reach_no_plain_reasons() {
    let sandbox = Sandbox::new();
    let [us, _] = parties(&sandbox);
    let job = format!(
        "stage = [
          {{ name = 'notes', type = 'read', path = 'notes.pgp', columns = ['part', 'note'], {DECRYPT} }},
          {{ name = 'input', type = 'read', path = 'a.csv', columns = ['part', 'qty: int'] }},
          {{ name = 'noted', type = 'lookup', reference = 'notes', on = ['part'] }},
          {{ name = 'valid', type = 'validate', rules = [{{ check = 'length(note) < qty' }}] }},
          {{ name = 'output', type = 'write', {CLEAN}, columns = ['part'] }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad/{{@name}}' }},
        ]"
    );
    sandbox.write("notes.pgp", us.encrypt("part,note\nA,confidential\n", None)).write("a.csv", "part,qty\nA,1\n");
    sandbox.write("job.toml", job).expect(0, "run job.toml");
    assert_nowhere_on_disk(&sandbox, "confidential");
    assert!(us.read(&sandbox, &format!("{REJECTS}.reasons.csv")).contains("confidential"));
    sandbox.write(REJECTS, us.encrypt("part,qty\nA,99\n", None)).expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/clean.replay-1.csv"), "A\n");
}

#[test]
fn a_plain_source_has_encrypted_rejects_only_if_its_rows_can_get_encrypted_values() {
    let stages = [
        ("type = 'transform', select = ['*', 'lag(note) OVER (PARTITION BY part) AS other']", true),
        ("type = 'transform', select = ['*', 'lag(note) AS other']", true),
        (
            "type = 'pivot', by = 'part', names_from = '@name', values_from = 'note', names = ['a.csv AS other', 'notes']",
            true,
        ),
        ("type = 'transform', select = ['*', 'note AS other']", false),
    ];
    for (stage, mixes) in stages {
        let sandbox = Sandbox::new();
        let [us, _] = parties(&sandbox);
        let job = format!(
            "stage = [
              {{ name = 'notes', type = 'read', path = 'notes.pgp', columns = ['part', 'note'], {DECRYPT} }},
              {{ name = 'input', type = 'read', path = 'a.csv', columns = ['part', 'note'] }},
              {{ name = 'all', type = 'funnel', from = ['notes', 'input'] }},
              {{ name = 'mixed', {stage} }},
              {{ name = 'valid', type = 'validate', rules = [{{ check = 'other IS NULL' }}] }},
              {{ name = 'output', type = 'write', {CLEAN}, columns = ['part'] }},
              {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad/a.csv' }},
              {{ name = 'bad_notes', type = 'rebuild', rejects_of = 'notes', path = 'out/notes.csv' }},
            ]"
        );
        sandbox.write("notes.pgp", us.encrypt("part,note\nA,confidential\n", None)).write("a.csv", "part,note\nA,x\n");
        sandbox.write("job.toml", job).expect(0, "run job.toml");
        assert_nowhere_on_disk(&sandbox, "confidential");
        assert_eq!([REJECTS, "out/bad/a.csv"].map(|path| sandbox.path(path).exists()), [mixes, !mixes], "{stage}");
    }
}

#[test]
fn a_resend_that_is_encrypted_afresh_is_the_same_file() {
    let sandbox = Sandbox::new();
    let [us, _] = parties(&sandbox);
    let appended = "path = 'out/all.csv', mode = 'append', header = false, \
                    pgp = { encrypt_to = 'keys/partner.public', sign_with = 'keys/us.secret' }";
    sandbox.write("job.toml", job(DECRYPT, appended, ""));
    sandbox.write("in/a.csv.pgp", us.encrypt(ROWS, None)).expect(0, "watch job.toml --once --settle 0");
    sandbox.write("in/a.csv.pgp", us.encrypt(ROWS, None));
    assert!(sandbox.expect(1, "watch job.toml --once --settle 0").contains("already processed"));
    assert!(sandbox.expect(1, "run job.toml").contains("on_resend"));
    sandbox.write("in/a.csv.pgp", us.encrypt("part,qty\nC,3\n", None)).expect(0, "run job.toml");
    assert_eq!(us.read(&sandbox, "out/all.csv.pgp"), "A,1\nC,3\n");
}

#[test]
fn an_error_that_ends_the_run_withholds_the_record() {
    let sandbox = Sandbox::new();
    let [us, _] = parties(&sandbox);
    let job = format!(
        "stage = [
          {{ name = 'input', type = 'read', path = 'a.pgp', columns = ['part', 'qty: int'], {DECRYPT} }},
          {{ name = 'output', type = 'write', {CLEAN} }},
        ]"
    );
    let messages =
        sandbox.write("a.pgp", us.encrypt(ROWS, None)).write("job.toml", job).expect(1, "run job.toml --report r");
    assert!(messages.contains("a.pgp line 3: bad_value in qty") && !messages.contains("confidential"), "{messages}");
    assert_nowhere_on_disk(&sandbox, "confidential");
    assert!(sandbox.expect(1, "run job.toml --shard 1/2 --work-dir w").contains("without --shard"));
}

#[test]
fn a_passphrase_unlocks_the_key_and_is_never_stored() {
    let sandbox = Sandbox::new();
    let [us, _] = parties(&sandbox);
    us.lock(&sandbox, "us", "open-sesame");
    let keys = "pgp = { decrypt_with = 'keys/us.secret', passphrase = '${words}' }";
    sandbox.write("job.toml", format!("params = {{ words = '' }}\n{}", job(keys, CLEAN, "")));
    sandbox.write("in/a.csv.pgp", us.encrypt(ROWS, None)).expect(0, "run job.toml -p words=open-sesame --report r");
    assert_nowhere_on_disk(&sandbox, "sesame");
    assert!(!us.read(&sandbox, &format!("{REJECTS}.state.json")).contains("sesame"));
    let messages = sandbox.expect(2, "run job.toml -p words=open-barley");
    assert!(messages.contains("the passphrase does not unlock") && !messages.contains("barley"), "{messages}");
}

#[test]
fn keys_that_cannot_do_what_the_job_asks_are_faults_of_the_job() {
    let sandbox = Sandbox::new();
    parties(&sandbox);
    sandbox.write("in/a.csv", ROWS);
    for (job, fault) in [
        (job("pgp = { decrypt_with = 'keys/us.public' }", CLEAN, ""), "holds only a public key"),
        (job("pgp = { signed_by = 'in/a.csv' }", CLEAN, ""), "is not an OpenPGP key file"),
        (job("pgp = { signed_by = [] }", CLEAN, ""), "signed_by"),
        (job("", "path = 'o.zip/a.csv.pgp'", ""), "encrypt the archive"),
        (job("", "path = 'o.csv.pgp'", ""), "neither encrypts nor signs"),
        (job("", "path = 'o.csv', pgp = { sign_with = 'keys/us.secret' }", ""), "needs `encrypt_to`"),
        (job("", CLEAN, "pgp = { encrypt_to = 'keys/partner.public' }"), "later runs must read this file"),
    ] {
        let messages = sandbox.write("job.toml", job).expect(2, "check job.toml");
        assert!(messages.contains(fault), "{fault}: {messages}");
    }
}

#[test]
fn plain_text_may_still_be_named_asc() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in/a.asc", ROWS)
        .write("job.toml", job("", "path = 'o.asc', header = false", ""))
        .expect(0, "run job.toml");
    assert_eq!(sandbox.read("o.asc"), "A,1\n");
    sandbox.write("out/bad/a.asc", "part,qty\nB,2\n").expect(0, "replay job.toml");
    assert_eq!(sandbox.read("o.replay-1.asc"), "B,2\n");
}
