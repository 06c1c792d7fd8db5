"""A pytest plugin that adds each test that does not run, and why, to the file that `./dev test`
prints last. It also serves the runs of pytest that tests start."""

import os


def note(what, why):
    if path := os.environ.get("LOCKSTEP_SKIP_LOG"):
        with open(path, "a") as log:
            log.write(f"{what}: {' '.join(why.split())}\n")


def pytest_runtest_logreport(report):
    if hasattr(report, "wasxfail"):
        note(report.nodeid, f"is expected to fail. {report.wasxfail}")
    elif report.skipped:
        note(report.nodeid, report.longrepr[2].removeprefix("Skipped: "))


pytest_collectreport = pytest_runtest_logreport


def pytest_deselected(items):
    for item in items:
        reasons = dict(
            line.split(": ", 1) for line in item.config.getini("markers") if ": " in line
        )
        for mark in item.iter_markers():
            if f"not {mark.name}" in item.config.option.markexpr:
                note(item.nodeid.split("[")[0], reasons[mark.name])
