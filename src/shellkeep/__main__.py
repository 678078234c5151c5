"""The `shellkeep` program."""

import os
import sys

from shellkeep.errors import NOT_ON_WINDOWS, ShellkeepError


def main() -> None:
    if sys.platform == "win32":
        sys.exit(f"shellkeep: {NOT_ON_WINDOWS}")
    try:
        # A client waits for a server's start and for each hook, so they skip the command line's own libraries.
        if sys.argv[1:] in ([], ["serve"]):
            from shellkeep.cli.process import serve_stdio

            serve_stdio()
        elif len(sys.argv) == 3 and sys.argv[1] == "hook" and not sys.argv[2].startswith("-"):
            from shellkeep.hook.main import answer

            answer(sys.argv[2])
        else:
            from shellkeep.cli.app import app

            app(prog_name="shellkeep")
    except ShellkeepError as error:
        _fail(str(error))
    except FileNotFoundError:
        try:
            os.getcwd()
        except FileNotFoundError:
            _fail("The current folder no longer exists. Change to another one.")
        raise
    except KeyboardInterrupt:
        sys.exit(130)


def _fail(cause: str) -> None:
    print(f"shellkeep: {cause}", file=sys.stderr)
    sys.exit(125 if sys.argv[1:2] == ["run"] else 1)


if __name__ == "__main__":
    main()
