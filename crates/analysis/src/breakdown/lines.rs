//! Who held memory at some moment. Sites with one culprit are one line, since that is all that a table shows.

use std::cmp::Reverse;

use hipleak_report::wording::site_name;
use hipleak_report::{Frame, Holding, Keepers, PartHolding, part_name};

use crate::classify::blocks::noun;
use crate::classify::usage::merged;

/// Below this share of the whole, a line explains nothing.
const TELLING_DIVISOR: u64 = 100;

pub struct Line<'a> {
    /// As in `tensor` or `scratch`.
    pub noun: &'static str,
    pub call: Option<&'a str>,
    /// That of its largest site.
    pub stack: &'a [Frame],
    pub count: u64,
    pub bytes: u64,
    pub keepers: Keepers,
}

/// Largest first.
pub struct Lines<'a>(pub Vec<Line<'a>>);

impl<'a> Lines<'a> {
    pub fn of_program(holders: &'a [Holding]) -> Lines<'a> {
        let lines = holders.iter().map(|holder| Line {
            noun: noun(holder.kind, holder.call.as_deref(), holder.allocator.as_deref()),
            call: holder.call.as_deref(),
            stack: &holder.stack,
            count: holder.count,
            bytes: holder.bytes,
            keepers: holder.keepers.clone(),
        });
        Lines::merging(lines.collect(), |_| None)
    }

    /// Here the call is the cause, and so tells lines apart.
    pub fn of_runtime(holders: &'a [PartHolding]) -> Lines<'a> {
        let lines = holders.iter().map(|holder| Line {
            noun: part_name(holder.part),
            call: holder.call.as_deref(),
            stack: &holder.stack,
            count: holder.count,
            bytes: holder.bytes,
            keepers: Keepers::default(),
        });
        Lines::merging(lines.collect(), |line| line.call)
    }

    fn merging(lines: Vec<Line<'a>>, telling_call: fn(&Line<'a>) -> Option<&'a str>) -> Lines<'a> {
        let key = |line: &Line<'a>| (site_name(line.stack), line.noun, telling_call(line));
        let mut lines = merged(lines, key, |line, other| {
            line.count = line.count.saturating_add(other.count);
            line.bytes = line.bytes.saturating_add(other.bytes);
            line.keepers.absorb(other.keepers);
        });
        lines.sort_by_cached_key(|line| (Reverse((line.bytes, line.count)), key(line)));
        Lines(lines)
    }

    /// Without those that are tiny beside the largest.
    pub fn telling(mut self) -> Lines<'a> {
        let least = self.0.first().map_or(0, |line| line.bytes / TELLING_DIVISOR);
        self.0.retain(|line| line.bytes >= least);
        self
    }

    pub fn first(mut self, limit: usize) -> Lines<'a> {
        self.0.truncate(limit);
        self
    }

    /// What they leave of `total`.
    pub fn rest_of(&self, total: u64) -> u64 {
        self.0.iter().fold(total, |rest, line| rest.saturating_sub(line.bytes))
    }
}
