//! Tests that run the `stagerun` binary, as one program so that they link once.

mod archives;
mod audit;
mod balance;
mod browser;
mod cases;
mod csv2table;
mod damage;
mod database;
mod docs;
mod dry_run;
mod edi;
mod empty_inputs;
mod encryption;
mod everyday;
mod history;
mod holding;
mod http;
mod init;
mod json;
mod limits;
#[macro_use]
mod load;
mod long_groups;
mod mainframe;
mod many_files;
mod mending;
mod mixing;
mod nights;
mod notify;
mod operating;
mod orders;
mod parquet;
mod parts;
mod peek;
mod query;
mod rejected_matches;
mod remote;
mod replay;
mod review;
mod sandbox;
mod sequences;
mod shards;
mod sharing;
mod sql;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod stops;
mod stored;
mod threads;
mod trace;
mod units;
mod warehouse;
mod watch;
mod xlsx;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod year;
