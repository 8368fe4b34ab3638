"""define, undefine, apply, export and status."""
import json
import re

import yaml

LAB = """\
strict: false
resources:
  db: {patience: 2, max: 1h}
  port: {members: 9000-9099, env: PORT}
  odd: {members: ['007', 'no', '1e3']}
  board:
    members:
      pi-1:
        labels: [arm64, wifi]
        env: {SERIAL: /dev/ttyUSB0}
"""


def apply(cli, text, options=""):
    (cli.folder / "lab.yaml").write_text(text)
    cli(f"apply {options} lab.yaml")


def exported(cli):
    return yaml.safe_load(cli("export"))["resources"]


def test_export_gives_back_what_was_applied_also_after_a_restart(cli):
    apply(cli, LAB.replace("'", ""))
    assert yaml.safe_load(cli("export")) == yaml.safe_load(LAB)
    before = cli("export")
    cli.spawn(["sh", "-c", "allot export | allot apply --prune -"]).finish()
    cli.daemon.stop()
    cli.daemon.start()
    assert cli("export") == before


def test_a_change_of_any_one_key_is_not_taken_for_a_repeat(cli):
    pool = {"members": ["a"], "order": "share"}
    counter = {"units": 2, "overbook": "linear"}
    member = {"labels": ["big"], "env": {"A": "1"}, "units": 2}
    changes = [
        (pool, {"members": ["b"], "env": "GPUS", "vars": {"A": "1"}, "local": True, "seats": 2,
                "order": "value", "shares": {"ana": 2}, "half-life": "1h", "per-user": 1,
                "top-priority": 0, "patience": 8, "max": "1h", "clean": "always", "idle": "1h",
                "home": "a"}),
        (counter, {"units": 3, "overbook": "safe", "risk": 0.5, "turn": "1s"}),
        ({}, {"prefix": True}),
        ({**pool, "shares": {"ana": 2}}, {"shares": {"ana": 3}}),
        ({**pool, "shares": {"ana": 2}, "vars": {"A": "1"}, "top-priority": 0},
         {"shares": {"bo": 2}, "vars": {"A": "2"}, "top-priority": 0.5}),
        *(({"members": {"a": member}}, {"members": {"a": {**member, key: value}}})
          for key, value in {"labels": ["small"], "env": {"B": "1"}, "units": 3}.items()),
    ]
    client = cli.daemon.connect()
    for before, values in changes:
        for key, value in values.items():
            client.define(x=before)
            former = client.call("EXPORT")
            client.define(x={**before, key: value})
            assert client.call("EXPORT") != former, key

    (cli.folder / "lab.yaml").write_text("resources: {x: {zzzzzz: 1}}")
    all_keys = re.split(", | or ", cli.error("apply lab.yaml").partition("; use ")[2].strip())
    assert {key for _, values in changes for key in values} == set(all_keys)


def test_only_what_is_named_is_replaced_unless_pruned(cli):
    cli("define mem --units 64 --order lottery")
    cli("define gpu --members '0[big],1' --env GPUS")
    apply(cli, "resources: {mem: {units: 8}, db: {}}")
    gpu = {"members": {0: {"labels": ["big"]}, 1: {}}, "env": "GPUS"}
    assert exported(cli) == {"mem": {"units": 8}, "gpu": gpu, "db": {}}
    cli("undefine db")
    assert set(exported(cli)) == {"mem", "gpu"}
    apply(cli, "resources: {mem: {units: 8}}", "--prune")
    assert set(exported(cli)) == {"mem"}


def test_applying_again_ends_no_hold(cli):
    apply(cli, LAB)
    cli.hold("board")
    apply(cli, LAB.replace("wifi", "lte"), "--prune")
    assert not cli.is_free("board")


def test_strict(cli):
    apply(cli, "strict: yes\nresources: {cache: {}}")
    assert "cahce" in cli.error("run cahce -- true")


def test_a_bad_file_changes_nothing(cli):
    apply(cli, LAB)
    before = cli("export")
    (cli.folder / "bad.yaml").write_text("resources:\n  mem: {units: 1}\n  gpu: {memebers: 0-1}\n")
    assert cli.error("apply --prune bad.yaml") == (
        'allot: bad.yaml:3: unknown key "memebers"; did you mean "members"?\n'
    )
    assert "stdin is empty" in cli.error("apply --prune -")
    assert "No such file" in cli.error("apply none.yaml")
    assert "Is a directory" in cli.error("apply .")
    assert "64 MiB" in cli.error("apply /dev/zero")
    assert "did you mean --members?" in cli.error("define gpu --memebers 0-1")
    assert "units: " in cli.error("define mem --units lots")
    assert cli("export") == before


def test_the_largest_pool(cli):
    cli("define port --members 0-65535 --env PORT")
    assert cli("run port/65535 -- printenv PORT") == "65535\n"
    assert "claim fewer members" in cli.error("run port=20000 -- true", status=126)


def test_status_leaves_out_the_idle_members_of_a_large_pool(cli):
    cli("define port --members 0-99")
    cli.hold("port/77")
    assert re.findall(r"^  (port/\d+)", cli("status"), re.MULTILINE) == ["port/77"]


def test_status_shows_resources_holds_and_waiters(cli):
    cli("define gpu --members 2,10")
    cli("define mem --units 64")
    holder = cli.hold("gpu@llama mem=16 --as ana")
    waiter = cli.start("run gpu=all -p 0.9 -- ./train --fast")
    cli.daemon.wait_for(waiters=1)
    daemon, resources, holds, waiters = cli("status").split("\n\n")
    assert f"at {cli.daemon.address}, pid {cli.daemon.process.pid}," in daemon
    assert resources.splitlines() == [
        "RESOURCE  KIND     USE       WAITERS  GROUP",
        "gpu       pool     1 of 2    1",
        "  gpu/2   member   held               llama",
        "  gpu/10  member   free",
        "mem       counter  16 of 64",
    ]
    assert f"{holder.id}  gpu@llama mem=16  gpu/2 mem  " in holds and " as ana " in holds
    assert "gpu=all  gpu" in waiters and waiters.endswith(f"{waiter.pid}  ./train --fast\n")
    assert json.loads(cli("status --json"))["holds"][0]["id"] == holder.id


def test_users_text_never_reaches_a_terminal_as_escape_codes(cli):
    cli.start("run db -c", "exec cat # \033[2J\u009b2J\n")
    cli.daemon.wait_for(holds=1)
    assert r"\x1b[2J" in cli("status")
    for line in ("status", "status --json"):
        assert cli(line).replace("\n", "").isprintable()


def test_status_watch_outlasts_the_daemon(cli):
    watcher = cli.start("status --watch --json")
    watcher.line()
    cli.daemon.stop()
    assert "trying again" in watcher.stderr.readline()
