//! The GPUs that the driver has opened.

use std::fs;

use super::{lock, watch};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// Guesses the runtime's number for a GPU, from the driver's order and the variables that hide
/// GPUs. The first block that the program gets there settles it.
pub(super) fn opened(gpu: u32) -> Option<u32> {
    let mut gpus = lock(&watch().gpus);
    let position = gpus.iter().position(|&known| known == gpu).unwrap_or_else(|| {
        gpus.push(gpu);
        gpus.len() - 1
    });
    guess_with(position, |name| std::env::var(name).ok())
}

/// The VRAM of each device that the runtime offers, by those guesses. None where there is none.
pub fn device_sizes() -> Option<Vec<u64>> {
    let gpus = lock(&watch().gpus).clone();
    let mut devices: Vec<_> = gpus.into_iter().filter_map(|gpu| Some((opened(gpu)?, vram_of(gpu)))).collect();
    devices.sort_unstable();
    (!devices.is_empty()).then(|| devices.into_iter().map(|(_, bytes)| bytes).collect())
}

fn vram_of(gpu: u32) -> u64 {
    let read = |path: String| fs::read_to_string(format!("{NODES}/{path}")).ok();
    let ids = (0..).map_while(|node| Some((node, read(format!("{node}/gpu_id"))?)));
    let nodes = ids.filter(|(_, id)| id.trim().parse() == Ok(gpu)).map(|(node, _)| node).take(1);
    let banks = nodes
        .flat_map(|node| (0..).map_while(move |bank| read(format!("{node}/mem_banks/{bank}/properties"))));
    let size =
        |bank: String| bank.lines().find_map(|line| line.strip_prefix("size_in_bytes ")?.parse::<u64>().ok());
    banks.filter_map(size).sum()
}

/// `position` is the GPU's among those that the driver offers.
fn guess_with(position: usize, variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    let of_hip = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().filter_map(&variable);
    let lists =
        variable("ROCR_VISIBLE_DEVICES").into_iter().chain(of_hip.filter(|list| !list.is_empty()).take(1));
    let ordinal = lists.into_iter().try_fold(position, |position, list| {
        list.split(',').position(|entry| entry.trim().parse() == Ok(position))
    })?;
    ordinal.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ordinals(variables: &[(&str, &str)]) -> [Option<u32>; 3] {
        let variable =
            |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        [0, 1, 2].map(|position| guess_with(position, variable))
    }

    #[test]
    fn each_list_picks_from_the_one_below() {
        assert_eq!(ordinals(&[]), [Some(0), Some(1), Some(2)]);
        assert_eq!(ordinals(&[("CUDA_VISIBLE_DEVICES", "2, 0")]), [Some(1), None, Some(0)]);
        assert_eq!(
            ordinals(&[("HIP_VISIBLE_DEVICES", "1"), ("CUDA_VISIBLE_DEVICES", "0")]),
            [None, Some(0), None]
        );
        assert_eq!(
            ordinals(&[("ROCR_VISIBLE_DEVICES", "1,2"), ("HIP_VISIBLE_DEVICES", "1")]),
            [None, None, Some(0)]
        );
        assert_eq!(ordinals(&[("ROCR_VISIBLE_DEVICES", "GPU-1f,0")]), [Some(1), None, None]);
    }
}
