"""A real HTTP server and a real broker on loopback, which can be killed and started again on the same port."""

import json
import os
import pwd
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client


def _until(condition):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def _program(name):
    if not (found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("ODDFRAME_NO_SKIPS") else pytest.skip)(f"needs {name}: apt install {name}")
    return found


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def until():
    return _until


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("ODDFRAME_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """For 127.0.0.1, with its key in the same file."""
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path]
    subprocess.run([_program("openssl"), *command.split(), *options], check=True, capture_output=True)
    return path


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """As `man mosquitto-tls` makes one. Each `NAME.pem` has a server's chain and key."""
    folder = tmp_path_factory.mktemp("authority")

    def openssl(command):
        subprocess.run([_program("openssl"), *command.split()], check=True, capture_output=True, cwd=folder)

    for name in ("ca", "stranger"):
        openssl(f"req -new -x509 -days 9 -extensions v3_ca -keyout {name}.key -out {name}.crt -nodes -subj /CN={name}")
    for name, host, signer in [
        ("server", "localhost", "ca"),
        ("misnamed", "other", "ca"),
        ("foreign", "localhost", "stranger"),
        ("forged", "localhost", "misnamed"),  # which is no authority
    ]:
        openssl(f"genrsa -out {name}.key 2048")
        openssl(f"req -out {name}.csr -key {name}.key -new -subj /CN={host}")
        openssl(f"x509 -req -in {name}.csr -CA {signer}.crt -CAkey {signer}.key -CAcreateserial -out {name}.crt")
        parts = [f"{name}.crt", f"{signer}.crt", f"{name}.key"]
        (folder / f"{name}.pem").write_text("".join((folder / part).read_text() for part in parts))
    return folder


class Hook:
    """`answer` gives the status for a message, or None to hang up. `taken` are those that got 200."""

    def __init__(self):
        self.port, self.requests, self.taken, self._server = _free_port(), [], [], None
        self.url, self.answer = f"http://127.0.0.1:{self.port}/alerts", lambda message: 200

    def start(self, certificate=None):
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.requests.append((self.path, self.headers, message))
                status = hook.answer(message)
                hook.taken += [message] if status == 200 else []
                if status is None:
                    return
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Location", "/elsewhere")
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def kill(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()


class Broker:
    """`taken` is what a subscriber to site/alerts got. Clients are let in at `port` only once it has subscribed."""

    def __init__(self, folder):
        self.port, self.taken, self._folder, self._process = _free_port(), [], folder, None
        self.url = f"mqtt://user:right%2F@127.0.0.1:{self.port}/site/alerts"

    def start(self, certificate=None, *settings):
        own_port, passwords, rights = _free_port(), self._folder / "passwords", self._folder / "rights"
        passwords.write_text("")
        passwords.chmod(0o600)
        rights.write_text("topic read #\nuser user\ntopic write site/alerts\n")
        lines = [f"user {pwd.getpwuid(os.getuid()).pw_name}", "allow_anonymous true", *settings]
        lines += [f"password_file {passwords}", f"acl_file {rights}", f"listener {own_port} 127.0.0.1"]
        lines += [f"listener {self.port} 127.0.0.1"]
        lines += [f"certfile {certificate}", f"keyfile {certificate}"] if certificate else []
        (config := self._folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen([_program("mosquitto"), "-c", config], stderr=subprocess.DEVNULL)
        subscribed, self._subscriber = threading.Event(), Client(CallbackAPIVersion.VERSION2)
        self._subscriber.on_subscribe = lambda *_: subscribed.set()
        self._subscriber.on_message = lambda _, __, it: self.taken.append(json.loads(it.payload) | {"qos": it.qos})

        def connected():
            with suppress(OSError):
                return not self._subscriber.connect("127.0.0.1", own_port)

        _until(connected)
        self._subscriber.subscribe("site/alerts", qos=1)
        self._subscriber.loop_start()
        _until(subscribed.is_set)
        subprocess.run([_program("mosquitto_passwd"), "-b", passwords, "user", "right/"], check=True)
        self._process.send_signal(signal.SIGHUP)

    def kill(self):
        if self._process:
            self._subscriber.disconnect()
            self._subscriber.loop_stop()
            self._process.kill()
            self._process.wait()


@pytest.fixture
def webhook():
    yield (hook := Hook())
    hook.kill()


@pytest.fixture
def other_webhook():
    yield (hook := Hook())
    hook.kill()


@pytest.fixture
def mqtt(tmp_path):
    yield (broker := Broker(tmp_path))
    broker.kill()
