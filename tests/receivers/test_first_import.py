import subprocess
import sys

from board.model.price_library import built_in_table
from board.store.price_file import PriceFiles
from board.system.home import Home


def test_warming_up_makes_the_librarys_own_price_table(tmp_path):
    program = "import os, sys; from board.receivers.first_import import warm_up; warm_up(sys.argv[1]); os.wait()"
    subprocess.run([sys.executable, "-c", program, str(tmp_path / "home")], check=True)
    files = PriceFiles.of(Home(tmp_path / "home"))
    assert files.has_tables()
    assert files.read_tables() == [built_in_table()]
