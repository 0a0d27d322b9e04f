"""Hosts that are network namespaces, on a switch of their own with no way out."""

import os
import shutil
import subprocess

import pytest

from harness import NPUWARD, kill_tree

needs_namespaces = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("ip"), reason="network namespaces need root and iproute2"
)


def address_of(host):
    return f"192.0.2.{host + 1}"


class Hosts:
    def __init__(self, directory, count=2):
        self.directory = directory
        self.switch = f"npuward-test-{os.getpid()}-switch"
        self.names = [f"npuward-test-{os.getpid()}-{number}" for number in range(count)]
        self.environment = {**os.environ, "HOME": str(directory), "GLOO_SOCKET_IFNAME": "eth0"}
        self.environment["NPUWARD_CONFIG"] = str(directory / "cli.yaml")
        self.processes = []

    def connect(self):
        commands = [f"netns add {name}" for name in (self.switch, *self.names)]
        commands.append(f"-n {self.switch} link add switch up type bridge")
        for host, name in enumerate(self.names):
            commands += [
                f"-n {self.switch} link add port{host} up master switch type veth peer eth0 netns {name}",
                f"-n {name} addr add {address_of(host)}/24 dev eth0",
                f"-n {name} link set eth0 up",
                f"-n {name} link set lo up",
            ]
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                kill_tree(process.pid)
            process.wait()
        for name in (*self.names, self.switch):
            subprocess.run(["ip", "netns", "delete", name])

    def on(self, host):
        """What to put before a command, so that it runs on that host."""
        return ["ip", "netns", "exec", self.names[host]]

    def start(self, host, *arguments, **variables):
        with (self.directory / f"output-{host}").open("a") as output:
            command = [*self.on(host), NPUWARD, *arguments]
            environment = {**self.environment, **variables}
            self.processes.append(
                subprocess.Popen(command, cwd=self.directory, env=environment, stdout=output, stderr=output)
            )
        return self.processes[-1]

    def output(self, host):
        file = self.directory / f"output-{host}"
        return file.read_text() if file.exists() else ""

    def cli(self, *arguments):
        command = [*self.on(0), NPUWARD, *arguments]
        return subprocess.run(
            command, cwd=self.directory, env=self.environment, capture_output=True, text=True, check=True
        ).stdout
