# SPDX-License-Identifier: Apache-2.0
"""Adds Spillway's tables to an OVN schema, or their documentation to its manual page."""

import argparse
import json
import subprocess
from pathlib import Path
from xml.dom import minidom


def merge_schema(upstream: Path, fragment: Path) -> str:
    """The version stays: a new one would stop chassis that set ovn-match-northd-version."""
    schema = json.loads(upstream.read_text())
    for name, table in json.loads(fragment.read_text()).items():
        if name in schema["tables"]:
            raise SystemExit(f"{fragment}: {upstream} already has a table named {name}")
        schema["tables"][name] = table

    # OVN's checksum covers every line but its own.
    unsummed = {key: value for key, value in schema.items() if key != "cksum"}
    text = json.dumps(unsummed, indent=4) + "\n"
    schema["cksum"] = subprocess.check_output(["cksum"], input=text, text=True).strip()
    return json.dumps(schema, indent=4)


def merge_manual(upstream: Path, fragment: Path) -> str:
    """A table that upstream also documents gains the fragment's text at its end."""
    manual = minidom.parse(str(upstream))
    [database] = manual.getElementsByTagName("database")
    tables = {table.getAttribute("name"): table for table in manual.getElementsByTagName("table")}
    for table in minidom.parse(str(fragment)).getElementsByTagName("table"):
        if existing := tables.get(table.getAttribute("name")):
            for child in table.getElementsByTagName("group"):
                existing.appendChild(child)
        else:
            database.appendChild(table)
    return manual.toxml()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("upstream", type=Path)
    parser.add_argument("fragment", type=Path)
    args = parser.parse_args()
    merge = merge_manual if args.fragment.suffix == ".xml" else merge_schema
    print(merge(args.upstream, args.fragment))


if __name__ == "__main__":
    main()
