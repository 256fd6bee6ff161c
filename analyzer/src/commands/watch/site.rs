//! One row of the view, in words.

use hipleak_analysis::classify::wording::pace;
use hipleak_analysis::watch::{RecentChanges, Update, WINDOW, WatchedSite};
use hipleak_report::wording::{bytes, escape, site_name};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    Bytes,
    Count,
    Trend,
}

/// As in `step at train.py:9: sustained growth by 1 MiB a step, for 300 steps`.
pub fn name(site: &WatchedSite) -> String {
    let growth = site.growth.as_ref().map(|growth| {
        format!(": {}growth {}", if growth.sustained { "sustained " } else { "" }, pace(growth))
    });
    format!("{}{}", escape(&site_name(&site.stack)), growth.unwrap_or_default())
}

pub fn device_name(site: &WatchedSite) -> String {
    site.device.map_or_else(|| "-".to_owned(), |device| device.to_string())
}

/// The larger, the earlier.
pub fn rank(site: &WatchedSite, order: Order) -> [f64; 4] {
    let weight = site.growth.as_ref().map_or(0.0, |growth| if growth.sustained { 2.0 } else { 1.0 });
    let RecentChanges { live, count_per_second, bytes_per_second, .. } = site.recent;
    match order {
        Order::Bytes => [live.bytes as f64, live.count as f64, 0.0, 0.0],
        Order::Count => [live.count as f64, live.bytes as f64, 0.0, 0.0],
        Order::Trend => [weight, bytes_per_second, count_per_second, live.bytes as f64],
    }
}

/// As in `+1.5 MiB/s`, or for handles without memory `+12.0/s`.
pub fn trend(recent: &RecentChanges) -> String {
    match (recent.bytes_per_second, recent.count_per_second) {
        (0.0, 0.0) => "0".to_owned(),
        (0.0, count) if count.abs() < 1.0 => format!("{count:+.2}/s"),
        (0.0, count) => format!("{count:+.1}/s"),
        (size, _) => {
            format!("{}{}/s", if size < 0.0 { '-' } else { '+' }, bytes(size.abs().ceil() as u64))
        }
    }
}

/// The window in ten characters, from its least to its most.
pub fn sparkline(recent: &RecentChanges, now: Update) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let amounts = (0..10).rev().map(|back| recent.at(now.number.saturating_sub(back * WINDOW / 10)));
    let has_memory = amounts.clone().any(|amount| amount.bytes > 0);
    let values = amounts.map(|amount| u128::from(if has_memory { amount.bytes } else { amount.count }));
    let (least, most) = (values.clone().min().unwrap_or(0), values.clone().max().unwrap_or(0));
    values.map(|value| BARS[((value - least) * 7 / (most - least).max(1)) as usize]).collect()
}

#[cfg(test)]
mod tests {
    use hipleak_recording::Amount;

    use super::*;

    fn after(updates: u64, live: impl Fn(u64) -> Amount) -> (RecentChanges, Update) {
        let tick = |number: u64| Update { number, seconds: number as f64 / 2.0 };
        let mut recent = RecentChanges::default();
        (0..=updates).for_each(|now| recent.see(live(now), tick(now.saturating_sub(WINDOW)), tick(now)));
        (recent, tick(updates))
    }

    #[test]
    fn a_climb_has_its_rate() {
        let (recent, now) = after(100, |now| Amount { count: 500 + now, bytes: (500 + now) << 20 });
        assert_eq!((trend(&recent), sparkline(&recent, now)), ("+2 MiB/s".into(), "▁▁▂▃▄▄▅▆▇█".into()));
        assert_eq!(trend(&after(3, |now| Amount { count: 500 - now, bytes: 0 }).0), "-2.0/s");
    }

    #[test]
    fn what_was_there_at_first_or_has_levelled_off_has_no_trend() {
        assert_eq!(trend(&after(0, |_| Amount { count: 9, bytes: 9 }).0), "0");
        assert_eq!(trend(&after(5, |_| Amount { count: 9, bytes: 9 }).0), "0");
        assert_eq!(trend(&after(10 + WINDOW, |now| Amount { count: now.min(10), bytes: 0 }).0), "0");
    }
}
