"""Which certificates are trusted, and that no proxy is used."""

import socket
import subprocess
import time
from contextlib import suppress

import pytest

from footage import scene, write_video
from http_camera import HttpCamera
from oddframe import core
from oddframe.pipeline.live import tls
from streaming import Publisher, free_port

FOR_LOOPBACK = "-addext subjectAltName=IP:127.0.0.1"


@pytest.fixture
def certify(program, tmp_path):
    """A file with a key and its certificate. Authorities have no key usage, as home-made ones often lack it."""
    program("openssl", "openssl")

    def make(name, subject, more="", *, key="ec -pkeyopt ec_paramgen_curve:P-256", by=None):
        pem = tmp_path / f"{name}.pem"
        more += f" -CA {by} -addext basicConstraints=CA:FALSE" if by else ""
        words = f"openssl req -x509 -nodes -newkey {key} -keyout {pem} -out {pem} {more} -subj".split()
        subprocess.run([*words, subject], check=True, capture_output=True)
        return pem

    return make


@pytest.fixture
def first_line(detector, until):
    def watch_until(kind, url, **options):
        with detector.watch(core.Camera(url, timeout_s=100, **options)) as watch:
            (line,) = until(watch, kind)
        return line

    return watch_until


@pytest.fixture
def alarm(coded):
    return coded(("alarm", 4))


@pytest.mark.parametrize(
    ("subject", "options"),
    [
        ("/CN=camera", {"more": FOR_LOOPBACK}),
        ("/CN=127.0.0.1", {}),
        ("/CN=IP Camera", {"key": "rsa:1024", "more": "-sha1"}),
        ("/O=nameless", {}),
    ],
)
def test_a_camera_s_own_certificate_is_trusted_whatever_it_says(certify, first_line, alarm, subject, options):
    pem = certify("camera", subject, **options)
    with HttpCamera(certificate=pem, password="p@ss") as server:
        url = server.serve("/a?b=c", alarm, login="admin:p@ss")
        assert "is not trusted" in first_line("gap_start", url)["reason"]
        assert not server.requests
        assert first_line("event_start", url, ca_file=pem)
        assert first_line("event_start", url, verify=False)
        assert server.hosts == {f"127.0.0.1:{server.server_port}"}


def test_an_expired_certificate_is_trusted_only_as_a_pin(certify, first_line, alarm, tmp_path):
    authority = certify("authority", "/CN=site")
    pem = certify("camera", "/CN=camera", FOR_LOOPBACK)
    signing = f"openssl x509 -in {pem} -CA {authority} -days 0 -clrext -extfile /dev/stdin -out {tmp_path / 'old.pem'}"
    subprocess.run(signing.split(), input=b"subjectAltName=IP:127.0.0.1", check=True, capture_output=True)
    time.sleep(1)  # OpenSSL makes no certificate that has expired already
    pem.write_text((tmp_path / "old.pem").read_text() + pem.read_text().partition("-----BEGIN CERTIFICATE")[0])
    with HttpCamera(certificate=pem) as server:
        url = server.serve("/a", alarm)
        assert "has expired" in first_line("gap_start", url, ca_file=authority)["reason"]
        assert first_line("event_start", url, ca_file=tmp_path / "old.pem")


def test_a_home_made_authority_vouches_only_for_the_name_that_it_signed(certify, first_line, alarm):
    authority = certify("authority", "/CN=site")
    with HttpCamera(certificate=certify("gate", "/CN=gate", FOR_LOOPBACK, by=authority)) as server:
        assert first_line("event_start", server.serve("/a", alarm), ca_file=authority)
        moved = server.serve("/b", (302, {"Location": "/a"}))
        assert "or redirected" in first_line("gap_start", moved, ca_file=authority)["reason"]
    with HttpCamera(certificate=certify("yard", "/CN=yard", by=authority)) as server:
        assert "mismatch" in first_line("gap_start", server.serve("/a", alarm), ca_file=authority)["reason"]
        assert not server.requests


def test_another_certificate_of_the_same_name_is_sent_nothing(certify, first_line, alarm):
    pinned, other = certify("pinned", "/CN=camera"), certify("other", "/CN=camera")
    with HttpCamera(certificate=other) as server:
        url = server.serve("/a?pwd=secret", alarm)
        assert f"is not in {pinned}" in first_line("gap_start", url, ca_file=pinned)["reason"]
        # As when it is swapped after the first look.
        with tls.tunnel(core.Camera(url), b"the pinned certificate") as entrance:
            host, port = entrance.split(":")
            with socket.create_connection((host, int(port))) as near, suppress(ConnectionError):
                near.sendall(b"GET /a HTTP/1.0\r\n\r\n")
                assert not near.recv(1)
        assert not server.requests


def test_a_port_without_tls_is_not_blamed_on_a_certificate(first_line, http):
    url = http.serve("/a").replace("http", "https")
    assert "is https:// right for this port?" in first_line("gap_start", url)["reason"]


def test_no_scheme_goes_through_a_proxy(certify, first_line, mediamtx, http, alarm, tmp_path, monkeypatch):
    authority, port = certify("authority", "/CN=site"), free_port()
    pem = certify("camera", "/CN=camera", FOR_LOOPBACK, by=authority)
    footage = write_video(tmp_path / "alarm.mp4", scene(("alarm", 2)), g=5, bf=0)
    with (
        socket.create_server(("127.0.0.1", 0)) as proxy,
        HttpCamera(certificate=pem) as https,
        mediamtx(password="pw", settings=encrypted(pem, port)) as server,
        Publisher(footage, server.url("a"), speed=2),
    ):
        for name in ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "example.org")
        urls = [http.serve("/a", alarm), https.serve("/a", alarm), server.url("a", "admin:pw")]
        for url in [*urls, f"rtsps://admin:pw@127.0.0.1:{port}/a"]:
            assert first_line("event_start", url, ca_file=authority)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


@pytest.mark.parametrize("method", ["basic", "digest"])
def test_rtsps_with_a_camera_s_own_certificate(certify, first_line, mediamtx, tmp_path, method):
    pem, port = certify("camera", "/CN=192.0.2.10"), free_port()
    footage = write_video(tmp_path / "alarm.mp4", scene(("alarm", 2)), g=5, bf=0)
    settings = encrypted(pem, port) | {"rtspAuthMethods": [method]}
    with mediamtx(password="pw", settings=settings) as server, Publisher(footage, server.url("a"), speed=2):
        url = f"rtsps://admin:pw@127.0.0.1:{port}/a"
        assert "is not trusted" in first_line("gap_start", url)["reason"]
        assert first_line("event_start", url, ca_file=pem, transport="udp")
        assert "refused" in first_line("gap_start", url.replace("pw", "wrong"), ca_file=pem)["reason"]


def encrypted(pem, port):
    files = {"rtspServerKey": str(pem), "rtspServerCert": str(pem)}
    return {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{port}"} | files
