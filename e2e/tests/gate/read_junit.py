"""Prints a JUnit file's totals and cases as JSON, as junitparser reads them."""

import json
import sys

from junitparser import JUnitXml

(suite,) = JUnitXml.fromfile(sys.argv[1])
totals = [suite.tests, suite.failures, suite.errors, suite.skipped]
cases = [
    {
        "name": case.name,
        "place": f"{case._elem.get('file')}:{case._elem.get('line')}",
        "status": "".join(type(result).__name__ for result in case.result),
        "text": "".join(result.text or "" for result in case.result),
    }
    for case in suite
]
json.dump({"totals": totals, "cases": cases}, sys.stdout)
