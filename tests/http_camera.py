"""A camera on loopback that serves whatever a test gives it over HTTP."""

import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class HttpCamera(ThreadingHTTPServer):
    """`replies[path]` lists the answers to successive requests, of which the last repeats. Any other path is a 404.

    An answer is a status, a status and headers, bytes after which it hangs up, or a function that gives chunks.
    """

    def __init__(self, *, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.requests, self.closing = {}, [], threading.Event()
        self._scheme = "https" if certificate else "http"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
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
    def do_GET(self):
        self.server.requests.append(self.path)
        replies = self.server.replies.get(self.path, [404])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        status, headers = (reply, {}) if isinstance(reply, int) else reply if isinstance(reply, tuple) else (200, {})
        with suppress(OSError):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            for chunk in reply() if callable(reply) else [reply] if isinstance(reply, bytes) else []:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass
