//! Which rank of which job a process is, and which ranks of a job left no recording.

use std::collections::{BTreeMap, BTreeSet};

use crate::Process;

/// Lets the user name the job, for launchers that do not.
pub const JOB_VARIABLE: &str = "HIPLEAK_JOB";
const SCHEDULER_JOBS: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];
const MAX_RANGES_NAMED: usize = 12;

/// The variables that one launcher sets in each process.
struct Launcher {
    /// Is set by this launcher alone, and only in the processes that it starts.
    sign: &'static str,
    rank: &'static str,
    size: Option<&'static str>,
    /// Tells one launch from the next.
    launch: Option<&'static str>,
}

/// Innermost first: `torchrun` and `mpirun` are themselves started by `srun`, whose variables then
/// count nodes. A plain batch script has `SLURM_PROCID` and `SLURM_NTASKS` too, but is no step.
const LAUNCHERS: [Launcher; 7] = [
    Launcher { sign: "TORCHELASTIC_RUN_ID", rank: "RANK", size: Some("WORLD_SIZE"), launch: None },
    Launcher {
        sign: "OMPI_COMM_WORLD_RANK",
        rank: "OMPI_COMM_WORLD_RANK",
        size: Some("OMPI_COMM_WORLD_SIZE"),
        launch: Some("PMIX_NAMESPACE"),
    },
    Launcher {
        sign: "MV2_COMM_WORLD_RANK",
        rank: "MV2_COMM_WORLD_RANK",
        size: Some("MV2_COMM_WORLD_SIZE"),
        launch: None,
    },
    Launcher { sign: "PMI_RANK", rank: "PMI_RANK", size: Some("PMI_SIZE"), launch: None },
    Launcher { sign: "PALS_RANKID", rank: "PALS_RANKID", size: None, launch: Some("PALS_APID") },
    Launcher {
        sign: "FLUX_TASK_RANK",
        rank: "FLUX_TASK_RANK",
        size: Some("FLUX_JOB_SIZE"),
        launch: Some("FLUX_JOB_ID"),
    },
    Launcher {
        sign: "SLURM_STEP_NUM_TASKS",
        rank: "SLURM_PROCID",
        size: Some("SLURM_STEP_NUM_TASKS"),
        launch: Some("SLURM_STEP_ID"),
    },
];

pub(crate) fn is_rank_variable(name: &str) -> bool {
    let launchers = LAUNCHERS.iter().flat_map(|by| [Some(by.sign), Some(by.rank), by.size, by.launch]);
    launchers.flatten().chain(SCHEDULER_JOBS).chain([JOB_VARIABLE]).any(|known| known == name)
}

/// One process's place in a job of several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    pub rank: u32,
    pub world_size: Option<u32>,
    /// The same in all ranks of one launch. Empty where nothing names it.
    pub job: String,
}

impl Rank {
    pub fn of(process: &Process) -> Option<Rank> {
        Rank::from_variables(|name| {
            process.environment.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone())
        })
    }

    /// None outside a launcher, and in a job of one.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Rank> {
        let text = |name: &str| variable(name).filter(|value| !value.is_empty());
        let number = |name: &str| text(name)?.trim().parse::<u32>().ok();
        let size_by = |launcher: &Launcher| launcher.size.and_then(number);
        let present: Vec<_> = LAUNCHERS.iter().filter(|by| text(by.sign).is_some()).collect();
        let (launcher, outer) = present.split_first()?;
        let rank = number(launcher.rank)?;
        // One launch may set the variables of several, as `srun` does with its PMI plug-ins.
        let agreeing = outer.iter().filter(|by| number(by.rank) == Some(rank));
        let world_size =
            size_by(launcher).or_else(|| agreeing.filter_map(|by| size_by(by)).find(|&size| size > 1));
        if world_size.is_some_and(|size| size < 2) {
            return None;
        }
        let job = text(JOB_VARIABLE).unwrap_or_else(|| {
            // By the size and not the rank, so that all ranks choose alike.
            let mut alike =
                outer.iter().rev().filter(|by| size_by(by).is_none_or(|size| Some(size) == world_size));
            let launch = launcher.launch.and_then(text).or_else(|| alike.find_map(|by| text(by.launch?)));
            let mut parts: Vec<_> =
                SCHEDULER_JOBS.into_iter().find_map(text).into_iter().chain(launch).collect();
            parts.dedup();
            parts.join(".")
        });
        Some(Rank { rank, world_size, job })
    }
}

/// The ranks seen so far, by job and world size.
#[derive(Debug, Default)]
pub struct RanksSeen(BTreeMap<(String, u32), BTreeSet<u32>>);

impl RanksSeen {
    pub fn add(&mut self, process: &Process) {
        Rank::of(process).into_iter().for_each(|rank| self.add_rank(rank));
    }

    fn add_rank(&mut self, rank: Rank) {
        if let Some(size) = rank.world_size.filter(|&size| rank.rank < size) {
            self.0.entry((rank.job, size)).or_default().insert(rank.rank);
        }
    }

    /// One sentence for each job with missing ranks.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|((_, size), seen)| seen.len() < *size as usize).map(|((job, size), seen)| {
            let of_job = if job.is_empty() { String::new() } else { format!(" of job {job}") };
            format!(
                "only {} of the {size} ranks{of_job} left a recording (missing: {}). Put `hipleak run` after \
                 the launcher, as in `mpirun -n {size} hipleak run --output DIR -- ./app`, with DIR on a file \
                 system that all nodes share. A rank that makes no HIP call leaves no recording either",
                seen.len(),
                missing_ranges(seen, *size),
            )
        })
    }
}

/// Takes time by the ranks that were seen, since the world size comes from a file.
fn missing_ranges(seen: &BTreeSet<u32>, size: u32) -> String {
    let starts = [0].into_iter().chain(seen.iter().map(|rank| rank + 1));
    let ends = seen.iter().copied().chain([size]);
    let mut ranges = starts.zip(ends).filter(|(start, end)| start < end).map(|(start, end)| match end - 1 {
        last if last == start => start.to_string(),
        last => format!("{start}-{last}"),
    });
    let mut named: Vec<_> = ranges.by_ref().take(MAX_RANGES_NAMED).collect();
    named.extend(ranges.next().map(|_| "and more".to_owned()));
    named.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the analyzer sees it: through the variables that get recorded.
    fn rank_in(variables: &str) -> Option<(u32, Option<u32>, String)> {
        let pairs = variables.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let recorded = pairs.filter(|(name, _)| Process::is_context_variable(name));
        let environment = recorded.map(|(name, value)| (name.into(), value.into())).collect();
        Rank::of(&Process { environment, ..Process::default() }).map(|r| (r.rank, r.world_size, r.job))
    }

    #[test]
    fn a_batch_script_or_a_single_task_is_no_rank() {
        assert_eq!(rank_in("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4"), None);
        assert_eq!(rank_in("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1"), None);
        assert_eq!(rank_in("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1"), None);
        assert_eq!(rank_in("RANK=1 WORLD_SIZE=4"), None);
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let step = "SLURM_JOB_ID=7 SLURM_STEP_ID=3 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        assert_eq!(rank_in(step), Some((1, Some(2), "7.3".into())));
        let mpi = format!("{step} OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 PMIX_NAMESPACE=99");
        assert_eq!(rank_in(&mpi), Some((5, Some(8), "7.99".into())));
        let torch = format!("{step} TORCHELASTIC_RUN_ID=none RANK=9 WORLD_SIZE=16 HIPLEAK_JOB=nightly");
        assert_eq!(rank_in(&torch), Some((9, Some(16), "nightly".into())));
    }

    #[test]
    fn a_launcher_that_names_no_launch_takes_that_of_an_outer_one_of_its_size() {
        let step = "SLURM_JOB_ID=7 SLURM_STEP_ID=3 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        for (variables, size, job) in [
            (format!("{step} PMI_RANK=1 PMI_SIZE=2"), 2, "7.3"),
            (format!("{step} PMI_RANK=1 PMI_SIZE=2 PALS_RANKID=1 PALS_APID=93"), 2, "7.3"),
            (format!("{step} PALS_RANKID=1 PALS_APID=93"), 2, "7.93"),
            (format!("{step} PMI_RANK=1 PMI_SIZE=8"), 8, "7"),
            ("PBS_JOBID=7 PMI_RANK=1 PMI_SIZE=8 PALS_RANKID=1 PALS_APID=93".into(), 8, "7.93"),
            ("FLUX_JOB_ID=f1 FLUX_TASK_RANK=1 FLUX_JOB_SIZE=8".into(), 8, "f1"),
            (
                format!("{step} PMI_RANK=1 PMI_SIZE=8 FLUX_JOB_ID=f1 FLUX_TASK_RANK=1 FLUX_JOB_SIZE=8"),
                8,
                "7.f1",
            ),
        ] {
            assert_eq!(rank_in(&variables), Some((1, Some(size), job.into())), "{variables}");
        }
    }

    #[test]
    fn missing_ranks_are_named_for_each_job() {
        let mut seen = RanksSeen::default();
        for (job, size, ranks) in [("a", 2, &[0, 1][..]), ("b", 8, &[1, 1, 5, 9]), ("c", u32::MAX, &[0])] {
            ranks
                .iter()
                .for_each(|&rank| seen.add_rank(Rank { rank, world_size: Some(size), job: job.into() }));
        }
        let gaps: Vec<_> = seen.gaps().collect();
        assert_eq!(gaps.len(), 2);
        assert!(
            gaps[0].starts_with("only 2 of the 8 ranks of job b left a recording (missing: 0, 2-4, 6-7)")
        );
        assert!(gaps[1].contains("(missing: 1-4294967294)"));
    }
}
