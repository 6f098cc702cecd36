//! Tests that run the `stagerun` binary, as one program so that they link once.

mod browser;
mod cases;
mod damage;
mod docs;
mod holding;
mod http;
mod many_files;
mod operating;
mod orders;
mod replay;
mod review;
mod sandbox;
mod sql;
