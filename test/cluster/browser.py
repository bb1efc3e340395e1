"""Opens a page in headless Chromium, with no network, and runs a script in it."""

import html
import json
import re
import shutil
from pathlib import Path
from typing import Any

import pytest

from harness import run

CHROMIUM = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--window-size=1280,900",
            "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-dev-shm-usage"]

WATCH = """<script>
const problems = [];
alert = text => problems.push("alert " + text);
addEventListener("error", event => problems.push(event.message ?? "failed to load"), true);
addEventListener("securitypolicyviolation", event => problems.push(event.blockedURI));
</script>"""

PROBE = """<script>
addEventListener("load", () => {
  const result = (() => { %s })();
  document.head.innerHTML = "";
  document.body.textContent = JSON.stringify({result, problems});
});
</script>"""


def evaluate(page: str, script: str, directory: Path) -> Any:
    """What the script returns.  An error, an alert or a request in the page fails the test."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    file = directory / "page.html"
    file.write_text(page.replace("<body>", "<body>" + WATCH, 1) + PROBE % script)
    done = run([*CHROMIUM, f"--user-data-dir={directory / 'profile'}", "--enable-logging=stderr",
                "--dump-dom", file.as_uri()], timeout=120)
    assert [line for line in done.stderr.splitlines() if ":CONSOLE" in line] == []
    body = re.search(r"<body>(.*)</body>", done.stdout, re.S)
    assert body, done.stderr
    answer = json.loads(html.unescape(body[1]))
    assert answer["problems"] == []
    return answer["result"]
