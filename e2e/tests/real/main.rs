//! Software that others wrote, on ROCm 7.2.4. Only `scripts/test-real` runs these tests.

mod graphs;
mod growth;
mod hiprand_suite;
mod holders;
mod libraries;
mod null_gpu;
mod offload;
mod pools;
mod unchanged;
