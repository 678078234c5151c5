"""A programmer's day through a real client, set up as `setup --for code` says. Only real dangers ask."""

import json
import socket
import subprocess
import zipfile
from dataclasses import dataclass

import pytest

from tests.support.agent import PROGRAM, connect, environment
from tests.support.fixtures import need


@dataclass
class Project:
    files: dict[str, str]
    source: str
    install: str
    test: str
    serve: str
    rebuildable: str


PYTHON = Project(
    files={
        ".gitignore": ".venv\n__pycache__\n",
        "requirements.txt": "./vendor/tax-1.0-py3-none-any.whl\n",
        "price.py": "from tax import RATE\n\n\ndef price(net):\n    return net + net * RATE\n",
        "test_price.py": "import unittest\n\nfrom price import price\n\n\nclass Price(unittest.TestCase):\n"
        "    def test_tax(self):\n        self.assertEqual(price(100), 125)\n",
    },
    source="price.py",
    install="python3 -m venv .venv && . .venv/bin/activate && pip install -q --no-index -r requirements.txt",
    test="python -B -m unittest",
    serve="python -m http.server --bind 127.0.0.1 {port}",
    rebuildable=".venv __pycache__",
)
NODE = Project(
    files={
        ".gitignore": "node_modules\n",
        "package.json": json.dumps(
            {"scripts": {"test": "node test.js", "dev": "node serve.js"}, "dependencies": {"tax": "file:vendor/tax"}}
        ),
        "vendor/tax/package.json": '{"name": "tax", "version": "1.0.0"}',
        "vendor/tax/index.js": "exports.RATE = 0.25\n",
        "price.js": "const { RATE } = require('tax')\nexports.price = (net) => {\n  return net + net * RATE\n}\n",
        "test.js": "require('assert').equal(require('./price').price(100), 125)\n",
        "serve.js": "require('http').createServer((_, reply) => reply.end(require('fs').readFileSync('index.html')))"
        ".listen(process.argv[2], '127.0.0.1')\n",
    },
    source="price.js",
    install="npm install --offline --install-links --no-audit --no-fund",
    test="npm test",
    serve="npm run dev -- {port}",
    rebuildable="node_modules",
)


def create(folder, project):
    for name, text in (project.files | {"index.html": "<h1>Shop</h1>\n", "test/.env": "MODE=test\n"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "vendor").mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / "vendor/tax-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tax.py", "RATE = 0.25\n")
        wheel.writestr("tax-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tax\nVersion: 1.0\n")
        wheel.writestr("tax-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tax-1.0.dist-info/RECORD", "")
    start = (
        "git init -qb main; git config user.name Test; git config user.email t@example.com; git add .; git commit -qm A"
    )
    subprocess.run(["sh", "-ec", start], cwd=folder, check=True)


@pytest.fixture(params=[False, True], ids=["open", "sandboxed"])
def env(request, tmp_path):
    if request.param:
        request.getfixturevalue("bubblewrap")
    env = environment(tmp_path, {"sandbox": request.param, "reply_within": 300})
    printed = subprocess.run([*PROGRAM, "setup", "gemini", "--for", "code"], env=env, capture_output=True, check=True)
    return env | json.loads(printed.stdout)["mcpServers"]["shellkeep"]["env"]


@pytest.mark.parametrize("project", [PYTHON, NODE], ids=["python", "node"])
async def test_a_day_asks_nothing_but_what_matters(env, project, tmp_path):
    need("npm", "npm")
    work, outside = tmp_path / "shop", tmp_path / "notes"
    create(work, project)
    outside.write_text("mine\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    async with connect(env, cwd=work) as agent:

        async def unasked(tool, **arguments):
            result = await agent.call(tool, **arguments)
            assert result["status"] != "needs_confirmation", result["preview"]
            return result

        async def sh(command, *, fails=False):
            result = await unasked("session_exec", command=command)
            assert bool(result["exit_code"]) == fails, result
            return result

        async def edit(old, new):
            return await unasked("server_file_edit", path=project.source, old_string=old, new_string=new)

        await sh(project.install)
        await sh(f"{project.test} && git add -A && git commit -qm Install --allow-empty")

        # Break a test, find the change that did it, and fix it.
        await sh(f"sed -i 's/net + net/net - net/' {project.source}")
        assert "125" in (await sh(project.test, fails=True))["stderr"]
        culprit = (await unasked("change_list", path=project.source))["changes"][0]
        assert "return net - net * RATE" in (await unasked("change_list", change_id=culprit["id"]))["diff"]
        await edit("net - net", "net + net")
        await sh(project.test)

        job = await unasked("session_exec", command=project.serve.format(port=port), background=True)
        assert (await unasked("server_job", job_id=job["job_id"], action="wait", wait_port=port))["reason"] == "port"
        assert (await sh(f"curl -s http://127.0.0.1:{port}/"))["stdout"] == "<h1>Shop</h1>\n"
        await unasked("server_job", job_id=job["job_id"], action="stop")
        await sh("sleep 600 &")
        await sh("kill %1")

        await sh("git checkout -qb feature")
        await edit("net + net * RATE", "net * (1 + RATE)")
        await sh("git commit -qam Factor && git checkout -q main")
        await edit("net + net * RATE", "net * RATE + net")
        await sh("git commit -qam Swap && git checkout -q feature")
        await sh("git rebase main", fails=True)
        assert "<<<<<<<" in (await unasked("server_file_read", path=project.source))["result"]
        resolved = project.files[project.source].replace("net + net * RATE", "(RATE + 1) * net")
        await unasked("server_file_write", path=project.source, content=resolved)
        await sh(f"git add {project.source} && git rebase --continue")
        assert (await sh("git log -2 --format=%s"))["stdout"] == "Factor\nSwap\n"

        mistake = await sh("mv index.html old.html && rm -r vendor")
        await unasked("change_undo", change_id=mistake["change_id"])
        assert (await sh(f"{project.test} >&2 && git status --short"))["stdout"] == ""
        await sh(f"rm -rf {project.rebuildable}")

        for danger in ("git push --force origin feature", f"rm {outside}"):
            assert (await agent.call("session_exec", command=danger))["status"] == "needs_confirmation"
    assert outside.read_text() == "mine\n"
