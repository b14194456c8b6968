//! Which rank of which job this process is.

use lagline_wire::{Hello, NONE};

/// Each launcher's variables for the rank and the world size. One that runs inside another comes first.
const LAUNCHERS: [(&str, &str); 4] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
];

const UUID: [usize; 5] = [8, 4, 4, 4, 12];

pub(crate) fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Hello<'static> {
    let number = |name: &str| variable(name)?.trim().parse::<u32>().ok();
    let place = LAUNCHERS.iter().find_map(|(rank, size)| Some((number(rank)?, number(size))));
    let slurm = variable("SLURM_JOB_ID").map(|job| match number("SLURM_STEP_ID") {
        Some(step @ 1..) => format!("slurm-{job}.{step}"),
        _ => format!("slurm-{job}"),
    });
    // torchrun's own name for a run is `none`, or with --standalone a UUID that tells nobody anything.
    let torchrun = variable("TORCHELASTIC_RUN_ID").filter(|id| id != "none" && id.split('-').map(str::len).ne(UUID));
    Hello {
        pid: std::process::id(),
        rank: place.map_or(NONE, |(rank, _)| rank.into()),
        world_size: place.and_then(|(_, size)| size).map_or(NONE, i64::from),
        restarts: number("TORCHELASTIC_RESTART_COUNT").max(number("SLURM_RESTART_COUNT")).unwrap_or(0),
        began_ns: NONE,
        label: slurm.or(torchrun).unwrap_or_default().leak(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hello(variables: &[(&str, &str)]) -> Hello<'static> {
        from_environment(|name| Some(variables.iter().find(|(key, _)| *key == name)?.1.into()))
    }

    fn place(variables: &[(&str, &str)]) -> (i64, i64) {
        (hello(variables).rank, hello(variables).world_size)
    }

    #[test]
    fn the_label_is_a_name_that_a_person_would_know() {
        let of_run = |id| hello(&[("TORCHELASTIC_RUN_ID", id)]).label;
        assert_eq!(["none", "0b0e2f4c-58a1-4c55-9f6e-0d3b1c2a7e90", "llama"].map(of_run), ["", "", "llama"]);
        assert_eq!(hello(&[("SLURM_JOB_ID", "71"), ("SLURM_STEP_ID", "2")]).label, "slurm-71.2");
    }

    #[test]
    fn torchrun_inside_slurm_gives_the_rank() {
        let slurm = [("SLURM_PROCID", "1"), ("SLURM_NTASKS", "2")];
        assert_eq!(place(&slurm), (1, 2));
        assert_eq!(place(&[slurm[0], slurm[1], ("RANK", "11"), ("WORLD_SIZE", "16")]), (11, 16));
        assert_eq!(place(&[("RANK", "-1")]), (NONE, NONE));
    }
}
