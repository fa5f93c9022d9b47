"""Secrets are masked, everything else is left as it was, and masking twice changes nothing."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from board.model import masking
from board.model.masking import MASK, Masker
from board.store.tokens import new_secret

BODY = "aB3dE6gH9jK2mN5pQ8sT" * 2
BEGIN, END = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
PREFIXES = "sk- sk-ant-api03- sk-proj- AIza ya29. ghp_ ghs_ github_pat_ glpat- xoxb- sk_live_ whsec_ npm_ pypi-AgE hf_"
TOKENS = [*(prefix + BODY for prefix in PREFIXES.split()), "AKIA" + "A1B2" * 4, "eyJ" + f"{BODY}.{BODY}.{BODY}"]
MORE_PREFIXES = "hvs. hvb. dp.pt. dp.st.dev. ATATT3 ATCTT3 ATBB AKCp glsa_ figd_ PMAK- NRAK- nvapi- sq0atp- nfp_ sqp_"
TOKENS += [prefix + BODY for prefix in MORE_PREFIXES.split()]
TOKENS += [new_secret(), "ff_" + "0a" * 16, "dapi" + "0a" * 16, "SG" + f".{BODY[:22]}.{BODY}"]
TOKENS += ["M" + f"{BODY[:23]}.Ab3dE6.{BODY}", BODY[:14] + ".atlas" + f"v1.{BODY}"]

# What stands between « and » is the secret.
SECRETS = [
    "DB_PASSWORD=«hunter2»",
    "password=«hunter2»",
    "İİ password=«swordfish» next",
    "export GITHUB_TOKEN=«abc» && make",
    "PGPASSWORD='«two words»' psql",
    'password = "«a;b&c\\"d»"',
    'password: str = "«hunter2»"',
    "password = «hunter2»",
    "db:\n  password: «swordfish»\n  port: 5432",
    '{"api_key": "«abc»", "user": "demo"}',
    '{\\"password\\": \\"«hunter2»\\"}',
    """curl -d '{"password": "«two words»"}' db.test""",
    'os.environ["API_KEY"] = "«abc»"',
    f"aws_secret_access_key = «{BODY}/x+y»",
    f"STRIPE_KEY=«{BODY}»",
    "postgres://demo:«p@ss:w»@db.test/x",
    "https://demo:«hunter2»@db.test?to=a@b.test",
    "env:\n  DB_PASSWORD: «correct-horse»\n  API_KEY: «my_value» # ours",
    'sort_key="a api_key=«abc123»"',
    "redis://:«hunter2»@db.test",
    f"https://db.test/?access_token=«abc»&page=2&key=«{BODY}»&sig=«{BODY}»",
    "curl -s -u demo:«hunter2» https://db.test",
    "curl --user 'demo:«hunter2»' https://db.test",
    "login --password «x» --verbose",
    "login --token=«abc123» --verbose",
    'curl -H "Authorization: Bearer «abc»" -H "X-Api-Key: «abc123»" db.test',
    "Authorization: Basic «ZGVtbzpkZW1v»",
    "curl -H 'Cookie: a=«1»; sid=«abc»'; ls",
    "Set-Cookie: sid=«abc»; Path=/; HttpOnly",
    f"{BEGIN}\n«{BODY}»\n«Ab==»\n{END}\nls",
    f"+{BEGIN}\n+«{BODY}»\n+«Ab12»\n+{END}",
    f"-{BEGIN}\n-«{BODY}»\n-«Ab12»\n-{END}",
    f'"{BEGIN}\\n«{BODY}»\\n«Ab12»\\n{END}\\n"',
    f"     1\t{BEGIN}\n     2\t«{BODY}»\n     3\t«Ab12»\n     4\t{END}",
    f"{BEGIN}\n«{BODY}»\nrm -rf build",
    "PASSWORD=«x»;rm -rf build",
    "PASSWORD=«x»|sh",
    "PASSWORD=«x»$(reboot)",
    'PASSWORD="«x»$(reboot)"',
    'PASSWORD="«x»\nreboot\n"',
    'echo "password="«x»;reboot;""',
    """echo '"' "password="«x»;reboot;\"\"""",
    # Commands
    "docker login -u me -p «hunter2» registry.test",
    "helm registry login r.test \\\n  -u me \\\n  -p '«two words»'",
    "az login --service-principal -u me -p=«hunter2»",
    "sshpass -p «swordfish» ssh -p 2222 box",
    "sshpass -p'«hunter2»' scp a box:",
    "redis-cli -h db.test -a «hunter2» ping; ls -a here",
    "mysql -u app -p«hunter2» -P 3306 shop",
    "docker exec db /usr/bin/mysqldump -uroot -p'«hunter2»' shop|gzip",
    'ssh box "mariadb -u app -p«hunter2»"',
    "mysql -p«x»;reboot",
    "mysqladmin -u root password «hunter2»",
    "mongosh -u app -p «hunter2»",
    "redis-cli AUTH «hunter2»",
    "redis-cli -h db.test --tls auth app «hunter2» 2>&1",
    "net user me «hunter2» /add",
    "net use Z: \\\\files\\share /user:me «hunter2»",
    "rabbitmqctl add_user app '«hunter2»'",
    "sqlplus -S app/«hunter2»@db",
    "expdp app/«hunter2» schemas=shop",
    "jdbc:oracle:thin:app/«hunter2»@db.test:1521/shop",
    "sqlcmd -S db.test -U sa -P «hunter2»",
    "ldapsearch -x -D cn=admin -w «hunter2»",
    "smbclient //box/share -U me%«hunter2»",
    "htpasswd -cb users me «hunter2»",
    "openssl pkcs12 -in a.p12 -passin pass:«hunter2»",
    "keytool -list -storepass «changeit» -v",
    "unzip -P «hunter2» a.zip",
    "7z x -p«hunter2» a.7z",
    f"aws configure set aws_secret_access_key «{BODY}» --profile shop",
    "npm config set //r.test/:_authToken «abc123»",
    "git config --global sendemail.smtpPass «swordfish»",
    "gh secret set DEPLOY --body «abc» --repo a/b",
    'gh secret set DEPLOY -b "«abc»"',
    "aws ssm put-parameter --name /shop/db_password --value «hunter2»",
    "echo «hunter2» | docker login -u me --password-stdin",
    "echo '«hunter2»' | sudo -S ls",
    "printf '%s' «hunter2» | gh auth login --with-token",
    "set -gx API_TOKEN «abc»",
    'run(["login", "--password", "«hunter2»"])',
    "ssh-keygen -t ed25519 -N «hunter2» -f key",
    "twine upload -u me -p «hunter2» dist/*",
    'ConvertTo-SecureString "«hunter2»" -AsPlainText',
    f"vault login «{BODY}»",
    'get(url, auth=("me", "«hunter2»"))',
    # SQL
    "CREATE USER app WITH PASSWORD '«two words»';",
    """psql -c "alter role app with encrypted password '«swordfish»'" shop""",
    "CREATE USER 'app'@'%' IDENTIFIED BY '«swordfish»';",
    "alter user app identified with caching_sha2_password by '«swordfish»';",
    "CREATE USER app IDENTIFIED BY «swordfish»;",
    "SET PASSWORD FOR 'app'@'%' = '«swordfish»';",
    "UPDATE user SET x = PASSWORD('«swordfish»');",
    # Files
    "- name: DB_PASSWORD\n  value: «swordfish»\n- name: LEVEL\n  value: debug",
    '    11\t- name: "API_TOKEN"\n    12\t  value: "«abc»"',
    "+ - name: DB_PASSWORD\r\n+   value: «swordfish»",
    '[{"name": "DB_PASSWORD", "value": "«swordfish»"}]',
    "ParameterKey=DBPassword,ParameterValue=«swordfish»",
    '<add key="ApiKey" value="«abc»"/>',
    "<password>«swordfish»</password>",
    '<wsse:Password Type="text">«a&amp;b»</wsse:Password>',
    "<clientSecret><![CDATA[«abc»]]></clientSecret>",
    "<name>db.password</name>\n  <value>«swordfish»</value>",
    '<entry key="db.password">«swordfish»</entry>',
    "<secret>\n  «swordfish»\n</secret>",
    "- value: «swordfish»\n  name: DB_PASSWORD",
    "<key>API_KEY</key>\n<string>«abc»</string>",
    "define( 'DB_PASSWORD', '«swordfish»' );",
    'os.getenv("DB_PASSWORD", "«hunter2»")',
    "ENV API_TOKEN «abc»\nRUN make",
    f"    client-key-data: «{BODY}==»",
    f"  tls.key: «{BODY}»",
    '{"auths": {"r.test": {"auth": "«bWU6cHc=»"}}}',
    f"//r.test/:_auth=«{BODY}»",
    "machine api.test login me password «swordfish»",
    "machine api.test\n  login me\n  password «swordfish»\n",
    "requirepass «swordfish»",
    "db.test:5432:shop:app:«swordfish»\n*:*:*:postgres:«hunter2»",
    'echo "localhost:5433:*:app:«hunter2»" > ~/.pgpass',
    # Addresses
    f"git clone https://«{BODY}»@git.test/a/b",
    f"https://«{BODY}»:«x-oauth-basic»@git.test/a/b",
    "app:«hunter2»@tcp(db.test:3306)/shop",
    f"https://api.telegram.org/bot1234567890:«AA{BODY}»/getMe",
    f"http://127.0.0.1:26071/sign-in#«{BODY[:30]}-_»",
    *(f"use «{token}», then\\n«{token}»" for token in TOKENS),
]
ORDINARY = [
    "net user me /delete",
    "the net user count went up",
    "internet user growth slows",
    "sqlplus / as sysdba",
    "sqlplus app/x$(reboot)@db",
    "sqlplus app/$DB_PASSWORD@db",
    "redis-cli get auth here",
    "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    "123e4567-e89b-12d3-a456-426614174000",
    "token = parse(x)",
    "password: str",
    "password: SecretStr",
    "password: *shared",
    'user_pass = "%s:%s" % pair',
    "authorization = sign2(request)",
    "f(token=token, password=pw)",
    "connect(password=args.password)",
    "max_tokens=4096",
    "TOKEN=$TOKEN",
    'TOKEN="${TOKEN:-}"',
    "token: ${{ secrets.X }}",
    'api_key = os.environ["X"]',
    "task-1234-rename-the-long-module-name",
    "Change the password: it is too short. Bearer tokens expire.",
    'if password == "x": pass',
    'token = "NAME"',
    "PWD=/home/demo1",
    "http://localhost:8080/@scope/pkg",
    "docker run -u 1000:1000 image",
    "Use the --password flag or --password-stdin",
    "PASSWORD= reboot",
    'PASSWORD="$(cat file)"',
    "PASSWORD=`reboot`",
    'grep "password=" a; reboot; echo "x"',
    'input("Password: ").strip("x")',
    "echo http://a:b;reboot;@c",
    f"{BEGIN}\nreboot\n{END}",
    "mkdir -p build/out && docker run -p 8080:80 shop && ssh -p 2222 box",
    "docker run --name mysql -p3306:3306 mysql; docker run --name mongo -p 27017:27017 mongo",
    "mysql -u app -p shop",
    "find /var/lib/mysql mysql -print",
    "docker login r.test && mkdir -p out",
    "docker login -u me -p $TOKEN",
    "docker login -u USER -p PASSWORD",
    "pytest -k login -p no:cacheprovider",
    "mysql -p$(reboot)",
    "gzip -P x; gh pr create --body text; gh secret set A --body $A",
    'echo "$TOKEN" | docker login --password-stdin',
    "A row is identified by 'id', and its password 'field' is hashed.",
    "Then set password rules for the login page password reset",
    "password reset\nPassword v2beta1",
    "npm config set api_key",
    "- name: LOG_LEVEL\n  value: debug",
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:",
    "the api_key value is wrong",
    "ENV PORT 8080",
    "- value: debug\n  name: LEVEL\n- value: shop\n- name: DB_PASSWORD",
    "ssh-keygen -N '' -f key; vault login -method=oidc",
    "<password>${env.PASSWORD}</password>",
    '<label for="password">Password</label> <input type="password"></input>',
    "cat <password>x;reboot;</dev/null",
    'fields = ("password", "email")',
    'data.get("password", "")',
    'auth: OAuth2Provider, "auth": "required"',
    "ssh://git@git.test/a/b https://first-name-last-name-2024@git.test",
    "cart.py:5432:if x:y:z 2001:5860:abcd:ef01:1:2:3:4",
    "board_column_with_a_very_long_name_indeed /sign-in#top",
]


def unmarked(marked):
    return marked.replace("«", "").replace("»", "")


@pytest.mark.parametrize("marked", SECRETS, ids=range(len(SECRETS)))
def test_masks_the_secret_and_nothing_more(marked):
    expected = MASK.join(part.split("»")[-1] for part in marked.split("«"))
    assert Masker().text(unmarked(marked)) == expected
    assert Masker().suspects(unmarked(marked))


@pytest.mark.parametrize("text", ORDINARY)
def test_leaves_ordinary_text_alone(text):
    assert Masker().text(text) == text


@pytest.mark.parametrize("text", ["the tests pass now", "max_tokens=4096", "ls --all my_dir", "see https://db.test/x"])
def test_does_not_suspect_a_mere_trigger(text):
    assert not Masker().suspects(text)


def test_masks_json_values_by_content_and_by_key():
    kept = {"max_tokens": "5", "token_count": "123456", "key": "Enter", "secret": None, "TOKEN": "$TOKEN", "n": 1.5}
    value = {"password": "hunter2", "in": [{"Authorization": "Bearer abc", "apiKey": ["x"]}, TOKENS[0]], **kept}
    masked = {"password": MASK, "in": [{"Authorization": f"Bearer {MASK}", "apiKey": [MASK]}, MASK], **kept}
    assert Masker().value(value) == masked == Masker().value(masked)
    assert value["password"] == "hunter2"


@pytest.mark.parametrize("key", ["password", "Authorization", "X-Api-Key", "Cookie", "credentials", "SECRET_KEY_BASE"])
def test_suspects_a_key_that_names_a_secret(key):
    assert Masker().value({key: "hunter2"}) == {key: MASK}
    assert Masker().suspects(f"{key}\nhunter2")


def test_keys_that_mask_alike_keep_their_values():
    assert Masker().value({TOKENS[0]: 1, TOKENS[1]: 2}) == {MASK: 1, f"{MASK} (2)": 2}


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"corp-\d+", "a corp-12 b", f"a {MASK} b"),
        (r"pin (?P<secret>\d+)|other", "pin 12 other", f"pin {MASK} other"),
        (r"z*", "abc", "abc"),
        (r"mask|\[", f"mask {MASK}", f"{MASK} {MASK}"),
    ],
)
def test_added_patterns(pattern, text, expected):
    assert Masker([pattern]).text(text) == expected


def test_an_invalid_pattern_is_named():
    with pytest.raises(ValueError, match=r"corp-\("):
        Masker(["corp-("])


def test_turned_off_it_changes_nothing():
    masker = Masker(["x"], enabled=False)
    assert masker.text("password=x") == "password=x"
    assert masker.value({"password": "x"}) == {"password": "x"}
    assert not masker.suspects("password=x")


def test_it_needs_only_the_standard_library():
    root = str(Path(masking.__file__).parents[2])
    script = f"import sys; sys.path.append({root!r}); from board.model.masking import Masker\n"
    script += "print(Masker().text('password=x1'))"
    assert subprocess.check_output([sys.executable, "-I", "-S", "-c", script], text=True) == f"password={MASK}\n"


@pytest.mark.parametrize("patterns", [(), ("mask", r"\]\w", r"^x", r"=(?P<secret>\S*)")])
def test_masking_is_idempotent_and_suspects_misses_nothing(patterns):
    chance, masker = random.Random(6), Masker(patterns)
    samples = [*map(unmarked, SECRETS), *ORDINARY, MASK, "password", "token"]
    cleared = changed = 0
    for _ in range(3000):
        text = ""
        for sample in chance.choices(samples, k=chance.randint(1, 4)):
            start, end = sorted(chance.choices(range(len(sample) + 1), k=2))
            text += chance.choice([sample, sample[start:], sample[:end]]) + chance.choice(["", *"\n\r \"'=:\\"])
        masked = masker.text(text)
        changed += masked != text
        assert masker.text(masked) == masked
        if not masker.suspects(text):
            cleared += 1
            assert all(masker.text(part) == part for part in (text, *text.split("\n"), *text.splitlines()))
    assert changed > 500
    assert patterns or cleared > 100
