"""unittest_tap.py MODULE PATTERN: runs the tests whose `Class.method` starts with a match.

It prints each result at once, as a line of TAP, so that a crash leaves the earlier ones.
"""

import re
import sys
import unittest
from collections.abc import Iterator


class Result(unittest.TestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.faults_before, self.skips_before = self.faults(), len(self.skipped)

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        failed = self.faults() > self.faults_before
        skip = " # SKIP" if not failed and len(self.skipped) > self.skips_before else ""
        # A test's children may have left a line unfinished.
        print(f"\n{'not ok' if failed else 'ok'} {self.testsRun} {name(test)}{skip}", flush=True)

    def faults(self) -> int:
        return len(self.failures) + len(self.errors) + len(self.unexpectedSuccesses)


def name(test: unittest.TestCase) -> str:
    return ".".join(test.id().split(".")[-2:])


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from cases(test)
        else:
            yield test


def main() -> None:
    module, pattern = sys.argv[1:]
    tests = cases(unittest.defaultTestLoader.loadTestsFromName(module))
    chosen = unittest.TestSuite(test for test in tests if re.match(pattern, name(test)))
    result = Result()
    chosen.run(result)
    for test, traceback in result.failures + result.errors:
        print(test, traceback, sep="\n", file=sys.stderr)
    sys.exit(not result.wasSuccessful())


if __name__ == "__main__":
    main()
