"""Reads words: quotes, parameters, substitutions and arithmetic."""

import re
from abc import ABC, abstractmethod
from typing import Literal

from shellkeep.errors import InvalidRequest
from shellkeep.gate.syntax.nodes import (
    Arithmetic,
    Chars,
    Composite,
    Group,
    Parameter,
    Piece,
    Script,
    Substitution,
    Word,
)

MAX_DEPTH = 40
Shell = Literal["bash", "dash", "ash"]

_BARE = re.compile(r"""[^ \t\n|&;()<>'"\\$`*?\[{~]++(?=[ \t\n|&;)]|[<>](?!\()|\Z)""")
_UNQUOTED = re.compile(r"""[^ \t\n|&;()<>'"\\$`]+""")
_ORDINARY = re.compile(r"""[^'"\\$`(){}\[\]]+""")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_BRACED_NAME = re.compile(r"([#!](?=[A-Za-z0-9_@*]))?([A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*#?$!-])")
_OPERATOR = re.compile(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@*]|(?=\})")
_SPACE = re.compile(r"(?>[ \t\n]+|\\\n|#[^\n]*)*+")
_ESCAPES = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


class ParseError(Exception):
    """The text is not shell that we understand."""


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InvalidRequest(
            f"The command nests more than {MAX_DEPTH} levels deep. Flatten it, or split it into several commands."
        )


class Scanner(ABC):
    def __init__(self, text: str, shell: Shell, depth: int) -> None:
        self.text = text
        self.position = 0
        self.shell = shell
        self.posix = shell != "bash"
        self.depth = depth
        self.bash_only = False
        """Whether a POSIX shell would accept some of the text, and read it differently."""
        self._not_arithmetic: set[int] = set()

    @abstractmethod
    def bracketed_script(self) -> Script:
        """The commands from here to a closing bracket, which is consumed."""

    @abstractmethod
    def script_in(self, text: str) -> Script: ...

    @abstractmethod
    def pieces_in(self, text: str) -> list[Piece]:
        """`text` read as the body of a here-document."""

    def descend(self) -> None:
        self.depth += 1
        check_depth(self.depth)

    def word(self) -> Word | None:
        text, start = self.text, self.position
        if bare := _BARE.match(text, start):
            self.position = bare.end()
            return bare[0]
        pieces: list[Piece] = []
        run: list[str] = []
        while True:
            if found := _UNQUOTED.match(text, self.position):
                run.append(found[0])
                self.position = found.end()
            if text.startswith("\\\n", self.position):
                self.position += 2
                continue
            before = "".join(run)
            if run:
                pieces.append(Chars(before, False))
                run = []
            if not self._word_piece(pieces, before):
                break
        if not pieces:
            return None
        only = pieces[0]
        if len(pieces) == 1 and type(only) is Chars and not only.quoted and not _expands(only.value):
            return only.value
        return Composite(text[start : self.position], pieces)

    def _word_piece(self, pieces: list[Piece], before: str) -> bool:
        text, start = self.text, self.position
        char = text[start : start + 1]
        if char in ("<", ">") and text.startswith("(", start + 1):
            self.position += 2
            body = self.bracketed_script()
            pieces.append(Substitution(text[start : self.position], True, body, process=True))
        elif char == "(" and before.endswith(("=", "@", "!", "+", "*", "?")) and not self.posix:
            pieces.append(self._group(array=before.endswith("=")))
        elif char and char in "'\"\\$`":
            self._special(pieces, quoted=False)
        else:
            return False
        return True

    def _group(self, *, array: bool) -> Group:
        start = self.position
        self.position += 1
        self.descend()
        words = []
        while True:
            if array:
                self.skip_lines()
            if self.take(")"):
                break
            if (word := self.word()) is not None:
                words.append(word)
            elif array or not self.take("|"):
                raise ParseError("a bracket is not closed")
        self.depth -= 1
        return Group(self.text[start : self.position], words, array)

    def _special(self, pieces: list[Piece], *, quoted: bool) -> None:
        """Read the quote, escape or expansion that starts here."""
        text, start = self.text, self.position
        char = text[start]
        if char == "$":
            self._dollar(pieces, quoted=quoted)
        elif char == "`":
            pieces.append(self._backquotes(quoted=quoted))
        elif char == "'":
            pieces.append(Chars(self._single_quotes(), True))
        elif char == '"':
            self.position += 1
            pieces += self.quoted_pieces('"') or [Chars("", True)]
        else:
            escaped = text[start + 1 : start + 2]
            self.position += 1 + len(escaped)
            if escaped != "\n":
                keeps_backslash = not escaped or (quoted and escaped not in '$`"\\')
                pieces.append(Chars("\\" + escaped if keeps_backslash else escaped, True))

    def _single_quotes(self) -> str:
        start, end = self.position + 1, self.text.find("'", self.position + 1)
        if end < 0:
            raise ParseError("a quote is not closed")
        self.position = end + 1
        return self.text[start:end]

    def quoted_pieces(self, closer: str) -> list[Piece]:
        """Read up to a closing double quote or, with no `closer`, a whole here-document."""
        text = self.text
        ordinary = re.compile(r'[^"\\$`]+' if closer else r'(?>[^\\$`]+|\\")++')
        pieces: list[Piece] = []
        while True:
            if found := ordinary.match(text, self.position):
                pieces.append(Chars(found[0], True))
                self.position = found.end()
            if self.position == len(text):
                if closer:
                    raise ParseError("a quote is not closed")
                return pieces
            if closer and self.take(closer):
                return pieces
            self._special(pieces, quoted=True)

    def _backquotes(self, *, quoted: bool) -> Substitution:
        found = re.compile(r"`((?>[^`\\]+|\\.)*+)`", re.DOTALL).match(self.text, self.position)
        if not found:
            raise ParseError("a backquote is not closed")
        self.position = found.end()
        inner = re.sub(r"\\([$`\\])", r"\1", found[1])
        body = self.script_in(inner)
        if quoted and '\\"' in inner:
            # Whether \" is a quote here depends on the shell and on what surrounds it, so read it both ways.
            body = [*body, *self.script_in(re.sub(r'\\([$`\\"])', r"\1", found[1]))]
        return Substitution(found[0], quoted, body)

    def _dollar(self, pieces: list[Piece], *, quoted: bool) -> None:
        text, start = self.text, self.position
        self.position += 1
        name = _NAME.match(text, self.position)
        if name:
            self.position = name.end()
        if text.startswith("\\\n", self.position) and text[self.position + 2 : self.position + 3].strip():
            raise ParseError("a line break splits an expansion")
        if name:
            pieces.append(Parameter(text[start : self.position], quoted, name[0]))
        elif text.startswith("((", self.position) and (inner := self.arithmetic()) is not None:
            pieces.append(Arithmetic(text[start : self.position], inner))
        elif self.take("("):
            body = self.bracketed_script()
            pieces.append(Substitution(text[start : self.position], quoted, body))
        elif self.take("{"):
            pieces.append(self._braced(start, quoted=quoted))
        elif not quoted and self.shell != "dash" and text.startswith("'", self.position):
            pieces.append(self._c_string())
        elif self.posix:
            pieces.append(Chars("$", True))
        elif self.take("["):
            self.bash_only = True
            inner = self._until("[", "]", quoted=True)
            pieces.append(Arithmetic(text[start : self.position], inner))
        elif quoted or not text.startswith('"', self.position):
            pieces.append(Chars("$", True))

    def _c_string(self) -> Chars:
        found = re.compile(r"'((?>[^'\\]+|\\.)*+)'", re.DOTALL).match(self.text, self.position)
        if not found:
            raise ParseError("a quote is not closed")
        self.position = found.end()
        self.bash_only |= "'" in found[1]
        return Chars(decode_escapes(found[1]).partition("\0")[0], True)

    def arithmetic(self) -> list[Piece] | None:
        """Read `((...))`. If the brackets turn out to be subshells, nothing is consumed."""
        start, depth = self.position, self.depth
        if start not in self._not_arithmetic:
            self.position += 2
            try:
                pieces = self._until("(", ")", quoted=True)
                if self.take(")"):
                    return pieces
            except ParseError:
                pass
            self._not_arithmetic.add(start)  # so that nested failures are not tried again and again
        self.position, self.depth = start, depth
        return None

    def _braced(self, start: int, *, quoted: bool) -> Parameter:
        name = _BRACED_NAME.match(self.text, self.position)
        if not name:
            raise ParseError("a ${...} has no name")
        self.position = name.end()
        subscript = self._until("[", "]", quoted=True) if self.take("[") else []
        operator = _OPERATOR.match(self.text, self.position)
        if not operator:
            raise ParseError("a ${...} has an unknown operator")
        self.position = operator.end()
        # In a pattern, quotes are quotes even inside double quotes. An offset is arithmetic, where they never are.
        is_pattern = operator[0].startswith(("#", "%"))
        argument = self._until("", "}", quoted=(quoted and not is_pattern) or operator[0] == ":")
        source = self.text[start : self.position]
        return Parameter(source, quoted, name[2], name[1] or "", subscript, operator[0], argument)

    def _until(self, opener: str, closer: str, *, quoted: bool) -> list[Piece]:
        text, pieces, level = self.text, list[Piece](), 0
        self.descend()
        while True:
            if found := _ORDINARY.match(text, self.position):
                pieces.append(Chars(found[0], quoted))
                self.position = found.end()
            char = text[self.position : self.position + 1]
            if not char:
                raise ParseError(f"a {closer} is missing")
            if char in "(){}[]" or (char == "'" and quoted and self.posix):
                if char == "(" and not opener and text[self.position - 1] in "<>":
                    raise ParseError("a process substitution is inside a ${...}")
                self.position += 1
                level += (char == opener) - (char == closer)
                check_depth(level)
                if level < 0:
                    self.depth -= 1
                    return pieces
                pieces.append(Chars(char, quoted))
            elif char == "'" and quoted:
                # Bash skips these quotes to find the end, and then expands what is between them all the same.
                self.bash_only = True
                pieces += [Chars("'", True), *self.pieces_in(self._single_quotes()), Chars("'", True)]
            elif quoted and text.startswith("$'", self.position) and not self.posix:
                self.position += 1
                pieces += self.pieces_in(self._c_string().value)
            else:
                self._special(pieces, quoted=quoted)

    def take(self, token: str) -> bool:
        if self.text.startswith(token, self.position):
            self.position += len(token)
            return True
        return False

    def skip_lines(self) -> None:
        if found := _SPACE.match(self.text, self.position):
            self.position = found.end()


def _expands(text: str) -> bool:
    """Whether unquoted text may hold a glob, braces or a tilde."""
    return "*" in text or "?" in text or "~" in text or ("[" in text[:-1] and text != "[[") or "{" in text[:-2]


def decode_escapes(text: str) -> str:
    """The value of `$'text'`."""

    def decode(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "01234567":
            return chr(int(code, 8) & 0xFF)
        if len(code) == 1:
            return _ESCAPES.get(code, found[0])
        if code[0] == "c":
            return chr(ord(code[1]) & 0x1F)
        number = int(code[1:].strip("{}"), 16) & (0xFF if code[0] == "x" else 0xFFFFFFFF)
        return chr(number) if number < 0xD800 or 0xE000 <= number <= 0x10FFFF else "\ufffd"

    digits = "[0-9a-fA-F]"
    pattern = rf"\\([0-7]{{1,3}}|x{digits}{{1,2}}|x\{{{digits}+\}}|u{digits}{{1,4}}|U{digits}{{1,8}}|c.|.)"
    return re.sub(pattern, decode, text, flags=re.DOTALL)
