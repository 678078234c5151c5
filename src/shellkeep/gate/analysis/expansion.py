"""Expands words as far as the text allows: quotes, braces, tildes, and variables whose values are known."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from shellkeep.gate.analysis.scope import MAX_VALUES, one_of
from shellkeep.gate.analysis.values import HOLE, Glob, Trust, Unknown, escape_glob, joined, shape_of, trust_of
from shellkeep.gate.analysis.walk import Walk
from shellkeep.gate.syntax.nodes import (
    Arithmetic,
    Chars,
    Composite,
    Group,
    Parameter,
    Piece,
    Pipeline,
    Redirect,
    Simple,
    Substitution,
    Word,
)
from shellkeep.gate.syntax.parser import split_assignment
from shellkeep.gate.syntax.scanner import check_depth
from shellkeep.gate.verdict import Risk

_T = TypeVar("_T")
_MAX_BRACE_WORDS = 256
_DECLARATIONS = frozenset({"export", "declare", "typeset", "local", "readonly"})
_NAMED_LIKE_OPTIONS = r"(?i)flag|opt|arg|param|action|cmd|command|extra|mode|expr|^\W*\w$"


class Expander:
    """Expands the words of one command, once for each combination of the values that its variables may have."""

    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._scope = walk.scope
        self._options: dict[object, Sequence[str | tuple[str, ...]]] = {}
        self._chosen: dict[object, int] = {}
        self.substituted = False

    def variants(self, expand: Callable[[], _T], size: int) -> list[_T]:
        first = expand()
        open_keys = [key for key, options in self._options.items() if len(options) > 1]
        if not open_keys:
            return [first]
        count = math.prod(len(self._options[key]) for key in open_keys[:16])
        if count > MAX_VALUES * 4 or not self._walk.afford(count * (size + 20)):
            self._options.update({key: [one_of(str(key), self._options[key])] for key in open_keys})
            return [first, expand()]
        results = []
        for choice in itertools.product(*(range(len(self._options[key])) for key in open_keys)):
            self._chosen = dict(zip(open_keys, choice, strict=True))
            results.append(expand())
        self._chosen = {}
        return results

    def command(self, words: Sequence[Word]) -> list[str]:
        if words[0] not in _DECLARATIONS:
            return self.words(words)
        arguments = []
        for word in words:
            whole = isinstance(word, Composite) and split_assignment(word)
            first, *rest = word.pieces if isinstance(word, Composite) and word.pieces else [Chars(str(word), False)]
            if isinstance(first, Chars) and not first.quoted and (name := re.match(r"\w+=(?=~)", first.value)):
                arguments.append(joined([name[0], self.value([Chars(first.value[name.end() :], False), *rest])], ""))
            else:
                arguments += [self.value(word.pieces)] if whole and isinstance(word, Composite) else self.words([word])
        return arguments

    def words(self, words: Sequence[Word]) -> list[str]:
        arguments: list[str] = []
        for word in words:
            if isinstance(word, str):
                arguments.append(word)
            elif len(word.pieces) == 1 and type(only := word.pieces[0]) is Chars and only.quoted:
                arguments.append(only.value)
            elif "{" not in word.source:
                arguments += self._fields(word.pieces)
            elif (choices := _braces(word.pieces, self._walk.afford)) is None:
                arguments += [*self._fields(word.pieces), Unknown(word.source, splits=True)]
            else:
                if ".." in word.source and not re.fullmatch(r"[^{]*\{([1-9]\.\.1?[0-5]|\d\.\.\d)\}[^{]*", word.source):
                    self._walk.estimated = word.source  # see _range
                if len(choices) > 1:
                    self._walk.braced = word.source
                arguments += [field for pieces in choices for field in self._fields(pieces)]
        return arguments

    def value(self, pieces: Sequence[Piece]) -> str:
        """What an assignment or a here-document makes of the pieces: one value, neither split nor globbed."""
        values = []
        for index, piece in enumerate(pieces):
            if isinstance(piece, Chars):
                values.append(self._tilde(piece.value) if index == 0 and not piece.quoted else piece.value)
            else:
                value = self._piece(piece)
                values.append(joined(value) if isinstance(value, tuple) else value)
        values = [value for value in values if value]
        return values[0] if len(values) == 1 else joined(values, "")

    def _tilde(self, text: str) -> str:
        if not text.startswith("~"):
            return text
        user, slash, rest = text[1:].partition("/")
        if user:
            return Unknown(text, Trust.NAME, HOLE + slash + rest)
        home = self._pick("HOME", lambda: self._held("HOME"))
        return joined([home if isinstance(home, str) else Unknown("~"), slash + rest], "")

    def _fields(self, pieces: Sequence[Piece]) -> list[str]:
        fields: list[list[tuple[str, bool]]] = [[]]
        for index, piece in enumerate(pieces):
            if isinstance(piece, Chars):
                tilde = index == 0 and not piece.quoted and piece.value.startswith("~")
                fields[-1].append((self._tilde(piece.value), False) if tilde else piece)
                continue
            value = self._piece(piece)
            quoted = isinstance(piece, Arithmetic) or (not isinstance(piece, Group) and piece.quoted)
            for number, item in enumerate(value if isinstance(value, tuple) else (value,)):
                if number:
                    fields.append([])
                if isinstance(item, Glob) and len(pieces) > 1 and any(p[0] for p in pieces if p is not piece):
                    self._walk.estimated = piece.source  # `$f.bak` is no match of `*.bak` yet
                if quoted or isinstance(item, Glob):
                    fields[-1].append((item, quoted))
                elif self._scope.assigned("IFS") or "IFS" in self._scope.context.changed_variables:
                    fields[-1].append((Unknown(piece.source, splits=True), False))
                elif isinstance(item, Unknown):
                    fields[-1].append((_unquoted(item), False))
                else:
                    first, *others = re.split(r"[ \t\n]+", item)
                    fields[-1] += [(first, False)] if first else []
                    fields += [[(other, False)] if other else [] for other in others]
        return [_field(field) for field in fields if field]

    def _pick(self, key: object, options: Callable[[], Sequence[str | tuple[str, ...]]]) -> str | tuple[str, ...]:
        if key not in self._options:
            self._options[key] = options()
        value = self._options[key][self._chosen.get(key, 0)]
        # Without a limit, `a=$a$a` over and over would double the work each time.
        return value if self._affords([value]) else Unknown("...")

    def _held(self, name: str) -> Sequence[str | tuple[str, ...]]:
        values = self._scope.values(name)
        return values if self._affords(values) else [Unknown(f"${name}")]

    def _affords(self, values: Sequence[str | tuple[str, ...]]) -> bool:
        size = sum(len(value) if isinstance(value, str) else sum(map(len, value)) + len(value) for value in values)
        return size < 64 or self._walk.afford(size)

    def _piece(self, piece: Parameter | Substitution | Arithmetic | Group) -> str | tuple[str, ...]:
        if isinstance(piece, Parameter) and not (piece.operator or piece.prefix or piece.subscript):
            return self._pick(piece.name, lambda: self._variable(piece.name))
        # The key is the piece itself, so that what it runs is judged once, however many variants there are.
        return self._pick(id(piece), lambda: self._evaluate(piece))

    def _variable(self, name: str) -> list[str | tuple[str, ...]]:
        if name in ("@", "*"):
            values = self._held("@")
            return [
                (joined(value) if name == "*" else value) if isinstance(value, tuple) else Unknown("$@", splits=True)
                for value in values
            ]
        index, values = (int(name[:9]) - 1, self._held("@")) if name.isdigit() else (0, self._held(name))
        if index < 0:
            return list(self._held("0"))
        if len(values) == 1 and type(values[0]) is Unknown and values[0] == f"${name}" and not self._scope.away:
            self._walk.unset.update([name] if values[0].trust is Trust.INHERITED else ())
        return [_element(value, index) if isinstance(value, tuple) else value for value in values]

    def _evaluate(self, piece: Parameter | Substitution | Arithmetic | Group) -> Sequence[str | tuple[str, ...]]:
        if isinstance(piece, Substitution):
            output = self._walk.substitute(piece)
            self.substituted |= type(output) is not str or not _is_literal(piece)
            return [output]
        if isinstance(piece, Parameter):
            return self._parameter(piece)
        if isinstance(piece, Arithmetic):
            self.arithmetic(piece.source, piece.pieces)
            return [Unknown(piece.source, Trust.NUMBER)]
        if any(isinstance(word, Composite) and word.source.startswith("[") for word in piece.words):
            self.arithmetic(piece.source, [Chars(piece.source, True)])
        inner = Expander(self._walk)
        variants = inner.variants(lambda: tuple(inner.words(piece.words)), len(piece.source))
        return variants if piece.array else [Unknown(piece.source, Trust.NAME)]

    def array(self, group: Group) -> tuple[str, ...]:
        value = self._piece(group)
        return value if isinstance(value, tuple) else (Unknown(group.source, splits=True),)

    def every_value(self, pieces: Sequence[Piece], size: int) -> list[str]:
        inner = Expander(self._walk)
        values = inner.variants(lambda: inner.value(pieces), size)
        self.substituted |= inner.substituted
        return values

    def _parameter(self, piece: Parameter) -> Sequence[str | tuple[str, ...]]:
        source, operator = piece.source, piece.operator
        whole = len(piece.subscript) == 1 and piece.subscript[0] in (Chars("@", True), Chars("*", True))
        if piece.subscript and not whole:
            self.arithmetic(source, piece.subscript)
        arguments = [""]
        if operator == ":":
            self.arithmetic(source, piece.argument)
        elif piece.argument:
            self._scope.enter()
            arguments = self.every_value(piece.argument, len(source))
            self._scope.leave(subshell=False)
        if operator == "@" and arguments[0] == "P":
            self._walk.note(source, Risk.DESTRUCTIVE, f"{source} runs the commands in a value", hidden=True)
        values = self._variable(piece.name)
        if piece.prefix == "!" and not whole and operator not in ("*", "@"):
            for value in values:
                self.check_name(source, joined(value) if isinstance(value, tuple) else value)
        if piece.prefix:
            return [Unknown(source, Trust.NUMBER if piece.prefix == "#" else Trust.ANY, splits=piece.prefix == "!")]
        if piece.subscript:
            held = self._held(piece.name)
            arrays = [value if isinstance(value, tuple) else (value,) for value in held]
            if not whole:
                values = [*itertools.islice(itertools.chain(*arrays), MAX_VALUES * 8), ""]
            elif piece.subscript[0] == Chars("*", True):
                values = [joined(array) for array in arrays]
            else:
                values = [Unknown(source, v.trust, splits=True) if isinstance(v, Unknown) else v for v in held]
        if operator.endswith("="):
            self._walk.set_variable(source, piece.name, [*arguments, *(v for v in values if isinstance(v, str))])
        if operator.endswith(("-", "=")):
            return [*values, *arguments]
        if operator.endswith("+"):
            return ["", *arguments]
        if not operator or operator.endswith("?"):
            return values
        trimmed_names = operator[0] in "#%" and all(isinstance(value, Glob | Unknown) for value in values)
        trust = max(Trust.NAME, one_of(piece.name, values).trust) if trimmed_names else Trust.ANY
        return [Unknown(source, trust, splits=whole or piece.name == "@")]

    def check_name(self, source: str, name: str) -> None:
        """Judge a value that bash takes for a variable's name, where it would evaluate a subscript."""
        if isinstance(name, Unknown | Glob) or "[" in name:
            self._check_expression(source, name if type(name) is not str else name.partition("[")[2], set())

    def arithmetic(self, source: str, pieces: Sequence[Piece]) -> None:
        """Bash evaluates the value of each variable in turn, and runs any substitution in a subscript."""
        for expression in self.every_value(pieces, len(source)):
            self._check_expression(source, expression, set())

    def _check_expression(self, source: str, expression: str, seen: set[str], depth: int = 0) -> None:
        check_depth(depth)
        shape = shape_of(expression)
        if "$" in shape or "`" in shape:
            self._walk.note(source, Risk.DESTRUCTIVE, "arithmetic may run the commands in a value", hidden=True)
            return
        wild = isinstance(expression, Glob) or (isinstance(expression, Unknown) and expression.trust > Trust.INHERITED)
        if wild or "[" in shape or not self._walk.afford(len(shape) if depth else 0):
            self._walk.note(source, Risk.CHANGE, "arithmetic on a subscript or on unknown text can run commands")
        for name, assigns in re.findall(r"(?<![\w#])([A-Za-z_]\w*+)(?=\s*+(=(?!=))?)", shape):
            if not assigns and name not in seen:
                seen.add(name)
                for value in self._held(name):
                    self._check_expression(
                        source, joined(value) if isinstance(value, tuple) else value, seen, depth + 1
                    )
        changed = r"\b([A-Za-z_]\w*+)\s*+(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--)\s*+([A-Za-z_]\w*)"
        for names in re.findall(changed, shape):
            name = "".join(names)
            self._scope.enter()
            self._walk.set_variable(source, name, [Unknown(f"${name}", Trust.NUMBER)])
            self._scope.leave(subshell=False)


def _is_literal(piece: Substitution) -> bool:
    """Whether it is `$(cat <<'END' ...)`, the usual way to write an argument of several lines."""
    match piece.body:
        case [Pipeline([Simple(_, [], ["cat"], [Redirect(operator="<<" | "<<-", target=Composite() as text)])], ";")]:
            if piece.source.startswith("$(") and all(type(each) is Chars for each in text.pieces):
                # bash 3.2 ends the substitution at a bracket that the text did not open, and runs what follows.
                depths = itertools.accumulate((char == "(") - (char == ")") for char in text.source)
                end = next((index for index, depth in enumerate(depths) if depth < 0), len(text.source))
                return not re.search(r'["`]|\$\(', text.source[end:])
    return False


def _element(array: tuple[str, ...], index: int) -> str:
    if any(isinstance(item, Glob) or (isinstance(item, Unknown) and item.splits) for item in array[: index + 1]):
        return array[0] if len(array) == 1 else one_of(str(index + 1), array)
    return array[index] if index < len(array) else ""


def _unquoted(value: Unknown) -> Unknown:
    """An inherited variable that is left unquoted, and is named for it, may well hold options."""
    is_options = value.trust is Trust.INHERITED and re.search(_NAMED_LIKE_OPTIONS, value)
    has_words = value.shape != HOLE and re.search(r"\s", value.shape)
    trust = Trust.ANY if is_options else trust_of(value) if has_words else value.trust
    return Unknown(value, trust, value.shape, splits=True)


def _field(segments: list[tuple[str, bool]]) -> str:
    text = "".join(value for value, _ in segments)
    unknown = [value for value, _ in segments if isinstance(value, Unknown)]
    wild = any(isinstance(value, Glob) or (not quoted and _is_glob(shape_of(value))) for value, quoted in segments)
    wild = wild or ("]" in text and any(not quoted and "[" in value for value, quoted in segments[:-1]))
    if unknown:
        shape = "".join(shape_of(value) for value, _ in segments)
        trust = max(Trust.NAME if wild else Trust.NUMBER, *(value.trust for value in unknown))
        return Unknown(text, trust, shape, splits=wild or any(value.splits for value in unknown))
    if not wild:
        return text
    pattern = (v.pattern if isinstance(v, Glob) else escape_glob(v) if quoted else v for v, quoted in segments)
    return Glob(text, "".join(pattern))


def _is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "]" in text.partition("[")[2]


def _braces(pieces: Sequence[Piece], afford: Callable[[int], bool]) -> list[Sequence[Piece]] | None:
    """The words that brace expansion makes, or None if there are too many."""
    if not any(type(piece) is Chars and not piece.quoted and "{" in piece.value for piece in pieces):
        return [pieces]
    atoms: list[Piece] = []
    for piece in pieces:
        is_open = type(piece) is Chars and not piece.quoted
        atoms += [Chars(atom, False) for atom in re.split("([{,}])", piece[0]) if atom] if is_open else [piece]
    pending, done = [atoms], list[Sequence[Piece]]()
    while pending:
        word = pending.pop()
        if len(pending) + len(done) > _MAX_BRACE_WORDS or not afford(len(word) * 4):
            return None
        if found := _first_braces(word):
            start, end, choices = found
            pending += [[*word[:start], *choice, *word[end + 1 :]] for choice in reversed(choices)]
        else:
            done.append(_merged(word))
    return done


def _first_braces(atoms: list[Piece]) -> tuple[int, int, list[list[Piece]]] | None:
    opened: list[list[int]] = []
    for index, atom in enumerate(atoms):
        if atom == ("{", False):
            opened.append([index])
        elif atom == (",", False) and opened:
            opened[-1].append(index)
        elif atom == ("}", False) and opened:
            marks = [*opened.pop(), index]
            if len(marks) > 2:
                return marks[0], index, [atoms[a + 1 : b] for a, b in itertools.pairwise(marks)]
            inner = atoms[index - 1]
            if index - marks[0] == 2 and type(inner) is Chars and not inner.quoted and (items := _range(inner.value)):
                return marks[0], index, [[Chars(item, False)] for item in items]
    return None


def _range(text: str) -> list[str]:
    if found := re.fullmatch(r"([A-Za-z])\.\.([A-Za-z])(?:\.\.-?\d+)?", text):
        low, high = sorted(map(ord, found.groups()))
        return [chr(code) for code in range(low, high + 1)]
    if found := re.fullmatch(r"(-?\d{1,9})\.\.(-?\d{1,9})(?:\.\.-?\d+)?", text):
        low, high = sorted(map(int, found.groups()))
        # A long run of numbers is judged by its ends.
        return [str(number) for number in range(low, high + 1)] if high - low < 16 else [found[1], found[2]]
    return []


def _merged(atoms: list[Piece]) -> list[Piece]:
    pieces: list[Piece] = []
    for is_open, run in itertools.groupby(atoms, lambda atom: type(atom) is Chars and not atom.quoted):
        group = list(run)
        pieces += [Chars("".join(atom[0] for atom in group), False)] if is_open else group
    return pieces
