"""Masking takes linear time on text that is made to trip its patterns."""

import time

from board.model.masking import Masker
from board.model.text import without_base64
from tests.benchmarks.corpus import Writer
from tests.benchmarks.harness import Report

AWKWARD = [
    *("password=", 'password="', "password: ", "token=a ", "authorization: ", "cookie: a=b; ", "--password ", "sk-"),
    *("://a:", "://a:b@", "eyJaaaaaaaaa.", "bearer ", "curl -u a:", "-----BEGIN PRIVATE KEY-----\n", "\x1b[1m"),
    *("a", "A1+/" * 15 + " ", "data:;base64,", "\\", "1\tpassword: x\n"),
    *("mysql -p", "mysql -a ", "docker login -u ", "htpasswd -b ", "sshpass -p ", "echo a | sudo -S ", "| a ", "| gh "),
    *("<password>", "<password>a</", "name: password\n", "name: password\n value: ", "password ", "password '"),
    *("ENV A_TOKEN ", "f('password', '", "IDENTIFIED BY ", "identified by ", "a:5432:a:a:", "a:5432:a:a:a ", "@tcp("),
    *("- value: ", "- value: a\n name: password\n", "vault login ", "auth=('a', '", "<secret>\n"),
    *("auth=", "://a1", "hvs.", "A", "ATATT3", "board_", "/sign-in#", "password for a ", "a_key" + " " * 50),
]


def seconds_a_megabyte(text, masker):
    began = time.process_time()
    masker.text(without_base64(text))  # storing a long text masks only its ends, which would hide any growth
    return (time.process_time() - began) / len(text) * 1e6


def main():
    masker = Masker()
    small, large = (
        [seconds_a_megabyte(piece * (size // len(piece)), masker) for piece in AWKWARD] for size in (200_000, 2_000_000)
    )
    with Report() as report:
        report.figure("ordinary code", 1 / seconds_a_megabyte(Writer(1).code(100_000), masker), "MB/s")
        report.figure(f"the slowest of {len(AWKWARD)} awkward texts", 1 / max(large), "MB/s")
        growth = max(later / first for first, later in zip(small, large, strict=True))
        report.figure("most growth in time for each byte, at ten times the size", growth, "×", at_most=3)


if __name__ == "__main__":
    main()
