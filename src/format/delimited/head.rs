//! The top of a delimited file: its delimiter, titles and header row, and where those put the declared columns.

use super::dialect::Dialect;
use super::pattern::{Pattern, starts_as_number};
use super::settings::Delimited;
use super::sniff::{Declared, Sample, tag_position, wanted_name};
use super::split::Splitter;
use super::syntax::Expected;
use super::titles::{Titles, position_of};
use super::widths;
use crate::batch::Schema;
use crate::diagnostic::{Result, RunError, closest, listed, quoted, unless_withheld};
use crate::format::text::{FrameIndex, Top};
use crate::format::{Content, ExtraFields, OpenRequest};
use crate::hierarchy::fields::{FieldSpec, Locator, Shape, WhenEmpty};
use crate::hierarchy::tree::UNKNOWN;
use crate::io::ByteStream;

/// The first bytes of the files that are often sent under the name of a CSV file, and what to do about each.
const BINARY_STARTS: [(&str, &str); 2] = [
    (
        "PK\u{3}\u{4}",
        "a workbook or a zip archive; end its name in `.xlsx` or `.zip`, or save an `.ods` file as `.xlsx`",
    ),
    ("PAR1\u{15}", "Parquet; end its name in `.parquet`"),
];

pub struct Head {
    /// It stands at the first record.
    pub top: Top,
    pub dialect: Dialect,
    pub(super) expected: Expected,
    /// From the header row. A column that has no name there is `column_N`, from 1.
    pub names: Vec<String>,
    pub(super) usual_width: usize,
    /// The end of a message, where another delimiter than the stated one fits the file.
    pub(super) advice: String,
    /// A line that was taken for a title by its looks alone.
    pub title: Option<String>,
}

impl Head {
    /// Reads the top of a file for which no job declares columns.
    pub fn peek(bytes: ByteStream, format: &Delimited) -> Result<Head> {
        Head::read(bytes, format, &OpenRequest::of(&Content::Discovered(Vec::new())))
    }

    pub(super) fn read(bytes: ByteStream, format: &Delimited, request: &OpenRequest<'_>) -> Result<Head> {
        let mut top = Top::open(bytes, &format.text)?;
        top.read_lines(&format.text, format.dialect.quote, format.has_header_row)?;
        let (dialect, sample, advice) = choose_dialect(&mut top, format, request)?;
        let usual_width = match request.excerpt {
            Some(excerpt) => excerpt.usual_width,
            None if request.extra_fields == ExtraFields::BeyondUsual => sample.usual_width(),
            None => 0,
        };
        let mut head =
            Head { top, dialect, expected: Expected::default(), names: Vec::new(), usual_width, advice, title: None };
        head.take_names(&sample, format, request)?;
        Ok(head)
    }

    /// Goes on from a top whose byte order mark has been read, for a file that is to be appended to.
    pub(super) fn names_below(
        top: &mut Top,
        format: &Delimited,
        request: &OpenRequest<'_>,
    ) -> Result<(Vec<String>, String)> {
        top.read_lines(&format.text, format.dialect.quote, format.has_header_row)?;
        let (_, sample, advice) = choose_dialect(top, format, request)?;
        let names = if format.has_header_row {
            pass_header_row(top, &sample, request, &advice)?.map_or(Vec::new(), |row| sample.rows[row].clone())
        } else {
            sample.blank_names()
        };
        Ok((with_default_names(names), advice))
    }

    fn take_names(&mut self, sample: &Sample, format: &Delimited, request: &OpenRequest<'_>) -> Result {
        let lines_above = self.top.lines;
        if !format.has_header_row {
            self.names = sample.blank_names();
        } else if let Some(row) = pass_header_row(&mut self.top, sample, request, &self.advice)? {
            let declared = request.content.declared_columns();
            if let Some((doubtful, resemblance)) = Titles::new(sample, row, declared).first_doubtful() {
                let line_of = |row: usize| lines_above + u64::from(sample.frames[row].line) + 1;
                return Err(RunError::new(format!(
                    "{} line {}: this looks like {resemblance}, but it stands above the header row on line {}, as when \
                     files are joined or sorted; give each file one header row at its top, or set skip_lines = {} \
                     if the lines above that one are titles",
                    self.top.window.path().display(),
                    line_of(doubtful),
                    line_of(row),
                    line_of(row) - 1,
                )));
            }
            let ends = declared.iter().filter_map(|spec| match spec.from {
                _ if spec.is_rest() => Some(usize::MAX),
                Some(Locator::Position(position)) => Some(position + 1),
                _ => None,
            });
            let read_width =
                if request.extra_fields == ExtraFields::Ignore { usize::MAX } else { ends.max().unwrap_or(0) };
            // Rejected records say nothing of how wide the source's records usually are.
            let overlong_width =
                sample.overlong_width(row).filter(|&width| width > read_width && request.excerpt.is_none());
            self.names = sample.rows[row].clone();
            self.title = (row > 0 && declared.is_empty()).then(|| sample.rows[0].concat());
            self.expected = Expected {
                names: self.names.clone(),
                header_width: sample.frames[row].width(),
                overlong_width: overlong_width.unwrap_or(0),
                header_repeats: format.header_repeats,
                has_title_or_footer: row > 0 || lines_above > 0 || format.text.skip_footer > 0,
                doubts_multiline: !format.is_multiline_stated,
                has_numbers: declared.iter().any(|spec| !spec.value_format.kind().is_text())
                    || sample
                        .rows
                        .get(row + 1)
                        .is_some_and(|values| values.iter().any(|value| starts_as_number(value))),
                accepts_single_field: declared.iter().all(|spec| match position_of(spec, &self.names) {
                    Some(0) => spec.value_format.kind().is_text(),
                    _ => spec.when_empty != WhenEmpty::Reject,
                }),
                ..Expected::default()
            };
        }
        self.expected.header_patterns = header_patterns(sample, request);
        self.expected.widths =
            widths::expected(request, sample, format.has_header_row.then_some(self.expected.names.len()));
        self.names = with_default_names(std::mem::take(&mut self.names));
        Ok(())
    }

    /// Where this file has the columns of a source that has one kind of record.
    pub(super) fn shape(&self, specs: &[FieldSpec], format: &Delimited, request: &OpenRequest<'_>) -> Result<Shape> {
        let ignores_extra = request.extra_fields == ExtraFields::Ignore;
        let width = (!ignores_extra).then_some(self.names.len());
        if !format.has_header_row || self.names.is_empty() {
            let shape = Shape::positional(specs, None, ignores_extra);
            return Ok(Shape { width: shape.width.map(|width| width.max(self.usual_width)), ..shape });
        } else if let Content::Discovered(_) = request.content {
            let by_name: ahash::AHashMap<String, usize> =
                self.names.iter().map(|name| name.to_lowercase()).zip(0..).collect();
            let positions = specs.iter().map(|spec| by_name.get(&spec.name.to_lowercase()).copied()).collect();
            return Ok(Shape::new(specs.to_vec(), positions, width));
        }
        let positions = self.locate(specs).map_err(|message| self.top.error(&message))?;
        let last = positions.iter().flatten().max().map_or(0, |last| last + 1);
        Ok(Shape::new(specs.to_vec(), positions, width.map(|width| width.max(last))))
    }

    /// Checks that the names can serve as the columns of a source that declares none.
    pub fn check_names(&self) -> Result {
        let schema = Schema::new(self.names.iter().map(|name| FieldSpec::text(name).field()).collect());
        let repeated = || {
            // A file that lacks its header row has values there.
            let name = schema.repeated_name()?;
            let name = unless_withheld(name);
            Some(format!("the header row has `{name}` twice; rename one, or declare `columns` by position"))
        };
        self.encoding_advice().or_else(repeated).map_or(Ok(()), |message| Err(self.top.error(&message)))
    }

    fn encoding_advice(&self) -> Option<String> {
        let start = self.names.first().map_or("", String::as_str);
        if let Some((_, kind)) = BINARY_STARTS.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Some(format!("the file is not text, but {kind}"));
        }
        let is_garbled = self.names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER));
        let encoding = self.top.file.encoding.name();
        is_garbled.then(|| format!("the header row is not {encoding}; set `encoding` to the file's own"))
    }

    fn locate(&self, specs: &[FieldSpec]) -> Result<Vec<Option<usize>>, String> {
        let mut positions = Vec::new();
        let mut missing = Vec::new();
        for spec in specs {
            let name = wanted_name(spec).unwrap_or_default();
            let mut matches = (0..self.names.len()).filter(|&position| Schema::same_name(&self.names[position], name));
            match (&spec.from, matches.next(), matches.next()) {
                (Some(Locator::Position(position)), ..) => positions.push(Some(*position)),
                (_, Some(_), Some(_)) => {
                    return Err(format!("the header row has `{name}` twice; choose one by position with `from`"));
                }
                (_, Some(position), None) => positions.push(Some(position)),
                (_, None, _) => missing.push(name),
            }
        }
        let Some(first) = missing.first() else { return Ok(positions) };
        let near = closest(first, self.names.iter().map(String::as_str)).filter(|_| first.len() > 2);
        let advice = match (self.encoding_advice(), near) {
            _ if !self.advice.is_empty() => self.advice.clone(),
            (Some(advice), _) => format!("; {advice}"),
            (_, Some(near)) => format!("; if `{near}` is meant, give the column from = \"{near}\""),
            _ if missing.len() == specs.len() => "; if the file has no header row, set header = false".to_owned(),
            _ => String::new(),
        };
        let found: Vec<String> =
            self.names.iter().map(|name| quoted(name.as_bytes()).trim_matches('"').to_owned()).collect();
        Err(format!("the header row lacks {}; it has {}{advice}", listed(&missing), unless_withheld(&listed(&found))))
    }
}

/// As [`Expected::header_patterns`].
fn header_patterns(sample: &Sample, request: &OpenRequest<'_>) -> Vec<Pattern> {
    let Some(hierarchy) = request.hierarchy else { return Vec::new() };
    let tag_position = tag_position(hierarchy, request.content.declared_columns());
    let mut patterns = Vec::new();
    for row in &sample.rows {
        if let Some([tag, value, ..]) = row.get(tag_position..)
            && let kind = hierarchy.kind_of(tag.as_bytes())
            && kind != UNKNOWN
            && hierarchy.get(kind).has_children
        {
            patterns.push(Pattern::of(value.as_bytes()));
        }
    }
    patterns.dedup();
    patterns
}

/// Settles the delimiter. Gives the first records as that splits them, and advice if a stated one seems wrong.
fn choose_dialect(top: &mut Top, format: &Delimited, request: &OpenRequest<'_>) -> Result<(Dialect, Sample, String)> {
    // A reject file has too few records to show its delimiter.
    let remembered = request.excerpt.map(|excerpt| excerpt.delimiter.clone()).filter(|delimiter| !delimiter.is_empty());
    let mut stated = format.is_delimiter_stated.then(|| format.dialect.delimiter.clone()).or(remembered);
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n', ..] = *top.first_line()? {
        stated.get_or_insert(vec![delimiter]);
        top.skip_line()?;
    }
    let dialect = Dialect {
        cr_ends_line: top.file.cr_ends_line,
        broken_quotes: request.excerpt.map(|excerpt| excerpt.misframed.clone()).unwrap_or_default(),
        ..format.dialect.clone()
    };
    let declared = Declared { dialect: &dialect, has_header_row: format.has_header_row, request };
    let (sample, better) = Sample::choose(top.sample()?, stated.as_deref(), &declared);
    let advice = better.map_or(String::new(), |better| {
        format!(
            "; the delimiter is set to {}, but the file fits {}",
            quoted(&sample.dialect.delimiter),
            quoted(&better)
        )
    });
    Ok((sample.dialect.clone(), sample, advice))
}

/// Moves past the titles and the header row, and gives that row's place in the sample. `None` for an empty file.
fn pass_header_row(top: &mut Top, sample: &Sample, request: &OpenRequest<'_>, advice: &str) -> Result<Option<usize>> {
    let row = sample.header_row(request.content.declared_columns());
    // The sample may have cut the row short, so it is split again. With no row in the sample, this finds out why.
    let limit = sample.frames.get(row).map_or(usize::MAX, |frame| frame.bytes.start as usize + 1);
    let mut index = FrameIndex::default();
    let error_at = |lines_above: u32, message: &str| {
        let line = top.lines + u64::from(lines_above) + 1;
        RunError::new(format!("{} line {line}: {message}", top.window.path().display()))
    };
    let end = Splitter::new(&sample.dialect).records(top.window.text(), 0, limit, true, &mut index);
    let end = end.map_err(|excess| error_at(index.lines, &excess.to_string()))?;
    match index.frames.get(row).filter(|_| row < sample.rows.len()) {
        None if top.window.at_end() && index.frames.is_empty() => Ok(None),
        None => Err(top.error("there is no header row in sight")),
        Some(frame) if frame.bad_quote => {
            Err(error_at(frame.line, &format!("the header row has a quote that does not close{advice}")))
        }
        Some(frame) => {
            top.skipped += u64::from(frame.line);
            top.pass(end, index.lines.into());
            Ok(Some(row))
        }
    }
}

fn with_default_names(mut names: Vec<String>) -> Vec<String> {
    for (position, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
        *name = format!("column_{}", position + 1);
    }
    names
}
