"""usage: time_html.py PAGE

Times an HTML report in headless Chromium, from each action to the frame that shows its result, and
prints the median of five. It needs the Python that `scripts/setup` installs.
"""

import shutil
import statistics
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
ACTIONS = {
    "open a finding": "$('.opener').click()",
    "sort by name": "$('#findings th button').click()",
    "search": "$('[type=search]').value = 'main'; $('[type=search]').dispatchEvent(new Event('input'))",
    "zoom the flame graph": "$('.box:last-child').click()",
    "show the peak": "$('#flame .segments:last-child button:last-child').click()",
}


def main() -> None:
    times: dict[str, list[float]] = {name: [] for name in ["load", *ACTIONS]}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE
        )
        for _ in range(5):
            page = browser.new_page()
            page.goto(Path(sys.argv[1]).resolve().as_uri())
            times["load"].append(
                page.evaluate(f"async () => {{ {PAINTED}; return performance.now() }}")
            )
            for name, action in ACTIONS.items():
                start = "const $ = (it) => document.querySelector(it), start = performance.now()"
                timed = f"async () => {{ {start}; {action}; {PAINTED}; return performance.now() - start }}"
                times[name].append(page.evaluate(timed))
            page.close()
    for name, samples in times.items():
        print(f"{name}: {statistics.median(samples):.0f} ms")


if __name__ == "__main__":
    main()
