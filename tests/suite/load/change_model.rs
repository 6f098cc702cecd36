//! Many seeded nights of changes, refusals and late replays, compared with a model of `apply` and `history`.

use std::collections::BTreeMap;

use crate::database::{Database, Kind};

on_each_database!(nights_of_changes_agree_with_a_model);

const NIGHTS: u32 = 20;
const KEYS: u32 = 60;
/// The tables refuse this value.
const REFUSED_CITY: u32 = 3;

#[derive(Clone, Copy)]
struct Row {
    id: u32,
    city: u32,
    /// The history does not track this.
    note: u32,
    is_delete: bool,
    /// Whether the row is rejected until it is mended.
    is_faulty: bool,
}

/// The rows that the tables have taken, for each key by night and line.
#[derive(Default)]
struct Model(BTreeMap<u32, BTreeMap<(u32, usize), Row>>);

impl Model {
    /// Takes a row, unless it is refused or its key has a later one.
    fn offer(&mut self, night: u32, line: usize, row: Row) {
        let rows = self.0.entry(row.id).or_default();
        if (row.is_delete || row.city != REFUSED_CITY) && rows.range((night, line)..).next().is_none() {
            rows.insert((night, line), row);
        }
    }

    fn latest(&self) -> Vec<String> {
        let latest = self.0.values().filter_map(|rows| rows.values().last()).filter(|row| !row.is_delete);
        latest.map(|row| format!("{}|{}|{}", row.id, row.city, row.note)).collect()
    }

    /// Returns the versions that were valid for some time, by key and start.
    fn versions(&self) -> Vec<String> {
        let mut versions = Vec::new();
        for rows in self.0.values() {
            let show =
                |(row, start): (Row, u32), end: &str| format!("{}|{}|{}|{start:02}|{end}", row.id, row.city, row.note);
            let mut current: Option<(Row, u32)> = None;
            for night in 1..=NIGHTS {
                let tonight: Vec<Row> = rows.range((night, 0)..(night + 1, 0)).map(|(_, &row)| row).collect();
                let Some(&last) = tonight.last() else { continue };
                let continues = |row: &Row, version: &Row| !row.is_delete && row.city == version.city;
                if let Some((version, _)) = &mut current {
                    *version = tonight.iter().copied().rfind(|row| continues(row, version)).unwrap_or(*version);
                    if continues(&last, version) {
                        continue;
                    }
                }
                versions.extend(current.map(|version| show(version, &format!("{night:02}"))));
                current = (!last.is_delete).then_some((last, night));
            }
            versions.extend(current.map(|version| show(version, "NULL")));
        }
        versions
    }
}

fn random_night(random: &mut fastrand::Rng) -> Vec<Row> {
    let mut rows: Vec<Row> = (0..random.usize(10..50))
        .map(|_| Row {
            id: random.u32(0..KEYS),
            city: if random.u32(0..12) == 0 { REFUSED_CITY } else { random.u32(0..2) },
            note: random.u32(0..2),
            is_delete: random.u32(0..5) == 0,
            is_faulty: false,
        })
        .collect();
    // A replay is a run of its own, so it would not add up with other changes of its key in the same night.
    for position in 0..rows.len() {
        let is_alone = rows.iter().filter(|row| row.id == rows[position].id).count() == 1;
        rows[position].is_faulty = is_alone && random.u32(0..4) == 0;
    }
    rows
}

fn csv(rows: &[Row]) -> String {
    rows.iter().fold("id,city,note,change\n".to_owned(), |text, row| {
        let fault = if row.is_faulty { "?" } else { "" };
        let change = if row.is_delete { "delete" } else { "update" };
        text + &format!("{},{},{}{fault},{change}\n", row.id, row.city, row.note)
    })
}

/// Creates a table for each mode, and two histories that are loaded in groups of different sizes.
fn set_up(db: &Database) {
    let values = format!("city INT CHECK (city <> {REFUSED_CITY}), note INT");
    db.run(&format!("CREATE TABLE latest (id INT PRIMARY KEY, {values})"));
    for table in ["history", "one_by_one"] {
        db.run(&format!(
            "CREATE TABLE {table} (sk INT PRIMARY KEY, id INT, {values}, valid_from DATE, valid_to DATE, UNIQUE (id, valid_from))"
        ));
    }
    let load = format!("type = 'load', {}, key = 'id'", db.keys());
    let history = format!("{load}, mode = 'history', surrogate = 'sk', track = 'city', changes = true");
    let job = format!(
        "params = {{ input = 'night1' }}
        stage = [
          {{ name = 'input', type = 'read', path = '${{input}}', columns = ['id: int', 'city: int', 'note: int', 'change'] }},
          {{ name = 'history', table = 'history', {history} }},
          {{ name = 'one_by_one', table = 'one_by_one', {history}, batch_rows = 1 }},
          {{ name = 'latest', table = 'latest', {load}, mode = 'apply' }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad/{{@name}}' }},
        ]"
    );
    db.sandbox.write("job.toml", job);
}

fn nights_of_changes_agree_with_a_model(db: Database) {
    set_up(&db);
    let seed = [Kind::Sqlite, Kind::Mysql, Kind::Postgres].iter().position(|&kind| kind == db.kind).unwrap();
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut model = Model::default();
    let mut unmended = Vec::new();
    let mut numbered = Vec::new();
    for night in 1..=NIGHTS {
        let rows = random_night(&mut random);
        db.sandbox.write(&format!("night{night}"), csv(&rows));
        for _ in 0..random.u32(1..3) {
            db.sandbox.expect(0, &format!("run job.toml -p input=night{night} --now 2024-01-{night:02}"));
        }
        let (faulty, sound): (Vec<_>, Vec<_>) = rows.into_iter().enumerate().partition(|(_, row)| row.is_faulty);
        sound.into_iter().for_each(|(line, row)| model.offer(night, line, row));
        unmended.extend((!faulty.is_empty()).then_some((night, faulty)));
        while !unmended.is_empty() && random.u32(0..5) < 2 {
            let (night, faulty) = unmended.remove(random.usize(0..unmended.len()));
            // A record goes to three tables, so the replay must be told that they may all get it again.
            db.sandbox.shell(
                0,
                &format!(
                    "sed -i 's/?//' bad/night{night}; stagerun replay job.toml --partial --rejects bad/night{night}"
                ),
            );
            faulty.into_iter().for_each(|(line, row)| model.offer(night, line, row));
        }
        let versions = db.rows(
            "SELECT id, city, note, valid_from, valid_to FROM history
             WHERE valid_to IS NULL OR valid_to <> valid_from ORDER BY id, valid_from",
        );
        let versions: Vec<String> = versions.iter().map(|version| version.replace("2024-01-", "")).collect();
        assert_eq!(versions, model.versions(), "night {night}");
        assert_eq!(db.rows("SELECT * FROM latest ORDER BY id"), model.latest(), "night {night}");
        assert_eq!(db.rows("SELECT * FROM history ORDER BY sk"), db.rows("SELECT * FROM one_by_one ORDER BY sk"));
        let before = std::mem::replace(&mut numbered, db.rows("SELECT sk, id, valid_from FROM history ORDER BY sk"));
        assert!(numbered.starts_with(&before), "night {night}");
    }
}
