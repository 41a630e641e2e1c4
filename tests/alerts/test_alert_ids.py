from footage import packets_of, scene, write_video, zero_bytes


def test_a_rescan_or_a_resumed_scan_sends_the_same_ids(oddframe, toy_model, webhook, tmp_path):
    video = write_video(tmp_path / "gate.mp4", scene(("normal", 4), ("alarm", 3), ("normal", 3)), g=10, bf=0)
    at, size, _ = packets_of(video)[15]
    zero_bytes(video, at, at + size)
    webhook.start()
    sent = []
    for out in ("out", "out", "other"):
        oddframe(
            "scan",
            video,
            "--model",
            toy_model,
            "--webhook",
            webhook.url,
            "--set",
            "webhook.wait_s=60",
            "--out",
            tmp_path / out,
        )
        sent.append([(message["type"], message["id"], message.get("event_id")) for message in webhook.taken])
        webhook.taken.clear()
    kinds, ids, event_ids = zip(*sent[0], strict=True)
    assert (kinds, len(set(ids))) == (("gap_start", "gap_end", "event_start", "event_end"), 4)
    assert event_ids[2] == event_ids[3] is not None
    assert sent == [sent[0]] * 3
