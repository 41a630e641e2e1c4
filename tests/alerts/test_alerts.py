import base64
import errno
import hashlib
import json
import logging
import os
import socketserver
import stat
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest

from disks import files_of_at_most
from oddframe import core
from sources import source_of, tell

GATE = source_of("gate")


@pytest.fixture(params=["webhook", "mqtt"])
def either(request):
    return request.param, request.getfixturevalue(request.param)


def open_sink(name, **options):
    """With short pauses between tries."""
    return core.open_sink(name, **{"retry_s": 0.01, "longest_retry_s": 0.05, "repeat_s": 0.01} | options)


def send(sink, *numbers, label="alarm"):
    for number in numbers:
        tell(sink, GATE, number, number + 1, label=label)


def numbers(receiver):
    """With repeats dropped, as a receiver would."""
    return list({message["id"]: message["start_s"] for message in receiver.taken}.values())


def queued(state):
    return list(state.glob("alerts/*/*.json"))


def test_a_scan_sends_each_events_start_and_end_with_its_clip(either, oddframe, toy_model, recording, tmp_path, until):
    name, receiver = either
    receiver.start()
    options = [f"--{name}", receiver.url, "--set", f"{name}.wait_s=60", "--clips", tmp_path / "clips"]
    assert oddframe("scan", recording, "--model", toy_model, *options).exit_code == 0
    until(lambda: len(receiver.taken) == 2)
    start, end = receiver.taken
    assert (start["type"], end["type"], end["label"], end.get("qos", 1)) == ("event_start", "event_end", "alarm", 1)
    assert start["id"] != end["id"]
    assert Path(end["clip"]).exists()


def test_alerts_wait_in_order_while_the_receiver_is_dead(either, state, until):
    name, receiver = either
    with open_sink(name, to=receiver.url) as sink:
        for first in (0, 3):
            send(sink, first, first + 1, first + 2)
            assert len(queued(state)) == 3
            receiver.start()
            until(lambda: not queued(state) and len(numbers(receiver)) == first + 3)  # noqa: B023
            receiver.kill()
    assert numbers(receiver) == list(range(6))


def test_alerts_survive_a_kill_and_a_damaged_one_costs_only_itself(either, state, until, caplog, pytestconfig):
    name, receiver = either
    program = f"""
import os, sources
sink = sources.core.open_sink({name!r}, to={receiver.url!r})
for number in range(4):
    sources.tell(sink, sources.source_of(), number, 9)
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=pytestconfig.rootpath / "tests").returncode == -9
    sorted(queued(state))[1].write_bytes(bytes(9))
    receiver.start()
    with open_sink(name, to=receiver.url) as sink:
        send(sink, 4)
        until(lambda: 4 in numbers(receiver))
    assert (numbers(receiver), "damaged on disk" in caplog.text, sink.lost) == ([0, 2, 3, 4], True, 1)


def test_tls_is_verified(either, certificate, until, caplog):
    name, receiver = either
    receiver.start(certificate)
    url = receiver.url.replace("://", "s://")
    with open_sink(name, to=url, wait_s=0) as sink:
        send(sink, 0)
        until(lambda: "certificate verify failed" in caplog.text)
    assert not receiver.taken
    with open_sink(name, to=url, ca_file=certificate):
        until(lambda: numbers(receiver) == [0])


@pytest.mark.parametrize("server", ["server", "misnamed", "foreign", "forged"])
def test_an_authority_made_by_mosquittos_manual_is_trusted_for_its_own(server, either, authority, until, caplog):
    name, receiver = either
    receiver.start(authority / f"{server}.pem")
    url = receiver.url.replace("://", "s://").replace("127.0.0.1", "localhost")
    with open_sink(name, to=url, ca_file=authority / "ca.crt", wait_s=0) as sink:
        send(sink, 0)
        until(lambda: receiver.taken or "certificate verify failed" in caplog.text)
    assert numbers(receiver) == ([0] if server == "server" else [])


def test_every_destination_gets_every_alert(oddframe, toy_model, recording, webhook, other_webhook, mqtt, state, until):
    webhook.start()
    mqtt.start()
    urls = ["--webhook", other_webhook.url, *2 * ["--webhook", webhook.url], "--mqtt", mqtt.url]
    waits = ["--set", "webhook.wait_s=60", "--set", "webhook.1.wait_s=0", "--set", "mqtt.wait_s=60"]
    assert oddframe("scan", recording, "--model", toy_model, *urls, *waits).exit_code == 0
    assert (len(webhook.requests), len(queued(state))) == (2, 2)
    other_webhook.start()
    with open_sink("webhook", to=other_webhook.url):
        until(lambda: len(other_webhook.taken) == len(mqtt.taken) == 2)


def test_two_passwords_cannot_share_a_queue(webhook):
    one, other = (webhook.url.replace("://", f"://me:{password}@") for password in ("hunter2", "hunter3"))
    with open_sink("webhook", to=one), pytest.raises(core.ConfigError, match="different passwords"):
        open_sink("webhook", to=other)


def sent(webhook):
    return [message["start_s"] for _, _, message in webhook.requests]


def test_a_receiver_that_answers_late_gets_every_alert_once(webhook, state, until):
    release = threading.Event()
    webhook.answer = lambda _: release.wait(60) and 200
    webhook.start()
    with open_sink("webhook", to=webhook.url, timeout_s=0.2, late_timeouts=1000) as sink:
        send(sink, 0, 1, 2)
        until(lambda: len(webhook.requests) == 3)
        release.set()
        until(lambda: not queued(state))
    assert (sorted(sent(webhook)), list(state.rglob("*.sends"))) == ([0, 1, 2], [])


@pytest.mark.parametrize("silence", [lambda: time.sleep(2), lambda: None, lambda: 504], ids=["hangs", "closes", "504"])
def test_with_no_answers_repeats_are_bounded_and_nothing_is_lost(silence, webhook, state, until):
    webhook.answer = lambda _: silence()
    webhook.start()
    for last, requests in [(0, 2), (1, 4)]:  # a new run does not start the count again
        with open_sink("webhook", to=webhook.url, timeout_s=0.1, wait_s=0.2, most_sends=2) as sink:
            send(sink, last)
            until(lambda: len(webhook.requests) >= requests)  # noqa: B023
    assert (sent(webhook), len({message["id"] for _, _, message in webhook.requests})) == ([0, 0, 1, 1], 2)
    webhook.answer = lambda _: 200
    with open_sink("webhook", to=webhook.url, most_sends=2) as sink:
        send(sink, 2)
        until(lambda: not queued(state))
    assert numbers(webhook) == [2, 0, 1]


def test_an_outage_with_no_answers_ends_without_a_new_alert(webhook, state, until):
    webhook.answer = lambda _: 200 if len(webhook.requests) > 6 else None
    webhook.start()
    with open_sink("webhook", to=webhook.url) as sink:
        send(sink, 0, 1, 2)
        until(lambda: not queued(state))
    assert sorted(numbers(webhook)) == [0, 1, 2]


@pytest.mark.parametrize("status", [None, 502, 503, 504])
def test_one_alert_that_always_fails_holds_up_no_other(status, webhook, state, until):
    webhook.answer = lambda message: status if message["start_s"] == 0 else 200
    webhook.start()
    with open_sink("webhook", to=webhook.url, repeat_s=600) as sink:
        send(sink, 0)
        for number in range(1, 10):
            send(sink, number)
            until(lambda: number in numbers(webhook))  # noqa: B023
    assert len(list(state.rglob("*.json"))) == 1  # queued still, or set aside
    assert sent(webhook).count(0) <= 4 or status in (502, 503)  # which say that it was not taken


def test_a_broker_that_acknowledges_late_gets_every_alert_once(state, until):
    release = threading.Event()
    with (
        old_broker(lambda: release.wait(60)) as (url, taken),
        open_sink("mqtt", to=url, timeout_s=0.3, late_timeouts=1000) as sink,
    ):
        send(sink, 0, 1, 2)
        until(lambda: len(taken) == 3)
        release.set()
        until(lambda: not queued(state))
    assert taken == [0, 1, 2]


def test_with_a_full_disk_alerts_go_from_memory_after_those_on_disk(either, state, until):
    name, receiver = either
    with open_sink(name, to=receiver.url, wait_s=0) as sink:
        send(sink, 0)
    receiver.start()
    with files_of_at_most(0), open_sink(name, to=receiver.url, wait_s=60) as sink:
        send(sink, 1, 2, 3)
    until(lambda: len(numbers(receiver)) == 4)
    assert (numbers(receiver), sink.lost, queued(state)) == ([0, 1, 2, 3], 0, [])


def test_alerts_in_memory_move_to_the_disk_when_it_has_room(webhook, state, until):
    with open_sink("webhook", to=webhook.url, wait_s=0) as sink:
        with files_of_at_most(0):
            send(sink, 0, 1)
            assert not queued(state)
        until(lambda: len(queued(state)) == 2)
    assert [json.loads(path.read_text())["start_s"] for path in sorted(queued(state))] == [0, 1]


def test_a_read_only_queue_is_sent_once_and_new_alerts_after_it(webhook, state, until, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    with open_sink("webhook", to=webhook.url, wait_s=0) as sink:
        send(sink, 0, 1)
    webhook.start()
    with monkeypatch.context() as patch:
        for call in ("mkdir", "chmod", "unlink", "open"):
            patch.setattr(os, call, refuse)
        patch.setattr(core, "replacing", refuse)
        with open_sink("webhook", to=webhook.url, wait_s=60) as sink:
            send(sink, 2, 3)
    assert (sent(webhook), sink.lost) == ([0, 1, 2, 3], 0)


@pytest.mark.parametrize(("up", "status"), [(True, 0), (False, 1)])
def test_the_status_says_whether_a_full_disk_cost_alerts(up, status, oddframe, detector, toy_model, recording, webhook):
    detector.scan(recording)
    if up:
        webhook.start()
    options = ["--webhook", webhook.url, "--set", f"webhook.wait_s={60 * up}"]
    with files_of_at_most(0):
        result = oddframe("scan", recording, "--model", toy_model, *options)
    assert (result.exit_code, "2 alerts for" in result.stderr, len(webhook.taken)) == (status, not up, 2 * up)


def test_alerts_that_a_full_queue_drops_show_in_the_status(oddframe, toy_model, recording, webhook):
    options = ["--webhook", webhook.url, "--set", "webhook.most_queued=1", "--set", "webhook.wait_s=0"]
    assert oddframe("scan", recording, "--model", toy_model, *options).exit_code == 1


def test_a_queue_as_the_first_release_wrote_it(webhook, state, until):
    destination = json.dumps(["http", None, "127.0.0.1", webhook.port, "/alerts", ""])
    (folder := state / "alerts" / hashlib.sha256(destination.encode()).hexdigest()[:16]).mkdir(parents=True)
    (folder / "turn.lock").touch()
    messages = [{"id": str(number), "type": "event_start", "start_s": number} for number in range(3)]
    for number, message in enumerate(messages):
        (folder / f"0179900000000000000{number}-0a1b2c3d.json").write_text(json.dumps(message))
    webhook.start()
    with open_sink("webhook", to=webhook.url):
        until(lambda: not queued(state))
    assert webhook.taken == messages


def test_a_scan_with_no_room_for_clips_goes_on_and_says_so(oddframe, toy_model, recording, webhook, tmp_path):
    webhook.start()
    options = ["--clips", tmp_path / "clips", "--set", "clips.keep_free_mb=1e12", "--csv", tmp_path / "a.csv"]
    options += ["--webhook", webhook.url, "--set", "webhook.wait_s=60"]
    result = oddframe("scan", recording, recording, "--model", toy_model, *options)
    assert (result.exit_code, "2 clips could not be saved" in result.stderr) == (1, True)
    kinds = [message["type"] for message in webhook.taken]
    assert kinds == ["event_start", "fault_start", "event_end", "event_start", "event_end"]
    assert "nearly full" in webhook.taken[-1]["clip_error"]
    assert (tmp_path / "a.csv").read_text().count(",event,") == 2


def test_the_queue_is_bounded_private_and_its_destinations_own(webhook, state, until, caplog):
    with open_sink("webhook", to=f"{webhook.url}?token=other", wait_s=0) as sink:
        send(sink, 99)
    with open_sink("webhook", to=webhook.url, most_queued=3, wait_s=0) as sink:
        send(sink, *range(8))
    assert [count for count in "12345" if f"its {count} oldest alerts were dropped" in caplog.text] == ["1", "4"]
    assert {stat.S_IMODE(path.parent.stat().st_mode) for path in queued(state)} == {0o700}
    webhook.start()
    with open_sink("webhook", to=webhook.url):
        until(lambda: len(queued(state)) == 1)
    assert numbers(webhook) == [5, 6, 7]


def test_two_senders_share_a_queue_and_send_nothing_twice(webhook, state, until):
    webhook.start()
    with open_sink("webhook", to=webhook.url) as one, open_sink("webhook", to=webhook.url) as other:
        for number in range(40):
            send(other if number % 2 else one, number)
        until(lambda: not queued(state))
    assert [message["start_s"] for message in webhook.taken] == list(range(40))


@pytest.mark.parametrize("status", [400, 403, 500])
def test_messages_that_are_always_refused_do_not_block_the_rest(status, webhook, state, until, caplog):
    webhook.answer = lambda message: status if message["start_s"] in (1, 2) else 200
    webhook.start()
    with open_sink("webhook", to=webhook.url) as sink:
        send(sink, *range(12))
        until(lambda: not queued(state))
    assert sorted(numbers(webhook)) == [0, *range(3, 12)]
    assert (
        len(list(state.glob("alerts/*/refused/*.json"))) == caplog.text.count(f"refuses an alert (HTTP {status}") == 2
    )


@pytest.mark.parametrize("status", [307, 401, 429, 500, 503])
def test_a_receiver_that_rejects_everything_loses_nothing_and_no_redirect_is_followed(status, webhook, state, until):
    webhook.answer = lambda _: status
    webhook.start()
    with open_sink("webhook", to=webhook.url, wait_s=0) as sink:
        send(sink, 0, 1, 2)
        until(lambda: len(webhook.requests) > 12)
    assert (len(queued(state)), {path for path, _, _ in webhook.requests}) == (3, {"/alerts"})


@pytest.mark.parametrize("limit", ["max_packet_size 1000", "message_size_limit 1000"])
def test_a_message_too_large_for_the_broker_does_not_block_the_rest(limit, mqtt, until):
    mqtt.start(None, limit)
    with open_sink("mqtt", to=mqtt.url) as sink:
        send(sink, 0, label="long" * 500)
        send(sink, 1, 2)
        until(lambda: sorted(numbers(mqtt)) == [1, 2])


def test_what_a_broker_forbids_stays_queued_and_goes_with_the_right_password(mqtt, state, until, caplog):
    mqtt.start()
    for url in (mqtt.url.replace("alerts", "forbidden"), mqtt.url.replace("right", "wr0ng")):
        with open_sink("mqtt", to=url, wait_s=0) as sink:
            caplog.clear()
            send(sink, 0)
            until(lambda: "Not authorized" in caplog.text)
    assert (len(queued(state)), "wr0ng" in caplog.text) == (2, False)
    with open_sink("mqtt", to=mqtt.url):
        until(lambda: numbers(mqtt) == [0])


def test_secrets_go_to_the_receiver_and_nowhere_else(webhook, state, until, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("PASSWORD", "hunter2/@é")
    webhook.answer = lambda _: 401
    webhook.start()
    with open_sink("webhook", to=f"http://me:${{PASSWORD}}@127.0.0.1:{webhook.port}/é x?token=hunter3") as sink:
        send(sink, 0)
        until(lambda: "HTTP 401" in caplog.text)
        written = [f"{path} {path.read_text()}" for path in queued(state)]
        webhook.answer = lambda _: 200
    path, headers, message = webhook.requests[0]
    assert path == "/%C3%A9%20x?token=hunter3"
    assert base64.b64decode(headers["Authorization"].removeprefix("Basic ")).decode() == "me:hunter2/@é"
    assert "hunter" not in str([caplog.text, written, message, sink.config, vars(sink)])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("webhook", {"to": "ftp://me:hunter2@127.0.0.1/a"}),
        ("webhook", {"to": "me:hunter2@127.0.0.1/a"}),
        ("webhook", {"to": "http://me:hunter2/a"}),
        ("webhook", {"to": "http://me:hunter2@[::1/a"}),
        ("webhook", {"to": "http://me:hunter2@127.0.0.1:99999/a"}),
        ("webhook", {"to": "http://me:hunter2@127.0.0.1:0/a"}),
        ("webhook", {"to": "http://me:hunter2@127.0.0.1/${UNSET_VARIABLE}"}),
        ("webhook", {"url": "http://me:hunter2@127.0.0.1/a"}),
        ("webhook", {"to": b"http://me:hunter2@127.0.0.1/a"}),
        ("webhook", {"to": "http://me:hunter2@127.0.0.1/a", "wait_s": -1}),
        ("mqtt", {"to": "mqtt://me:hunter2@127.0.0.1"}),
        ("mqtt", {"to": "mqtt://me:hunter2@127.0.0.1/site/#"}),
        ("mqtt", {"to": "mqtts://me:hunter2@127.0.0.1/a", "ca_file": "absent.pem"}),
    ],
)
def test_a_bad_destination_is_refused_without_its_password(name, options, state):
    with pytest.raises(core.ConfigError) as raised:
        open_sink(name, **options)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert not state.exists()


@contextmanager
def old_broker(before_answering=lambda: None):
    """One that speaks only 3.1.1. Gives its URL, and what it has taken."""

    class OldBroker(socketserver.StreamRequestHandler):
        def handle(self):
            while kind := self.rfile.read(1):
                size = self.rfile.read(1)[0]
                body = self.rfile.read(size if size < 128 else size - 128 + 128 * self.rfile.read(1)[0])
                if kind == b"\x10":  # CONNECT, whose seventh byte is the version
                    self.wfile.write(b"\x20\x02\x00" + bytes([body[6] != 4]))
                elif kind == b"\x32":  # PUBLISH to a topic of one letter
                    taken.append(json.loads(body[5:])["start_s"])
                    before_answering()
                    self.wfile.write(b"\x40\x02" + body[3:5])

    taken = []
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), OldBroker) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"mqtt://127.0.0.1:{server.server_address[1]}/a", taken
        server.shutdown()


def test_a_broker_that_speaks_only_3_1_1(state, until):
    with old_broker() as (url, taken), open_sink("mqtt", to=url) as sink:
        send(sink, 0, 1)
        until(lambda: not queued(state))
    assert taken == [0, 1]
