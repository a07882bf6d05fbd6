# /// script
# requires-python = "==3.13.*"
# dependencies = ["openmined-psi>=2.0.6,<3"]
# ///
"""The child process of openmined.py: JSON arguments on stdin, and a JSON result on stdout."""

import json
import sys
import time
from statistics import median

import private_set_intersection.python as psi


def count_shared(client_items: list[str], server_items: list[str]) -> tuple[int, int]:
    """Run both sides. Return the intersection's size and the messages' total byte count."""
    client, server = psi.client.CreateWithNewKey(False), psi.server.CreateWithNewKey(False)
    setup = server.CreateSetupMessage(1e-9, len(client_items), server_items, psi.DataStructure.GCS)
    request = client.CreateRequest(client_items)
    response = server.ProcessRequest(request)
    byte_count = sum(len(message.SerializeToString()) for message in (setup, request, response))
    return client.GetIntersectionSize(setup, response), byte_count


def main() -> None:
    client_items, server_items, repeat_count = json.load(sys.stdin)
    result = count_shared(client_items, server_items)  # also the warm-up
    durations = []
    for _ in range(repeat_count):
        start_time = time.process_time()
        count_shared(client_items, server_items)
        durations.append(time.process_time() - start_time)
    json.dump([*result, median(durations)], sys.stdout)


if __name__ == "__main__":
    main()
