"""A camera on loopback that serves whatever a test gives it over HTTP."""

import base64
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHALLENGE = 401, {"WWW-Authenticate": 'Basic realm="camera"'}


class HttpCamera(ThreadingHTTPServer):
    """`replies[path]` lists the answers to successive requests, of which the last repeats. Any other path is a 404.

    An answer is a status, a status and headers, bytes after which it hangs up, or a function that gives chunks.
    With a `password`, it asks for a login, and `failed_logins` lists the paths for which it got a wrong one.
    """

    request_queue_size = 64

    def __init__(self, *, certificate=None, password=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.requests, self.closing = {}, [], threading.Event()
        self.password, self.failed_logins, self.hosts, self.content_type = password, [], set(), None
        self._scheme = "https" if certificate else "http"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_ciphers("DEFAULT:@SECLEVEL=0")  # old cameras have short keys
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def serve(self, path, *replies, login=""):
        self.replies[path] = list(replies)
        return f"{self._scheme}://{login and login + '@'}127.0.0.1:{self.server_port}{path}"

    def then_stall(self, data):
        def chunks():
            yield data
            self.closing.wait()

        return chunks

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):  # a client that only looks at the certificate
            super().handle()

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.hosts.add(self.headers["Host"])
        replies = self.server.replies.get(self.path, [404]) if self._is_logged_in() else [CHALLENGE]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        status, headers = (reply, {}) if isinstance(reply, int) else reply if isinstance(reply, tuple) else (200, {})
        with suppress(OSError):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            if self.server.content_type:
                self.send_header("Content-Type", self.server.content_type)
            self.end_headers()
            for chunk in reply() if callable(reply) else [reply] if isinstance(reply, bytes) else []:
                self.wfile.write(chunk)

    def _is_logged_in(self):
        login = base64.b64decode(self.headers.get("Authorization", "").partition("Basic ")[2]).decode()
        right = self.server.password in (None, login.partition(":")[2])
        if login and not right:
            self.server.failed_logins.append(self.path)
        return right

    def log_message(self, *_):
        pass
