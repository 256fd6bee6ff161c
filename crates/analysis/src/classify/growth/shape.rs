//! Whether what a site keeps rises at a steady pace, and over which stretch of the program's work.

use hipleak_recording::Sample;

/// One block in each of five epochs.
const MIN_RISES: usize = 5;
/// With fewer rises than this, chance alone makes staircases, so they must be even.
pub const FEW_RISES: f64 = 12.0;
/// Four even rises are a third apart.
const MAX_GAP: f64 = 0.32;
/// The later half's share of the earlier half's rise, below which a cache is filling up.
const MIN_PACE: f64 = 0.4;
const MIN_KEPT_PACE: f64 = 0.75;
/// A load goes at least so much faster than a leak that follows it.
const LOAD_PACE: f64 = 4.0;
/// By what factor a rise must exceed what the site has been seen to give back.
const ABOVE_NOISE: f64 = 3.0;
/// And by what factor a pile that it gave back earlier, so that a long last epoch does not fail.
pub const ABOVE_PILES: f64 = 32.0;

/// What a site kept after some creation.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub at: Sample,
    pub count: f64,
    pub bytes: f64,
    /// The figure that is judged: one of the two.
    pub level: f64,
}

impl Point {
    pub fn call(&self) -> f64 {
        self.at.work.calls as f64
    }
}

/// The points at which a site rose for good, through a steady stretch.
#[derive(Clone, Debug)]
pub struct Climb {
    pub rises: Vec<Point>,
    /// It has not slowed, and is far above the site's swings.
    pub keeps_pace: bool,
    /// The last call after which the site is known to have kept no more than at its last rise.
    pub level_until: f64,
}

impl Climb {
    pub fn first(&self) -> &Point {
        &self.rises[0]
    }

    pub fn last(&self) -> &Point {
        &self.rises[self.rises.len() - 1]
    }

    /// By how much a figure changed from the first rise to the last.
    pub fn change(&self, figure: impl Fn(&Point) -> f64) -> f64 {
        (figure(self.last()) - figure(self.first())).max(0.0)
    }

    /// The same for a figure of the program's work.
    pub fn progress(&self, figure: fn(&Sample) -> u64) -> f64 {
        self.change(|point| figure(&point.at) as f64)
    }

    /// In how many of the site's rounds it rose, after the first.
    pub fn rising_rounds(&self) -> f64 {
        rising_rounds(&self.rises)
    }

    /// Whether its creations lie between the rounds of a loop, and not in one run or a few.
    pub fn is_in_a_loop(&self) -> bool {
        is_in_a_loop(&self.rises)
    }

    pub fn span(&self) -> f64 {
        span(&self.rises)
    }

    /// From the last rise before the middle on.
    pub fn later_half(&self) -> Climb {
        let middle = self.first().call() + self.span() / 2.0;
        let start = self.rises.iter().rposition(|point| point.call() <= middle).unwrap_or(0);
        Climb { rises: self.rises[start.min(self.rises.len() - 2)..].to_vec(), ..*self }
    }

    /// Whether it may have gone on until a call, when the site had such a level. What that kept since
    /// its last dip is no rise yet, but it must be about what was due.
    pub fn goes_on_to(&self, call: f64, level: f64) -> bool {
        let due_by = self.last().call() + self.slack();
        let due = (call - due_by) * self.change(|point| point.level) / self.span();
        self.level_until <= due_by && (call <= due_by || level - self.last().level >= due)
    }

    /// For how many calls after its last rise it may still be going on.
    pub fn slack(&self) -> f64 {
        let (longest, usual) = self.gaps();
        1.25 * (longest + usual)
    }

    /// For how many it surely is. Unlike the above, this does not grow with the width of a sample.
    pub fn least_slack(&self) -> f64 {
        let (longest, usual) = self.gaps();
        self.slack().min(3.0 * self.span() / self.rising_rounds().max(1.0) + 1.25 * (longest - usual))
    }

    /// The longest, and the median.
    fn gaps(&self) -> (f64, f64) {
        let mut gaps: Vec<f64> = gaps(&self.rises).collect();
        gaps.sort_by(f64::total_cmp);
        (gaps[gaps.len() - 1], gaps[gaps.len() / 2])
    }
}

/// The longest steady stretch that ends with the last rise, and if possible one in a loop that keeps its pace.
pub fn climb(points: &[Point]) -> Option<Climb> {
    let swing = given_back(points);
    let points = confirmed(points, swing);
    let troughs: Vec<Point> = dips(points).map(|dip| points[dip]).collect();
    let noise = given_back(&troughs);
    let rises = lasting_rises(points);
    let steady = (0..=rises.len().checked_sub(MIN_RISES)?).filter_map(|start| {
        let (before, stretch) = (&rises[..=start], &rises[start..]);
        let (early, late) = (rise(stretch, 0.0, 0.5), rise(stretch, 0.5, 1.0));
        let is_even = match rising_rounds(stretch) {
            ..FEW_RISES => late <= 2.0 * early && early <= 2.0 * late,
            rises => rise(stretch, 0.75, 1.0) >= least_last_quarter(rises) * (early + late),
        };
        let swings = troughs.iter().filter(|trough| trough.call() >= stretch[0].call()).count();
        let is_steady = gaps(stretch).all(|gap| gap <= MAX_GAP * span(stretch)) && late >= MIN_PACE * early;
        let (whole, slowing) = (early + late, slowing(before, stretch));
        let keeps_pace = late >= MIN_KEPT_PACE * early
            && slowing <= 1.0 / MIN_KEPT_PACE
            && rising_rounds(stretch) >= FEW_RISES
            && whole > 2.0 * ABOVE_NOISE * noise
            && (swings >= MIN_RISES && (noise == 0.0 || whole > ABOVE_NOISE * swing)
                || whole > ABOVE_PILES * swing);
        (is_even && is_steady && whole > ABOVE_NOISE * noise && slowing <= 1.5).then_some((start, keeps_pace))
    });
    let (start, keeps_pace) =
        steady.min_by_key(|&(start, keeps_pace)| (!is_in_a_loop(&rises[start..]), !keeps_pace, start))?;
    Some(Climb { rises: rises[start..].to_vec(), keeps_pace, level_until: points.last()?.call() })
}

/// The share of so many rises that falls into the last quarter of a steady climb, even by bad luck.
fn least_last_quarter(rises: f64) -> f64 {
    (0.25 - 1.1 / rises.sqrt()).clamp(0.1, 0.15)
}

/// Whatever has risen a few times and is not given back, at any pace.
pub fn any_climb(points: &[Point]) -> Option<Climb> {
    let rises = lasting_rises(points);
    let level_until = points.last()?.call();
    (rises.len() >= 3 && span(&rises) > 0.0).then_some(Climb { rises, keeps_pace: false, level_until })
}

/// How much faster the site rose before a stretch than in it. The end of a cache's filling looks
/// steady if one looks at nothing else. A load does not count: it ends abruptly.
fn slowing(before: &[Point], stretch: &[Point]) -> f64 {
    if span(before) <= 0.0 {
        return 0.0;
    }
    let pace = |points: &[Point], from: f64, to: f64| rise(points, from, to) / (span(points) * (to - from));
    let since = |from: f64| pace(before, from, 1.0) / pace(stretch, 0.0, 1.0);
    if rising_rounds(stretch) < FEW_RISES {
        return since(0.0);
    }
    let is_load = pace(before, 0.9, 1.0) >= LOAD_PACE * pace(stretch, 0.0, 0.25)
        && pace(before, 0.5, 1.0) >= MIN_KEPT_PACE * pace(before, 0.0, 0.5);
    let is_long_ago =
        span(before) > 0.5 * span(stretch) && since(1.0 - 0.5 * span(stretch) / span(before)) < 0.25;
    if is_load || is_long_ago { 0.0 } else { since(0.0) }
}

/// Leaves out a last rise that is like those which the site has given back before.
fn confirmed(points: &[Point], swing: f64) -> &[Point] {
    match dips(points).last() {
        Some(dip) if points[points.len() - 1].level - points[dip].level <= 2.0 * swing => &points[..=dip],
        _ => points,
    }
}

/// The places at which a fall ends.
fn dips(points: &[Point]) -> impl Iterator<Item = usize> {
    let falls_to =
        |place: usize| points.get(place).is_some_and(|point| point.level < points[place - 1].level);
    (1..points.len()).filter(move |&place| falls_to(place) && !falls_to(place + 1))
}

/// The largest fall from one point to any later one.
fn given_back(points: &[Point]) -> f64 {
    let fall = |(highest, most): (f64, f64), point: &Point| {
        (highest.max(point.level), most.max(highest - point.level))
    };
    points.iter().fold((0.0, 0.0), fall).1
}

/// The points after which more is never given back than after the one before.
fn lasting_rises(points: &[Point]) -> Vec<Point> {
    let mut kept = points.to_vec();
    for place in (1..kept.len()).rev() {
        let (later, point) = (kept[place], &mut kept[place - 1]);
        point.level = point.level.min(later.level);
        (point.count, point.bytes) = (point.count.min(later.count), point.bytes.min(later.bytes));
    }
    kept.dedup_by(|later, earlier| later.level == earlier.level);
    kept.retain(|point| point.level > 0.0);
    kept
}

fn is_in_a_loop(rises: &[Point]) -> bool {
    rises[rises.len() - 1].at.rounds.saturating_sub(rises[0].at.rounds) >= MIN_RISES as u64 - 1
}

/// Outside a loop, each creation is a round.
fn rising_rounds(rises: &[Point]) -> f64 {
    if !is_in_a_loop(rises) {
        return rises[rises.len() - 1].count - rises[0].count;
    }
    let between = |pair: &[Point]| {
        (pair[1].at.rounds.saturating_sub(pair[0].at.rounds) as f64).min(pair[1].level - pair[0].level)
    };
    rises.windows(2).map(between).sum()
}

fn gaps(points: &[Point]) -> impl Iterator<Item = f64> {
    points.windows(2).map(|pair| pair[1].call() - pair[0].call())
}

fn span(points: &[Point]) -> f64 {
    gaps(points).sum()
}

/// How far the level rises between two fractions of the points' span.
fn rise(points: &[Point], from: f64, to: f64) -> f64 {
    let at = |fraction: f64| {
        let call = points[0].call() + fraction * span(points);
        interpolate(points.iter().map(|point| (point.call(), point.level)), call)
    };
    at(to) - at(from)
}

/// The value at `x` of the line through some points, which is level beyond them.
pub fn interpolate(points: impl IntoIterator<Item = (f64, f64)>, x: f64) -> f64 {
    let mut before = None;
    for (next_x, next_y) in points {
        match before {
            None if x <= next_x => return next_y,
            Some((from_x, from_y)) if x <= next_x => {
                return from_y + (next_y - from_y) * (x - from_x) / (next_x - from_x);
            }
            _ => before = Some((next_x, next_y)),
        }
    }
    before.map_or(0.0, |(_, y)| y)
}

/// Sums of random sizes hardly ever rise so often without a fall.
pub fn never_falls(points: &[Point]) -> bool {
    given_back(points) == 0.0 && lasting_rises(points).len() as f64 >= FEW_RISES
}
