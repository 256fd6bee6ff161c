//! The checks of `test-apps/holders`, which every framework must pass.

use crate::{Program, repository, table};

/// A command that ends with the interpreter, and the framework's name or a HIP library.
pub struct Holders(pub Program, pub String);

impl Holders {
    pub fn script(&self, name: &str) -> Program {
        let script = repository().join("test-apps/holders").join(name);
        self.0.clone().arg("-B").arg(script).arg(&self.1).env("PYTHONPATH", repository().join("python"))
    }

    /// The program itself checks that none of its code was run, and that nothing of it was kept.
    pub fn assert_each_kind(&self, lacks: &[&str]) {
        let only_torch = ["graph", "subclass", "hooked"];
        let without = Vec::from_iter(only_torch.into_iter().chain(lacks.iter().copied()));
        let report = self.script("kinds.py").flags(["--holders"]).run().report();
        assert_eq!(report.process()["exit_code"], 0, "{report}");
        for row in table("holders").iter().filter(|row| !without.contains(&&*row["function"])) {
            let found = report.findings().into_iter().find(|finding| finding.culprit() == row["function"]);
            let finding = found.unwrap_or_else(|| panic!("nothing in {}: {report}", row["function"]));
            assert_eq!(finding["held_by"][0], row["held_by"], "{report}");
            let summary = finding["keepers"][0]["summary"].as_str().expect("a sentence");
            assert!(summary.contains(&row["summary"]), "{summary}");
        }
        assert!(!report.to_string().contains("patient") && !(*report).to_string().contains("patient"));
    }

    pub fn assert_a_check_tells(&self) {
        let outcome = self.script("checked.py").run();
        outcome
            .assert_stdout_has("Held by: server.sessions[\"hf_Zq7Zq…\"]")
            .assert_stdout_has("of Server at checked.py:");
    }

    /// Five requests of 1 GiB wait for each collection, beside a model of 1 GiB.
    pub fn assert_the_collector_is_named(&self) {
        let peak = |fixed| {
            self.script("collector.py").args(["peak", fixed]).run().report().process()["devices"][0].clone()
        };
        let (late, prompt) = (peak("cycles"), peak("fixed"));
        let note = late["collector_note"].as_str().unwrap_or_else(|| panic!("{late}"));
        assert!(note.contains("freed 5 GiB") && note.contains("handle at collector.py"), "{note}");
        assert!(prompt["collector_note"].is_null(), "{prompt}");
    }
}
