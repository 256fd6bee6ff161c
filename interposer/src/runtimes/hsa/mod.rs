//! HSA, on which HIP is built. Its calls tell the ledger what each of the driver's blocks is for.

mod table;
mod tools;

use crate::intercept::{Conventions, Layer, Table};

pub static TABLE: Table = Table {
    name: "HSA",
    layer: Layer::Below,
    rows: &table::ROWS,
    library: "libhsa-runtime",
    telltales: &[],
    first_exports: &[],
    conventions: Conventions::out_of_memory(0x1008),
    gpu_vendor: hipleak_recording::Vendor::Amd,
    kind_rules: |_| Default::default(),
    plain_name: |name| name,
    is_suspect: |_| false,
    advises: |_| (),
    vendor: |object| Box::new(tools::Hsa::of(object)),
};
