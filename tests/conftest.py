"""With SYMDERIV_NO_SKIPS set, as in .ci/run, a test or a file that would be skipped fails instead."""

import os

import pytest


def _without_skip(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("SYMDERIV_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"SYMDERIV_NO_SKIPS is set. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _without_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _without_skip((yield))
