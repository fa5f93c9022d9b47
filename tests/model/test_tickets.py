import pytest

from board.model.tickets import ticket_in

BRANCHES = {
    "SHOP-101": """SHOP-101 shop-101 feature/shop-101-cart feature/SHOP-101_cart fix-shop-101 fix-cart-SHOP-101
        nell/shop-101-2-steps bugfix/Shop-101/cart worktree-shop-101 release/SHOP-101 SHOP-101-and-SHOP-102
        feature/shop-101-column-sort shop-101-day-view""",
    "ENG-7": "nell/eng-7-fix-login ENG-7",
    "ENT-64": "nell/ent-64-status-shows-sessions",
    "B2B-12": "feat/B2B-12",
    "#45": """45-fix-cart fix/45-cart fix/45 fix/#45-cart issue-45 issue45 issues/45 gh-45 GH-45 fix-45 nell/45_cart
        fix/issue-45-20260309-1200 cart-issue-45 45-move-to-utf-8""",
    None: """main HEAD utf-8 fix/UTF-8-names release-1.2 release/1.2 release/1.x release/24 v1-2 python-3 python-311
        python-3-upgrade node-18 sha-256 feature/SHA-256 ISO-8601-dates CVE-2026-1234 gpt-5 fix/CVE-2026-1234
        20260205-cli 2026-03-09-notes nell/2026-03-09 03-09-notes 2026/03/09 notes-2026-03-09 report-2026 260309-cli
        dependabot/npm_and_yarn/lodash-4.17.21 dependabot/pip/foo-12 renovate/vite-5.x renovate/abc-123
        worktree-agent-a426df90 worktree-agent-12345678 agent-123456 wt/1234 task-3fa85f64 fix/1234abcd
        12345678-1234-4abc-8def-123456789012 patch-1 nell-patch-1 revert-123-fix-cart cart-2 nell/test2 nell/2
        nell/improve-explain-2 nell/1to1-bugs phase-2-cart sprint-12 fix/404-page feature/2-factor-auth 64-bit
        x86-64 hotfix/1-2-3 feature/react-19-upgrade tissue45 fix/base-64""",
}


@pytest.mark.parametrize("ticket", BRANCHES)
def test_a_branch_gives_a_ticket_only_where_it_names_one(ticket):
    branches = BRANCHES[ticket].split()
    assert {branch: ticket_in(None, branch) for branch in branches} == dict.fromkeys(branches, ticket)


@pytest.mark.parametrize(
    ("task", "ticket"),
    [
        ("45-fix-cart.md", "#45"),
        ("007-pay.md", "#007"),
        ("#45", "#45"),
        ("4", "#4"),
        ("tasks/45-fix-cart.md", "#45"),
        ("Fix the cart (closes #45).", "#45"),
        ("https://forge.test/shop/shop/issues/45", "#45"),
        ("SHOP-101: fix the cart", "SHOP-101"),
        ("shop-101-cart.md", "SHOP-101"),
        ("Read UTF-8 names, for SHOP-101.", "SHOP-101"),
        ("45 tests fail", "ENT-9"),
        ("2026-03-09-notes.md", "ENT-9"),
        ("Make the button #333333", "ENT-9"),
        ("fix-cart.md", "ENT-9"),
    ],
)
def test_the_task_comes_before_the_branch(task, ticket):
    assert ticket_in(task, "ENT-9") == ticket
