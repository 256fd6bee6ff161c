//! Reads structures that a compiler has laid out from each installed runtime's headers.

use std::collections::HashMap;

use hipleak_e2e::{Program, repository};
use hipleak_recording::kind::Kind;

use super::layouts::*;
use crate::intercept::arguments::Extent;
use crate::intercept::graphs::MemoryNode;
use crate::runtimes::headers::compilers_for;

#[test]
fn each_structure_is_read_as_the_headers_lay_it_out() {
    for (_, compiler, folder) in compilers_for("hip") {
        compiler.arg(repository().join("test-apps/premises/structures.c")).bare().assert_code(0);
        let printed = Program::new(folder.join("a.out")).bare().assert_code(0).stdout.clone();
        let sample = |line: &str| {
            let (name, words) = line.split_once(' ').unwrap();
            (name.to_owned(), Vec::from_iter(words.split(' ').map(|word| word.parse::<u64>().unwrap())))
        };
        let samples: HashMap<_, _> = printed.lines().map(sample).collect();
        let at = |name: &str| samples[name].as_ptr() as u64;
        let is_since_6 = samples["constants"][0] >= 6;
        assert_eq!(samples["constants"][1..4], [PER_THREAD_STREAM, LAYERED.into(), USED_HIGH.into()]);
        // SAFETY: each sample is the structure that its function takes.
        unsafe {
            assert_eq!(image_of_channels(at("channels"), Extent::default(), 0).element_bits, 48);
            assert_eq!(
                [image_2d(at("array_2d")).bytes(1), image_3d(at("array_3d")).bytes(1)],
                [3 * 5 * 4, 3 * 5 * 7 * 8]
            );
            assert!(image_3d(at("array_3d")).is_layered);
            let resources =
                ["of_array", "of_mipmap", "of_block", "drivers_of_array"].map(|name| resource(at(name)));
            let expected = [(Kind::Array, 11), (Kind::Mipmap, 12), (Kind::Device, 13), (Kind::Array, 11)];
            assert_eq!(resources.map(|named| (named.kind, named.value)), expected);
            assert_eq!(["plain", "normalised", "srgb"].map(|name| converts(at(name))), [false, true, true]);
            assert_eq!(
                ["drivers_plain", "drivers_srgb"].map(|name| driver_converts(at(name))),
                [false, true]
            );
            assert_eq!(arrays_of_copy(at("copy")), [21, 22]);
            assert_eq!(arrays_of_2d_copy(at("copy_2d"), is_since_6), [21, 22]);
            assert_eq!(arrays_of_3d_copy(at("copy_3d"), is_since_6), [21, 22]);
            assert_eq!([pool_device(at("pool")), allocation_device(at("physical"), is_since_6)], [3, 3]);
            assert_eq!(
                [pitch_of(at("pitched")), imported_bytes(at("imported")), mapped_bytes(at("mapped"))],
                [31, 32, 33]
            );
            assert_eq!(captured_graph(at("capturing"), at("pitched")), 30);
            if is_since_6 {
                assert_eq!(
                    [instantiation_flags(at("instantiation")), child_graph(at("child_node"))],
                    [1, 43]
                );
                let allocates = any_node(at("allocation_node"));
                assert!(matches!(
                    allocates,
                    Some(MemoryNode::Allocates { pointer: 41, bytes: 40, device: 3 })
                ));
                assert!(matches!(any_node(at("free_node")), Some(MemoryNode::Frees { pointer: 42 })));
            }
        }
    }
}
