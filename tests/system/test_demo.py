# SPDX-License-Identifier: Apache-2.0
"""The story that "make demo" tells."""

import re

from spillway_demo import demo


def test_demo(sandbox, capsys):
    demo.play(sandbox, requests=100)
    output = capsys.readouterr().out
    assert output.count("200 OK") == output.count("no answer") == 2
    assert len(re.findall(r"frontend hv\d: +[1-9]", output)) == 4
    before, after = re.search(r"OpenFlow flows +([\d,]+) +([\d,]+)", output).groups()
    assert int(before.replace(",", "")) > 10_000
    assert int(after) <= 400
    before, after = re.search(r"Upcalls +([\d,]+) +([\d,]+)", output).groups()
    assert int(after) < int(before.replace(",", ""))
