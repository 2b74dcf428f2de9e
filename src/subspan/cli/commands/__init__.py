"""One module for each command.

A command function's docstring is its help text, and it returns its exit code, or None for 0. It
imports the library inside its body, so that `--help` stays quick. An option's parameter has the
name of the library parameter that it sets, by which `error_handling` finds its flag.
"""
