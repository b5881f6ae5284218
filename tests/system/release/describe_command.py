"""Prints as JSON the commands and settings of the source tree that its argument names.

It finds them through Typer and pydantic, so that it depends on no name in that tree but `postroom.cli:main`.
"""

import contextlib
import json
import sys
from unittest import mock

import typer
from pydantic_settings import BaseSettings


def parameter(each):
    described = {"required": each.required, "values": each.nargs, "repeats": each.multiple, "default": each.default}
    choices = {getattr(choice, "value", choice): True for choice in each.type_descriptor.choices or ()}
    return described | {"is_flag": getattr(each, "is_flag", False), "choices": choices}


def commands(command, name):
    """A positional argument is known by its position, since users never type its name."""
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    flags = {flag: each for each in command.params if each not in arguments for flag in each.opts + each.secondary_opts}
    parameters = flags | {f"argument {number}": each for number, each in enumerate(arguments, 1)}
    yield name, {key: parameter(each) for key, each in parameters.items()}
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {word}")


def settings(base):
    for model in base.__subclasses__():
        if (prefix := model.model_config["env_prefix"]).startswith("POSTROOM_"):
            for name, field in model.model_fields.items():
                yield str(field.validation_alias or prefix + name).upper(), field.default
        yield from settings(model)


def main():
    sys.path.insert(0, source := sys.argv[1])
    import postroom.cli

    assert postroom.cli.__file__.startswith(source)
    sys.argv = ["postroom", "token", "list"]  # Any command that loads the settings would do.
    with contextlib.redirect_stdout(sys.stderr), contextlib.suppress(SystemExit):
        postroom.cli.main()
    sys.argv = ["postroom", "--help"]  # For this, the application has every command.
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as run:
        postroom.cli.main()
    app = run.call_args.args[0]
    found = {"commands": commands(typer.main.get_command(app), "postroom"), "settings": settings(BaseSettings)}
    print(json.dumps({name: dict(each) for name, each in found.items()}, default=str))


if __name__ == "__main__":
    main()
