//! Whether a series keeps rising through the twelfths of a run's time.

/// A shorter run is all start-up.
const MIN_CLIMB_NS: u64 = 200_000_000;
const SEGMENTS: usize = 12;
/// Of the eleven steps from one segment to the next.
const MIN_RISING_STEPS: usize = 7;

/// A series that rises through most of the run, and has not levelled off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Climb {
    /// The buckets before the teardown.
    pub buckets: usize,
    /// What was kept after the start-up, and at the end.
    pub from: u64,
    pub to: u64,
    /// Over the later half.
    pub per_second: f64,
    /// It rises at every step, which a sum of random sizes hardly ever does.
    pub is_unbroken: bool,
}

pub fn climb(series: &[u64], bucket_ns: u64) -> Option<Climb> {
    let buckets = before_teardown(series);
    let is_most_of_run = 3 * buckets >= 2 * series.len();
    if !is_most_of_run || buckets < SEGMENTS || bucket_ns.saturating_mul(buckets as u64) < MIN_CLIMB_NS {
        return None;
    }
    let start = |segment: usize| segment * buckets / SEGMENTS;
    let lows: [u64; SEGMENTS] = std::array::from_fn(|segment| {
        series[start(segment)..start(segment + 1)].iter().copied().min().unwrap_or(0)
    });
    // What is never given back from each segment on.
    let kept: [u64; SEGMENTS] =
        std::array::from_fn(|segment| lows[segment..].iter().copied().min().unwrap_or(0));
    let rise = |from: usize, to: usize| (kept[to] - kept[from]) as f64;

    let rising_steps = |from: usize| kept[from..].windows(2).filter(|step| step[1] > step[0]).count();
    let given_back: f64 = lows.iter().zip(kept).map(|(low, kept)| (low - kept) as f64).sum();
    let is_above_noise = rise(1, 11) > 4.0 * given_back;
    // A cache that is still filling slows down. A load that reaches into the early part hides that.
    let (early, middle, late) = (rise(2, 5), rise(5, 8), rise(8, 11));
    let goes_on =
        rise(9, 11) > 0.0 && (late >= 0.45 * early || late >= 0.75 * middle && rising_steps(5) == 6);

    let seconds = (start(11) - start(5)) as f64 * bucket_ns as f64 / 1e9;
    let climb = Climb {
        buckets,
        from: kept[1],
        to: kept[11],
        per_second: rise(5, 11) / seconds,
        is_unbroken: rising_steps(0) == SEGMENTS - 1,
    };
    (rising_steps(0) >= MIN_RISING_STEPS && is_above_noise && goes_on).then_some(climb)
}

/// How many buckets lie before the final fall, after which the series never rises again.
pub fn before_teardown(series: &[u64]) -> usize {
    let last_rise = series.windows(2).rposition(|pair| pair[1] > pair[0]).map_or(0, |position| position + 1);
    let fall = series[last_rise..].windows(2).position(|pair| pair[1] < pair[0]);
    fall.map_or(series.len(), |position| last_rise + position + 1)
}
