//! Commands and flags. The doc comments are the help text.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::history::HistoryQuery;
use super::trace::TraceQuery;
use crate::batch::value_format::ValueFormat;
use crate::batch::{Type, Value};
use crate::config::size;
use crate::history::{self, Location};
use crate::io::{remote, unpacking};
use crate::job::{RejectLimit, Request};
use crate::replay;
use crate::runtime::Options;
use crate::shard::Shard;
use crate::store::TempFile;
use crate::watch::WatchSettings;

const EXAMPLES: &str = "\
Examples:
  stagerun init orders                        Start a project in the folder `orders`
  stagerun --params prod.toml                 Run the job that a parameter file names
  stagerun run job.toml -p input=march.txt    Run a job, setting one parameter
  stagerun peek march.txt                     Show the first records of a file
  stagerun check --params prod.toml           Find every fault without running
  stagerun review --params prod.toml --serve  Mend the rejects on a page
  stagerun replay --params prod.toml          Deliver the rejects that now pass
  stagerun history --since 26h                List the last night's runs
  stagerun trace B221                         Tell what became of the records that hold a text
  stagerun graph job.toml --format dot        Draw a job
  stagerun watch job.toml --once              Run a job for each file that is new
  stagerun test stages                        Run the cases kept beside the jobs

Exit codes:
  0  Finished, with or without rejects
  1  Failed; mend the cause, and run the same command again
  2  The command line, job or parameter file is wrong; nothing ran
  3  More rejects than --max-rejects; only reject files were published";

/// Runs batch jobs over flat files. Good rows go to a clean file, and bad ones to a reject file that can be mended
/// and fed back.
#[derive(Debug, Parser)]
#[command(name = "stagerun", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub log: LogArgs,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a job. This is the command when none is given
    #[command(after_help = EXAMPLES)]
    Run {
        #[command(flatten)]
        run: RunArgs,
        /// Run only the K-th of N shares of the input, and leave the results for `merge`
        #[arg(long, value_name = "K/N", requires = "work_dir")]
        shard: Option<Shard>,
        /// Where the shards leave their results
        #[arg(long, value_name = "DIR", requires = "shard", value_parser = local_folder())]
        work_dir: Option<PathBuf>,
        /// Write this shard's outputs as finished files, which `merge --parts` publishes without copying them
        #[arg(long, requires = "shard")]
        parts: bool,
        /// Do all but publish: write no file other than the report, roll back every load, and notify nobody
        #[arg(long, conflicts_with = "shard")]
        dry_run: bool,
    },
    /// Finish a job whose shards have run, and publish as a single run would
    Merge {
        #[command(flatten)]
        run: RunArgs,
        /// Where the shards have left their results
        #[arg(long, value_name = "DIR", value_parser = local_folder())]
        work_dir: PathBuf,
        /// Publish each shard's rows as a numbered file, such as orders.part-00000.csv
        #[arg(long)]
        parts: bool,
    },
    /// Report every fault in a job and its parameters, without running it
    Check(JobArgs),
    /// Show the first records of a file or of a job's sources, or the first rows of a link. Nothing is written
    #[command(mut_arg("job", |job| {
        job.value_name("FILE").help("A data file, or a job file that ends in .toml").required_unless_present("parameter_files")
    }))]
    Peek(PeekArgs),
    /// Print a job's stages and links as a diagram
    Graph {
        #[command(flatten)]
        job: JobArgs,
        /// The diagram's language
        #[arg(long, value_enum, default_value = "mermaid")]
        format: GraphFormat,
        /// Draw the stages of each include, in place of one box
        #[arg(long)]
        unfold: bool,
    },
    /// Show a job's rejects by cause and by record, in the terminal or on a page
    Review(ReviewArgs),
    /// Run a job on its reject files, and deliver the rows that now pass
    Replay(ReplayArgs),
    /// List earlier runs and replays, newest first
    History(HistoryQuery),
    /// Find the records that hold a text, and tell what became of each
    Trace(TraceQuery),
    /// Run a job once for each new file that its source's path matches
    Watch(WatchArgs),
    /// Load the CSV files of a folder that was written for the csv2table tool
    Csv2table(Csv2tableArgs),
    /// Run the cases in *.test.toml files, and show how results differ from them
    Test(TestArgs),
    /// Start a project: the orders job with its sample data, or a job drafted from a file of yours
    Init {
        /// The folder to write it in
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// A sample of the input, from which to draft the job
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// The sample's encoding, if it is not UTF-8 and has no byte order mark
        #[arg(long, value_name = "NAME", requires = "from")]
        encoding: Option<String>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Print a JSON Schema of job files, for editors
    Schema,
}

#[derive(Debug, Clone, Args)]
pub struct JobArgs {
    /// The job file. A parameter file may name it instead
    pub job: Option<PathBuf>,
    /// A parameter file, tried as given and then under params/. Later ones win
    #[arg(long = "params", value_name = "FILE")]
    pub parameter_files: Vec<PathBuf>,
    /// Set a parameter, over any file
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE", value_parser = parse_assignment)]
    pub assignments: Vec<(String, String)>,
    /// What current_date and current_timestamp give [default: the clock]
    #[arg(long, value_name = "TIME", value_parser = parse_timestamp)]
    pub now: Option<i64>,
}

#[derive(Debug, Clone, Parser)]
pub struct RunArgs {
    #[command(flatten)]
    pub job: JobArgs,
    /// Write counts and the outcome as JSON, also after a failure
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// With more rejected records than this, publish only the reject files and exit with 3
    #[arg(long, value_name = "N|P%")]
    pub max_rejects: Option<RejectLimit>,
    /// Deliver the input even to a file or table that has had it
    #[arg(long)]
    pub again: bool,
    /// The exit code of a run that finishes with rejects
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub reject_exit_code: u8,
    #[command(flatten)]
    pub history: HistoryArgs,
    /// What the history calls the run.
    #[arg(skip)]
    pub command: history::Command,
    /// Whether `run` was given `--dry-run`.
    #[arg(skip)]
    pub is_dry_run: bool,
    #[command(flatten)]
    pub resources: Resources,
}

#[derive(Debug, Clone, Args)]
pub struct HistoryArgs {
    /// Where the history of runs is kept, or `off` [default: .stagerun/history.db]
    #[arg(long = "history", value_name = "FILE|off", env = history::VARIABLE, default_value = "", hide_default_value = true)]
    pub location: Location,
}

#[derive(Debug, Clone, Args)]
pub struct Resources {
    /// What stages may hold before they spill to disk [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, env = "STAGERUN_MEMORY")]
    memory: Option<usize>,
    /// Where they spill to [default: TMPDIR, or /tmp]
    #[arg(long, value_name = "DIR")]
    temp_dir: Option<PathBuf>,
    /// What a packed file may unpack to, even if that is more than 500 times its size [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, env = "STAGERUN_MAX_UNPACKED")]
    max_unpacked: Option<usize>,
    /// How many threads share the work of the stages. With 1, each stage does all its own
    /// [default: the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256), env = "STAGERUN_THREADS")]
    threads: Option<u16>,
    // These two flags exist for the tests, which vary them to show that no output depends on them.
    #[arg(long, hide = true, env = "STAGERUN_BATCH_BYTES")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 24))]
    batch_bytes: Option<usize>,
    #[arg(long, hide = true, env = "STAGERUN_CHANNEL_CAPACITY")]
    channel_capacity: Option<u8>,
}

#[derive(Debug, Clone, Args)]
pub struct RejectFiles {
    /// A reject file to take in place of the job's own, such as an archived one
    #[arg(long = "rejects", value_name = "FILE")]
    pub paths: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub struct ReviewArgs {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub rejects: RejectFiles,
    /// Only records with a reason of this code
    #[arg(long)]
    pub code: Option<String>,
    /// Only records that this stage rejected
    #[arg(long)]
    pub stage: Option<String>,
    /// Only the records of a file or folder with this name, or else of any path that holds this
    #[arg(long, value_name = "TEXT")]
    pub file: Option<String>,
    /// Only records that hold this, or whose headers or reasons do
    #[arg(long, value_name = "TEXT")]
    pub search: Option<String>,
    /// The most records to show [default: 40, on a page 50000, in JSON all]
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
    /// Print JSON
    #[arg(long, group = "form")]
    pub json: bool,
    /// Write one page that needs nothing else
    #[arg(long, value_name = "FILE", group = "form")]
    pub html: Option<PathBuf>,
    /// Serve a page on which to mend, discard and replay
    #[arg(long, group = "form", conflicts_with_all = ["code", "stage", "file", "search", "limit"])]
    pub serve: bool,
    /// The port on 127.0.0.1 to serve on [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true, requires = "serve")]
    pub port: u16,
    #[command(flatten)]
    pub resources: Resources,
    #[command(flatten)]
    pub history: HistoryArgs,
}

#[derive(Debug, Args)]
#[command(mut_arg("again", |again| again.hide(true)))]
pub struct ReplayArgs {
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub rejects: RejectFiles,
    /// Show what would pass, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Replay a job that aggregates or dedupes, or that can deliver part of a rejected record
    #[arg(long)]
    pub partial: bool,
    /// Accept groups whose own trailers are missing or do not add up
    #[arg(long)]
    pub accept_controls: bool,
    /// Replay a file whose edits look like a slip, or that a later run has superseded
    #[arg(long)]
    pub force: bool,
}

#[derive(Debug, Args)]
pub struct WatchArgs {
    #[command(flatten)]
    pub run: RunArgs,
    /// Process the files that are there, and exit
    #[arg(long)]
    pub once: bool,
    /// The read stage to watch [default: the one whose path has wildcards]
    #[arg(long, value_name = "STAGE")]
    pub source: Option<String>,
    /// How long a file must stay unchanged to count as complete
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = parse_seconds)]
    pub settle: Duration,
    /// How long to wait between looks at the folder
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_seconds)]
    pub interval: Duration,
    /// Where to keep a receipt for each file [default: .stagerun-watch/JOB in the watched folder]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Let each file replace an output that an earlier one wrote
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Debug, Args)]
pub struct Csv2tableArgs {
    /// The folder with the CSV files and their settings
    #[arg(default_value = ".", value_name = "DIR")]
    pub folder: PathBuf,
    /// Print the job for each file, and load nothing
    #[arg(long)]
    pub print_job: bool,
    /// Load the mended files in DIR/rejects, adding to the tables
    #[arg(long, conflicts_with = "print_job")]
    pub replay: bool,
    /// Load each file even into a table that has had it
    #[arg(long, conflicts_with = "replay")]
    pub again: bool,
    /// Replay even the records that a later load has superseded
    #[arg(long, requires = "replay")]
    pub force: bool,
    /// Take only the CSV file of this name
    #[arg(long, value_name = "NAME")]
    pub only: Option<OsString>,
    /// What current_date and current_timestamp give [default: the clock]
    #[arg(long, value_name = "TIME", value_parser = parse_timestamp)]
    pub now: Option<i64>,
    #[command(flatten)]
    pub history: HistoryArgs,
    #[command(flatten)]
    pub resources: Resources,
}

#[derive(Debug, Args)]
pub struct PeekArgs {
    #[command(flatten)]
    pub job: JobArgs,
    /// Set a key of the read stage for a data file, such as encoding=latin1
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    pub with: Vec<(String, String)>,
    /// Show the rows of this link of the job
    #[arg(long, value_name = "NAME")]
    pub link: Option<String>,
    /// The most records to show of each source, or rows of the link
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub limit: u64,
    /// Show every record or row
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
    /// Print a JSON object on a line for each
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub resources: Resources,
}

#[derive(Debug, Args)]
pub struct TestArgs {
    /// A file of cases, or a folder to search for them
    #[arg(default_value = ".")]
    pub path: PathBuf,
    /// Run only the cases whose name holds this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub only: String,
    /// Take the results as what the cases expect from now on
    #[arg(long)]
    pub update: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Logging")]
pub struct LogArgs {
    /// Show only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Show also what each stage is doing
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// With json, standard error has one object on each line
    #[arg(long, global = true, value_enum, default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum GraphFormat {
    Mermaid,
    Dot,
}

impl Cli {
    /// Parses the command line. The process exits after printing help, or with code 2 after a mistake.
    pub fn from_arguments(mut arguments: Vec<OsString>) -> Cli {
        if implies_run(&arguments) {
            arguments.insert(1, "run".into());
        }
        Cli::parse_from(arguments)
    }
}

/// Whether the first argument after the logging flags is a flag or a job file, so that `run` has been left out.
fn implies_run(arguments: &[OsString]) -> bool {
    let mut words = arguments.iter().skip(1).map(|word| word.to_string_lossy());
    while let Some(word) = words.next() {
        match &*word {
            "--log-format" => {
                words.next();
            }
            "-q" | "--quiet" | "-v" | "-vv" | "--verbose" | "--log-format=text" | "--log-format=json" => {}
            "-h" | "--help" | "-V" | "--version" => return false,
            word => return word.starts_with('-') || word.ends_with(".toml"),
        }
    }
    false
}

impl JobArgs {
    pub fn request(&self) -> Request {
        let JobArgs { job, parameter_files, assignments, now } = self.clone();
        Request { job, parameter_files, assignments, now, ..Request::default() }
    }
}

impl ReplayArgs {
    pub fn options(&self) -> replay::Options {
        replay::Options {
            accept_controls: self.accept_controls,
            dry_run: self.dry_run,
            partial: self.partial,
            force: self.force,
        }
    }
}

impl WatchArgs {
    pub fn settings(&self) -> WatchSettings {
        WatchSettings {
            settle: self.settle,
            interval: self.interval,
            state_dir: self.state_dir.clone(),
            overwrite: self.overwrite,
            again: self.run.again,
        }
    }
}

impl RunArgs {
    /// Makes the arguments of a run of `job` with every other flag at its default.
    pub fn request(&self) -> Request {
        let history = self.history.location.path().map(PathBuf::from);
        Request {
            max_rejects: self.max_rejects,
            again: self.again,
            is_dry_run: self.is_dry_run,
            report: self.report.clone(),
            history,
            ..self.job.request()
        }
    }
}

impl Command {
    pub fn resources(&self) -> Option<&Resources> {
        match self {
            Command::Run { run, .. } | Command::Merge { run, .. } => Some(&run.resources),
            Command::Replay(args) => Some(&args.run.resources),
            Command::Watch(args) => Some(&args.run.resources),
            Command::Peek(args) => Some(&args.resources),
            Command::Review(args) => Some(&args.resources),
            Command::Csv2table(args) => Some(&args.resources),
            _ => None,
        }
    }
}

impl Resources {
    /// Sets what holds for the whole process. Files are opened while a job is bound, before any run has its options.
    pub fn apply(&self) {
        if let Some(folder) = &self.temp_dir {
            TempFile::set_default_folder(folder);
        }
        if let Some(bytes) = self.max_unpacked {
            unpacking::set_allowance(bytes as u64);
        }
    }

    pub fn options(&self) -> Options {
        let defaults = Options::default();
        Options {
            threads: self.threads.map_or(defaults.threads, usize::from),
            memory: self.memory.unwrap_or(defaults.memory),
            temp_dir: self.temp_dir.clone().unwrap_or(defaults.temp_dir),
            batch_bytes: self.batch_bytes.unwrap_or(defaults.batch_bytes),
            channel_capacity: self.channel_capacity.map(usize::from),
        }
    }
}

fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

fn local_folder() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new()
        .try_map(|path| if remote::is_remote(&path) { Err("it must be a folder on this machine") } else { Ok(path) })
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim_end_matches('s').parse().ok().filter(|seconds| (0.0..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds, such as 30 or 0.5")
}

fn parse_timestamp(text: &str) -> Result<i64, &'static str> {
    match ValueFormat::plain(Type::Timestamp).read(text.as_bytes()) {
        Some(Value::Int(micros)) => Ok(micros),
        _ => Err("write it as in 2024-12-31 or 2024-12-31T23:00"),
    }
}

fn parse_memory(text: &str) -> Result<usize, &'static str> {
    size(text)
        .ok()
        .filter(|&bytes| bytes >= Options::MIN_MEMORY)
        .ok_or("write a size of at least 1KiB, such as 64MiB or 2G")
}
