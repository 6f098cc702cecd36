//! Tests that run the `stagerun` binary, as one program so that they link once.

mod cases;
mod damage;
mod docs;
mod holding;
mod many_files;
mod operating;
mod orders;
mod sandbox;
mod sql;
