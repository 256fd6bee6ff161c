use hipleak_report::{
    AllocatorSummary, DeviceSummary, Frame, Holding, ProcessSummary, ReserveSeries, SiteSeries, Stack,
    Timeline,
};

use super::{Lines, Samples, StackShare};

fn stack(library_function: &str, line: u32) -> Stack {
    let inner = Frame { function: Some(library_function.into()), library: true, ..Frame::default() };
    let own = Frame {
        function: Some("step".into()),
        file: Some("a.py".into()),
        line: Some(line),
        ..Frame::default()
    };
    [inner, own].into()
}

#[test]
fn a_pools_blocks_and_cache_fill_its_reserve_and_the_bands_make_the_total() {
    let site = |stack, allocator: Option<&str>, bytes: [u64; 2], peak| SiteSeries {
        stack,
        allocator: allocator.map(String::from),
        bytes: bytes.into(),
        peak_bytes: Some(peak),
        ..SiteSeries::default()
    };
    let timeline = Timeline {
        bucket_ns: 10,
        bytes: vec![500, 700],
        handles_bytes: vec![110, 110],
        sites: vec![
            site(stack("add", 1), Some("pool"), [200, 300], 400),
            site(stack("multiply", 1), Some("pool"), [100, 200], 300),
            site(stack("workspace", 1), None, [100, 100], 100),
        ],
        allocators: vec![ReserveSeries { title: "a pool".into(), reserved_bytes: vec![400, 1000] }],
        ..Timeline::default()
    };
    let device =
        DeviceSummary { peak_bytes: 900, peak_ns: 15, timeline: Some(timeline), ..DeviceSummary::default() };
    let pool =
        AllocatorSummary { device: Some(0), peak_in_use_bytes: Some(790), ..AllocatorSummary::default() };
    let process = ProcessSummary { duration_ns: 19, allocators: vec![pool], ..ProcessSummary::default() };

    let samples = Samples::of(&process, &device).unwrap();
    assert_eq!(
        (&samples.times_ns[..], &samples.total[..], samples.peak),
        (&[0, 10, 15, 19][..], &[0, 500, 900, 700][..], 2)
    );
    let bands = samples.bands.into_iter().map(|band| (band.is_in_pool, band.site.is_some(), band.bytes));
    let expected = [
        (false, true, vec![0, 100, 100, 100]),
        (false, false, vec![0, 10, 10, 10]),
        (true, true, vec![0, 300, 700, 500]),
        (true, false, vec![0, 90, 90, 90]),
    ];
    assert_eq!(Vec::from_iter(bands), expected);
    let reserve = samples.reserve.unwrap();
    assert_eq!([reserve.reserved, reserve.cached], [[0, 400, 1000, 1000], [0, 10, 210, 410]]);
}

#[test]
fn lines_and_stacks_leave_nothing_of_a_peak_out() {
    let holder = |stack, bytes| Holding { stack, count: 1, bytes, ..Holding::default() };
    let peak_holders = vec![
        holder(stack("add", 1), 500),
        holder(stack("add", 2), 400),
        holder(stack("multiply", 2), 300),
        holder(stack("add", 3), 1),
    ];
    let device = DeviceSummary { peak_bytes: 1210, peak_holders, ..DeviceSummary::default() };
    let lines = Lines::of_program(&device.peak_holders).telling();
    assert_eq!(Vec::from_iter(lines.0.iter().map(|line| (line.count, line.bytes))), [(2, 700), (1, 500)]);
    assert_eq!(lines.rest_of(device.peak_bytes), 10);
    assert_eq!(Vec::from_iter(StackShare::at_peak(&device).map(|share| share.bytes)), [500, 400, 300, 1, 9]);
}
