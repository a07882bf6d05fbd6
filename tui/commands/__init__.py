"""The subcommands, by topic. They import little at the top, so that `--help` stays quick."""
