"""In a command, a mask covers one literal value and never syntax."""

import shlex

import pytest

from shellkeep.output.redact import MASK, Redactor
from tests.output.samples import made_up

# @@ stands for the secret.
COMMANDS = r"""
sed -i 's/^DB_PASSWORD=.*/DB_PASSWORD=@@/;/^PORT/d' conf
sed -i 's|DB_PASSWORD=[^ ]*|DB_PASSWORD=@@|g' conf
sed -i "s/PASSWORD=@@/PASSWORD=@@/" conf
sed -i '/DB_PASSWORD=@@/d' conf
DB_PASSWORD=@@;reboot
DB_PASSWORD=@@&&reboot
DB_PASSWORD=@@|reboot
DB_PASSWORD=@@>/etc/hosts
DB_PASSWORD=@@|API_TOKEN=@@ run
(export DB_PASSWORD=@@)
mysql -p@@;reboot
tool --password @@&reboot
sh -c 'DB_PASSWORD=@@;reboot'
ssh db "mysql -p@@|reboot"
echo 'DB_PASSWORD=@@;reboot' | sh
echo password=@@ && rm -r data
sh -c 'vault kv put secret/db value=@@' && sh -c 'dd if=image of=/dev/vdb'
kubectl create secret generic db --from-literal=a=@@ --from-literal b="@@" --from-literal 'c=@@' -o=yaml;reboot
psql -c "ALTER USER app PASSWORD '@@'"
echo 'app:@@' | chpasswd
""".strip().split("\n")
COMMANDS += ["sh <<EOF\nDB_PASSWORD=@@;reboot\nEOF", "# it's\nDB_PASSWORD=@@;reboot # isn't"]
QUOTED_VALUES = r"""
DB_PASSWORD='@@' run
export 'DB_PASSWORD=@@'
docker run -e 'DB_PASSWORD=@@' app
echo 'app:@@' | chpasswd
curl -u 'bob:@@' localhost
curl -d '{"password":"@@"}' localhost
psql 'postgres://app:@@@db/app'
mysql -p'@@' app; id
sh -c "mysql -p'@@' app; id"
psql -c "ALTER USER app PASSWORD '@@'"
""".strip().split("\n")
QUOTED_VALUES += ["cat >conf <<'EOF'\n# it's new\npassword = @@\nEOF\nid"]
ALL_SYNTAX = r"""
sed -i 's/^DB_PASSWORD=.*/DB_PASSWORD=$NEW/;/^PORT/d' conf
sed -i "s/^DB_PASSWORD=.*/DB_PASSWORD=${NEW}/" conf
sed -E 's/(DB_PASSWORD=).+/\1/;s/API_TOKEN=\w+//' conf
echo 'DB_PASSWORD='; rm -r data; echo ''
echo "$(echo "DB_PASSWORD="; rm -r data; echo "")"
mysql -p"$(rm -r data)"
echo "vault kv put db"; dd if=image of=/dev/vdb; echo "done"
echo "vault kv put db a="; dd if=image of=/dev/vdb; echo "done"
kubectl create secret generic db --from-literal=a=one$(reboot)
sh -c "mysql -p'`reboot`'"
""".strip().split("\n")


def shown(command, redactor=None):
    return MASK.sub("@@", (redactor or Redactor()).about([command]).redact(command))


def quoted_again(command):
    """As it is shown when it runs in a container, and then on another host."""
    inner = shlex.join(["docker", "exec", "db", "sh", "-c", command])
    return [command, inner, shlex.join(["ssh", "db", inner])]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("secret", ["swordfish", made_up(20)])
def test_a_mask_ends_where_syntax_starts(command, secret):
    for form in quoted_again(command):
        assert shown(form.replace("@@", secret)) == form


@pytest.mark.parametrize("command", QUOTED_VALUES)
def test_a_quoted_value_is_masked_whatever_it_holds(command):
    for form in quoted_again(command):
        assert shown(form.replace("@@", "a1;b&c(d", 1)) == form


@pytest.mark.parametrize("command", ALL_SYNTAX)
def test_syntax_is_never_masked(command):
    for form in quoted_again(command):
        assert shown(form) == form


@pytest.mark.parametrize("command", ["psql -c \"ALTER USER app PASSWORD '@@'\"", "echo 'app:@@' | chpasswd"])
def test_a_short_value_is_masked_however_often_it_is_quoted(command):
    for form in quoted_again(command):
        assert shown(form.replace("@@", "q")) == form


def test_a_value_with_a_quote_is_masked_whole():
    assert shown(r"DB_PASSWORD='it'\''s mine' run") == "DB_PASSWORD='@@' run"


@pytest.mark.parametrize(
    ("known", "command"),
    [("; rm -r data", "id; rm -r data"), ("reboot", "id; reboot"), ("$(reboot)", 'echo "$(reboot)"')],
)
def test_code_cannot_be_hidden_by_making_it_a_known_secret(known, command):
    assert shown(command, Redactor([known])) == command
