import sys

from idlegrid_worker.machine.pythons import find_pythons, python_attributes

OWN = f"{sys.version_info.major}.{sys.version_info.minor}"


def program(folder, name, content=b"\x7fELF", mode=0o755):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(content)
    (folder / name).chmod(mode)
    return str(folder / name)


def test_the_workers_own_python_comes_first_unless_jobs_cannot_see_it(tmp_path):
    on_path = program(tmp_path, f"python{OWN}")
    assert find_pythons(str(tmp_path), lambda path: True) == {OWN: sys.executable}
    assert find_pythons(str(tmp_path), lambda path: path != sys.base_prefix) == {OWN: on_path}
    assert python_attributes(find_pythons(str(tmp_path), lambda path: False)) == {"PythonVersions": ""}


def test_shims_and_what_cannot_run_are_passed_over(tmp_path):
    program(tmp_path / "shims", "python3.19", b"#!/bin/sh\n")
    program(tmp_path / "shims", "python3.20", mode=0o644)
    real = program(tmp_path / "bin", "python3.19")
    program(tmp_path / "later", "python3.19")
    found = find_pythons(":".join(str(tmp_path / name) for name in ("shims", "gone", "bin", "later")), lambda _: True)
    assert found == {OWN: sys.executable, "3.19": real}
    assert python_attributes(found) == {"PythonVersions": f"{OWN},3.19"}
