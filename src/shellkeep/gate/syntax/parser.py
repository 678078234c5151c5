"""Reads commands: lists, pipelines, compound commands, redirections and here-documents."""

import re
from contextlib import suppress

from shellkeep.gate.syntax import nodes
from shellkeep.gate.syntax.nodes import Chars, Command, Composite, Piece, Pipeline, Redirect, Script, Word, source_of
from shellkeep.gate.syntax.scanner import ParseError, Scanner, Shell

_BLANKS = re.compile(r"(?>[ \t]+|\\\n)*+(?:#[^\n]*)?")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|for|select|while|until|do|done|case|esac|in|function|time|coproc|[{}!]|\[\[|\]\])"
    r"(?=(?:\\\n)*(?:[ \t\n;&|()<>]|\Z))"
)
_REDIRECT = re.compile(r"([0-9]+|\{[A-Za-z_]\w*\})?(<<<|<<-?|<>|[<>]&|>[>|]|[<>](?!\())|&>>?")
_CLOSERS = frozenset({"then", "elif", "else", "fi", "do", "done", "esac", "}"})
_KEYWORDS = _CLOSERS | {"if", "for", "while", "until", "case", "function", "{", "!"}
_BASH_KEYWORDS = frozenset({"select", "time", "coproc", "[["})
_RESERVED = _KEYWORDS | _BASH_KEYWORDS | {"in"}
_PLAIN = re.compile(r"[A-Za-z0-9_ ./:=,+@%^-]+")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\[|\+?=)")


def parse(text: str, depth: int = 0) -> tuple[Script, Script]:
    """The commands as bash reads them and, where that differs, as dash and ash do. Raises ParseError."""
    if "\0" in text:
        raise ParseError("it holds a NUL character")
    parser = _Parser(text, "bash", depth)
    script = parser.whole([])
    other: list[Pipeline] = []
    if parser.bash_only:
        with suppress(ParseError):  # a shell runs the lines before the one that it rejects
            _Parser(text, "dash", depth).whole(other)
        if "$'" in text or "&>" in text:  # ash reads these two as bash does, and the rest as dash does
            with suppress(ParseError):
                _Parser(text, "ash", depth).whole(other)
    return script, other


def plain_words(text: str) -> list[str] | None:
    """The words of a command that holds no syntax at all, which spares it the parser."""
    words = text.split() if _PLAIN.fullmatch(text) else None
    return words if words and words[0] not in _RESERVED and "=" not in words[0] else None


def split_assignment(word: Word) -> nodes.Assignment | None:
    pieces = [Chars(word, False)] if isinstance(word, str) else list(word.pieces)
    first = pieces[0]
    if type(first) is not Chars or first.quoted or not (found := _ASSIGNMENT.match(first.value)):
        return None
    pieces[0] = Chars(first.value[found.end() :], False)
    if found[2] != "[":
        return nodes.Assignment(source_of(word), found[1], pieces, append=found[2] == "+=")
    for index, piece in enumerate(pieces):
        if type(piece) is Chars and not piece.quoted and (end := re.search(r"\]\+?=", piece.value)):
            subscript = [*pieces[:index], Chars(piece.value[: end.start()], False)]
            value = [Chars(piece.value[end.end() :], False), *pieces[index + 1 :]]
            return nodes.Assignment(source_of(word), found[1], value, subscript, append=True)
    return None


class _Parser(Scanner):
    def __init__(self, text: str, shell: Shell, depth: int) -> None:
        super().__init__(text, shell, depth)
        self._documents: list[Redirect] = []
        self._in_brackets = False

    def whole(self, script: list[Pipeline]) -> Script:
        self._list(script)
        if self.position < len(self.text):
            raise self._unexpected()
        self._read_documents()
        return script

    def bracketed_script(self) -> Script:
        outer = self._documents, self._in_brackets
        self._documents, self._in_brackets = [], True
        try:
            script = self._block(")", may_be_empty=True)
            if self._documents:
                raise ParseError("a here-document has no body")
        finally:
            self._documents, self._in_brackets = outer
        return script

    def script_in(self, text: str) -> Script:
        inner = self._inner(text)
        script = inner.whole([])
        self.bash_only |= inner.bash_only
        return script

    def pieces_in(self, text: str) -> list[Piece]:
        inner = self._inner(text)
        pieces = inner.quoted_pieces("")
        self.bash_only |= inner.bash_only
        return pieces

    def _inner(self, text: str) -> "_Parser":
        inner = _Parser(text, self.shell, self.depth)
        inner.descend()
        return inner

    def _peek(self) -> str:
        """Skip blanks and a comment, and give the next character."""
        char = self.text[self.position : self.position + 1]
        if char in " \t\\#" and (found := _BLANKS.match(self.text, self.position)):
            self.position = found.end()
            return self.text[self.position : self.position + 1]
        return char

    def _peek_past_lines(self) -> str:
        while (char := self._peek()) == "\n":
            self.position += 1
            if self._documents:
                self._read_documents()
        return char

    def _keyword(self) -> str:
        found = _KEYWORD.match(self.text, self.position)
        return found[0] if found and not (self.posix and found[0] in _BASH_KEYWORDS) else ""

    def _take_keyword(self, keyword: str) -> bool:
        return self._keyword() == keyword and self.take(keyword)

    def _unexpected(self) -> ParseError:
        rest = self.text[self.position : self.position + 20].split()
        return ParseError(f"{rest[0]!r} is out of place" if rest else "it ends too early")

    def _list(self, script: list[Pipeline]) -> None:
        while (char := self._peek_past_lines()) not in ");" and self._keyword() not in _CLOSERS:
            while True:
                script.append(pipeline := self._pipeline())
                if pipeline.then not in ("&&", "||"):
                    break
                self._peek_past_lines()
        if char == ";" and not self.text.startswith((";;", ";&"), self.position):
            raise self._unexpected()

    def _block(self, *closers: str, may_be_empty: bool = False) -> Script:
        """A list. One closer is consumed; of several, the caller takes the one that came."""
        self.descend()
        script: list[Pipeline] = []
        self._list(script)
        self.depth -= 1
        closer = self._keyword() or self.text[self.position : self.position + 1]
        if closer not in closers or not (script or may_be_empty):
            raise self._unexpected()
        if len(closers) == 1:
            self.position += len(closer)
        return script

    def _pipeline(self) -> Pipeline:
        negated = False
        while (keyword := self._keyword()) in ("!", "time"):
            if keyword == "time" and not re.compile(r"time( -p)?\s+([({!]|\[\[|(for|while|until|if|case)\s)").match(
                self.text, self.position
            ):
                break  # before a simple command it is judged as the wrapper that it is in other shells
            negated = True
            self.take(keyword)
            self._peek()
            if keyword == "time" and self.take("-p"):
                self._peek()
        commands = [self._command()]
        while self._peek() == "|" and not self.text.startswith("||", self.position):
            self.position += 2 if self.text.startswith("|&", self.position) else 1
            self._peek_past_lines()
            commands.append(self._command())
        text, position = self.text, self.position
        if text.startswith(("&&", "||"), position):
            self.position += 2
            return Pipeline(commands, text[position : position + 2], negated)
        if self.take("&"):
            return Pipeline(commands, "&", negated)
        if not text.startswith((";;", ";&"), position) and not self.take(";"):
            at_end = text[position : position + 1] in "\n)"
            if not at_end and self._keyword() not in _CLOSERS:
                raise self._unexpected()
        return Pipeline(commands, ";", negated)

    def _command(self) -> Command:
        start = self.position
        keyword = "(" if self.text.startswith("(", start) else self._keyword()
        if not keyword or keyword == "time":
            return self._simple()
        if keyword == "function":
            self.take(keyword)
            return self._function(start, self._needed_word())
        kind, words, bodies, variable = self._compound(keyword)
        source = self.text[start : self.position]
        redirects = []
        while self._peek() and (redirect := self._redirect()):
            redirects.append(redirect)
        return nodes.Compound(source, kind, words, bodies, redirects, variable)

    def _compound(self, keyword: str) -> tuple[str, list[Word], list[Script], str]:
        if keyword == "(" and (expression := self._arithmetic_command()):
            return "((", [expression], [], ""
        self.take(keyword)
        match keyword:
            case "(" | "{":
                return keyword, [], [self._block(")" if keyword == "(" else "}")], ""
            case "if":
                return "if", [], self._if(), ""
            case "while" | "until":
                return "while", [], [self._block("do"), self._block("done")], ""
            case "for" | "select":
                return self._for(keyword)
            case "case":
                return "case", *self._case(), ""
            case "[[":
                return "[[", self._condition(), [], ""
            case "coproc":
                if named := re.compile(r"[ \t]+\w+(?=[ \t]+[({])").match(self.text, self.position):
                    self.position = named.end()
                self._peek()
                return "coproc", [], [[Pipeline([self._nested_command()], "&")]], named[0].strip() if named else ""
        self.position -= len(keyword)
        raise self._unexpected()

    def _nested_command(self) -> Command:
        self.descend()
        command = self._command()
        self.depth -= 1
        return command

    def _arithmetic_command(self) -> Word | None:
        start = self.position
        if self.posix or not self.text.startswith("((", start) or (pieces := self.arithmetic()) is None:
            return None
        self.bash_only = True
        return Composite(self.text[start : self.position], pieces)

    def _if(self) -> list[Script]:
        bodies = [self._block("then"), self._block("elif", "else", "fi")]
        while self._take_keyword("elif"):
            bodies += [self._block("then"), self._block("elif", "else", "fi")]
        if self._take_keyword("else"):
            bodies.append(self._block("fi"))
        else:
            self.take("fi")
        return bodies

    def _for(self, kind: str) -> tuple[str, list[Word], list[Script], str]:
        self._peek()
        words: list[Word] = []
        variable = ""
        if expression := self._arithmetic_command():
            kind, words = "for ((", [expression]
        else:
            variable = source_of(self._needed_word())
            self._peek_past_lines()
            if self._take_keyword("in"):
                while self._peek() and (word := self.word()) is not None:
                    words.append(word)
            else:
                words = [Composite('"$@"', self.pieces_in("$@"))]
        if self._peek() == ";":
            self.position += 1
        self._peek_past_lines()
        for opener, closer in (("do", "done"), ("{", "}")):
            if self._take_keyword(opener):
                return kind, words, [self._block(closer)], variable
        raise self._unexpected()

    def _case(self) -> tuple[list[Word], list[Script]]:
        words, bodies = [self._needed_word()], []
        self._peek_past_lines()
        if not self._take_keyword("in"):
            raise self._unexpected()
        while self._peek_past_lines() and self._keyword() != "esac":
            self.take("(")
            words.append(self._needed_word())
            while self._peek() == "|" and self.take("|"):
                words.append(self._needed_word())
            if not self.take(")"):
                raise self._unexpected()
            bodies.append(self._block(";", "esac", may_be_empty=True))
            any(map(self.take, (";;&", ";;", ";&")))
        if not self._take_keyword("esac"):
            raise self._unexpected()
        return words, bodies

    def _condition(self) -> list[Word]:
        words: list[Word] = []
        while self._peek_past_lines() and self._keyword() != "]]":
            if (word := self.word()) is not None:
                words.append(word)
            elif self.text[self.position] in "&|()<>":
                self.position += 1
            else:
                raise self._unexpected()
        if not self._take_keyword("]]"):
            raise self._unexpected()
        self.bash_only = True
        return words

    def _needed_word(self) -> Word:
        self._peek()
        if (word := self.word()) is None:
            raise self._unexpected()
        return word

    def _function(self, start: int, name: Word) -> nodes.Function:
        if self._peek() == "(" and (found := re.compile(r"\([ \t]*\)").match(self.text, self.position)):
            self.position = found.end()
        elif not self.text.startswith("function", start):
            raise self._unexpected()
        self._peek_past_lines()
        body = self._nested_command()
        return nodes.Function(self.text[start : self.position].rstrip(), source_of(name), body)

    def _simple(self) -> Command:
        start = end = self.position
        assignments: list[nodes.Assignment] = []
        words: list[Word] = []
        redirects: list[Redirect] = []
        while (char := self._peek()) not in "\n;|)":
            if char in "<>&{0123456789" and (redirect := self._redirect()):
                redirects.append(redirect)
            elif char == "(" and len(words) == 1 and not assignments and not redirects:
                return self._function(start, words[0])
            elif (word := self.word()) is None:
                break
            elif not words and "=" in source_of(word) and (assignment := split_assignment(word)):
                assignments.append(assignment)
            elif end == start and word in _RESERVED and "\\" in self.text[start : self.position]:
                raise ParseError("a line break splits a keyword")
            else:
                words.append(word)
            end = self.position
        if end == start:
            raise self._unexpected()
        return nodes.Simple(self.text[start:end], assignments, words, redirects)

    def _redirect(self) -> Redirect | None:
        start = self.position
        found = _REDIRECT.match(self.text, start)
        if not found or (self.shell == "dash" and not found[2]):
            return None
        self.position = found.end()
        if self.text.startswith("\\\n-", self.position):
            raise ParseError("a line break splits an operator")
        self.bash_only |= not found[2]
        target = self._needed_word()
        redirect = Redirect(self.text[start : self.position], found[1] or "", found[2] or found[0], target)
        if redirect.operator in ("<<", "<<-"):
            self._documents.append(redirect)
        return redirect

    def _read_documents(self) -> None:
        documents, self._documents = self._documents, []
        for redirect in documents:
            word = redirect.target
            pieces = [Chars(word, False)] if isinstance(word, str) else word.pieces
            texts = [piece for piece in pieces if type(piece) is Chars]
            if len(texts) < len(pieces) or "$" in source_of(word):
                raise ParseError("a here-document's delimiter holds an expansion")
            quoted = any(text.quoted for text in texts)
            body = self._document("".join(text.value for text in texts), redirect.operator == "<<-", quoted)
            redirect.target = Composite(body, [Chars(body, True)] if quoted else self.pieces_in(body))

    def _document(self, delimiter: str, strip_tabs: bool, quoted: bool) -> str:
        line_pattern = re.compile(r"([^\n]*)\n?" if quoted else r"((?>[^\n\\]+|\\.?)*+)\n?", re.DOTALL)
        lines = []
        while self.position < len(self.text) and (found := line_pattern.match(self.text, self.position)):
            self.position = found.end()
            line = found[1].lstrip("\t") if strip_tabs else found[1]
            if line == delimiter:
                break
            # Shells disagree on whether these two end the document.
            if "\\\n" in line and line.replace("\\\n", "").lstrip("\t") == delimiter:
                raise ParseError("a line break splits a here-document's delimiter")
            if self._in_brackets and line.startswith(delimiter) and ")" in line:
                raise ParseError("a here-document's delimiter is not alone on its line")
            lines.append(line + "\n")
        return "".join(lines)
