import random
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddframe import core


@pytest.mark.parametrize(
    ("text", "shown", "secret"),
    [
        ("rtsp://admin:hunter2@10.0.0.5:554/ch1", "rtsp://***@10.0.0.5:554/ch1", "hunter2"),
        ("rtsp://admin:p@ss/w#rd?@10.0.0.5/ch1", "rtsp://***@10.0.0.5/ch1", "p@ss/w#rd?"),
        ("rtsp://admin:hun/ter@cam.local/ch1", "rtsp://***@cam.local/ch1", "hun/ter"),
        ("rtsp://admin:123/456@10.0.0.5/ch1", "rtsp://***@10.0.0.5/ch1", "admin:123/456"),
        ("http://relay/v?src=rtsp://admin:hunter2@cam/1", "http://relay/v?src=***", "rtsp://admin:hunter2@cam/1"),
        ("rtsp://relay/rtsp://admin:hunter2@cam/1", "rtsp://relay/***@cam/1", "rtsp://admin:hunter2"),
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
    [
        "rtsp://10.0.0.5/cam/realmonitor?channel=1&subtype=0",
        "rtsp://cam/h264Preview_01_main",
        "/dev/v4l/by-path/usb-0:1",
    ],
)
def test_an_address_with_no_secret_is_left_alone(text):
    assert str(core.Url(text)) == core.Url(text).secret == text


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://admin:Zq@127.0.0.1:1#Zq@127.0.0.1:2/s",
        "rtsp://admin:Zq@127.0.0.1:1/Zq@127.0.0.1:2/s",
        "rtsp://admin:Zq@127.0.0.1:1?Zq=Zq@127.0.0.1:2/s",
        "rtsp://admin:Zq@Zq/Zq@cam.local/s",
        "rtsp://admin:123/Zq@cam/s",
        "rtsp://site/admin:Zq@cam/s",
        "rtsp://admin:Zq/Zq@10.0.0.5/live@main",
        "http://me:Zq@relay/v?src=rtsp://admin:Zq@10.0.0.5/s",
        "mqtt://me:Zq@broker.lan/to/bob@example.org",
        "${CAM}",
        "rtsp://${REST}",
    ],
)
def test_an_address_with_two_readings_is_refused(text, monkeypatch):
    monkeypatch.setenv("REST", "admin:Zq@127.0.0.1:1#Zq@127.0.0.1:2/s")
    monkeypatch.setenv("CAM", "rtsp://admin:Zq@127.0.0.1:1#Zq@127.0.0.1:2/s")
    with pytest.raises(core.ConfigError, match=r"two ways.*write @ as %40") as caught:
        core.Url(text)
    assert "Zq" not in str(caught.value)


@pytest.mark.parametrize("host", ["10.0.0.5", "cam.local:554", "nvr", "[::1]:554"])
@pytest.mark.parametrize(
    "password",
    ["Admin@123", "Admin@123#", "P@ss#1", "P@ssw0rd!", "12345#", "123456/7", "a/b", "why?", "x@1?", "a:b@c", "${a", ""],
)
def test_passwords_as_people_type_them_have_one_reading(host, password):
    url = core.Url(f"rtsp://admin:{password}@{host}/s?channel=1")
    parts = urlsplit(url.secret)
    assert (unquote(parts.password), parts.netloc.split("@")[1], parts.path) == (password, host, "/s")
    assert str(url) == f"rtsp://***@{host}/s?channel=1"


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com/to/bob@example.org",
        "https://example.com/webhookb2/a1@b2/IncomingWebhook",
        "https://me:pw@example.com/in?from=bob@example.org",
        "http://example.com:88/v.cgi?user=admin&pwd=P@ss",
        "https://me:pw%40a.b%2Fc@example.com/to/bob%40example.org",
    ],
)
def test_an_at_sign_after_the_host_is_left_there(text):
    assert (core.Url(text).secret, core.Url(text).host) == (text, "example.com")


PIECES = st.sampled_from(
    [*"@@@::/?#=&%[]\\ é", "admin", "a", "ss", "123", "70000", "cam.local", "10.0.0.5", "[::1]", ":1", ":2", "?pwd="]
)
NOISE = st.lists(PIECES, max_size=7).map("".join)


@settings(max_examples=1500)
@given(NOISE, st.sampled_from(["cam.local", "nvr:81", "10.0.0.6:554", "[::2]"]), NOISE)
def test_the_host_that_is_shown_is_the_host_that_is_called(login, host, path):
    """FFmpeg and `urlsplit` both take the host from after the last "@" that precedes the first "/", "?" or "#"."""
    try:
        url = core.Url(f"rtsp://admin:{login}@{host}/{path}")
    except core.ConfigError:
        return
    called, shown = urlsplit(url.secret), urlsplit(str(url))
    assert (url.host, url.port) == (called.hostname, called.port) == (shown.hostname, shown.port)
    assert called.netloc.count("@") <= 1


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
    monkeypatch.setenv("REST", "admin:hun#ter@cam:81/1")
    url = core.Url("rtsp://${REST}")
    assert (url.host, url.port, url.secret) == ("cam", 81, "rtsp://admin:hun%23ter@cam:81/1")
    monkeypatch.setenv("PW", "a@10.0.0.9/b")
    assert core.Url("http://me:${PW}@cam/v?pwd=${PW}").host == "cam"


@pytest.mark.parametrize("host", ["fe80::1%eth0", "fe80::1%br-lan", "fe80::1%25eth0.10"])
def test_a_link_local_host_may_name_any_interface(host):
    url = core.Url(f"rtsp://admin:hunter2@[{host}]:554/1")
    assert (url.host, url.port, str(url)) == (host, 554, f"rtsp://***@[{host}]:554/1")


def test_a_missing_variable_is_named(monkeypatch):
    monkeypatch.delenv("HOST", raising=False)
    with pytest.raises(core.ConfigError, match=r"rtsp://\*\*\*@\$\{HOST\}/1 needs the environment variable HOST"):
        core.Url("rtsp://admin:hunter2@${HOST}/1")
