"""Runs the commands of the tutorial as they stand in the page, and holds their output to what the page shows."""

import re

import installed
from installed import ROOT

user = installed.user


def test_tutorial(user):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S)
    assert {language for language, _ in blocks} == {"sh", "text"}
    printed = ""
    for language, text in blocks:
        if language == "sh":
            printed = user.shell(text, status=1 if "# exits with 1" in text else 0)
        else:
            pieces = [re.escape(piece.strip()) for piece in re.split(r"\.\.\.|\n", text) if piece.strip()]
            assert re.search(".*?".join(pieces), printed, re.S), f"{text}\nis not in\n{printed}"
    assert {"mine", "simd"} <= {result["backend"] for result in user.results("pass") if "time_us" in result}
