"""One file a command. Each imports its work only when run, which keeps `--help` quick."""
