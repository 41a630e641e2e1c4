def test_the_demo_finds_the_planted_fight(mobilenet, python, pytestconfig, tmp_path):
    assert "Found the planted fight" in python(pytestconfig.rootpath / "examples" / "demo.py", tmp_path / "demo")
