//! The layer above handles. An *allocator* takes *segments* from a runtime, and carves them into
//! *blocks*. A handle counts as a segment from its first block on.

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::kind::Kind;
use crate::{DeviceRecord, Layer, Recording, SiteRecord};

/// A framework's pool, or an arena of the program's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocator {
    pub id: Layer,
    pub name: String,
    /// The program tells of its blocks through `hipleak.h`, and owes the release of each.
    pub is_declared: bool,
    /// Its segments stay until the process ends, and nobody is expected to release them.
    pub keeps_segments: bool,
    /// The program frees each block itself, as it does a runtime's handles.
    pub blocks_are_owed: bool,
    /// The path of its library, if that is of a version whose blocks cannot be seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unrecognised: Option<String>,
    /// The most that it will reserve on a device, as last set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<PoolLimit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PoolLimit {
    Bytes(u64),
    ShareOfDevice(f64),
}

/// When an allocation failed: of the allocator that refused it, or else of all on the device.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct PoolState {
    /// Who refused.
    pub allocator: Layer,
    pub unused: [u8; 6],
    pub in_use_bytes: u64,
    pub reserved_bytes: u64,
}

impl SiteRecord {
    pub fn is_block(&self) -> bool {
        self.kind == Kind::Block as u8
    }

    /// Whether it has taken over another site's handles, since blocks are carved from them.
    pub fn is_segment(&self) -> bool {
        self.layer != Layer::RUNTIME && !self.is_block()
    }
}

impl Recording {
    /// The one whose blocks or segments the site has.
    pub fn allocator(&self, site: &SiteRecord) -> Option<&Allocator> {
        self.allocators.get(&site.layer)
    }

    /// Each device once, with blocks in place of their segments.
    pub fn devices_in_use(&self) -> impl Iterator<Item = &DeviceRecord> {
        self.devices.records().filter(|device| device.layer == Layer::RUNTIME)
    }
}
