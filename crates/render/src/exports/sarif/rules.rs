//! What code scanning shows above and below each alert.

use serde_json::{Value, json};

/// The id, what it is, what that means, and what to do.
const RULES: [[&str; 4]; 8] = [
    [
        "leak",
        "GPU memory or a handle was never released",
        "The process ran all its destructors and exit handlers, and this was still live.",
        "Release it on every path, with the call that the message names. If it is meant to last as long as the \
         process, accept it with a baseline or a suppression.",
    ],
    [
        "held",
        "GPU memory or a handle was live in a process that did not exit normally",
        "The process was killed or skipped its exit handlers, so this may or may not be a leak.",
        "Let the process exit normally, or accept what it held with --allow-held.",
    ],
    [
        "dangling",
        "A view, texture or surface outlived its parent",
        "Its parent was released first. It was never released itself, and may keep the parent's memory allocated.",
        "Release it before its parent.",
    ],
    [
        "misuse",
        "A handle was released wrongly, or used after its release",
        "A call broke the runtime's rules of ownership, which can crash the program or corrupt its memory.",
        "The related locations show where the handle was made and released. Release each handle once, with the \
         call that matches its creation.",
    ],
    [
        "retained",
        "The runtime piled up VRAM under a repeated call",
        "The program released what it made, but the driver's figures show that the memory was not given back.",
        "The message says what is known to avoid it on this version of the runtime.",
    ],
    [
        "growth",
        "What a site keeps rose through most of the run",
        "More and more of what this line makes stays live, so a longer run could run out of memory.",
        "Find what keeps the older ones, and release them or bound their number. Accept a cache with a growth rule.",
    ],
    [
        "max-peak",
        "A process had more memory live than --max-peak allows",
        "The most that a process had on one device at once was over the project's limit.",
        "The report lists what held the memory at the peak. Lower that, or raise the limit.",
    ],
    [
        "max-driver-peak",
        "The driver held more VRAM for a process than --max-driver-peak allows",
        "With reserves, scratch and rounding, a process had more of one device than the project's limit.",
        "The report's accounting shows each part, and the calls that caused it. Lower that, or raise the limit.",
    ],
];

pub fn all() -> Value {
    let rule = |[id, short, full, help]: [&str; 4]| {
        json!({
            "id": id,
            "name": id,
            "shortDescription": {"text": short},
            "fullDescription": {"text": format!("{short}. {full}")},
            "help": {"text": help, "markdown": help},
            "properties": {"tags": ["reliability", "gpu"]},
        })
    };
    RULES.map(rule).into_iter().collect()
}
