"""Finds the secrets that only their position gives away: in a command, in SQL, in XML or in a configuration file.

This module is part of the installed hook, like `masking.py`, which says what that demands.
"""

import re
from collections.abc import Iterator

from board.model.masking_scan import KEYWORD, PLACEHOLDER, Scan, Span, fits, kind_of, looks_random, spans_of

_QUOTE = r"\\?[\"']"
_GAP = r"(?:[ \t]|\\\r?\n){1,40}+"
_ARGUMENTS = rf"(?:{_GAP}[^\s;&|\\]{{1,200}}+){{0,20}}?{_GAP}"
_PROGRAM_START = r"(?:\A|[\s\"'`(;&|=]|bin/|\\n)\Z"
_PORTS = r"[\d.]+:[\d.:]+(?:/\w+)?\Z"
_PROSE = r"(?:[A-Z_]+|flag|option|argument|and|or|is|to|for|with|the|password)\W?\Z"

FLAG_NAME = r"(?:[pPawUkN]|AsPlainText|[a-zA-Z]{0,3}b|u ?root password|-(?:body|value|secret-string))"
SHORT_FLAG = rf"-(?<=[ \t]-){FLAG_NAME}"
"""Matches in any command of `_COMMANDS`, so that most texts are spared the search for each of those programs."""

# Each maps a program's name to the regex for what stands between that name and the password.
_COMMANDS = {
    # Only an attached value counts: `-p shop` asks for the password, and opens the database `shop`.
    "mysql": rf"[a-z_.]{{0,12}}{_ARGUMENTS}-p(?!rint|rune|ath\b|erm\b)",
    "mysqladmin": rf"{_ARGUMENTS}password{_GAP}",
    "mariadb": rf"[a-z-]{{0,12}}{_ARGUMENTS}-p",
    "mongo": rf"(?:sh|dump|restore|export|import|stat|top)?{_ARGUMENTS}-p(?!rint|rune|ath\b|erm\b)(?:{_GAP})?",
    "redis-": rf"(?:cli|benchmark){_ARGUMENTS}-a{_GAP}",
    "valkey-": rf"(?:cli|benchmark){_ARGUMENTS}-a{_GAP}",
    "sshpass": rf"(?:{_GAP}-v)?{_GAP}-p(?:{_GAP})?",  # a later -p is the port of ssh
    "login": rf"(?<=\w\w login){_ARGUMENTS}-p(?:=|{_GAP})?",  # docker, podman, helm, az, oc, cf and others
    "sqlcmd": rf"{_ARGUMENTS}-P(?:{_GAP})?",
    "cqlsh": rf"{_ARGUMENTS}-p{_GAP}",
    "cypher-shell": rf"{_ARGUMENTS}-p{_GAP}",
    "ldap": rf"(?:search|add|modify|delete|whoami|passwd){_ARGUMENTS}-w{_GAP}",
    "mosquitto_": rf"[ps]ub{_ARGUMENTS}-P{_GAP}",
    "ipmitool": rf"{_ARGUMENTS}-P{_GAP}",
    "smbclient": rf"{_ARGUMENTS}-U ?[\w.@/\\-]{{1,128}}+%",
    "htpasswd": rf"(?: -\w)?? -[a-zA-Z]{{0,3}}b[a-zA-Z]{{0,3}}{_ARGUMENTS}(?=\S{{1,256}}+ *(?:[\n;&|>]|\Z))",
    "openssl": rf"{_ARGUMENTS}(?:-k{_GAP}|-pass(?:in|out|word)?{_GAP}pass:)",
    "ssh-keygen": rf"{_ARGUMENTS}-[NP]{_GAP}",
    "twine": rf"{_ARGUMENTS}-p{_GAP}",
    "security": rf" add-(?:generic|internet)-password{_ARGUMENTS}-w{_GAP}",
    "ConvertTo-SecureString": r" (?:-String |-AsPlainText (?:-Force )?)?",
    "zip": rf"{_ARGUMENTS}-P{_GAP}",
    "unzip": rf"{_ARGUMENTS}-P{_GAP}",
    "7z": rf"[az]?{_ARGUMENTS}-p",
    "secret": rf" set{_ARGUMENTS}(?:-b(?:{_GAP})?|--(?:body|value)(?:=|{_GAP}))",  # gh and az
    "secretsmanager": rf"{_ARGUMENTS}--secret-string(?:=|{_GAP})",
}

_WORD = r"[^\s;&|/\"'-][^\s;&|]{0,128}+"
BARE_ARGUMENTS = {
    "net use": rf"net use(?:r (?:{_WORD}|\"[^\"\n]{{1,64}}+\")"
    r"|(?: \w:)? \\\S{1,256}+ /u(?:ser)?:\S{1,128}+) (?![/*])",
    "rabbitmqctl": rf"rabbitmqctl (?:add_user|change_password|authenticate_user) {_WORD} ",
    "redis-cli": rf"redis-cli(?: -\S{{1,32}}+(?: {_WORD})??){{0,8}} auth (?:{_WORD} (?=[^\s;&|<>#])(?!\d>))?",
}
"""Maps a program to the regex for all that stands before a password which no flag announces. Both are in lower case."""
ORACLE_PROGRAMS = ("sqlplus", "expdp", "impdp", "jdbc:oracle:")
ORACLE_LOGIN = r"(?:thin:|oci:|(?: -\w{1,16}+){0,4} [\"']?)\w{1,64}+/([^\s/@\"'`;|&<>(\\]{1,128}+)(?![/(])"
"""What follows one of those programs, up to the password in `user/password@database`."""

PIPE_TO_READER = (
    r"\| ?(?:sudo (?:-k )?-k?S|(?:sudo )?(?:chpasswd|passwd --stdin|[a-z]{2,12} (?:secret (?:set|put|create)"
    r"|[^\n|;&]{0,200}?--(?:password-stdin|with-token))))"
)
"""A pipe into a program that reads a secret from its input."""
_ECHOED = r"""(?:echo(?: -[ne])?|printf(?: ["']?%s(?:\\n)?["']?)?) (?=(?:"[^"\n]*+"|'[^'\n]*+'|[^\s|]++) ?\Z)"""

VALUE_BEFORE_NAME = r"- value: (?=[^\n]{1,4096}+\n[ \t+\d→]{1,80}+name: [\"']?(?P<name>[\w.-]{1,64}))"

IDENTIFIED_BY = r"identified (?:(?:with|via) \w{1,40} )?(?:by|as|using)(?: password)?[ (]"
_SQL_STATEMENT = r"(?i)\b(?:(?:create|alter) (?:or replace )?(?:user|role|login)|grant)\b[^;]*\Z"

# What opens a line or a command in which a space is all that stands between a name and its value.
_SETTER = (
    r"(?:\b(?:ENV|ARG|setenv|SetEnv|setx|set(?: -[a-zA-Z]{1,4}){0,3}|SET|config(?: --[a-z]+)?|secrets? (?:set|put))"
    r" +[\"']?[\w./:@-]*|\bmachine \S+\s+(?:(?:login|account|port) \S+\s+)*|\blogin \S+\s+|\bngrok (?:config )?)\Z"
)
_DIRECTIVES = ("requirepass", "masterauth", "-storepass", "-keypass", "-srcstorepass", "-deststorepass", "-password")
_ELEMENT_OPENING = r"<(?:\w+[:.])*\Z|<(?:property|entry|string|param) (?:name|key)=\"[\w.]*\Z"
_SETTER_CALL = r"(?i)\b(?:define|(?:put|set)_?env|set_?(?:property|default)|put)\( ?\\?[\"'][\w.]*\Z"


def joints(end: str) -> str:
    """A regex for what joins a name that ends in `end` to its value, other than an operator such as `=`."""
    line_numbers = r"(?:[\s,+-]|\\n|\d{1,6}[\t→:]){1,80}+"
    # In prose, `key` or `token` is usually a whole word. As a setting's name, it is part of a longer one.
    in_longer_name = rf"(?<![\s\"'(]{end})"
    return (
        rf"(?P<pair>(?:{_QUOTE})?{line_numbers}(?:{_QUOTE})?(?:parameter)?value(?:{_QUOTE})?(?: {{0,20}}[:=] ?| ))"
        r"|(?P<element>(?:</(?:name|key)>\s{0,80}+<(?:value|string)|(?: [\w:]{1,32}=\"[^\"<>\n]{0,200}+\"){0,3}|\")>"
        r"\s{0,80}+(?:<!\[cdata\[)?(?=(?P<content>[^<>\r\n\]]{1,4096}+)(?:\]\]>)?\s{0,80}+</))"
        rf"|(?P<argument>{_QUOTE}, ?(?={_QUOTE}))"
        rf"|(?P<space>{in_longer_name}(?:[ \t]{{1,40}}+(?![=:\s])|(?<=password)\((?=')))"
        + (r"|(?P<login> ?=? ?\([\"'][^\"'\n]{0,128}+[\"'], ?(?=[\"']))" if end == "auth" else "")
    )


def named(scan: Scan, match: re.Match[str]) -> Iterator[Span]:
    """The value after a name that suggests a secret."""
    joint = match.lastgroup
    if joint in ("name", "operator"):
        yield from scan.assignment(match)
        return
    if joint == "login":  # `auth=("user", "password")`
        yield from (span for span in scan.value(match.end()) if looks_random(scan.text[slice(*span)]))
        return
    lead, name = scan.whole_name(match)
    kind = kind_of(name, scan.regexes)
    if kind not in ("strong", "weak"):
        return
    if joint == "element":
        spans = _element(scan, match, lead)
    elif joint == "pair":
        is_pair = scan.regexes[r"(?i)(?:name|key)[\\\"']* *[:= ] ?[\\\"']*[\w./:-]*\Z"].search(lead)
        spans = scan.value(match.end()) if is_pair else iter(())
    elif joint == "argument":
        spans = _second_argument(scan, match, lead, name)
    else:
        spans = _after_space(scan, match, lead, name)
    yield from _fitting(scan, kind, name, spans)


def _fitting(scan: Scan, kind: str, name: str, spans: Iterator[Span]) -> Iterator[Span]:
    for start, end in spans:
        value = scan.text[start:end]
        if fits(kind, name, value, scan.regexes) and not scan.regexes[KEYWORD].match(value):
            yield start, end


def _element(scan: Scan, match: re.Match[str], lead: str) -> Iterator[Span]:
    """`<password>…</password>`, `<entry key="password">…</entry>`, or the element after `<name>password</name>`."""
    start, end = match.span("content")
    is_named = match["element"].startswith("</") or scan.regexes[_ELEMENT_OPENING].search(lead)
    # The text between two tags could be a shell's commands between two redirections, so only one word is masked.
    word = scan.regexes[r"(?:[^\s;&|`$]|&\w+;|\$(?![({]))+\Z"].match(scan.text[start:end])
    if is_named and word and not word[0].startswith("[masked") and not scan.regexes[PLACEHOLDER].match(word[0]):
        yield start, end


def _second_argument(scan: Scan, match: re.Match[str], lead: str, name: str) -> Iterator[Span]:
    """`define("DB_PASSWORD", "…")`, or `["--password", "…"]`. Any other pair of strings is probably a list of names."""
    is_call = scan.regexes[r"\w\( ?\\?[\"'][\w.]*\Z"].search(lead)
    if is_call or name.startswith("--"):
        is_setter = scan.regexes[_SETTER_CALL].search(lead)
        for start, end in scan.value(match.end()):
            value = scan.text[start:end]
            if is_setter or (looks_random(value) and not scan.regexes[r"[A-Z0-9]+_[A-Z0-9_]+\Z|-"].match(value)):
                yield start, end


def _after_space(scan: Scan, match: re.Match[str], lead: str, name: str) -> Iterator[Span]:
    """`ENV API_TOKEN …`, `aws configure set …`, a `.netrc`, and SQL's `PASSWORD '…'`."""
    at, plain = match.end(), name.lower()
    is_quoted = scan.regexes[rf"[NE]?{_QUOTE}"].match(scan.text, at)
    if plain == "password" and is_quoted:
        is_sql = name.isupper() or scan.regexes[_SQL_STATEMENT].search(scan.before(match.start(), 200))
        if is_sql:
            yield from scan.value(at + (scan.text[at] in "NE"))
            return
    if plain == "password" and (account := scan.regexes[r"(?i)for \S{1,200} ?= ?(?:password\()?"].match(scan.text, at)):
        if lead.lower().endswith("set "):
            yield from scan.value(account.end())
        return
    is_directive = plain in _DIRECTIVES or plain[2:] in _DIRECTIVES
    opens_line = scan.regexes[r"(?:\A|\n)(?: *\d+[\t→])?[ \t+-]*\Z"].search(lead)
    setter = scan.regexes[_SETTER].search(lead)
    if not (is_directive or opens_line or setter):
        return
    for start, end in scan.value(at):
        value = scan.text[start:end]
        if value.startswith("-") or scan.regexes[_PROSE].match(value):
            continue
        # A sentence can begin "set password" too, but it goes on, and its next word is an ordinary one.
        is_last = scan.regexes[r"\\?[\"']?(?:[ \t]*(?:[\r\n;&|]|\Z)| -| machine )"].match(scan.text, end)
        is_certain = is_directive or (setter and (plain != "password" or setter[0].startswith("machine")))
        if (is_last and is_certain) or ((is_last or is_certain) and looks_random(value) and not name.istitle()):
            yield start, end


def sql(scan: Scan, match: re.Match[str]) -> Iterator[Span]:
    """`IDENTIFIED BY …`, in capitals or in a statement, since it is also plain English."""
    is_capitals = scan.text.startswith("IDENTIFIED", match.start())
    if is_capitals or scan.regexes[_SQL_STATEMENT].search(scan.before(match.start(), 200)):
        yield from _unless_prose(scan, match.end())


def commands(scan: Scan, _: re.Match[str]) -> Iterator[Span]:
    """Looks once through the whole text for the programs that take a password as an argument."""
    scan.read_to = len(scan.text) + 1
    for program, rest in _COMMANDS.items():
        if program in scan.text:
            yield from spans_of(scan.text, scan.text, program + rest, _password_argument, scan.regexes)


def _password_argument(scan: Scan, match: re.Match[str]) -> Iterator[Span]:
    if scan.regexes[_PROGRAM_START].search(scan.before(match.start(), 4)):
        for start, end in _unless_prose(scan, match.end()):
            value = scan.text[start:end]
            # In `docker run --name mysql -p3306:3306`, the flag is Docker's.
            if not (value.startswith("-") or scan.regexes[_PORTS].match(value)):
                yield start, end


def bare_argument(scan: Scan, match: re.Match[str]) -> Iterator[Span]:
    """The password after one of `BARE_ARGUMENTS`. A sentence can hold the same words, but it goes on after them."""
    if scan.regexes[_PROGRAM_START].search(scan.before(match.start(), 4)):
        for start, end in _unless_prose(scan, match.end()):
            if scan.regexes[r"\\?[\"'`]?(?:[ \t]*(?:[\r\n;&|>]|\Z)| [/-]| \d>)"].match(scan.text, end):
                yield start, end


def login_token(scan: Scan, match: re.Match[str]) -> Iterator[Span]:
    """`vault login …` and `cargo login …`"""
    yield from (span for span in scan.value(match.end()) if looks_random(scan.text[slice(*span)], 16))


def value_before_name(scan: Scan, match: re.Match[str]) -> Iterator[Span]:
    """A YAML item whose `value` comes before its `name`."""
    if (kind := kind_of(match["name"], scan.regexes)) in ("strong", "weak"):
        yield from _fitting(scan, kind, match["name"], scan.value(match.end()))


def piped(scan: Scan, match: re.Match[str]) -> Iterator[Span]:
    """`echo … | docker login --password-stdin`"""
    before = scan.before(match.start(), 300)
    if echo := scan.regexes[_ECHOED].search(before):
        yield from scan.value(match.start() - len(before) + echo.end())


def pgpass(scan: Scan, match: re.Match[str]) -> Iterator[Span]:
    """The last field of `host:port:database:user:password`."""
    host = scan.before(match.start(), 256)
    if scan.regexes[r"(?:[\w.-]+|\*)(?:[\s\"'→+]|\Z)"].match(host[::-1]):
        yield from scan.value(match.end())


def data_source(scan: Scan, match: re.Match[str]) -> Iterator[Span]:
    """The password in Go's `user:password@tcp(host)/database`."""
    backwards = scan.regexes[r"([^\s:\"'`;|&<>()]+):\w"].match(scan.before(match.start(), 128)[::-1])
    if backwards and not scan.regexes[PLACEHOLDER].match(backwards[1][::-1]):
        yield match.start() - len(backwards[1]), match.start()


def _unless_prose(scan: Scan, at: int) -> Iterator[Span]:
    """A manual writes `-p PASSWORD` or `the -p flag`. A quoted value is always meant as it stands."""
    for start, end in scan.value(at):
        if start > at or not scan.regexes[_PROSE].match(scan.text[start:end]):
            yield start, end
