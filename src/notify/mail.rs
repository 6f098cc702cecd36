//! Mail by SMTP, with Go templates for its subject and body.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use gtmpl::Value;
use lettre::message::header::ContentType;
use lettre::message::{Attachment, Mailboxes, MessageBuilder, MultiPart, SinglePart};
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{Message, SmtpTransport, Transport};
use regex::Regex;
use serde::Deserialize;

use crate::diagnostic::{At, Fault, Faults, keep_secret, masked};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Security {
    Starttls,
    Tls,
    /// STARTTLS if the server offers it.
    Optional,
    None,
}

pub struct Server {
    /// `HOST` or `HOST:PORT`.
    pub address: At<String>,
    pub security: Option<Security>,
    pub root_certificate: Option<String>,
    pub login: Option<(String, String)>,
}

pub struct Mailer {
    server: Server,
    host: String,
    port: u16,
    envelope: MessageBuilder,
}

pub struct Letter {
    subject: Template,
    body: Template,
}

struct Template(gtmpl::Template);

impl Template {
    /// It is tried on `sample`, so that a misspelt field shows before it is needed.
    fn new(text: &str, sample: &serde_json::Value) -> Result<Template, Fault> {
        // The template crate hangs on an action that never ends, and panics on one with other than ASCII outside its strings.
        let action = Regex::new(r#"(?s)\{\{(?:"(?:[^"\\\n]|\\.)*"|`[^`]*`|[[:ascii:]--["`]])*?\}\}"#);
        if action.is_ok_and(|action| action.split(text).any(|between| between.contains("{{"))) {
            return Err(Fault::new("the template is faulty: an action lacks its `}}`, or has a stray character"));
        }
        // It also panics where `{{- ` follows such a character, so that trimming is done here.
        let (pieces, last) = (text.split("{{- "), text.matches("{{- ").count());
        let pieces: Vec<&str> =
            pieces.enumerate().map(|(at, own)| if at < last { own.trim_ascii_end() } else { own }).collect();
        let text = pieces.join("{{ ");
        let mut template = Template(gtmpl::Template::default());
        let tried = template.0.parse(text).map_err(|error| error.to_string()).and_then(|()| template.render(sample));
        let fields: Vec<String> =
            sample.as_object().into_iter().flatten().map(|(name, _)| format!(".{name}")).collect();
        tried.map(|_| template).map_err(|why| {
            Fault::new(format!("the template is faulty: {why}")).help(format!("it may use {}", fields.join(", ")))
        })
    }

    fn render(&self, facts: &serde_json::Value) -> Result<String, String> {
        self.0
            .render(&gtmpl::Context::from(value(facts)))
            .map(|text| masked(&text).into_owned())
            .map_err(|error| error.to_string())
    }
}

fn value(json: &serde_json::Value) -> Value {
    match json {
        serde_json::Value::Null => Value::Nil,
        serde_json::Value::Bool(truth) => (*truth).into(),
        serde_json::Value::Number(number) => number.as_i64().into(),
        serde_json::Value::String(text) => text.into(),
        serde_json::Value::Array(items) => Value::Array(items.iter().map(value).collect()),
        serde_json::Value::Object(fields) => {
            Value::Object(fields.iter().map(|(name, own)| (name.clone(), value(own))).collect())
        }
    }
}

impl Letter {
    pub fn new(
        subject: Option<&At<String>>,
        usual_subject: &str,
        body: Option<&At<String>>,
        usual_body: &str,
        sample: &serde_json::Value,
        faults: &mut Faults,
    ) -> Option<Letter> {
        let [subject, body] = [(subject, usual_subject), (body, usual_body)].map(|(own, usual)| {
            let own = own
                .filter(|own| !own.is_empty())
                .and_then(|own| faults.keep(own.parse(|text| Template::new(text, sample))));
            own.or_else(|| Template::new(usual, sample).ok())
        });
        Some(Letter { subject: subject?, body: body? })
    }
}

impl Mailer {
    /// `recipients` are to, cc and bcc. Each item may list several.
    pub fn new(
        server: Server,
        from: Option<&At<String>>,
        recipients: [&[At<String>]; 3],
        faults: &mut Faults,
    ) -> Option<Mailer> {
        server.login.iter().for_each(|(_, password)| keep_secret(password, "***"));
        let address = &server.address;
        let (host, port) = match address.trim().rsplit_once(':') {
            Some((host, port)) => {
                (host, faults.keep(port.parse().map_err(|_| address.fault("write the server as HOST or HOST:PORT")))?)
            }
            None => (address.trim(), if server.security == Some(Security::Tls) { 465 } else { 587 }),
        };
        let mut mailboxes = |texts: &[At<String>]| -> Vec<_> {
            let parse = |text: &At<String>| {
                text.parse::<Mailboxes>(|own| {
                    own.trim().parse().map_err(|_| Fault::new(format!("\"{own}\" is no mail address")))
                })
            };
            texts
                .iter()
                .filter(|text| !text.trim().is_empty())
                .filter_map(|text| faults.keep(parse(text)))
                .flatten()
                .collect()
        };
        let (senders, [to, cc, bcc]) =
            (mailboxes(from.map_or(&[], std::slice::from_ref)), recipients.map(&mut mailboxes));
        let Some(sender) = senders.into_iter().next().filter(|_| to.len() + cc.len() + bcc.len() > 0) else {
            faults.add(address.fault("a mail needs `from` and `to`"));
            return None;
        };
        let envelope = to.into_iter().fold(Message::builder().from(sender), MessageBuilder::to);
        let envelope = bcc.into_iter().fold(cc.into_iter().fold(envelope, MessageBuilder::cc), MessageBuilder::bcc);
        Some(Mailer { host: host.trim_matches(['[', ']']).to_owned(), port, envelope, server })
    }

    /// Attaches `files`, as many of their lines as fit in `most_bytes`. A failure is reported, and that is all.
    pub fn send(&self, letter: &Letter, facts: serde_json::Value, files: &[&Path], most_bytes: usize) {
        let send = || -> Result<_, Box<dyn Error>> {
            Ok(self.transport()?.send(&self.compose(letter, &facts, files, most_bytes)?)?)
        };
        match send() {
            Ok(_) => tracing::debug!("sent the mail by way of {}", self.server.address),
            Err(error) => tracing::error!(
                "cannot send the mail by way of {}: {}",
                self.server.address,
                masked(&error.to_string())
            ),
        }
    }

    fn compose(
        &self,
        letter: &Letter,
        facts: &serde_json::Value,
        files: &[&Path],
        most_bytes: usize,
    ) -> Result<Message, Box<dyn Error>> {
        let (mut body, mut attachments, mut room) = (letter.body.render(facts)?, Vec::new(), most_bytes);
        for path in files.iter().filter(|_| most_bytes > 0) {
            let (content, is_whole) = first_lines(path, room).unwrap_or_default();
            room -= content.len();
            if !is_whole {
                body += &format!(
                    "\n{} of {} is attached.",
                    if content.is_empty() { "None" } else { "Only the start" },
                    path.display()
                );
            }
            let name = path.file_name().unwrap_or_default().to_string_lossy().replace(char::is_control, " ");
            let attachment =
                Attachment::new(name).body(content.clone(), ContentType::parse("text/csv; charset=utf-8")?);
            attachments.extend((!content.is_empty()).then_some(attachment));
        }
        let subject = letter.subject.render(facts)?.replace(char::is_control, " ");
        let (message, text) = (self.envelope.clone().message_id(None).subject(subject.trim()), SinglePart::plain(body));
        Ok(match attachments.is_empty() {
            true => message.singlepart(text)?,
            false => message
                .multipart(attachments.into_iter().fold(MultiPart::mixed().singlepart(text), MultiPart::singlepart))?,
        })
    }

    fn transport(&self) -> Result<SmtpTransport, Box<dyn Error>> {
        let Server { security, root_certificate, login, .. } = &self.server;
        let is_local = self.host == "localhost" || self.host.parse().is_ok_and(|own: IpAddr| own.is_loopback());
        let parameters = || -> Result<TlsParameters, Box<dyn Error>> {
            let mut parameters = TlsParameters::builder(self.host.clone());
            if let Some(path) = root_certificate {
                let pem = fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
                parameters = parameters.add_root_certificate(Certificate::from_pem(&pem)?);
            }
            Ok(parameters.build()?)
        };
        let tls = match security {
            Some(Security::None) => Tls::None,
            Some(Security::Tls) => Tls::Wrapper(parameters()?),
            None | Some(Security::Optional) if self.port == 465 => Tls::Wrapper(parameters()?),
            None if is_local && root_certificate.is_none() => Tls::None,
            // A password does not cross a network in the clear.
            Some(Security::Optional) if is_local || login.is_none() => Tls::Opportunistic(parameters()?),
            _ => Tls::Required(parameters()?),
        };
        let builder = SmtpTransport::builder_dangerous(&self.host).port(self.port).tls(tls).timeout(Some(PATIENCE));
        Ok(login.iter().fold(builder, |builder, login| builder.credentials(login.clone().into())).build())
    }
}

/// The whole lines among a file's first `most` bytes, and whether those are all.
fn first_lines(path: &Path, most: usize) -> io::Result<(Vec<u8>, bool)> {
    let mut content = Vec::new();
    File::open(path)?.take((most as u64).saturating_add(1)).read_to_end(&mut content)?;
    let is_whole = content.len() <= most;
    if !is_whole {
        content.truncate(memchr::memrchr(b'\n', &content[..most]).map_or(0, |end| end + 1));
    }
    Ok((content, is_whole))
}
