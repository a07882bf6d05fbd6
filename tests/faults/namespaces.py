"""Hosts in separate network namespaces, on one isolated bridge with delay and loss.

The delay comes from wirefilter, since not every kernel has netem.
"""

import os
import subprocess
import time
from contextlib import ExitStack, contextmanager

PROGRAMS = ("ip", "nft", "vde_switch", "wirefilter")
"""Debian has them in iproute2, nftables, vde-switch and vde-wirefilter."""


class Namespace:
    def __init__(self, name, exit_stack):
        self._name, self._exit_stack = f"commonfinder-{os.getpid()}-{name}", exit_stack
        subprocess.run(["ip", "netns", "add", self._name], check=True)
        exit_stack.callback(subprocess.run, ["ip", "netns", "delete", self._name], check=True)
        self.run_command("ip link set lo up")

    def run_command(self, command):
        subprocess.run(["ip", "netns", "exec", self._name, *command.split()], check=True)

    def start_process(self, *command):
        """Start a process with piped stdin and stdout. It is killed when the network closes."""
        process = subprocess.Popen(
            ["ip", "netns", "exec", self._name, *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._exit_stack.enter_context(process)
        self._exit_stack.callback(process.kill)
        return process

    def add_tap(self, name):
        self.run_command(f"ip tuntap add {name} mode tap")
        self.run_command(f"ip link set {name} up")


class Host(Namespace):
    def __init__(self, name, exit_stack, loss_percent):
        super().__init__(name, exit_stack)
        self.add_tap("eth0")
        self.run_command("nft add table ip faults")
        for chain, hook in (("loss", "input"), ("partition", "input"), ("outbound", "output")):
            self.run_command(
                f"nft add chain ip faults {chain} {{ type filter hook {hook} priority 0 ; }}"
            )
        self.run_command(
            f"nft add rule ip faults loss iif eth0 numgen random mod 100 < {loss_percent} drop"
        )

    def set_address(self, ip):
        self.ip = ip
        self.run_command("ip -4 address flush dev eth0")
        self.run_command(f"ip address add {ip}/24 dev eth0")

    def drop_packets_from(self, other):
        self.run_command(f"nft add rule ip faults partition ip saddr {other.ip} drop")

    def heal_partition(self):
        self.run_command("nft flush chain ip faults partition")

    def block_outbound_connections(self):
        self.run_command("nft add rule ip faults outbound tcp flags & (syn|ack) == syn drop")


@contextmanager
def open_bridged_hosts(names, directory, delay_ms, loss_percent):
    """Yield a host for each name. The delay and the loss are one way, from any host to another."""
    with ExitStack() as exit_stack:
        bridge = Namespace("bridge", exit_stack)
        bridge.run_command("ip link add br0 up type bridge")
        hosts = {}
        for index, name in enumerate(names, 1):
            host = hosts[name] = Host(name, exit_stack, loss_percent)
            host.set_address(f"192.0.2.{index}")
            socket_directory, tap = directory / f"socket_directory{index}", f"tap{index}"
            switch = host.start_process(
                "vde_switch", "--hub", "--tap", "eth0", "--sock", socket_directory
            )
            while not (socket_directory / "ctl").exists():
                assert switch.poll() is None
                time.sleep(0.05)
            bridge.add_tap(tap)
            bridge.run_command(f"ip link set {tap} master br0")
            bridge.start_process(
                "wirefilter", "-v", f"{socket_directory}:tap://{tap}", "-d", delay_ms // 2
            )
        yield hosts
