//! Deletes rows by their keys.

use std::sync::Arc;

use super::{all_or_nothing, isolator};
use crate::batch::Column;
use crate::database::driver::{AttemptError, Driver, Refusal};
use crate::database::foreign_key::ForeignKey;
use crate::database::index::Index;
use crate::database::isolate::Isolator;
use crate::database::target::Target;
use crate::diagnostic::listed;

#[derive(Debug)]
pub struct Deleter {
    isolator: Isolator,
}

impl Deleter {
    pub fn open(driver: &mut dyn Driver, target: &Target, indexes: &[Index]) -> Result<Deleter, String> {
        let key: Vec<&String> = target.table.names(&target.table.key).collect();
        if !indexes.iter().any(|index| index.makes_unique(&key) && index.includes(&key)) {
            return Err(format!("it has no primary key or unique index on {}, which `apply` needs", listed(&key)));
        }
        let relation = &target.insertion.relation;
        // One statement could delete a row together with the row that refers to it, even if that comes later.
        let refers_to_itself = ForeignKey::all(driver, target.insertion.engine)?
            .iter()
            .any(|key| relation.includes(&key.child) && relation.includes(&key.parent));
        Ok(Deleter { isolator: isolator(target, refers_to_itself) })
    }

    /// Deletes the keys of `rows`, and returns the rows that the database refused. A key that is gone already is no fault.
    pub fn delete(
        &mut self,
        driver: &mut dyn Driver,
        target: &Target,
        columns: &[Arc<Column>],
        rows: &[u32],
    ) -> Result<Vec<(u32, Refusal)>, String> {
        let relation = &target.insertion.relation;
        let has_key = |&row: &u32| {
            let key = target.table.key.iter();
            let tests = key.map(|&position| target.insertion.fields[position].equals(&columns[position], row));
            tests.collect::<Vec<_>>().join(" AND ")
        };
        let mut delete = |rows: &[u32]| {
            let condition = rows.iter().map(has_key).collect::<Vec<_>>().join(" OR ");
            let selected = format!("FROM {} WHERE {condition}", relation.sql);
            all_or_nothing(driver, |driver| {
                driver.attempt(&format!("DELETE {selected}"))?;
                let may_keep_rows = relation.has_triggers || relation.has_row_security;
                if may_keep_rows && !driver.attempt(&format!("SELECT 1 {selected} LIMIT 1"))?.rows.is_empty() {
                    return Err(AttemptError::Refused(Refusal::new("a trigger, rule or row security policy keeps it")));
                }
                Ok(())
            })
        };
        let mut refused = Vec::new();
        self.isolator.load(rows, &mut delete, &mut refused)?;
        Ok(refused)
    }
}
