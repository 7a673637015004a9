"""Prints "N passed, N failed" for the test cases in meson's testlog.json.

Meson counts programs. Criterion's and pytest's own summaries tell how many cases each one ran.
"""

import json
import re
import sys
from collections import Counter

CRITERION = re.compile(r"Synthesis: Tested: \d+ \| Passing: (\d+) \| Failing: (\d+)")
PYTEST = re.compile(r"^((?:\d+ \w+(?:, )?)+) in [\d.]+s", re.MULTILINE)
COLOUR = re.compile(r"\x1b\[[\d;]*m")


def count_cases(result: str, output: str) -> Counter[str]:
    """The outcomes of one program's cases. A program with no summary is one case."""
    counts: Counter[str] = Counter()
    if summaries := PYTEST.findall(output):
        for number, outcome in re.findall(r"(\d+) (\w+)", summaries[-1]):
            counts["failed" if outcome.startswith("error") else outcome] += int(number)
    elif summaries := CRITERION.findall(output):
        counts["passed"], counts["failed"] = map(int, summaries[-1])
    elif result == "OK":
        counts["passed"] = 1
    if result == "SKIP":
        counts["skipped"] += 1
    elif result != "OK":
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main() -> None:
    total: Counter[str] = Counter()
    with open(sys.argv[1], encoding="utf-8") as log:
        for program in map(json.loads, log):
            output = f"{program.get('stdout', '')}\n{program.get('stderr', '')}"
            total += count_cases(program["result"], COLOUR.sub("", output))
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")


if __name__ == "__main__":
    main()
