//! What the gate adds to a report, kept apart so that a stored report can be judged again.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// Those of the report's `incomplete` that come from the gate's settings, not from a recording.
    pub incomplete: Vec<String>,
}
