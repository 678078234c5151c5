import json
import re
import string
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shellkeep.output.redact import MASK, Redactor, is_secret_name
from shellkeep.output.secrets.rules import TOKENS
from tests.output.samples import HEX, TOKEN, made_up, private_key, seq

redact = Redactor().redact
UPPER = string.ascii_uppercase + string.digits
r = made_up

EXAMPLES = {
    "age": ("AGE-SECRET-", "KEY-1", r(58, UPPER)),
    "airtable": ("pat", r(14), ".", r(64, HEX)),
    "alibaba": ("LT", "AI", r(20)),
    "anthropic": ("sk-", "ant-api03-", r(93), "-AA"),
    "atlassian": ("ATA", "TT3", r(180), "=", r(8, UPPER)),
    "aws": ("AK", "IA", r(16, UPPER)),
    "azure": (r(3), "8Q", "~", r(34)),
    "buildkite": ("bk", "ua_", r(40, HEX)),
    "circleci": ("CCI", "PAT_", r(22), "_", r(40, HEX)),
    "crates": ("cio", r(32)),
    "databricks": ("da", "pi", r(32, HEX)),
    "digitalocean": ("dop", "_v1_", r(64, HEX)),
    "discord": ("M", r(25), ".", r(6), ".", r(38)),
    "docker": ("dckr", "_pat_", r(27)),
    "doppler": ("dp.", "pt.", r(43)),
    "dropbox": ("sl.", r(135)),
    "figma": ("fig", "d_", r(40)),
    "fly": ("fo", "1_", r(43)),
    "github": ("github", "_pat_", r(22), "_", r(59)),
    "gitlab": ("gl", "pat-", r(20)),
    "google": ("AI", "za", r(35)),
    "grafana": ("gl", "sa_", r(32), "_", r(8, HEX)),
    "groq": ("gs", "k_", r(52)),
    "heroku": ("HR", "KU-", r(60)),
    "huggingface": ("hf", "_", r(34)),
    "jfrog": ("AK", "Cp", r(69)),
    "jwt": ("ey", "J", r(30), ".eyJ", r(60), ".", r(43)),
    "langsmith": ("lsv2", "_pt_", r(32, HEX), "_", r(10, HEX)),
    "linear": ("lin", "_api_", r(40)),
    "mailchimp": (r(32, HEX), "-us", "12"),
    "mailgun": ("key", "-", r(32, HEX)),
    "netlify": ("nf", "p_", r(36)),
    "newrelic": ("NR", "AK-", r(27, UPPER)),
    "notion": ("nt", "n_", r(46)),
    "npm": ("np", "m_", r(36)),
    "nuget": ("oy", "2", r(43, HEX)),
    "onepassword": ("ops", "_eyJ", r(250)),
    "openai": ("sk-", "proj-", r(74), "_", r(80)),
    "password_hash": ("$2b", "$12$", r(53)),
    "perplexity": ("pp", "lx-", r(48)),
    "pinecone": ("pc", "sk_", r(60)),
    "planetscale": ("pscale", "_tkn_", r(43)),
    "postman": ("PM", "AK-", r(24, HEX), "-", r(34, HEX)),
    "pulumi": ("pu", "l-", r(40, HEX)),
    "pypi": ("py", "pi-Ag", r(150)),
    "replicate": ("r8", "_", r(37)),
    "rubygems": ("ruby", "gems_", r(48, HEX)),
    "sendgrid": ("SG", ".", r(22), ".", r(43)),
    "sendinblue": ("xkey", "sib-", r(64, HEX), "-", r(16)),
    "sentry": ("sntr", "yu_", r(64, HEX)),
    "shopify": ("shp", "at_", r(32, HEX)),
    "slack": ("xo", "xb-", r(12, string.digits), "-", r(13, string.digits), "-", r(24)),
    "sonar": ("sq", "u_", r(40, HEX)),
    "square": ("sq0", "atp-", r(22)),
    "stripe": ("sk", "_live_", r(24)),
    "supabase": ("sb", "p_", r(40, HEX)),
    "tailscale": ("ts", "key-auth-", r(12), "-", r(32)),
    "telegram": (r(10, string.digits), ":A", r(34)),
    "terraform": (r(14), ".atlas", "v1.", r(67)),
    "twilio": ("S", "K", r(32, HEX)),
    "vault": ("hv", "s.", r(90)),
    "xai": ("xa", "i-", r(80)),
}

# @@ stands for the secret. Each form is tried with a plain word, with generated text and with punctuation.
FORMS = r"""
DB_PASSWORD=@@
export API_KEY=@@
declare -x GITHUB_TOKEN="@@"
PGPASSWORD=@@ psql -h db
MYSQL_PWD='@@'
TOKEN=@@
SECRET_KEY_BASE=@@
AWS_SECRET_ACCESS_KEY=@@
SMTP_PASS=@@
./app/.env:3:JWT_SECRET=@@
-DB_PASSWORD=@@
docker run -e POSTGRES_PASSWORD=@@ -e A=1 postgres
                "MYSQL_ROOT_PASSWORD=@@",
["PATH=/bin","REDIS_PASSWORD=@@","A=1"]
[PATH=/bin DB_PASSWORD=@@]
      - DB_PASSWORD=@@
      POSTGRES_PASSWORD: @@
      APP_TOKEN: "@@"
password: @@
  password: @@ # rotate
  client_secret: '@@'
web-1  | password: @@
{"user": "bob", "password": "@@", "port": 1}
{"apiKey":"@@"}
{\"password\":\"@@\"}
{'access_token': '@@'}
"log": "a\nDB_PASSWORD=@@\nb"
password = @@
aws_secret_access_key = @@
password=@@
spring.datasource.password=@@
//registry.example.com/:_authToken=@@
    db_password = "@@"
password: str = "@@"
const apiKey = '@@';
'password' => '@@',
password := "@@"
config["password"] = "@@"
connect(user="bob", password="@@")
define('DB_PASSWORD', '@@');
Server=db;User Id=sa;Password=@@;Encrypt=true
host=db user=bob password=@@ sslmode=require
GET /login?user=bob&password=@@&next=1 HTTP/1.1
postgres://bob:@@@db:5432/app
redis://:@@@cache
bob:@@@tcp(db:3306)/app
X-Api-Key: @@
curl -H "X-Auth-Token: @@" localhost
tool --password @@ --verbose
tool --password=@@ --verbose
tool --api-key '@@'
tool --token @@
java -Ddb.password=@@ -jar app.jar
mysql -u root -p@@ app
mysqldump -p'@@' app
sshpass -p @@ ssh host
docker login -u bob -p @@ registry
redis-cli -h cache -a @@ ping
curl -u bob:@@ localhost
curl -s --user 'bob:@@' localhost
openssl rsa -passin pass:@@ -in a
CREATE USER bob IDENTIFIED BY '@@';
ALTER ROLE bob WITH PASSWORD '@@';
machine example.com login bob password @@
requirepass @@
keytool -list -storepass @@
echo @@ | docker login --password-stdin
echo 'app:@@' | chpasswd
echo app:@@ | sudo chpasswd -c SHA512
printf 'app:@@\n' | chpasswd
printf '%s:%s\n' app @@ | chpasswd
chpasswd <<< "app:@@"
echo '@@' | sudo passwd --stdin app
printf '%s' '@@' | cryptsetup open /dev/vdb data
echo @@ | sudo -S id
usermod -a -p @@ app
htpasswd -bc users bob @@
htpasswd -nbB bob @@
mysqladmin -u root password @@
rabbitmqctl add_user bob @@
ldapsearch -x -D cn=admin -w @@ -b dc=a
smbclient //a/b -U bob%@@
sqlcmd -U sa -P '@@'
ssh-keygen -t ed25519 -N '@@' -f new
openssl passwd -6 @@
redis-cli AUTH @@
aws configure set aws_secret_access_key @@
npm config set //example.com/:_authToken @@
gh secret set DEPLOY --body @@
kubectl create secret generic db --from-literal=db=@@
kubectl -n shop create secret generic db --from-literal 'a=@@' --from-literal=b=@@
vault kv put secret/db value=@@
vault kv patch -mount=secret db a="@@" b=@@
aws ssm put-parameter --name db --type SecureString --value @@
aws ssm put-parameter --value '@@' --type SecureString
az keyvault secret set --name db --value @@
git config --global sendemail.smtpPassword @@
grafana-cli admin reset-admin-password @@
db.changeUserPassword("bob", "@@")
alter user app password '@@';
CREATE LOGIN app WITH PASSWORD = '@@'
SET PASSWORD FOR app = '@@';
<add key="ApiPassword" value="@@"/>
<password>@@</password>
["redis-server", "--requirepass", "@@"]
{"name": "DB_PASSWORD", "value": "@@"}
""".strip("\n").split("\n")
FORMS += [
    "sudo chpasswd <<EOF\napp:@@\nEOF",
    "- name: DB_PASSWORD\n  value: @@\n- name: A\n  value: b",
    '"name": "API_TOKEN",\n"value": "@@"',
    '  "--password",\n  "@@",\n  "--verbose"',
    "db:\n  password: |\n    @@\n  port: 1",
    "A=1\r\nDB_PASSWORD=@@\r\nB=2\r",
]
GENERATED_FORMS = r"""
Authorization: Bearer @@
> authorization: basic @@
{"Authorization": "token @@"}
Authorization: @@
sent Bearer @@ upstream
Cookie: session=@@
Set-Cookie: sid=@@; Path=/; HttpOnly
https://@@@example.com/a.git
https://example.com/blob?sv=1&sig=@@&x=1
https://hooks.slack.com/services/@@
token: @@
token=@@
token = "@@"
    password = @@
login failed, password: @@, user: bob
password:@@
"auth": "@@"
STRIPE_KEY=@@
PASS=@@
AccountName=a;AccountKey=@@;EndpointSuffix=b
    client-key-data: @@
PrivateKey = @@
ENV API_TOKEN @@
vault login @@
""".strip("\n").split("\n")

HARMLESS = r"""
token = lexer.next_item()
api_key: str | bytes | None
    api_key: str | TokenProvider | None = None,
    client_secret: params.ClientSecret | NotGiven = NOT_GIVEN,
    client_secret: SessionClientSecret
def sign(signing_key: 'SSHKey', data):
LS32_PAT = "(?:{hex}:{hex})"
UNRESERVED_PAT = r"ABCDEFabcdef0123456789._~\-"
SESSION_KEY = "_auth_user_id"
    return objects.filter(session_key=session_key).exists()
POLICY_CREATE_SECRET = 0x00000020
exports.AuthenticationMD5Password = AuthenticationMD5Password;
const password = utils$1.getSafeProp(auth, 'password') || '';
{email:!0,password:!0,range:!0};e.password=null;let i=1
https://user:pass@host:port/path
grep -E 'DB_PASSWORD=.*' conf
echo "$NEW" | chpasswd
echo "app:$NEW" | chpasswd
echo root | grep -f - /etc/passwd
ssh-keygen -N '' -f new
git config set user.name bob
git config credential.helper store
npm run reset-admin-password && npm start
kubectl create configmap app --from-literal=mode=fast
kubectl create secret generic db --from-literal=db=$NEW --from-file=key=tls.key
vault kv put -mount=secret db value=@db.txt other=-
vault login -method=oidc role=admin
aws ssm put-parameter --name mode --type String --value fast
max_tokens=512
password: ${DB_PASS}
DB_PASSWORD=$DB_PASSWORD
DB_PASSWORD="${DB_PASSWORD:-}"
echo ${API_TOKEN:-none} ${DB_PASSWORD:?missing}
TOKEN=$(cat token.txt)
TOKEN=`cat token.txt`
API_KEY=
API_KEY=<your key here>
API_KEY=your_api_key_here
API_KEY = os.environ["API_KEY"]
SECRET_KEY = config.SECRET_KEY
SECRET_KEY = env("SECRET_KEY")
password: "{{ vault_password }}"
token: ${{ secrets.GITHUB_TOKEN }}
password: !vault |
password: *shared
password: ********
password: null
"password": "",
"password": null,
"token_type": "bearer",
"password": {
"passwordLabel": "Enter your password",
"password": "Password",
PASSWORD_FILE=/run/secrets/db
DB_PASSWORD_FILE: /run/secrets/db
private_key: ~/.ssh/id_ed25519
TOKEN_URL=https://example.com/oauth2/token
PASSWORD_MIN_LENGTH=12
TOKEN_TTL=86400
TOKENIZERS_PARALLELISM=false
PWD=/home/bob
OLDPWD=/tmp
SSH_AUTH_SOCK=/tmp/ssh-abc123/agent.42
GPG_KEY=A035C8C19219BA821ECEA86B64E628F8D684696D
secretName: tls-2024
[REDACTED:password] =next
"jsonwebtoken": "^9.0.2",
id-token: write
private_key: certs/server-key.pem
password = db_password
password = getpass.getpass("Password: ")
password = input("Password: ").strip() + "x"
password = None
self.password = password
self.token = token
    password = new_password
    secret = secret or default
    token = tokens[0]
    token = token1
    api_key = settings.api_key
    password = b""
connect(user=user, password=password)
connect(user=user, password=pw, host=host)
    password=db_password,
def login(user: str, password: str) -> None:
def login(user, password=None):
    password: str
    password: Optional[str] = None
    password: bool = False,
    password: SecretStr
    api_key: str | None = None
  password: string;
  password: hashedPassword,
  password: req.body.password,
const token = await getToken();
const apiKey = process.env.API_KEY;
let token: Token = self.next();
String password = user.getPassword();
token := r.Header.Get("Authorization")
$password = $_POST['password'];
if password == other: return
if token: continue
if not password: raise
Token::Ident(name) => name,
token = "("
TOKEN_RE = re.compile(r"[a-z]+")
API_KEY_HEADER = "X-Api-Key"
METADATA_KEY = "some-plugin-metadata"
:param password: the password of the user
password: The password to use.
Invalid password: try again
passwd: password updated successfully
passwd:         files systemd
/etc/passwd:root:x:0:0:root:/root:/bin/bash
PasswordAuthentication no
[sudo] password for bob:
Enter password:
SyntaxError: Unexpected token: identifier
--- PASS: TestLogin2 (0.00s)
PASS: test_login2
12 passed, tokens: 1234
arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-Ab12Cd
Authorization: Bearer $TOKEN
Authorization: Bearer <token>
headers = {"Authorization": f"Bearer {token}"}
postgres://bob:${DB_PASSWORD}@db/app
url = f"https://{user}:{password}@{host}"
https://example.com:8080/a@b
https://example.com:8080?mail=a@b.c
ssh://git@example.com:22/a.git
  --password PASSWORD   the password
  --token string   Bearer token
  --password-stdin
use --password to set it
docker login --password-stdin -u bob
mysql -u root -p app
mysql -P3306 -h db && mkdir -pv a
docker run -p8080:80 -u 1000:1000 nginx
curl -u "$USER:$PASS" localhost
commit 3f786850e387550fdab836ed7e6dc881de23001b
id 123e4567-e89b-12d3-a456-426614174000
task-runner-configuration-for-the-disk-cache sk-learn-is-a-library-for-python
image@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
""".strip("\n").split("\n")

PADDING = seq(1500)  # long text takes another path than short


def assert_only_the_secret_goes(form, secret):
    for padding in ("", PADDING):
        masked = redact(padding + form.replace("@@", secret, 1) + "\n" + padding)
        assert MASK.sub("@@", masked.removeprefix(padding).removesuffix(padding)) == form + "\n"
        assert redact(masked) == masked


@pytest.mark.parametrize("kind", TOKENS)
def test_a_token_is_known_by_its_form(kind):
    token = "".join(EXAMPLES[kind])
    assert Redactor().redact(f"got {token}.") in (f"got [REDACTED:{kind}].", f"got [REDACTED:{kind}]")
    for form in ("@@", '{"a":"@@"}', "x=@@ y"):
        assert_only_the_secret_goes(form, token)


@pytest.mark.parametrize("form", FORMS)
def test_a_secret_is_known_by_its_surroundings(form):
    for secret in ("swordfish", "hunter2", r(32), "Tr0ub4dor!x%y", "my-pass_word.1"):
        assert_only_the_secret_goes(form, secret)


@pytest.mark.parametrize("form", GENERATED_FORMS)
def test_generated_text_is_masked_where_a_word_would_not_be(form):
    for secret in (r(32), r(40, HEX)):
        assert_only_the_secret_goes(form, secret)


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ('    "DB_PASSWORD=@@",', r"two words \"q\" a;b=c"),
        ('password = "@@"', "correct horse battery staple"),
        ("password: @@", "correct horse battery staple"),
        ("DB_PASSWORD=@@", "a(b)c,d&e'f"),
        ("DB_PASSWORD=@@", "password"),
        ('"password": "@@"', "my secret password"),
        ("DB_PASSWORD: @@", "pa$$w0rd"),
        ("DB_PASSWORD: @@", "my.dotted.phrase"),
        ("password: @@", "secret"),
        ("password = @@", "super_secret_value"),
        ("token: @@", "my-plain-token-value"),
        ('key = "@@"', r(32)),
        ("password=@@", "123456"),
        ("password: @@", "pässwörd"),
        ("https://bob:@@@example.com/a", "p@ss:w0rd"),
        ("https://bob:@@@example.com/a", "ab1/cd+Ef2"),
    ],
)
def test_an_awkward_value_is_masked_whole(form, secret):
    assert_only_the_secret_goes(form, secret)


@pytest.mark.parametrize("line", HARMLESS)
def test_code_and_references_stay(line):
    assert redact(line + "\n") == line + "\n"


def test_pythons_own_library_has_at_most_three_masks():
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    assert len(modules) > 100
    masked = [data[a:b] for data in map(Path.read_bytes, modules) for a, b, _ in Redactor().spans(data)]
    assert len(masked) <= 3, masked


@pytest.mark.parametrize("label", ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
@pytest.mark.parametrize(
    "frame", ["{}\n", "{}\r\n", "    {}\n", "+{}\n", "-{}\n", "a/b.pem:7:{}\n", "web | {}\n", '"{}\\n" +\n']
)
def test_a_private_key_keeps_its_lines_and_loses_its_text(label, frame):
    key, body = private_key(label)
    lines = key.splitlines()
    lines[1:1] = ["Proc-Type: 4,ENCRYPTED", ""]
    text = "".join(map(frame.format, lines)) + r(50) + "\n"
    assert re.sub(r"_\d+]", "]", redact(text)) == "".join(
        frame.format("[REDACTED:private_key]" if line in body else line) for line in lines
    ) + (r(50) + "\n")


def test_a_private_key_is_masked_on_one_line_and_in_part():
    key, body = private_key()
    for text in (json.dumps({"a": key}), key.replace("\n", " "), key[:200], key[-(len(key) - 32 - 65) :]):
        assert not any(line[:16] in redact(text) for line in body)


def test_a_header_with_no_key_hides_nothing():
    text = private_key()[0].splitlines()[0] + "\ndone\n" + seq(10) + r(64)
    assert redact(text) == text
    certificate = private_key("CERTIFICATE")[0]
    assert redact(certificate) == certificate


def test_known_values_are_masked_as_they_are_and_escaped():
    known = Redactor(['p@ss "word"', "first line\nsecond line", r(3000)])
    text = f'a p@ss "word" b p%40ss%20%22word%22 c p@ss \\"word\\" first line\nsecond line {r(3000)}.'
    for padding in ("", PADDING):
        assert MASK.sub("#", known.redact(padding + text)) == padding + "a # b # c # #\n# #."


def test_thousands_of_known_values_are_all_found():
    values = [r(20, seed=seed) for seed in range(3000)]
    assert Redactor(values).redact("\n".join(values)) == "\n".join(
        ["[REDACTED:secret]", *(f"[REDACTED:secret_{number}]" for number in range(2, 3001))]
    )


@pytest.mark.parametrize("value", ["", "abc12", "1234567", "true", "password", "xxxxxxxx", "       "])
def test_a_trivial_value_is_ignored(value):
    assert Redactor([value]).redact(f"a {value} b") == f"a {value} b"


def test_a_child_sees_what_its_parent_learns_and_tells_it_nothing():
    parent = Redactor()
    child = parent.including(["childish"])
    assert MASK.sub("#", child.redact("childish parental")) == "# parental"
    parent.add(["parental"])
    assert MASK.sub("#", child.including([]).redact("childish parental")) == "# #"
    assert MASK.sub("#", parent.redact("childish parental")) == "childish #"


def test_spans_count_raw_bytes():
    data = b"\xff\xc3\xa9\r\npassword=hunter2\xfe\r\n" + TOKEN.encode()
    assert [(data[a:b], kind) for a, b, kind in Redactor().spans(data)] == [
        (b"hunter2\xfe", "password"),
        (TOKEN.encode(), "github"),
    ]


@given(st.lists(st.sampled_from(FORMS + HARMLESS + private_key()[0].splitlines()), max_size=8))
def test_redaction_is_idempotent_and_keeps_lines(lines):
    known = Redactor(["ACTED:pass", "bob:hunter"])
    text = "\n".join(lines).replace("@@", "hunter2")
    masked = known.redact(text)
    assert known.redact(masked) == masked
    assert masked.count("\n") == text.count("\n")


def test_variable_names_tell_secrets_from_settings():
    secret = "DB_PASSWORD PGPASSWORD MYSQL_PWD GITHUB_TOKEN token apiKey STRIPE_KEY SECRET_KEY_BASE DB_PASS GH_PAT"
    plain = "PWD OLDPWD SSH_AUTH_SOCK TOKEN_FILE KEY_PATH PATH MAX_TOKENS SSH_ASKPASS GIT_AUTHOR_NAME XAUTHORITY key"
    assert [name for name in (secret + " " + plain + " PUBLIC_KEY").split() if is_secret_name(name)] == secret.split()
