"""The `shellkeep` program."""

import sys

from shellkeep.errors import ShellkeepError


def main() -> None:
    try:
        if sys.argv[1:] in ([], ["serve"]):
            # A client waits for this start, so it skips the command line's own libraries.
            from shellkeep.cli.process import serve_stdio

            serve_stdio()
        else:
            from shellkeep.cli.app import app

            app(prog_name="shellkeep")
    except ShellkeepError as error:
        print(f"shellkeep: {error}", file=sys.stderr)
        sys.exit(125 if sys.argv[1:2] == ["run"] else 1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
