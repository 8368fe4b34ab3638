"""Pressing Tab in bash and in zsh."""
import shutil

import pytest

from harness import ROOT

SCRIPTS = ROOT / "packaging" / "completion"
SHELLS = {
    "bash": (["bash", "--norc", "--noprofile", "-i"],
             f". /usr/share/bash-completion/bash_completion; . {SCRIPTS}/allot.bash"),
    "zsh": (["zsh", "-f", "-i"], "fpath=($PWD $fpath); autoload compinit; compinit -u -D"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(cli, shell):
    cli.daemon.connect().define(gpu={"members": ["a b;$(touch ran)"]})
    lease = cli("take --ttl 1h account:7").strip()
    (cli.folder / "laboratory.yaml").touch()
    shutil.copy(SCRIPTS / "allot.zsh", cli.folder / "_allot")
    words, preparation = SHELLS[shell]
    terminal = cli.terminal(words)
    terminal.type(f"{preparation}; allot() {{ printf '<%s>' \"$@\"; echo; }}; echo ready$?\n")
    terminal.expect("ready0")
    for typed, completed in [
        ("undr", "<undrain>"),
        ("run db --kill-a", "<run><db><--kill-after>"),
        ("define x --pati", "<define><x><--patience>"),
        ("run -n gpu/", "<run><-n><gpu/a b;$(touch ran)>"),
        ("drain account:", "<drain><account:7>"),
        ("run --hold ", f"<run><--hold><{lease}>"),
        ("revoke ", f"<revoke><{lease}>"),
        ("apply labo", "<apply><laboratory.yaml>"),
        ("run db -- cat labo", "<run><db><--><cat><laboratory.yaml>"),
    ]:
        terminal.type(f"allot {typed}\t\n")
        assert terminal.expect(r"(<[^<>%]*>)+\r\n")[0].strip() == completed
    assert not (cli.folder / "ran").exists()


def test_completion_starts_no_daemon(own_cli, sandbox):
    assert own_cli("--complete run ''") == ""
    assert not (sandbox / "own").exists()
