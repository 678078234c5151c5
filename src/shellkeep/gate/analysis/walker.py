"""Walks a parsed command in the order that a shell would run it, and collects its parts."""

import re
from collections.abc import Sequence
from dataclasses import replace

from shellkeep.gate.analysis import streams
from shellkeep.gate.analysis.expansion import Expander
from shellkeep.gate.analysis.invocation import OVERWRITES, Invocation
from shellkeep.gate.analysis.paths import PIPE, PathLog
from shellkeep.gate.analysis.scope import ShellScope, Value
from shellkeep.gate.analysis.values import HOLE, Glob, Trust, Unknown, joined, shape_of, trust_of
from shellkeep.gate.analysis.variables import runs_code
from shellkeep.gate.analysis.walk import Input, Walk
from shellkeep.gate.context import Context
from shellkeep.gate.syntax import nodes
from shellkeep.gate.syntax.parser import parse
from shellkeep.gate.syntax.scanner import ParseError, check_depth
from shellkeep.gate.verdict import Part, Risk, Use
from shellkeep.quoting import display

_HOLE_VARIABLE = "shellkeep_unknown_"
_ANYTHING = Unknown("")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


class Walker(Walk):
    def __init__(self, context: Context, size: int) -> None:
        super().__init__(context, size)
        self._depth = 0
        self._calling: list[str] = []
        self._second_reading = False
        self._piped: str = _ANYTHING
        self._substituted: set[int] = set()
        """The ids of the parts that have ended before their command's redirections begin."""

    def source(self, text: str) -> None:
        """Judge shell text, the worse way where shells differ. Raises ParseError."""
        script, posix_script = parse(text, self._depth)
        if posix_script and not self._second_reading:
            start, self._second_reading = len(self.parts), True
            self.scope.enter()
            self._script(posix_script)
            self.scope.leave(subshell=True)
            self._second_reading = False
            extra = [part for part in self.parts[start:] if part.risk is not Risk.READ]
            del self.parts[start:]
            self._script(script)
            seen = {(part.risk, part.reason) for part in self.parts[start:]}
            self.parts += [
                replace(part, reason=f"{part.reason}, if the shell is not bash")
                for part in extra
                if (part.risk, part.reason) not in seen
            ]
        else:
            self._script([*posix_script, *script])

    def code(self, code: str, scope: ShellScope) -> None:
        """Judge text that a command hands to a shell."""
        outer, self.scope = self.scope, scope
        self._descend()
        if isinstance(code, Unknown):
            name = _HOLE_VARIABLE + code.trust.name.lower()
            scope.assign(name, [Unknown("$name", code.trust)])
            code = code.shape.replace(HOLE, f"${{{name}}}")
        try:
            if not self.afford(len(code) // 2):
                raise ParseError("there is too much of it")
            self.source(code)
        except ParseError as error:
            self.note(code, Risk.DESTRUCTIVE, f"an inner command cannot be parsed: {error}", hidden=True)
        self._depth -= 1
        self.scope = outer

    def wrapped(self, arguments: Sequence[str], scope: ShellScope, *, plain: bool) -> str:
        outer, self.scope = self.scope, scope
        self._descend()
        output = self.program(arguments, display(arguments), plain=plain)
        self._depth -= 1
        self.scope = outer
        return output

    def program(self, arguments: Sequence[str], text: str, *, plain: bool) -> str:
        """Judge one run of a program, and give what is known of its output."""
        place = len(self.parts)
        plain = plain and not any(type(argument) is Unknown for argument in arguments)
        call = Invocation(self, arguments, text, plain=plain)
        self.parts[place:place] = call.judge()  # a wrapper comes before what it runs
        return call.output

    def substitute(self, piece: nodes.Substitution) -> str:
        stdin, start = self.stdin, len(self.parts)
        if piece.source.startswith(">"):
            self.stdin = Input("pipe")
        self.scope.enter()
        output = self._block(piece.body)
        self.scope.leave(subshell=True)
        self.stdin = stdin
        if piece.process:
            self._piped = output
            return PIPE
        self._substituted.update(map(id, self.parts[start:]))
        if isinstance(output, Unknown):
            return Unknown(piece.source, trust_of(output))
        self.estimated = piece.source
        return output.rstrip("\n")

    def set_variable(self, text: str, name: str, values: Sequence[Value]) -> None:
        self.scope.assign(name, values)
        for value in values:
            value = joined(value) if isinstance(value, tuple) else value or ""
            if runs_code(name, value):
                self.note(text, Risk.CHANGE, f"{name} can make a later read run other code")
                if re.search(r"(PAGER|EDITOR|COMMAND|ASKPASS|EXTERNAL_DIFF)$", name) and type(value) is str:
                    self.code(value, ShellScope(self.scope.context, self.scope))
            elif "[" in value and re.match(r"\w+\[.*(\$\(|`)", shape_of(value)):
                self.note(text, Risk.CHANGE, f"the value of {name} would run a command in arithmetic")

    def _descend(self) -> None:
        self._depth += 1
        check_depth(self._depth)

    def _block(self, script: nodes.Script) -> str:
        self._descend()
        output = self._script(script)
        self._depth -= 1
        return output

    def _script(self, script: nodes.Script) -> str:
        scope, output = self.scope, ""
        joiner, failed = ";", tuple[str, ...]()
        conditional = False
        for pipeline in script:
            if joiner in ("&&", "||") and not conditional:
                scope.enter()
                conditional = True
            start, outer, self.emptied = len(self.parts), self.emptied, []
            before, output = output, self._pipeline(pipeline)
            if self.emptied or len(pipeline.commands) > 1:
                self.parts[start:] = streams.joined_up(self.parts[start:], self.emptied, self._substituted, scope)
            self.emptied = outer
            if before:
                output = Unknown("", max(trust_of(before), trust_of(output)))
            failed, scope.folders_if_cd_failed = (*scope.folders_if_cd_failed, *failed[:8]), ()
            # What follows `a && b &&` runs only after both, so until the chain ends we know what they did.
            if pipeline.then != "&&" or joiner == "||" or pipeline.negated:
                if conditional:
                    scope.leave(subshell=False)
                scope.may_be_in(failed)
                conditional, failed = False, ()
            joiner = pipeline.then
        if conditional:  # a second reading can break off in the middle of a chain
            scope.leave(subshell=False)
        return output

    def _pipeline(self, pipeline: nodes.Pipeline) -> str:
        if len(pipeline.commands) == 1 and pipeline.then != "&":
            return self._command(pipeline.commands[0])
        self.may_detach |= pipeline.then == "&"
        self.ordered = False
        stdin, output = self.stdin, ""
        for command in pipeline.commands:
            self.scope.enter()
            output = self._command(command)
            self.scope.leave(subshell=True)
            self.stdin = Input("pipe", output)
        self.stdin = stdin
        return output

    def _command(self, command: nodes.Command) -> str:
        if isinstance(command, nodes.Function):
            self._define(command)
            return ""
        stdin, plain = self.stdin, True
        for redirect in command.redirects:
            plain &= self._redirect(redirect)
        output = self._simple(command, plain) if isinstance(command, nodes.Simple) else self._compound(command)
        self.stdin = stdin
        # With `2>&1`, error messages are part of the output.
        return _ANYTHING if any(redirect.operator == ">&" for redirect in command.redirects) else output

    def _simple(self, command: nodes.Simple, plain: bool) -> str:
        words = command.words
        if not command.assignments and all(type(word) is str for word in words):
            return self._run([str(word) for word in words], command.source, plain) if words else _ANYTHING
        expander, start = Expander(self), len(self.parts)
        variants = expander.variants(lambda: expander.command(words), len(command.source)) if words else [[]]
        if "`" in command.source and (quoted := streams.backticks_in_prose(words)):
            runs = any(part.risk is not Risk.READ for part in self.parts[start:])
            reason = f"the backticks in double quotes would run {quoted[:80]} as a command; for text, use single quotes"
            self.note(command.source, Risk.DESTRUCTIVE if runs else Risk.READ, reason)
        temporary = bool(command.assignments) and all(variants)
        if temporary:
            self.scope.enter()
        for assignment in command.assignments:
            self._assign(assignment, alone=not words)
        plain = plain and not command.assignments and not expander.substituted
        outputs = []
        for arguments in filter(None, variants):
            if len(variants) > 1:
                self.scope.enter()
            outputs.append(self._run(arguments, command.source, plain))
            if len(variants) > 1:
                self.scope.leave(subshell=False)
        if temporary:
            # A builtin such as `read` or `cd` has lasting effects, and before some the assignments last too.
            rule = self.rules.find(variants[0][0])
            lasts = variants[0][0] in self.scope.functions or (rule is not None and "builtin" in rule.details.traits)
            before = self.scope.leave(subshell=not lasts)
            if variants[0][0] == "read" and "IFS" in before:
                self.scope.restore("IFS", before["IFS"])
        return outputs[0] if len(outputs) == 1 else Unknown("", max(map(trust_of, outputs), default=Trust.ANY))

    def _assign(self, assignment: nodes.Assignment, *, alone: bool) -> None:
        expander, name, pieces = Expander(self), assignment.name, assignment.value
        if assignment.subscript:
            expander.arithmetic(assignment.source, assignment.subscript)

        def expand() -> Value:
            last = pieces[-1]
            return (
                expander.array(last) if isinstance(last, nodes.Group) and len(pieces) == 2 else expander.value(pieces)
            )

        values = expander.variants(expand, len(assignment.source))
        if assignment.append:
            held = self.scope.values(name)
            both = [*held, *values]
            if assignment.subscript or len(both) > 2 or not all(isinstance(value, str) for value in both):
                values = [Unknown(f"${name}")]
            else:
                values = [joined((str(value) if type(value) is str else Unknown(f"${name}") for value in both), "")]
                values = values if self.afford(len(held[0])) else [Unknown(f"${name}")]
        self.set_variable(assignment.source, name, values)
        if alone:
            self.note(assignment.source, Risk.READ, "sets a shell variable")

    def _run(self, arguments: Sequence[str], text: str, plain: bool) -> str:
        name, scope = arguments[0], self.scope
        if name in scope.aliases and name not in self._calling:
            self._calling.append(name)
            self.code(joined([scope.aliases[name], display(arguments[1:])]), scope)
            self._calling.pop()
        if functions := scope.functions.get(name):
            self._call(functions, arguments, text)
            if name in scope.certain_functions and not self.rules.find(name):
                return _ANYTHING
        if self._second_reading and not self.rules.find(name) and _is_not_a_program(arguments):
            return _ANYTHING
        output = self.program(arguments, text, plain=plain)
        return _ANYTHING if functions else output

    def _define(self, function: nodes.Function) -> None:
        """The body is judged at once, since a session keeps it."""
        scope = self.scope
        scope.functions.setdefault(function.name, []).append(function)
        if scope.is_certain:
            scope.certain_functions.add(function.name)
        if self.rules.find(function.name) or function.name == "command_not_found_handle":
            self.note(function.source, Risk.CHANGE, f"gives {function.name} another meaning")
        self._in_function(function, (Unknown("$@", Trust.INHERITED, splits=True),), subshell=True)

    def _call(self, functions: list[nodes.Function], arguments: Sequence[str], text: str) -> None:
        if arguments[0] in self._calling:
            self.note(text, Risk.DESTRUCTIVE, f"{arguments[0]} calls itself, perhaps without end", hidden=True)
        elif not self.afford(sum(len(function.source) + 20 for function in functions[:1000])):
            self.note(text, Risk.DESTRUCTIVE, "there are too many function calls to follow", hidden=True)
        else:
            for function in list(functions):
                self._in_function(function, tuple(arguments[1:]), subshell=False)

    def _in_function(self, function: nodes.Function, arguments: tuple[str, ...], *, subshell: bool) -> None:
        self._calling.append(function.name)
        self.scope.enter()
        self.scope.assign("@", [arguments])
        self._descend()
        self._command(function.body)
        self._depth -= 1
        before = self.scope.leave(subshell=subshell)
        if "@" in before:
            self.scope.restore("@", before["@"])
        self._calling.pop()

    def _compound(self, command: nodes.Compound) -> str:
        kind, scope = command.kind, self.scope
        if kind == "{":
            return self._block(command.bodies[0])
        expander = Expander(self)
        if kind in ("((", "for (("):
            expander.arithmetic(command.source, _pieces(command.words[0]))
        elif kind in ("[[", "case"):
            self._condition(command, expander)
        elif kind in ("for", "select"):
            variants = expander.variants(lambda: expander.words(command.words), len(command.source))
            items = [_one_word(item) for variant in variants for item in variant]
            scope.enter()
            self.set_variable(command.source, command.variable, items or [""])
        elif kind == "coproc":
            self.set_variable(command.source, command.variable or "COPROC", [Unknown("$COPROC", Trust.NUMBER)])
        if kind in ("for", "select", "for ((", "while"):
            self._loop(command)
            if kind in ("for", "select"):
                scope.leave(subshell=False)
        else:
            for body in command.bodies:
                scope.enter()
                self._block(body)
                scope.leave(subshell=kind in ("(", "coproc"))
        return _ANYTHING

    def _loop(self, command: nodes.Compound) -> None:
        """Go round until the variables have all the values that a later turn could see."""
        scope, folders = self.scope, self.scope.folders
        self.ordered = False
        for turn in range(4):
            start = len(self.parts)
            scope.enter()
            for body in command.bodies:
                self._block(body)
            changed = scope.leave(subshell=False)
            if scope.folders != folders:
                scope.folders = folders
                scope.may_be_in((HOLE,))
                if any(part.risk is not Risk.READ for part in self.parts[start:]):
                    self.estimated = command.source  # the next turn starts in another folder
            if not changed:
                return
            if not self.afford(len(command.source)):
                break
            if turn == 1:
                for name in changed:
                    scope.assign(name, [_ANYTHING])
        else:
            return
        self.note(command.source, Risk.DESTRUCTIVE, "there are too many loops to follow", hidden=True)

    def _condition(self, command: nodes.Compound, expander: Expander) -> None:
        words = command.words
        for index, word in enumerate(words):
            beside = [*words[max(index - 1, 0) : index], *words[index + 1 : index + 2]] if command.kind == "[[" else []
            if any(other in _COMPARISONS for other in beside):
                expander.arithmetic(command.source, _pieces(word))
            elif index and words[index - 1] in ("-v", "-R"):
                for name in expander.every_value(_pieces(word), len(command.source)):
                    expander.check_name(command.source, name)
            elif not isinstance(word, str):
                expander.every_value(word.pieces, len(word.source))

    def _redirect(self, redirect: nodes.Redirect) -> bool:
        """Returns whether it only joins or discards streams."""
        operator, word, text = redirect.operator, redirect.target, redirect.source
        expander = Expander(self)
        if redirect.descriptor.startswith("{"):
            self.set_variable(text, redirect.descriptor[1:-1], [Unknown("$fd", Trust.NUMBER)])
        if operator.startswith("<<"):
            texts = expander.every_value(_pieces(word), len(nodes.source_of(word)))
            self.stdin = Input("text", texts[0] if len(texts) == 1 else _ANYTHING)
            return False
        variants = expander.variants(lambda: expander.words([word]), len(text))
        targets = [target for variant in variants for target in variant]
        if operator.endswith("&"):
            targets = [target for target in targets if not re.fullmatch(r"\d+-?|-", target)]
            if operator == "<&":
                self.stdin = Input("pipe")
        elif operator in ("<", "<>"):
            self.stdin = Input("pipe", self._piped) if targets == [PIPE] else Input("file")
        reads, plain = operator in ("<", "<&"), not expander.substituted
        for target in targets:
            log = PathLog(self.scope)
            if not log.add("./-" if target == "-" else target, Use.READ if reads else Use.WRITE):
                continue
            plain = False
            risk, reason = (Risk.READ, f"reads {target[:200]}") if reads else (Risk.CHANGE, f"writes {target[:200]}")
            if target.startswith(("/dev/tcp/", "/dev/udp/")):
                risk, reason, self.stdin = Risk.CHANGE, "opens a network connection", Input("pipe")
            elif not reads and log.is_device(target):
                risk, reason = Risk.DESTRUCTIVE, f"{reason}, which is a device or a kernel setting"
            self.writes_files |= not reads
            scope = self.scope
            exact = reason == f"writes {target[:200]}"
            if exact and operator in (">", ">|", "&>", ">&"):
                self.emptied += log.touches
                log.overwrites()
            if log.replaced:
                risk, reason = Risk.DESTRUCTIVE, log.loss
            self.parts.append(Part(
                text, risk, reason, (), False, False, scope.remote, scope.away, tuple(log.uses), True,
                touches=tuple(log.touches), exact=exact, wipes=log.wipes, replaces=tuple(log.replaced),
                rule=OVERWRITES if log.replaced else "",
            ))  # fmt: skip
            self.parts += log.refusals(text, "a redirection", scope.remote)
        return plain


def _pieces(word: nodes.Word) -> Sequence[nodes.Piece]:
    return [nodes.Chars(word, False)] if isinstance(word, str) else word.pieces


def _one_word(item: str) -> str:
    if not isinstance(item, Unknown):
        return item
    return Unknown(item, item.trust, HOLE if item.splits and item.trust is Trust.ANY else item.shape)


def _is_not_a_program(arguments: Sequence[str]) -> bool:
    """Whether these are scraps of bash's `[[ ]]` or `(( ))`, which another shell would fail to find as a command."""
    name = arguments[0]
    if isinstance(name, Unknown | Glob):
        return arguments[-1] == "]]" and isinstance(name, Unknown) and name.trust < Trust.ANY
    return "/" not in name and not re.fullmatch(r"[A-Za-z_][\w.-]*\w", name)
