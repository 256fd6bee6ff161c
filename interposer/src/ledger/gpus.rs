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
    guess_with(position, || unique_id(gpu), |name| std::env::var(name).ok())
}

/// The VRAM of each device that the runtime offers, by those guesses. None where there is none.
pub fn device_sizes() -> Option<Vec<u64>> {
    let gpus = lock(&watch().gpus).clone();
    let mut devices: Vec<_> = gpus.into_iter().filter_map(|gpu| Some((opened(gpu)?, vram_of(gpu)))).collect();
    devices.sort_unstable();
    (!devices.is_empty()).then(|| devices.into_iter().map(|(_, bytes)| bytes).collect())
}

fn read(path: String) -> Option<String> {
    hipleak_sys::sandbox::allows_files().then(|| fs::read_to_string(format!("{NODES}/{path}")).ok())?
}

fn node_of(gpu: u32) -> Option<u32> {
    let mut ids = (0..).map_while(|node| Some((node, read(format!("{node}/gpu_id"))?)));
    ids.find(|(_, id)| id.trim().parse() == Ok(gpu)).map(|(node, _)| node)
}

fn property(properties: &str, name: &str) -> Option<u64> {
    properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

fn vram_of(gpu: u32) -> u64 {
    let Some(node) = node_of(gpu) else { return 0 };
    let banks = (0..).map_while(|bank| read(format!("{node}/mem_banks/{bank}/properties")));
    banks.filter_map(|bank| property(&bank, "size_in_bytes")).sum()
}

fn unique_id(gpu: u32) -> Option<u64> {
    property(&read(format!("{}/properties", node_of(gpu)?))?, "unique_id")
}

/// `position` is the GPU's among those that the driver offers. A list may also name it by the start
/// of its UUID.
fn guess_with(
    position: usize,
    unique_id: impl Fn() -> Option<u64>,
    variable: impl Fn(&str) -> Option<String>,
) -> Option<u32> {
    let of_hip = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().filter_map(&variable);
    let lists =
        variable("ROCR_VISIBLE_DEVICES").into_iter().chain(of_hip.filter(|list| !list.is_empty()).take(1));
    let ordinal = lists.into_iter().try_fold(position, |position, list| {
        list.to_ascii_lowercase().split(',').map(str::trim).position(|entry| {
            match entry.strip_prefix("gpu-") {
                Some(start) => unique_id().is_some_and(|id| format!("{id:016x}").starts_with(start)),
                None => entry.parse() == Ok(position),
            }
        })
    })?;
    ordinal.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ordinals(variables: &[(&str, &str)]) -> [Option<u32>; 3] {
        let variable =
            |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        [0, 1, 2].map(|position| guess_with(position, || Some(0xa0 + position as u64), variable))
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
        assert_eq!(ordinals(&[("HIP_VISIBLE_DEVICES", "GPU-00000000000000A2,0")]), [Some(1), None, Some(0)]);
    }
}
