"""emcee's own test suite, from its installed distribution, against the drop-in."""

import importlib.metadata
from xml.etree import ElementTree

from tests.emcee.support import python

RUNNER = """
import sys, pytest
from ensemblemcmc import emcee

emcee.install()
status = pytest.main(sys.argv[1:])
original = [name for name, module in sys.modules.items()
            if name.startswith("emcee") and not name.startswith("emcee.tests")
            and "ensemblemcmc" not in module.__file__]
sys.exit(f"the original was imported: {original}" if original else status)
"""


def test_all_126_pass_unchanged(tmp_path):
    site = importlib.metadata.distribution("emcee").locate_file("")
    report, settings = tmp_path / "report.xml", tmp_path / "pytest.ini"
    settings.write_text("[pytest]\naddopts = --import-mode=importlib -p no:cacheprovider -q\n")
    arguments = [
        f"{site}/emcee/tests",
        f"--rootdir={site}",
        f"-c{settings}",
        f"--junitxml={report}",
    ]
    python("-c", RUNNER, *arguments)
    counts = ElementTree.parse(report).getroot()[0].attrib
    assert (counts["tests"], counts["skipped"]) == ("126", "0")
