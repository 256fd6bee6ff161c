//! What kept a site's memory alive: the paths that a search has found, or only the collector's delay.

use std::cmp::Reverse;

use hipleak_recording::keepers::{Keeper, Search};
use hipleak_recording::{FailureRecord, Recording, SiteSlot};
use hipleak_report::wording::{bytes, site_name};
use hipleak_report::{Holding, Keepers};
use rustc_hash::FxHashMap;

/// For each site, what each search that looked at it has found, oldest first.
pub struct Searches<'a>(FxHashMap<SiteSlot, Vec<(&'a Search, Vec<&'a Keeper>)>>);

impl<'a> Searches<'a> {
    pub fn of(recording: &'a Recording) -> Searches<'a> {
        let mut sites = FxHashMap::<_, Vec<_>>::default();
        for search in &recording.searches {
            for rows in search.keepers.chunk_by(|one, other| one.site == other.site) {
                sites
                    .entry(rows[0].site)
                    .or_default()
                    .push((search, rows.iter().map(|row| &row.keeper).collect()));
            }
        }
        Searches(sites)
    }

    /// Of each site, from the search that saw the most of it.
    pub fn at_most(&self, sites: &[SiteSlot]) -> Keepers {
        let seen = |keepers: &[&Keeper]| {
            let total = |size: fn(&Keeper) -> u64| {
                keepers.iter().map(|keeper| size(keeper)).fold(0, u64::saturating_add)
            };
            (
                keepers.iter().all(|keeper| keeper.root != Default::default()),
                total(|k| k.bytes),
                total(|k| k.count),
            )
        };
        let best =
            |site| self.0.get(site)?.iter().map(|(_, keepers)| keepers).max_by_key(|keepers| seen(keepers));
        collect(sites.iter().filter_map(best).flatten().copied())
    }

    /// From the first search since the failure, or else the last before it.
    pub fn at_failure(&self, site: SiteSlot, failure: &FailureRecord) -> Keepers {
        let searches = || self.0.get(&site).into_iter().flatten();
        let nearest = searches()
            .find(|(search, _)| search.failure >= failure.number)
            .or_else(|| searches().next_back());
        collect(nearest.into_iter().flat_map(|(_, keepers)| keepers).copied())
    }
}

fn collect<'a>(found: impl Iterator<Item = &'a Keeper>) -> Keepers {
    let mut keepers = Keepers::default();
    keepers.absorb(found.cloned());
    keepers
}

/// None unless most of the `total` was later freed by the collector.
pub fn collector_note(holders: &[Holding], total: u64) -> Option<String> {
    let collected = holders.iter().map(|holder| holder.collected_bytes).fold(0, u64::saturating_add);
    let largest = holders
        .iter()
        .min_by_key(|holder| Reverse(holder.collected_bytes))
        .filter(|_| collected > total / 2)?;
    Some(format!(
        "Python's cycle collector later freed {} of this, above all from {}. What only a reference cycle holds \
         waits for the collector, which does not see GPU memory. Break the cycle, or call gc.collect() sooner.",
        bytes(collected),
        site_name(&largest.stack)
    ))
}
