"""How a client finds its daemon, proves who it is, and trusts what answers."""
import socket
import subprocess

import pytest

from test_daemon_network import HASH

UNSET = {"ALLOT_DIR": "", "ALLOT_SERVER": ""}


@pytest.fixture
def client_file(sandbox):
    path = sandbox / "home/.config/allot/client.conf"
    path.parent.mkdir(parents=True)
    return path


def certify(folder, name):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
                    "-addext", "subjectAltName=DNS:localhost", "-keyout", f"{name}.key",
                    "-out", f"{name}.pem"], cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem", folder / f"{name}.key"


def test_the_first_setting_decides(own_cli, make_daemon, client_file):
    by_file, by_folder, by_server = (make_daemon().start() for _ in range(3))
    client_file.write_text(f"server = {by_file.address}\n")
    env = dict(UNSET)
    for daemon, setting in [
        (by_file, {}),
        (by_folder, {"ALLOT_DIR": str(by_folder.folder)}),
        (by_server, {"ALLOT_SERVER": by_server.address}),
    ]:
        env.update(setting)
        assert f'"{daemon.folder}"' in own_cli("status --json", env=env)
    by_server.stop()
    assert by_server.address in own_cli.error("status", env=env, status=69)


def test_tls_verifies_the_certificate_the_host_and_the_user(
    own_cli, sandbox, make_daemon, free_port, client_file
):
    certificate, key = certify(client_file.parent, "lab")
    stranger, _ = certify(sandbox, "stranger")
    (sandbox / "users").write_text(f"ann {HASH}\n")
    port = free_port()
    make_daemon("--listen", f"tls://127.0.0.1:{port}", "--users", sandbox / "users",
                "--tls-cert", certificate, "--tls-key", key).start()
    client_file.write_text(
        f"\ufeff# the lab\r\n\r\nServer =\xa0tls://localhost:{port}\r\n"
        '  user: ann # me\r\nsecret="s3cret"\r\nca = lab.pem'
    )
    status = own_cli("run db -- allot status --json", env=UNSET)
    assert '"ann"' in status and "s3cret" not in status

    for setting, code, complaint in [
        ({"ALLOT_CA": str(stranger)}, 69, "not trusted"),
        ({"ALLOT_SERVER": f"tls://127.0.0.1:{port}"}, 69, "mismatch"),
        ({"ALLOT_SERVER": f"tcp://localhost:{port}"}, 69, "tcp://localhost"),
        ({"ALLOT_CA": str(key)}, 64, "no PEM certificate"),
        ({"ALLOT_SECRET": "wr0ng"}, 77, "refuses this client"),
    ]:
        errors = own_cli.error("run db -- true", env={**UNSET, **setting}, status=code)
        assert complaint in errors and "wr0ng" not in errors


def test_a_secret_goes_only_to_the_servers_that_it_is_written_beside(own_cli, client_file):
    client_file.write_text("server = tcp://127.0.0.1:1\nuser = ann\nsecret = s3cret\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        job = own_cli.start(f"status --server tcp://127.0.0.1:{listener.getsockname()[1]}")
        with listener.accept()[0] as other:
            greeting = other.recv(4096)
            other.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            job.finish(69)
    assert b"HELLO" in greeting and b"s3cret" not in greeting
    assert "does not speak allot's protocol" in job.errors


def test_a_bad_client_file_names_the_line_and_never_the_secret(own_cli, client_file):
    for text, complaint in [
        (b"\nsevrer = unix:/a", ':2: unknown key "sevrer"; did you mean "server"?'),
        (b"server = lab:7420", ':1: "lab:7420" is not an address'),
        (b"server = tcp://ann:s3cret@lab:7420", ":1: an address cannot carry credentials"),
        (b"secret = s3cret\nsecret = s3cret", ":2: secret was set on line 1"),
        (b"secret = 's3cret", ":1: a value that starts with a quote"),
        (b"s3cret", ":1: expected a line like"),
        ("user = ann".encode("utf-16"), " has NUL bytes"),
        (b"#" * 70_000, " is over 64 KiB"),
    ]:
        client_file.write_bytes(text)
        errors = own_cli.error("status", env=UNSET)
        assert f"{client_file}{complaint}" in errors and "s3cret" not in errors


def test_a_folder_too_deep_for_a_socket_address_works(own_cli, sandbox):
    env = {"ALLOT_DIR": str(sandbox / ("deep" * 40))}
    assert own_cli("run db -- echo ran", env=env) == "ran\n"
    own_cli("stop", env=env)
