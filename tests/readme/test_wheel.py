"""What an install outside the checkout gets."""

import subprocess
import sys
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest

pytestmark = pytest.mark.readme

ROOT = Path(__file__).parents[2]


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_package_its_dags_its_plugin_and_its_pools(wheel):
    shipped = ("include/audition", "dags", "plugins", "airflow_settings.yaml")
    tracked = output("git", "ls-files", *shipped, cwd=ROOT).splitlines()
    wanted = {"audition/" + name.removeprefix("include/audition/") for name in tracked}
    with ZipFile(wheel) as archive:
        assert wanted and wanted <= set(archive.namelist())


def test_a_bare_install_runs_and_brings_neither_airflow_nor_torch(wheel, tmp_path):
    venv.create(tmp_path, with_pip=True)
    pip, audition = tmp_path / "bin/pip", tmp_path / "bin/audition"
    output(pip, "install", wheel)
    installed = output(pip, "freeze")
    assert not any(name in installed for name in ("airflow", "torch", "numpy"))
    done = subprocess.run([audition, "list"], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, "Audition is not running" in done.stderr) == (1, True), done.stderr
