"""An RTSP camera on loopback that only ever refuses, and counts the logins that it sees."""

import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer

_SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 26\r\na=control:track\r\n"


class RefusingRtspCamera(ThreadingTCPServer):
    """Answers `method` with `status`. `logins` lists the Authorization headers."""

    daemon_threads = True

    def __init__(self, method, status, challenge='Digest realm="camera", nonce="1"'):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.method, self.status, self.challenge, self.logins = method, status, challenge, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, path, login=""):
        return f"rtsp://{login and login + '@'}127.0.0.1:{self.server_address[1]}/{path}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    def handle(self):
        while method := self.rfile.readline().decode().partition(" ")[0]:
            headers = dict(line.split(": ", 1) for line in iter(lambda: self.rfile.readline().decode().strip(), ""))
            refuse, login = method == self.server.method, headers.get("Authorization")
            self.server.logins += [login] if login else []
            status = (self.server.status if login or self.server.status != 403 else 401) if refuse else 200
            body = _SDP if (method, status) == ("DESCRIBE", 200) else ""
            lines = [f"RTSP/1.0 {status} Status", f"CSeq: {headers['CSeq']}", f"Content-Length: {len(body)}"]
            lines += [f"WWW-Authenticate: {self.server.challenge}"] * (status == 401)
            lines += ["Transport: RTP/AVP/TCP;interleaved=0-1", "Session: 1"] * (method == "SETUP" and not refuse)
            self.wfile.write("\r\n".join([*lines, "", body]).encode())
