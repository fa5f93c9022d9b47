"""A real `board team serve` process, which is asked as `tests.support.Daemon` asks an ordinary one."""

from tests.support import BOARD, Daemon, bearer, eventually


class Server(Daemon):
    """Its HOME is empty and read-only, and is also its working and its temporary folder."""

    def __init__(self, folder, database_url, token=None):
        super().__init__(folder)
        self.empty_home = folder / "empty"
        self.empty_home.mkdir(0o555)
        self.env |= {"HOME": str(self.empty_home), "TMPDIR": str(self.empty_home), "BOARD_DATABASE_URL": database_url}
        self.http.headers.update(bearer(token))

    def start(self):
        self._launch([*BOARD, "team", "serve", "--port", str(self.port)], self.empty_home)
        eventually(lambda: "Ctrl-C stops" in self.output() or self.process.poll() is not None, seconds=60)
        assert self.process.poll() is None, self.output()
        return self

    def take(self, member):
        """Posts what is new on a member's board, as its sender would."""

        def post(body):
            headers = bearer(member.secret) | {"content-encoding": "gzip"}
            return self.http.post("/api/forward", content=body, headers=headers).raise_for_status().json()

        member.forwarding.send_to(post)
