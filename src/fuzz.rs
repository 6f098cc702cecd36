//! What `fuzz/run` feeds with arbitrary bytes. None of these may panic, and each checks what must hold of any input.

use std::io::Cursor;
use std::sync::Arc;

use crate::batch::value_format::ValueFormat;
use crate::batch::{Batch, Chunk, Extent, Files, NO_PARENT, Placement, Record, Rejects, SourceFile, Type};
use crate::diagnostic::{Diagnostics, Document, Result};
use crate::format::reader::{ReadChunk, Reader};
use crate::format::{Copybook, FileProfile};
use crate::hierarchy::decoded::DecodedChunk;
use crate::hierarchy::flat;
use crate::hierarchy::validator::GroupValidator;
use crate::io::ByteStream;
use crate::job::{self, Request};
use crate::operator::{FileState, SourceSpec};
use crate::workers::Workers;

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 8] = [
    ("framing", framing),
    ("hierarchies", hierarchies),
    ("edi", edi),
    ("json", json),
    ("mainframe", mainframe),
    ("pictures", pictures),
    ("jobs", jobs),
    ("expressions", expressions),
];

const FLAT: &str = r#"stage = [
  { name = "a", type = "read", path = "a", columns = ["a", "b: int?"] },
  { name = "b", type = "read", path = "b", header = false, columns = ["a: decimal", "b: date?", "c: rest"] },
  { name = "c", type = "read", path = "c", header = false, columns = ["a", "b"], delimiter = "||", trim = false, multiline = true },
  { name = "d", type = "read", path = "d", header = false, columns = ["a", "b"], delimiter = "§", quote = "'", encoding = "shift_jis" },
  { name = "e", type = "read", path = "e", header = false, columns = ["a", "b: rest"], terminator = "/", continuation = "88", skip_lines = 1 },
  { name = "f", type = "read", path = "f", fixed = { width = 6, filler = "9" }, columns = [{ name = "a", at = "1-2" }, { name = "b", type = "int", at = "3-6" }] },
  { name = "g", type = "read", path = "g", encoding = "windows-1252", fixed = { width = 3 }, columns = [{ name = "a", at = "2-3" }] },
  { name = "h", type = "read", path = "h", escape = '\', skip_footer = 2, columns = ["a", "b"] },
  { name = "i", type = "read", path = "i", fixed = { width = 4, unit = "bytes" }, columns = [{ name = "a", at = "2-3" }] },
]"#;

const NESTED: [&str; 6] = [
    include_str!("../stages/orders_short.toml"),
    include_str!("../stages/layout_sheet.toml"),
    include_str!("../stages/nacha.toml"),
    include_str!("../stages/nem12.toml"),
    include_str!("../stages/bai2.toml"),
    r#"stage = [{ name = "input", type = "read", path = "a", unknown = "skip", discard = ["l", "n", "v"], record = [
      { name = "r", tag = "R", optional = true, fields = ["width: int?"] },
      { name = "h", tag = "H", parent = "r", whole = true, max = 3, fields = ["id"] },
      { name = "l", tag = "L", parent = "h", min = 1, fields = ["qty: int"] },
      { name = "n", tag = "L", parent = "r", when = "width > 1", fields = ["note: rest"] },
      { name = "v", tag = "V", parent = "r", fields = [{ name = "each", type = "int", repeat = "width" }] },
      { name = "t", tag = "T", closes = "h", fields = ["total: int?"], controls = { total = "sum(qty)" } },
      { name = "z", tag = "Z", fields = ["all: int?"], controls = { all = "lines()" } },
    ] }]"#,
];

const EDI: [&str; 3] = [
    include_str!("../stages/x12_850.toml"),
    include_str!("../stages/x12_835.toml"),
    include_str!("../stages/edifact_orders.toml"),
];

const JSON: [&str; 2] = [
    include_str!("../stages/json_orders.toml"),
    r#"stage = [
      { name = "a", type = "read", path = "a.jsonl", columns = ["id: int?", "customer.no", "items"] },
      { name = "b", type = "read", path = "b.json", records_at = "data", columns = ["id: decimal(2)"] },
      { name = "c", type = "read", path = "c.jsonl", encoding = "shift_jis", unknown = "skip", discard = ["items"], record = [
        { name = "order", when = "id > 0", fields = ["id: int", "customer.name"] },
        { name = "items", parent = "order", fields = ["qty: float?", { name = "all", from = "." }] },
        { name = "end", last_line = true, fields = ["count: int?"], controls = { count = "count(order)" } },
      ] },
    ]"#,
];

fn survey(text: &str, diagnostics: &mut Diagnostics) -> Option<job::Survey> {
    let job_text = Some(Arc::new(Document { name: "job.toml".into(), text: text.into() }));
    job::survey(&Request { job_text, ..Request::default() }, diagnostics)
}

fn sources(jobs: &[&str]) -> Vec<SourceSpec> {
    let of = |text: &&str| {
        let mut diagnostics = Diagnostics::default();
        survey(text, &mut diagnostics).unwrap_or_else(|| panic!("{}", diagnostics.summary())).catalog.sources
    };
    jobs.iter().flat_map(of).collect()
}

fn framing(bytes: &[u8]) {
    thread_local!(static SOURCES: Vec<SourceSpec> = sources(&[FLAT]));
    SOURCES.with(|sources| read_in_any_chunks(sources, bytes));
}

fn hierarchies(bytes: &[u8]) {
    thread_local!(static SOURCES: Vec<SourceSpec> = sources(&NESTED).into_iter().filter(|source| source.hierarchy.is_some()).collect());
    SOURCES.with(|sources| read_in_any_chunks(sources, bytes));
}

fn edi(bytes: &[u8]) {
    thread_local!(static SOURCES: Vec<SourceSpec> = sources(&EDI));
    SOURCES.with(|sources| {
        read_in_any_chunks(sources, bytes);
        if let Some((&choice, text)) = bytes.split_first() {
            _ = mend_each_segment(&sources[usize::from(choice & 15) % sources.len()], text);
        }
    });
}

/// A value that the editor takes must be shown again as it was typed, whatever the segment held.
fn mend_each_segment(source: &SourceSpec, text: &[u8]) -> Result {
    let (files, profile, mut reader) = open(source, text, 1 << 20)?;
    let records = reader.next_chunk(&Workers::new(1))?.records;
    let editor = records.decoder.editor();
    // A segment is read again without its header below, and so with the separators that the file starts with.
    let headers = records.new.clone().filter(|&index| records.chunk.record(index).kind == 0);
    let has_one_header = headers.eq([records.new.start]);
    for index in records.new.clone().filter(|_| has_one_header).skip(1) {
        let record = records.chunk.record(index);
        _ = editor.set_record(records.raw(index), &editor.line(index).unwrap_or_default());
        let Some(field) = editor.fields(index, None).len().checked_sub(1) else { continue };
        let Ok(splice) = editor.set_field(records.raw(index), None, field, "a?'+é") else { continue };
        let mut bytes = records.raw(index).bytes.to_vec();
        splice.apply(&mut bytes);
        let records = vec![Record { bytes: Extent::new(0, bytes.len()), parent: NO_PARENT, ..*record }];
        let mended = Chunk { files: files.clone(), bytes: Arc::new(bytes), records, one_file: true };
        let fields = profile.codec.clone().decoder(&mended).editor().fields(0, None);
        let is_plain_segment = record.place == Placement::Sound && !mended.bytes.trim_ascii_start().starts_with(b"U");
        assert!(!is_plain_segment || fields[field].value == "a?'+é", "{}", mended.bytes.escape_ascii());
    }
    Ok(())
}

fn json(bytes: &[u8]) {
    thread_local!(static SOURCES: Vec<SourceSpec> = sources(&JSON));
    SOURCES.with(|sources| {
        read_in_any_chunks(sources, bytes);
        if let Some((&choice, text)) = bytes.split_first() {
            _ = mend_each_value(&sources[usize::from(choice & 15) % sources.len()], text);
        }
    });
}

/// A value that the editor takes must be shown again as it was typed, and must not break a valid record.
fn mend_each_value(source: &SourceSpec, text: &[u8]) -> Result {
    let (files, profile, mut reader) = open(source, text, 1 << 20)?;
    let records = reader.next_chunk(&Workers::new(1))?.records;
    let editor = records.decoder.editor();
    for index in records.new.clone() {
        let record = records.chunk.record(index);
        let layout = source.record_types().and_then(|types| types.types.get(usize::from(record.kind)));
        let shape = layout.map(|layout| &layout.shape).or(profile.shape.as_ref());
        _ = editor.set_record(records.raw(index), &editor.line(index).unwrap_or_default());
        for (field, shown) in editor.fields(index, shape).iter().enumerate().take(20) {
            let typed = if shown.kind.is_text() { "a\"\\é" } else { "7" };
            let Ok(splice) = editor.set_field(records.raw(index), shape, field, typed) else { continue };
            let mut bytes = records.raw(index).bytes.to_vec();
            splice.apply(&mut bytes);
            let alone = vec![Record { bytes: Extent::new(0, bytes.len()), parent: NO_PARENT, ..*record }];
            let mended = Chunk { files: files.clone(), bytes: Arc::new(bytes), records: alone, one_file: true };
            let decoder = profile.codec.clone().decoder(&mended);
            if shape.is_some() && !records.decoder.is_malformed(index) {
                let is_shown = decoder.editor().fields(0, shape)[field].value.starts_with(typed);
                assert!(is_shown && !decoder.is_malformed(0), "{}", mended.bytes.escape_ascii());
            }
        }
    }
    Ok(())
}

/// A byte that picks the settings, a copybook up to the next NUL, and then a file. The copybook is bound for writing too.
fn mainframe(bytes: &[u8]) {
    const FRAMINGS: [&str; 6] = ["fixed", "rdw", "bdw", "rdw_exclusive", "rdw_little_endian", "lines"];
    let Some((&choice, bytes)) = bytes.split_first() else { return };
    let (copybook, data) = bytes.split_at(memchr::memchr(0, bytes).map_or(bytes.len(), |end| end + 1));
    let folder = tempfile::tempdir().expect("there is no folder for temporary files");
    let path = folder.path().join("r.cpy");
    // No COPY may reach outside that folder.
    let copies = copybook.to_ascii_uppercase().windows(4).any(|word| word == b"COPY");
    let copybook: Vec<u8> = copybook.iter().copied().filter(|&byte| !copies || byte != b'/').collect();
    std::fs::write(&path, copybook).expect("the copybook cannot be written");
    // This target keeps every record and row, which for long records would exhaust the fuzzer's memory.
    if Copybook::read(&path, None).is_ok_and(|copybook| copybook.length() > 2000) {
        return;
    }
    let encoding = if choice & 8 == 0 { "ibm037" } else { "utf-8" };
    let keys =
        format!("copybook = {path:?}, encoding = {encoding:?}, framing = {:?}", FRAMINGS[usize::from(choice & 7) % 6]);
    let read = format!(r#"{{ name = "a", type = "read", path = "a", {keys} }}"#);
    let write = format!(r#"{{ name = "b", type = "write", from = "a.t", path = "b", {keys} }}"#);
    survey(&format!("stage = [{read}, {write}]"), &mut Diagnostics::default());
    let Some(survey) = survey(&format!("stage = [{read}]"), &mut Diagnostics::default()) else { return };
    read_in_any_chunks(&survey.catalog.sources, &[&[choice], data].concat());
    _ = mend_each_field(&survey.catalog.sources[0], data);
}

/// The editor must show any record, and take or refuse each value that it has shown.
fn mend_each_field(source: &SourceSpec, data: &[u8]) -> Result {
    let (_, _, mut reader) = open(source, data, 1)?;
    let records = reader.next_chunk(&Workers::new(1))?.records;
    let editor = records.decoder.editor();
    for index in records.new.clone() {
        let layout =
            source.record_types().and_then(|types| types.types.get(usize::from(records.chunk.record(index).kind)));
        let shape = layout.map(|layout| &layout.shape);
        for (field, shown) in editor.fields(index, shape).iter().enumerate().take(20) {
            if let Ok(splice) = editor.set_field(records.raw(index), shape, field, &shown.value) {
                assert!(splice.range.end <= records.raw(index).bytes.len());
            }
        }
    }
    Ok(())
}

/// The first byte picks a source. Its rows, parents and reasons must not depend on the size of a chunk.
fn read_in_any_chunks(sources: &[SourceSpec], bytes: &[u8]) {
    let Some((&choice, text)) = bytes.split_first() else { return };
    let source = &sources[usize::from(choice & 15) % sources.len()];
    let read_in = |chunk_bytes| read(source, text, chunk_bytes).map_err(|error| error.to_string());
    assert_eq!(read_in(1 + 9 * usize::from(choice >> 4)), read_in(1 << 20));
}

fn open(source: &SourceSpec, text: &[u8], chunk_bytes: usize) -> Result<(Files, Arc<FileProfile>, Reader)> {
    let file = SourceFile {
        source: 0,
        path: Default::default(),
        label: String::new(),
        name: String::new(),
        rank: 0,
        captures: Vec::new(),
        excerpt: None,
        stamp: None,
    };
    let files: Files = [file].into();
    let source = SourceSpec { files: 0..1, file_states: [FileState::new(None)].into(), ..source.clone() };
    let bytes = ByteStream::new("in", Cursor::new(text.to_vec()));
    let input = source.open_bytes(&files, 0, bytes)?;
    let profile = input.profile.clone();
    let reader = source.reader(&files, 0, input, chunk_bytes);
    Ok((files, profile, reader))
}

fn read(source: &SourceSpec, text: &[u8], chunk_bytes: usize) -> Result<Vec<String>> {
    let (files, profile, mut reader) = open(source, text, chunk_bytes)?;
    let mut validator = source.record_types().map(|types| GroupValidator::new(types.clone(), files.clone(), 0));
    let mut waiting = Vec::new();
    let mut batches = Vec::new();
    loop {
        let ReadChunk { records, groups, is_last, .. } = reader.next_chunk(&Workers::new(1))?;
        if let (Some(types), Some(validator)) = (source.record_types(), &mut validator) {
            let decoded = DecodedChunk::new(&records, types, &profile.advice, Rejects::new(""))?;
            validator.add(&records, &decoded, &groups, is_last, None)?;
            waiting.push((records, decoded, types.hierarchy.kinds()));
        } else if let Some(shape) = &profile.shape {
            let (sound, rejected) = flat::rows(&records, shape, &profile.advice, false, Rejects::new(""));
            batches.extend(rejected.into_iter().chain([sound]));
        }
        if is_last {
            break;
        }
    }
    for (records, mut decoded, kinds) in waiting {
        if let Some(validator) = &mut validator {
            validator.verdicts_on(&records.chunk, &records.new).apply(&records, &mut decoded.rejects);
        }
        batches.extend(kinds.map(|kind| decoded.sound(kind, true)).chain(decoded.rejected()));
    }
    let mut rows: Vec<String> =
        batches.iter().flat_map(|batch| batch.rows.iter().map(|&row| described(batch, row as usize))).collect();
    rows.sort_unstable();
    Ok(rows)
}

fn described(batch: &Batch, row: usize) -> String {
    let record = batch.record(row);
    let chunk = &batch.chunk;
    let values = batch.columns.iter().filter(|_| batch.reasons_of(row).is_empty()).map(|column| column.plain(row));
    let parts: Vec<Vec<u8>> =
        [chunk.bytes_of(record).to_vec(), batch.reasons_of(row).to_vec()].into_iter().chain(values).collect();
    format!("{} under {}: {}", record.line, chunk.parent_line(record), parts.join(&b'|').escape_ascii())
}

/// A picture, and on the next line a value. A number or plain value that is written must read back the same.
fn pictures(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (picture, text) = text.split_once('\n').unwrap_or(("", &text));
    for kind in [Type::Int, Type::Decimal(None), Type::Decimal(Some(2)), Type::Float, Type::Date, Type::Timestamp] {
        let plain = ValueFormat::plain(kind);
        let mut written = Vec::new();
        if let (Ok(format), Some(value)) = (ValueFormat::new(kind, picture), plain.read(text.as_bytes())) {
            _ = format.write(value, &mut written);
        }
        for value_format in ValueFormat::for_reading(kind, picture).into_iter().chain([plain]) {
            let Some(value) = value_format.read(text.as_bytes()) else {
                assert!(!value_format.explain_error(text.as_bytes()).is_empty());
                continue;
            };
            written.clear();
            if value_format.write(value, &mut written).is_ok() && (kind.is_number() || value_format.is_plain()) {
                assert!(
                    value_format.read(&written).is_none_or(|again| again == value),
                    "{kind} {}",
                    written.escape_ascii()
                );
            }
        }
    }
}

/// Binding reads the files that a job names, so none may lie outside the current folder.
fn jobs(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace('/', "_");
    let mut diagnostics = Diagnostics::default();
    if !text.contains("\\u") && !text.contains("\\U") && !text.contains("\\x") && !text.contains("env:") {
        assert!(survey(&text, &mut diagnostics).is_some() || diagnostics.errors() > 0);
        for error in diagnostics.iter().take(3) {
            assert!(!error.render(false).is_empty());
        }
    }
}

fn expressions(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert_eq!(crate::expr::trial::result_of(&text), crate::expr::trial::result_of(&text));
}

#[test]
fn no_target_minds_the_shipped_jobs_or_what_fuzzing_has_found() {
    // A trailer whose header was unreadable was taken for a second end of the group before it.
    let findings: [&[u8]; 1] = [b"\x0401\n02\n02\n98,0,0,2\n?\n98,0,0,2\n"];
    for (_, target) in TARGETS {
        NESTED.iter().map(|job| job.as_bytes()).chain(findings).for_each(target);
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn the_mainframe_target_does_not_mind_a_damaged_sample(
        choice in proptest::sample::select(vec![1_u8, 1, 1, 17, 0, 5, 9]),
        clauses in proptest::collection::vec((0..90_usize, "OCCURS [1-3]|SYNC|COMP-[1-5]|REDEFINES KIND|\\. 07 T|PIC [-+$ZS9VP,]{1,5}"), 0..3),
        damages in proptest::collection::vec((0..255_usize, 0..=u8::MAX), 0..4),
    ) {
        let copybook = include_str!("../sample_data/mainframe/cards.cpy").lines().skip(1);
        let mut words: Vec<&str> = copybook.flat_map(str::split_whitespace).collect();
        for (at, clause) in &clauses {
            words.insert(at % words.len(), clause);
        }
        let mut data = include_bytes!("../sample_data/mainframe/cards.bin").to_vec();
        let length = data.len();
        damages.into_iter().for_each(|(at, byte)| data[at % length] = byte);
        mainframe(&[&[choice], words.join("\n        ").as_bytes(), &[0], &data].concat());
    }

    #[test]
    fn the_json_target_does_not_mind_damaged_samples(
        choice: u8,
        damages in proptest::collection::vec((0..900_usize, 0..4_usize, r#"[\[\]{}",:\\ \r\n\x1a\u{feff}é0e-]{0,2}|null|\}\n\{"#), 0..5),
    ) {
        let array = include_str!("../sample_data/json_orders/orders.json");
        let mut text = match choice & 3 {
            0 => array.to_owned(),
            2 => format!("{{\"data\": {array}}}"),
            _ => array[2..array.len() - 2].replace("]},", "]}"),
        }
        .into_bytes();
        for (at, length, new) in damages {
            let at = at % text.len();
            text.splice(at..text.len().min(at + length), new.bytes());
        }
        json(&[&[choice], &text[..]].concat());
    }

    #[test]
    fn the_edi_target_does_not_mind_damaged_samples(
        choice: u8,
        damages in proptest::collection::vec((0..900_usize, 0..4_usize, "[~*'+:?>^ \r\n\0é]{0,2}|ISA|UNA|UNB"), 0..6),
    ) {
        let samples = [
            include_str!("../sample_data/x12_850/orders.edi"),
            include_str!("../sample_data/x12_835/remittance.edi"),
            include_str!("../sample_data/edifact_orders/orders.edi"),
        ];
        let mut text = samples[usize::from(choice & 15) % samples.len()].as_bytes().to_vec();
        for (at, length, new) in damages {
            let at = at % text.len();
            text.splice(at..text.len().min(at + length), new.bytes());
        }
        edi(&[&[choice], &text[..]].concat());
    }
}
