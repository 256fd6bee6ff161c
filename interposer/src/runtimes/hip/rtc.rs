//! HIP's run-time compiler. It has a library of its own, and before HIP 7 is in the runtime's too.

use hipleak_recording::kind::Kind::{LinkState, RtcProgram};

use crate::intercept::arguments::at;
use crate::intercept::effects::{acquires, releases};
use crate::intercept::{Conventions, NoInquiries, Table, Tier, hooks};

pub static TABLE: Table = Table {
    name: "HIP",
    tier: Tier::Companion,
    rows: &ROWS,
    library: "libhiprtc",
    telltales: &[c"hiprtcCreateProgram"],
    first_exports: &[],
    conventions: Conventions::out_of_memory(1),
    gpu_vendor: hipleak_recording::Vendor::Amd,
    kind_rules: |_| Default::default(),
    plain_name: |name| name,
    is_suspect: |_| false,
    advises: |_| (),
    inquiries: |_| Box::new(NoInquiries),
};

hooks! { |_rtc|
    hiprtcCreateProgram(out, source, name, count, headers, names) => [acquires(RtcProgram, at(out))];
    hiprtcDestroyProgram(address) => [releases(RtcProgram, at(address))].usual_for([RtcProgram]);
    hiprtcLinkCreate(count, options, values, out) => [acquires(LinkState, at(out))];
    hiprtcLinkDestroy(state) => [releases(LinkState, state)].usual_for([LinkState]);
}
