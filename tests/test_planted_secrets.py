"""A secret that is planted by any route, on any target, is in nothing that Shellkeep says or keeps for others."""

import asyncio
import base64
import random
import re
import shlex
import string
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from shellkeep import viewer
from shellkeep.output.redact import MASK
from tests.support.agent import connect, environment, eventually
from tests.support.fixtures import PLACES

SAVINGS = (
    lambda text: text.encode(),
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.encode("utf-16"),
)
_TELLING_CHARS = 10


class Garden:
    """Plants secrets in one place, and keeps all that the agent hears there."""

    def __init__(self, agent, place, rng):
        self.agent, self.place, self.rng = agent, place, rng
        self.planted, self.heard, self.session = {}, [], None

    def secret(self, route, extra="+-_.@%"):
        rest = self.rng.choices(string.ascii_letters + string.digits + extra, k=self.rng.randint(12, 40))
        self.planted[secret := "k7" + "".join(rest) + "Q"] = route
        return secret

    def put(self, name, data):
        encoded = base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()
        self.place.sh(f"mkdir -p $(dirname {name}); echo {encoded} | base64 -d >{name}; chmod +x {name}")

    def file(self, name):
        where = {"path": f"{self.place.folder}/{name}", "host": self.place.host}
        return where | ({"container": self.place.container} if self.place.container else {})

    async def call(self, tool, **arguments):
        """Says yes to a preview."""

        async def on_progress(progress, total, message):
            self.heard.append(message)

        reply = await self.agent.client.call_tool(tool, arguments, progress_callback=on_progress)
        self.heard += [reply.content[0].text, str(reply.structured_content)]
        assert not reply.is_error, reply.content[0].text
        if reply.structured_content["status"] == "needs_confirmation":
            assert "confirm" not in arguments, reply.content[0].text
            return await self.call(tool, **arguments, confirm=True)
        return reply.structured_content

    async def masked(self, tool, **arguments):
        """A call whose reply would have held a secret."""
        result = await self.call(tool, **arguments)
        assert MASK.search(str(result)), result
        return result

    async def run(self, command, **more):
        """In the session or by itself, as chance has it."""
        command = f"cd {self.place.folder}; PATH=$PWD/bin:$PATH; {command}"
        if more or self.rng.random() < 0.5:
            return await self.masked("session_exec", session_id=self.session, command=command, **more)
        if self.place.container:
            where = {"host": self.place.host, "container": self.place.container}
            return await self.masked("docker_exec", command=command, shell=True, **where)
        return await self.masked("server_run", command=command, host=self.place.host)

    async def sourced(self):
        self.put("a/.env", f"export UPSTREAM='{self.secret('sourced', '+$;& (')}'\n")
        self.put("bin/app", '#!/bin/sh\necho "using $UPSTREAM"; sleep 0.6')
        await self.run("set -a; . a/.env; set +a; app")

    async def sourced_in_a_job(self):
        self.put("b/.env", f"UPSTREAM={self.secret('job')}\n")
        command = f'. {self.place.folder}/b/.env; echo "$UPSTREAM"'
        job = await self.call("session_exec", session_id=self.session, command=command, background=True)
        await self.masked("server_job", job_id=job["job_id"], action="wait")

    async def sourced_on_a_terminal(self):
        self.put("c/.env", f"UPSTREAM={self.secret('terminal')}\n")
        command = f'. {self.place.folder}/c/.env; echo "$UPSTREAM" shown'
        await self.masked("session_terminal", session_id=self.session, command=command, wait_for="shown")

    async def searched(self):
        for number, saved in enumerate(SAVINGS):
            self.put(f"d/{number}/.env", saved(f"NAME={self.secret(f'saved {number}')}\n"))
        await self.run("grep -rah N d | tr -d '\\000' | cut -d= -f2")

    async def typed_into_a_command(self):
        for name in ("psql", "chpasswd"):  # stand-ins, which repeat what they get
            self.put(f"bin/{name}", '#!/bin/sh\necho "$@"; [ $# != 0 ] || cut -d: -f2')
        statement = f"\"ALTER USER app PASSWORD '{self.secret('sql', ';&(')}'\""
        await self.run(f"sh -c {shlex.quote(f'psql -c {statement}')}")
        await self.run(f"echo 'app:{self.secret('chpasswd', '$;&(')}' | {self.place.folder}/bin/chpasswd")

    async def exported(self):
        await self.run(f"export API_TOKEN={self.secret('exported')}; echo $API_TOKEN")

    async def in_a_secret_store(self):
        self.put("answer", base64.b64encode(self.secret("store").encode()))
        self.put("bin/kubectl", "#!/bin/sh\ncat answer")
        await self.run("kubectl get secret db -o jsonpath={.data.url} | base64 -d")

    async def in_long_output(self):
        self.put("long", "line\n" * 3000 + f"GET /a?password={self.secret('long', '')}\n" + "line\n" * 3000)
        cut = await self.call("session_exec", session_id=self.session, command=f"cat {self.place.folder}/long")
        await self.masked("output_read", output_id=cut["output_id"], grep="GET")

    async def in_a_file(self):
        self.put("app.yml", self.rng.choice(SAVINGS)(f"port: 1\npassword: {self.secret('read')}\n"))
        await self.masked("server_file_read", **self.file("app.yml"))
        new = f"secret: {self.secret('edited')}"
        edited = await self.call("server_file_edit", old_string="port: 1", new_string=new, **self.file("app.yml"))
        await self.masked("change_list", change_id=edited["change_id"])

    async def managed(self):
        self.put("e/.env", before := f"OLD={self.secret('replaced')}\n")
        where = self.file("e/.env") | {"action": "set"}
        changes = [await self.call("server_env", key="OLD", value=self.secret("given"), **where)]
        changes.append(await self.call("server_env", key="NEW", generate=True, **where))
        self.planted[self.place.sh("sed -n s/^NEW=//p e/.env").strip()] = "generated"
        for change in reversed(changes):
            await self.call("change_list", change_id=change["change_id"])
            await self.call("change_undo", change_id=change["change_id"])
        assert self.place.sh("cat e/.env") == before

    def found_in(self, text):
        """A part of a secret counts too, as does one with NULs between its letters."""
        text = re.sub(r"\\u0000|\\x00|\0", "", text)
        return sorted(
            route
            for secret, route in self.planted.items()
            if any(secret[at : at + _TELLING_CHARS] in text for at in range(len(secret) - _TELLING_CHARS + 1))
        )


ROUTES = (
    *(Garden.sourced, Garden.sourced_in_a_job, Garden.sourced_on_a_terminal, Garden.searched, Garden.exported),
    *(Garden.typed_into_a_command, Garden.in_a_secret_store, Garden.in_long_output, Garden.in_a_file, Garden.managed),
)


async def sent_to_the_page(audit_folder, until):
    page = await viewer.start(audit_folder, 0)
    try:
        url = urlsplit(page.url)
        reader, writer = await asyncio.open_connection(url.hostname, url.port, limit=1 << 24)
        writer.write(f"GET {url.path}events HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode())
        sent = await reader.readuntil(until.encode())
        writer.close()
        return sent.decode(errors="replace")
    finally:
        await page.close()


@pytest.mark.parametrize("place", [*PLACES, "pod"], indirect=True)
async def test_no_planted_secret_shows_anywhere(place, tmp_path):
    state, notices, rng = Path(place.config["state_dir"]), tmp_path / "notices", random.Random(place.kind)
    config = place.config | {"ask": "changes", "notify_command": f"cat >>{notices}"}
    async with connect(environment(tmp_path, config)) as agent:
        garden = Garden(agent, place, rng)
        garden.session = (await garden.call("session_create", **place.session_arguments))["session_id"]
        for route in rng.sample(ROUTES, len(ROUTES)):
            await route(garden)
        for listing in ("server_job", "session_list", "change_list"):
            await garden.call(listing)
        await garden.call("session_exec", session_id=garden.session, command="echo the-very-end")
        await eventually(lambda: notices.exists() and "chpasswd" in notices.read_text())
        # A target's own records hold what its files and programs held, and lie here if it is this machine.
        kept = [path for path in state.rglob("*") if path.is_file() and not {"jobs", "v1"} & {*path.parts}]
        places = {str(path): path.read_text(errors="replace") for path in [notices, *kept]}
    places |= {"replies": "\n".join(garden.heard), "page": await sent_to_the_page(state / "audit", "the-very-end")}
    assert "using [REDACTED:secret" in places["page"] and any(re.match(r"using \S+$", each) for each in garden.heard)
    assert {name: found for name, text in places.items() if (found := garden.found_in(text))} == {}
    assert "sourced" in garden.found_in(place.sh("cat a/.env"))
