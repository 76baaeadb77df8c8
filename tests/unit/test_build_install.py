# SPDX-License-Identifier: Apache-2.0
"""What "make install" leaves works with no environment, no checkout and no cache."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from spillway_build.cache import CHECKOUT
from spillway_sandbox.stacks import cache_directory

# Runs in namespaces of its own, which hide the checkout and the cache, and end the daemons.
SCRIPT = """
set -e
export PATH  # The shell's default.  Upstream's scripts extend it, but do not export it.
prefix=$1
mount -t tmpfs none "$2"
mount -t tmpfs none "$3"
mount -t tmpfs none /run
ctl=$prefix/share/openvswitch/scripts/ovs-ctl
vsctl="env -i $prefix/bin/ovs-vsctl --timeout=120"

$ctl start --system-id=hv1 --no-ovs-vswitchd --no-record-hostname
$vsctl --no-wait set Open_vSwitch . other_config:dpdk-init=true \
    other_config:dpdk-extra="--legacy-mem --no-huge -m 512 --no-pci --no-shconf"
env -i $prefix/sbin/ovs-vswitchd --pidfile --log-file --detach
$vsctl wait-until Open_vSwitch . dpdk_initialized=true
$vsctl add-br br0 -- set Bridge br0 datapath_type=netdev \
    -- add-port br0 memif -- set Interface memif type=dpdk \
    options:dpdk-devargs=net_memif0,role=server
echo "driver: $($vsctl get Interface memif status:driver_name)"
echo "types: $($vsctl get Open_vSwitch . iface_types)"

$prefix/share/ovn/scripts/ovn-ctl start_northd
env -i $prefix/bin/ovn-nbctl --timeout=120 --wait=sb ls-add net1
env -i $prefix/bin/ovn-sbctl list Datapath_Binding

$vsctl set Open_vSwitch . external_ids:ovn-remote=unix:$prefix/var/run/ovn/ovnsb_db.sock \
    external_ids:ovn-encap-type=geneve external_ids:ovn-encap-ip=192.0.2.1 \
    external_ids:ovn-bridge-datapath-type=netdev
$prefix/share/ovn/scripts/ovn-ctl start_controller
env -i $prefix/bin/ovn-sbctl --timeout=120 wait-until Chassis hv1

env -i $prefix/bin/spillway-sandbox --help
"""


@pytest.fixture
def prefix():
    # Not tmp_path, which is too long for the names of Unix sockets.
    directory = Path(tempfile.mkdtemp(prefix="spillway-"))
    yield directory
    shutil.rmtree(directory)


@pytest.mark.timeout(900)
def test_an_installed_stack_stands_alone(prefix):
    cache = cache_directory()
    owner = cache.stat()  # Under sudo, root must leave no files in the user's cache.
    os.chown(prefix, owner.st_uid, owner.st_gid)
    command = ["make", "-C", CHECKOUT, "install", f"PREFIX={prefix}"]
    subprocess.run(command, check=True, user=owner.st_uid, group=owner.st_gid)

    isolated = ["unshare", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
    output = subprocess.check_output(
        [*isolated, "env", "-i", "/bin/sh", "-c", SCRIPT, "sh", prefix, CHECKOUT, cache],
        cwd="/",
        text=True,
    )
    for expected in ("driver: net_memif", "afxdp", "dpdkvhostuserclient", "name=net1"):
        assert expected in output
    assert "usage: spillway-sandbox" in output
    assert b"mlx5_pci" in (prefix / "sbin/ovs-vswitchd").read_bytes()

    for name in (
        "etc/openvswitch/conf.db",
        "var/log/openvswitch/ovs-vswitchd.log",
        "var/log/ovn/ovn-controller.log",
        "share/man/man5/ovn-nb.5",
        "share/man/man5/ovs-vswitchd.conf.db.5",
        "share/man/man7/ovs-actions.7",
        "share/man/man8/ovn-nbctl.8",
        "share/man/man8/spillway-sandbox.8",
    ):
        assert (prefix / name).is_file()

    # Binaries are left out: their debugging information names the sources.
    mentions = subprocess.run(["grep", "-rlIF", cache, prefix], capture_output=True, text=True)
    assert mentions.stdout == ""
