"""MLPerf's own parser reads our logs, and finds in them the time that we report.

Usage: parse.py FATHOMER
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from mlperf_logging.compliance_checker.mlp_parser import parse_file

STORIES = "1 Ann went to the attic.\n2 Where is Ann?\tattic\t1\n" * 8


def fathomer(arguments, folder):
    command = [Path(sys.argv[1]).resolve(), *arguments.split(), "--json"]
    return json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


with tempfile.TemporaryDirectory() as scratch:
    for split in ["train", "test"]:
        Path(scratch, f"qa1_rooms_{split}.txt").write_text(STORIES)
    records = fathomer("train memnet --on native --data . --batch 2 --seeds 3", scratch)["records"]
    files = fathomer("report --to mlperf --author Us", scratch)["files"]
    assert len(files) == 3, files
    for record, file in zip(records, files, strict=True):
        lines, errors = parse_file(Path(scratch, file), ruleset="5.0.0")
        assert not errors, errors
        last = {line.key: line for line in lines}
        assert last["run_stop"].value["metadata"]["status"] == "success"
        assert last["eval_accuracy"].value["value"] == record["quality"]
        milliseconds = last["run_stop"].timestamp - last["run_start"].timestamp
        assert abs(milliseconds - 1e3 * record["mlperf_seconds_to_target"]) <= 1
print("MLPerf's parser reads all three logs")
