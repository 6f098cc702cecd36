//! Tests that run the `stagerun` binary, as one program so that they link once.

mod cases;
mod docs;
mod holding;
mod operating;
mod orders;
mod sandbox;
