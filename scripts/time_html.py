"""usage: time_html.py PAGE

Times an HTML report in headless Chromium, from each action to the frame that shows its
result, as the median of five. It needs the Python that `scripts/setup` installs.
"""

import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from time import perf_counter

from playwright.sync_api import Page, sync_playwright

OFFLINE = ["--disable-background-networking", "--disable-component-update"]
ACT = """async () => {
    const $ = (selector) => document.querySelector(selector);
    %s;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
}"""
ACTIONS = {
    "load": "",
    "open a finding": "$('.opener').click()",
    "sort by name": "$('#findings th button').click()",
    "search": "$('[type=search]').value = 'main';"
    "$('[type=search]').dispatchEvent(new Event('input'))",
    "zoom the flame graph": "$('.box:last-child').click()",
    "show the peak": "$('#flame .segments:last-child button:last-child').click()",
}


def measure(page: Page, url: str) -> dict[str, tuple[float, float]]:
    """Each action's seconds on the clock, and those of the page's thread."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    times, cpu_before = {}, 0.0
    for name, action in ACTIONS.items():
        start = perf_counter()
        if name == "load":
            page.goto(url)
        page.evaluate(ACT % action)
        elapsed = perf_counter() - start
        metrics = session.send("Performance.getMetrics")["metrics"]
        [cpu] = (one["value"] for one in metrics if one["name"] == "TaskDuration")
        times[name], cpu_before = (elapsed, cpu - cpu_before), cpu
    page.close()
    return times


def main() -> None:
    url = Path(sys.argv[1]).resolve().as_uri()
    samples = defaultdict(list)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        for _ in range(5):
            for name, times in measure(browser.new_page(), url).items():
                samples[name].append(times)
    for name, all_times in samples.items():
        elapsed, cpu = (1000 * median(column) for column in zip(*all_times))
        print(f"{name}: {elapsed:.0f} ms, with {cpu:.0f} ms of CPU")


if __name__ == "__main__":
    main()
