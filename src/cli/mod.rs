//! The command line: commands, what the operator sees, and exit codes.

mod args;
mod console;
mod csv2table;
mod graph;
mod history;
mod inspect;
mod open_rejects;
mod peek;
mod progress;
mod replay;
mod review;
mod run;
mod setup;
mod shards;
mod summary;
mod test;
mod trace;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use self::args::{Cli, Command, RunArgs};
use self::console::Console;
use crate::diagnostic::RunError;

/// How a command ended, which decides the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Finished,
    /// The run had rejects. This holds the code that `--reject-exit-code` gives for that.
    FinishedWithRejects(u8),
    Failed,
    /// The command line, the job or its parameters are wrong, and nothing ran.
    Invalid,
    TooManyRejects,
}

/// Runs the `stagerun` command with the process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::from_arguments(std::env::args_os().collect());
    let console = Console::install(&cli.log);
    if let Some(resources) = cli.command.resources() {
        resources.apply();
    }
    let exit = match cli.command {
        Command::Run { run, shard: Some(shard), work_dir: Some(folder), parts, .. } => {
            shards::shard(&run, shard, &folder, parts, &console)
        }
        Command::Run { run, dry_run, .. } => run::run(&RunArgs { is_dry_run: dry_run, ..run }, &console),
        Command::Merge { run, work_dir, parts } => shards::merge(&run, &work_dir, parts, &console),
        Command::Check(args) => inspect::check(&args, &console),
        Command::Peek(args) => peek::peek(&args, &console),
        Command::Graph { job, format, unfold } => inspect::graph(&job, format, unfold, &console),
        Command::Review(args) => review::review(&args, &console),
        Command::Replay(args) => replay::replay(&args, &console),
        Command::History(query) => history::history(&query),
        Command::Trace(query) => trace::trace(&query),
        Command::Watch(args) => watch::watch(&args, &console),
        Command::Csv2table(args) => csv2table::csv2table(&args, &console),
        Command::Test(args) => test::test(&args),
        Command::Init { folder, from, encoding } => setup::init(&folder, from.as_deref(), encoding.as_deref()),
        Command::Completions { shell } => print(&setup::completions(shell)),
        Command::Man => setup::man_page().map_or(Exit::Failed, |page| print(&page)),
        Command::Schema => print(crate::job::schema().as_bytes()),
    };
    ExitCode::from(match exit {
        Exit::Finished => 0,
        Exit::FinishedWithRejects(code) => code,
        Exit::Failed => 1,
        Exit::Invalid => 2,
        Exit::TooManyRejects => 3,
    })
}

/// Logs the error that ends a command.
fn fail(error: RunError) -> Exit {
    tracing::error!("{error}");
    Exit::Failed
}

/// Writes a command's result to standard output.
fn print(bytes: &[u8]) -> Exit {
    match std::io::stdout().write_all(bytes) {
        Ok(()) => Exit::Finished,
        Err(error) => {
            tracing::error!("cannot write standard output: {error}");
            Exit::Failed
        }
    }
}
