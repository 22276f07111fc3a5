"""A wrong config file, a damaged folder or the wrong etcd: a clear error, and nothing destroyed."""

import json
import os
import shutil

import pytest

from tests.serve.harness import Serve, contents
from tests.support.builders import node
from tests.support.programs import scripts
from trimtab.cluster import local
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ClusterError
from trimtab.sandbox import binaries
from trimtab.sandbox.credentials import write_kubeconfig
from trimtab.serve.config import read_config
from trimtab.serve.errors import ServeError
from trimtab.serve.etcd import choose_etcd
from trimtab.serve.folder import DataFolder
from trimtab.serve.pki import Pki

# The config file


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("driver: []", "serve.yaml: driver: is not a known field"),
        ("drivers: {platform: libvirt}", "drivers: must be a list"),
        ("drivers: [{namespace: lab}]", r"drivers\[0\].platform: is required"),
        ("drivers: [{platform: exec, namespace: My Lab}]", r"drivers\[0\].namespace: must be a name of lower-case"),
        ("drivers: [{platform: exec}, {platform: exec}]", r"drivers\[1\].name: an earlier driver is also default/exec"),
        ("backups: {keep: 0}", "backups.keep: must be greater than or equal to 1"),
        ("drivers:\n\t- platform: exec", "serve.yaml:2.*not tabs"),
    ],
)
def test_a_wrong_config_file(tmp_path, text, message):
    (tmp_path / "serve.yaml").write_text(text)
    with pytest.raises(ServeError, match=message):
        read_config(tmp_path / "serve.yaml")


def test_folders_are_relative_to_the_config_file(tmp_path):
    (tmp_path / "serve.yaml").write_bytes("manifests: m\r\ndrivers:\r\nbackups: {directory: ../b}".encode("utf-8-sig"))
    config = read_config(tmp_path / "serve.yaml")
    assert (config.manifests, config.backups.directory) == (f"{tmp_path}/m", f"{tmp_path}/../b")


def test_options_are_checked_before_anything_starts(serve):
    (serve.root / "ca.pem").touch()
    (serve.root / "token").write_text("trimtab@pve!driver=secret")
    drivers = [
        {"platform": "proxmox", "args": ["--address=pve1", "--ca-file=ca.pem", "--token-file=token"]},
        {"platform": "proxmux"},
        {"platform": "proxmox", "name": "other"},
        {"platform": "simulator", "args": ["--interval=soon"]},
        {"platform": "simulator", "name": "a", "config": {}},
        {"platform": "simulator", "name": "b", "args": ["-n", "lab"]},
        {"platform": "simulator", "name": "c", "args": ["--kubeconfig=other"]},
        {"platform": "exec", "config": {"mvoe": ["echo"]}},
        {"platform": "exec", "name": "right", "config": {"move": {"command": ["echo"]}}},
        {"platform": "exec", "name": "file", "args": ["--config=lost.yaml"]},
    ]
    serve.configure(drivers=drivers, operator={"args": ["--lease-second=5"]})
    expected = [
        "operator.args: No such option",
        "drivers[1].platform: there is no driver 'proxmux'; the installed ones are exec,",
        "drivers[2].args: Missing option '--address'",
        "drivers[3].args: Invalid value for '--interval'",
        "drivers[4].config: the simulator driver takes only args",
        "drivers[5].args: give the namespace in the field `namespace`",
        "drivers[6].args: --kubeconfig cannot be given",
        "drivers[7].config: move: is required; mvoe: is not a known field",
        "drivers[9].args: lost.yaml: No such file",
    ]
    for line, start in zip(serve.refusal().splitlines(), expected, strict=True):
        assert line.startswith(f"Error: {serve.config_file}: {start}")
    assert not serve.data.exists()


# The data folder


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("used")) as serve:
        serve.start().create(node("a"))
        serve.stop()
        return serve.data


def overwrite(path, offset=0):
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(b"\xa5" * 16384)


def change_state(data, **changes):
    (data / "state.json").write_text(json.dumps(json.loads((data / "state.json").read_text()) | changes))


def wal(data):
    return next(data.glob("etcd/member/wal/*.wal"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        pytest.param(lambda d: shutil.rmtree(d / "etcd"), "snap/db is missing or empty", id="no etcd data"),
        pytest.param(lambda d: wal(d).unlink(), "*.wal is missing or empty", id="no log"),
        pytest.param(lambda d: overwrite(wal(d), 4096), "damaged: etcd exited with status", id="a corrupt log"),
        pytest.param(lambda d: overwrite(d / "etcd/member/snap/db"), "damaged: etcd exited", id="a corrupt database"),
        pytest.param(lambda d: (d / "state.json").unlink(), "state.json is missing", id="no state"),
        pytest.param(lambda d: (d / "state.json").write_text(""), "state.json cannot be read", id="an empty state"),
        pytest.param(lambda d: change_state(d, clusterUid=None), "state.json is older", id="an early state"),
        pytest.param(lambda d: change_state(d, layout=2, more=1), "layout 2, from a newer Trimtab", id="newer"),
        pytest.param(lambda d: change_state(d, etcdSeries=[3, 99]), "needs etcd 3.99 or 3.100", id="newer etcd"),
        pytest.param(lambda d: (d / "pki/ca.key").unlink(), "ca.key is missing", id="a lost key"),
    ],
)
def test_a_damaged_folder_is_left_as_it_is(used, serve, damage, message):
    shutil.copytree(used, serve.data, symlinks=True, ignore=shutil.ignore_patterns("run"))
    damage(serve.data)
    before = contents(serve.data)
    assert message in serve.refusal()
    after = contents(serve.data)
    # etcd notes in its database that it was opened.
    opened = {serve.data / "etcd/member/snap/db"} if "etcd exited" in message else set()
    assert {path for path in before if after.get(path) != before[path]} <= opened
    assert before.keys() <= after.keys()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        pytest.param(lambda d: change_state(d, clusterUid="other"), "has lost its objects", id="other data"),
        pytest.param(lambda d: os.truncate(wal(d), 50_000), "its log is cut short", id="a log that lost its end"),
    ],
)
def test_damage_that_etcd_does_not_notice(used, serve, damage, message):
    shutil.copytree(used, serve.data, symlinks=True, ignore=shutil.ignore_patterns("run"))
    damage(serve.data)
    error = serve.refusal()
    assert message in error
    assert f"trimtab restore --kubeconfig {serve.data}/kubeconfig -f {serve.data}.damaged/backups/latest.json" in error


def test_a_folder_of_something_else(serve):
    (serve.data / "etcd" / "member").mkdir(parents=True)
    serve.data.chmod(0o755)
    assert "is not a Trimtab data folder, and is not empty (it contains etcd)" in serve.refusal()
    assert (os.listdir(serve.data), serve.data.stat().st_mode & 0o777) == (["etcd"], 0o755)  # noqa: PTH208


def test_the_config_file_and_manifests_may_be_in_the_folder(serve):
    (serve.root / "serve.log").unlink()
    (serve.root / "lost+found").mkdir()
    DataFolder(serve.root).inspect([serve.config_file, serve.manifests / "pools" / "lab"])
    with pytest.raises(ServeError, match="it contains manifests"):
        DataFolder(serve.root).inspect([serve.config_file])


def test_the_advice_never_names_an_earlier_damaged_folder(tmp_path):
    (tmp_path / "data.damaged").mkdir()
    advice = str(DataFolder(tmp_path / "data").damaged("torn"))
    assert f"mv {tmp_path}/data {tmp_path}/data.damaged.2\n" in advice
    assert advice.endswith(f"-f {tmp_path}/data.damaged.2/backups/latest.json")


def test_backups_are_never_taken_for_manifests(serve):
    serve.configure(manifests=".")
    assert f"contains the data folder {serve.data}, whose files would be applied" in serve.refusal()
    assert not serve.data.exists()
    with pytest.raises(ServeError, match="contains the backup folder"):
        DataFolder(serve.data, str(serve.manifests)).check_outside(serve.manifests)
    DataFolder(serve.manifests / ".data").check_outside(serve.manifests)
    DataFolder(serve.root).check_outside(serve.manifests)


def test_lost_keys_are_made_again_only_on_request(tmp_path):
    pki = Pki(tmp_path / "pki")
    with pytest.raises(ServeError, match=f"is missing.*\n.*mkdir {tmp_path}/pki"):
        pki.prepare(is_new=False)
    (tmp_path / "pki").mkdir()
    pki.prepare(is_new=False)
    token = pki.token()
    pki.serving.certificate.write_text("torn")
    pki.prepare(is_new=False)
    assert (pki.token(), pki.renewal_is_due()) == (token, False)


# Choosing etcd


@pytest.mark.parametrize(
    ("installed", "data", "chosen", "warns"),
    [
        pytest.param(["3.4.16", "3.4.21"], None, "3.4.21", False, id="a fixed one, though later on PATH"),
        pytest.param(["3.5.4", "3.5.5"], None, "3.5.5", False, id="the same in 3.5"),
        pytest.param(["3.4.20", "3.5.4"], None, "3.4.20", True, id="a warning if none is fixed"),
        pytest.param(["3.3.25", "3.6.0"], None, "3.6.0", False, id="never one before 3.4"),
        pytest.param(["3.5.9", "3.4.23"], (3, 4), "3.4.23", False, id="no upgrade without need"),
        pytest.param(["3.4.16", "3.5.9"], (3, 4), "3.5.9", False, id="an upgrade to a fixed one"),
        pytest.param(["3.6.1", "3.4.16"], (3, 4), "3.4.16", True, id="no upgrade that skips a version"),
        pytest.param(["3.4.23", "3.5.0"], (3, 5), "3.5.0", True, id="no downgrade"),
        pytest.param(["3.6.1"], (3, 4), "3.4.16", True, id="the cache is filled if nothing fits"),
    ],
)
def test_which_etcd(tmp_path, monkeypatch, installed, data, chosen, warns):
    def etcd(version):
        return scripts(tmp_path / version, "etcd", body=f"echo etcd Version: {version}")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(scripts(tmp_path / "broken", "etcd", body="exit 1")))
    monkeypatch.setenv("PATH", os.pathsep.join(str(etcd(version)) for version in installed))
    monkeypatch.setattr(binaries, "cached_etcd", lambda: etcd("3.4.16") / "etcd")
    result = choose_etcd(data)
    assert (result.path.parent.name, "apt install etcd-server" in (result.warning or "")) == (chosen, warns)


# Finding it


def test_it_is_used_only_if_it_alone_runs_and_there_is_no_other_cluster(tmp_path, monkeypatch):
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))

    def cluster(name, file="kubeconfig"):
        (tmp_path / name).mkdir(exist_ok=True)
        (ca := tmp_path / "ca").touch()
        return write_kubeconfig(tmp_path / name / file, server=f"https://{name}", ca_certificate=ca, token="t")

    def run(name):
        DataFolder(tmp_path / name).open()
        local.register(cluster(name).parent)

    local.register(cluster("stopped").parent)
    with pytest.raises(ClusterError, match="no cluster is configured"):
        load_configuration(None, None)
    run("first")
    assert load_configuration(None, None).host == "https://first"
    with monkeypatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path / "absent"))
        with pytest.raises(ClusterError, match="absent does not exist"):
            load_configuration(None, None)
    run("second")
    with pytest.raises(ClusterError, match=r"runs on 2 data folders: pass --kubeconfig .*first.* or .*second"):
        load_configuration(None, None)
    cluster(".kube", "config")
    assert load_configuration(None, None).host == "https://.kube"
