"""Trusting a camera's certificate: by an authority, which FFmpeg checks, or by being the very one in `ca_file`.

A camera's own certificate seldom has a name that FFmpeg accepts, and may have expired. FFmpeg cannot compare
certificates, so for such a camera Python makes the connection, and FFmpeg reaches it through a tunnel on loopback.
"""

import os
import re
import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from oddframe.pipeline.live.cameras import Camera
from oddframe.types.errors import VideoError

_PORTS = {"rtsps": 322, "https": 443}
_HANDSHAKE_S = 15.0
_CHUNK_BYTES = 2**16


def ffmpeg_options(camera: Camera) -> dict[str, str]:
    # The TLS library that comes with PyAV looks for authorities only where its builder's system kept them.
    authorities = _authorities(camera)
    return {"tls_verify": str(int(camera.verify)), **({"ca_file": authorities} if authorities else {})}


def exempt_from_proxy(camera: Camera) -> None:
    """For `rtsps`, FFmpeg has no option against `http_proxy`, and heeds only this variable."""
    exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if camera.url.scheme == "rtsps" and os.environ.get("http_proxy"):
        hosts = dict.fromkeys(filter(None, [*exempt.split(","), camera.url.host]))
        os.environ["no_proxy"] = "*" if exempt == "*" else ",".join(hosts)


def pinned_certificate(camera: Camera) -> bytes | None:
    """For after FFmpeg has failed, which it does without saying why. This sends nothing but handshakes.

    Gives the camera's certificate if `ca_file` holds it, and otherwise raises if TLS was the trouble.
    """
    try:
        with _connected(camera, verify=False) as connection:
            certificate = connection.getpeercert(binary_form=True)
        if not camera.verify:
            return None
        if certificate in _certificates(camera):
            return certificate
        _connected(camera, verify=True).close()
    except ssl.SSLCertVerificationError as error:
        why = error.verify_message.rstrip(".")
        if camera.ca_file:
            raise VideoError(
                f"the camera's certificate is not in {camera.ca_file}, and no authority there vouches for it ({why})"
            ) from None
        raise VideoError(
            f"the camera's certificate is not trusted ({why}); give that certificate, or its authority's, as ca_file"
        ) from None
    except (ssl.SSLError, ConnectionResetError) as error:
        why = (getattr(error, "reason", None) or "it hung up").lower().replace("_", " ")
        raise VideoError(
            f"the camera did not agree to TLS ({why}); is {camera.url.scheme}:// right for this port?"
        ) from None
    return None


@contextmanager
def tunnel(camera: Camera, certificate: bytes) -> Iterator[str]:
    """A host and port that lead to the camera, if it still has that certificate. Connections outlast the block."""

    class Carrier(BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError), _connected(camera, verify=False) as far:
                if far.getpeercert(binary_form=True) == certificate:
                    _carry(self.request, far)

    with ThreadingTCPServer(("127.0.0.1", 0), Carrier) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], name="oddframe-tunnel", daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def _carry(near: socket.socket, far: ssl.SSLSocket) -> None:
    """Both ways on one thread, since a TLS socket cannot be shared. A read takes a whole record, so none lingers."""
    with selectors.DefaultSelector() as selector:
        selector.register(near, selectors.EVENT_READ, (near, far))
        selector.register(far, selectors.EVENT_READ, (far, near))
        while True:
            for key, _ in selector.select():
                source, destination = key.data
                source.setblocking(False)  # what has come may be half a record, or no data at all
                destination.settimeout(_HANDSHAKE_S)
                with suppress(ssl.SSLWantReadError):
                    if not (data := source.recv(_CHUNK_BYTES)):
                        return
                    destination.sendall(data)


def _connected(camera: Camera, *, verify: bool) -> ssl.SSLSocket:
    """As lenient with old versions, short keys and home-made authorities as FFmpeg is."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.set_ciphers(f"DEFAULT:@SECLEVEL={int(verify)}")
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authorities := _authorities(camera):
        context.load_verify_locations(authorities)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    else:
        context.load_default_certs()
    url = camera.url
    with socket.create_connection((url.host, url.port or _PORTS[url.scheme]), _HANDSHAKE_S) as plain:
        return context.wrap_socket(plain, server_hostname=url.host)


def _authorities(camera: Camera) -> str | None:
    return str(camera.ca_file) if camera.ca_file else ssl.get_default_verify_paths().cafile


def _certificates(camera: Camera) -> list[bytes]:
    text = camera.ca_file.read_text("latin-1") if camera.ca_file else ""
    return list(map(ssl.PEM_cert_to_DER_cert, re.findall(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", text, re.DOTALL)))
