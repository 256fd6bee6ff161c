"""Prints a SARIF file's results as JSON, as sarif-tools reads them."""

import json
import sys

from sarif import loader

json.dump(loader.load_sarif_file(sys.argv[1]).get_records(), sys.stdout)
