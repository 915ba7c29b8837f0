"""The `burnprobe` command. Only `extract` is Python's; the engine has the others."""

import sys

from burnprobe import _engine


def main() -> int:
    match sys.argv[1:]:
        case ["help", "extract"]:
            return _extract(["--help"])
        case ["extract", *arguments]:
            return _extract(arguments)
        case arguments:
            return _engine.main(["burnprobe", *arguments])


def _extract(arguments: list[str]) -> int:
    from burnprobe._extraction import command

    return command.main(arguments)


if __name__ == "__main__":
    sys.exit(main())
