//! One row of the view: what a site holds in one process, and how that has moved of late.

use std::collections::VecDeque;

use hipleak_recording::Amount;
use hipleak_recording::kind::Kind;
use hipleak_report::Stack;
use hipleak_report::wording::{bytes, escape, site_name};

/// How many updates a trend looks back.
pub const WINDOW: u64 = 30;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    Bytes,
    Count,
    Trend,
}

/// One update of the view.
#[derive(Clone, Copy, Default)]
pub struct Tick {
    pub number: u64,
    pub seconds: f64,
}

pub struct Site {
    /// Its process's place on the board, and its own in that process.
    pub id: (usize, usize),
    pub pid: u32,
    pub device: Option<u32>,
    pub kind: Kind,
    pub call: Option<String>,
    pub stack: Stack,
    pub past: Past,
}

impl Site {
    pub fn name(&self) -> String {
        escape(&site_name(&self.stack)).into_owned()
    }

    pub fn device_name(&self) -> String {
        self.device.map_or_else(|| "-".to_owned(), |device| device.to_string())
    }

    /// The larger, the earlier.
    pub fn rank(&self, order: Order) -> [f64; 3] {
        let Past { live, count_per_second, bytes_per_second, .. } = self.past;
        match order {
            Order::Bytes => [live.bytes as f64, live.count as f64, 0.0],
            Order::Count => [live.count as f64, live.bytes as f64, 0.0],
            Order::Trend => [bytes_per_second, count_per_second, live.bytes as f64],
        }
    }
}

#[derive(Default)]
pub struct Past {
    pub live: Amount,
    count_per_second: f64,
    bytes_per_second: f64,
    /// The updates of the window in which it changed, each with what it held before. Most sites
    /// have none.
    changes: VecDeque<(u64, Amount)>,
}

impl Past {
    /// `start` is the first update of the window. What a site holds at that one is no change.
    pub fn see(&mut self, live: Amount, start: Tick, now: Tick) {
        if live != self.live {
            self.changes.push_back((now.number, self.live));
        }
        self.live = live;
        while self.changes.front().is_some_and(|&(number, _)| number <= start.number) {
            self.changes.pop_front();
        }
        let then = self.at(start.number);
        let rate = |to: u64, from: u64| {
            if to == from { 0.0 } else { (to as f64 - from as f64) / (now.seconds - start.seconds) }
        };
        (self.count_per_second, self.bytes_per_second) =
            (rate(live.count, then.count), rate(live.bytes, then.bytes));
    }

    fn at(&self, update: u64) -> Amount {
        self.changes.iter().find(|&&(number, _)| number > update).map_or(self.live, |&(_, before)| before)
    }

    pub fn is_worth_showing(&self) -> bool {
        self.live.count > 0 || !self.changes.is_empty()
    }

    pub fn is_rising(&self) -> bool {
        self.bytes_per_second > 0.0 || self.count_per_second > 0.0
    }

    /// As in `+1.5 MiB/s`, or for handles without memory `+12.0/s`.
    pub fn trend(&self) -> String {
        match (self.bytes_per_second, self.count_per_second) {
            (0.0, 0.0) => "0".to_owned(),
            (0.0, count) if count.abs() < 1.0 => format!("{count:+.2}/s"),
            (0.0, count) => format!("{count:+.1}/s"),
            (size, _) => {
                format!("{}{}/s", if size < 0.0 { '-' } else { '+' }, bytes(size.abs().ceil() as u64))
            }
        }
    }

    /// The window in ten characters, from its least to its most.
    pub fn sparkline(&self, now: Tick) -> String {
        const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let amounts = (0..10).rev().map(|back| self.at(now.number.saturating_sub(back * WINDOW / 10)));
        let has_memory = amounts.clone().any(|amount| amount.bytes > 0);
        let values = amounts.map(|amount| u128::from(if has_memory { amount.bytes } else { amount.count }));
        let (least, most) = (values.clone().min().unwrap_or(0), values.clone().max().unwrap_or(0));
        values.map(|value| BARS[((value - least) * 7 / (most - least).max(1)) as usize]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(updates: u64, live: impl Fn(u64) -> Amount) -> (Past, Tick) {
        let tick = |number: u64| Tick { number, seconds: number as f64 / 2.0 };
        let mut past = Past::default();
        (0..=updates).for_each(|now| past.see(live(now), tick(now.saturating_sub(WINDOW)), tick(now)));
        (past, tick(updates))
    }

    #[test]
    fn a_climb_has_its_rate() {
        let (past, now) = after(100, |now| Amount { count: 500 + now, bytes: (500 + now) << 20 });
        assert_eq!((past.trend(), past.sparkline(now)), ("+2 MiB/s".into(), "▁▁▂▃▄▄▅▆▇█".into()));
        assert_eq!(after(3, |now| Amount { count: 500 - now, bytes: 0 }).0.trend(), "-2.0/s");
    }

    #[test]
    fn what_was_there_at_first_or_has_levelled_off_has_no_trend() {
        assert_eq!(after(0, |_| Amount { count: 9, bytes: 9 }).0.trend(), "0");
        assert_eq!(after(5, |_| Amount { count: 9, bytes: 9 }).0.trend(), "0");
        assert_eq!(after(10 + WINDOW, |now| Amount { count: now.min(10), bytes: 0 }).0.trend(), "0");
    }
}
