use hipleak_e2e::{Program, Runtime, hipleak_path, python, tool};

use crate::{hipleak, renderer, script};

#[test]
fn the_page_works_in_a_browser_and_is_the_same_from_json() {
    let Some(app) = renderer() else { return };
    let outcome = app.flags(["--report", "run.html"]).run();
    let folder = &outcome.assert_code(23).folder;
    let again = hipleak(folder, "report report.json --format html");
    assert!(again.assert_code(0).stdout == folder.read("run.html"), "the two pages differ");

    let tools = (python(), tool("chromium"), tool("node/node_modules/axe-core/axe.min.js"));
    let (Some(python), Some(_), Some(axe)) = tools else { return };
    let Some(hip) = Runtime::hip6() else { return };
    let others = [
        ("object", hip.app("libraries/codec").arg("early")),
        ("cases", hip.app("gate/suite").arg("--gtest_filter=Misuse.*:Workspace.Large:All/Sizes.Fit/2")),
        ("shared", hip.app("hsa/sharing").arg("never_closed")),
        ("runtime", hip.app("vram/workloads").arg("every_part")),
    ];
    for (name, app) in others {
        folder.write(&format!("{name}.json"), app.run().folder.read("report.json"));
    }
    let pytest =
        Program::new(python).args(["-B", "-m", "pytest", "--quiet", "--tb=short", "-pno:cacheprovider"]);
    let pytest = pytest.arg(script("test_page.py")).env("HIPLEAK", hipleak_path()).env("AXE", axe);
    let pytest = pytest.env("FINAL_VRAM", outcome.ledger().final_vram().to_string());
    pytest.in_folder(folder).time_out(std::time::Duration::from_secs(600)).bare().assert_code(0);
}
