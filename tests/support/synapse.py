"""A real Synapse homeserver on 127.0.0.1, without federation or rate limits."""

import base64
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from itertools import count
from urllib.parse import quote

PASSWORD = "matrix password"
SERVER_NAME = "synapse.test"
_UNLIMITED = {"per_second": 100_000, "burst_count": 100_000}
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Synapse:
    def __init__(self, directory):
        self._directory, self._user_numbers = directory, count()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        listener = {"type": "http", "resources": [{"names": ["client"], "compress": False}]}
        config = {
            "server_name": SERVER_NAME,
            "public_baseurl": self.url,
            "listeners": [listener | {"port": port, "bind_addresses": ["127.0.0.1"]}],
            "database": {"name": "sqlite3", "args": {"database": str(directory / "synapse.db")}},
            "signing_key": "ed25519 a_test " + base64.b64encode(os.urandom(32)).decode()[:-1],
            "macaroon_secret_key": os.urandom(16).hex(),
            "log_config": str(directory / "logging.json"),
            "report_stats": False,
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_media_repo": False,
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "rc_login": dict.fromkeys(("address", "account", "failed_attempts"), _UNLIMITED),
            "rc_joins": {"local": _UNLIMITED},
            "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _UNLIMITED),
        }
        config |= dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), _UNLIMITED)
        (directory / "synapse.json").write_text(json.dumps(config))
        logging_config = {"version": 1, "root": {"level": "ERROR"}}
        (directory / "logging.json").write_text(json.dumps(logging_config))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        log_path = self._directory / "synapse.log"
        command = [sys.executable, "-m", "synapse.app.homeserver", "-c", "synapse.json"]
        with log_path.open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self._directory, stdout=log, stderr=log)
        deadline = time.monotonic() + 180  # it only prevents a hang
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                return self.request("GET", "login")
            except OSError:
                time.sleep(0.2)
        self.kill()
        raise RuntimeError(f"Synapse did not start:\n{log_path.read_text()}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def request(self, method, path, body=None, token=None):
        request = urllib.request.Request(
            f"{self.url}/_matrix/client/v3/{quote(path, safe='/?=&')}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {token}"} if token else {},
            method=method,
        )
        with _OPENER.open(request, timeout=120) as response:
            return json.load(response)

    def register_user(self, name):
        body = {"username": f"{name.lower()}.{next(self._user_numbers)}", "password": PASSWORD}
        result = self.request("POST", "register", body | {"auth": {"type": "m.login.dummy"}})
        return MatrixUser(self, name, result)

    def create_users(self, edges):
        """Register the users in `edges`, as in "a-b b-c", with a direct chat for each edge."""
        pairs = [edge.split("-") for edge in edges.split()]
        names = sorted({name for pair in pairs for name in pair})
        users = {name: self.register_user(name) for name in names}
        for first, second in pairs:
            users[first].create_chat(users[second])
        return list(users.values())


class MatrixUser:
    """A user's first device, which stands for their usual Matrix client."""

    def __init__(self, synapse, name, registration):
        self.synapse, self.name, self.chats = synapse, name, {}
        self.user_id, self.device_id = registration["user_id"], registration["device_id"]
        self.access_token = registration["access_token"]

    def request(self, method, path, body=None):
        return self.synapse.request(method, path, body, self.access_token)

    def set_account_data(self, event_type, content):
        self.request("PUT", f"user/{self.user_id}/account_data/{event_type}", content)

    def create_chat(self, other, *, is_joined=True):
        body = {"is_direct": True, "invite": [other.user_id]}
        room_id = self.request("POST", "createRoom", body)["room_id"]
        for user, contact in ((self, other), (other, self)):
            user.chats[contact.user_id] = [room_id]
            user.set_account_data("m.direct", user.chats)
        if is_joined:
            other.set_membership(self, "join")

    def set_membership(self, other, action):
        self.request("POST", f"rooms/{self.chats[other.user_id][0]}/{action}", {})

    def set_ignored(self, *others):
        ignored = {other.user_id: {} for other in others}
        self.set_account_data("m.ignored_user_list", {"ignored_users": ignored})

    def list_device_names(self):
        return [each["display_name"] for each in self.request("GET", "devices")["devices"]]
