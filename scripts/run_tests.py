#!/usr/bin/python3
"""Runs test suites, all of them even if one fails, and ends with one line of totals."""

import argparse
import re
import shlex
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))

from harness import REPOSITORY, Cluster, run  # noqa: E402

BUILD = REPOSITORY / "build"


def picked(pattern: str, options: argparse.Namespace) -> list[Path]:
    """The files whose name is, or failing that contains, what --only asks for."""
    files = [path for path in sorted(REPOSITORY.glob(pattern)) if options.only in path.stem]
    return [path for path in files if path.stem.removeprefix("test_") == options.only] or files


def unit(options: argparse.Namespace) -> Counter[str]:
    counts: Counter[str] = Counter()
    for source in picked("test/unit/test_*.c", options):
        done = run([BUILD / "unit" / source.stem], check=False, cwd=REPOSITORY)
        passed = len(re.findall("^ok ", done.stdout, re.M))
        failed = len(re.findall("^not ok ", done.stdout, re.M))
        if done.returncode != 0 or not passed:
            # A sanitizer's abort, or a program that checks nothing, prints no "not ok".
            failed = max(failed, 1)
        if failed or options.only:
            print(done.stdout + done.stderr, end="")
        print(f"{source.stem}: {'FAILED' if failed else 'ok'} ({passed} of {passed + failed})")
        counts.update(passed=passed, failed=failed)
    return counts


def creates_no_extension(name: str) -> bool:
    script = (REPOSITORY / "test" / "sql" / f"{name}.sql").read_text()
    return not re.search(r"^CREATE EXTENSION (IF NOT EXISTS )?perfce\b", script, re.M)


def regress(options: argparse.Namespace) -> Counter[str]:
    names = [path.stem for path in picked("test/sql/*.sql", options)]
    counts: Counter[str] = Counter()
    output = BUILD / "regress"
    output.mkdir(parents=True, exist_ok=True)
    if not (output / "expected").is_symlink():
        # PostgreSQL 15 has no --expecteddir.
        (output / "expected").symlink_to("../../expected")
    for name in names:
        # A cluster each, so that no test sees another's history, models or roles.
        with Cluster({"fsync": "off"}, extension=creates_no_extension(name)) as pg:
            done = run([pg.install.pg_regress, f"--bindir={pg.install.bindir}", "--inputdir=test",
                        f"--outputdir={output}", "--use-existing", "--dbname=postgres", name],
                       check=False, cwd=REPOSITORY, env=pg.environment())
            failed = done.returncode != 0 or bool(pg.crashes())
            if failed:
                differences = output / "regression.diffs"
                print(differences.read_text() if differences.exists() else done.stdout,
                      done.stderr, *pg.crashes(), sep="\n")
                print(f"To accept: cp {output}/results/{name}.out expected/")
        print(f"{name}: {'FAILED' if failed else 'ok'}")
        counts["failed" if failed else "passed"] += 1
    return counts


def run_pytest(options: argparse.Namespace, markers: str) -> Counter[str]:
    files = picked("test/cluster/test_*.py", options)
    if not files:
        return Counter()
    report = BUILD / "pytest.xml"
    report.unlink(missing_ok=True)
    status = subprocess.call(
        [sys.executable, "-m", "pytest", "--tb=short", f"--junitxml={report}", "-m", markers,
         *shlex.split(options.pytest), *map(str, files)], cwd=REPOSITORY)
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        outcomes = {child.tag for child in case}
        counts["failed" if outcomes & {"failure", "error"} else
               "skipped" if "skipped" in outcomes else "passed"] += 1
    if status != 0:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def cluster(options: argparse.Namespace) -> Counter[str]:
    return run_pytest(options, "not slow")


def slow(options: argparse.Namespace) -> Counter[str]:
    return run_pytest(options, "slow")


def main() -> int:
    suites = {suite.__name__: suite for suite in (unit, regress, cluster, slow)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=suites)
    parser.add_argument("--only", default="", help="part of the name of the test files to run")
    parser.add_argument("--pytest", default="", help="more options for pytest")
    options = parser.parse_args()

    total: Counter[str] = Counter()
    for name in options.suites:
        print(f"== {name}")
        began = time.monotonic()
        total += suites[name](options)
        print(f"== {name} took {time.monotonic() - began:.0f} s")
    if total["skipped"]:
        print(f"{total['skipped']} skipped")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 0 if total["passed"] and not total["failed"] else 1


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[attr-defined]
    sys.exit(main())
