"""The bots that a command line names."""

from pathlib import Path

from orchestrator.errors import ConfigError


def bot_file(name: str) -> Path:
    """The file that holds it. For a module, that is a guess from the current directory."""
    place, _, _ = name.rpartition(":")
    if not place or Path(name).exists():
        return Path(name)
    return Path(place if place.endswith(".py") else f"{place.replace('.', '/')}.py")


def check_bot_names(*names: str) -> None:
    """Python imports a module once, so a second file of the same name would give the first bot."""
    files: dict[str, Path] = {}
    for name in names:
        if name.removesuffix(":").endswith(".py"):
            raise ConfigError(f"{name}: name the Bot in it too, as {name.removesuffix(':')}:bot")
        file, place = bot_file(name), name.rpartition(":")[0]
        if file.suffix == ".py" and file.is_file():
            module = file.stem if place.endswith(".py") else place
            if not (first := files.setdefault(module, file)).samefile(file):
                raise ConfigError(
                    f"{first} and {file} would both be the module `{module}`, and only the first "
                    "would be loaded; rename one, or run the command once for each"
                )
