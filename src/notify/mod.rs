//! Notifications of how a run ended, as set in the `[notify]` table of a parameter file.

mod command;
#[cfg_attr(not(feature = "mail"), path = "mail_disabled.rs")]
mod mail;
mod mail_options;

use std::path::Path;

use serde::Deserialize;
use serde_json::json;

pub use self::mail::{MailTemplates, Mailer, Server, Template, mailboxes};
pub use self::mail_options::{Markup, Security};
use crate::config::{self, Section, size};
use crate::diagnostic::{ConfigError, Diagnostics, Spanned, counted, grouped};
use crate::io::REASONS_SUFFIX;
use crate::runtime::{Report, Status};

const DEFAULT_SUBJECT: &str = "stagerun: {{.Job}} {{.Outcome}}";
const DEFAULT_BODY: &str = "{{.Summary}}\n";
const DEFAULT_ATTACHED_BYTES: usize = 1 << 20;

/// The `[notify]` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct NotifyConfig {
    on: Option<Vec<Event>>,
    command: Option<Spanned<Vec<String>>>,
    smtp: Option<Spanned<String>>,
    tls: Option<Security>,
    root_certificate: Option<String>,
    username: Option<String>,
    password: Option<String>,
    from: Option<Spanned<String>>,
    #[serde(default)]
    to: Vec<Spanned<String>>,
    #[serde(default)]
    cc: Vec<Spanned<String>>,
    #[serde(default)]
    bcc: Vec<Spanned<String>>,
    subject: Option<Spanned<String>>,
    body: Option<Spanned<String>>,
    attach: Option<Spanned<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Finished,
    Rejects,
    Failed,
}

/// Runs a command, sends a mail, or does both when a run ends in one of the chosen ways.
#[derive(Default)]
pub struct Notifier {
    on: Vec<Event>,
    command: Vec<String>,
    mail: Option<(Mailer, MailTemplates)>,
    attached_bytes: usize,
}

impl Notifier {
    /// Binds the `[notify]` table. Its valid parts work even if others have errors, so that those errors are notified.
    pub fn bind(section: Option<&Section>, diagnostics: &mut Diagnostics) -> Notifier {
        let Some(Section { document, node, params }) = section else { return Notifier::default() };
        let mut table_diagnostics = Diagnostics::default();
        let mut notifier = Notifier::default();
        if let Some(settings) = config::load::<NotifyConfig>(node, params, &[], &mut table_diagnostics) {
            if settings.smtp.is_none() && settings.command.as_ref().is_none_or(|command| command.is_empty()) {
                table_diagnostics.add(node.error("[notify] needs `smtp`, `command` or both"));
            }
            let bytes = |text: &Spanned<String>| text.parse(|text| size(text).map_err(ConfigError::new));
            notifier = Notifier {
                mail: settings.mail(&mut table_diagnostics),
                attached_bytes: settings
                    .attach
                    .as_ref()
                    .and_then(|text| table_diagnostics.keep(bytes(text)))
                    .unwrap_or(DEFAULT_ATTACHED_BYTES),
                on: settings.on.unwrap_or(vec![Event::Rejects, Event::Failed]),
                command: settings.command.unwrap_or_default().value,
            };
        }
        diagnostics.adopt(table_diagnostics, document);
        notifier
    }

    /// Sends the notifications that `report` calls for. A failure is logged, and does not change the run's result.
    pub fn notify(&self, report: &Report, summary: &str) {
        let applies = |event: &Event| match event {
            Event::Finished => report.status == Status::Finished,
            Event::Rejects => report.status != Status::Failed && report.has_rejects(),
            Event::Failed => report.status != Status::Finished,
        };
        if report.dry_run || !self.on.iter().any(applies) {
            return;
        }
        if let Some((program, arguments)) = self.command.split_first()
            && let Err(why) = command::run(program, arguments, report.json())
        {
            tracing::error!("cannot notify by `{program}`: {why}");
        }
        if let Some((mailer, templates)) = &self.mail {
            let reasons =
                report.outputs.iter().filter(|output| output.rows > 0 && output.path.ends_with(REASONS_SUFFIX));
            let files: Vec<&Path> = reasons.map(|output| Path::new(&output.path)).collect();
            mailer.send(templates, template_data(report, summary), &files, self.attached_bytes);
        }
    }
}

impl NotifyConfig {
    fn mail(&self, diagnostics: &mut Diagnostics) -> Option<(Mailer, MailTemplates)> {
        let address = self.smtp.as_ref()?;
        let login = self.username.clone().map(|user| (user, self.password.clone().unwrap_or_default()));
        let server = diagnostics.keep(Server::new(address, self.tls, self.root_certificate.clone(), login));
        let sample = template_data(&Report::empty(), "");
        let templates = MailTemplates {
            subject: Template::new(self.subject.as_ref(), DEFAULT_SUBJECT, Markup::Text, &sample, diagnostics),
            body: Template::new(self.body.as_ref(), DEFAULT_BODY, Markup::Text, &sample, diagnostics),
        };
        let from = mailboxes(self.from.as_slice(), diagnostics);
        let recipients = [&self.to, &self.cc, &self.bcc].map(|texts| mailboxes(texts, diagnostics));
        let mailer =
            Mailer::new(server?, from, recipients).ok_or_else(|| address.error("a mail needs `from` and `to`"));
        Some((diagnostics.keep(mailer)?, templates))
    }
}

/// Returns the fields that a template may use.
fn template_data(report: &Report, summary: &str) -> serde_json::Value {
    let (records, rejected) = report.totals();
    let outcome = match report.status {
        Status::Finished if report.has_rejects() => format!("finished with {}", counted(rejected, "reject")),
        Status::Finished => "finished".to_owned(),
        Status::Failed => "failed".to_owned(),
        Status::TooManyRejects => format!("had too many rejects ({})", grouped(rejected)),
    };
    let job = report
        .job
        .as_deref()
        .and_then(|path| Path::new(path).file_stem())
        .map_or("a job".into(), |name| name.to_string_lossy());
    let reasons = report
        .reasons
        .iter()
        .map(|reason| json!({ "Code": reason.code, "Count": reason.count, "Example": reason.example }));
    json!({
        "Job": job,
        "Status": report.status,
        "Outcome": outcome,
        "Error": report.error.as_deref().unwrap_or_default(),
        "Records": records,
        "Rejected": rejected,
        "Reasons": reasons.collect::<Vec<_>>(),
        "Summary": summary,
    })
}
