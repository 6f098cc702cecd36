//! One reason for rejecting a row. A row's reasons are packed one after another into a single text value.

use ahash::AHashSet;

use crate::batch::varint;

/// The codes that the engine gives. A `validate` rule brings its own.
pub mod code {
    pub const MISSING_VALUE: &str = "missing_value";
    pub const BAD_VALUE: &str = "bad_value";
    pub const TOO_MANY_FIELDS: &str = "too_many_fields";
    pub const TOO_FEW_FIELDS: &str = "too_few_fields";
    pub const BAD_QUOTE: &str = "bad_quote";
    pub const BAD_SEGMENT: &str = "bad_segment";
    pub const BAD_JSON: &str = "bad_json";
    pub const BAD_ENCODING: &str = "bad_encoding";
    pub const UNKNOWN_RECORD: &str = "unknown_record";
    pub const AFTER_UNKNOWN: &str = "after_unknown";
    pub const ORPHAN: &str = "orphan";
    pub const PARENT_REJECTED: &str = "parent_rejected";
    pub const CONTROL_MISMATCH: &str = "control_mismatch";
    pub const MISSING_TRAILER: &str = "missing_trailer";
    pub const WRONG_COUNT: &str = "wrong_count";
    pub const GROUP_REJECTED: &str = "group_rejected";
    pub const EXPRESSION_ERROR: &str = "expression_error";
    pub const BROKEN_RULE: &str = "broken_rule";
    pub const NOT_FOUND: &str = "not_found";
    pub const MATCH_REJECTED: &str = "match_rejected";
    pub const DUPLICATE_KEY: &str = "duplicate_key";
    pub const DATABASE_REFUSED: &str = "database_refused";
    pub const SUPERSEDED: &str = "superseded";
    pub const BAD_FILE_NAME: &str = "bad_file_name";
}

/// Why a stage rejected a row. All parts are UTF-8.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Reason<'a> {
    pub stage: &'a [u8],
    pub code: &'a [u8],
    pub field: &'a [u8],
    pub value: &'a [u8],
    pub message: &'a [u8],
}

impl<'a> Reason<'a> {
    pub fn parts(&self) -> [&'a [u8]; 5] {
        [self.stage, self.code, self.field, self.value, self.message]
    }

    #[inline(always)]
    fn take(packed: &mut &'a [u8]) -> Reason<'a> {
        Reason {
            stage: varint::take_bytes(packed),
            code: varint::take_bytes(packed),
            field: varint::take_bytes(packed),
            value: varint::take_bytes(packed),
            message: varint::take_bytes(packed),
        }
    }

    pub(super) fn pack(&self, out: &mut Vec<u8>) {
        for part in self.parts() {
            varint::put_bytes(out, part);
        }
    }
}

/// Unpacks a row's reasons.
#[inline]
pub fn reasons_in(mut packed: &[u8]) -> impl Iterator<Item = Reason<'_>> {
    std::iter::from_fn(
        #[inline(always)]
        move || if packed.is_empty() { None } else { Some(Reason::take(&mut packed)) },
    )
}

/// Appends the reasons in `packed` to `out`, leaving out duplicates.
pub fn dedupe_reasons(packed: &[u8], out: &mut Vec<u8>) {
    if reasons_in(packed).nth(1).is_none() {
        out.extend_from_slice(packed);
        return;
    }
    let mut seen = AHashSet::new();
    for reason in reasons_in(packed) {
        if seen.insert(reason) {
            reason.pack(out);
        }
    }
}
