//! What keeps a site's memory alive in Python.

use std::cmp::Reverse;
use std::collections::BTreeSet;

pub use hipleak_recording::keepers::{Keeper, Root};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MAX_KEEPERS: usize = 16;
const MAX_TOLD: usize = 3;

/// Largest first, with equal paths merged. As a flattened field it gives `keepers`, and `held_by`.
#[derive(Clone, Debug, Default)]
pub struct Keepers(Vec<Keeper>);

impl Keepers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn absorb(&mut self, others: impl IntoIterator<Item = Keeper>) {
        for other in others {
            match self.0.iter_mut().find(|keeper| (keeper.root, &keeper.path) == (other.root, &other.path)) {
                Some(keeper) => {
                    keeper.count = keeper.count.saturating_add(other.count);
                    keeper.bytes = keeper.bytes.saturating_add(other.bytes);
                }
                None => self.0.push(other),
            }
        }
        self.0.sort_by_key(|keeper| Reverse((keeper.bytes, keeper.count)));
        self.0.truncate(MAX_KEEPERS);
    }

    /// A sentence for each that matters, to follow "Held by: ". A loop's latest value is not among them.
    pub fn sentences(&self) -> Vec<String> {
        let by_bytes = self.0.iter().any(|keeper| keeper.bytes > 0);
        let size = |keeper: &Keeper| (if by_bytes { keeper.bytes } else { keeper.count }) as f64;
        let total: f64 = self.0.iter().map(size).sum();
        let told = self.0.iter().enumerate().filter(|(at, keeper)| *at == 0 || size(keeper) >= total / 10.0);
        let sentence = |(_, keeper): (usize, &Keeper)| match 100.0 * size(keeper) / total {
            share if share < 90.0 => format!("({share:.0}%) {}", keeper.summary),
            _ => keeper.summary.clone(),
        };
        told.take(MAX_TOLD).map(sentence).collect()
    }
}

impl IntoIterator for Keepers {
    type Item = Keeper;
    type IntoIter = std::vec::IntoIter<Keeper>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Serialize for Keepers {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut fields = out.serialize_map(None)?;
        if !self.is_empty() {
            let names = self.0.iter().filter(|keeper| keeper.has_path()).map(|keeper| &keeper.name);
            let mut listed = BTreeSet::new();
            fields.serialize_entry("held_by", &Vec::from_iter(names.filter(|&name| listed.insert(name))))?;
            fields.serialize_entry("keepers", &self.0)?;
        }
        fields.end()
    }
}

impl<'de> Deserialize<'de> for Keepers {
    fn deserialize<D: Deserializer<'de>>(fields: D) -> Result<Keepers, D::Error> {
        #[derive(Deserialize)]
        struct Fields {
            #[serde(default)]
            keepers: Vec<Keeper>,
        }
        Ok(Keepers(Fields::deserialize(fields)?.keepers))
    }
}
