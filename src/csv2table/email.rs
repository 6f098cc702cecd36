//! The `[email]` table: one mail for a whole folder.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::settings::load;
use crate::config::Section;
use crate::diagnostic::{At, Faults};
use crate::notify::{Letter, Mailer, Security, Server};

const KEYS: [&str; 12] = [
    "sendOnSuccess",
    "sendOnError",
    "from",
    "to",
    "cc",
    "bcc",
    "smtpServer",
    "plainAuth",
    "successSubject",
    "successBody",
    "errorSubject",
    "errorBody",
];
const SUCCESS_SUBJECT: &str = "csv2table: imported {{.SuccessCount}} file(s)";
const ERROR_SUBJECT: &str = "csv2table: import errors";
const BODY: &str = "{{range .Files}}{{.FileName}}: {{if .Error}}{{.Error}}{{else}}{{.RowCount}} row(s) loaded, {{.RejectCount}} rejected{{end}}\n{{end}}";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Keys {
    send_on_success: bool,
    send_on_error: bool,
    from: Option<At<String>>,
    to: Vec<At<String>>,
    cc: Vec<At<String>>,
    bcc: Vec<At<String>>,
    smtp_server: Option<At<String>>,
    success_subject: Option<At<String>>,
    success_body: Option<At<String>>,
    error_subject: Option<At<String>>,
    error_body: Option<At<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct PlainAuth {
    username: String,
    password: String,
}

/// What a template may use of a file.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct FileResult {
    pub file_name: String,
    /// Empty unless it failed.
    pub error: String,
    pub row_count: u64,
    pub reject_count: u64,
}

pub struct Email {
    mailer: Mailer,
    on_success: Option<Letter>,
    on_error: Option<Letter>,
}

fn facts(files: &[FileResult]) -> serde_json::Value {
    let errors = files.iter().filter(|file| !file.error.is_empty()).count();
    json!({ "SuccessCount": files.len() - errors, "ErrorCount": errors, "Files": files })
}

impl Email {
    /// `None` if no mail is wanted, or none can be sent.
    pub fn bind(section: &Section, faults: &mut Faults) -> Option<Email> {
        let mut found = Faults::default();
        let email = Email::of(section, &mut found);
        faults.adopt(found, &section.document);
        email
    }

    fn of(section: &Section, faults: &mut Faults) -> Option<Email> {
        let (keys, table): (Keys, _) = load(&section.node, &KEYS, faults);
        if !keys.send_on_success && !keys.send_on_error {
            return None;
        }
        let auth: PlainAuth = table
            .get("plainAuth")
            .map(|node| load(node, &["identity", "username", "password", "host"], faults).0)
            .unwrap_or_default();
        let server = Server {
            address: faults.keep(keys.smtp_server.ok_or_else(|| table.fault("a mail needs `smtpServer`")))?,
            security: Some(Security::Optional),
            root_certificate: None,
            login: (!auth.username.is_empty()).then_some((auth.username, auth.password)),
        };
        let sample = facts(&[FileResult::default()]);
        let on_success = Letter::new(
            keys.success_subject.as_ref(),
            SUCCESS_SUBJECT,
            keys.success_body.as_ref(),
            BODY,
            &sample,
            faults,
        );
        let on_error =
            Letter::new(keys.error_subject.as_ref(), ERROR_SUBJECT, keys.error_body.as_ref(), BODY, &sample, faults);
        Some(Email {
            mailer: Mailer::new(server, keys.from.as_ref(), [&keys.to, &keys.cc, &keys.bcc], faults)?,
            on_success: on_success.filter(|_| keys.send_on_success),
            on_error: on_error.filter(|_| keys.send_on_error),
        })
    }

    /// Rejected rows count as errors for a folder that wants to hear only of those, as the original would have stopped.
    pub fn send(&self, files: &[FileResult]) {
        let letter = match files.iter().any(|file| !file.error.is_empty()) {
            true => self.on_error.as_ref(),
            false => self
                .on_success
                .as_ref()
                .or(self.on_error.as_ref().filter(|_| files.iter().any(|file| file.reject_count > 0))),
        };
        letter.into_iter().for_each(|letter| self.mailer.send(letter, facts(files), &[], 0));
    }
}
