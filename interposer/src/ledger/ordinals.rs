//! Guesses HIP's number for a GPU, from the driver's order and the variables that hide GPUs. The
//! first block that the program gets there settles it.

/// `position` is the GPU's among those that the driver offers.
pub fn guess(position: usize) -> Option<u32> {
    guess_with(position, |name| std::env::var(name).ok())
}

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
