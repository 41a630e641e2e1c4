import random
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest

from oddframe import core


@pytest.mark.parametrize(
    ("text", "shown", "secret"),
    [
        ("rtsp://admin:hunter2@10.0.0.5:554/ch1", "rtsp://***@10.0.0.5:554/ch1", "hunter2"),
        ("rtsp://admin:p@ss/w#rd?@10.0.0.5/ch1", "rtsp://***@10.0.0.5/ch1", "p@ss/w#rd?"),
        ("rtsp://admin:hun/ter@cam.local/ch1", "rtsp://***@cam.local/ch1", "hun/ter"),
        ("rtsp://admin:123/456@cam/ch1", "rtsp://***@cam/ch1", "admin:123/456"),
        ("rtsp://admin:p%40ssword@[::1]:554/ch1", "rtsp://***@[::1]:554/ch1", "p@ssword"),
        ("admin:hunter2@10.0.0.5/ch1", "***@10.0.0.5/ch1", "hunter2"),
        ("rtsp:/admin:hunter2@10.0.0.5/ch1", "***@10.0.0.5/ch1", "/admin:hunter2"),
        ("rtsp://admin:hunter2", "rtsp://admin:***", "hunter2"),
        ("https://t0ken@example.com/in", "https://***@example.com/in", "t0ken"),
        (
            "http://cam:88/v.cgi?user=admin&pwd=a&b@c&channel=2",
            "http://cam:88/v.cgi?user=admin&pwd=***&channel=2",
            "a&b@c",
        ),
        ("http://cam/v?loginpas=123&x=opaque", "http://cam/v?loginpas=***&x=***", "opaque"),
        ("rtsp://cam/user=admin&password=tlJw&channel=1", "rtsp://cam/user=admin&password=***&channel=1", "tlJw"),
        ("rtsp://cam/user=admin_password=a_bc_channel=1", "rtsp://cam/user=admin_password=***_channel=1", "a_bc"),
        (
            "https://example.com/services/T1/x7Kq0aPzLm3vB9nRt2",
            "https://example.com/services/T1/***",
            "x7Kq0aPzLm3vB9nRt2",
        ),
        ("http://home:8123/api/webhook/front-door", "http://home:8123/api/webhook/***", "front-door"),
    ],
)
def test_secrets_are_hidden_wherever_they_are_carried(text, shown, secret):
    url = core.Url(text)
    assert (str(url), repr(url)) == (shown, f"Url({shown!r})")
    assert url.scrubbed(f"cannot open '{url.secret}' with {secret}") == f"cannot open '{shown}' with ***"


@pytest.mark.parametrize(
    "text",
    ["rtsp://10.0.0.5/cam/realmonitor?channel=1&subtype=0", "rtsp://cam/h264Preview_01_main", "/dev/video0"],
)
def test_an_address_with_no_secret_is_left_alone(text):
    assert str(core.Url(text)) == core.Url(text).secret == text


def test_a_valid_url_is_never_sent_to_another_host():
    assert urlsplit(core.Url("https://me:pw@example.com/to/bob@example.org").secret).hostname == "example.com"


def test_any_password_arrives_whole_and_is_never_shown(monkeypatch):
    rng = random.Random(0)
    for _ in range(300):
        password = "Zq" + "".join(rng.choices("@:/#?&=%+ ;[]$'\"\\éa1", k=rng.randint(1, 8))) + "Zq"
        monkeypatch.setenv("PW", password)
        url = core.Url("http://admin:${PW}@10.0.0.5/a?pwd=${PW}&channel=1")
        parts = urlsplit(url.secret)
        assert (parts.hostname, unquote(parts.password)) == ("10.0.0.5", password)
        assert parse_qs(parts.query) == {"pwd": [password], "channel": ["1"]}
        typed = core.Url(f"rtsp://admin:{password}@10.0.0.5/a")
        assert unquote(urlsplit(typed.secret).password) == unquote(password)
        for each in (url, typed):
            assert "Zq" not in each.scrubbed(f"{each} {each.secret} {password!r} {quote(password, '')}")


def test_a_variable_may_hold_the_login_or_the_whole_url(monkeypatch):
    monkeypatch.setenv("LOGIN", "admin:a/b")
    monkeypatch.setenv("CAM", "RTSP://admin:hun#ter@cam/1\n")
    assert core.Url("rtsp://${LOGIN}@cam/1").secret == "rtsp://admin:a%2Fb@cam/1"
    url = core.Url("${CAM}")
    assert (str(url), url.scheme, url.secret) == ("${CAM}", "rtsp", "RTSP://admin:hun%23ter@cam/1")
    assert url.scrubbed("hun#ter is wrong") == "*** is wrong"


def test_a_missing_variable_is_named(monkeypatch):
    monkeypatch.delenv("HOST", raising=False)
    with pytest.raises(core.ConfigError, match=r"rtsp://\*\*\*@\$\{HOST\}/1 needs the environment variable HOST"):
        core.Url("rtsp://admin:hunter2@${HOST}/1")
