from oddframe import core


def listed(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [path.relative_to(root).as_posix() for path in core.find_videos(root)]


def test_videos_and_folders_of_frames_are_found_at_any_depth_in_natural_order(tmp_path):
    names = ["cam10/a.MP4", "cam2/day/b.dav", "cam2/cover.jpg", "frames/1.png", "frames/2.png", "._a.mp4"]
    assert listed(tmp_path, *names) == ["cam2/day/b.dav", "cam10/a.MP4", "frames"]


def test_frames_are_not_hidden_by_a_folder_of_thumbnails(tmp_path):
    assert listed(tmp_path, "cover.png", "cam/1.png", "cam/2.png", "cam/thumbs/1.png") == ["cam", "cam/thumbs"]


def test_files_that_are_passed_over_are_counted_aloud(tmp_path, caplog):
    assert listed(tmp_path, "a.mp4", "b.bin", "c.bin", "d") == ["a.mp4"]
    assert "2 .bin, 1 with no suffix" in caplog.text


def test_a_link_back_to_a_parent_is_followed_once(tmp_path):
    (tmp_path / "again").symlink_to(tmp_path)
    assert listed(tmp_path, "a.mp4") == ["a.mp4"]
