from oddframe.cli.app import app

app(prog_name="oddframe")
