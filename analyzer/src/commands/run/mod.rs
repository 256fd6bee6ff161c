//! Runs a command with the library in all its processes, and judges what they recorded.

mod descendants;
mod distress;
mod environment;
mod folder;
mod gaps;
mod removals;
mod signals;
mod supervisor;
mod witness;

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};
use std::slice;

use anyhow::Result;
use hipleak_analysis::gate::Baseline;
use hipleak_recording::ranks::{JOB_VARIABLE, Rank};
use hipleak_report::wording::{command_line, escape};
use hipleak_report::{FailedCommand, Report, Verdict};
use nix::unistd::Pid;

use self::folder::Folder;
use self::removals::RemovalWatch;
use self::supervisor::Supervisor;
use crate::gate::{GateArgs, ReportArgs};
use crate::input::command_record::{self, CommandRecord};
use crate::input::{Input, Loader, NO_HIP_FILE, SymbolArgs};
use crate::library;

/// Runs a command, watches every process that it starts, and prints one report
///
/// The exit status is the command's own if it failed. Otherwise it is 0 for a clean run, 23 for
/// findings, and 24 if hipleak did not see everything. Started as one rank of an MPI or Slurm job, it
/// only records.
#[derive(clap::Args)]
pub struct Args {
    /// Record into a new subfolder of DIR, and keep it even if it shows nothing [default: hipleak-out]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Also log every event, for the timeline formats
    #[arg(long)]
    trace: bool,
    /// Also find what keeps memory alive in Python, which pauses the program now and then
    #[arg(long)]
    holders: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

/// What only the command's parent knows.
struct Observed {
    pid: Pid,
    ending: ExitStatus,
    failure: Option<FailedCommand>,
    gaps: Vec<String>,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let options = environment::users_options()?;
    args.gate.suppressions.extend(options.suppressions);
    args.gate.baseline = args.gate.baseline.or(options.baseline);
    args.trace |= options.trace;
    let mut judge = args.gate.resolve()?;
    args.symbols.or_own_code(&judge.own_code);
    let library = library::path()?;
    let rank = Rank::from_variables(|name| std::env::var(name).ok());
    let speaks = rank.as_ref().is_none_or(|rank| rank.rank == 0);
    let folder = Folder::create(args.output.as_deref(), rank.as_ref())?;
    let mut supervisor = Supervisor::new(RemovalWatch::new(&folder.path, speaks))?;

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    command.envs(environment::variables(
        &library,
        &folder.path,
        &supervisor.listener.name,
        args.trace,
        judge
            .library_options(&args.symbols.options().own_code, &folder.path)
            .into_iter()
            .chain(args.holders.then(|| "holders=1".into()))
            .collect(),
    )?);
    if speaks {
        say(format_args!("recording into {}", folder.shown.display()));
    }
    let record = CommandRecord::start(&folder.path, &args.command, rank.as_ref().map(|rank| rank.rank));
    let pid = match supervisor.start(&mut command) {
        Ok(pid) => pid,
        Err(error) => {
            say(format_args!("cannot start {}: {error}", args.command[0].display()));
            let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            record.finish(ExitStatus::from_raw(i32::from(status) << 8));
            folder.discard();
            return Ok(ExitCode::from(status));
        }
    };
    let ending = supervisor.wait_for(pid, || {
        if speaks {
            let later = args.symbols.report_command(slice::from_ref(&folder.path));
            say(format_args!("got SIGTERM. If no report follows, run: {later}"));
        }
    })?;
    let left_running =
        supervisor.wait_for_stragglers(|| rank.is_none() && folder.is_being_recorded_into())?;
    if ending.code().is_some() {
        folder.note_exit_of(pid.as_raw() as u32);
    }
    let gaps = supervisor.finish().leave_in(&folder.path);
    let failure = record.finish(ending);
    if failure.is_some() {
        folder.note_failure(ending.into_raw(), rank.as_ref().map(|_| pid.as_raw() as u32));
    }
    judge.checked = Baseline::take_from(&folder.path);
    if !gaps.is_empty() {
        folder.mark_incomplete();
    }

    if let Some(rank) = rank {
        // Any status of our own would make the launcher kill the other ranks.
        gaps.iter().for_each(|gap| say(format_args!("rank {}: {gap}", rank.rank)));
        folder.note_whether_any_rank_recorded();
        if speaks {
            hand_over_to_check(&args, &rank, &folder);
        }
        return Ok(as_a_shell_gives_it(ending));
    }
    let mut loaded = analyze(&args, &folder, Observed { pid, ending, failure, gaps })?;
    let verdict = judge.conclude(&mut loaded, &args.reports, io::stderr());
    let is_of_no_use =
        shows_nothing(&loaded.analysis.report) && (!args.trace || folder.recordings().next().is_none());
    // What still runs may yet record there.
    if is_of_no_use && verdict.is_ok() && !left_running {
        folder.discard();
    }
    if loaded.analysis.report.failed_for_no_hip() {
        let _ = File::create(folder.path.join(NO_HIP_FILE));
    }
    if ending.success() {
        return Ok(verdict?.exit_status().into());
    }
    if let Err(error) = verdict {
        say(format_args!("{error:#}"));
    }
    Ok(as_a_shell_gives_it(ending))
}

fn shows_nothing(report: &Report) -> bool {
    report.verdict == Verdict::Clean && report.findings.is_empty() && report.failed_commands.is_empty()
}

fn analyze(args: &Args, folder: &Folder, observed: Observed) -> Result<Input> {
    let mut loader = Loader::new(&args.symbols);
    let mut recordings: Vec<_> = folder.recordings().collect();
    recordings.sort();
    loader.add_files(&recordings, |builder, error| {
        builder.add_gap(format!("{error:#}"));
        Ok(())
    })?;
    let builder = &mut loader.builder;
    builder.set_ending(observed.pid.as_raw() as u32, observed.ending.code(), observed.ending.signal());
    if recordings.is_empty() {
        builder.add_command_without_hip(command_record::shown_words(&args.command));
    }
    observed.failure.into_iter().for_each(|command| builder.add_failed_command(command));
    observed.gaps.into_iter().for_each(|gap| builder.add_gap(gap));
    Ok(loader.finish(Some(args.symbols.report_command(slice::from_ref(&folder.shown)))))
}

fn as_a_shell_gives_it(ending: ExitStatus) -> ExitCode {
    ExitCode::from(ending.code().unwrap_or(128 + ending.signal().unwrap_or(0)) as u8)
}

fn hand_over_to_check(args: &Args, rank: &Rank, folder: &Folder) {
    if args.gate != GateArgs::default() || !args.reports.files.is_empty() {
        say(format_args!(
            "--report and the gate's flags do nothing in a rank; add them to the command below"
        ));
    }
    if rank.job.is_empty() {
        say(format_args!("this launcher names no job, so set {JOB_VARIABLE} to keep launches apart"));
    }
    let check = command_line(&["hipleak".into(), "check".into(), folder.path.display().to_string()]);
    say(format_args!("each rank only records. When the job has ended, run: {check}"));
}

/// One write, so that ranks do not mix their lines. A closed stderr must not end the run.
fn say(message: fmt::Arguments) {
    let _ = io::stderr().write_all(format!("hipleak: {}\n", escape(&message.to_string())).as_bytes());
}
