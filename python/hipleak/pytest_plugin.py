"""Fails each test that leaves a GPU handle live. It is on whenever hipleak is loaded."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest
from _pytest import runner

import hipleak
from hipleak import Status, _state

_INCOMPLETE_EXIT_STATUS = 24
# The fixtures of wider scope, while a test is checked. The search for holders starts its paths at them.
_fixture_values: dict[str, object] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hipleak", "GPU leaks")
    group.addoption(
        "--hipleak",
        action="store_const",
        const=True,
        help="insist on leak checks: fail if hipleak is not loaded or sees no HIP call",
    )
    group.addoption(
        "--no-hipleak",
        dest="hipleak",
        action="store_const",
        const=False,
        help="do not check each test for leaks",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "hipleak_skip: do not check this test for GPU leaks"
    )
    wanted = config.getoption("hipleak")
    if wanted and not hipleak.is_loaded():
        raise pytest.UsageError(f"--hipleak: {hipleak.check().report}")
    if wanted is not False and hipleak.is_loaded():
        config.pluginmanager.register(_Checker(), "hipleak-checker")
        config.pluginmanager.register(_Summary(insists=bool(wanted)), "hipleak-summary")


def _value_of(fixture: Any) -> object:
    return (fixture.cached_result or [None])[0]


class _Checker:
    """Checks a test after its teardown, when its fixtures have given back what they hold."""

    def __init__(self) -> None:
        self._reports: list[pytest.TestReport] = []
        self._holds_reports = False
        # The test's own time: what is over, and since when the rest has run.
        self._spans: list[tuple[hipleak.Mark, hipleak.Mark]] = []
        self._since: hipleak.Mark | None = None
        # The fixtures of wider scope that are set up, and how the test found those that it uses.
        self._wide: set[Any] = set()
        self._is_in_wide_fixture = False
        self._found: list[tuple[Callable[[], object], _state.Fixture]] = []

    @pytest.hookimpl(hookwrapper=True, specname="pytest_runtest_protocol")
    def pytest_runtest_protocol_in_scope(
        self, item: pytest.Item
    ) -> Generator[None, Any, None]:
        with hipleak.scope(item.nodeid):
            yield

    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        """Holds the reports back until the check is done, so that a leak fails the test itself.

        Where another plugin may want to run the test, a leak is an error of its teardown.
        """
        hooks = item.config.hook.pytest_runtest_protocol.get_hookimpls()
        runners = [
            h.plugin
            for h in hooks
            if not (h.hookwrapper or getattr(h, "wrapper", False))
        ]
        if any(plugin not in (self, runner) for plugin in runners):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._holds_reports = True
        try:
            reports = runner.runtestprotocol(item, log=False, nextitem=nextitem)
        finally:
            self._holds_reports = False
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        # pytest would drop an earlier failure during this test, and its arrays would seem replaced.
        for name in ("last_type", "last_value", "last_traceback", "last_exc"):
            vars(sys).pop(name, None)
        self._reports, self._spans, self._found = [], [], []
        for fixture in self._wide:
            if fixture.argname in getattr(item, "fixturenames", ()):
                self._look_at(fixture, getattr(item, "cls", None))
        self._since = hipleak._settled_mark()
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: Any, request: pytest.FixtureRequest
    ) -> Generator[None, Any, None]:
        """What a fixture that outlives the test makes or frees is not the test's doing."""
        if request.scope == "function":
            yield
            return
        is_outermost = not self._is_in_wide_fixture
        self._end_span()
        self._is_in_wide_fixture = True
        yield
        self._is_in_wide_fixture = not is_outermost
        self._wide.add(fixturedef)
        request.addfinalizer(lambda: self._wide.discard(fixturedef))
        request.addfinalizer(self._end_span)
        self._look_at(fixturedef, request.cls if request.scope == "class" else None)
        if is_outermost:
            self._since = hipleak._settled_mark()

    def _end_span(self) -> None:
        if self._since is not None:
            self._spans.append((self._since, hipleak._settled_mark()))
        self._since = None

    def _look_at(self, fixture: Any, cls: type | None) -> None:
        # `setUpClass` and its like leave their objects in the class.
        names = list(vars(cls)) if cls and fixture.scope == "class" else []

        def value() -> object:
            return [_value_of(fixture), *(vars(cls).get(name) for name in names)]

        self._found.append((value, _state.Fixture(value())))

    def _find_state(self) -> set[int]:
        return {
            address for value, found in self._found for address in found.state(value())
        }

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._reports.append(report)
        if report.when != "teardown" or item.get_closest_marker("hipleak_skip"):
            return
        # The traceback of a test that failed or was skipped keeps its variables alive.
        calls = [earlier for earlier in self._reports if earlier.when == "call"]
        if not calls or not all(earlier.passed for earlier in self._reports):
            return
        # pytest lets go of the fixtures' values, and of a method's `self`, only later.
        getattr(item, "funcargs", {}).clear()
        instance = getattr(vars(item).get("_obj"), "__self__", None)
        if not isinstance(instance, type):
            getattr(instance, "__dict__", {}).clear()
        result = self._check()
        # An attribute of a report also reaches the controller of pytest-xdist.
        gap = result.report if result.status is Status.INCOMPLETE else None
        report.hipleak = [result.status.name, gap]
        if result.status is Status.LEAKED:
            # Earlier calls are subtests.
            failed = calls[-1] if self._holds_reports else report
            # pytest excuses any failure that has it.
            vars(failed).pop("wasxfail", None)
            failed.outcome = "failed"
            handles = (
                "1 GPU handle" if result.count == 1 else f"{result.count} GPU handles"
            )
            failed.longrepr = f"hipleak: the test leaked {handles}\n\n{result.report}"

    def _check(self) -> hipleak.Result:
        self._end_span()
        _fixture_values.update((each.argname, _value_of(each)) for each in self._wide)
        try:
            results = [hipleak._check(*span, self._find_state) for span in self._spans]
        finally:
            _fixture_values.clear()
        leaks = [result for result in results if result.status is Status.LEAKED]
        if not leaks:
            return results[-1]
        count = sum(leak.count for leak in leaks)
        return hipleak.Result(
            Status.LEAKED, count, "\n\n".join(leak.report for leak in leaks)
        )


class _Summary:
    """Says what was checked, and keeps a run that was not fully seen from passing."""

    def __init__(self, insists: bool) -> None:
        self._insists = insists
        self._statuses: list[Status] = []
        self._gap: str | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "hipleak"):
            name, gap = report.hipleak
            self._statuses.append(Status[name])
            self._gap = gap or self._gap

    def _saw_no_hip(self) -> bool:
        return all(status is Status.NO_HIP for status in self._statuses)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_unseen = (
            self._insists
            and self._saw_no_hip()
            and not session.config.option.collectonly
        )
        if session.exitstatus == pytest.ExitCode.OK and (self._gap or is_unseen):
            session.exitstatus = _INCOMPLETE_EXIT_STATUS

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._saw_no_hip():
            terminalreporter.write_line(
                "hipleak: no HIP call was seen in a test that was checked"
            )
            return
        leaked, unsure = (
            self._statuses.count(status)
            for status in (Status.LEAKED, Status.INCOMPLETE)
        )
        line = f"hipleak: {len(self._statuses)} checked, {leaked} leaked"
        if self._gap:
            line += f", {unsure} incomplete\n{self._gap}"
        terminalreporter.write_line(
            line, red=bool(leaked), yellow=bool(self._gap) and not leaked
        )
