"""Uses the HTML report in headless Chromium. `html.rs` starts it in the folder of real runs."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import made_up
import pytest
from playwright.sync_api import expect, sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
RUN = Path("run.html").resolve()
expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE
        )


@pytest.fixture
def visit(browser):
    """Opens a page. At the test's end, none may have complained or asked for anything."""
    problems, pages = [], []

    def open_page(path, address="", **settings):
        page = browser.new_page(**settings)
        pages.append(page)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on(
            "dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss()
        )
        page.on(
            "request",
            lambda it: it.url.startswith(path.as_uri()) or problems.append(it.url),
        )
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture
def render(tmp_path):
    def html_of(report, *flags):
        (tmp_path / "report.json").write_text(json.dumps(report))
        command = [
            os.environ["HIPLEAK"],
            "report",
            "report.json",
            "--output",
            "page.html",
            *flags,
        ]
        subprocess.run(command, cwd=tmp_path, check=True)
        return tmp_path / "page.html"

    return html_of


def real(name):
    """The JSON report of one of the runs that `html.rs` has made."""
    return json.loads(Path(f"{name}.json").read_text())


def listed(page):
    return page.locator(".finding .function")


def button(scope, name):
    return scope.get_by_role("button", name=name).first


def link(scope, name):
    return scope.get_by_role("link", name=name).first


def focused(page):
    return page.locator(":focus")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_real_run_by_mouse(visit):
    page = visit(RUN)
    expect(page.get_by_role("heading", level=1)).to_have_text("Failed")
    expect(page.locator(".command")).to_have_text("…/renderer")
    expect(page.locator(".figures")).to_contain_text(["431.7 MiB"])
    expect(page.locator(".plot")).to_contain_text("Peak 799.7 MiB")
    for label in ("End of warm-up", "second shot", "Out of memory", "Capacity"):
        expect(page.locator(".plot")).to_contain_text(label)
    expect(button(page.locator(".legend"), "upload_geometry")).to_contain_text(
        "168 MiB"
    )
    page.locator(".plot").hover(position={"x": 10, "y": 100})
    expect(page.locator(".legend .total .value")).to_have_text("0 B")

    expect(page.locator("#accounting .bars strong").last).to_have_text(
        f"{int(os.environ['FINAL_VRAM']) >> 20} MiB"
    )
    page.get_by_text("could not get 400 MiB on device 0").first.click()
    expect(page.locator("details.failure .here")).to_contain_text("400 * MiB")
    expect(page.locator("details.failure tbody tr").first).to_contain_text(
        "create_texture"
    )

    button(page.locator(".legend"), "create_texture").click()
    link(page.locator(".chosen-site"), "Show the finding").click()
    details = page.locator(".details")
    expect(details.locator(".advice")).to_contain_text("hipFreeArray")
    calls = [
        "hipGetMipmappedArrayLevel",
        "hipMallocMipmappedArray",
        "hipFreeMipmappedArray",
    ]
    expect(details.locator(".here")).to_contain_text(calls)
    details.locator("summary", has_text="render_frame").first.click()
    expect(details.locator(".here").nth(1)).to_contain_text("stream_texture();")

    nodes = ["60 views", "Their mipmapped array", "319.7 MiB"]
    expect(page.locator("#holds .node strong")).to_have_text(nodes)
    expect(page.locator("#holds .arrow")).to_have_text(["pins", "keeps"])


def test_the_flame_graph_zooms_and_changes_its_weight(visit):
    flame = visit(RUN).locator("#flame")

    def share(name):
        whole = flame.locator(".flame").bounding_box()["width"]
        return pytest.approx(
            button(flame, name).bounding_box()["width"] / whole, abs=0.01
        )

    assert share("resize_targets") == 96 / 431.7
    button(flame, "resize_targets").click()
    assert share("resize_targets") == 1
    expect(button(flame, "upload_level")).to_have_count(0)
    button(flame, "Leaked handles").click()
    assert share("time_pass") == 240 / 305
    button(flame, "At the peak").click()
    assert share("upload_geometry") == 168 / 799.7


def test_a_real_run_by_keyboard(visit):
    page = visit(RUN, color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    press(page, *["Tab"] * (page.locator(".top a").count() + 1), "Enter")
    expect(page.locator("html")).to_have_attribute("data-theme", "light")

    press(page, *["Tab"] * (page.locator("#verdict a").count() + 1), "End")
    expect(focused(page)).to_have_attribute(
        "aria-valuetext", re.compile("^415.7 MiB at")
    )
    press(page, "Home", "ArrowRight")
    expect(focused(page)).to_have_attribute("aria-valuenow", "1")

    press(page, "/")
    page.keyboard.type("NEVER render_frame MiB")
    expect(listed(page)).to_have_text(["resize_targets", "read_back"])
    press(
        page, *["Tab"] * (page.locator("#findings :is(select, th button)").count() + 1)
    )
    press(page, "ArrowDown", "Enter")
    expect(page.locator(".details .here")).to_contain_text("hipHostMalloc")
    press(page, "Enter")
    expect(page.locator(".details")).to_have_count(0)

    press(
        page,
        *["Tab"]
        * (page.locator("#flame header :is(button, input):visible").count() + 1),
    )
    expect(focused(page)).to_have_accessible_name(
        re.compile("match the filters.*112 MiB")
    )
    press(page, "ArrowDown", "ArrowDown", "ArrowRight", "ArrowDown", "Enter")
    expect(focused(page)).to_have_accessible_name(re.compile("^read_back.*16 MiB"))
    press(page, "Escape")
    expect(button(page.locator("#flame"), "resize_targets")).to_be_visible()


def test_filters_sorting_and_devices(visit, render, tmp_path):
    (tmp_path / "rules").write_text("leak:cache")
    page = visit(render(made_up.job(), "--suppressions", "rules"))
    rows = page.locator(".finding")
    expect(page.locator("#verdict")).to_contain_text("rank 2 left no recording")
    expect(rows).to_contain_text(["twice", "forward", "backward", "evaluate"])
    choices = [
        ("Type", "misuse", ["twice"]),
        ("Kind", "device", ["forward", "backward", "evaluate"]),
        ("Process", "app (rank 1, pid 11)", ["evaluate"]),
        ("Device", "Device 0", ["twice", "forward", "backward"]),
    ]
    for name, choice, sites in choices:
        page.get_by_label(name, exact=True).select_option(label=choice)
        expect(rows).to_have_count(len(sites))
        expect(rows).to_contain_text(sites)
        page.get_by_label(name, exact=True).select_option("")
    page.get_by_label("Suppressed or known").check()
    for column, first in [("Size", "cache"), ("Size", "twice"), ("Count", "backward")]:
        button(page.locator("#findings thead"), column).click()
        expect(rows.first).to_contain_text(first)

    expect(page.locator(".legend button")).to_contain_text(
        ["via backward", "via forward"]
    )
    expect(page.locator("polyline.driver")).to_have_count(1)
    page.get_by_label("The driver's total").uncheck()
    expect(page.locator("polyline.driver")).to_have_count(0)
    page.locator("#memory select").select_option(index=1)
    expect(page.locator(".legend .total .value")).to_have_text("40 MiB")
    expect(page.locator("#accounting .bars strong")).to_have_text(["103 MiB", "83 MiB"])
    expect(page.locator("#accounting")).to_contain_text("libucx.so, from HSA")


def test_what_the_runtime_holds_is_in_the_headline_and_under_the_cursor(visit, render):
    page = visit(render(made_up.runtime_heavy()))
    expect(page.locator(".figures dt")).to_have_text(
        ["Kept by the runtime", "Driver's peak", "Program's peak", "Handles made"]
    )
    expect(page.locator(".figures dd:not(.detail)")).to_have_text(
        ["52 MiB", "3 GiB", "80 MiB", "9"]
    )
    expect(page.locator(".legend .when")).to_have_text("At 10.5 s, the driver's peak")
    expect(page.locator(".legend .value")).to_have_text(
        ["3 GiB", "≈ 10 MiB", "≈ 10 MiB"]
    )
    expect(page.locator(".plot")).to_contain_text("Driver's peak 3 GiB")


@pytest.mark.parametrize(
    ("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 390)]
)
def test_axe_finds_no_barrier_and_the_page_fits(visit, scheme, width):
    page = visit(RUN, color_scheme=scheme, viewport={"width": width, "height": 800})
    button(page.locator("#findings tbody"), "upload_level").click()
    page.locator("details.failure > summary").click()
    page.evaluate(Path(os.environ["AXE"]).read_text())
    violations = page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
    assert [
        (one["id"], node["html"]) for one in violations for node in one["nodes"]
    ] == []
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_narrow_screen_cuts_no_line_number_column_or_link(visit, render):
    for path in (RUN, render(made_up.long_names())):
        page = visit(path, viewport={"width": 400, "height": 600}, has_touch=True)
        page.locator("#flame .box").nth(1).tap()
        cut = page.evaluate(
            """[...document.querySelectorAll(
              ":is(.legend, .finding, #holds, .caption, .causes) .at-line, nav a, :is(#findings, #tests, #processes) td:not(:empty), .caption > *",
            )].filter((part) => {
              const [box, outer] = [part, part.closest(".site") ?? document.body].map((one) => one.getBoundingClientRect());
              const place = (part.closest(".place") ?? part).getBoundingClientRect();
              return box.width === 0 || box.left < place.left - 1 || box.right > Math.min(outer.right, 400) + 1;
            }).map((part) => part.outerHTML)"""
        )
        assert cut == []
    offset = page.locator(".legend .function bdi")
    assert offset.evaluate(
        "(name) => name.getBoundingClientRect().right <= name.parentNode.getBoundingClientRect().right + 1"
    )
    page.locator(".plot").tap(position={"x": 10, "y": 100})
    expect(page.locator(".legend .total .value")).to_have_text("0 B")
    page.locator(".legend button").first.tap()
    expect(page.locator(".chosen-site .frames")).to_be_in_viewport()


def test_the_address_follows_the_findings(visit, render):
    page = visit(render(made_up.job()), "#finding-gone")
    expect(page.get_by_role("alert")).to_contain_text("no finding gone")
    link(page.locator(".causes"), "Show the finding").click()
    expect(page).to_have_url(re.compile("#finding-d$"))
    expect(page.get_by_role("alert")).to_have_count(0)
    button(page.locator("#findings tbody"), "allocate").click()
    expect(page).to_have_url(re.compile("#finding-a$"))
    button(page.locator(".details").last, "Copy a link").click()
    page.get_by_role("searchbox").press("Control+V")
    expect(page.get_by_role("searchbox")).to_have_value(page.url)
    page.go_back()
    expect(page).to_have_url(re.compile("#finding-gone$"))


def test_a_place_can_be_selected_and_the_theme_stays(visit):
    page = visit(RUN)
    page.locator(".finding .file").first.scroll_into_view_if_needed()
    box = page.locator(".finding .place").first.bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 8)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 1, box["y"] + 8)
    page.mouse.up()
    assert re.fullmatch(r"renderer.cpp:\d+", page.evaluate("String(getSelection())"))
    expect(page.locator(".details")).to_have_count(0)
    button(page, "Dark theme").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_what_fails_comes_first_and_what_passes_says_so(visit, render):
    climb = made_up.climb()
    leak = made_up.finding("b", [made_up.frame("timer")], 0, kind="event")
    process = made_up.process(1, [])
    page = visit(render(made_up.report([process], [climb, leak])))
    expect(page.locator(".cause")).to_contain_text(["timer"])
    expect(page.locator(".finding")).to_contain_text(["timer", "passes"])
    expect(page.locator(".figures dd").first).to_have_text(re.compile(r"\d+ handles?"))
    button(page, "Leaked bytes").click()
    button(page.locator(".hint"), "Count handles instead").click()
    expect(button(page.locator("#flame"), "timer")).to_be_visible()
    page = visit(render(made_up.report([process], [climb])))
    expect(page.get_by_role("heading", level=1)).to_have_text("Passed, with growth")
    expect(page.locator(".causes")).to_contain_text("1 MiB a step, for 30 steps")
    page = visit(render(made_up.report([process], [climb])), java_script_enabled=False)
    expect(page.locator(".doubtful h1")).to_contain_text("passed, with growth")


def test_markup_stays_text(visit, render, tmp_path):
    source = tmp_path / "<b>&.cpp"
    source.write_text(f"\ufeff{made_up.MARKUP}\r\n")
    page = visit(render(made_up.with_markup(str(source))))
    page.locator(".legend button").click()
    while (closed := page.locator("details:not([open]) > summary")).count():
        closed.first.click()
    button(page.locator("#flame"), "caller").click()
    assert page.locator("img, b").count() == 0
    assert page.locator("script").count() == 2
    assert page.locator(".details .here").first.text_content() == f"1{made_up.MARKUP}"
    for part in ("#verdict", ".plot", ".details", "#flame", "#processes", "#text"):
        expect(page.locator(part)).to_contain_text(made_up.MARKUP)
    for part in (".legend", ".finding", "#holds"):
        expect(page.locator(part)).to_contain_text(source.name)
    assert "\u202e" not in page.content()


def test_only_source_code_is_quoted_and_only_if_wanted(render, tmp_path):
    for name in ("app.cpp", "notes.txt"):
        (tmp_path / name).write_text(f"inside {name}")
    (tmp_path / "link.cpp").symlink_to("notes.txt")
    os.mkfifo(tmp_path / "pipe.cpp")
    names = ("app.cpp", "notes.txt", "link.cpp", "pipe.cpp")
    stack = [made_up.frame("f", 1, f"/{name}") for name in names]
    report = made_up.report([made_up.process(1, [])], [made_up.finding("a", stack)])
    assert re.findall(
        "inside [a-z]+[.][a-z]+", render(report, "--sysroot", ".").read_text()
    ) == ["inside app.cpp"]
    assert (
        "inside app.cpp"
        not in render(report, "--sysroot", ".", "--no-source").read_text()
    )


def test_ten_thousand_sites_need_few_elements_and_all_can_be_reached(visit, render):
    page = visit(render(made_up.many_sites(10_000)), f"#finding-{9_999:012x}")
    expect(focused(page)).to_contain_text("site_9999")
    expect(listed(page)).to_have_count(25)
    button(page, "Show 25 more of 9,975").click()
    expect(focused(page)).to_contain_text("site_24")
    assert page.locator("*").count() < 3_000
    page.locator(".box.thin").last.click()
    page.locator(".box.thin").last.click()
    button(page.locator("#flame"), "site_9990").click()
    link(page.locator("#flame"), "Show the finding").click()
    expect(focused(page)).to_contain_text("site_9990")


def test_senseless_numbers_break_nothing(visit, render):
    page = visit(render(made_up.senseless()))
    for choice in page.locator("#memory .segments button").all():
        choice.click()
        page.evaluate(
            "new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame))"
        )
        assert not re.search(
            "NaN|undefined|Infinity", page.locator("main").inner_html()
        )
    for opener in page.locator(".opener").all():
        opener.click()
    expect(page.locator(".details")).to_have_count(4)


def test_a_clean_run_an_empty_one_and_blocked_scripts(visit, render):
    clean = visit(render(made_up.report([made_up.process(1, [])], [])))
    expect(clean.get_by_role("heading", level=1)).to_have_text("Clean")
    empty = visit(render(made_up.report([], [])))
    expect(empty.get_by_role("heading", level=1)).to_have_text("Incomplete")
    expect(empty.locator("#verdict")).to_contain_text("No HIP call was seen")
    expect(empty.locator("#verdict code")).to_have_text("--allow-no-hip")
    blocked = visit(RUN, java_script_enabled=False, color_scheme="dark")
    expect(blocked.locator("html")).to_have_css("color-scheme", "dark")
    expect(blocked.get_by_text("hipleak: failed").first).to_be_in_viewport()


def test_a_pools_climb_and_failure_are_on_the_first_screen(visit, render):
    page = visit(render(made_up.training()))
    causes = page.locator(".causes")
    for words in ("train.py:88", "a step", "trainer.history", "fragmented", "attend"):
        expect(causes.get_by_text(words).first).to_be_in_viewport()
    expect(causes.locator(".climb")).to_have_accessible_name(
        "From 1 MiB at step 1 to 40 MiB at step 40"
    )
    expect(page.locator(".finding td").nth(2)).to_have_text("tensor")
    expect(page.locator(".details .frame.python")).to_have_count(2)
    link(causes, "Show who held it").click()
    expect(page.locator("details.failure tbody")).to_contain_text("40 tensors")

    expect(page.locator(".legend")).to_contain_text("PyTorch's pool64 MiB")
    expect(page.locator(".in-pool .value")).to_have_text(["24 MiB", "40 MiB"])
    expect(page.locator(".plot")).to_contain_text("epoch 1")
    expect(page.locator(".plot .cached")).to_have_count(1)
    button(page.locator("#memory"), "Device 1").click()
    expect(page.locator(".plot .cached")).to_have_count(0)
    expect(page.locator(".legend .total .value")).to_have_text("80 MiB")


def test_a_librarys_object_has_its_parts_and_weighs_as_they_do(visit, render):
    page = visit(render(real("object")))
    expect(page.locator(".causes .quoted")).to_contain_text("codec_open")
    button(page.locator("#findings tbody"), "encode").click()
    parts = ["3 device blocks", "3 device blocks", "3 streams"]
    expect(page.locator(".part .title")).to_have_text(parts)
    page.locator(".part > summary").first.click()
    expect(page.locator(".part h3")).to_have_text("Made by hipMalloc")
    button(page, "Leaked handles").click()
    for part in (".figures", ".box.root"):
        expect(page.locator(part)).to_contain_text("10 handles")


def test_findings_by_test_a_misuse_and_a_baseline(visit, render, tmp_path):
    report = real("cases")
    page = visit(render(report))
    rows = ["Sizes.Fit/2.*had failed.*1 KiB", "FreesTwice.*misuse", "Large.*512 MiB"]
    expect(page.locator("#tests tbody tr")).to_have_text(list(map(re.compile, rows)))
    expect(page.locator(".causes .event .words")).to_have_text(
        ["It was made by hipMalloc in", "It had been released by hipFree in"]
    )
    link(page.locator("#tests tbody tr").nth(1), "Show the finding").click()
    expect(page.locator(".details h3").first).to_have_text("The call to hipFree")

    accept = [os.environ["HIPLEAK"], "check", "report.json", "--write-baseline", "old"]
    subprocess.run(accept, cwd=tmp_path, capture_output=True)
    report["findings"].append(made_up.finding("e", [made_up.frame("fresh")]))
    page = visit(render(report, "--baseline", "old"))
    expect(page.locator(".causes .cause")).to_contain_text(["fresh"])
    expect(page.locator(".finding")).to_have_text([re.compile("fresh.*new")])
    page.get_by_label("Suppressed or known").check()
    expect(page.locator(".finding .tag", has_text="known")).to_have_count(3)


def test_shared_memory_names_both_processes_lines_on_the_first_screen(visit, render):
    page = visit(render(real("shared")))
    for function in ("map_batch", "make_batch", "drop_batch"):
        expect(page.locator(".causes").get_by_text(function)).to_be_in_viewport()
    expect(page.locator("#holds .node")).to_contain_text(
        ["12 IPC mappings", "in another process", "96 MiB"]
    )
    expect(page.locator("#memory")).to_contain_text("in the chart of neither process")
    expect(page.locator(".box.root")).to_contain_text("96 MiB")


def test_the_runtimes_share_has_its_lines(visit, render):
    page = visit(render(real("runtime")))
    rows = ["scratch, under hipStreamCreate140 MiB", "under hipMallocAsync64 MiB"]
    expect(page.locator("#runtime-sites tbody tr")).to_contain_text(rows)
    expect(page.locator("#runtime-sites tbody tr")).to_have_count(2)


def test_a_run_without_hip_names_its_command(visit, tmp_path):
    run = [os.environ["HIPLEAK"], "run", "--report", "page.html", "--"]
    subprocess.run([*run, "true", "--token=hush"], cwd=tmp_path, capture_output=True)
    command = visit(tmp_path / "page.html").locator(".command")
    expect(command).to_have_text(re.compile("^true .*token"))
    expect(command).not_to_contain_text("hush")
    blocked = visit(tmp_path / "page.html", java_script_enabled=False)
    expect(blocked.locator("#plain-verdict code")).to_contain_text("true")
