"""What counts as a secret: the table of rules, and the tokens that a prefix gives away.

This module is part of the installed hook, like `masking.py`, which says what that demands.
"""

import re

from board.model import masking_positions as positions
from board.model.masking_scan import Finder, Scan

Triggered = list[tuple[str, str, Finder]]

# Each maps the regex for the rest of a token to the prefixes that it follows.
_UNDERSCORE_TOKENS = {
    r"[A-Za-z0-9]{20,}": "gh[pousr]_ npm_ hf_ gsk_ r8_ do[opr]_v1_ shpat_ shpss_ lin_api_ ntn_ sbp_ whsec_",
    r"[A-Za-z0-9]{30,}": "shpca_ shppa_ nf[pcoub]_ rubygems_ sq[apu]_ bkua_ rnd_ napi_ vc[pk]_ jina_",
    r"[0-9a-f]{48}": "board_",  # this board's tokens, its daemon's keys and its browsers' sign-ins
    r"[0-9a-f]{32}(?![0-9A-Za-z])": "ff_",  # this board's file tokens
    r"eyJ[\w+/=-]{20,}": "glc_ ops_",
    r"[A-Za-z0-9]{16,}": "[sr]k_live_ [sr]k_test_",
    r"[\w-]{20,}": "github_pat_ dckr_pat_ lsv2_pt_ sntry[su]_ sb_secret_",
    r"(?=[\w-]{0,40}\d)[\w-]{30,}": "lsv2_sk_ glsa_ figd_ pscale_tkn_ pscale_pw_ pcsk_ CCIPAT_ dckr_oat_ fo1_",
}
_DASH_TOKENS = {
    r"[\w-]{16,}": "sk-ant- sk-proj- sk-svcacct- sk-admin- GOCSPX- AGE-SECRET-KEY- tskey-auth- tskey-api-",
    r"(?=[\w-]{0,24}\d|\w{20})[\w-]{20,}": "sk-",
    r"[\w-]{20,}(?:\.\w\w\.\w{9})?": "glpat- glptt- gl[dr]t-",
    r"[A-Za-z0-9-]{16,}": "xox[abeprs]- xapp-",
    r"[A-Za-z0-9]{32,}": "xai- pplx- tvly-",
    r"AgE[\w-]{20,}": "pypi-",
    r"(?=[\w-]{0,40}\d)[\w-]{24,}": "PMAK- NRAK- nvapi- sq0atp- sq0csp- xkeysib- glcbt- glft- gloas- tskey-client-",
    r"[0-9a-f]{32,40}(?![\w-])": "pul-",
}
_DOT_TOKENS = {
    r"[\w-]{20,}": r"ya29\. dp\.pt\. dp\.ct\. dp\.sa\. dp\.st\. dp\.st\.[a-z]{3}\. \w{14}\.atlasv1\.",
    r"(?=[\w-]{0,40}\d)[\w-]{24,}": r"hv[sbr]\. [MNO]\w{23}\.[\w-]{6}\. [MNO]\w{25}\.[\w-]{6}\.",  # Vault, Discord
    r"[\w-]{22}\.[\w-]{40,}": r"SG\.",
    r"[\w-]{100,}": r"sl\. sl\.u\.",
}
_TOKENS = {"_": _UNDERSCORE_TOKENS, "-": _DASH_TOKENS, ".": _DOT_TOKENS}
_NAME_ENDS = ("pass", "pwd", "secret", "token", "key", "credential", "auth", "cookie")
_NAME_SUFFIX = r"(?:word|wd|phrase|_base|(?<=key)[_-]?data|(?<=auth)orization|(?<=credential)s)?"
_ANY_NAME_SUFFIX = re.sub(r"\(\?<=\w+\)", "", _NAME_SUFFIX)
KEY_ENDS = (*_NAME_ENDS, "password", "passwd", "passphrase", "key_base", "credentials", "authorization", "data")
# A name that ends its line matches too, so that `suspects` sees the keys that `value` acts on.
_OPERATOR = (
    r"(?:(?:\\{0,3}[\"']\]?)?(?P<operator>(?:: ?(?:str|string|bytes))?[ \t]{0,40}(?::=|=>|=(?!=))|[ \t]?:(?!:))|$)"
)
_URL_PASSWORD = (  # it may hold an "@", but never runs on over the host into a query
    r"://(?:((?=[\w-]{0,40}\d)(?=[\w-]{0,24}[a-z0-9]{16})[\w-]{20,256}+)(?::x-oauth-basic|:)?@"  # a token as the user
    r"|[^\s:/?#\"'`;|&<>]{0,256}+:(?!\d*[/?#,])([^\s/@\"'`;|&<>(\\]{1,2048}+(?:@[\w!%*+=.~:-]{0,128}+){0,4})@)"
)
_PGPASS_PORT = r":(?:\d?[56]\d{3}|\*):"
_PGPASS = _PGPASS_PORT + r"(?:[A-Za-z_][\w-]{0,63}+|\*):[A-Za-z_*][\w.@-]{0,63}+:(?=[^\s:]{1,256}+(?!\S))"
_DATA_SOURCE = r"@(?:tcp|unix)\("
_SECRET_FLAG_END = f"(?:{'|'.join(_NAME_ENDS[:5])})"


def _starts_word(prefix: str) -> str:
    """Look back over `prefix`, capturing it, for the start of a word; an escaped line break counts as one."""
    return rf"(?<=({prefix}))(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix}))"


def _tokens_after(separator: str, tokens: dict[str, str]) -> str:
    """One regex for many providers, which starts from the separator that ends all their prefixes."""
    choices = (f"(?:{'|'.join(map(_starts_word, prefixes.split()))}){rest}" for rest, prefixes in tokens.items())
    return rf"{separator}(?=[\w-]{{16}})(?<=[A-Za-z0-9].)(?:{'|'.join(choices)})"


# One pass over the text finds the keys of AWS, Google, Atlassian, Artifactory and Telegram's bots.
_CAPITAL_A_TOKENS = (
    rf"A(?=[\w-]{{19}})(?:[KS]IA{_starts_word('A[KS]IA')}[A-Z0-9]{{16}}(?![A-Za-z0-9])"
    rf"|Iza{_starts_word('AIza')}[\w-]{{30,}}"
    rf"|(?:T[AC]TT3{_starts_word('AT[AC]TT3')}|(?:TBB|KCp){_starts_word('A(?:TBB|KCp)')})[\w=-]{{28,}}"
    r"|A(?<=\d{8}:AA)[\w-]{30,})"
)


def _after_name(end: str) -> str:
    """A regex for a name that ends in `end`, with whatever may stand between that name and its value."""
    return rf"(?m)(?P<name>{end}{_NAME_SUFFIX})(?:{positions.joints(end)}|{_OPERATOR}[ \t]*)"


# A trigger, a regex, whether both read the lower-cased text, and what finds the secret from its match.
# Each regex must treat a line break like the text's end, because `suspects` checks many lines at once.
RULES: tuple[tuple[str, str, bool, Finder], ...] = (
    *((end, _tokens_after(re.escape(end), tokens), False, Scan.token) for end, tokens in _TOKENS.items()),
    ("A", _CAPITAL_A_TOKENS, False, Scan.token),
    ("dapi", rf"dapi{_starts_word('dapi')}[0-9a-f]{{32}}(?:-\d)?", False, Scan.token),
    ("eyJ", r"eyJ(?:(?<![\w-]eyJ)|(?<=\\[nrt]eyJ))[\w-]{8,}+(?:\.[\w-]{2,}+){2,4}", False, Scan.token),
    ("hooks", r"hooks(?:\.slack\.com/services/\w{1,16}/\w{1,16}|/\d{17,20})/([\w-]{20,})", True, Scan.group),
    ("-----BEGIN", r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----", False, Scan.private_key),
    ("://", _URL_PASSWORD, True, Scan.group),
    ("sig", r"sig(?:(?<=[?&-]sig)(?:nature)?=|(?<=/sig)n-in(?:#|%23))([\w%+/=-]{16,})", True, Scan.group),
    (":", _PGPASS, False, positions.pgpass),
    ("@", _DATA_SOURCE, False, positions.data_source),
    (" -", positions.SHORT_FLAG, False, positions.commands),
    ("|", positions.PIPE_TO_READER, False, positions.piped),
    *((program, source, True, positions.bare_argument) for program, source in positions.BARE_ARGUMENTS.items()),
    *((program, program + positions.ORACLE_LOGIN, True, Scan.group) for program in positions.ORACLE_PROGRAMS),
    (" login ", r" login (?<=(?:vault|cargo) login )(?!-)", False, positions.login_token),
    ("- value: ", positions.VALUE_BEFORE_NAME, False, positions.value_before_name),
    ("identified ", positions.IDENTIFIED_BY, True, positions.sql),
    ("bearer ", r"bearer (?=[\w.~+/-]{0,40}\d|[a-z]{20})([\w.~+/-]{8,}=*)", True, Scan.group),
    (
        "curl",
        r"-(?<!\S-)(?:[a-zA-Z]{0,4}u ?|-(?:proxy-)?user[ =])(?P<quote>[\"']?)[\w.@+${}-]{0,128}+:",
        False,
        Scan.curl,
    ),
    (
        "--",
        rf"--(?<![\w-]--)(?!no-|ask-)(?P<name>[a-z-]{{0,32}}{_SECRET_FLAG_END}{_NAME_SUFFIX}) +(?![ -])",
        True,
        Scan.flag,
    ),
    *((end, _after_name(end), True, positions.named) for end in _NAME_ENDS),
)

NARROWER_TRIGGERS = {
    **{end: "|".join(" ".join(tokens.values()).split()) for end, tokens in _TOKENS.items()},
    "A": "A[KS]IA|AIza|AT[AC]TT3|ATBB|AKCp|:AA",
    ":": _PGPASS_PORT,
    "@": _DATA_SOURCE,
    " -": rf"[ \t]-{positions.FLAG_NAME}",
    "--": rf"--[a-z-]*{_SECRET_FLAG_END}",
    "hooks": r"hooks(?:\.slack|/\d)",
    "://": r"://[^ \n/]*@",
    "sig": r"sig(?:nature)?=|/sign-in",
    "|": r"\| ?(?:sudo |chpasswd|passwd |[a-z]+ secret )|--password-stdin|--with-token",
    **{end: rf"{end}{_ANY_NAME_SUFFIX}(?:[^a-z_./]|$)" for end in _NAME_ENDS},
}
"""For a trigger that most texts hold, a regex without lookarounds that is found wherever the rule's own regex is."""

# No two rules have the same trigger.
_ON_TEXT, _ON_LOWER = (
    {trigger: (source, find) for trigger, source, on_lower, find in RULES if on_lower == wanted}
    for wanted in (False, True)
)


def triggered(text: str) -> Triggered:
    """The rules whose trigger is in the text, each as the text that it reads, its regex and its finder."""
    lower = _lowered(text)
    found = []
    for trigger in _ON_TEXT:
        if trigger in text:
            found.append((text, *_ON_TEXT[trigger]))
    for trigger in _ON_LOWER:
        if trigger in lower:
            found.append((lower, *_ON_LOWER[trigger]))
    return found


def _lowered(text: str) -> str:
    """Lower case with every offset kept: U+0130 alone grows when lowered."""
    lower = text.lower()
    return lower if len(lower) == len(text) else text.replace("\u0130", "?").lower()
