"""The programs of examples/."""
import re
import struct

from harness import BUILD


def test_every_philosopher_eats(cli):
    output = cli.spawn([BUILD / "examples/philosophers", "5", "30"]).finish()
    waits = re.findall(r"(\d+) philosophers: the longest wait was ([\d.]+) meals", output)
    assert [seats for seats, meals in waits if float(meals) >= 0.9] == ["5", "30"]


def test_the_banks_total_never_changes(cli):
    folder = cli.folder / "accounts"
    folder.mkdir()
    output = cli.spawn([BUILD / "examples/bank", folder]).finish()
    assert output == "800 transfers, and each of 400 audits found 500\n"
    balances = [struct.unpack("i", path.read_bytes())[0] for path in folder.iterdir()]
    assert sum(balances) == 500 and balances != [100] * 5
