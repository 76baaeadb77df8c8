# SPDX-License-Identifier: Apache-2.0
"""The benchmarks run, and count what really happened.  No timing is checked."""

import json

import pytest

from spillway_bench import rig, scene, threads
from spillway_bench.cli import main
from spillway_bench.conngen import Job
from spillway_bench.errors import BenchError
from spillway_bench.settings import Settings
from spillway_sandbox import TIMEOUT


@pytest.fixture
def systems(pytestconfig):
    return ["stock"] if pytestconfig.getoption("--stack") == "stock" else ["stock", "spillway"]


@pytest.fixture
def bench(systems, tmp_path):
    """Run a small benchmark, and return its JSON document."""

    def run(name, options):
        common = ["--systems", ",".join(systems), "--frontends", "2", "--output", str(tmp_path)]
        assert main([name, *common, "--workloads", "web", *options.split()]) == 0
        document = json.loads((tmp_path / f"{name}.json").read_text())
        assert [case["system"] for case in document["cases"]] == systems
        return document

    return run


def samples(document):
    return [sample for case in document["cases"] for sample in case["samples"]]


def test_cycles_are_reported_for_completed_connections(bench, systems, tmp_path, capsys):
    document = bench("cycles", f"--repeats 2 --connections 1000 --duration {TIMEOUT}")

    assert len(samples(document)) == 2 * len(systems)
    for sample in samples(document):
        assert (sample["completed"], sample["lost"]) == (1000, 0)
        assert sample["packets"] >= 6
        assert sample["cycles"] > 0
    assert [s["sessions"] for s in document["cases"][0]["samples"]] == [1000, 1000]
    assert len(document["gains"]) == len(systems) - 1
    assert (tmp_path / "cycles.rst").read_text() in capsys.readouterr().out
    assert (tmp_path / "cycles.png").read_bytes().startswith(b"\x89PNG")
    assert "web: stock" in (tmp_path / "cycles.svg").read_text()


def test_long_flows_stay_open_beside_idle_sessions(bench):
    options = "--ipv6 --outbound --payload 1382 --flows 64 --background 500"
    for sample in samples(bench("long-flows", f"{options} --repeats 1 --duration 0.1")):
        assert sample["completed"] >= 64
        assert sample["lost"] == 0
        assert sample["sessions"] >= 564


def test_memory_is_read_with_all_sessions_held(bench):
    for sample in samples(bench("memory", "--udp --sessions 20000")):
        assert sample["sessions"] >= 20000
        assert sample["bytes"] > 0


def test_two_threads_share_the_sessions():
    """A connection completes only if its replies, on the other thread, find its session."""
    settings = Settings(["web"], systems=["spillway"], frontends=1, second_pmd=True)
    with scene.set_up(settings, "web", 5000) as stage, rig.build_all(stage) as (spillway,):
        threads.assign(spillway, stage.cores.shared, stage.cores.measured)
        outcome = spillway.play(Job("connect", stage.clients, 5000, TIMEOUT, window=64))
        queues = spillway.host.appctl("dpif-netdev/pmd-rxq-show").split("pmd thread")[1:]
    assert (outcome.completed, outcome.lost) == (5000, 0)
    assert [each.count("queue-id") for each in queues] == [1, 1]


def test_the_table_empties_after_a_sustained_load(tmp_path):
    options = "--duration 0.5 --sessions 5000 --other-config spillway-closed-timeout=1"
    assert main(["sustain", "--frontends", "1", "--output", str(tmp_path), *options.split()]) == 0
    (sample,) = samples(json.loads((tmp_path / "sustain.json").read_text()))
    assert (sample["lost"], sample["refused"]) == (0, 0)
    assert sample["completed"] > 0


def test_denied_connections_are_lost_and_stop_a_benchmark():
    with scene.set_up(Settings(["web"], systems=["stock"]), "web", 50) as stage:
        denied = stage.tuples.add(stage.workload.denied_clients(10))
        with rig.build_all(stage) as (stock,):
            allowed = stock.play(Job("connect", stage.clients, 50, TIMEOUT, window=8))
            assert (allowed.completed, allowed.packets) == (50, 300)

            with pytest.raises(BenchError, match="stock lost 10 connections and completed 0"):
                stock.play(Job("connect", denied, 10, TIMEOUT, window=10, timeout=0.2))


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("cycles --workloads web,nope", "'nope' is not one of"),
        ("--window 2000", "2000 is not from 1 to 1,024"),
        ("memory --role frontend", "unrecognized arguments: --role"),
    ],
)
def test_bad_options_are_named(argv, message, capsys):
    with pytest.raises(SystemExit):
        main(argv.split())
    assert message in capsys.readouterr().err
