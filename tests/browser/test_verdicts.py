from playwright.sync_api import expect


def test_the_page_shows_each_suite_and_each_file_of_a_patch(board, visit):
    def run(command, output):
        board.post("s", command, "test", cmd=command, detail=output, ok=True)

    files = [
        {"path": "/srv/shop/tax.py", "diff": "@@\n-a = 1\n+a = 2"},
        {"path": "/srv/shop/README.md", "diff": "+Tax"},
    ]
    board.post("s", "Fix the tax", "prompt", cwd="/srv/shop")
    board.post("s", "Edit tax.py, README.md", "edit", file="/srv/shop/tax.py", facts={"files": files})
    run("cd api && pytest | tail", "2 failed, 10 passed in 0.41s")
    run("cd web && npm test", "Tests: 4 passed, 4 total")
    run("cargo test | head -1", "running 2 tests")
    page = visit("/s/s")
    verdicts = ["Failed after the last edit", "Run, but the result is not known", "Passed after the last edit"]
    expect(page.locator("#tests .verdict")).to_contain_text(verdicts)
    expect(page.locator("#tests .faint")).to_have_text(["pytest in api", "cargo", "jest in web"])
    expect(page.locator(".kind-test .result")).to_have_text(["failed", "passed", "result not known"])
    page.locator("#files summary", has_text="README.md").click()
    expect(page.locator("#files .diff .added")).to_have_text(["Tax"])
    page.locator("#e2 summary").click()
    expect(page.locator("#e2 .diff")).to_have_count(2)
