"""Time a run's report, and print the table of docs/reports.md.

    python -m benchmarks.reports

The times are of the processor, over all threads, so that other work on the machine counts for little.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import gnnfair
from benchmarks.fairness_speed import header, process, row, seconds

TURNS = 5
# The page of a short run, and the whole run, timed in one new process.
SHORT_RUN = """
import sys, time
from gnnfair import cli
from gnnfair.training import training

def timed(run, folder, write=training.write_page):
    global spent
    started = time.process_time()
    write(run, folder)
    spent = time.process_time() - started

training.write_page = timed
cli.main(["train", "--out", sys.argv[1]])
print(spent, time.process_time())
"""


def warm(run):
    started = time.process_time()
    run.report().html()
    return time.process_time() - started


def command(*arguments):
    before = os.times()
    process(sys.executable, "-m", "gnnfair", *arguments)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main():
    header("What", "Processor time")
    with tempfile.TemporaryDirectory() as name:
        run = gnnfair.train("synthetic-alibaba", epochs=5, out=Path(name) / "large")
        row("A run's own page, in a warm process", seconds(median(warm(run) for _ in range(TURNS))))
        row("`gnnfair report RUN`, whole process", seconds(command("report", run.directory)))
        printed = process(sys.executable, "-c", SHORT_RUN, Path(name) / "short")[1]
        page, whole = (seconds(float(one)) for one in printed.split()[-2:])
        row("The page of the default `gnnfair train`, with matplotlib's import", f"{page} of {whole}")


if __name__ == "__main__":
    main()
