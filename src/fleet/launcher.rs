//! Finds out from the environment which rank of a parallel job this process is.

use crate::host;
use crate::profile::limits::{LONGEST_ORIGIN, clipped};
use crate::profile::{self, Origin};

/// The variables for the rank and for the job's size. MPI's come first, since `mpirun` may itself run under Slurm.
const LAUNCHERS: [(&str, &str); 6] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    // MPICH, Intel MPI and others that use Hydra.
    ("PMI_RANK", "PMI_SIZE"),
    ("PALS_RANKID", ""),
    // A batch script has SLURM_PROCID and SLURM_NTASKS too, but only `srun` sets the size of a step.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", ""),
];

pub fn origin() -> Origin {
    let name = nix::unistd::gethostname().unwrap_or_default();
    let job = job(|name| std::env::var(name).ok()).unwrap_or_default();
    let ancestors = std::iter::successors(job.rank.and(host::stat(std::process::id())), |stat| host::stat(stat.parent));
    let is_hydra = |pid: &u32| host::name(*pid).is_some_and(|name| name.as_encoded_bytes().starts_with(b"hydra_"));
    let launcher = ancestors.take(10).map(|stat| stat.parent).find(is_hydra).unwrap_or(0);
    Origin { launcher, host: clipped(&profile::text(name.as_encoded_bytes()), LONGEST_ORIGIN), ..job }
}

/// `None` for a process that is alone.
fn job(variable: impl Fn(&str) -> Option<String>) -> Option<Origin> {
    let number = |name| variable(name)?.trim().parse::<u32>().ok();
    let size_of = |rank, size| match rank {
        "SLURM_PROCID" => number(size).or_else(|| variable("SLURM_STEP_ID").and(number("SLURM_NTASKS"))),
        _ => Some(number(size).unwrap_or(0)),
    };
    let (rank, ranks) = LAUNCHERS.into_iter().find_map(|(rank, size)| number(rank).zip(size_of(rank, size)))?;
    let step = || Some(format!("{}.{}", variable("SLURM_JOB_ID")?, variable("SLURM_STEP_ID")?));
    // Under `mpirun`, ranks on its own host aren't in the step that the others are in.
    let name = variable("PMIX_NAMESPACE").or_else(|| {
        step().filter(|_| number("SLURM_STEP_NUM_TASKS") == Some(ranks) && variable("HYDI_CONTROL_FD").is_none())
    });
    (ranks != 1).then(|| Origin {
        rank: Some(rank),
        ranks,
        job: clipped(&name.unwrap_or_default(), LONGEST_ORIGIN),
        ..Origin::default()
    })
}

#[cfg(test)]
mod tests {
    fn job(environment: &str) -> Option<(u32, u32, String)> {
        let variable = |name: &str| {
            environment.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(Into::into)
        };
        super::job(variable).map(|origin| (origin.rank.unwrap(), origin.ranks, origin.job))
    }

    #[test]
    fn a_batch_script_is_no_rank_and_its_steps_are() {
        let batch = "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_PROCID=0";
        assert_eq!(job(batch), None);
        assert_eq!(job(&format!("{batch} SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1")), None);
        assert_eq!(
            job(&format!("SLURM_PROCID=3 {batch} SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4")),
            Some((3, 4, "7.2".into()))
        );
        assert_eq!(job(&format!("{batch} PMI_RANK=5 PMI_SIZE=6")), Some((5, 6, String::new())));
        assert_eq!([job("PMI_RANK=x"), job("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1")], [None, None]);
    }
}
