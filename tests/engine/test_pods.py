"""A pod as a host, in a real cluster."""

import asyncio
import os
import secrets
from functools import partial

import pytest

from shellkeep import InvalidRequest, Refused, Settings, ShellkeepError, TargetError
from shellkeep.errors import SettingsError
from shellkeep.targets.kubernetes import Pod, PodQuery
from tests.support.agent import confirmed, connect, environment, long_sleep, running
from tests.support.services import wait_until


@pytest.fixture
def engine_with(open_engine, cluster):
    return lambda **hosts: open_engine(kubectl=cluster.program, ask="never", hosts=hosts)


@pytest.fixture
def app(cluster):
    """Call it to add a pod that `app.selector` matches."""
    pods, labels = [], {"app": f"app-{secrets.token_hex(4)}"}

    def add(name=None, **more):
        pods.append(cluster.create_pod(name, namespace="shop", labels=labels, **more))
        return pods[-1]

    add.table = {"selector": f"app={labels['app']}", "namespace": "shop"}
    yield add
    for pod in pods:
        pod.delete(wait=False)


async def test_every_tool_works_in_a_pod_through_the_users_own_kubectl(busybox_pod, cluster, tmp_path):
    env = environment(tmp_path, {"hosts": {"api": {"pod": busybox_pod.name, "container": "side"}}})
    env["PATH"] = os.path.dirname(cluster.program) + os.pathsep + env["PATH"]
    path, sleep = f"/tmp/{secrets.token_hex(4)}.conf", long_sleep()
    async with connect(env) as agent:
        assert (await agent.call("server_run", command="echo $WHO; exit 3"))["result"] == "side\n"
        asked = await agent.call("server_file_write", path=path, content="a=1\n")
        assert f"Pod: default/{busybox_pod.name} (container side, context test, via local" in asked["preview"]
        await agent.call("server_file_write", path=path, content="a=1\n", confirm=True)
        assert "a=1" in (await agent.call("server_file_read", path=path))["result"]
        assert busybox_pod.sh(f"cat {path}", "side") == "a=1\n"
        assert (await agent.call("docker_exec", container="app", command="echo $WHO", shell=True))["result"] == "app\n"
        session = await agent.session(transport="kubernetes", host="api")
        screen = await agent.call("session_terminal", session_id=session, command="echo $WHO", wait_for="side")
        assert "side" in str(screen)
        job = await agent.call("server_run", command=f"echo up; {sleep}", background=True)
        (entry,) = (await agent.call("server_hosts"))["hosts"]
        assert (entry["reachable"], entry["pods"]) == (True, [f"default/{busybox_pod.name}"])
    async with connect(env) as later:
        assert "up" in (await later.call("server_job", job_id=job["job_id"], wait_for="up"))["result"]
        await later.call("server_job", job_id=job["job_id"], action="stop")
    assert running(sleep) == []


@pytest.mark.parametrize("place", ["pod-ssh"], indirect=True)
async def test_kubectl_runs_on_a_bastion_and_a_timeout_ends_the_process_inside(place, there, open_engine):
    sleep = long_sleep()
    assert (await there.server_run(f"setsid {sleep} & {sleep}", "pod", timeout=1)).timed_out
    assert running(sleep) == []
    run = partial(
        there.session_exec, (await there.session_create(**place.session_arguments, container="side")).session_id
    )
    job = await run("echo $WHO", background=True)
    later = await open_engine(**place.config)
    assert (await later.server_job(job.job_id, action="wait")).result == "side\n"
    hosts = place.config["hosts"] | {"remote": place.config["hosts"]["remote"] | {"kubectl": "no-such-kubectl"}}
    with pytest.raises(TargetError, match="kubectl is not installed on remote"):
        await (await open_engine(**place.config | {"hosts": hosts})).server_run("true", "pod")


async def test_copies_verified_edits_and_undo_work_in_a_pod(busybox_pod, engine_with, work):
    keep, folder = await engine_with(api={"pod": busybox_pod.name}), f"/tmp/{secrets.token_hex(4)}"
    (work / "app.conf").write_text("a=1\n")
    await keep.server_copy(str(work), folder, host="local", to_host="api")
    path = f"{folder}/app.conf"
    edited = await keep.server_file_edit(path, "a=1", "a=2", host="api", apply="true", verify=f"grep a=2 {path}")
    assert busybox_pod.sh(f"cat {path}") == "a=2\n"
    assert (await keep.change_undo(edited.change_id)).restored == [path]
    await keep.server_copy(path, str(work / "back"), host="api", to_host="local")
    assert (work / "back").read_text() == "a=1\n"


async def test_a_selector_follows_its_pods_and_a_session_never_does(app, open_engine, cluster):
    keep = await open_engine(kubectl=cluster.program, hosts={"api": app.table})
    first = app().wait()
    run = partial(keep.session_exec, (await keep.session_create("kubernetes", "api")).session_id)
    assert (await keep.server_run("touch /tmp/made")).status == "needs_confirmation"
    second = app().wait()
    both = await keep.server_run("echo $WHO")
    assert [each.host for each in both.hosts] == sorted(f"api/{pod.name}" for pod in (first, second))
    assert f"pod {second.name} is new" in both.note
    with pytest.raises(InvalidRequest, match=f"one host at a time.*api/{second.name}"):
        await keep.session_create("kubernetes", "api")
    assert (await keep.server_run("echo $WHO", f"api/{second.name}")).result == "app\n"
    await asyncio.to_thread(first.delete)
    again = await keep.server_run("touch /tmp/made", confirm=True)  # the preview was of another pod
    assert (again.status, second.name in again.preview) == ("needs_confirmation", True)
    with pytest.raises(TargetError, match=f"{first.name} is gone.*never moves"):
        await run("echo here")


async def test_a_pod_of_the_same_name_is_another_pod(app, engine_with):
    pod = app().wait()
    keep = await engine_with(api=app.table, named={"pod": pod.name, "context": "shop"})
    opened = await keep.session_create("kubernetes", pod=pod.name, namespace="shop")
    assert (opened.pod, (await keep.server_run("true", "api,named")).exit_code) == (f"shop/{pod.name}", 0)
    await asyncio.to_thread(pod.delete)
    app(pod.name).wait()
    for _ in range(2):
        with pytest.raises(TargetError, match="was replaced"):
            await keep.session_exec(opened.session_id, "touch /tmp/strayed")
    for host in ("api", "named"):
        done = await keep.server_run("ls /tmp/strayed", host)
        assert (done.exit_code, f"pod {pod.name} was replaced" in done.note) == (1, True)


async def test_a_session_outlives_a_restart_of_its_container(app, engine_with):
    pod, keep = app().wait(), await engine_with(api=app.table)
    run = partial(keep.session_exec, (await keep.session_create("kubernetes", "api")).session_id)
    await run("K=kept")
    with pytest.raises(TargetError, match="unknown"):
        await run("kill 1; sleep 600")
    asking = "get", "pod", pod.name, "--namespace=shop", "--output=jsonpath={..restartCount}"
    await asyncio.to_thread(wait_until, lambda: "1" in pod.cluster.kubectl(*asking), "a restart", pause=0.5)
    await asyncio.to_thread(pod.wait)
    done = await run("echo $K")
    assert (done.stdout, "restart" in done.note) == ("kept\n", True)


async def test_a_pods_rules_follow_it_under_any_name(app, busybox_pod, engine_with):
    pod = app().wait()
    keep = await engine_with(api=app.table | {"read_only": True}, local={"deny": ["id"]})
    opened = await keep.session_create("kubernetes", pod=pod.name, context="shop", container="side")
    for command, rule in [("touch /tmp/a", "read-only"), ("id", "deny rule")]:
        with pytest.raises(Refused, match=rule):
            await keep.session_exec(opened.session_id, command)
    assert (await confirmed(keep.server_run, "cd; pwd", f"pod:{busybox_pod.name}", as_root=True)).result == "/root\n"
    assert (await keep.server_run("cd /tmp; mkdir -p a", f"pod:default/{busybox_pod.name}")).exit_code == 0


async def test_each_failure_names_its_cause(app, busybox_pod, engine_with):
    bare, stuck = app(with_shell=False), app(nodeName="nowhere")
    keep = await engine_with(none={"selector": "app=none"}, up={"pod": busybox_pod.name})
    bare.wait()
    for arguments, message in [
        ({"pod": bare.name, "namespace": "shop"}, "has no shell"),
        ({"pod": stuck.name, "namespace": "shop"}, "is Pending"),
        ({"pod": bare.name}, "There is no pod"),
        ({"pod": busybox_pod.name, "container": "db"}, "no container db. Name one of: app, side"),
        ({"pod": "a", "context": "elsewhere"}, "has no context elsewhere"),
        ({"pod": "a", "context": "down"}, "cannot reach the cluster"),
        ({"pod": "a", "context": "nobody"}, "forbids"),
        ({"pod": "--all-namespaces"}, "not a pod's name"),
        ({"pod": "a", "host": "up"}, "is a pod"),
        ({"host": "none"}, "no pod that matches app=none"),
        ({"host": "local"}, "needs pod"),
    ]:
        with pytest.raises(ShellkeepError, match=message):
            await keep.session_create("kubernetes", **arguments)
    assert [each.status for each in (await keep.server_run("true", "none,up")).hosts] == ["failed", "done"]


async def test_a_selector_is_read_as_the_cluster_reads_it(cluster):
    labels = {"app": "api", "example.com/tier": "web"}
    real = cluster.create_pod(labels=labels, nodeName="nowhere")
    pod = Pod("", "default", real.name, "", "app", labels=labels)
    selectors = ["app=api", "app == db", "app!=db,!old", "app in (db, api),example.com/tier", "app notin (api)", "old="]
    for selector in selectors:
        found = real.name in cluster.kubectl("get", "pods", "--output=name", f"--selector={selector}")
        assert PodQuery(selector=selector).may_match(pod) == found, selector


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"pod": "a", "selector": "b=c"}, "both pod and selector"),
        ({"pod": "a", "ssh": "b"}, "name that host in via"),
        ({"ssh": "b", "namespace": "c"}, "is for a pod"),
        ({"pod": "a", "via": "api"}, "which is a pod"),
        ({"pod": "a b"}, "lower case"),
    ],
)
def test_a_table_that_contradicts_itself_is_refused(tmp_path, table, message):
    with pytest.raises(SettingsError, match=message):
        Settings.load(environment(tmp_path, {"hosts": {"api": table}}))
